#include "training/run/graph_digest.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nets/analysis/label_weight.h"
#include "nets/analysis/specs.h"
#include "nets/backend/shapes.h"
#include "stoker/random.h"
#include "training/checkpoint/state.h"

namespace stoker::internal {
namespace {

constexpr std::string_view kAttributesOfTraining[] = {
    "ignore_index", "momentum", "seed", "training_mode",
    "unbiased_running_var"};

constexpr std::string_view kReshapingTypes[] = {"Flatten", "Reshape", "Squeeze",
                                                "Unsqueeze"};

// The attributes whose defaults one of PyTorch's exporters spells out.
constexpr std::pair<std::string_view, int64_t> kIntegerDefaults[] = {
    {"allowzero", 0},  {"ceil_mode", 0},     {"dilations", 1}, {"group", 1},
    {"stash_type", 1}, {"storage_order", 0}, {"pads", 0},      {"strides", 1},
    {"transA", 0},     {"transB", 0}};

bool HasOnly(const Attribute& value, int64_t wanted) {
  if (const auto* one = std::get_if<int64_t>(&value)) return *one == wanted;
  const auto* list = std::get_if<std::vector<int64_t>>(&value);
  return list != nullptr &&
         std::ranges::count(*list, wanted) == std::ssize(*list);
}

bool ChangesNoResult(const OpDef& op, const std::string& key,
                     const Attribute& value) {
  for (const auto& [name, fallback] : kIntegerDefaults) {
    if (key == name) return HasOnly(value, fallback);
  }
  if (key == "auto_pad") return op.String(key) == "NOTSET";
  if (key == "kernel_shape") return op.type.starts_with("Conv");
  if (op.type == "Gemm" && (key == "alpha" || key == "beta")) {
    return op.Float(key) == 1;
  }
  if (op.type == "Gather") return HasOnly(value, 0);
  return std::ranges::count(kAttributesOfTraining, key) > 0;
}

// The numbers of `formulas`, with -1 for each symbol, unless there are more
// than `most_symbols` of those.
std::optional<uint64_t> DigestOfNumbers(const std::vector<Expr>& formulas,
                                        int most_symbols) {
  uint64_t digest = formulas.size();
  for (const Expr& formula : formulas) {
    if (!formula.number() && --most_symbols < 0) return std::nullopt;
    digest = CombineKeys(
        {digest, static_cast<uint64_t>(formula.number().value_or(-1))});
  }
  return digest;
}

// Gives each blob a digest of its operator and of that operator's inputs.
class GraphDigester {
 public:
  GraphDigester(const Model& model, const NamedTensors& weights,
                const OperatorRegistry& registry)
      : weights_(weights),
        specs_(InferAll(model.forward, InferAll(model.init, {}, registry).blobs,
                        registry)
                   .blobs) {
    Walk(model.init);
    Walk(model.forward);
  }

  uint64_t OfBlob(const std::string& blob) const {
    const auto found = digests_.find(blob);
    return found != digests_.end() ? found->second : HashBytes(blob);
  }

 private:
  void Walk(const NetDef& net) {
    for (const OpDef& op : net.ops) {
      if (op.type == "Dequeue") {
        NoteBatch(op);
      } else if (!std::ranges::all_of(op.outputs, [&](const std::string& blob) {
                   return weights_.contains(blob);
                 })) {
        NoteOutputs(op);
      }
    }
  }

  void NoteBatch(const OpDef& op) {
    const std::vector<std::string> blobs =
        op.Has("blobs") ? op.Strings("blobs") : op.outputs;
    for (size_t i = 0; i < std::min(blobs.size(), op.outputs.size()); ++i) {
      digests_[op.outputs[i]] = HashBytes(blobs[i], HashBytes(op.type));
      of_batch_.insert(op.outputs[i]);
    }
  }

  void NoteOutputs(const OpDef& op) {
    const uint64_t digest = OfOperator(op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const std::string& blob = op.outputs[i];
      if (weights_.contains(blob)) continue;
      const std::optional<uint64_t> plain =
          i == 0 ? OfPlainResult(op) : std::nullopt;
      digests_[blob] = plain.value_or(CombineKeys({digest, i}));
    }
    if (op.type == "Where" && op.inputs.size() == 3) {
      unmasked_[op.outputs[0]] = op.inputs[2];
    }
  }

  // The digest of a first output that other operators could give as well: known
  // integers, the input itself, or the input in another shape.
  std::optional<uint64_t> OfPlainResult(const OpDef& op) const {
    const std::optional<TensorSpec> result = SpecIn(specs_, op.outputs[0]);
    if (result && result->values) {
      if (const auto values = DigestOfNumbers(*result->values, 0)) {
        return CombineKeys(
            {*values, DigestOfNumbers(result->shape, 0).value_or(0)});
      }
    }
    if (op.inputs.empty()) return std::nullopt;
    const uint64_t input = OfBlob(op.inputs[0]);
    if (PassesValuesOn(op)) return input;
    if (!result || std::ranges::count(kReshapingTypes, op.type) == 0) {
      return std::nullopt;
    }
    const std::optional<TensorSpec> before = SpecIn(specs_, op.inputs[0]);
    if (before && before->shape == result->shape) return input;
    const std::optional<uint64_t> shape = DigestOfNumbers(result->shape, 1);
    if (!shape) return std::nullopt;
    return CombineKeys({input, *shape});
  }

  // A cast of the batch counts too, since a resume may give a column a wider
  // type.
  bool PassesValuesOn(const OpDef& op) const {
    if (op.type == "Rescale") {
      return op.Float("scale", 1) == 1 && op.Float("shift", 0) == 0;
    }
    if (op.type == "Cast" && of_batch_.contains(op.inputs[0])) {
      const std::optional<TensorSpec> given = SpecIn(specs_, op.inputs[0]);
      const DataType type = op.Type("to");
      return type == DataType::kFloat32 ||
             (type == DataType::kInt64 && given && IsInteger(given->type));
    }
    return op.type == "Identity" || op.type == "Dropout";
  }

  uint64_t OfOperator(const OpDef& op) {
    uint64_t digest = HashBytes(op.type);
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      std::string blob = op.inputs[i];
      if (blob.empty() || blob == kStepBlob) continue;
      if (i == 1 && TakesLabels(op) && unmasked_.contains(blob)) {
        blob = unmasked_.at(blob);
      }
      digest = CombineKeys({digest, i, OfBlob(blob)});
    }
    for (const auto& [key, value] : op.attributes) {
      if (ChangesNoResult(op, key, value)) continue;
      const uint64_t own = std::visit(
          [this](const auto& held) { return this->Of(held); }, value);
      digest = CombineKeys({digest, HashBytes(key), own});
    }
    return digest;
  }

  static uint64_t Of(int64_t number) { return number; }
  static uint64_t Of(double number) { return std::bit_cast<uint64_t>(number); }
  static uint64_t Of(const std::string& text) { return HashBytes(text); }
  static uint64_t Of(const Tensor& tensor) { return DigestOf({{"", tensor}}); }

  template <typename T>
  static uint64_t Of(const std::vector<T>& list) {
    uint64_t digest = 0;
    for (const T& item : list) digest = CombineKeys({digest, Of(item)});
    return digest;
  }

  uint64_t Of(const Subgraph& graph) {
    if (graph == nullptr) return 0;
    ++depth_;
    for (size_t i = 0; i < graph->inputs.size(); ++i) {
      digests_[graph->inputs[i]] = CombineKeys({depth_, i});
    }
    Walk(*graph);
    --depth_;
    uint64_t digest = 0;
    for (const std::string& blob : graph->outputs) {
      digest = CombineKeys({digest, OfBlob(blob)});
    }
    return digest;
  }

  const NamedTensors& weights_;
  const TensorSpecs specs_;
  std::map<std::string, uint64_t> digests_;  // None for `weights_`.
  std::set<std::string> of_batch_;
  // For each result of a Where, the input that it has where the mask is false.
  std::map<std::string, std::string> unmasked_;
  uint64_t depth_ = 0;  // The number of subgraphs around the present operator.
};

}  // namespace

uint64_t GraphDigest(const Model& model, const NamedTensors& weights,
                     const OperatorRegistry& registry) {
  return GraphDigester(model, weights, registry).OfBlob(model.loss);
}

}  // namespace stoker::internal
