// Undoing what exporters do to a module's tensors: they store equal ones once,
// drop biases of zeros, and store small weights as their operators read them.

#ifndef STOKER_NETS_ONNX_MERGED_WEIGHTS_H_
#define STOKER_NETS_ONNX_MERGED_WEIGHTS_H_

#include "nets/onnx/file_model.h"
#include "nets/onnx/weight_uses.h"

namespace stoker::internal {

// Gives each of the module's tensors an initializer of its own, with its name
// and shape, as far as the file tells them. The graph computes the same.
void RestoreWeights(FileModel& file);

// Separates weights as release 1.0.0 did, whose checkpoints hold the copies.
void SeparateWeightsAsIn100(FileModel& file);
// Whether release 1.0.0 trained an initializer that is no statistic.
bool WasTrainedIn100(const Initializer& initializer, InitializerUse use);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_MERGED_WEIGHTS_H_
