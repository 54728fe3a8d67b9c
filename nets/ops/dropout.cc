// Dropout, with a mask that depends on the seed, the step and each sample's
// position in the epoch, and so not on how a batch is split among ranks.

#include "nets/ops/random.h"
#include "nets/ops/rules.h"
#include "stoker/random.h"

namespace stoker::internal {
namespace {

// ONNX's inputs are followed by an optional step counter. Without that input,
// the key says which step or run it is.
enum DropoutInput : size_t { kRatioInput = 1, kTrainingInput, kCounterInput };

int64_t DropoutSeed(const OpDef& op) {
  return op.Int("seed", static_cast<int64_t>(HashBytes(op.outputs[0])));
}

// Whether the operator is known to pass its input on unchanged. It is false if
// only a run can tell.
bool IsIdleDropout(const ShapeContext& context) {
  return !context.has_input(kTrainingInput) ||
         context.input(kTrainingInput).values == std::vector<Expr>{0};
}

absl::Status DropoutShape(ShapeContext& context) {
  const TensorSpec& x = FloatInput(context, 0);
  RequireScalar(context, kRatioInput, DataType::kFloat32);
  RequireScalar(context, kTrainingInput, DataType::kBool);
  RequireScalar(context, kCounterInput, DataType::kInt64);
  context.is_view = IsIdleDropout(context);
  return Outputs(context, {x, {DataType::kBool, x.shape}});
}

// The same mask is drawn again, which is cheaper than keeping it.
absl::Status DropoutGradient(GradientContext& g) {
  Require(!g.Wants(kRatioInput), "there is no gradient for the ratio");
  OpDef op = g.op();
  op.attributes["seed"] = DropoutSeed(op);
  op.inputs[0] = g.OutputGradient(0);
  op.outputs = {g.InputGradient(0)};
  if (g.Wants(0)) g.Add(std::move(op));
  return absl::OkStatus();
}

Kernel DropoutKernel(const KernelSetup& setup) {
  return [seed =
              static_cast<uint64_t>(DropoutSeed(setup.op))](RunContext& run) {
    const Tensor& x = run.input(0);
    Tensor* mask = run.optional_output(1);
    const std::span<const int64_t> training = run.input_values(kTrainingInput);
    if (training.empty() || training[0] == 0) {
      run.SetOutput(0, x);
      return mask != nullptr ? run.backend().Fill(1, *mask) : absl::OkStatus();
    }
    const Tensor* step = run.optional_input(kCounterInput);
    DropoutArgs args{
        x, run.optional_input(kRatioInput), step,
        step != nullptr ? KeyOfRepeat(seed, run) : KeyOfRun(seed, run)};
    const Batch& batch = run.batch();
    if (const int64_t rows = batch.size() + batch.padding(); rows > 0) {
      args.first_element = batch.info().position * (x.num_elements() / rows);
    }
    return run.backend().Dropout(args, run.output(0), mask);
  };
}

}  // namespace

Schemas DropoutOperators() {
  return {{.type = "Dropout",
           .inputs = {1, 4},
           .outputs = {1, 2},
           .attributes = {"seed"},
           .value_inputs = {kTrainingInput},
           .stateful = true,
           .shape = DropoutShape,
           .cost =
               [](const ShapeContext& context) {
                 return PerInput(IsIdleDropout(context) ? 0 : 1)(context);
               },
           .gradient = DropoutGradient,
           .kernel = DropoutKernel}};
}

}  // namespace stoker::internal
