// Text files as editors and spreadsheets save them.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_TEXT_FILE_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_TEXT_FILE_H_

#include <algorithm>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/record_format.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
// For the option `encoding`: any bytes are text.
inline constexpr std::string_view kBinaryEncoding = "binary";

// The start of a file, enough for a header and some rows.
struct TextHead {
  std::string encoding;  // As for OpenBytes.
  std::string text;      // As OpenBytes gives it.
  bool is_whole = false;
  char line_end = '\n';
};

// `encoding` is the option's value, or empty. A byte-order mark overrides it.
absl::StatusOr<TextHead> ReadTextHead(const FileSet& files, int file,
                                      const std::string& encoding);

// A whole file, inflated if it is compressed, from UTF-8, UTF-16 or UTF-32 to
// UTF-8. More than `max_bytes` is an error. The caller names the file.
absl::StatusOr<std::string> ReadWholeText(const ReaderEnvironment& environment,
                                          const std::string& path,
                                          int64_t max_bytes);

// iconv's name for UTF-16 or UTF-32, or null for other text. Without a
// byte-order mark, the first character must be ASCII.
const char* WideEncodingOf(std::string_view start);

// An error that names the option `encoding` unless `text` is UTF-8.
absl::Status CheckUtf8(std::string_view text);

// Files that were joined have marks in the middle too.
inline std::string_view WithoutUtf8Mark(std::string_view line) {
  while (line.starts_with(kUtf8Mark)) line.remove_prefix(kUtf8Mark.size());
  return line;
}

// Ends `frame` at the line break at `end`, or at the end of `bytes`.
inline void EndFrameAt(std::string_view bytes, size_t end, Frame& frame) {
  frame.size = end + (end < bytes.size() ? 1 : 0);
  if (end < bytes.size() && bytes[end] == '\r' &&
      bytes.substr(end + 1).starts_with('\n')) {
    ++frame.size;
  }
  // Ctrl-Z ends the files of some old programs.
  while (end > 0 && (bytes[end - 1] == '\r' || bytes[end - 1] == '\x1a')) --end;
  frame.length = end;
  frame.is_record = true;
  ++frame.lines;
}

// Where the line that `from` is in ends, or npos if more bytes are needed.
inline size_t FindLineEnd(std::string_view bytes, size_t from, char line_end,
                          bool at_end) {
  const size_t end = bytes.find(line_end, from);
  if (at_end) return std::min(end, bytes.size());
  // A line feed may follow.
  return line_end == '\r' && end + 1 == bytes.size() ? std::string_view::npos
                                                     : end;
}

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_TEXT_FILE_H_
