// Operators that make a tensor from a shape or from a few numbers.

#include <algorithm>
#include <cmath>
#include <limits>

#include "nets/cpu/cpu_backend.h"
#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

// The axes that Shape lists.
struct ListedAxes {
  explicit ListedAxes(const OpDef& op)
      : start(op.Int("start", 0)),
        end(op.Int("end", std::numeric_limits<int64_t>::max())) {}

  std::pair<int64_t, int64_t> Of(int rank) const {
    const auto place = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return {place(start), std::max(place(start), place(end))};
  }

  int64_t start, end;
};

absl::Status ShapeOfShape(ShapeContext& context) {
  const TensorSpec& x = context.input(0);
  const auto [start, end] = ListedAxes(context.op).Of(x.rank());
  return Outputs(context, {WithValues({DataType::kInt64, {end - start}},
                                      SymbolicShape(x.shape.begin() + start,
                                                    x.shape.begin() + end))});
}

Kernel ShapeKernel(const KernelSetup& setup) {
  return [axes = ListedAxes(setup.op)](RunContext& run) {
    const Tensor& x = run.input(0);
    const Tensor& y = run.output(0);
    const int64_t start = axes.Of(x.rank()).first;
    for (int64_t i = 0; i < y.num_elements(); ++i) {
      Tensor size = View(y, i, {});
      STOKER_RETURN_IF_ERROR(
          run.backend().Fill(static_cast<double>(x.shape()[start + i]), size));
    }
    return absl::OkStatus();
  };
}

Tensor FillValue(const OpDef& op) {
  if (!op.Has("value")) return Tensor::Zeros(DataType::kFloat32, {});
  const Tensor& value = op.TensorValue("value");
  Require(value.num_elements() == 1 && !value.is_ragged() &&
              value.type() != DataType::kBytes && value.device().is_cpu(),
          "its value must be one number on the host, not ", value.Describe());
  return View(value, {});
}

absl::Status ConstantOfShapeShape(ShapeContext& context) {
  const TensorSpec value = SpecWithValues(FillValue(context.op));
  const Expr rank = ListLength(context, 0);
  const SymbolicValues sizes = InputValues(context, 0);
  if (!sizes.has_value()) return UnknownOutput(context, value.type, rank);
  for (const Expr& size : *sizes) {
    Require(size.number().value_or(0) >= 0, "a size cannot be ",
            size.ToString());
  }
  const TensorSpec y{value.type, *sizes};
  return Outputs(context, {WithValues(y, BroadcastValues(value, y))});
}

Kernel ConstantOfShapeKernel(const KernelSetup& setup) {
  const Tensor value = FillValue(setup.op);
  double number = 0;
  ConvertValues(value.data(), value.type(), 1, &number, DataType::kFloat64);
  const bool exact = IsFloating(value.type()) || std::abs(number) < 0x1p53;
  return [value, number, exact](RunContext& run) {
    Tensor& y = run.output(0);
    if (exact) return run.backend().Fill(number, y);
    Tensor placed = Temporaries(run.backend()).New(value.type(), {});
    STOKER_RETURN_IF_ERROR(run.backend().Copy(value, placed));
    return run.backend().CopyStrided({y.num_elements()}, placed, {{0}}, y,
                                     {{1}});
  };
}

// The one value of an input, if it is known.
std::optional<Expr> ScalarValue(const ShapeContext& context, size_t index) {
  const SymbolicValues values = InputValues(context, index);
  if (!values || values->size() != 1) return std::nullopt;
  return values->front();
}

// Converts a size that a kernel has computed from floats. Throws Error if it is
// out of range.
int64_t CheckedSize(double size) {
  Require(size >= 0 && size < 0x1p53, "its output cannot have the size ", size);
  return static_cast<int64_t>(size);
}

absl::Status RangeShape(ShapeContext& context) {
  const DataType type = TypedInput(context, 0, TypeKind::kArithmetic).type;
  for (size_t i = 0; i < 3; ++i) RequireScalar(context, i, type);
  const std::optional<Expr> start = ScalarValue(context, 0);
  const std::optional<Expr> limit = ScalarValue(context, 1);
  const int64_t delta =
      ScalarValue(context, 2).value_or(0).number().value_or(0);
  Require(ScalarValue(context, 2) != 0, "its step cannot be 0");
  if (!start || !limit || delta == 0) {
    return Outputs(context, {{type, {context.UnknownSize("length")}}});
  }
  const Expr direction = delta > 0 ? 1 : -1;
  const Expr stride = direction * delta;
  const Expr span = Expr::Max(direction * (*limit - *start), 0);
  const TensorSpec y{type, {Expr::FloorDiv(span + (stride - 1), stride)}};
  std::vector<Expr> values(SmallShape(y).value_or(Shape{0})[0]);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = *start + Expr(i) * delta;
  }
  return Outputs(context, {WithValues(y, values)});
}

Kernel RangeKernel(const KernelSetup& /*setup*/) {
  return [host = Tensor()](RunContext& run) mutable {
    const Temporaries t(run.backend());
    const Tensor start = View(run.input(0), {});
    const Tensor delta = View(run.input(2), {});
    Tensor* y = nullptr;
    if (IsFloating(start.type())) {
      const double span = t.Read(run.input(1), host) - t.Read(start, host);
      const double steps = std::ceil(span / t.Read(delta, host));
      y = run.SizedOutput(0, {CheckedSize(std::max(steps, 0.0))});
    } else {
      y = &run.output(0);
    }
    const Tensor positions = t.Positions(y->shape());
    return run.backend().Map({MapOp::kMulAdd, &positions, &delta, &start}, *y);
  };
}

// The inputs are the indices, the depth, and the values for off and on.
absl::Status OneHotShape(ShapeContext& context) {
  TensorSpec y{NumberInput(context, 2).type,
               TypedInput(context, 0, TypeKind::kArithmetic).shape};
  RequireScalar(context, 1, TypedInput(context, 1, TypeKind::kArithmetic).type);
  RequireShape(context, 2, {2}, y.type);
  const Expr depth =
      ScalarValue(context, 1).value_or(context.UnknownSize("depth"));
  Require(MayBePositive(depth + 1), "the depth cannot be ", depth.ToString());
  const auto axis =
      static_cast<int>(AxisIn(context.op.Int("axis", -1), y.rank() + 1));
  y.shape.insert(y.shape.begin() + axis, depth);
  return Outputs(context, {y});
}

Kernel OneHotKernel(const KernelSetup& setup) {
  return [named = setup.op.Int("axis", -1),
          host = Tensor()](RunContext& run) mutable {
    using enum MapOp;
    const Temporaries t(run.backend());
    Shape shape = run.input(0).shape();
    const size_t axis = AxisIn(named, run.input(0).rank() + 1);
    const bool known = IsInteger(run.input(1).type());
    const int64_t depth = known ? run.input_values(1)[0]
                                : CheckedSize(t.Read(run.input(1), host));
    shape.insert(shape.begin() + axis, depth);
    const Shape lines = Around(shape, axis);
    Tensor y = View(known ? run.output(0) : *run.SizedOutput(0, shape), lines);
    Tensor index =
        View(t.As(DataType::kInt64, run.input(0)), {lines[0], 1, lines[2]});
    index = t.Map(kMulAdd, t.Map(kLess, index, t.Integer(0)), t.Integer(depth),
                  index);
    const Tensor hot = t.Map(kEqual, index, t.Positions({depth, 1}));
    const Tensor off = View(run.input(2), 0, {});
    const Tensor on = View(run.input(2), 1, {});
    return run.backend().Map({kWhere, &hot, &on, &off}, y);
  };
}

absl::Status OneHotGradient(GradientContext& g) {
  const OpDef& op = g.op();
  const std::string dy = g.OutputGradient(0);
  if (!g.Wants(2)) return absl::OkStatus();
  std::vector<std::string> sums;
  for (const float on : {0.0F, 1.0F}) {
    const std::string values =
        g.Apply("Constant", {},
                {{"value", Tensor::FromValues<float>({2}, {1 - on, on})}});
    const std::string mask =
        g.Apply("OneHot",
                {op.inputs[0], op.inputs[1], g.Apply("CastLike", {values, dy})},
                op.attributes);
    sums.push_back(g.Apply("ReduceSum", {g.Apply("Mul", {dy, mask})}));
  }
  GiveGradient(g, 2, "ReshapeLike",
               {g.Apply("Concat", sums, {{"axis", 0}}), op.inputs[2]});
  return absl::OkStatus();
}

// The limit only ends the range, and so has no gradient.
absl::Status RangeGradient(GradientContext& g) {
  const OpDef& op = g.op();
  const std::string dy = g.OutputGradient(0);
  const auto give = [&](size_t input, const std::string& grad) {
    GiveGradient(g, input, "ReshapeLike",
                 {g.Apply("ReduceSum", {grad}), op.inputs[input]});
  };
  if (g.Wants(0)) give(0, dy);
  if (g.Wants(2)) {
    // Element i is start + i * delta, so delta's gradient is the sum of i *
    // dy[i].
    const std::string axis = g.Apply(
        "Constant", {}, {{"value", Tensor::Zeros(DataType::kInt64, {})}});
    give(2, g.Apply("CumSum", {dy, axis}, {{"exclusive", 1}, {"reverse", 1}}));
  }
  return absl::OkStatus();
}

}  // namespace

Schemas GenerateOperators() {
  return {
      {.type = "Shape",
       .attributes = {"start", "end"},
       .shape_inputs = {0},
       .accepts_ragged = true,
       .shape = ShapeOfShape,
       .gradient = NoGradient(),
       .kernel = ShapeKernel},
      {.type = "Size",
       .shape_inputs = {0},
       .accepts_ragged = true,
       .shape =
           [](ShapeContext& context) {
             const std::vector<Expr> size = {context.input(0).num_elements()};
             return Outputs(context, {{DataType::kInt64, {}, size}});
           },
       .gradient = NoGradient(),
       .kernel = Plain([](RunContext& run) {
         return run.backend().Fill(
             static_cast<double>(run.input(0).num_elements()), run.output(0));
       })},
      {.type = "ConstantOfShape",
       .attributes = {"value"},
       .value_inputs = {0},
       .shape = ConstantOfShapeShape,
       .gradient = NoGradient(),
       .kernel = ConstantOfShapeKernel},
      {.type = "Range",
       .inputs = {3},
       // Ignored: floats are computed as float64.
       .attributes = {"stash_type"},
       .value_inputs = {0, 1, 2},
       .shape = RangeShape,
       .gradient = RangeGradient,
       .kernel = RangeKernel},
      {.type = "OneHot",
       .inputs = {3},
       .attributes = {"axis"},
       .value_inputs = {1},
       .shape = OneHotShape,
       .gradient = OneHotGradient,
       .kernel = OneHotKernel},
  };
}

}  // namespace stoker::internal
