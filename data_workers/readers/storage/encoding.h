// Turns bytes into UTF-8 text, for tables, vocabularies and job files alike.
// The encoding is the one that a byte-order mark declares, or else the one that
// the user states, or else UTF-8. It is never guessed.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_ENCODING_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_ENCODING_H_

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/byte_stream.h"

namespace stoker::internal {

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

// Returns iconv's name for the encoding of text whose first four bytes are
// `start`, or an empty name for UTF-8. `stated` is the encoding that the user
// named, or empty.
absl::StatusOr<std::string> EncodingOf(std::string_view start,
                                       const std::string& stated);

// Returns a stream that converts `text` as it is read. A byte-order mark
// becomes UTF-8's mark.
absl::StatusOr<ByteStreamPtr> ConvertedToUtf8(ByteStreamPtr text,
                                              const std::string& encoding);

// Refuses converted text that suggests UTF-16 or UTF-32 which was taken for
// another encoding. The signs are a zero byte in the first line, line breaks in
// the other byte order and, if neither the user nor a mark names the encoding,
// a zero beside a line break or many control characters. `advice` ends the
// message.
absl::Status CheckIsText(std::string_view text, const std::string& stated,
                         std::string_view advice);

// Removes byte-order marks from the start of a line. Any line may have one,
// since files may have been joined.
inline std::string_view WithoutUtf8Mark(std::string_view line) {
  while (line.starts_with(kUtf8Mark)) line.remove_prefix(kUtf8Mark.size());
  return line;
}

#pragma GCC visibility push(default)  // Other parts call this.
// Decodes a whole file: finds its encoding, converts it, removes the byte-order
// mark and calls CheckIsText.
absl::StatusOr<std::string> DecodeText(std::string bytes,
                                       const std::string& stated,
                                       std::string_view advice);
#pragma GCC visibility pop

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_ENCODING_H_
