// Reads a data set in sequence as a stream, for files whose records do not lie
// end to end.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_DATASET_STREAM_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_DATASET_STREAM_H_

#include <string>

#include "stoker/dataset.h"
#include "stoker/stream.h"

namespace stoker::internal {

// The stream has one shard, called `name`.
StreamPtr StreamDataset(DatasetPtr dataset, std::string name);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_DATASET_STREAM_H_
