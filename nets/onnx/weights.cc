#include "nets/onnx/weights.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "nets/backend/shapes.h"
#include "nets/onnx/rewrite.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// How an operator uses an initializer. Of several uses, the highest counts.
enum class InitializerUse { kSetting, kOperand, kWeight, kStatistic };

// For each operator, the first input that is a setting rather than a value to
// learn. All later inputs are settings too.
constexpr std::pair<std::string_view, size_t> kFirstSettings[] = {
    {"Attention", 3},
    {"CastLike", 1},
    {"Clip", 1},
    {"Dropout", 1},
    {"Equal", 0},
    {"GRU", 4},
    {"Greater", 0},
    {"GreaterOrEqual", 0},
    {"Less", 0},
    {"LessOrEqual", 0},
    {"OneHot", 0},
    {"Pad", 1},
    {"Pow", 1},
    {"RNN", 4},
    {"Range", 0},
    {"Resize", 1},
    {"RotaryEmbedding", 1},
    {"Shape", 0},
    {"Size", 0},
    {"NegativeLogLikelihoodLoss", 1},
    {"SoftmaxCrossEntropyLoss", 1}};

constexpr std::string_view kLayers[] = {
    "Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "PRelu", "RNN"};

InitializerUse UseOf(const OpDef& op, size_t input) {
  if (op.type == "BatchNormalization" && input >= 3) {
    return InitializerUse::kStatistic;
  }
  if (op.type == "LSTM" && (input == 5 || input == 6)) {
    return InitializerUse::kSetting;
  }
  for (const auto& [type, first] : kFirstSettings) {
    if (op.type == type && input >= first) return InitializerUse::kSetting;
  }
  // A captured blob is classified by its uses inside the subgraph.
  if (!SubgraphsOf(op).empty()) return InitializerUse::kSetting;
  return op.type.ends_with("Normalization") ||
                 std::ranges::count(kLayers, op.type) > 0
             ? InitializerUse::kWeight
             : InitializerUse::kOperand;
}

// Exporters store the literals of a program as initializers too.
bool IsLiteral(const Initializer& initializer) {
  const Shape& shape = initializer.tensor.shape;
  return shape.empty() ||
         (SizeFrom(shape, 0) == 1 && (initializer.name.starts_with("val_") ||
                                      initializer.name.starts_with("onnx::")));
}

class InitializerSorter {
 public:
  explicit InitializerSorter(FileModel& file) : file_(file) {
    for (size_t i = 0; i < file.initializers.size(); ++i) {
      places_[file.initializers[i].name] = i;
    }
  }

  Model Sort() && {
    SeparateAliases();
    SeparateStatistics();
    SeparateModules();
    std::map<std::string, InitializerUse> uses;
    VisitGraphs(file_.graph, [&](const NetDef& net) {
      for (const std::string& blob : net.outputs) uses[blob];
      for (const OpDef& op : net.ops) {
        for (size_t i = 0; i < op.inputs.size(); ++i) {
          InitializerUse& use = uses[op.inputs[i]];
          use = std::max(use, UseOf(op, i));
        }
      }
    });
    Model model{.init = {.name = file_.graph.name + ".init"},
                .forward = std::move(file_.graph)};
    std::vector<OpDef> constants;
    for (const Initializer& initializer : file_.initializers) {
      const auto use = uses.find(initializer.name);
      if (use == uses.end()) continue;
      OpDef op = initializer.tensor.Operator(initializer.name);
      if (use->second == InitializerUse::kStatistic) {
        model.statistics.push_back(initializer.name);
      } else if (IsTrainable(initializer, use->second)) {
        model.parameters.push_back(initializer.name);
      } else {
        constants.push_back(std::move(op));
        continue;
      }
      model.init.ops.push_back(std::move(op));
    }
    model.forward.ops.insert(model.forward.ops.begin(), constants.begin(),
                             constants.end());
    return model;
  }

 private:
  bool IsTrainable(const Initializer& initializer, InitializerUse use) const {
    if (!IsFloating(initializer.tensor.type) ||
        file_.buffers.contains(initializer.name)) {
      return false;
    }
    return use == InitializerUse::kWeight ||
           (use == InitializerUse::kOperand && !IsLiteral(initializer));
  }

  void AddCopy(const std::string& of, const std::string& name) {
    Initializer copy{name, file_.initializers[places_.at(of)].tensor};
    places_[name] = file_.initializers.size();
    file_.initializers.push_back(std::move(copy));
  }

  // PyTorch's exporter stores equal weights only once, such as those of
  // untrained normalisations, and names the others through Identity operators.
  // This gives each name its own initializer again.
  void SeparateAliases() {
    std::vector<OpDef> ops;
    for (OpDef& op : file_.graph.ops) {
      if (op.type == "Identity" && op.inputs.size() == 1 &&
          op.outputs.size() == 1 && !op.outputs[0].empty() &&
          op.attributes.empty() && places_.contains(op.inputs[0]) &&
          std::ranges::count(file_.graph.outputs, op.outputs[0]) == 0) {
        AddCopy(op.inputs[0], op.outputs[0]);
      } else {
        ops.push_back(std::move(op));
      }
    }
    file_.graph.ops = std::move(ops);
  }

  // PyTorch's newer exporter merges small equal weights without any Identity. A
  // small weight that two modules read is far more often merged than
  // deliberately tied, so this gives each module its own copy.
  void SeparateModules() {
    constexpr int64_t kMostMerged = 1024;
    std::map<std::string, std::map<std::string, std::string>> copies;
    for (OpDef& op : file_.graph.ops) {
      if (op.outputs.empty() || !file_.modules.contains(op.outputs[0]))
        continue;
      const std::string& module = file_.modules[op.outputs[0]];
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        std::string& blob = op.inputs[i];
        if (!places_.contains(blob)) continue;
        const Initializer& weight = file_.initializers[places_[blob]];
        if (!IsTrainable(weight, UseOf(op, i)) ||
            SizeFrom(weight.tensor.shape, 0) > kMostMerged) {
          continue;
        }
        std::map<std::string, std::string>& by_module = copies[blob];
        if (by_module.empty()) by_module[module] = blob;
        if (!by_module.contains(module)) {
          const std::string role = blob.substr(blob.rfind('.') + 1);
          by_module[module] = ClaimName(Cat(module, ".", role), file_.names);
          AddCopy(blob, by_module[module]);
        }
        blob = by_module[module];
      }
    }
  }

  // Training updates a statistic in place, so this copies each one that another
  // operator reads too.
  void SeparateStatistics() {
    std::map<std::string, int> readers;
    for (const std::string& blob : file_.graph.outputs) ++readers[blob];
    for (const OpDef& op : file_.graph.ops) {
      for (const std::string& blob : op.inputs) ++readers[blob];
    }
    for (OpDef& op : file_.graph.ops) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        std::string& blob = op.inputs[i];
        if (UseOf(op, i) != InitializerUse::kStatistic ||
            !places_.contains(blob) || --readers[blob] == 0) {
          continue;
        }
        const std::string own = ClaimName(
            Cat(NameOfNode(op), i == 3 ? ".running_mean" : ".running_var"),
            file_.names);
        AddCopy(blob, own);
        blob = own;
      }
    }
  }

  FileModel& file_;
  // Each name's index in `file_.initializers`.
  std::map<std::string, size_t> places_;
};

}  // namespace

Model SortInitializers(FileModel& file) {
  return InitializerSorter(file).Sort();
}

}  // namespace stoker::internal
