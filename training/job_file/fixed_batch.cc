#include "training/job_file/fixed_batch.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "nets/analysis/check.h"
#include "nets/analysis/specs.h"
#include "stoker/net_builder.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The batch size that shapes are tried with: a prime that no layer is likely to
// have as a size of its own.
constexpr int64_t kTrialBatchSize = 10007;

std::optional<int64_t> FixedBatchSize(const NetDef& net) {
  std::optional<int64_t> fixed;
  for (const std::string& input : net.inputs) {
    const std::optional<TensorSpec> spec = SpecIn(net.declared, input);
    if (!spec || spec->rank() == 0) return std::nullopt;
    const std::optional<int64_t> size = spec->shape[0].number();
    if (!size || fixed.value_or(*size) != *size) return std::nullopt;
    fixed = size;
  }
  return fixed;
}

void SetBatchSize(const Expr& size, NetDef& net) {
  for (const std::string& input : net.inputs) {
    net.declared.at(input).shape[0] = size;
  }
}

bool HasTrialRows(const std::optional<TensorSpec>& spec) {
  return spec && spec->rank() > 0 && spec->shape[0] == Expr(kTrialBatchSize);
}

// If `op` is a Reshape from one row for each sample to `fixed` rows, returns
// its target shape with axis 0 set to 0, which keeps the input's size.
// Otherwise returns an empty shape.
std::vector<int64_t> DynamicBatchShape(const OpDef& op,
                                       const TensorSpecs& blobs,
                                       int64_t fixed) {
  if (op.type != "Reshape" || !HasTrialRows(SpecIn(blobs, op.inputs[0]))) {
    return {};
  }
  const std::optional<TensorSpec> target = SpecIn(blobs, op.inputs[1]);
  if (!target || !target->values) return {};
  std::vector<int64_t> shape;
  for (const Expr& size : *target->values) {
    shape.push_back(size.number().value_or(0));
  }
  // In [1, 1, n], either size may be the batch's.
  if (shape.empty() || shape[0] != fixed || std::ranges::count(shape, 0) > 0 ||
      (shape.size() == 3 && shape[0] == 1 && shape[1] == 1)) {
    return {};
  }
  shape[0] = 0;
  return shape;
}

// Rewrites the Reshapes that have the fixed batch size in their target shape.
// Shapes are inferred along the way, since a rewrite lets the trial size reach
// later Reshapes.
void MakeReshapesDynamic(TensorSpecs blobs, int64_t fixed,
                         const OperatorRegistry& registry, NetDef& net) {
  blobs.insert(net.declared.begin(), net.declared.end());
  std::set<std::string> taken = BlobNames(net);
  // How many rewrites lie behind each blob. The constants are ordered by it,
  // since checkpoints hold a digest of the operators in that order.
  std::map<std::string, int> depths;
  std::multimap<int, OpDef, std::greater<>> constants;
  for (OpDef& op : net.ops) {
    int depth = 0;
    for (const std::string& blob : op.inputs) {
      if (!blob.empty()) depth = std::max(depth, depths[blob]);
    }
    const std::vector<int64_t> shape = DynamicBatchShape(op, blobs, fixed);
    if (!shape.empty()) {
      op.inputs[1] = ClaimName(op.outputs[0] + ".shape", taken);
      op.attributes.erase("allowzero");
      const OpDef constant = {
          "Constant",
          {},
          {op.inputs[1]},
          {{"value", Tensor::FromValues({std::ssize(shape)}, shape)}}};
      CheckOperator(constant, registry, blobs).IgnoreError();
      constants.emplace(++depth, constant);
    }
    // The caller finds the operators that fail.
    CheckOperator(op, registry, blobs).IgnoreError();
    for (const std::string& blob : op.outputs) depths[blob] = depth;
  }
  std::vector<OpDef> ops;
  ops.reserve(constants.size());
  for (auto& constant : constants) ops.push_back(std::move(constant.second));
  net.ops.insert(net.ops.begin(), ops.begin(), ops.end());
}

}  // namespace

absl::Status FreeBatchSize(Model& model, const std::string& scores) {
  NetDef& net = model.forward;
  const std::optional<int64_t> fixed = FixedBatchSize(net);
  if (!fixed) return absl::OkStatus();
  net.hints.clear();
  SetBatchSize(kTrialBatchSize, net);
  const OperatorRegistry registry = OperatorRegistry::Standard();
  const TensorSpecs weights = InferAll(model.init, {}, registry).blobs;
  MakeReshapesDynamic(weights, *fixed, registry, net);

  const NetSpecs specs = InferAll(net, weights, registry);
  const std::optional<TensorSpec> result = SpecIn(specs.blobs, scores);
  if ((result && !HasTrialRows(result)) ||
      std::ranges::any_of(
          specs.ops, [](const OperatorSpecs& op) { return !op.status.ok(); })) {
    return InvalidArgument(
        "it was exported for batches of ", *fixed,
        " and runs on no others; give torch.onnx.export dynamic_shapes or "
        "dynamic_axes for axis 0");
  }
  SetBatchSize(BatchOf(DataType::kFloat32, {}).shape[0], net);
  return absl::OkStatus();
}

}  // namespace stoker::internal
