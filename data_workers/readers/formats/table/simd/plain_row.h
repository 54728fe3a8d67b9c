// Splits a row at its delimiters with vector code. The same pass finds out
// whether the row needs unquoting or a check of its UTF-8.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_SIMD_PLAIN_ROW_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_SIMD_PLAIN_ROW_H_

#include <string_view>
#include <vector>

namespace stoker::internal {

struct RowTraits {
  bool is_ascii = false;
  bool has_quote = false;
};

// Replaces `fields` by the parts of `row` between its delimiters. It also
// splits at delimiters within quotes, which the caller must undo.
RowTraits SplitPlainRow(std::string_view row, char delimiter, char quote,
                        std::vector<std::string_view>& fields);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_SIMD_PLAIN_ROW_H_
