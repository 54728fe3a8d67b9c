// Matches the option `columns` with the schemas and the partitions of a
// source's files.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_COLUMN_CHOICE_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_COLUMN_CHOICE_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/formats/columnar/footers.h"
#include "data_workers/readers/formats/columnar/table_folders.h"

namespace stoker::internal {

// Where one file has a column's values. If neither is set, it has none.
struct ColumnOrigin {
  const StoredField* field = nullptr;
  const Partition* partition = nullptr;
};

// A stored field counts for more than a partition of the same name.
ColumnOrigin OriginOf(const Column& column, const FileSchema& schema,
                      std::span<const Partition> partitions);

// Returns `asked` with a type for each column. If it is empty, the columns are
// all fields that a blob can hold, and a warning names the others. A column
// that only some files have is an error, unless `fills_gaps`.
absl::StatusOr<std::vector<Column>> ChooseColumns(const Footers& footers,
                                                  std::vector<Column> asked,
                                                  bool fills_gaps);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_COLUMN_CHOICE_H_
