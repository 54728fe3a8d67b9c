// Sums, extremes and norms along axes, and their gradients.

#include <algorithm>
#include <limits>

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

// Folds x over the axes where `kept`, of the same rank, is 1.
void FoldAxes(const Temporaries& temporaries, FoldOp op, Tensor x,
              const Shape& kept, Tensor& out) {
  Backend& backend = temporaries.backend();
  if (op == FoldOp::kSum && x.type() == DataType::kFloat32) {
    return ThrowIfError(backend.ReduceSum(x, kept, 1, out));
  }
  if (x.num_elements() == 0) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double lowest = x.type() == DataType::kBool ? 0 : -kInfinity;
    return ThrowIfError(backend.Fill(op == FoldOp::kMax       ? lowest
                                     : op == FoldOp::kMin     ? kInfinity
                                     : op == FoldOp::kProduct ? 1
                                                              : 0,
                                     out));
  }
  if (x.shape() == kept) {
    return ThrowIfError(backend.Copy(View(x, out.shape()), out));
  }
  // Reduce each run of neighbouring axes in one pass.
  for (Shape shape = x.shape(); shape != kept;) {
    const size_t first = std::ranges::mismatch(shape, kept).in1 - shape.begin();
    Shape lines = {SizeBetween(shape, 0, first), 1, 1};
    size_t axis = first;
    for (; axis < shape.size() && kept[axis] == 1; ++axis) {
      lines[1] *= std::exchange(shape[axis], 1);
    }
    lines[2] = SizeFrom(shape, axis);
    Tensor next = shape == kept ? out : temporaries.New(x.type(), shape);
    ThrowIfError(backend.Reduce(op, View(x, lines), next));
    x = std::move(next);
  }
}

enum class Statistic {
  kSum,
  kMean,
  kMax,
  kMin,
  kProduct,
  kL1,
  kL2,
  kLp,
  kSumSquare,
  kLogSum,
  kLogSumExp
};

int64_t OrderOfStatistic(const OpDef& op, Statistic statistic) {
  return statistic == Statistic::kL1 ? 1 : NormOrder(op);
}

// What an operator computes, and over which axes.
class Reduction {
 public:
  Reduction(const OpDef& op, Statistic statistic)
      : statistic_(statistic),
        spatial_(op.type.starts_with("Global")),
        x_(FirstInput(op)),
        keep_axes_(op.Int("keepdims", 1) != 0),
        none_if_empty_(op.Int("noop_with_empty_axes", 0) != 0),
        order_(OrderOfStatistic(op, statistic)),
        axes_(op.Ints("axes")) {}

  absl::Status Infer(ShapeContext& context) const {
    const TensorSpec& x = TypedInput(context, 0, Kind());
    RequireInput(!spatial_ || x.rank() >= 3, context, 0, "be [N, C, ...]");
    std::vector<int64_t> axes = axes_;
    if (context.has_input(1)) {
      Require(axes.empty(), "it has axes as an attribute and as an input");
      const Expr count = ListLength(context, 1);
      const auto numbers = InputNumbers(context, 1);
      if (!numbers.has_value()) {
        return UnknownOutput(context, x.type,
                             keep_axes_ ? x.rank() : x.rank() - count);
      }
      axes = *numbers;
    }
    AxesIn(axes, x.rank());
    TensorSpec y{x.type};
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!Folds(axes, axis, x.rank())) {
        y.shape.push_back(x.shape[axis]);
      } else if (keep_axes_) {
        y.shape.emplace_back(1);
      }
    }
    return Outputs(context, {WithValues(y, FoldedValues(x))});
  }

  absl::Status Run(RunContext& run) const {
    const Tensor& x = run.input(x_);
    const std::span<const int64_t> axes =
        axes_.empty() ? run.input_values(x_ + 1) : axes_;
    Shape kept = x.shape();
    int64_t terms = 1;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (Folds(axes, axis, x.rank())) terms *= std::exchange(kept[axis], 1);
    }
    // The mean of nothing is 0, so that an empty batch gives no NaN.
    const int64_t divisor =
        statistic_ == Statistic::kMean ? std::max<int64_t>(terms, 1) : 1;
    const float factor = 1 / static_cast<float>(divisor);
    Backend& backend = run.backend();
    Tensor& out = run.output(0);
    if (x_ == 1) {
      const Tensor dy = View(run.input(0), kept);
      return backend.Map({.a = &dy, .alpha = factor}, out);
    }
    if (x.type() == DataType::kFloat32 && statistic_ <= Statistic::kMean) {
      return backend.ReduceSum(x, kept, factor, out);
    }
    const Temporaries temporaries(backend);
    const DataType wide = WideType(x.type());
    // Maxima and minima stay in x's type. They are exact there, and that type's
    // limits are the results for an empty input.
    const bool widens = wide != x.type() && statistic_ != Statistic::kMax &&
                        statistic_ != Statistic::kMin;
    Tensor y = widens ? temporaries.New(wide, kept) : View(out, kept);
    Compute(temporaries, temporaries.As(y.type(), x), divisor, y);
    return widens ? backend.Cast(View(y, out.shape()), out) : absl::OkStatus();
  }

 private:
  TypeKind Kind() const {
    using enum Statistic;
    if (statistic_ == kMax || statistic_ == kMin) return TypeKind::kAny;
    const bool exact = statistic_ <= kL1 || statistic_ == kSumSquare;
    return exact ? TypeKind::kArithmetic : TypeKind::kFloats;
  }

  bool Folds(std::span<const int64_t> axes, int axis, int rank) const {
    if (spatial_) return axis >= 2;
    if (axes.empty()) return !none_if_empty_;
    return std::ranges::any_of(axes, [&](int64_t named) {
      return named == axis || named == axis - rank;
    });
  }

  // Returns the symbolic result of reducing all of x, such as a shape's
  // product, if x's values are known.
  SymbolicValues FoldedValues(const TensorSpec& x) const {
    using enum Statistic;
    if (!x.values || x.values->empty() || statistic_ == kMean ||
        statistic_ > kProduct) {
      return std::nullopt;
    }
    const MapOp op = statistic_ == kSum   ? MapOp::kAdd
                     : statistic_ == kMax ? MapOp::kMax
                     : statistic_ == kMin ? MapOp::kMin
                                          : MapOp::kMul;
    const auto scalar = [&](size_t i) {
      return TensorSpec{x.type, {}, std::vector{(*x.values)[i]}};
    };
    TensorSpec total = scalar(0);
    for (size_t i = 1; i < x.values->size(); ++i) {
      const TensorSpec operands[] = {total, scalar(i)};
      total.values = MappedValues(op, operands, total);
    }
    return total.values;
  }

  // Computes the statistic into y, which has the rank of x.
  void Compute(const Temporaries& t, const Tensor& x, int64_t divisor,
               Tensor& y) const {
    const auto fold = [&](FoldOp op, const Tensor& terms) {
      FoldAxes(t, op, terms, y.shape(), y);
    };
    const auto update = [&](MapOp op, const Tensor* operand = nullptr) {
      ThrowIfError(t.backend().Map({op, &y, operand}, y));
    };
    const auto number = [&](double value) { return t.Filled(value, x.type()); };
    using enum Statistic;
    switch (statistic_) {
      case kSum:
        return fold(FoldOp::kSum, x);
      case kMax:
        return fold(FoldOp::kMax, x);
      case kMin:
        return fold(FoldOp::kMin, x);
      case kProduct:
        return fold(FoldOp::kProduct, x);
      case kL1:
        return fold(FoldOp::kSum, t.Map(MapOp::kAbs, x));
      case kSumSquare:
        return fold(FoldOp::kSum, t.Map(MapOp::kMul, x, x));
      case kL2:
        fold(FoldOp::kSum, t.Map(MapOp::kMul, x, x));
        return update(MapOp::kSqrt);
      case kLogSum:
        fold(FoldOp::kSum, x);
        return update(MapOp::kLog);
      case kMean: {
        fold(FoldOp::kSum, x);
        const Tensor count = number(static_cast<double>(divisor));
        return update(MapOp::kDiv, &count);
      }
      case kLp: {
        const auto p = static_cast<double>(order_);
        fold(FoldOp::kSum,
             t.Map(MapOp::kPow, t.Map(MapOp::kAbs, x), number(p)));
        const Tensor root = number(1 / p);
        return update(MapOp::kPow, &root);
      }
      case kLogSumExp: {
        // Subtract the maximum before taking exponentials, unless it is
        // infinite.
        fold(FoldOp::kMax, x);
        const Tensor finite =
            t.Map(MapOp::kLess, t.Map(MapOp::kAbs, y),
                  number(std::numeric_limits<double>::infinity()));
        const Tensor shift = t.Map(MapOp::kWhere, finite, y, number(0));
        fold(FoldOp::kSum, t.Map(MapOp::kExp, t.Map(MapOp::kSub, x, shift)));
        update(MapOp::kLog);
        return update(MapOp::kAdd, &shift);
      }
    }
  }

  Statistic statistic_;
  bool spatial_;
  size_t x_;  // The index of x among the inputs.
  bool keep_axes_;
  bool none_if_empty_;
  int64_t order_;
  std::vector<int64_t> axes_;
};

absl::Status ReductionGradient(GradientContext& g, Statistic statistic) {
  using enum Statistic;
  if (statistic == kSum || statistic == kMean) return AddGradientOperator(g);
  const OpDef& op = g.op();
  const std::string dy = g.OutputGradient(0);
  if (!g.Wants(0)) return absl::OkStatus();
  const std::string& x = op.inputs[0];
  const std::string& y = op.outputs[0];
  const bool spatial = op.type.starts_with("Global");
  const std::string axes = op.inputs.size() > 1 ? op.inputs[1] : "";
  // `sum` reduces a blob from x's shape to y's. `spread` takes one from y's
  // shape to a shape that broadcasts to x's.
  const auto sum = [&](const std::string& blob) {
    return spatial ? g.Apply("SumLike", {blob, y})
                   : g.Apply("ReduceSum", {blob, axes}, op.attributes);
  };
  const auto spread = [&](const std::string& blob) {
    if (spatial) return blob;
    return g.Apply("ReduceSumGradient", {blob, x, axes}, op.attributes);
  };
  if (statistic == kMax || statistic == kMin) {
    // Equal extremes share the gradient.
    const std::string mask = EqualMask(g, x, spread(y));
    GiveGradient(g, 0, "Mul", {mask, spread(g.Apply("Div", {dy, sum(mask)}))});
  } else if (statistic == kProduct) {
    // An element's gradient is the product of the others, which is 0 if one of
    // them is 0.
    const std::string zeros = ZeroMask(g, x);
    const std::string factors = g.Apply("Add", {x, zeros});
    const std::string all = g.Apply(
        "Mul", {dy, g.Apply("ReduceProd", {factors, axes}, op.attributes)});
    GiveGradient(g, 0, "Mul",
                 {g.Apply("Div", {spread(all), factors}),
                  EqualMask(g, zeros, spread(sum(zeros)))});
  } else if (statistic == kSumSquare) {
    GiveGradient(g, 0, "Mul", {x, spread(g.Apply("Add", {dy, dy}))});
  } else if (statistic == kLogSum) {
    GiveGradient(g, 0, "ReduceSumGradient",
                 {g.Apply("Div", {dy, g.Apply("Exp", {y})}), x, axes},
                 op.attributes);
  } else if (statistic == kLogSumExp) {
    GiveGradient(
        g, 0, "Mul",
        {g.Apply("Exp", {g.Apply("Sub", {x, spread(y)})}), spread(dy)});
  } else {
    return GiveNormGradient(g, OrderOfStatistic(op, statistic), spread);
  }
  return absl::OkStatus();
}

void AddReduction(Schemas& schemas, const std::string& type,
                  Statistic statistic, int64_t flops = 1) {
  OperatorSchema schema{
      .type = type,
      .shape =
          [statistic](ShapeContext& context) {
            return Reduction(context.op, statistic).Infer(context);
          },
      .cost = PerInput(flops),
      .gradient =
          [statistic](GradientContext& g) {
            return ReductionGradient(g, statistic);
          },
      .kernel = [statistic](const KernelSetup& setup) -> Kernel {
        return [reduction = Reduction(setup.op, statistic)](RunContext& run) {
          return reduction.Run(run);
        };
      }};
  if (type.starts_with("Reduce")) {
    schema.inputs.max = 2;
    schema.attributes = {"axes", "keepdims", "noop_with_empty_axes"};
    schema.value_inputs = {1};
  } else if (statistic == Statistic::kLp) {
    schema.attributes = {"p"};
  }
  if (statistic <= Statistic::kMean) {
    schemas.push_back(GradientSchemaOf(schema));
    schemas.back().cost = PerOutput(statistic == Statistic::kSum ? 0 : 1);
  }
  schemas.push_back(std::move(schema));
}

// Undoes broadcasting: sums the first input down to the shape of the second.
OperatorSchema SumLikeSchema() {
  return {.type = "SumLike",
          .inputs = {2},
          .shape_inputs = {1},
          .shape =
              [](ShapeContext& context) {
                const TensorSpec& x = NumberInput(context, 0);
                const SymbolicShape& shape = context.input(1).shape;
                RequireInput(BroadcastsTo(shape, x.shape), context, 1,
                             "broadcast to " + x.Describe());
                context.is_view = shape == x.shape;
                return Outputs(context, {{x.type, shape}});
              },
          .cost =
              [](const ShapeContext& context) {
                const Expr terms = context.input(0).num_elements();
                return OperatorCost{
                    terms == context.output(0).num_elements() ? 0 : terms};
              },
          .kernel = Plain([](RunContext& run) {
            const Tensor& x = run.input(0);
            if (x.shape() == run.output_shape(0)) {
              run.SetOutput(0, x);
            } else {
              FoldAxes(Temporaries(run.backend()), FoldOp::kSum, x,
                       WithRank(run.output_shape(0), x.rank()), run.output(0));
            }
            return absl::OkStatus();
          })};
}

}  // namespace

Schemas ReduceOperators() {
  using enum Statistic;
  Schemas schemas = {SumLikeSchema()};
  AddReduction(schemas, "ReduceSum", kSum);
  AddReduction(schemas, "ReduceMean", kMean);
  AddReduction(schemas, "ReduceMax", kMax);
  AddReduction(schemas, "ReduceMin", kMin);
  AddReduction(schemas, "ReduceProd", kProduct);
  AddReduction(schemas, "ReduceL1", kL1, 2);
  AddReduction(schemas, "ReduceL2", kL2, 2);
  AddReduction(schemas, "ReduceSumSquare", kSumSquare, 2);
  AddReduction(schemas, "ReduceLogSum", kLogSum);
  AddReduction(schemas, "ReduceLogSumExp", kLogSumExp, 2);
  AddReduction(schemas, "GlobalAveragePool", kMean);
  AddReduction(schemas, "GlobalMaxPool", kMax);
  AddReduction(schemas, "GlobalLpPool", kLp, 3);
  return schemas;
}

}  // namespace stoker::internal
