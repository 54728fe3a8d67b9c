#include "nets/executor/control_flow_loop.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "nets/analysis/specs.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// The body's parameters before the carried values: iteration and condition.
constexpr size_t kLoopControls = 2;

// Passes a carried value on. It never counts as a constant, since the next
// iteration may change it.
void Carry(const NetBlob& from, NetBlob& to) {
  to.origin = from.on_host() ? ValueOrigin::kCounter : ValueOrigin::kData;
  *to.tensor = *from.tensor;
}

}  // namespace

LoopRunner::LoopRunner(const OpDef& op, Graph& body, Graph* first_condition)
    : op_(op),
      def_(op.Graph("body")),
      body_(body),
      first_condition_(first_condition),
      carried_(def_.inputs.size() - kLoopControls),
      next_(carried_),
      scans_(op.outputs.size() - std::min(op.outputs.size(), carried_)) {
  body_.parameters()[0]->origin = ValueOrigin::kCounter;
  body_.parameters()[1]->origin = ValueOrigin::kConstant;
  *body_.parameters()[1]->tensor = Tensor::FromValues<bool>({}, {true});
  body_.parameters()[1]->tensor->MakeReadOnly();
}

absl::Status LoopRunner::Run(Step& step) {
  absl::Status status = CallCatching([&] { return Iterate(step); });
  for (std::vector<Tensor>& scan : scans_) scan.clear();
  for (size_t i = 0; i < carried_; ++i) {
    *body_.parameters()[kLoopControls + i]->tensor = Tensor();
  }
  return status;
}

absl::Status LoopRunner::Iterate(Step& step) {
  // The limit on iterations, and the condition.
  int64_t controls[kLoopControls] = {std::numeric_limits<int64_t>::max(), 1};
  for (size_t i = 0; i < kLoopControls; ++i) {
    if (step.input_blob(i) == nullptr) continue;
    STOKER_ASSIGN_OR_RETURN(
        controls[i],
        reader_.ReadOne(step.backend(), *step.input_blob(i)->tensor,
                        op_.inputs[i]));
  }
  if (first_condition_ != nullptr) {
    STOKER_RETURN_IF_ERROR(first_condition_->Run());
    STOKER_ASSIGN_OR_RETURN(
        controls[1],
        reader_.ReadOne(step.backend(), *first_condition_->results()[0]->tensor,
                        def_.outputs[0]));
  }
  for (size_t i = kLoopControls; i < def_.inputs.size(); ++i) {
    Carry(*step.input_blob(i), *body_.parameters()[i]);
  }
  Context& context = *body_.state().context;
  const TimePoint start = context.clock().Now();
  stall_schedule_ = StallSchedule(context.stall_watch().warning(),
                                  body_.state().options.loop_timeout);
  for (int64_t iteration = 0; iteration < controls[0] && controls[1] != 0;
       ++iteration) {
    STOKER_RETURN_IF_ERROR(CheckTime(start, iteration));
    STOKER_RETURN_IF_ERROR(RunBody(iteration));
    // As in ONNX, a loop that has no condition ignores its body's.
    if (step.input_blob(1) != nullptr || first_condition_ != nullptr) {
      STOKER_ASSIGN_OR_RETURN(
          controls[1],
          reader_.ReadOne(step.backend(), *body_.results()[0]->tensor,
                          def_.outputs[0]));
    }
    // Copy in two passes, since a result may itself be one of the parameters.
    for (size_t i = 0; i < carried_; ++i)
      Carry(*body_.results()[1 + i], next_[i]);
    for (size_t i = 0; i < carried_; ++i) {
      Carry(next_[i], *body_.parameters()[kLoopControls + i]);
      *next_[i].tensor = Tensor();
    }
  }
  for (size_t i = 0; i < carried_; ++i) {
    STOKER_RETURN_IF_ERROR(
        step.ForwardOutput(i, *body_.parameters()[kLoopControls + i]));
  }
  for (size_t scan = 0; scan < scans_.size(); ++scan) {
    if (op_.outputs[carried_ + scan].empty()) continue;
    STOKER_RETURN_IF_ERROR(scans_[scan].empty() ? GiveEmptyScan(step, scan)
                                                : Stack(step, scan));
  }
  return absl::OkStatus();
}

absl::Status LoopRunner::CheckTime(TimePoint start, int64_t iterations) {
  const RunState& state = body_.state();
  if (state.options.cancelled && state.options.cancelled()) {
    return absl::CancelledError(
        Cat("it was cancelled after ", iterations, " iterations"));
  }
  const absl::Duration age = state.context->clock().Since(start);
  if (!stall_schedule_.TakeReport(age)) return absl::OkStatus();
  const std::string report = Cat("it has not ended after ", iterations,
                                 " iterations and ", FormatSeconds(age));
  if (age >= state.options.loop_timeout) {
    return absl::DeadlineExceededError(report);
  }
  state.context->Log(LogLevel::kWarning, Cat(op_.Describe(), ": ", report));
  return absl::OkStatus();
}

absl::Status LoopRunner::RunBody(int64_t iteration) {
  Tensor& counter = *body_.parameters()[0]->tensor;
  STOKER_RETURN_IF_ERROR(
      counter.Reallocate(DataType::kInt64, {}, &body_.state().host->pool()));
  counter.MutableSpan<int64_t>()[0] = iteration;
  if (const absl::Status status = body_.Run(); !status.ok()) {
    return Annotate(status, Cat("iteration ", iteration));
  }
  for (size_t scan = 0; scan < scans_.size(); ++scan) {
    if (op_.outputs[carried_ + scan].empty()) continue;
    scans_[scan].push_back(*body_.results()[1 + carried_ + scan]->tensor);
  }
  return absl::OkStatus();
}

absl::Status LoopRunner::Stack(Step& step, size_t scan) {
  const std::vector<Tensor>& rows = scans_[scan];
  const Tensor& first = rows.front();
  for (const Tensor& row : rows) {
    if (row.type() == first.type() && row.shape() == first.shape() &&
        !row.is_ragged() && row.type() != DataType::kBytes) {
      continue;
    }
    return InvalidArgument(Quoted(def_.outputs[1 + carried_ + scan]), " is ",
                           row.Describe(), " in iteration ", &row - &first,
                           ", but must be dense numbers of one shape in all");
  }
  Shape shape = first.shape();
  shape.insert(shape.begin(), std::ssize(rows));
  const Tensor& all =
      *step.AllocateOutput(carried_ + scan, first.type(), shape);
  size_t offset = static_cast<const char*>(all.data()) -
                  static_cast<const char*>(all.buffer().data());
  for (const Tensor& row : rows) {
    STOKER_ASSIGN_OR_RETURN(
        Tensor place,
        Tensor::FromBuffer(row.type(), row.shape(), all.buffer(), offset));
    STOKER_RETURN_IF_ERROR(step.backend().Copy(row, place));
    offset += row.num_bytes();
  }
  return absl::OkStatus();
}

// Writes a scan output of a loop that ran no iteration. Its type and shape can
// only come from the body's shape rules.
absl::Status LoopRunner::GiveEmptyScan(Step& step, size_t scan) {
  const std::string& blob = def_.outputs[1 + carried_ + scan];
  ShapeContext context{.op = op_, .registry = &body_.state().registry};
  for (size_t i = 0; i < op_.inputs.size(); ++i) {
    std::optional<TensorSpec>& input = context.inputs.emplace_back();
    if (const NetBlob* known = step.input_blob(i)) input = known->Spec();
  }
  const std::optional<TensorSpec> spec =
      SpecIn(InferLoopBody(context).blobs, blob);
  if (!spec.has_value()) {
    return InvalidArgument("it has no iteration, and so no shape for ",
                           Quoted(blob));
  }
  Shape shape = {0};
  for (const Expr& size : spec->shape) {
    shape.push_back(size.number().value_or(0));
  }
  step.AllocateOutput(carried_ + scan, spec->type, shape);
  return absl::OkStatus();
}

}  // namespace stoker::internal
