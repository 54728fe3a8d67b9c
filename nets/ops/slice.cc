// Slice, and Expand and Tile, which repeat what they read.

#include <algorithm>
#include <limits>
#include <numeric>

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"
#include "nets/symbolic/polynomial.h"

namespace stoker::internal {
namespace {

enum SliceInput : size_t {
  kStartsInput = 1,
  kEndsInput,
  kAxesInput,
  kStepsInput
};

// Converts a start or an end to an index from the front, which may lie outside
// the axis.
Expr SlicePlace(const Expr& index, const Expr& size) {
  // Exporters write the extremes of int32 or int64 for "to the end". A symbolic
  // size is assumed to be smaller than those.
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  if (const std::optional<int64_t> number = index.number()) {
    const int64_t far = size.number().value_or(kFar - 1);
    if (*number > far) return size;
    if (*number < -far) return -1;
  }
  return index + Expr::Less(index, 0) * size;
}

// Returns the distance between two results of SlicePlace, clipped to the axis.
// It is 0 or less for an empty slice.
Expr SliceSpan(const Expr& size, const Expr& first, const Expr& end,
               bool forward) {
  if (!forward) {
    return Expr::Min(Expr::Max(first, 0), size - 1) - Expr::Max(end, -1);
  }
  // The two forms below are equal. With the second, the lengths of adjacent
  // slices simplify to the axis's size. But it repeats `size`, so slices of
  // slices would make the formula ever longer.
  if (NestsMoreThan(size, 2)) {
    return Expr::Min(Expr::Min(end - first, end),
                     Expr::Min(size - first, size));
  }
  return Expr::Min(Expr::Max(end, 0), size) -
         Expr::Min(Expr::Max(first, 0), size);
}

Expr SliceLength(const Expr& size, const Expr& start, const Expr& end,
                 int64_t step) {
  const Expr span =
      SliceSpan(size, SlicePlace(start, size), SlicePlace(end, size), step > 0);
  constexpr int64_t kLongest = int64_t{1} << 60;
  const int64_t stride = std::abs(std::clamp(step, -kLongest, kLongest));
  return Expr::FloorDiv(Expr::Max(span, 0) + (stride - 1), stride);
}

// Where a slice of `shape` lies in x. Lists that are left out are empty.
StridedBlock SliceBlock(const Shape& x, const Shape& shape,
                        std::span<const int64_t> starts,
                        std::span<const int64_t> axes,
                        std::span<const int64_t> steps) {
  StridedBlock block = DenseBlock(x);
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis =
        axes.empty() ? i : AxisIn(axes[i], static_cast<int>(x.size()));
    if (shape[axis] == 0) continue;
    const int64_t start = starts[i] + (starts[i] < 0 ? x[axis] : 0);
    block.offset +=
        std::clamp<int64_t>(start, 0, x[axis] - 1) * block.strides[axis];
    if (!steps.empty() && shape[axis] > 1) block.strides[axis] *= steps[i];
  }
  return block;
}

absl::Status SliceShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  const Expr count = ListLength(context, kStartsInput);
  for (const size_t i : {kEndsInput, kAxesInput, kStepsInput}) {
    if (!context.has_input(i)) continue;
    RequireInput(MayEqual(ListLength(context, i), count), context, i,
                 "be as long as the starts");
  }
  const SymbolicValues starts = InputValues(context, kStartsInput);
  const SymbolicValues ends = InputValues(context, kEndsInput);
  const auto steps = InputNumbers(context, kStepsInput);
  auto named = InputNumbers(context, kAxesInput);
  const int64_t sliced = count.number().value_or(-1);
  if (!named || sliced < 0) return UnknownOutput(context, x.type, x.rank());
  Require(sliced <= x.rank(), InputText(context, 0), ", which has no ", sliced,
          " axes to slice");
  if (named->empty()) {
    named->resize(sliced);
    std::iota(named->begin(), named->end(), 0);
  }
  const Shape axes = AxesIn(*named, x.rank());
  TensorSpec y{x.type, x.shape};
  for (size_t i = 0; i < axes.size(); ++i) {
    Expr& size = y.shape[axes[i]];
    if (!starts || !ends || !steps) {
      size = UnknownAxis(context, axes[i]);
      continue;
    }
    const int64_t step = steps->empty() ? 1 : steps->at(i);
    Require(step != 0, "a step cannot be 0");
    size = SliceLength(size, starts->at(i), ends->at(i), step);
  }
  const std::optional<Shape> from = SmallShape(x);
  const std::optional<Shape> to = SmallShape(y);
  const auto places = InputNumbers(context, kStartsInput);
  if (from && to && places && steps) {
    y.values =
        BlockValues(x, *to, SliceBlock(*from, *to, *places, axes, *steps));
  }
  return Outputs(context, {y});
}

Kernel SliceKernel(const KernelSetup& setup) {
  return [first = FirstInput(setup.op)](RunContext& run) {
    const Tensor& from = run.input(0);
    Tensor& to = run.output(0);
    const Shape& shape = (first == 0 ? to : from).shape();
    const StridedBlock block = SliceBlock(
        run.input(first).shape(), shape, run.input_values(first + kStartsInput),
        run.input_values(first + kAxesInput),
        run.input_values(first + kStepsInput));
    if (first == 0) {
      return run.backend().CopyStrided(shape, from, block, to,
                                       DenseBlock(shape));
    }
    STOKER_RETURN_IF_ERROR(run.backend().Fill(0, to));
    return run.backend().CopyStrided(shape, from, DenseBlock(shape), to, block);
  };
}

// The values of input 1, none of which may be negative.
SymbolicValues CountsOf(const ShapeContext& context) {
  SymbolicValues counts = InputValues(context, 1);
  for (const Expr& count : counts.value_or(SymbolicShape())) {
    Require(count.number().value_or(0) >= 0, Quoted(context.op.inputs[1]),
            " has ", count.ToString(), ", but must have nothing below 0");
  }
  return counts;
}

absl::Status ExpandShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  const Expr rank = Expr::Max(ListLength(context, 1), x.rank());
  const SymbolicValues sizes = CountsOf(context);
  if (!sizes.has_value()) return UnknownOutput(context, x.type, rank);
  const std::optional<SymbolicShape> shape = Broadcast(x.shape, *sizes);
  if (!shape.has_value()) {
    return InvalidArgument(InputText(context, 0), ", but must broadcast with ",
                           TensorSpec{x.type, *sizes}.Describe());
  }
  const TensorSpec y{x.type, *shape};
  context.is_view = y.num_elements() == x.num_elements();
  return Outputs(context, {WithValues(y, BroadcastValues(x, y))});
}

absl::Status RunExpand(RunContext& run) {
  const Tensor& x = run.input(0);
  const Shape& shape = run.output_shape(0);
  if (SizeFrom(shape, 0) == x.num_elements()) {
    run.SetOutput(0, View(x, shape));
    return absl::OkStatus();
  }
  return run.backend().CopyStrided(shape, x,
                                   {BroadcastStrides(x.shape(), shape.size())},
                                   run.output(0), DenseBlock(shape));
}

absl::Status TileShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  RequireInput(MayEqual(ListLength(context, 1), x.rank()), context, 1,
               Cat("have a count for each of ", x.rank(), " axes"));
  const SymbolicValues repeats = CountsOf(context);
  if (!repeats.has_value()) return UnknownOutput(context, x.type, x.rank());
  TensorSpec y{x.type, x.shape};
  for (int axis = 0; axis < x.rank(); ++axis) {
    y.shape[axis] = y.shape[axis] * repeats->at(axis);
  }
  return Outputs(context, {y});
}

// Tiles with one pass for each repeated axis. The gradient sums the repeats.
Kernel TileKernel(const KernelSetup& setup) {
  return [first = FirstInput(setup.op)](RunContext& run) {
    Backend& backend = run.backend();
    Tensor x = run.input(0);
    Tensor& out = run.output(0);
    if (x.num_elements() == 0) return backend.Fill(0, out);
    if (x.shape() == out.shape()) return backend.Copy(x, out);
    const std::span<const int64_t> repeats = run.input_values(first + 1);
    for (size_t axis = repeats.size(); axis-- > 0;) {
      if (repeats[axis] == 1) continue;
      Shape shape = x.shape();
      shape[axis] = out.shape()[axis];
      Tensor next = shape == out.shape()
                        ? out
                        : Temporaries(backend).New(x.type(), shape);
      const int64_t row = SizeFrom(first == 0 ? x.shape() : shape, axis);
      const Shape tiles = {SizeBetween(shape, 0, axis), repeats[axis], row};
      STOKER_RETURN_IF_ERROR(
          first == 0 ? backend.CopyStrided(tiles, x, {{row, 0, 1}}, next,
                                           DenseBlock(tiles))
                     : backend.Reduce(FoldOp::kSum, View(x, tiles), next));
      x = std::move(next);
    }
    return absl::OkStatus();
  };
}

}  // namespace

Schemas SliceOperators() {
  const OperatorSchema slice{
      .type = "Slice",
      .inputs = {3, 5},
      .value_inputs = {kStartsInput, kEndsInput, kAxesInput, kStepsInput},
      .shape = SliceShape,
      .gradient = AddGradientOperator,
      .kernel = SliceKernel};
  const OperatorSchema tile{.type = "Tile",
                            .inputs = {2},
                            .value_inputs = {1},
                            .shape = TileShape,
                            .gradient = AddGradientOperator,
                            .kernel = TileKernel};
  OperatorSchema tile_gradient = GradientSchemaOf(tile);
  tile_gradient.cost = PerInput(1);
  return {slice,
          GradientSchemaOf(slice),
          tile,
          tile_gradient,
          {.type = "Expand",
           .inputs = {2},
           .value_inputs = {1},
           .shape = ExpandShape,
           .gradient =
               [](GradientContext& g) {
                 GiveSummed(g, 0, g.OutputGradient(0));
                 return absl::OkStatus();
               },
           .kernel = Plain(RunExpand)}};
}

}  // namespace stoker::internal
