// Parses a list of strings as Python, NumPy and JSON write it.

#ifndef STOKER_DATA_WORKERS_READERS_COLUMNS_STRING_LIST_H_
#define STOKER_DATA_WORKERS_READERS_COLUMNS_STRING_LIST_H_

#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/columns/column_buffer.h"

namespace stoker::internal {

// Appends the items of a list such as `['a', "it's"]` or `['a' 'b']` to `out`.
// They point into `text` or `arena`. Returns false, and appends nothing, for
// text whose brackets are part of its words, such as `[CLS] a [SEP]`. Text that
// may be either is an error, unless `list_delimiter` is set.
absl::StatusOr<bool> ParseStringList(std::string_view text, char list_delimiter,
                                     ByteArena& arena,
                                     std::vector<std::string_view>& out);

// The same for text that is usually prose. Only quoted strings, or numbers in
// square brackets, make a list. One with a gap such as None is an error.
absl::StatusOr<bool> ParseListOrProse(std::string_view text, ByteArena& arena,
                                      std::vector<std::string_view>& out);

// The error for an array that NumPy printed with "..." for most of its values.
absl::Status ShortenedListError();

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_COLUMNS_STRING_LIST_H_
