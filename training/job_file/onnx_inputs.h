// Feeding the blobs of a job's batches to the inputs of its ONNX model.

#ifndef STOKER_TRAINING_JOB_FILE_ONNX_INPUTS_H_
#define STOKER_TRAINING_JOB_FILE_ONNX_INPUTS_H_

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

// Changes `net` and `options` so that `input` takes `blobs`, joined into one
// row if there are several, and normalised unless `by` is null. It may throw
// Error.
absl::Status AddModelInput(const BlobSpecs& data, std::string input,
                           const std::vector<std::string>& blobs,
                           const Normalization* by, NetDef& net,
                           TrainableOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_JOB_FILE_ONNX_INPUTS_H_
