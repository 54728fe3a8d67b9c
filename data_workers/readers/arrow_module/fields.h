// Turns Arrow's types and arrays into the plain ones of columnar_file.h.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_FIELDS_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_FIELDS_H_

#include <arrow/type_fwd.h>

#include <vector>

#include "data_workers/readers/formats/columnar/columnar_file.h"

namespace stoker::internal {

std::vector<StoredField> LeavesOf(const arrow::Schema& schema);

// `batch` may lack the fields that are not on the way to the requested one. The
// result may point into memory from `pool`.
arrow::Result<StoredValues> ValuesOfField(const arrow::RecordBatch& batch,
                                          const FieldRequest& request,
                                          arrow::MemoryPool* pool);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_FIELDS_H_
