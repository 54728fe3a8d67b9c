// How a step finds its plan, and where it runs.

#include <algorithm>
#include <cstring>
#include <utility>

#include "nets/analysis/cancellation.h"
#include "nets/analysis/check.h"
#include "nets/backend/shapes.h"
#include "nets/executor/step.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

StepPlan::Output PlannedOutput(const std::optional<TensorSpec>& spec) {
  if (!spec.has_value()) return {};
  Shape shape;
  for (const Expr& size : spec->shape) {
    const std::optional<int64_t> number = size.number();
    if (!number.has_value() && size.Symbols().empty()) {
      throw Error(InvalidArgument(spec->Describe(), " is too large"));
    }
    if (!number.has_value()) return {spec->type};
    shape.push_back(*number);
  }
  return {spec->type, std::move(shape)};
}

bool FitsOnHost(const StepPlan::Output& output) {
  if (!output.shape.has_value()) return false;
  double elements = 1;
  for (const int64_t size : *output.shape)
    elements *= static_cast<double>(size);
  return elements <= kMostHostElements;
}

}  // namespace

absl::Status Step::ChoosePlan() {
  origin_ = may_fold_ ? ValueOrigin::kConstant : ValueOrigin::kData;
  on_host_ = may_fold_;
  for (const Input& input : inputs_) {
    if (origin_ == ValueOrigin::kData) break;
    if (input.blob == nullptr) continue;
    const ValueOrigin origin = input.blob->origin;
    origin_ = std::min(origin_, input.shape_only
                                    ? std::max(origin, ValueOrigin::kShapes)
                                    : origin);
    on_host_ = on_host_ && (input.shape_only || input.blob->on_host());
  }
  STOKER_RETURN_IF_ERROR(
      ReadSignature(on_host_ && origin_ == ValueOrigin::kShapes));
  plan_ = plans_.Find(signature_);
  if (plan_ == nullptr) {
    STOKER_ASSIGN_OR_RETURN(StepPlan made, MakePlan());
    plan_ = plans_.Add(std::move(made));
    ++state_.plans_made;
  }
  on_host_ = on_host_ && plan_->is_small;
  if (!on_host_ && origin_ != ValueOrigin::kConstant)
    origin_ = ValueOrigin::kData;
  backend_ = on_host_ ? state_.host.get() : state_.options.backend.get();
  return absl::OkStatus();
}

absl::Status Step::ReadSignature(bool with_contents) {
  Backend& backend = *state_.options.backend;
  const Device device = backend.device();
  signature_.clear();
  signature_.push_back(with_contents ? 1 : 0);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    Input& input = inputs_[i];
    if (input.blob == nullptr) continue;
    const Tensor& tensor = *input.blob->tensor;
    if (tensor.is_ragged() && !schema_->accepts_ragged) {
      return InvalidArgument(Quoted(op_.inputs[i]), " is ", tensor.Describe(),
                             ", but must be dense");
    }
    if (tensor.device() != device && tensor.num_bytes() > 0 &&
        !input.shape_only && !input.blob->on_host()) {
      return InvalidArgument(Quoted(op_.inputs[i]), " is on ",
                             tensor.device().ToString(),
                             ", but the net runs on ", device.ToString());
    }
    signature_.push_back(static_cast<int64_t>(tensor.type()));
    signature_.push_back(tensor.rank());
    for (const int64_t size : tensor.shape()) signature_.push_back(size);
    if (input.needs_values && !IsFloating(tensor.type())) {
      if (!input.has_final_values) {
        STOKER_RETURN_IF_ERROR(
            input.reader.Read(backend, tensor, op_.inputs[i]));
        input.has_final_values = input.blob->origin == ValueOrigin::kConstant;
      }
      for (const int64_t value : input.reader.values()) {
        signature_.push_back(value);
      }
    } else if (with_contents && !input.shape_only && tensor.num_bytes() > 0) {
      const size_t end = signature_.size();
      signature_.resize(end + 1 + (tensor.num_bytes() - 1) / sizeof(int64_t));
      std::memcpy(&signature_[end], tensor.data(), tensor.num_bytes());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<StepPlan> Step::MakePlan() const {
  CancellationScope::Poll();
  ShapeContext context{.op = op_, .registry = &state_.registry};
  for (const Input& input : inputs_) {
    std::optional<TensorSpec>& spec = context.inputs.emplace_back();
    if (input.blob == nullptr) continue;
    spec = TensorSpec::Of(*input.blob->tensor);
    if (input.needs_values && !IsFloating(spec->type)) {
      const std::vector<int64_t>& values = input.reader.values();
      spec->values.emplace(values.begin(), values.end());
    }
  }
  STOKER_RETURN_IF_ERROR(ApplyShapeRule(*schema_, context));
  StepPlan plan{.signature = signature_, .is_small = true};
  for (size_t i = 0; i < outputs_.size(); ++i) {
    plan.outputs.push_back(PlannedOutput(context.outputs[i]));
    plan.is_small =
        plan.is_small && (!HasOutput(i) || FitsOnHost(plan.outputs[i]));
  }
  return plan;
}

}  // namespace stoker::internal
