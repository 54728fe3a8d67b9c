// The loss of a model whose output is probabilities.

#ifndef STOKER_TRAINING_JOB_FILE_FINAL_SOFTMAX_H_
#define STOKER_TRAINING_JOB_FILE_FINAL_SOFTMAX_H_

#include <absl/status/status.h>

#include "stoker/model.h"

namespace stoker::internal {

// The loss applies a softmax itself. So if the scores of `model`, which
// MakeTrainable made, are a Softmax's result in any arrangement, this gives the
// loss their logarithms. The model's output stays as it is. It is an error if
// the scores are computed from such a result and are still no logits.
absl::Status UndoFinalSoftmax(Model& model);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_FINAL_SOFTMAX_H_
