#include "nets/onnx/weight_uses.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "nets/onnx/rewrite.h"

namespace stoker::internal {
namespace {

// For each operator, the first input that is a setting rather than a value to
// learn. All later inputs are settings too.
using FirstSetting = std::pair<std::string_view, size_t>;
constexpr FirstSetting kFirstSettings[] = {{"CastLike", 1},
                                           {"Dropout", 1},
                                           {"Equal", 0},
                                           {"Greater", 0},
                                           {"GreaterOrEqual", 0},
                                           {"Less", 0},
                                           {"LessOrEqual", 0},
                                           {"OneHot", 0},
                                           {"Range", 0},
                                           {"Resize", 1},
                                           {"Shape", 0},
                                           {"Size", 0},
                                           {"NegativeLogLikelihoodLoss", 1},
                                           {"SoftmaxCrossEntropyLoss", 1}};
constexpr FirstSetting kFirstUsualSettings[] = {
    {"Attention", 3}, {"Clip", 1},           {"GRU", 4}, {"Pad", 1}, {"Pow", 1},
    {"RNN", 4},       {"RotaryEmbedding", 1}};

constexpr std::string_view kLayers[] = {
    "Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "PRelu", "RNN"};
constexpr std::string_view kRearrangements[] = {
    "Cast",  "Concat", "Flatten", "Identity",  "Reshape",
    "Slice", "Split",  "Squeeze", "Transpose", "Unsqueeze"};

bool IsLayer(const OpDef& op) {
  return std::ranges::count(kLayers, op.type) > 0;
}

}  // namespace

InitializerUse UseOf(const OpDef& op, size_t input) {
  if (op.type == "BatchNormalization" && input >= 3) {
    return InitializerUse::kStatistic;
  }
  const auto covers = [&](const FirstSetting& first) {
    return op.type == first.first && input >= first.second;
  };
  if (std::ranges::any_of(kFirstUsualSettings, covers) ||
      (op.type == "LSTM" && (input == 5 || input == 6))) {
    return InitializerUse::kUsualSetting;
  }
  // A captured blob is classified by its uses inside the subgraph.
  if (std::ranges::any_of(kFirstSettings, covers) || !SubgraphsOf(op).empty()) {
    return InitializerUse::kSetting;
  }
  return op.type.ends_with("Normalization") || IsLayer(op)
             ? InitializerUse::kWeight
             : InitializerUse::kOperand;
}

InitializerUses DirectUses(const NetDef& graph) {
  InitializerUses uses;
  VisitGraphs(graph, [&](const NetDef& net) {
    for (const std::string& blob : net.outputs) uses[blob];
    for (const OpDef& op : net.ops) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        InitializerUse& use = uses[op.inputs[i]];
        use = std::max(use, UseOf(op, i));
      }
    }
  });
  return uses;
}

InitializerUses UsesInLayers(const NetDef& graph) {
  InitializerUses uses = DirectUses(graph);
  VisitGraphs(graph, [&](const NetDef& net) {
    std::set<std::string> products;
    for (const OpDef& op : net.ops) {
      if (IsLayer(op)) products.insert(op.outputs.begin(), op.outputs.end());
    }
    const auto is_product = [&](const std::string& blob) {
      return products.contains(blob);
    };
    const auto is_weight = [&](const std::string& blob) {
      const auto use = uses.find(blob);
      return use != uses.end() && use->second == InitializerUse::kWeight;
    };
    for (auto op = net.ops.rbegin(); op != net.ops.rend(); ++op) {
      const bool has_weights =
          op->type == "Gather" ||
          (op->type == "Add" && std::ranges::any_of(op->inputs, is_product)) ||
          (std::ranges::count(kRearrangements, op->type) > 0 &&
           std::ranges::any_of(op->outputs, is_weight));
      if (!has_weights) continue;
      for (const std::string& blob : op->inputs) {
        uses[blob] = std::max(uses[blob], InitializerUse::kWeight);
      }
    }
  });
  return uses;
}

}  // namespace stoker::internal
