// Tells from a table's first rows how it is written, and where its header is.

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
  ShardPosition start;  // After the header.
  // The header as written, and its cells without blanks. Empty without one.
  std::string header_row;
  std::vector<std::string> names;
  int64_t header_line = 0;
  int64_t title_rows = 0;  // Not counting blank ones and `skip_rows`.
  // A warning, if the user may have meant it otherwise: "line 3: ...".
  std::string warning;
  // The fields of the first rows after the header.
  std::vector<std::vector<std::string>> rows;
};

// With a header, it is the first row that names all of `columns`. Without one,
// `columns` are all fields. They may be empty.
absl::StatusOr<TableLayout> FindTableLayout(const TextHead& head,
                                            const TableSettings& settings,
                                            const std::vector<Column>& columns);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_TABLE_TABLE_LAYOUT_H_
