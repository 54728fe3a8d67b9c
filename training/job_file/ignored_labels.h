// The positions of a sample that have no label.

#ifndef STOKER_TRAINING_JOB_FILE_IGNORED_LABELS_H_
#define STOKER_TRAINING_JOB_FILE_IGNORED_LABELS_H_

#include <absl/status/status.h>

#include "stoker/model.h"
#include "training/job_file/blob_specs.h"
#include "training/job_file/job_plan.h"

namespace stoker::internal {

// If each position has a label, makes the model's loss and accuracy leave out
// the positions that the readers have padded, and those whose label is -100, as
// in PyTorch. `data` are the blobs of the training data.
absl::Status IgnoreUnlabelledPositions(const JobPlan& plan,
                                       const BlobSpecs& data, Model& model);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_IGNORED_LABELS_H_
