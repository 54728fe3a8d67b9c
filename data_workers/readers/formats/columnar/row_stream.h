// The rows of Parquet or Arrow files, as a stream or held in memory.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_ROW_STREAM_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_ROW_STREAM_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data_workers/readers/columns/columns.h"
#include "data_workers/readers/formats/columnar/footers.h"
#include "stoker/dataset.h"
#include "stoker/stream.h"

namespace stoker::internal {

struct ColumnarTable {
  std::shared_ptr<const Footers> footers;
  std::vector<Column> columns;  // Each has its type.
  std::optional<std::string> missing;
  // Zipped streams are paired file by file, so a shard must then be a file.
  bool is_zipped = false;
};

// A shard is a row group, so ranks and threads share even a single file.
absl::StatusOr<StreamPtr> StreamRows(ColumnarTable table);

// Decodes all rows now, and holds them.
absl::StatusOr<DatasetPtr> HoldRows(ColumnarTable table);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_ROW_STREAM_H_
