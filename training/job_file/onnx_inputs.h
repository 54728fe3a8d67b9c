// Feeding the blobs of a job's batches to the inputs of its ONNX model.

#ifndef STOKER_TRAINING_JOB_FILE_ONNX_INPUTS_H_
#define STOKER_TRAINING_JOB_FILE_ONNX_INPUTS_H_

#include <deque>
#include <set>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/onnx.h"
#include "training/job_file/net_plan.h"

namespace stoker::internal {

// Returns the blobs that feed the model's `input`. They are the ones that the
// job names, or else the blob with the input's name. If `is_alone`, so that the
// model has no other input, InputBlobs is the last resort.
absl::StatusOr<std::vector<std::string>> BlobsForInput(const NetPlan& plan,
                                                       const BlobSpecs& data,
                                                       const std::string& input,
                                                       bool is_alone);

// The operators that are to come before the model's own.
struct InputPrelude {
  std::set<std::string> taken;  // Their blobs, and the model's.
  std::deque<OpDef> ops;
};

// Changes the last three arguments so that the net's input number `index` takes
// `blobs`, normalised unless `by` is null. Only a net's sole input can take
// several, which are joined into one row. It may throw Error.
absl::Status AddModelInput(const BlobSpecs& data, size_t index,
                           const std::vector<std::string>& blobs,
                           const Normalization* by, NetDef& net,
                           InputPrelude& prelude, TrainableOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_ONNX_INPUTS_H_
