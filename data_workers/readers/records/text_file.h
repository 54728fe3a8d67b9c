// What the formats whose records are lines of text share.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_TEXT_FILE_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_TEXT_FILE_H_

#include <algorithm>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/records/record_format.h"
#include "data_workers/readers/storage/encoding.h"

namespace stoker::internal {

inline constexpr Option kEncodingOption = {
    .key = "encoding",
    .help =
        "Any name in `iconv -l`, or `binary` for bytes that are not checked. "
        "The default is UTF-8. A file's byte-order mark overrides it, unless "
        "it is `binary`."};

// With this value of the option, any bytes are text.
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

// An error that names the option `encoding` unless `text` is UTF-8.
absl::Status CheckUtf8(std::string_view text);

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

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_TEXT_FILE_H_
