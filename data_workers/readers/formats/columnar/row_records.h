// Makes a stream's records of decoded rows, and makes blobs of those records.
//
// Where the stream allows it, a record merely points to its batch, and runs of
// rows are decoded or copied column by column. A shuffle buffer or a zip keeps
// records apart from their block, so for those each row is packed into bytes of
// its own.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_ROW_RECORDS_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_ROW_RECORDS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "data_workers/readers/formats/columnar/decoded_column.h"
#include "stoker/stream.h"

namespace stoker::internal {

struct DecodedBatch {
  int64_t rows = 0;
  int64_t first_offset = 0;  // ShardPosition::offset of its first row.
  std::vector<DecodedColumn> columns;
  RowFaults faults;
};

// Adds a record for each row to `block`, which must be empty unless it is
// parsed in place. A row of more than `max_record_bytes` is a bad record.
absl::Status MakeRowRecords(std::span<const Column> columns, DecodedBatch batch,
                            int64_t max_record_bytes, MemoryPool& pool,
                            RecordBlock& block);

// As Stream::Parse. `place` describes a record for its error.
absl::Status ParseRowRecords(
    std::span<const Column> columns, FetchContext& ctx,
    std::span<const RawRecord> records,
    absl::FunctionRef<std::string(const RawRecord&)> place, Chunk& out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_ROW_RECORDS_H_
