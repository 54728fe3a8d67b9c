#include "data_workers/readers/records/text_file.h"

#include <simdjson.h>

#include <algorithm>
#include <utility>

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

absl::StatusOr<std::string> EncodingOfFile(const FileSet& files, int file,
                                           const std::string& stated) {
  if (stated == kBinaryEncoding) return "";
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream, OpenBytes(files, file));
  std::string start;
  STOKER_RETURN_IF_ERROR(stream->ReadUpTo(4, start));
  return EncodingOf(start, stated);
}

}  // namespace

absl::Status CheckUtf8(std::string_view text) {
  if (text.empty() || simdjson::validate_utf8(text.data(), text.size())) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "the text is not UTF-8; name its encoding, as in encoding=windows-1252");
}

absl::StatusOr<TextHead> ReadTextHead(const FileSet& files, int file,
                                      const std::string& encoding,
                                      bool whole_lines) {
  constexpr size_t kFirstBytes = 64 << 10;
  constexpr size_t kManyBytes = 4 << 20;
  constexpr int64_t kEnoughLines = 16;
  const auto limit = static_cast<size_t>(files.environment().max_record_bytes);
  TextHead head;
  STOKER_ASSIGN_OR_RETURN(head.encoding, EncodingOfFile(files, file, encoding));
  STOKER_ASSIGN_OR_RETURN(const ByteStreamPtr stream,
                          OpenBytes(files, file, head.encoding));
  for (size_t size = kFirstBytes;; size = std::min(2 * size, limit + 1)) {
    absl::Status status = stream->ReadUpTo(size, head.text);
    head.is_whole = status.ok() && head.text.size() < size;
    head.line_end = LineEndOf(head.text);
    const int64_t lines =
        std::count(head.text.begin(), head.text.end(), head.line_end);
    // With enough lines, damage is left for the reading itself to report, at
    // its place in the stream.
    if (!status.ok() && (lines < kEnoughLines || !absl::IsDataLoss(status))) {
      return status;
    }
    if (head.is_whole || size > limit || !whole_lines ||
        lines >= (size < kManyBytes ? kEnoughLines : 1)) {
      break;
    }
  }
  // After one long line, as much again may have been read of short ones.
  if (const size_t first = head.text.find(head.line_end);
      first != std::string::npos && head.text.size() > first + kManyBytes) {
    head.text.resize(first + kManyBytes);
    head.is_whole = false;
  }
  if (encoding != kBinaryEncoding) {
    STOKER_RETURN_IF_ERROR(
        CheckIsText(head.text, encoding,
                    "name its encoding, as in encoding=utf-16le or "
                    "encoding=utf-16be, or else set another "
                    "format or encoding=binary"));
  }
  return head;
}

}  // namespace stoker::internal
