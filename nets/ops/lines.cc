// Operators that work along one axis: to find indices, to sort, or to keep a
// running sum.

#include <algorithm>

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

OperatorSchema ArgSchema(std::string type, FoldOp first, FoldOp last) {
  const auto shape = [](ShapeContext& context) {
    TensorSpec y{DataType::kInt64,
                 TypedInput(context, 0, TypeKind::kArithmetic).shape};
    const auto axis =
        static_cast<int>(AxisIn(context.op.Int("axis", 0), y.rank()));
    RequireInput(MayBePositive(y.shape[axis]), context, 0,
                 Cat("have elements along axis ", axis));
    y.shape[axis] = 1;
    if (context.op.Int("keepdims", 1) == 0)
      y.shape.erase(y.shape.begin() + axis);
    return Outputs(context, {y});
  };
  return {.type = std::move(type),
          .attributes = {"axis", "keepdims", "select_last_index"},
          .shape = shape,
          .cost = PerInput(1),
          .gradient = NoGradient(),
          .kernel = [first, last](const KernelSetup& setup) -> Kernel {
            const FoldOp op =
                setup.op.Int("select_last_index", 0) != 0 ? last : first;
            return [op, axis = setup.op.Int("axis", 0)](RunContext& run) {
              const Tensor& x = run.input(0);
              return run.backend().Reduce(
                  op, View(x, Around(x.shape(), AxisIn(axis, x.rank()))),
                  run.output(0));
            };
          }};
}

absl::Status HardmaxShape(ShapeContext& context) {
  const TensorSpec& x = TypedInput(context, 0, TypeKind::kFloats);
  AxisIn(context.op.Int("axis", -1), x.rank());
  return Outputs(context, {x});
}

Kernel HardmaxKernel(const KernelSetup& setup) {
  return [axis = setup.op.Int("axis", -1)](RunContext& run) {
    const Tensor& x = run.input(0);
    const Shape lines = Around(x.shape(), AxisIn(axis, x.rank()));
    Tensor y = View(run.output(0), lines);
    if (y.num_elements() == 0) return absl::OkStatus();
    const Temporaries t(run.backend());
    Tensor best = t.New(DataType::kInt64, {lines[0], 1, lines[2]});
    STOKER_RETURN_IF_ERROR(
        run.backend().Reduce(FoldOp::kFirstMax, View(x, lines), best));
    const Tensor places = t.Positions({lines[1], 1});
    return run.backend().Map({MapOp::kEqual, &best, &places}, y);
  };
}

absl::Status TopKShape(ShapeContext& context) {
  const TensorSpec& x = TypedInput(context, 0, TypeKind::kArithmetic);
  RequireScalar(context, 1, DataType::kInt64);
  SymbolicShape shape = x.shape;
  Expr& size = shape[AxisIn(context.op.Int("axis", -1), x.rank())];
  const SymbolicValues given = InputValues(context, 1);
  const Expr k = given ? given->at(0) : context.UnknownSize("k");
  Require(MayBePositive(k + 1) && MayBePositive(size - k + 1), "k is ",
          k.ToString(), ", but must be from 0 to ", size.ToString());
  size = k;
  return Outputs(context, {{x.type, shape}, {DataType::kInt64, shape}});
}

// The result is sorted, whether or not that is asked for.
Kernel TopKKernel(const KernelSetup& setup) {
  return [axis = setup.op.Int("axis", -1),
          largest = setup.op.Int("largest", 1) != 0](RunContext& run) {
    const Tensor& x = run.input(0);
    const Shape lines = Around(x.shape(), AxisIn(axis, x.rank()));
    const Shape top = {lines[0], run.input_values(1)[0], lines[2]};
    const Temporaries t(run.backend());
    Tensor& y = run.output(0);
    Tensor places = run.optional_output(1) != nullptr
                        ? run.output(1)
                        : t.New(DataType::kInt64, top);
    if (y.num_elements() == 0) return absl::OkStatus();
    Tensor order = t.New(DataType::kInt64, lines);
    STOKER_RETURN_IF_ERROR(
        run.backend().SortOrder(View(x, lines), largest, order));
    STOKER_RETURN_IF_ERROR(run.backend().CopyStrided(
        top, order, DenseBlock(lines), places, DenseBlock(top)));
    return run.backend().Gather(
        {View(places, {top[0], top[1], top[2], 1}), lines}, x, y);
  };
}

absl::Status TopKGradient(GradientContext& g) {
  const OpDef& op = g.op();
  const std::string dy = g.OutputGradient(0);
  g.OutputGradient(1);  // The indices pass no gradient on.
  if (dy.empty() || !g.Wants(0)) return absl::OkStatus();
  Require(CountOutputs(op, 1, 2) == 1, "its gradient needs its second output");
  GiveGradient(g, 0, "GatherElementsGradient",
               {dy, op.inputs[0], op.outputs[1]},
               {{"axis", op.Int("axis", -1)}});
  return absl::OkStatus();
}

absl::Status CumSumShape(ShapeContext& context) {
  const TensorSpec& x = TypedInput(context, 0, TypeKind::kArithmetic);
  RequireScalar(context, 1, TypedInput(context, 1, TypeKind::kIntegers).type);
  if (const auto axis = InputNumbers(context, 1)) AxesIn(*axis, x.rank());
  return Outputs(context, {{x.type, x.shape}});
}

Kernel CumSumKernel(const KernelSetup& setup) {
  return [exclusive = setup.op.Int("exclusive", 0) != 0,
          reverse = setup.op.Int("reverse", 0) != 0](RunContext& run) {
    const Tensor& x = run.input(0);
    const Shape lines =
        Around(x.shape(), AxisIn(run.input_values(1)[0], x.rank()));
    Tensor y = View(run.output(0), lines);
    if (y.num_elements() == 0) return absl::OkStatus();
    return run.backend().RunningSum(View(x, lines), exclusive, reverse, y);
  };
}

absl::Status CumSumGradient(GradientContext& g) {
  Attributes attributes = g.op().attributes;
  attributes["reverse"] = g.op().Int("reverse", 0) == 0 ? 1 : 0;
  GiveGradient(g, 0, "CumSum", {g.OutputGradient(0), g.op().inputs[1]},
               attributes);
  return absl::OkStatus();
}

// Returns the flat indices of x's nonzero elements.
Tensor NonZeroPlaces(const Temporaries& t, const Tensor& x, Tensor& host) {
  const int64_t n = x.num_elements();
  if (n == 0) return t.New(DataType::kInt64, {0});
  const Tensor marks =
      View(t.As(DataType::kInt64, t.As(DataType::kBool, x)), {1, n, 1});
  Tensor counts = t.New(DataType::kInt64, marks.shape());
  ThrowIfError(t.backend().RunningSum(marks, false, false, counts));
  const auto total =
      static_cast<int64_t>(t.Read(View(counts, n - 1, {}), host));
  // The zeros are all scattered to slot 0, which is dropped. The other elements
  // get a slot each, from 1 on.
  const Tensor slots = View(t.Map(MapOp::kMul, counts, marks), {1, n, 1, 1});
  Tensor places = t.New(DataType::kInt64, {total + 1});
  ThrowIfError(t.backend().Scatter({slots, {1, total + 1, 1}}, t.Positions({n}),
                                   std::nullopt, places));
  return View(places, 1, {total});
}

Kernel NonZeroKernel(const KernelSetup& /*setup*/) {
  return [host = Tensor()](RunContext& run) mutable {
    const Temporaries t(run.backend());
    const Tensor& x = run.input(0);
    Tensor places = NonZeroPlaces(t, x, host);
    const int64_t count = places.num_elements();
    const Tensor& y = *run.SizedOutput(0, {x.rank(), count});
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      const Tensor size = t.Integer(x.dim(axis));
      Tensor row = View(y, axis * count, {count});
      STOKER_RETURN_IF_ERROR(
          run.backend().Map({MapOp::kMod, &places, &size}, row));
      STOKER_RETURN_IF_ERROR(
          run.backend().Map({MapOp::kDiv, &places, &size}, places));
    }
    return absl::OkStatus();
  };
}

}  // namespace

Schemas LineOperators() {
  return {
      ArgSchema("ArgMax", FoldOp::kFirstMax, FoldOp::kLastMax),
      ArgSchema("ArgMin", FoldOp::kFirstMin, FoldOp::kLastMin),
      {.type = "Hardmax",
       .attributes = {"axis"},
       .shape = HardmaxShape,
       .cost = PerInput(1),
       .gradient = NoGradient(),
       .kernel = HardmaxKernel},
      {.type = "TopK",
       .inputs = {2},
       .outputs = {1, 2},
       .attributes = {"axis", "largest", "sorted"},
       .value_inputs = {1},
       .shape = TopKShape,
       .cost = PerInput(1),
       .gradient = TopKGradient,
       .kernel = TopKKernel},
      {.type = "CumSum",
       .inputs = {2},
       .attributes = {"exclusive", "reverse"},
       .value_inputs = {1},
       .shape = CumSumShape,
       .cost = PerInput(1),
       .gradient = CumSumGradient,
       .kernel = CumSumKernel},
      {.type = "NonZero",
       .shape =
           [](ShapeContext& context) {
             return Outputs(context, {{DataType::kInt64,
                                       {NumberInput(context, 0).rank(),
                                        context.UnknownSize("count")}}});
           },
       .cost = PerInput(1),
       .gradient = NoGradient(),
       .kernel = NonZeroKernel},
  };
}

}  // namespace stoker::internal
