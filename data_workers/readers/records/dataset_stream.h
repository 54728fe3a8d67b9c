// A data set read in sequence, for files whose records do not lie end to end.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_DATASET_STREAM_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_DATASET_STREAM_H_

#include <string>

#include "stoker/dataset.h"
#include "stoker/stream.h"

namespace stoker::internal {

// It has one shard, called `name`.
StreamPtr StreamDataset(DatasetPtr dataset, std::string name);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_DATASET_STREAM_H_
