// Notices a folder that holds several splits of a data set, whose test rows
// would reach training.

#ifndef STOKER_DATA_WORKERS_READERS_MIXED_SPLITS_H_
#define STOKER_DATA_WORKERS_READERS_MIXED_SPLITS_H_

#include <string>

#include <absl/status/status.h>

#include "data_workers/readers/storage/paths.h"

namespace stoker::internal {

// Fails if the files below `folder` are of different splits, by their folders
// or by names such as "test-00000-of-00001". A partition, such as "split=test",
// does not count.
absl::Status CheckOneSplit(const std::string& folder, FileList files);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_MIXED_SPLITS_H_
