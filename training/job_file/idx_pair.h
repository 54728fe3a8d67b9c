// What the keys `data` and `labels` add to the `path` and `zip` that they stand
// for: the samples are held in memory, and the labels are checked ahead.

#ifndef STOKER_TRAINING_JOB_FILE_IDX_PAIR_H_
#define STOKER_TRAINING_JOB_FILE_IDX_PAIR_H_

#include <cstdint>

#include <absl/status/statusor.h>

#include "stoker/tensor.h"

namespace stoker::internal {

// One int64 for each sample, from labels of any integer type that IDX has.
absl::StatusOr<Tensor> WidenLabels(const Tensor& labels);

// Checks that each of those is one of `classes`.
absl::Status CheckLabelRange(const Tensor& labels, int64_t classes);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_IDX_PAIR_H_
