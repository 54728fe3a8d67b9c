#include "nets/onnx/weight_doubts.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace stoker::internal {
namespace {

constexpr char kPaddingDoubt[] =
    "a row of zeros may be an embedding's padding_idx, which the file leaves "
    "out. Export with dynamo=True, optimize=False, which keeps it, or list the "
    "table in `trainable` if it has no padding_idx";
constexpr char kLostTieDoubt[] =
    "these have the values of other weights, and the exporter may have cut a "
    "tie to those. Export with dynamo=True, optimize=False, or list them in "
    "`trainable` if they are not tied";
constexpr char kMergedDoubt[] =
    "several layers read these, and the exporter merges equal weights. Export "
    "with optimize=False and keep the file's metadata, or list them in "
    "`trainable` if they are tied";
constexpr char kFoldedNormDoubt[] =
    "the exporter folded a batch normalisation in training mode into these, so "
    "the net would train without it. Export with optimize=False, or after "
    "eval() to keep the stored statistics";

using StoredTensors = std::map<std::string, const Initializer*>;

bool HasSomeZeroRows(const StoredTensor& table) {
  const std::span<const float> values = table.floats();
  if (table.shape.size() != 2 || values.empty()) return false;
  const int64_t width = table.shape[1];
  int64_t zero_rows = 0;
  for (int64_t row = 0; row < table.shape[0]; ++row) {
    zero_rows +=
        std::ranges::count(values.subspan(row * width, width), 0) == width;
  }
  return zero_rows > 0 && zero_rows < table.shape[0];
}

void FindPadding(const FileModel& file, const StoredTensors& stored,
                 WeightDoubts& doubts) {
  std::set<std::string> tables;
  for (const OpDef& op : file.graph.ops) {
    if (op.type != "Gather" || op.inputs.empty() ||
        file.CallOf(op) != nullptr || !stored.contains(op.inputs[0])) {
      continue;
    }
    const std::string& table = op.inputs[0];
    if (tables.insert(table).second &&
        HasSomeZeroRows(stored.at(table)->tensor)) {
      doubts[table] = kPaddingDoubt;
    }
  }
}

bool IsTransposeOf(const StoredTensor& a, const StoredTensor& b) {
  const std::span<const float> values = a.floats();
  const std::span<const float> others = b.floats();
  const int64_t rows = a.shape[0];
  const int64_t columns = a.shape[1];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] != others[i % columns * rows + i / columns]) return false;
  }
  return true;
}

// The older exporter's constant folding gives each use of a weight a copy, with
// a generated name.
void FindLostTies(const FileModel& file, const StoredTensors& stored,
                  WeightDoubts& doubts) {
  std::map<std::string, std::string> weight_of_product;
  std::map<std::string, const Initializer*> bias_of_weight;
  for (const OpDef& op : file.graph.ops) {
    if (op.inputs.size() != 2 || op.outputs.empty()) continue;
    if (op.type == "MatMul") weight_of_product[op.outputs[0]] = op.inputs[1];
    if (op.type == "Add" && stored.contains(op.inputs[0])) {
      bias_of_weight[weight_of_product[op.inputs[1]]] = stored.at(op.inputs[0]);
    }
  }
  // The copies of a layer have equal biases too, under names of their own.
  const auto is_of_copied_layer = [&](const Initializer& weight) {
    const Initializer* own = bias_of_weight[weight.name];
    const Initializer* other = bias_of_weight[weight.copy_of];
    const auto source = [](const Initializer* bias) {
      return bias->copy_of.empty() ? bias->name : bias->copy_of;
    };
    return own != nullptr && other != nullptr && own != other &&
           source(own) == source(other);
  };
  // Transposing keeps a matrix's first and last values.
  std::map<std::tuple<int64_t, int64_t, size_t>, const StoredTensor*> named;
  const auto key = [](const StoredTensor& matrix, int rows) {
    const std::hash<float> hash;
    return std::tuple(
        matrix.shape[rows], matrix.shape[1 - rows],
        hash(matrix.floats().front()) * 31 + hash(matrix.floats().back()));
  };
  for (const bool folded : {false, true}) {
    for (const Initializer& weight : file.initializers) {
      const StoredTensor& tensor = weight.tensor;
      if (weight.name.starts_with("onnx::") != folded ||
          tensor.floats().empty() || tensor.is_uniform()) {
        continue;
      }
      if (folded && !weight.copy_of.empty() && !is_of_copied_layer(weight)) {
        doubts[weight.name] = kLostTieDoubt;
      }
      if (tensor.shape.size() != 2) continue;
      if (!folded) {
        named[key(tensor, 0)] = &tensor;
      } else if (const auto other = named.find(key(tensor, 1));
                 other != named.end() &&
                 IsTransposeOf(tensor, *other->second)) {
        doubts[weight.name] = kLostTieDoubt;
      }
    }
  }
}

// Without the notes of its calls, what the newer exporter has merged looks like
// a tie.
void FindMerged(const FileModel& file, const StoredTensors& stored,
                WeightDoubts& doubts) {
  const auto& kinds = file.signature.kinds;
  if (!kinds.empty() && std::ranges::all_of(kinds, [&](const auto& tensor) {
        return tensor.second != TensorKind::kParameter ||
               stored.contains(tensor.first);
      })) {
    return;
  }
  std::set<std::string> read;
  for (const OpDef& op : file.graph.ops) {
    if (file.CallOf(op) != nullptr) continue;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const auto weight = stored.find(op.inputs[i]);
      if (weight != stored.end() &&
          (UseOf(op, i) == InitializerUse::kWeight || op.type == "Add") &&
          weight->second->tensor.size() <= kMostMergedValues &&
          !read.insert(weight->first).second) {
        doubts[weight->first] = kMergedDoubt;
      }
    }
  }
}

// A layer that a normalisation was folded into has that normalisation's notes.
bool IsFoldedNorm(const OpDef& op, const CallNote& call) {
  return call.function.find("batch_norm") != std::string::npos &&
         (op.type.starts_with("Conv") || op.type == "Gemm");
}

void FindFoldedNorms(const FileModel& file, const StoredTensors& stored,
                     WeightDoubts& doubts) {
  for (const OpDef& op : file.graph.ops) {
    const CallNote* call = file.CallOf(op);
    if (call == nullptr || !call->IsBatchNormInTraining() ||
        !IsFoldedNorm(op, *call)) {
      continue;
    }
    for (const std::string& blob : op.inputs) {
      if (stored.contains(blob)) doubts[blob] = kFoldedNormDoubt;
    }
  }
}

}  // namespace

WeightDoubts DoubtsFromValues(const FileModel& file) {
  WeightDoubts doubts;
  if (file.exporter == Exporter::kOther) return doubts;
  StoredTensors stored;
  for (const Initializer& initializer : file.initializers) {
    stored[initializer.name] = &initializer;
  }
  FindPadding(file, stored, doubts);
  if (file.exporter == Exporter::kOlderPyTorch) {
    FindLostTies(file, stored, doubts);
  } else {
    FindMerged(file, stored, doubts);
    FindFoldedNorms(file, stored, doubts);
  }
  return doubts;
}

std::set<std::string> RemovedCalls(const FileModel& file) {
  std::set<std::string> removed = file.signature.outputs;
  // An output may be renamed, and one result of several has no call of its own.
  std::erase_if(removed, [](const std::string& name) {
    return FunctionOfValue(name) == "getitem";
  });
  for (const OpDef& op : file.graph.ops) {
    const CallNote* call = file.CallOf(op);
    if (call == nullptr || IsFoldedNorm(op, *call)) continue;
    std::vector<std::string> operands = call->Operands();
    // The other operands of these are sizes, or an earlier call's statistics.
    if (!operands.empty() &&
        (op.type == "BatchNormalization" || call->function == "expand" ||
         (OnlyRearranges(call->function) && call->function != "cat" &&
          call->function != "stack"))) {
      operands.resize(1);
    }
    removed.insert(operands.begin(), operands.end());
  }
  for (const auto& call : file.calls) removed.erase(call.second.result);
  for (const Initializer& initializer : file.initializers) {
    removed.erase("%" + initializer.name);
  }
  std::erase_if(removed, [&](const std::string& name) {
    return file.signature.inputs.contains(name) || name.starts_with("%sym_") ||
           file.signature.placeholders.contains(name) ||
           (FunctionOfValue(name) == "getitem" &&
            file.names.contains(name.substr(1)));
  });
  return removed;
}

std::set<std::string> AbsentParameters(const FileModel& file,
                                       const InitializerUses& uses) {
  std::set<std::string> absent;
  for (const auto& [name, kind] : file.signature.kinds) {
    if (kind == TensorKind::kParameter) absent.insert(name);
  }
  for (const Initializer& initializer : file.initializers) {
    if (!uses.contains(initializer.name)) continue;
    absent.erase(initializer.name);
    if (!initializer.note.folded_from) continue;
    for (const auto& name : *initializer.note.folded_from) absent.erase(name);
  }
  // Other calls that name a tensor have it folded into their weights. These
  // would have it as it is, unless it is a bias that could not be restored.
  for (const auto& entry : file.calls) {
    const CallNote& call = entry.second;
    if (call.function == "linear" || call.function == "addmm" ||
        call.function.starts_with("conv")) {
      continue;
    }
    for (const auto& name : call.Tensors(file.signature)) absent.erase(name);
  }
  return absent;
}

}  // namespace stoker::internal
