// Training a model that was exported for one batch size, as PyTorch does unless
// it is told otherwise.

#ifndef STOKER_TRAINING_JOB_FILE_FIXED_BATCH_H_
#define STOKER_TRAINING_JOB_FILE_FIXED_BATCH_H_

#include <string>

#include <absl/status/status.h>

#include "stoker/model.h"

namespace stoker::internal {

// If all inputs have the same fixed size on axis 0, makes them take any size
// there. Where the exporter wrote that size into a Reshape which keeps each
// sample in its row, the Reshape keeps axis 0 instead. Returns an error if the
// output `scores` then does not have a row for each sample.
absl::Status FreeBatchSize(Model& model, const std::string& scores);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_FIXED_BATCH_H_
