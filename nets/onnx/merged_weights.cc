#include "nets/onnx/merged_weights.h"

#include <algorithm>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/strings/numbers.h>

#include "nets/analysis/check.h"
#include "nets/backend/shapes.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// Finds and adds a file's initializers by name.
class InitializerTable {
 public:
  explicit InitializerTable(FileModel& file) : file_(file) {
    for (size_t i = 0; i < file.initializers.size(); ++i) {
      places_[file.initializers[i].name] = i;
    }
  }

  bool Has(const std::string& name) const { return places_.contains(name); }
  // It is a copy, since adding one moves the others.
  Initializer Get(const std::string& name) const {
    return file_.initializers[places_.at(name)];
  }

  void Add(Initializer initializer) {
    file_.names.insert(initializer.name);
    places_[initializer.name] = file_.initializers.size();
    file_.initializers.push_back(std::move(initializer));
  }

  void AddCopy(const std::string& of, const std::string& name) {
    Add({.name = name, .tensor = Get(of).tensor, .copy_of = of});
  }

 private:
  FileModel& file_;
  std::map<std::string, size_t> places_;
};

// PyTorch's older exporter stores equal weights once, such as those of
// untrained normalisations, and names the others through Identity operators.
// This replaces each that `is_alias` with an initializer.
void SeparateAliases(FileModel& file, InitializerTable& table,
                     absl::FunctionRef<bool(const OpDef&)> is_alias) {
  const std::set<std::string> outputs(file.graph.outputs.begin(),
                                      file.graph.outputs.end());
  std::vector<OpDef> ops;
  for (OpDef& op : file.graph.ops) {
    if (op.type == "Identity" && op.inputs.size() == 1 &&
        op.outputs.size() == 1 && !op.outputs[0].empty() &&
        op.attributes.empty() && table.Has(op.inputs[0]) &&
        !outputs.contains(op.outputs[0]) && is_alias(op)) {
      table.AddCopy(op.inputs[0], op.outputs[0]);
    } else {
      ops.push_back(std::move(op));
    }
  }
  file.graph.ops = std::move(ops);
}

// Whether `op` is a batch normalisation whose inputs are the first five
// arguments of its call.
bool IsWholeBatchNorm(const OpDef& op, const CallNote& call) {
  return op.type == "BatchNormalization" && op.inputs.size() == 5 &&
         call.function.find("batch_norm") != std::string::npos &&
         call.arguments.size() > 5;
}

// A call's results are numbered in order, so the third after "getitem_5" is
// "%getitem_8". Returns "" if `first` is not such a name.
std::string LaterResult(std::string_view first, uint32_t places) {
  uint32_t number = 0;
  if (first != "getitem" &&
      !(first.starts_with("getitem_") &&
        absl::SimpleAtoi(std::string(first.substr(8)), &number))) {
    return "";
  }
  return Cat("%getitem_", number + places);
}

// In training mode, a normalisation's later calls name the statistics that the
// call before has computed. This makes them read the module's own.
void JoinStatisticsOfCalls(FileModel& file) {
  // These map a call's results, and its module, to the statistics that it read.
  // The module serves only where a result has been renamed as an output.
  std::map<std::string, std::string> of_result;
  std::map<std::pair<std::string, uint32_t>, std::string> of_module;
  std::map<std::string, std::string> identities;  // From outputs to inputs.
  std::set<std::string> replaced;
  for (OpDef& op : file.graph.ops) {
    const CallNote* call = file.CallOf(op);
    if (call == nullptr) continue;
    if (op.type == "Identity" && op.inputs.size() == 1 &&
        call->IsBatchNormInTraining()) {
      // Each result is an Identity of the one before, which must end up unread.
      const auto earlier = identities.find(op.inputs[0]);
      if (earlier != identities.end()) op.inputs[0] = earlier->second;
      identities[op.outputs[0]] = op.inputs[0];
    }
    if (!IsWholeBatchNorm(op, *call)) continue;
    for (const uint32_t i : {3U, 4U}) {
      const std::string& argument = call->arguments[i];
      std::string& statistic = of_module[{call->module, i}];
      if (file.signature.placeholders.contains(argument)) {
        statistic = op.inputs[i];
      } else if (of_result.contains(argument)) {
        statistic = of_result.at(argument);
      } else if (statistic.empty() || !call->IsBatchNormInTraining()) {
        continue;
      }
      if (op.inputs[i] != statistic) {
        replaced.insert(std::exchange(op.inputs[i], statistic));
      }
      if (call->IsBatchNormInTraining()) {
        of_result[LaterResult(op.outputs[0], i)] = statistic;
      }
    }
  }
  if (replaced.empty()) return;
  const InitializerUses uses = DirectUses(file.graph);
  std::erase_if(file.graph.ops, [&](const OpDef& op) {
    return op.type == "Identity" && op.outputs.size() == 1 &&
           replaced.contains(op.outputs[0]) && !uses.contains(op.outputs[0]);
  });
}

// Training updates a statistic in place, so this copies each one that another
// operator reads too. With `are_calls`, normalisations that read the same one
// are calls of one module, and keep it.
void SeparateStatistics(FileModel& file, InitializerTable& table,
                        bool are_calls) {
  std::map<std::string, int> readers;
  for (const std::string& blob : file.graph.outputs) ++readers[blob];
  for (const OpDef& op : file.graph.ops) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (are_calls && UseOf(op, i) == InitializerUse::kStatistic) continue;
      ++readers[op.inputs[i]];
    }
  }
  for (OpDef& op : file.graph.ops) {
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      std::string& blob = op.inputs[i];
      if (UseOf(op, i) != InitializerUse::kStatistic || !table.Has(blob) ||
          (are_calls ? readers[blob] : --readers[blob]) == 0) {
        continue;
      }
      const std::string own = ClaimName(
          Cat(NameOfNode(op), i == 3 ? ".running_mean" : ".running_var"),
          file.names);
      table.AddCopy(blob, own);
      blob = own;
    }
  }
}

StoredTensor TransposedMatrix(const StoredTensor& matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  StoredTensor result = {.shape = {columns, rows}};
  if (!matrix.values.has_value()) return result;
  const std::span<const float> from = matrix.floats();
  std::vector<float> values(from.size());
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    values[i % columns * rows + i / columns] = from[i];
  }
  result.values = Tensor::FromValues(result.shape, values);
  result.values->MakeReadOnly();
  return result;
}

// The newer exporter's optimizer leaves no trace in the graph, but each
// operator's note still names the tensors that its call took. This makes the
// operators read those.
class CallRestorer {
 public:
  CallRestorer(FileModel& file, InitializerTable& table)
      : file_(file), table_(table) {
    for (const Initializer& initializer : file.initializers) {
      stored_.insert(initializer.name);
    }
    for (const auto& call : file.calls) {
      for (std::string& name : call.second.Tensors(file.signature)) {
        named_.insert(std::move(name));
      }
    }
  }

  void Restore() {
    for (OpDef& op : file_.graph.ops) {
      if (const CallNote* call = file_.CallOf(op)) RestoreCall(*call, op);
      if (op.type == "Split" && !op.inputs.empty() &&
          table_.Has(op.inputs[0])) {
        for (const std::string& part : op.outputs) splits_[part] = ops_.size();
      }
      ops_.push_back(std::move(op));
    }
    file_.graph.ops = std::move(ops_);
  }

 private:
  void RestoreCall(const CallNote& call, OpDef& op) {
    if (RestoreBatchNorm(call, op)) return;
    RestoreSplitBias(call, op);
    std::vector<std::string> tensors = call.Tensors(file_.signature);
    if (call.function == "addmm") std::ranges::reverse(tensors);
    if (Unfold(call, tensors, op)) return;
    // Such a convolution has the note of the normalisation folded into it.
    const bool is_fused =
        call.function.find("batch_norm") != std::string::npos &&
        op.type != "BatchNormalization";
    std::vector<std::string> missing = tensors;
    std::vector<std::string*> strangers;  // Other tensors of the module.
    size_t computed = 0;
    for (std::string& blob : op.inputs) {
      if (!table_.Has(blob)) {
        computed += blob.empty() ? 0 : 1;
      } else if (is_fused || !table_.Get(blob).note.kind.has_value()) {
        SeparateFolded(tensors, blob);
      } else if (const auto own = std::ranges::find(missing, blob);
                 own != missing.end()) {
        missing.erase(own);
      } else {
        strangers.push_back(&blob);
      }
    }
    if (is_fused) return;
    // An operator that is only a part of a layer takes its bias or its weight.
    if (op.type == "Add" && missing.size() > 1) missing = {missing.back()};
    std::erase_if(missing, [&](const auto& name) { return !WasDropped(name); });
    const size_t surplus =
        strangers.size() - std::min(strangers.size(), missing.size());
    const bool has_all_operands =
        computed + tensors.size() >= call.Operands().size();
    for (size_t i = 0; i < strangers.size(); ++i) {
      std::string& blob = *strangers[i];
      if (i >= surplus) {
        blob = AddTensor(missing[i - surplus], table_.Get(blob).tensor);
      } else if (has_all_operands) {
        SeparateLiteral(op, blob);
      }
    }
    RestoreBias(call, tensors, op);
  }

  // A fresh normalisation's tensors are all ones or zeros, and are merged with
  // one another, so only an argument's place tells which one an input is.
  bool RestoreBatchNorm(const CallNote& call, OpDef& op) {
    if (!IsWholeBatchNorm(op, call)) return false;
    const auto& placeholders = file_.signature.placeholders;
    for (size_t i = 1; i < 5; ++i) {
      const std::string& argument = call.arguments[i];
      if (!placeholders.contains(argument) &&
          !(i < 3 ? argument == "None" : argument.starts_with("%getitem"))) {
        return false;
      }
    }
    for (size_t i = 1; i < 5; ++i) {
      std::string& blob = op.inputs[i];
      if (!table_.Has(blob)) continue;
      const StoredTensor tensor = table_.Get(blob).tensor;
      const auto own = placeholders.find(call.arguments[i]);
      if (own != placeholders.end()) {
        if (CanName(own->second)) blob = AddTensor(own->second, tensor);
      } else if (i < 3) {
        blob = AddLiteral(op, tensor);
      }
    }
    return true;
  }

  // A cross-attention splits its bias, and no note names that tensor. It starts
  // as zeros, so the file has another attention's in its place.
  void RestoreSplitBias(const CallNote& call, OpDef& op) {
    const std::string name =
        call.module.empty() ? "in_proj_bias" : call.module + ".in_proj_bias";
    if (call.function != "linear" || op.inputs.empty() ||
        !file_.signature.kinds.contains(name) || !WasDropped(name)) {
      return;
    }
    std::string& bias = op.inputs.back();
    const auto place = splits_.find(bias);
    if (place == splits_.end()) return;
    OpDef split = ops_[place->second];
    const StoredTensor tensor = table_.Get(split.inputs[0]).tensor;
    if (tensor.shape.size() != 1) return;
    split.inputs[0] = AddTensor(name, tensor);
    const auto part = std::ranges::find(split.outputs, bias);
    for (std::string& blob : split.outputs) {
      blob = ClaimName(name + ".part", file_.names);
    }
    bias = *part;
    ops_.push_back(std::move(split));
  }

  bool CanName(const std::string& name) const {
    return table_.Has(name) || WasDropped(name);
  }

  std::string AddLiteral(const OpDef& op, const StoredTensor& tensor) {
    std::string name = ClaimName(op.outputs[0] + ".literal", file_.names);
    table_.Add({name, tensor, {TensorKind::kConstant}});
    return name;
  }

  // Whether the file lacks this tensor, and has no other blob of its name.
  bool WasDropped(const std::string& name) const {
    return !stored_.contains(name) &&
           (table_.Has(name) || !file_.names.contains(name));
  }

  const std::string& AddTensor(const std::string& name, StoredTensor tensor) {
    if (!table_.Has(name)) {
      table_.Add({name, std::move(tensor), {file_.signature.kinds.at(name)}});
    }
    return name;
  }

  // Replaces a linear layer's transposed weight, or a group normalisation's
  // reshaped one, with the module's tensor and the operator that was folded.
  bool Unfold(const CallNote& call, const std::vector<std::string>& tensors,
              OpDef& op) {
    if (op.inputs.size() != 2 || !table_.Has(op.inputs[1]) || tensors.empty()) {
      return false;
    }
    StoredTensor stored = table_.Get(op.inputs[1]).tensor;
    if (stored.type != DataType::kFloat32) return false;
    if (call.function == "linear" && op.type == "MatMul" &&
        stored.shape.size() == 2 && call.arguments.size() > 1 &&
        file_.signature.placeholders.contains(call.arguments[1])) {
      const std::string& name =
          file_.signature.placeholders.at(call.arguments[1]);
      if (!CanName(name)) return false;
      ops_.push_back(
          {"Transpose", {AddTensor(name, TransposedMatrix(stored))}});
    } else if (call.function == "group_norm" && tensors.size() == 2 &&
               (op.type == "Mul" || op.type == "Add")) {
      const std::string& name = tensors[op.type == "Mul" ? 0 : 1];
      if (!CanName(name)) return false;
      const std::string shape = ClaimName(name + ".shape", file_.names);
      const std::vector sizes(stored.shape.begin(), stored.shape.end());
      ops_.push_back(
          {"Constant",
           {},
           {shape},
           {{"value", Tensor::FromValues({std::ssize(sizes)}, sizes)}}});
      stored.shape = {stored.size()};
      if (stored.values.has_value()) {
        stored.values = ValueOrThrow(stored.values->Reshaped(stored.shape));
      }
      ops_.push_back({"Reshape", {AddTensor(name, stored), shape}});
    } else {
      return false;
    }
    op.inputs[1] = ClaimName(op.outputs[0] + ".weight", file_.names);
    ops_.back().outputs = {op.inputs[1]};
    return true;
  }

  // Copies a computed weight for each further set of tensors that it is said to
  // come from.
  void SeparateFolded(const std::vector<std::string>& tensors,
                      std::string& blob) {
    Initializer weight = table_.Get(blob);
    if (tensors.empty() || !IsFloating(weight.tensor.type) ||
        weight.tensor.size() > kMostMergedValues) {
      return;
    }
    auto& copies = folded_copies_[blob];
    const bool is_first = copies.empty() && !weight.note.kind.has_value();
    const auto [copy, is_new] = copies.try_emplace(tensors, blob);
    if (is_new && !is_first) {
      weight.name = ClaimName(Cat(blob, ".for.", tensors[0]), file_.names);
      weight.note.kind.reset();
      weight.copy_of = blob;
      copy->second = weight.name;
      table_.Add(std::move(weight));
    }
    blob = copy->second;
  }

  // A literal of the program, such as the 2 of `x * 2`, is merged with a
  // parameter that happens to have its value.
  void SeparateLiteral(const OpDef& op, std::string& blob) {
    const StoredTensor tensor = table_.Get(blob).tensor;
    if (named_.contains(blob) && tensor.is_uniform()) {
      blob = AddLiteral(op, tensor);
    }
  }

  // Adds the bias that was dropped because it starts as zeros.
  void RestoreBias(const CallNote& call,
                   const std::vector<std::string>& tensors, OpDef& op) {
    const bool is_product = op.type == "Gemm" && (call.function == "linear" ||
                                                  call.function == "addmm");
    const bool is_convolution =
        op.type.starts_with("Conv") && call.function.starts_with("conv");
    if ((!is_product && !is_convolution) || op.inputs.size() != 2 ||
        tensors.size() != 2 || op.inputs[1] != tensors[0] ||
        !table_.Has(tensors[0]) || !WasDropped(tensors[1])) {
      return;
    }
    const StoredTensor weight = table_.Get(tensors[0]).tensor;
    if (weight.shape.size() < 2 || weight.size() == 0) return;
    int64_t size = weight.shape[is_product && op.Int("transB", 0) == 0 ? 1 : 0];
    if (op.type == "ConvTranspose") {
      size = weight.shape[1] *
             std::clamp<int64_t>(op.Int("group", 1), 1, weight.shape[0]);
    }
    // Without values, an initializer is zeros.
    op.inputs.push_back(AddTensor(tensors[1], {weight.type, {size}}));
  }

  FileModel& file_;
  InitializerTable& table_;
  std::set<std::string> stored_;  // The initializers of the file itself.
  std::set<std::string> named_;   // The tensors that any call names.
  std::map<std::string, std::map<std::vector<std::string>, std::string>>
      folded_copies_;
  std::vector<OpDef> ops_;
  // Maps each part of a split initializer to its operator's place in `ops_`.
  std::map<std::string, size_t> splits_;
};

}  // namespace

void RestoreWeights(FileModel& file) {
  InitializerTable table(file);
  if (file.exporter == Exporter::kOlderPyTorch) {
    // An Identity of the program itself has its module's path as its name.
    SeparateAliases(file, table, [&](const OpDef& op) {
      return !op.outputs[0].starts_with('/') &&
             !file.optional_inputs.contains(op.inputs[0]);
    });
  }
  const bool has_notes = !file.signature.kinds.empty() && !file.calls.empty();
  if (has_notes) {
    CallRestorer(file, table).Restore();
    JoinStatisticsOfCalls(file);
  }
  SeparateStatistics(file, table,
                     has_notes || file.exporter == Exporter::kOlderPyTorch);
}

void SeparateWeightsAsIn100(FileModel& file) {
  InitializerTable table(file);
  SeparateAliases(file, table, [](const OpDef&) { return true; });
  SeparateStatistics(file, table, /*are_calls=*/false);
  // Each module gets its own copy of a small weight.
  std::map<std::string, std::map<std::string, std::string>> copies;
  for (OpDef& op : file.graph.ops) {
    if (op.outputs.empty() || !file.calls.contains(op.outputs[0])) continue;
    const std::string& module = file.calls[op.outputs[0]].module;
    for (size_t i = 0; i < op.inputs.size() && !module.empty(); ++i) {
      std::string& blob = op.inputs[i];
      if (!table.Has(blob) || !WasTrainedIn100(table.Get(blob), UseOf(op, i)) ||
          table.Get(blob).tensor.size() > kMostMergedValues) {
        continue;
      }
      std::map<std::string, std::string>& by_module = copies[blob];
      if (by_module.empty()) by_module[module] = blob;
      if (!by_module.contains(module)) {
        const std::string role = blob.substr(blob.rfind('.') + 1);
        by_module[module] = ClaimName(Cat(module, ".", role), file.names);
        table.AddCopy(blob, by_module[module]);
      }
      blob = by_module[module];
    }
  }
}

bool WasTrainedIn100(const Initializer& initializer, InitializerUse use) {
  const ValueNote& note = initializer.note;
  const auto is_literal = [](const std::string& name) {
    return name.starts_with("val_");
  };
  const bool is_constant =
      note.kind.has_value()
          ? note.kind != TensorKind::kParameter
          : note.folded_from.has_value() &&
                std::ranges::all_of(*note.folded_from, is_literal);
  if (is_constant || !IsFloating(initializer.tensor.type)) return false;
  if (use != InitializerUse::kOperand) return use == InitializerUse::kWeight;
  const std::string& name = initializer.name;
  return !initializer.tensor.shape.empty() &&
         (initializer.tensor.size() != 1 ||
          !(is_literal(name) || name.starts_with("onnx::")));
}

}  // namespace stoker::internal
