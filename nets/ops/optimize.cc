#include "nets/ops/optimize.h"

#include "nets/ops/rules.h"
#include "stoker/model.h"

namespace stoker::internal {
namespace {

// Where an optimizer's parameters are among its inputs and outputs.
class UpdateLayout {
 public:
  explicit UpdateLayout(const OpDef& op) {
    options_.kind =
        op.type == "Sgd" ? OptimizerKind::kSgd : OptimizerKind::kAdamW;
    options_.weight_decay = op.Float("weight_decay", options_.weight_decay);
    options_.momentum = op.Float("momentum", options_.momentum);
    options_.nesterov = op.Int("nesterov", 0) != 0;
    options_.beta1 = op.Float("beta1", options_.beta1);
    options_.beta2 = op.Float("beta2", options_.beta2);
    options_.epsilon = op.Float("epsilon", options_.epsilon);
    if (absl::Status status = options_.Check(); !status.ok()) {
      throw Error(std::move(status));
    }
    moments_ = MomentSuffixes(options_).size();
    parameters_ = op.outputs.size() / (1 + moments_);
  }

  const OptimizerOptions& options() const { return options_; }
  size_t moments() const { return moments_; }
  size_t parameters() const { return parameters_; }
  // The indices of a parameter's first input and first output.
  size_t InputAt(size_t parameter) const {
    return kDivisorInput + 1 + parameter * (2 + moments_);
  }
  size_t OutputAt(size_t parameter) const { return parameter * (1 + moments_); }

  size_t InputUpdatedBy(size_t output) const {
    const size_t place = output % (1 + moments_);
    return InputAt(output / (1 + moments_)) + (place == 0 ? 0 : place + 1);
  }

  void CheckBlobs(const OpDef& op) const {
    bool fits = op.inputs.size() == InputAt(parameters_) &&
                op.outputs.size() == OutputAt(parameters_);
    for (size_t i = 0; fits && i < op.outputs.size(); ++i) {
      fits = op.outputs[i] == op.inputs[InputUpdatedBy(i)];
    }
    for (size_t i = InputAt(0); fits && i < op.inputs.size(); ++i) {
      fits = !op.inputs[i].empty();
    }
    Require(fits, "after the rate, the step and the divisor it takes each ",
            "parameter with its gradient and ", moments_,
            " moments, and its outputs must be those parameters and moments");
  }

 private:
  OptimizerOptions options_;
  size_t moments_ = 0;
  size_t parameters_ = 0;
};

absl::Status UpdateShape(ShapeContext& context) {
  const UpdateLayout layout(context.op);
  layout.CheckBlobs(context.op);
  RequireScalar(context, 0, DataType::kFloat32);
  RequireScalar(context, 1, DataType::kInt64);
  RequireScalar(context, kDivisorInput, DataType::kFloat32);
  for (size_t p = 0; p < layout.parameters(); ++p) {
    const TensorSpec& parameter = FloatInput(context, layout.InputAt(p));
    for (size_t i = layout.InputAt(p) + 1; i < layout.InputAt(p + 1); ++i) {
      RequireShape(context, i, parameter.shape);
    }
    context.outputs.resize(layout.OutputAt(p + 1), parameter);
  }
  return absl::OkStatus();
}

OperatorCost UpdateCost(const ShapeContext& context) {
  const UpdateLayout layout(context.op);
  const OptimizerOptions& options = layout.options();
  const int sgd_terms = 1 + (options.weight_decay != 0 ? 1 : 0) +
                        (options.momentum != 0 ? 1 : 0) +
                        (options.nesterov ? 1 : 0);
  Expr weights;
  for (size_t p = 0; p < layout.parameters(); ++p) {
    weights = weights + context.input(layout.InputAt(p)).num_elements();
  }
  return {weights * (options.kind == OptimizerKind::kSgd ? 2 * sgd_terms : 14)};
}

Kernel UpdateKernel(const KernelSetup& setup) {
  const UpdateLayout layout(setup.op);
  layout.CheckBlobs(setup.op);
  return [layout, updates = std::vector<ParameterUpdate>(layout.parameters())](
             RunContext& run) mutable {
    for (size_t p = 0; p < updates.size(); ++p) {
      const size_t first = layout.OutputAt(p);
      updates[p] = {&run.output(first), &run.input(layout.InputAt(p) + 1),
                    layout.moments() > 0 ? &run.output(first + 1) : nullptr,
                    layout.moments() > 1 ? &run.output(first + 2) : nullptr};
    }
    return run.backend().OptimizerStep(
        {layout.options(), run.input(0), run.input(1),
         run.optional_input(kDivisorInput), updates});
  };
}

OperatorSchema UpdateSchema(std::string type,
                            std::vector<std::string> attributes) {
  return {.type = std::move(type),
          .inputs = {2, Arity::kAny},
          .outputs = {1, Arity::kAny},
          .attributes = std::move(attributes),
          .in_place =
              [](const OpDef& op, size_t input, size_t output) {
                const UpdateLayout layout(op);
                if (layout.InputUpdatedBy(output) == input) return true;
                layout.CheckBlobs(op);  // Its error says more.
                return false;
              },
          .shape = UpdateShape,
          .cost = UpdateCost,
          .kernel = UpdateKernel};
}

absl::StatusOr<Kernel> ScheduleKernel(const KernelSetup& setup) {
  const OpDef& op = setup.op;
  RateSchedule schedule{.rate = op.Float("rate")};
  STOKER_ASSIGN_OR_RETURN(schedule.kind,
                          ParseScheduleKind(op.String("kind", "constant")));
  schedule.warmup_steps = op.Int("warmup_steps", schedule.warmup_steps);
  schedule.total_steps = op.Int("total_steps", schedule.total_steps);
  schedule.final_rate = op.Float("final_rate", schedule.final_rate);
  schedule.step_size = op.Int("step_size", schedule.step_size);
  schedule.gamma = op.Float("gamma", schedule.gamma);
  STOKER_RETURN_IF_ERROR(schedule.Check());
  return [schedule](RunContext& run) {
    return run.backend().ScheduleRate(schedule, run.input(0), run.output(0));
  };
}

absl::Status RunIncrement(RunContext& run) {
  Tensor& counter = run.output(0);
  if (&counter != &run.input(0)) {
    STOKER_RETURN_IF_ERROR(run.backend().Copy(run.input(0), counter));
  }
  return run.backend().Increment(counter);
}

}  // namespace

bool IsOptimizer(const OpDef& op) {
  return (op.type == "Sgd" || op.type == "AdamW") &&
         op.inputs.size() > kDivisorInput;
}

OpDef OptimizerOperator(const OptimizerOptions& options,
                        const std::string& rate, const std::string& step) {
  if (options.kind == OptimizerKind::kSgd) {
    return {"Sgd",
            {rate, step, ""},
            {},
            {{"weight_decay", options.weight_decay},
             {"momentum", options.momentum},
             {"nesterov", options.nesterov ? 1 : 0}}};
  }
  return {"AdamW",
          {rate, step, ""},
          {},
          {{"weight_decay", options.weight_decay},
           {"beta1", options.beta1},
           {"beta2", options.beta2},
           {"epsilon", options.epsilon}}};
}

std::vector<std::string_view> MomentSuffixes(const OptimizerOptions& options) {
  if (options.kind == OptimizerKind::kAdamW) return {".exp_avg", ".exp_avg_sq"};
  if (options.momentum != 0) return {".momentum"};
  return {};
}

OpDef ScheduleOperator(const RateSchedule& schedule, const std::string& step,
                       const std::string& rate) {
  return {"LearningRate",
          {step},
          {rate},
          {{"rate", schedule.rate},
           {"kind", std::string(ScheduleKindName(schedule.kind))},
           {"warmup_steps", schedule.warmup_steps},
           {"total_steps", schedule.total_steps},
           {"final_rate", schedule.final_rate},
           {"step_size", schedule.step_size},
           {"gamma", schedule.gamma}}};
}

OpDef StepCounterInit() {
  return {"ConstantFill", {}, {kStepBlob}, {{"dtype", "int64"}}};
}

Schemas OptimizeOperators() {
  return {
      UpdateSchema("Sgd", {"weight_decay", "momentum", "nesterov"}),
      UpdateSchema("AdamW", {"weight_decay", "beta1", "beta2", "epsilon"}),
      {.type = "LearningRate",
       .attributes = {"rate", "kind", "warmup_steps", "total_steps",
                      "final_rate", "step_size", "gamma"},
       .shape =
           [](ShapeContext& context) {
             RequireScalar(context, 0, DataType::kInt64);
             return Outputs(context, {Floats({})});
           },
       .kernel = ScheduleKernel},
      {.type = "Increment",
       .in_place = [](const OpDef& /*op*/, size_t /*input*/,
                      size_t /*output*/) { return true; },
       .shape =
           [](ShapeContext& context) {
             RequireScalar(context, 0, DataType::kInt64);
             return Outputs(context,
                            {{DataType::kInt64, context.input(0).shape}});
           },
       .cost = PerOutput(1),
       .kernel = Plain(RunIncrement)},
  };
}

}  // namespace stoker::internal
