// Changes of type.

#include "nets/ops/rules.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

OperatorSchema RescaleSchema() {
  return {.type = "Rescale",
          .attributes = {"scale", "shift"},
          .shape =
              [](ShapeContext& context) {
                return Outputs(context,
                               {Floats(NumberInput(context, 0).shape)});
              },
          .cost = PerOutput(2),
          .gradient =
              [](GradientContext& g) {
                g.Add({"Rescale",
                       {g.OutputGradient(0)},
                       {g.InputGradient(0)},
                       Without(g.op().attributes, "shift")});
                return absl::OkStatus();
              },
          .kernel = [](const KernelSetup& setup) -> Kernel {
            const auto scale = static_cast<float>(setup.op.Float("scale", 1));
            const auto shift = static_cast<float>(setup.op.Float("shift", 0));
            return [=](RunContext& run) {
              return run.backend().Rescale(run.input(0), scale, shift,
                                           run.output(0));
            };
          }};
}

absl::Status CastShape(ShapeContext& context) {
  const DataType to =
      context.has_input(1) ? context.input(1).type : context.op.Type("to");
  Require(to != DataType::kBytes, "it cannot make strings");
  const TensorSpec& x = NumberInput(context, 0);
  const TensorSpec y{to, x.shape};
  SymbolicValues values = x.values;
  if (values && to == DataType::kBool && x.type != to) {
    for (Expr& value : *values) {
      value = value.number() ? Expr(value != 0 ? 1 : 0)
                             : Expr::Less(0, value) + Expr::Less(value, 0);
    }
  }
  context.is_view = x.type == to;
  return Outputs(context, {WithValues(y, values)});
}

// A cast to the tensor's own type, which exporters often write, shares the
// input's memory.
Kernel CastKernel(const KernelSetup& setup) {
  const DataType named = setup.op.Type("to", DataType::kBytes);
  return [named](RunContext& run) {
    const Tensor& x = run.input(0);
    const Tensor* like = run.optional_input(1);
    if (x.type() != (like != nullptr ? like->type() : named)) {
      return run.backend().Cast(x, run.output(0));
    }
    run.SetOutput(0, x);
    return absl::OkStatus();
  };
}

// Cast has the type as an attribute, and CastLike takes it from an input.
OperatorSchema CastSchema(std::string type, size_t inputs,
                          std::vector<std::string> attributes) {
  return {.type = std::move(type),
          .inputs = {inputs},
          .attributes = std::move(attributes),
          .shape_inputs = {1},
          .shape = CastShape,
          .gradient =
              [](GradientContext& g) {
                const std::string dy = g.OutputGradient(0);
                const bool rounds =
                    g.op().Has("to") && !IsFloating(g.op().Type("to"));
                if (g.Wants(0) && !rounds) {
                  g.Add({"CastGradient",
                         {dy, g.op().inputs[0], g.op().outputs[0]},
                         {g.InputGradient(0)}});
                }
                return absl::OkStatus();
              },
          .kernel = CastKernel};
}

// (dy, x, y) -> dx, which is 0 if y holds integers. For CastLike, y's type is
// known only at run time.
OperatorSchema CastGradientSchema() {
  return {.type = "CastGradient",
          .inputs = {3},
          .shape_inputs = {1, 2},
          .shape =
              [](ShapeContext& context) {
                return Outputs(context, {{NumberInput(context, 1).type,
                                          NumberInput(context, 0).shape}});
              },
          .kernel = Plain([](RunContext& run) {
            return IsFloating(run.input(2).type())
                       ? run.backend().Cast(run.input(0), run.output(0))
                       : run.backend().Fill(0, run.output(0));
          })};
}

}  // namespace

// `saturate` and `round_mode` concern only the 8-bit floats, which tensors do
// not hold.
Schemas CastOperators() {
  return {RescaleSchema(),
          CastSchema("Cast", 1, {"to", "saturate", "round_mode"}),
          CastSchema("CastLike", 2, {"saturate", "round_mode"}),
          CastGradientSchema()};
}

}  // namespace stoker::internal
