// The ordinary row of a table, split and checked in one pass.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_SIMD_PLAIN_ROW_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_SIMD_PLAIN_ROW_H_

#include <string_view>
#include <vector>

namespace stoker::internal {

struct RowTraits {
  bool is_ascii = false;
  bool has_quote = false;
};

// Replaces `fields` by the parts of `row` between its delimiters, quoted or
// not.
RowTraits SplitPlainRow(std::string_view row, char delimiter, char quote,
                        std::vector<std::string_view>& fields);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_SIMD_PLAIN_ROW_H_
