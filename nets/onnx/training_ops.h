// What a PyTorch module does in training that ONNX's operators do not state.

#ifndef STOKER_NETS_ONNX_TRAINING_OPS_H_
#define STOKER_NETS_ONNX_TRAINING_OPS_H_

#include <map>
#include <string>
#include <vector>

#include "nets/onnx/file_model.h"

namespace stoker::internal {

// Reads Model::training_ops from the notes of the operators' calls.
std::map<std::string, std::vector<OpDef>> TrainingOperators(FileModel& file);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_TRAINING_OPS_H_
