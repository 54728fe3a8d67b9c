// Pad, which adds or cuts borders, and Trilu, which blanks a triangle.

#include <algorithm>
#include <numeric>

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

enum PadInput : size_t { kPadsInput = 1, kPadValueInput, kPadAxesInput };
enum class PadMode { kConstant, kReflect, kEdge, kWrap };

PadMode ReadPadMode(const OpDef& op) {
  const std::string mode = op.String("mode", "constant");
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "edge") return PadMode::kEdge;
  if (mode == "wrap") return PadMode::kWrap;
  Require(mode == "constant", "the mode is ", Quoted(mode),
          ", but must be constant, reflect, edge or wrap");
  return PadMode::kConstant;
}

absl::Status PadShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  const bool copies = ReadPadMode(context.op) != PadMode::kConstant;
  RequireScalar(context, kPadValueInput, x.type);
  const bool all_axes = !context.has_input(kPadAxesInput);
  const Expr count = all_axes ? x.rank() : ListLength(context, kPadAxesInput);
  RequireInput(MayEqual(ListLength(context, kPadsInput), 2 * count), context,
               kPadsInput, "have two values for each axis");
  const SymbolicValues pads = InputValues(context, kPadsInput);
  auto named = InputNumbers(context, kPadAxesInput);
  if (!pads || !named) return UnknownOutput(context, x.type, x.rank());
  if (all_axes) {
    named->resize(x.rank());
    std::iota(named->begin(), named->end(), 0);
  }
  const Shape axes = AxesIn(*named, x.rank());
  TensorSpec y{x.type, x.shape};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr& before = pads->at(i);
    const Expr& after = pads->at(axes.size() + i);
    Expr& size = y.shape[axes[i]];
    const Expr kept = size + Expr::Min(before, 0) + Expr::Min(after, 0);
    size = size + before + after;
    RequireInput(MayBePositive(size + 1) &&
                     (!copies || MayBePositive(kept) || size == 0),
                 context, 0,
                 Cat("have more along axis ", axes[i], " to pad so"));
  }
  return Outputs(context, {y});
}

// The range of an axis of x that is kept, and where that range lies in y.
struct KeptRange {
  KeptRange(int64_t x_size, int64_t y_size, int64_t before)
      : x_start(std::max<int64_t>(-before, 0)),
        y_start(std::max<int64_t>(before, 0)),
        size(std::max<int64_t>(0,
                               std::min(x_size - x_start, y_size - y_start))) {}

  int64_t x_start, y_start, size;
};

// For each index along an axis of y, returns the index in x that it copies.
Tensor PadSources(const Temporaries& t, PadMode mode, const KeptRange& kept,
                  int64_t y_size) {
  using enum MapOp;
  Tensor place =
      t.Map(kSub, t.Positions({1, y_size, 1, 1}), t.Integer(kept.y_start));
  if (mode == PadMode::kEdge || kept.size == 1) {
    place = t.Map(kClip, place, t.Integer(0), t.Integer(kept.size - 1));
  } else if (mode == PadMode::kWrap) {
    place = t.Map(kMod, place, t.Integer(kept.size));
  } else {
    const Tensor period = t.Integer(2 * kept.size - 2);
    place = t.Map(kMod, place, period);
    place = t.Map(kMin, place, t.Map(kSub, period, place));
  }
  return t.Map(kAdd, place, t.Integer(kept.x_start));
}

// The kernel of Pad and of PadGradient.
class Padding {
 public:
  explicit Padding(const OpDef& op)
      : mode_(ReadPadMode(op)), first_(FirstInput(op)) {}

  absl::Status operator()(RunContext& run) const {
    const Tensor& from = run.input(0);
    Tensor& to = run.output(0);
    const std::span<const int64_t> pads = run.input_values(first_ + kPadsInput);
    const std::span<const int64_t> axes =
        run.input_values(first_ + kPadAxesInput);
    Shape before(from.rank(), 0);
    for (size_t i = 0; i < pads.size() / 2; ++i) {
      const auto axis =
          static_cast<int>(axes.empty() ? i : AxisIn(axes[i], from.rank()));
      // A larger pad would keep nothing either, but could overflow the offsets.
      const int64_t most = std::max(from.dim(axis), to.dim(axis));
      before[axis] = std::clamp(pads[i], -most, most);
    }
    if (mode_ != PadMode::kConstant && from.num_elements() > 0 &&
        to.num_elements() > 0) {
      return CopyBorders(Temporaries(run.backend()), from, before, to);
    }
    const Tensor* value =
        first_ == 0 ? run.optional_input(kPadValueInput) : nullptr;
    STOKER_RETURN_IF_ERROR(
        value == nullptr ? run.backend().Fill(0, to)
                         : run.backend().CopyStrided({to.num_elements()},
                                                     *value, {{0}}, to, {{1}}));
    Shape shape;
    StridedBlock source = DenseBlock(from.shape());
    StridedBlock target = DenseBlock(to.shape());
    for (int axis = 0; axis < from.rank(); ++axis) {
      // The gradient takes the padding off again.
      const KeptRange kept(from.dim(axis), to.dim(axis),
                           first_ == 0 ? before[axis] : -before[axis]);
      shape.push_back(kept.size);
      source.offset += kept.x_start * source.strides[axis];
      target.offset += kept.y_start * target.strides[axis];
    }
    return run.backend().CopyStrided(shape, from, source, to, target);
  }

 private:
  // Pads by reflecting, repeating or wrapping, with one pass for each padded
  // axis.
  absl::Status CopyBorders(const Temporaries& t, Tensor from,
                           const Shape& before, Tensor& to) const {
    for (int axis = 0; axis < to.rank(); ++axis) {
      if (before[axis] == 0 && from.dim(axis) == to.dim(axis)) continue;
      Shape shape = from.shape();
      shape[axis] = to.dim(axis);
      Tensor next = t.New(to.type(), shape);
      const Shape& x = (first_ == 0 ? from : next).shape();
      const Shape& y = (first_ == 0 ? next : from).shape();
      const Tensor sources =
          PadSources(t, mode_, {x[axis], y[axis], before[axis]}, y[axis]);
      const IndexArgs args{sources, Around(x, axis)};
      if (first_ == 0) {
        STOKER_RETURN_IF_ERROR(t.backend().Gather(args, from, next));
      } else {
        STOKER_RETURN_IF_ERROR(t.backend().Fill(0, next));
        STOKER_RETURN_IF_ERROR(
            t.backend().Scatter(args, from, MapOp::kAdd, next));
      }
      from = std::move(next);
    }
    return t.backend().Copy(from, to);
  }

  PadMode mode_;
  size_t first_;
};

absl::Status PadGradient(GradientContext& g) {
  const OpDef& op = g.op();
  if (g.Wants(kPadValueInput) && ReadPadMode(op) == PadMode::kConstant) {
    std::vector<std::string> inputs = op.inputs;
    inputs[0] = ZerosLike(g, inputs[0]);
    inputs[kPadValueInput] = ScalarLike(g, 1, inputs[0]);
    const std::string border =
        g.Apply("Mul", {g.OutputGradient(0), g.Apply("Pad", inputs)});
    GiveGradient(g, kPadValueInput, "ReshapeLike",
                 {g.Apply("ReduceSum", {border}), op.inputs[kPadValueInput]});
  }
  return AddGradientOperator(g);
}

absl::Status TriluShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  RequireInput(x.rank() >= 2, context, 0, "have two axes or more");
  RequireScalar(context, 1, DataType::kInt64);
  return Outputs(context, {{x.type, x.shape}});
}

Kernel TriluKernel(const KernelSetup& setup) {
  const MapOp keeps = setup.op.Int("upper", 1) != 0 ? MapOp::kGreaterOrEqual
                                                    : MapOp::kLessOrEqual;
  return [keeps](RunContext& run) {
    const Temporaries t(run.backend());
    const Tensor& x = run.input(0);
    const int64_t rows = x.dim(x.rank() - 2);
    const int64_t columns = x.shape().back();
    const std::span<const int64_t> k = run.input_values(1);
    const Tensor diagonal =
        t.Map(MapOp::kAdd, t.Positions({rows, 1}),
              t.Integer(k.empty() ? 0 : std::clamp(k[0], -rows, columns)));
    const Tensor kept = t.Map(keeps, t.Positions({columns}), diagonal);
    const Tensor zero = t.Filled(0, x.type());
    return run.backend().Map({MapOp::kWhere, &kept, &x, &zero}, run.output(0));
  };
}

absl::Status TriluGradient(GradientContext& g) {
  std::vector<std::string> inputs = g.op().inputs;
  inputs[0] = g.OutputGradient(0);
  GiveGradient(g, 0, "Trilu", inputs, g.op().attributes);
  return absl::OkStatus();
}

}  // namespace

Schemas PadOperators() {
  const OperatorSchema pad{.type = "Pad",
                           .inputs = {2, 4},
                           .attributes = {"mode"},
                           .value_inputs = {kPadsInput, kPadAxesInput},
                           .shape = PadShape,
                           .gradient = PadGradient,
                           .kernel = [](const KernelSetup& setup) -> Kernel {
                             return Padding(setup.op);
                           }};
  return {pad,
          Float32GradientSchemaOf(pad),
          {.type = "Trilu",
           .inputs = {1, 2},
           .attributes = {"upper"},
           .value_inputs = {1},
           .shape = TriluShape,
           .gradient = TriluGradient,
           .kernel = TriluKernel}};
}

}  // namespace stoker::internal
