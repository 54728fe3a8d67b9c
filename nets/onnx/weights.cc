#include "nets/onnx/weights.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>

#include "nets/analysis/check.h"
#include "nets/backend/shapes.h"
#include "nets/onnx/merged_weights.h"
#include "nets/onnx/training_ops.h"
#include "nets/onnx/weight_doubts.h"
#include "nets/onnx/weight_uses.h"

namespace stoker::internal {
namespace {

struct WeightRole {
  enum Kind { kConstant, kFrozen, kStatistic, kParameter };

  Kind kind = kConstant;
  bool is_folded = false;
  const char* doubt = nullptr;
};

// The names that PyTorch's own layers give their parameters.
constexpr std::string_view kLayerNames[] = {
    "weight",        "bias",          "in_proj_weight", "in_proj_bias",
    "q_proj_weight", "k_proj_weight", "v_proj_weight",  "bias_k",
    "bias_v",        "weight_g",      "weight_v",       "weight_orig",
    "original",      "original0",     "original1"};
constexpr std::string_view kRecurrentNames[] = {
    "weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"};

bool IsGeneratedName(const std::string& name) {
  return name.starts_with("onnx::") || name.starts_with("val_") ||
         name.starts_with("_v_") || name.find('/') != std::string::npos ||
         std::ranges::all_of(name, absl::ascii_isdigit);
}

bool HasALayersName(const std::string& name) {
  const std::string own = name.substr(name.rfind('.') + 1);
  return std::ranges::count(kLayerNames, own) > 0 ||
         std::ranges::any_of(kRecurrentNames, [&](std::string_view start) {
           return own.starts_with(start);
         });
}

class RoleFinder {
 public:
  RoleFinder(const FileModel& file, const InitializerUses& uses)
      : file_(file), uses_(uses) {
    for (const OpDef& op : file.graph.ops) {
      if (op.type == "LSTM" || op.type == "GRU" || op.type == "RNN") {
        in_recurrent_layers_.insert(op.inputs.begin(), op.inputs.end());
      }
      const CallNote* call = file.CallOf(op);
      if (call == nullptr || call->function != "linear") continue;
      in_linear_layers_.insert(op.inputs.begin(), op.inputs.end());
    }
    for (const Initializer& initializer : file.initializers) {
      const auto& sources = initializer.note.folded_from;
      if (!sources || !initializer.copy_of.empty() ||
          !uses.contains(initializer.name)) {
        continue;
      }
      for (const std::string& name : *sources) ++folds_[name];
    }
  }

  WeightRole Find(const Initializer& initializer, InitializerUse use) const {
    const std::string& name = initializer.name;
    if (use == InitializerUse::kStatistic) return {WeightRole::kStatistic};
    const bool is_float = IsFloating(initializer.tensor.type);
    if (const auto& kind = initializer.note.kind) {
      if (kind == TensorKind::kConstant) return {};
      if (is_float && file_.signature.updated.contains(name)) {
        return InDoubt(kUpdatedBufferDoubt);
      }
      return {is_float && kind == TensorKind::kParameter
                  ? WeightRole::kParameter
                  : WeightRole::kFrozen};
    }
    const bool is_of_module = file_.exporter != Exporter::kOther &&
                              file_.signature.kinds.empty() &&
                              !IsGeneratedName(name);
    if (!is_float || use == InitializerUse::kSetting) {
      return {is_of_module && file_.exporter == Exporter::kOlderPyTorch
                  ? WeightRole::kFrozen
                  : WeightRole::kConstant};
    }
    if (initializer.note.folded_from) return OfFolded(initializer, use);
    if (!is_of_module) return OfUnnamed(initializer, use);
    return IsOfALayer(name, use) ? WeightRole{WeightRole::kParameter}
                                 : InDoubt(kUnmarkedDoubt);
  }

 private:
  static WeightRole InDoubt(const char* doubt) {
    return {.kind = WeightRole::kParameter, .doubt = doubt};
  }

  bool IsParameter(const std::string& name) const {
    const auto& kinds = file_.signature.kinds;
    if (kinds.empty()) return !IsGeneratedName(name);
    const auto kind = kinds.find(name);
    return kind != kinds.end() && kind->second == TensorKind::kParameter;
  }

  // Whether a value is named after a call that does more than rearrange.
  static bool IsComputedValue(const std::string& name) {
    return !IsGeneratedName(name) && !OnlyRearranges(FunctionOfValue(name));
  }

  // Training a folded weight equals training its parameters only if it is a
  // rearrangement of them, and nothing else reads them.
  WeightRole OfFolded(const Initializer& initializer,
                      InitializerUse use) const {
    const std::vector<std::string>& sources = *initializer.note.folded_from;
    const auto is_parameter = [&](const auto& name) {
      return IsParameter(name);
    };
    if (std::ranges::none_of(sources, is_parameter)) return {};
    const auto is_in_doubt = [&](const std::string& name) {
      // A recurrent layer takes only its size from its first state.
      if (FunctionOfValue(name) == "zeros" &&
          in_recurrent_layers_.contains(initializer.name)) {
        return false;
      }
      if (!IsParameter(name)) {
        return file_.signature.kinds.contains(name) || IsComputedValue(name);
      }
      const auto folds = folds_.find(name);
      return uses_.contains(name) ||
             (folds != folds_.end() && folds->second > 1);
    };
    const bool is_in_layer = use == InitializerUse::kWeight ||
                             in_linear_layers_.contains(initializer.name);
    const bool is_rearranged = !IsComputedValue(NameInFile(initializer)) &&
                               std::ranges::none_of(sources, is_in_doubt);
    return {WeightRole::kParameter, /*is_folded=*/true,
            is_in_layer && is_rearranged ? nullptr : kComputedDoubt};
  }

  static const std::string& NameInFile(const Initializer& initializer) {
    return initializer.copy_of.empty() ? initializer.name : initializer.copy_of;
  }

  // For a name that says nothing: a generated one, or another exporter's.
  WeightRole OfUnnamed(const Initializer& initializer,
                       InitializerUse use) const {
    const std::string& name = initializer.name;
    const StoredTensor& tensor = initializer.tensor;
    // The older exporter's literals are no initializers, and the newer one's
    // are mostly ones or zeros.
    const bool may_be_literal =
        file_.exporter == Exporter::kOther
            ? tensor.shape.empty() ||
                  (tensor.size() == 1 && IsGeneratedName(name))
            : file_.exporter == Exporter::kNewerPyTorch &&
                  !file_.signature.kinds.contains(name) &&
                  (tensor.size() == 1 || tensor.is_uniform());
    const bool is_folded = file_.exporter != Exporter::kOther;
    if (use == InitializerUse::kWeight &&
        !(may_be_literal && (tensor.shape.empty() || IsGeneratedName(name)))) {
      // Folding a normalisation into a weight drops the weight's notes. Its
      // name stays, and a bias that the layer gets then ends in "_bias".
      const std::string& first = NameInFile(initializer);
      const auto& kinds = file_.signature.kinds;
      const bool is_computed = !kinds.empty() && !kinds.contains(first) &&
                               !first.ends_with("_bias") &&
                               IsComputedValue(first);
      return {WeightRole::kParameter, is_folded,
              is_computed ? kComputedDoubt : nullptr};
    }
    if (may_be_literal || use == InitializerUse::kUsualSetting) return {};
    return {WeightRole::kParameter, is_folded, kUnmarkedDoubt};
  }

  bool IsOfALayer(const std::string& name, InitializerUse use) const {
    const std::string module = name.substr(0, name.rfind('.') + 1);
    const std::string own = name.substr(module.size());
    // A frozen batch normalisation has buffers with the names of parameters.
    const auto variance = uses_.find(module + "running_var");
    if (use == InitializerUse::kUsualSetting ||
        (variance != uses_.end() &&
         variance->second != InitializerUse::kStatistic)) {
      return false;
    }
    // Attention masks are often buffers named "bias".
    if (own == "bias" && use != InitializerUse::kWeight) {
      return uses_.contains(module + "weight");
    }
    return HasALayersName(name);
  }

  const FileModel& file_;
  const InitializerUses& uses_;
  std::set<std::string> in_linear_layers_;
  std::set<std::string> in_recurrent_layers_;
  std::map<std::string, int> folds_;  // How many weights each value is in.
};

// Moves the file's graph into a model, with the initializers that it uses.
Model ModelWithRoles(
    FileModel& file, const InitializerUses& uses,
    absl::FunctionRef<WeightRole(const Initializer&, InitializerUse)> find) {
  Model model{.init = {.name = file.graph.name + ".init"},
              .forward = std::move(file.graph)};
  std::vector<OpDef> constants;
  for (const Initializer& initializer : file.initializers) {
    const std::string& name = initializer.name;
    const auto use = uses.find(name);
    if (use == uses.end()) continue;
    model.optional_inputs.insert(file.optional_inputs.extract(name));
    const WeightRole role = find(initializer, use->second);
    (role.kind == WeightRole::kConstant ? constants : model.init.ops)
        .push_back(initializer.tensor.Operator(name));
    if (role.kind == WeightRole::kFrozen) model.frozen.push_back(name);
    if (role.kind == WeightRole::kStatistic) model.statistics.push_back(name);
    if (role.kind == WeightRole::kParameter) model.parameters.push_back(name);
    if (role.is_folded) model.folded.push_back(name);
    if (role.doubt != nullptr) model.doubts[name] = role.doubt;
  }
  model.forward.ops.insert(model.forward.ops.begin(), constants.begin(),
                           constants.end());
  return model;
}

// A tied weight has one name in the file. Another module that reads it has a
// tensor of its own in the signature, which no call names.
std::map<std::string, std::string> TiedNames(
    const FileModel& file, const std::set<std::string>& weights) {
  std::map<std::string, std::string> aliases;
  std::set<std::string> named;
  for (const auto& entry : file.calls) {
    const CallNote& call = entry.second;
    for (const std::string& name : call.Tensors(file.signature)) {
      named.insert(name);
      // An attention also reads the tensors of its module "out_proj".
      const size_t own = name.rfind('.');
      const size_t inner = name.rfind(".out_proj.");
      const std::string module = call.module.empty() ? "" : call.module + ".";
      for (const size_t dot : {own, inner == std::string::npos ? own : inner}) {
        const std::string alias = module + name.substr(dot + 1);
        const auto kind = file.signature.kinds.find(alias);
        if (kind != file.signature.kinds.end() &&
            kind->second != TensorKind::kConstant &&
            kind->second == file.signature.kinds.at(name) &&
            weights.contains(name) && !file.names.contains(alias)) {
          aliases[alias] = name;
        }
      }
    }
  }
  std::erase_if(aliases,
                [&](const auto& alias) { return named.contains(alias.first); });
  return aliases;
}

// The parameters that the optimizer may have removed with their operators. The
// file does not tell them from those that the module never uses, so a layer's
// are taken for unused unless a call that computes has been removed.
std::set<std::string> VanishedParameters(const FileModel& file,
                                         const InitializerUses& uses) {
  const std::set<std::string> removed = RemovedCalls(file);
  if (removed.empty()) return {};
  std::set<std::string> absent = AbsentParameters(file, uses);
  if (file.calls.empty() ||
      std::ranges::all_of(removed, [](const std::string& name) {
        return OnlyRearranges(FunctionOfValue(name));
      })) {
    // A layer is a module of its own with several such tensors. A lone "weight"
    // or "bias" may be a scalar.
    const auto module = [](const std::string& name) {
      return name.substr(0, name.rfind('.') + 1);
    };
    std::map<std::string, int> tensors;
    for (const std::string& name : absent) ++tensors[module(name)];
    std::erase_if(absent, [&](const std::string& name) {
      return HasALayersName(name) && !module(name).empty() &&
             tensors[module(name)] > 1;
    });
  }
  return absent;
}

// The optimizer turns every Constant into an initializer.
bool MayBeOptimized(const FileModel& file) {
  return std::ranges::none_of(file.graph.ops, [&](const OpDef& op) {
    return op.type == "Constant" &&
           (file.calls.empty() || file.CallOf(op) != nullptr);
  });
}

}  // namespace

Model SortInitializers(FileModel& file) {
  RestoreWeights(file);
  const InitializerUses uses = UsesInLayers(file.graph);
  const RoleFinder finder(file, uses);
  const WeightDoubts doubts = DoubtsFromValues(file);
  std::set<std::string> vanished;
  if (MayBeOptimized(file)) vanished = VanishedParameters(file, uses);
  auto training_ops = TrainingOperators(file);
  Model model = ModelWithRoles(
      file, uses, [&](const Initializer& initializer, InitializerUse use) {
        WeightRole role = finder.Find(initializer, use);
        const auto doubt = doubts.find(initializer.name);
        if (role.kind == WeightRole::kParameter && doubt != doubts.end()) {
          role.doubt = doubt->second;
        }
        return role;
      });
  model.training_ops = std::move(training_ops);
  model.aliases = TiedNames(file, BlobNames(model.init));
  for (const std::string& name : vanished) {
    if (!model.aliases.contains(name)) model.doubts[name] = kVanishedDoubt;
  }
  return model;
}

Model SortInitializersAsIn100(FileModel& file) {
  SeparateWeightsAsIn100(file);
  return ModelWithRoles(
      file, DirectUses(file.graph),
      [](const Initializer& initializer, InitializerUse use) -> WeightRole {
        if (use == InitializerUse::kStatistic) return {WeightRole::kStatistic};
        return {WasTrainedIn100(initializer, use) ? WeightRole::kParameter
                                                  : WeightRole::kConstant};
      });
}

}  // namespace stoker::internal
