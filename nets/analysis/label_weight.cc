#include "nets/analysis/label_weight.h"

#include <algorithm>
#include <utility>

#include "nets/analysis/check.h"

namespace stoker::internal {

bool TakesLabels(const OpDef& op) {
  return op.inputs.size() >= 2 &&
         (op.type == "SoftmaxCrossEntropyLoss" ||
          op.type == "NegativeLogLikelihoodLoss" || op.type == "Accuracy");
}

const OpDef* MeanOverLabels(const NetDef& net, const std::string& blob) {
  for (const OpDef& op : net.ops) {
    if (!TakesLabels(op) || std::ranges::count(op.outputs, blob) == 0) continue;
    const bool is_mean =
        op.type == "Accuracy" ||
        (op.outputs[0] == blob && op.String("reduction", "mean") == "mean");
    return is_mean ? &op : nullptr;
  }
  return nullptr;
}

bool WeighsLabels(const OpDef& mean) {
  return mean.Has("ignore_index") ||
         (mean.inputs.size() > 2 && !mean.inputs[2].empty());
}

// Where every log-likelihood is -1, the summed loss is the labels' weight.
std::string AddLabelWeight(const OpDef& mean, std::vector<OpDef>& ops,
                           std::set<std::string>& taken) {
  std::string weight = ClaimName("label_weight", taken);
  OpDef fill = {"ConstantFill",
                {mean.inputs[0]},
                {ClaimName(weight + ".scores", taken)},
                {{"value", -1.0}}};
  OpDef sum = {
      "NegativeLogLikelihoodLoss", mean.inputs, {weight}, mean.attributes};
  sum.inputs[0] = fill.outputs[0];
  sum.attributes["reduction"] = "sum";
  ops.push_back(std::move(fill));
  ops.push_back(std::move(sum));
  return weight;
}

}  // namespace stoker::internal
