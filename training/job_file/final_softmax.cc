#include "training/job_file/final_softmax.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nets/analysis/check.h"
#include "nets/analysis/specs.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// These only move or pick values, so they can do the same to logarithms.
constexpr std::string_view kMovingOperators[] = {
    "Cast",        "CastLike", "Concat",   "Expand",         "Flatten",
    "Gather",      "GatherND", "Identity", "GatherElements", "Reshape",
    "ReshapeLike", "Slice",    "Split",    "Squeeze",        "Tile",
    "Transpose",   "Unsqueeze"};
// What these make of probabilities and constants is no logits either.
constexpr std::string_view kBlendingOperators[] = {
    "Add",           "AveragePool", "Clip",
    "Div",           "Dropout",     "GlobalAveragePool",
    "GlobalMaxPool", "Max",         "MaxPool",
    "Mean",          "Min",         "Mul",
    "Pad",           "ReduceMax",   "ReduceMean",
    "ReduceSum",     "Resize",      "Sum",
    "Where"};
// These make masks, which act on probabilities as constants do.
constexpr std::string_view kComparisons[] = {
    "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"};

bool MovesValues(const OpDef& op) {
  return std::ranges::count(kMovingOperators, op.type) > 0;
}

// The inputs whose values reach the output, without shapes, indices and masks.
std::span<const std::string> ValueInputs(const OpDef& op) {
  const std::span<const std::string> all = op.inputs;
  if (all.empty()) return all;
  if (op.type == "Where") return all.subspan(1);
  const bool has_one =
      op.type == "Dropout" || (MovesValues(op) && op.type != "Concat");
  return has_one ? all.first(1) : all;
}

// The blobs that hold the results of a Softmax, or blends of them.
std::set<std::string> BlobsOfProbabilities(const Model& model) {
  std::set<std::string> found;
  std::set<std::string> logarithms;
  std::set<std::string> constants(model.frozen.begin(), model.frozen.end());
  constants.insert("");
  for (const OpDef& op : model.forward.ops) {
    const std::span<const std::string> inputs = ValueInputs(op);
    const auto count_in = [&](const std::set<std::string>& blobs) {
      return std::ranges::count_if(
          inputs, [&](const auto& blob) { return blobs.contains(blob); });
    };
    const int64_t others = std::ssize(inputs) - count_in(constants);
    if (op.type == "Shape" || std::ranges::count(kComparisons, op.type) > 0 ||
        (others == 0 && op.type != "Dequeue")) {
      constants.insert(op.outputs.begin(), op.outputs.end());
    } else if (op.type == "LogSoftmax" ||
               (MovesValues(op) && others == count_in(logarithms))) {
      logarithms.insert(op.outputs.begin(), op.outputs.end());
      logarithms.erase("");
    } else if (op.type == "Softmax" ||
               (op.type == "Exp" && others == count_in(logarithms)) ||
               (others == count_in(found) &&
                (MovesValues(op) ||
                 std::ranges::count(kBlendingOperators, op.type) > 0))) {
      found.insert(op.outputs.begin(), op.outputs.end());
      found.erase("");
    }
  }
  return found;
}

std::optional<Expr> SizeOfAxis(const TensorSpecs& specs,
                               const std::string& blob, int64_t axis) {
  const std::optional<TensorSpec> spec = SpecIn(specs, blob);
  if (!spec || axis < -spec->rank() || axis >= spec->rank()) {
    return std::nullopt;
  }
  return spec->shape[axis < 0 ? axis + spec->rank() : axis];
}

absl::Status RefuseProbabilities(const std::string& scores,
                                 const std::string& cause) {
  return InvalidArgument(
      "its output ", Quoted(scores), " comes from a Softmax ", cause,
      ", and the loss would apply another. Export the model so that it returns "
      "logits or the logarithms of its probabilities, and name those in "
      "`output` if they are not its first");
}

}  // namespace

absl::Status UndoFinalSoftmax(Model& model) {
  std::vector<OpDef>& ops = model.forward.ops;
  const auto loss = std::ranges::find(ops.rbegin(), ops.rend(),
                                      "SoftmaxCrossEntropyLoss", &OpDef::type);
  const std::string scores = loss->inputs[0];
  const std::set<std::string> probabilities = BlobsOfProbabilities(model);
  if (!probabilities.contains(scores)) return absl::OkStatus();

  const OperatorRegistry registry = OperatorRegistry::Standard();
  const TensorSpecs weights = InferAll(model.init, {}, registry).blobs;
  const TensorSpecs specs = InferAll(model.forward, weights, registry).blobs;
  const std::optional<Expr> batch = SizeOfAxis(specs, scores, 0);
  const std::optional<Expr> classes = SizeOfAxis(specs, scores, 1);
  std::set<std::string> taken = BlobNames(model.forward);
  std::map<std::string, std::string> logarithms;
  const auto logarithm_of = [&](const std::string& blob) {
    std::string& name = logarithms[blob];
    if (name.empty()) name = ClaimName(blob + ".log", taken);
    return name;
  };
  loss->inputs[0] = logarithm_of(scores);
  // The operators from the output back to each Softmax get a copy.
  std::vector<OpDef> copies;
  for (auto op = loss; op != ops.rend(); ++op) {
    if (std::ranges::none_of(op->outputs, [&](const std::string& blob) {
          return logarithms.contains(blob);
        })) {
      continue;
    }
    OpDef& copy = copies.emplace_back(*op);
    for (std::string& blob : copy.outputs) blob = logarithm_of(blob);
    if (op->type == "Softmax") {
      const auto size = SizeOfAxis(specs, op->inputs[0], op->Int("axis", -1));
      if (size && classes && classes->number() && size != classes &&
          (size->number() || size == batch)) {
        return RefuseProbabilities(
            scores, Cat("over ", size->ToString(), " values, but has ",
                        classes->ToString(), " classes along its second axis"));
      }
      copy.type = "LogSoftmax";
      continue;
    }
    for (size_t i = 0; i < ValueInputs(*op).size(); ++i) {
      if (!MovesValues(*op) || !probabilities.contains(op->inputs[i])) {
        return RefuseProbabilities(scores, Cat("through ", Quoted(op->type)));
      }
      copy.inputs[i] = logarithm_of(op->inputs[i]);
    }
  }
  ops.insert(loss.base() - 1, copies.rbegin(), copies.rend());
  return absl::OkStatus();
}

}  // namespace stoker::internal
