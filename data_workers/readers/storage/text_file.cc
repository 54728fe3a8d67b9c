#include "data_workers/readers/storage/text_file.h"

#include <simdjson.h>

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Old Mac programs end lines with a carriage return alone.
char LineEndOf(std::string_view text) {
  const size_t first = text.find_first_of("\r\n");
  const size_t next = text.find_first_not_of('\r', first);
  if (first == std::string_view::npos ||
      (next != std::string_view::npos && text[next] == '\n')) {
    return '\n';
  }
  return std::count(text.begin(), text.end(), '\r') >
                 std::count(text.begin(), text.end(), '\n')
             ? '\r'
             : '\n';
}

absl::StatusOr<std::string> EncodingOf(const FileSet& files, int file,
                                       const std::string& stated) {
  if (stated == kBinaryEncoding) return "";
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string start;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(4, start));
  if (start.starts_with(kUtf8Mark)) return "";
  if (const char* wide = WideEncodingOf(start)) return wide;
  const bool is_utf8 = absl::EqualsIgnoreCase(stated, "utf-8") ||
                       absl::EqualsIgnoreCase(stated, "utf8");
  return is_utf8 ? "" : stated;
}

}  // namespace

const char* WideEncodingOf(std::string_view start) {
  using std::string_view_literals::operator""sv;
  if (start.size() < 2) return nullptr;
  if (start.starts_with("\0\0"sv)) return "UTF-32BE";
  if (start.substr(2, 2) == "\0\0"sv) return "UTF-32LE";
  if (start.starts_with("\xFE\xFF") || start[0] == 0) return "UTF-16BE";
  if (start.starts_with("\xFF\xFE") || start[1] == 0) return "UTF-16LE";
  return nullptr;
}

absl::Status CheckUtf8(std::string_view text) {
  if (text.empty() || simdjson::validate_utf8(text.data(), text.size())) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "the text is not UTF-8; name its encoding, as in encoding=windows-1252");
}

absl::StatusOr<TextHead> ReadTextHead(const FileSet& files, int file,
                                      const std::string& encoding) {
  constexpr size_t kFirstBytes = 64 << 10;
  constexpr size_t kManyBytes = 4 << 20;
  constexpr int64_t kEnoughLines = 16;
  const auto limit = static_cast<size_t>(files.environment().max_record_bytes);
  TextHead head;
  STOKER_ASSIGN_OR_RETURN(head.encoding, EncodingOf(files, file, encoding));
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream,
                          OpenBytes(files, file, head.encoding));
  for (size_t size = kFirstBytes;; size = std::min(2 * size, limit + 1)) {
    absl::Status status = stream->ReadUpTo(size, head.text);
    head.is_whole = status.ok() && head.text.size() < size;
    head.line_end = LineEndOf(head.text);
    const int64_t lines =
        std::count(head.text.begin(), head.text.end(), head.line_end);
    // After some lines, damage is reported at its place in the stream.
    if (!status.ok() && (lines < kEnoughLines || !absl::IsDataLoss(status))) {
      return status;
    }
    if (head.is_whole || size > limit ||
        lines >= (size < kManyBytes ? kEnoughLines : 1)) {
      break;
    }
  }
  const std::string_view first_line =
      std::string_view(head.text).substr(0, head.text.find(head.line_end));
  if (encoding != kBinaryEncoding &&
      first_line.find('\0') != std::string_view::npos) {
    return InvalidArgument(
        "it is not text: line 1 has a zero byte; set another format, or "
        "encoding=binary");
  }
  return head;
}

absl::StatusOr<std::string> ReadWholeText(const ReaderEnvironment& environment,
                                          const std::string& path,
                                          int64_t max_bytes) {
  STOKER_ASSIGN_OR_RETURN(const FileInfo info,
                          environment.file_system->Stat(path));
  if (info.is_folder) return InvalidArgument("it is a folder");
  if (info.size <= max_bytes) {
    const FileSet files(environment, {{path, info}}, 1);
    STOKER_ASSIGN_OR_RETURN(const std::string encoding,
                            EncodingOf(files, 0, ""));
    STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream,
                            OpenBytes(files, 0, encoding));
    std::string bytes;
    STOKER_RETURN_IF_ERROR(
        stream->ReadUpTo(static_cast<size_t>(max_bytes) + 1, bytes));
    if (std::ssize(bytes) <= max_bytes) return bytes;
  }
  return InvalidArgument("it holds more than the limit of ",
                         FormatBytes(static_cast<double>(max_bytes)));
}

}  // namespace stoker::internal
