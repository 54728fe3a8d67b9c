// Batch normalisation. Padding counts in no statistic, and gets no gradient.

#include "nets/backend/shapes.h"
#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

struct NormSettings {
  explicit NormSettings(const OpDef& op)
      : training(op.Int("training_mode", 0) != 0),
        unbiased(op.Int("unbiased_running_var", 0) != 0),
        epsilon(static_cast<float>(op.Float("epsilon", 1e-5))),
        momentum(static_cast<float>(op.Float("momentum", 0.9))) {
    Require(epsilon >= 0, "epsilon is ", epsilon, ", but must be at least 0");
    Require(momentum >= 0 && momentum <= 1, "the momentum must be from 0 to 1");
  }

  // One value has no unbiased variance, and would come out as the bias. Such a
  // slice, as at the end of an epoch, uses the running statistics.
  bool UsesBatch(const RunContext& run, size_t first) const {
    const Tensor& x = run.input(first);
    return training && !(unbiased && run.optional_input(4) != nullptr &&
                         RealSamples(run, x) * SizeFrom(x.shape(), 2) == 1);
  }

  // x is input `first`. BatchNormalization and its gradient operator both have
  // the mean and the variance as inputs 3 and 4.
  BatchNormArgs Args(const RunContext& run, size_t first) const {
    const Tensor& x = run.input(first);
    const bool uses_batch = UsesBatch(run, first);
    return {.x = x,
            .scale = run.input(first + 1),
            .mean = uses_batch ? nullptr : &run.input(3),
            .variance = uses_batch ? nullptr : &run.input(4),
            .real_samples = training ? RealSamples(run, x) : x.dim(0),
            .epsilon = epsilon};
  }

  bool training, unbiased;
  float epsilon, momentum;
};

// Checks x, which is input `first`, and the per-channel vectors after it.
// Returns the spec of such a vector.
TensorSpec ChannelVector(const ShapeContext& context, size_t first) {
  const TensorSpec& x = FloatInput(context, first);
  RequireInput(x.rank() >= 2, context, first, "be [N, C, ...]");
  for (size_t i = first + 1; i < 5; ++i) RequireShape(context, i, {x.shape[1]});
  return context.input(first + 1);
}

absl::Status NormShape(ShapeContext& context) {
  Require(
      NormSettings(context.op).training || CountOutputs(context.op, 1, 3) == 0,
      "it has running statistics to give in training_mode only");
  const TensorSpec vector = ChannelVector(context, 0);
  return Outputs(context, {context.input(0), vector, vector});
}

absl::Status NormGradient(GradientContext& g) {
  const std::vector<std::string>& in = g.op().inputs;
  const bool training = NormSettings(g.op()).training;
  Require(training || !(g.Wants(3) || g.Wants(4)),
          "there is no gradient for the mean and the variance");
  const bool batch_only = training && !NormSettings(g.op()).unbiased;
  g.Add({"BatchNormalizationGradient",
         {g.OutputGradient(0), in[0], in[1], batch_only ? "" : in[3],
          batch_only ? "" : in[4]},
         {g.InputGradient(0), g.InputGradient(1), g.InputGradient(2)},
         g.op().attributes});
  return absl::OkStatus();
}

Kernel NormKernel(const KernelSetup& setup) {
  return [norm = NormSettings(setup.op)](RunContext& run) {
    for (size_t i = 1; i < 3; ++i) {
      Tensor* statistic = run.optional_output(i);
      if (statistic != nullptr && statistic != &run.input(2 + i)) {
        STOKER_RETURN_IF_ERROR(
            run.backend().Copy(run.input(2 + i), *statistic));
      }
    }
    if (!norm.UsesBatch(run, 0)) {
      return run.backend().BatchNorm(norm.Args(run, 0), run.input(2), {},
                                     run.output(0));
    }
    return run.backend().BatchNorm(
        norm.Args(run, 0), run.input(2),
        {run.optional_output(1), run.optional_output(2), norm.momentum,
         norm.unbiased},
        run.output(0));
  };
}

Kernel NormGradientKernel(const KernelSetup& setup) {
  return [norm = NormSettings(setup.op)](RunContext& run) {
    return run.backend().BatchNormGradient(
        norm.Args(run, 1), run.input(0),
        {run.optional_output(0), run.optional_output(1),
         run.optional_output(2)});
  };
}

}  // namespace

Schemas BatchNormOperators() {
  const std::vector<std::string> attributes = {
      "epsilon", "momentum", "training_mode", "unbiased_running_var"};
  return {
      {.type = "BatchNormalization",
       .inputs = {5},
       .outputs = {1, 3},
       .attributes = attributes,
       .in_place =
           [](const OpDef& /*op*/, size_t input, size_t output) {
             return output > 0 && input == output + 2;
           },
       .shape = NormShape,
       .cost =
           [](const ShapeContext& context) {
             return PerInput(NormSettings(context.op).training ? 7
                                                               : 3)(context);
           },
       .gradient = NormGradient,
       .kernel = NormKernel},
      // (dy, x, scale, mean, variance) -> (dx, dscale, dbias). Training mode
      // needs no mean and variance.
      {.type = "BatchNormalizationGradient",
       .inputs = {3, 5},
       .outputs = {0, 3},
       .attributes = attributes,
       .shape =
           [](ShapeContext& context) {
             Require(NormSettings(context.op).training ||
                         (context.has_input(3) && context.has_input(4)),
                     "it needs the mean and the variance");
             const TensorSpec vector = ChannelVector(context, 1);
             RequireShape(context, 0, context.input(1).shape);
             return Outputs(context, {context.input(1), vector, vector});
           },
       .cost = PerInput(9),
       .kernel = NormGradientKernel},
  };
}

}  // namespace stoker::internal
