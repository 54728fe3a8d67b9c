// Convolution over one or two axes.

#include <algorithm>

#include "nets/ops/rules.h"
#include "nets/ops/window.h"

namespace stoker::internal {
namespace {

// Checks input `first` and the weights after it, and returns the shape of their
// convolution.
SymbolicShape ConvolvedShape(const ShapeContext& context, size_t first) {
  const WindowSettings window(context.op);
  const TensorSpec& x = ImageInput(context, first);
  const SymbolicShape& weights = FloatInput(context, first + 1).shape;
  RequireInput(weights.size() == x.shape.size() &&
                   std::ranges::all_of(weights, MayBePositive),
               context, first + 1,
               Cat("have ", x.rank(), " axes and some elements"));
  const int64_t groups = context.op.Int("group", 1);
  Require(groups >= 1, "group is ", groups, ", but must be at least 1");
  RequireInput(weights[0].number().value_or(0) % groups == 0, context,
               first + 1, Cat("have filters for ", groups, " equal groups"));
  RequireInput(MayEqual(x.shape[1], weights[1] * groups), context, first,
               Cat("have ", (weights[1] * groups).ToString(), " channels, as ",
                   InputText(context, first + 1), " and group is ", groups));
  const SymbolicShape sizes(weights.begin() + 2, weights.end());
  const std::vector<int64_t>& stated = window.kernel_shape();
  RequireInput(stated.empty() ||
                   MayEqual(sizes, SymbolicShape(stated.begin(), stated.end())),
               context, first + 1, "agree with kernel_shape");
  return window.OutputShape(context, first, sizes, weights[0]);
}

Expr ConvFlops(const TensorSpec& y, const TensorSpec& weights) {
  return 2 * y.num_elements() * ProductOf(weights.shape, 1, weights.rank());
}

// Holds the attributes, and runs the forward or the backward pass.
class ConvSettings {
 public:
  explicit ConvSettings(const OpDef& op)
      : window_(op), groups_(op.Int("group", 1)), relu_(HasFusedRelu(op)) {}

  absl::Status Forward(RunContext& run) const {
    Tensor y = AsImages(run.output(0));
    return run.backend().Conv({AsImages(run.input(0)), AsImages(run.input(1)),
                               WindowAt(run, 0), groups_},
                              run.optional_input(2), relu_, y);
  }

  absl::Status Backward(RunContext& run) const {
    Tensor images[2];
    const auto as_images = [&](size_t index) -> Tensor* {
      const Tensor* output = run.optional_output(index);
      if (output == nullptr) return nullptr;
      images[index] = AsImages(*output);
      return &images[index];
    };
    return run.backend().ConvGradient(
        {AsImages(run.input(1)), AsImages(run.input(2)), WindowAt(run, 1),
         groups_},
        AsImages(run.input(0)),
        {as_images(0), as_images(1), run.optional_output(2)});
  }

 private:
  Window WindowAt(const RunContext& run, size_t first) const {
    return window_.Resolve(run.input(first).shape(),
                           std::span(run.input(first + 1).shape()).subspan(2));
  }

  WindowSettings window_;
  int64_t groups_;
  bool relu_;
};

OperatorSchema ConvSchema() {
  return {
      .type = "Conv",
      .inputs = {2, 3},
      .attributes = WindowSettings::AttributesWith({"group", "activation"}),
      .shape =
          [](ShapeContext& context) {
            const SymbolicShape y = ConvolvedShape(context, 0);
            RequireShape(context, 2, {y[1]});
            return Outputs(context, {Floats(y)});
          },
      .cost =
          [](const ShapeContext& context) {
            const TensorSpec& y = context.output(0);
            const Expr flops = ConvFlops(y, context.input(1));
            const int extras = (context.has_input(2) ? 1 : 0) +
                               (HasFusedRelu(context.op) ? 1 : 0);
            return OperatorCost{flops + y.num_elements() * extras, flops};
          },
      .gradient =
          [](GradientContext& g) {
            g.Add({"ConvGradient",
                   {GradientBeforeRelu(g), g.op().inputs[0], g.op().inputs[1]},
                   {g.InputGradient(0), g.InputGradient(1), g.InputGradient(2)},
                   Without(g.op().attributes, "activation")});
            return absl::OkStatus();
          },
      .kernel = [](const KernelSetup& setup) -> Kernel {
        return [conv = ConvSettings(setup.op)](RunContext& run) {
          return conv.Forward(run);
        };
      }};
}

// (dy, x, weights) -> (dx, dweights, dbias).
OperatorSchema ConvGradientSchema() {
  return {.type = "ConvGradient",
          .inputs = {3},
          .outputs = {0, 3},
          .attributes = WindowSettings::AttributesWith({"group"}),
          .shape =
              [](ShapeContext& context) {
                const SymbolicShape y = ConvolvedShape(context, 1);
                RequireShape(context, 0, y);
                return Outputs(context, {context.input(1), context.input(2),
                                         Floats({y[1]})});
              },
          .cost =
              [](const ShapeContext& context) {
                const TensorSpec& dy = context.input(0);
                const Expr flops = ConvFlops(dy, context.input(2)) *
                                   CountOutputs(context.op, 0, 2);
                return OperatorCost{
                    flops + dy.num_elements() * CountOutputs(context.op, 2, 3),
                    flops};
              },
          .kernel = [](const KernelSetup& setup) -> Kernel {
            return [conv = ConvSettings(setup.op)](RunContext& run) {
              return conv.Backward(run);
            };
          }};
}

}  // namespace

Schemas ConvOperators() { return {ConvSchema(), ConvGradientSchema()}; }

}  // namespace stoker::internal
