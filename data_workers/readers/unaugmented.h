// Opens the records of a reader once, for training and for evaluation.

#ifndef STOKER_DATA_WORKERS_READERS_UNAUGMENTED_H_
#define STOKER_DATA_WORKERS_READERS_UNAUGMENTED_H_

#include <absl/status/statusor.h>

#include "stoker/reader.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// OpenReader, which also gives `unaugmented` the same records with a central
// crop in place of a random one, and without flips. It may be null.
absl::StatusOr<DataSource> OpenWithUnaugmented(const ReaderOptions& options,
                                               DataSource* unaugmented);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_UNAUGMENTED_H_
