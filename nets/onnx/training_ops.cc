#include "nets/onnx/training_ops.h"

#include <algorithm>
#include <utility>

#include <absl/strings/numbers.h>

#include "nets/analysis/check.h"
#include "nets/onnx/weight_uses.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Returns the operators that replace `op` in training, or none if it stays.
// `is_first` says that no operator of the same call feeds it.
std::vector<OpDef> InTraining(const CallNote& call, bool is_first, OpDef op,
                              std::set<std::string>& names) {
  const auto argument = [&](size_t index) {
    return index < call.arguments.size() ? call.arguments[index] : "";
  };
  const std::string result = op.outputs[0];
  std::vector<OpDef> ops;
  const auto add = [&](const std::string& type, std::vector<std::string> inputs,
                       Attributes attributes = {}) {
    std::string blob = ClaimName(Cat(result, ".", type), names);
    ops.push_back({type, std::move(inputs), {blob}, std::move(attributes)});
    return blob;
  };
  const auto constant = [&](Tensor value) {
    return add("Constant", {}, {{"value", std::move(value)}});
  };
  // The optimizer removes a detach(), but the calls that take its result still
  // name it. Which input that is shows for a whole call, and for a layer's
  // data.
  const std::vector<std::string> operands = call.Operands();
  for (size_t i = 0; i < std::min(operands.size(), op.inputs.size()); ++i) {
    if (operands[i].starts_with("%detach") &&
        !names.contains(operands[i].substr(1)) && is_first &&
        (operands.size() == op.inputs.size() ||
         (i == 0 && UseOf(op, 0) == InitializerUse::kWeight))) {
      op.inputs[i] = add("StopGradient", {op.inputs[i]});
    }
  }
  int64_t padding = -1;
  if (op.type == "Gather" && op.inputs.size() == 2 &&
      call.function == "embedding" && absl::SimpleAtoi(argument(2), &padding) &&
      padding >= 0) {
    // The row at padding_idx is read like any other, but gets no gradient.
    const std::string is_padding =
        add("Equal", {add("Cast", {op.inputs[1]}, {{"to", "int64"}}),
                      constant(Tensor::FromValues<int64_t>({}, {padding}))});
    const std::string rows = add("Gather", op.inputs, op.attributes);
    op.inputs = {
        add("Unsqueeze",
            {is_padding, constant(Tensor::FromValues<int64_t>({1}, {-1}))}),
        add("StopGradient", {rows}), rows};
    op.type = "Where";
    op.attributes.clear();
  } else if (op.type == "Identity" && call.function == "detach") {
    op.type = "StopGradient";
  } else if (op.type == "BatchNormalization" && call.IsBatchNormInTraining()) {
    op.attributes["training_mode"] = 1;
  } else if (op.type == "Dropout" && op.inputs.size() == 2 &&
             call.function == "scaled_dot_product_attention") {
    op.inputs.push_back(constant(Tensor::FromValues<bool>({}, {true})));
  } else if (ops.empty()) {
    return {};
  }
  ops.push_back(std::move(op));
  return ops;
}

}  // namespace

std::map<std::string, std::vector<OpDef>> TrainingOperators(FileModel& file) {
  std::map<std::string, std::vector<OpDef>> replacements;
  for (const OpDef& op : file.graph.ops) {
    const CallNote* call = file.CallOf(op);
    if (call == nullptr || op.outputs[0].empty()) continue;
    const bool is_first =
        std::ranges::none_of(op.inputs, [&](const std::string& blob) {
          const auto other = file.calls.find(blob);
          return other != file.calls.end() &&
                 other->second.function == call->function &&
                 other->second.arguments == call->arguments;
        });
    std::vector<OpDef> ops = InTraining(*call, is_first, op, file.names);
    if (!ops.empty()) replacements[op.outputs[0]] = std::move(ops);
  }
  return replacements;
}

}  // namespace stoker::internal
