// The code shared by formats whose records are lines of text.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_TEXT_FILE_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_TEXT_FILE_H_

#include <algorithm>
#include <string>
#include <string_view>

#include <absl/base/attributes.h>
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
  std::string encoding;   // The encoding to pass to OpenBytes.
  std::string text;       // The first bytes, decompressed and in UTF-8.
  bool is_whole = false;  // `text` is the whole file.
  char line_end = '\n';
};

// Reads the start of a file, and finds its encoding and line ends. `encoding`
// is the option's value, or empty. A byte-order mark overrides it. Without
// `whole_lines`, it reads 64 KiB, however long the lines are.
absl::StatusOr<TextHead> ReadTextHead(const FileSet& files, int file,
                                      const std::string& encoding,
                                      bool whole_lines = true);

// Fails with an error that names the option `encoding` unless `text` is UTF-8.
absl::Status CheckUtf8(std::string_view text);

// Ends `frame` at the line break at `end`, or at the end of `bytes`.
ABSL_ATTRIBUTE_ALWAYS_INLINE inline void EndFrameAt(std::string_view bytes,
                                                    size_t end, Frame& frame) {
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

// Finds the end of the line that holds `from`, or npos if more bytes are
// needed.
inline size_t FindLineEnd(std::string_view bytes, size_t from, char line_end,
                          bool at_end) {
  const size_t end = bytes.find(line_end, from);
  if (at_end) return std::min(end, bytes.size());
  // A final carriage return may be the first half of a CRLF.
  return line_end == '\r' && end + 1 == bytes.size() ? std::string_view::npos
                                                     : end;
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_TEXT_FILE_H_
