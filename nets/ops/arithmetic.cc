// Arithmetic on several tensors, with broadcasting.

#include "nets/ops/elementwise.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

constexpr MapSignature kTwoNumbers{2, TypeKind::kArithmetic};

// Makes the gradient rule of a broadcasting operator. `grad` gives an input's
// gradient in the output's shape, and the rule sums it to the input's shape.
GradientRule BroadcastRule(std::string (*grad)(GradientContext&,
                                               const std::string& dy,
                                               size_t input)) {
  return [grad](GradientContext& g) {
    const std::string dy = g.OutputGradient(0);
    for (size_t i = 0; i < g.op().inputs.size(); ++i) {
      if (g.Wants(i)) GiveSummed(g, i, grad(g, dy, i));
    }
    return absl::OkStatus();
  };
}

std::string AddBackward(GradientContext& /*g*/, const std::string& dy,
                        size_t /*input*/) {
  return dy;
}

std::string SubBackward(GradientContext& g, const std::string& dy,
                        size_t input) {
  return input == 0 ? dy : g.Apply("Neg", {dy});
}

std::string MulBackward(GradientContext& g, const std::string& dy,
                        size_t input) {
  return g.Apply("Mul", {dy, g.op().inputs[1 - input]});
}

std::string DivBackward(GradientContext& g, const std::string& dy,
                        size_t input) {
  std::string quotient = g.Apply("Div", {dy, g.op().inputs[1]});
  if (input == 0) return quotient;
  return g.Apply("Neg", {g.Apply("Mul", {quotient, g.op().outputs[0]})});
}

std::string ModBackward(GradientContext& g, const std::string& dy,
                        size_t input) {
  if (input == 0) return dy;
  const OpDef& op = g.op();
  const std::string taken = g.Apply("Sub", {op.outputs[0], op.inputs[0]});
  return g.Apply(
      "Mul", {dy, g.Apply("Round", {g.Apply("Div", {taken, op.inputs[1]})})});
}

// Where the base or the exponent is 0, one factor of the gradient is 0 and the
// other could be infinite. Adding 1 to those zeros keeps the product finite.
std::string PowBackward(GradientContext& g, const std::string& dy,
                        size_t input) {
  const std::string& base = g.op().inputs[0];
  if (input == 1) {
    const std::string log =
        g.Apply("Log", {g.Apply("Add", {base, ZeroMask(g, base)})});
    const std::string slope = g.Apply("Mul", {g.op().outputs[0], log});
    return g.Apply("CastLike", {g.Apply("Mul", {dy, slope}), g.op().inputs[1]});
  }
  const std::string power = g.Apply("CastLike", {g.op().inputs[1], base});
  const std::string lower = g.Apply(
      "Sub",
      {g.Apply("Add", {power, ZeroMask(g, power)}), ScalarLike(g, 1, base)});
  return g.Apply("Mul",
                 {g.Apply("Mul", {dy, power}), g.Apply("Pow", {base, lower})});
}

std::string PreluBackward(GradientContext& g, const std::string& dy,
                          size_t input) {
  const std::string& x = g.op().inputs[0];
  const std::string zero = ScalarLike(g, 0, x);
  if (input == 1) return g.Apply("Mul", {dy, g.Apply("Min", {x, zero})});
  return g.Apply("Where", {g.Apply("Greater", {x, zero}), dy,
                           g.Apply("Mul", {dy, g.op().inputs[1]})});
}

std::string MeanBackward(GradientContext& g, const std::string& dy,
                         size_t /*input*/) {
  const auto count = static_cast<double>(g.op().inputs.size());
  return g.Apply("Div", {dy, ScalarLike(g, count, dy)});
}

// The whole gradient goes to the first of x, the upper bound and the lower
// bound that equals y.
std::string ClipBackward(GradientContext& g, const std::string& dy,
                         size_t input) {
  const OpDef& op = g.op();
  const std::string zero = ScalarLike(g, 0, dy);
  std::string grad = dy;
  for (const size_t i : {0, 2, 1}) {
    if (i >= op.inputs.size() || op.inputs[i].empty()) continue;
    const std::string equal = g.Apply("Equal", {op.inputs[i], op.outputs[0]});
    if (i == input) return g.Apply("Where", {equal, grad, zero});
    grad = g.Apply("Where", {equal, zero, grad});
  }
  return grad;
}

// Equal extremes share the gradient.
absl::Status ExtremeGradient(GradientContext& g) {
  std::vector<std::string> masks;
  for (const std::string& x : g.op().inputs) {
    masks.push_back(EqualMask(g, x, g.op().outputs[0]));
  }
  const std::string share =
      g.Apply("Div", {g.OutputGradient(0), g.Apply("Sum", masks)});
  for (size_t i = 0; i < masks.size(); ++i) {
    if (g.Wants(i)) GiveSummed(g, i, g.Apply("Mul", {share, masks[i]}));
  }
  return absl::OkStatus();
}

MapOp ModFunction(const OpDef& op) {
  return op.Int("fmod", 0) != 0 ? MapOp::kFmod : MapOp::kMod;
}

OperatorSchema ModSchema() {
  return {.type = "Mod",
          .inputs = {2},
          .attributes = {"fmod"},
          .shape =
              [](ShapeContext& context) {
                return MapShape(context, ModFunction(context.op), kTwoNumbers);
              },
          .cost = PerOutput(1),
          .gradient = BroadcastRule(ModBackward),
          .kernel =
              [](const KernelSetup& setup) {
                return MapKernel({ModFunction(setup.op)});
              }};
}

// The exponent may have another type.
absl::Status PowShape(ShapeContext& context) {
  TypedInput(context, 1, TypeKind::kArithmetic);
  return MappedOutput(context, MapOp::kPow,
                      TypedInput(context, 0, TypeKind::kArithmetic).type);
}

absl::Status PreluShape(ShapeContext& context) {
  RequireInput(BroadcastsTo(context.input(1).shape, context.input(0).shape),
               context, 1, "broadcast to " + context.input(0).Describe());
  return MapShape(context, MapOp::kPrelu, kTwoNumbers);
}

absl::Status ClipShape(ShapeContext& context) {
  TensorSpec y = TypedInput(context, 0, TypeKind::kArithmetic);
  for (const size_t i : {1, 2}) {
    if (!context.has_input(i)) continue;
    RequireScalar(context, i, y.type);
    const TensorSpec operands[] = {
        y, WithValues({y.type}, context.input(i).values)};
    y = WithValues(
        y, MappedValues(i == 1 ? MapOp::kMax : MapOp::kMin, operands, y));
  }
  return Outputs(context, {y});
}

absl::Status RunClip(RunContext& run) {
  const Tensor& x = run.input(0);
  const Tensor* low = run.optional_input(1);
  const Tensor* high = run.optional_input(2);
  Tensor& y = run.output(0);
  if (low == nullptr && high == nullptr) return run.backend().Copy(x, y);
  const Tensor first = View(low != nullptr ? *low : *high, {});
  if (low == nullptr || high == nullptr) {
    return run.backend().Map(
        {low != nullptr ? MapOp::kMax : MapOp::kMin, &x, &first}, y);
  }
  const Tensor second = View(*high, {});
  return run.backend().Map({MapOp::kClip, &x, &first, &second}, y);
}

// The schema of an operator that combines any number of inputs by `op`. With
// `mean`, it divides the result by their number.
OperatorSchema FoldSchema(std::string type, MapOp op, GradientRule gradient,
                          bool mean = false) {
  const auto shape = [op, mean](ShapeContext& context) {
    const TensorSpec& first = TypedInput(
        context, 0, mean ? TypeKind::kFloats : TypeKind::kArithmetic);
    TensorSpec y{first.type, BroadcastInputs(context)};
    y = WithValues(y, BroadcastValues(first, y));
    for (size_t i = 1; i < context.inputs.size(); ++i) {
      RequireSameType(context, i, 0);
      const TensorSpec operands[] = {y, context.input(i)};
      y = WithValues(y, MappedValues(op, operands, y));
    }
    return Outputs(context, {y});
  };
  const auto kernel = [op, mean](const KernelSetup& setup) -> Kernel {
    return [op, mean, count = setup.op.inputs.size()](RunContext& run) {
      Backend& backend = run.backend();
      Tensor& y = run.output(0);
      if (count == 1) return backend.Copy(run.input(0), y);
      for (size_t i = 1; i < count; ++i) {
        STOKER_RETURN_IF_ERROR(
            backend.Map({op, i == 1 ? &run.input(0) : &y, &run.input(i)}, y));
      }
      if (!mean) return absl::OkStatus();
      const Tensor divisor =
          Temporaries(backend).Filled(static_cast<double>(count), y.type());
      return backend.Map({MapOp::kDiv, &y, &divisor}, y);
    };
  };
  return {.type = std::move(type),
          .inputs = {1, Arity::kAny},
          .shape = shape,
          .cost =
              [mean](const ShapeContext& context) {
                return PerOutput(std::ssize(context.inputs) -
                                 (mean ? 0 : 1))(context);
              },
          .gradient = std::move(gradient),
          .kernel = kernel};
}

// The third input becomes a / b, unless b is not positive.
OperatorSchema AssignQuotientSchema() {
  return {.type = "AssignQuotient",
          .inputs = {3},
          .in_place = [](const OpDef& /*op*/, size_t input,
                         size_t /*output*/) { return input == 2; },
          .shape =
              [](ShapeContext& context) {
                RequireScalar(context, 1, DataType::kFloat32);
                RequireInput(context.input(1).rank() <= context.input(2).rank(),
                             context, 1, "be a scalar");
                RequireShape(context, 0, FloatInput(context, 2).shape);
                return Outputs(context, {context.input(2)});
              },
          .cost = PerOutput(1),
          .kernel = Plain(MapKernel({MapOp::kDivOr}))};
}

}  // namespace

Schemas ArithmeticOperators() {
  using enum MapOp;
  return {
      MapSchema("Add", kAdd, kTwoNumbers, 1, BroadcastRule(AddBackward)),
      MapSchema("Sub", kSub, kTwoNumbers, 1, BroadcastRule(SubBackward)),
      MapSchema("Mul", kMul, kTwoNumbers, 1, BroadcastRule(MulBackward)),
      MapSchema("Div", kDiv, kTwoNumbers, 1, BroadcastRule(DivBackward)),
      ModSchema(),
      {.type = "Pow",
       .inputs = {2},
       .shape = PowShape,
       .cost = PerOutput(1),
       .gradient = BroadcastRule(PowBackward),
       .kernel = Plain(MapKernel({kPow}))},
      {.type = "PRelu",
       .inputs = {2},
       .shape = PreluShape,
       .cost = PerOutput(2),
       .gradient = BroadcastRule(PreluBackward),
       .kernel = Plain(MapKernel({kPrelu}))},
      {.type = "Clip",
       .inputs = {1, 3},
       .shape = ClipShape,
       .cost =
           [](const ShapeContext& context) {
             return PerOutput((context.has_input(1) ? 1 : 0) +
                              (context.has_input(2) ? 1 : 0))(context);
           },
       .gradient = BroadcastRule(ClipBackward),
       .kernel = Plain(RunClip)},
      FoldSchema("Sum", kAdd, BroadcastRule(AddBackward)),
      FoldSchema("Mean", kAdd, BroadcastRule(MeanBackward), true),
      FoldSchema("Min", kMin, ExtremeGradient),
      FoldSchema("Max", kMax, ExtremeGradient),
      AssignQuotientSchema(),
  };
}

}  // namespace stoker::internal
