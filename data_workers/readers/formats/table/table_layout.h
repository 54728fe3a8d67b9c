// Finds a table's delimiter and header from its first rows.
//
// Those rows are split once for each possible delimiter (table_head.h). If the
// columns' names are known, the candidate whose header has them wins. Otherwise
// the one that splits the rows most evenly wins, and ambiguity.h checks that
// its first row is plainly a header.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_LAYOUT_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/table/table_head.h"

namespace stoker::internal {

struct TableLayout {
  Dialect dialect;
  ShardPosition start;  // Where the data starts, after any header.
  // The header as it is written, and its trimmed cells. Both are empty if the
  // table has no header.
  std::string header_row;
  std::vector<std::string> names;
  int64_t header_line = 0;
  // The fields of the first rows after the header.
  std::vector<std::vector<std::string>> rows;
};

// In a table with a header, `columns` are names that the header must have. In
// one without, they stand for all the fields of a row. They are empty if the
// table itself is to tell them.
absl::StatusOr<TableLayout> FindTableLayout(const TextHead& head,
                                            TableSettings settings,
                                            const std::vector<Column>& columns);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_LAYOUT_H_
