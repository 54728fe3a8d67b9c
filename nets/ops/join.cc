// Concat and Split, each of which is the other's gradient.

#include <algorithm>
#include <numeric>

#include "nets/ops/rules.h"
#include "nets/ops/values.h"
#include "nets/symbolic/fold.h"

namespace stoker::internal {
namespace {

// Locates a part within the whole tensor, from `start` on along `axis`. The
// part is viewed as a matrix of shape `rows`: the axes before `axis` by all the
// others.
struct PartPlace {
  PartPlace(const Shape& whole, size_t axis, int64_t start, int64_t length) {
    const Shape around = Around(whole, axis);
    rows = {around[0], length * around[2]};
    block = {{around[1] * around[2], 1}, start * around[2]};
  }

  Shape rows;
  StridedBlock block;
};

// Checks the inputs from `first` on, and returns the spec of their
// concatenation.
TensorSpec Joined(const ShapeContext& context, size_t first) {
  TensorSpec y{NumberInput(context, first).type, context.input(first).shape};
  const size_t axis = AxisIn(context.op.Int("axis"), y.rank());
  std::vector<Expr> lengths = {y.shape[axis]};
  for (size_t i = first + 1; i < context.inputs.size(); ++i) {
    Require(context.has_input(i), "input ", i, " cannot be left out");
    RequireSameType(context, i, first);
    const SymbolicShape& part = context.input(i).shape;
    bool fits = part.size() == y.shape.size();
    for (size_t other = 0; fits && other < part.size(); ++other) {
      fits = other == axis || MayEqual(part[other], y.shape[other]);
      if (other != axis && part[other].number()) y.shape[other] = part[other];
    }
    if (!fits) {
      throw Error(InvalidArgument(
          InputText(context, first), " and ", InputText(context, i),
          ", but they may differ only along axis ", axis));
    }
    lengths.push_back(part[axis]);
  }
  y.shape[axis] = SumOf(lengths);
  return y;
}

absl::Status ConcatShape(ShapeContext& context) {
  const TensorSpec y = Joined(context, 0);
  const std::optional<Shape> shape = SmallShape(y);
  if (!shape.has_value()) return Outputs(context, {y});
  const int64_t rows =
      SizeBetween(*shape, 0, AxisIn(context.op.Int("axis"), y.rank()));
  std::vector<Expr> values;
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < context.inputs.size(); ++i) {
      const SymbolicValues part = InputValues(context, i);
      if (!part.has_value()) return Outputs(context, {y});
      const int64_t length = std::ssize(*part) / rows;
      values.insert(values.end(), part->begin() + row * length,
                    part->begin() + (row + 1) * length);
    }
  }
  return Outputs(context, {WithValues(y, values)});
}

Kernel ConcatKernel(const KernelSetup& setup) {
  return [named = setup.op.Int("axis"),
          count = setup.op.inputs.size()](RunContext& run) {
    Tensor& y = run.output(0);
    const size_t axis = AxisIn(named, y.rank());
    int64_t start = 0;
    for (size_t i = 0; i < count; ++i) {
      const Tensor& x = run.input(i);
      const PartPlace part(y.shape(), axis, start, x.shape()[axis]);
      STOKER_RETURN_IF_ERROR(run.backend().CopyStrided(
          part.rows, x, DenseBlock(part.rows), y, part.block));
      start += x.shape()[axis];
    }
    return absl::OkStatus();
  };
}

absl::Status ConcatGradient(GradientContext& g) {
  OpDef op{"SplitLike", {g.OutputGradient(0)}, {}, g.op().attributes};
  for (size_t i = 0; i < g.op().inputs.size(); ++i) {
    op.inputs.push_back(g.op().inputs[i]);
    op.outputs.push_back(g.InputGradient(i));
  }
  g.Add(std::move(op));
  return absl::OkStatus();
}

void RequireSizesOfParts(const std::vector<Expr>& sizes, const Expr& whole) {
  const Expr total = SumOf(sizes);
  Require(
      std::ranges::all_of(
          sizes, [](const Expr& size) { return MayBePositive(size + 1); }) &&
          MayEqual(total, whole),
      "the parts' sizes must not be negative, and must add up to ",
      whole.ToString());
}

// With `with_rest`, the outputs are the first parts of a sequence, and then all
// that follows them. The sizes are a list, or the one size of every part but
// the last, as in ONNX's SplitToSequence.
std::vector<Expr> SizesWithRest(const ShapeContext& context,
                                const Expr& whole) {
  const int64_t count = std::ssize(context.op.outputs) - 1;
  Require(count > 0 && context.has_input(1),
          "with_rest needs sizes, and at least two outputs");
  const Expr length = ListLength(context, 1);
  const SymbolicValues given = InputValues(context, 1);
  std::vector<Expr> sizes;
  if (!given) {
    for (int64_t i = 0; i < count; ++i) {
      sizes.push_back(context.UnknownSize(Cat("part", i)));
    }
  } else if (context.input(1).rank() == 0) {
    const Expr& size = given->front();
    const Expr left = whole - (count - 1) * size;
    Require(MayBePositive(size) && MayBePositive(left), "parts of size ",
            size.ToString(), " do not divide ", whole.ToString(), " into ",
            count, " or more");
    sizes.assign(count - 1, size);
    sizes.push_back(Expr::Min(size, left));
  } else {
    RequireInput(MayBePositive(length - (count - 1)), context, 1,
                 Cat("have at least ", count, " sizes"));
    RequireSizesOfParts(*given, whole);
    sizes.assign(given->begin(), given->begin() + count);
  }
  sizes.push_back(whole - SumOf(sizes));
  return sizes;
}

// Returns the parts' sizes. If no input gives them, the parts are equal,
// rounded up, and the last ones get what is left.
std::vector<Expr> SplitSizes(const ShapeContext& context, const Expr& whole) {
  if (context.op.Int("with_rest", 0) != 0) return SizesWithRest(context, whole);
  const int64_t count = std::ssize(context.op.outputs);
  Require(context.op.Int("num_outputs", count) == count,
          "num_outputs must be the number of outputs, ", count);
  std::vector<Expr> sizes;
  if (!context.has_input(1)) {
    const Expr share = Expr::FloorDiv(whole + (count - 1), count);
    for (int64_t i = 0; i < count; ++i) {
      const Expr left = Expr::Max(whole - i * share, 0);
      sizes.push_back(i + 1 < count ? Expr::Min(share, left) : left);
    }
    return sizes;
  }
  RequireInput(MayEqual(ListLength(context, 1), count), context, 1,
               Cat("have a size for each of the ", count, " outputs"));
  if (const SymbolicValues given = InputValues(context, 1)) {
    RequireSizesOfParts(*given, whole);
    return *given;
  }
  for (int64_t i = 0; i < count; ++i) {
    sizes.push_back(context.UnknownSize(Cat("part", i)));
  }
  return sizes;
}

absl::Status SplitShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  const size_t axis = AxisIn(context.op.Int("axis", 0), x.rank());
  const std::optional<Shape> whole = SmallShape(x);
  // The start is followed only while it is a number, since a sum of many
  // unknown sizes is slow to extend.
  int64_t start = 0;
  bool knows_start = whole.has_value();
  for (const Expr& size : SplitSizes(context, x.shape[axis])) {
    TensorSpec y{x.type, x.shape};
    y.shape[axis] = size;
    const std::optional<int64_t> length = size.number();
    knows_start = knows_start && length && *length <= (*whole)[axis] - start;
    if (knows_start) {
      const PartPlace part(*whole, axis, start, *length);
      y.values = BlockValues(x, part.rows, part.block);
      start += *length;
    }
    context.outputs.emplace_back(std::move(y));
  }
  return absl::OkStatus();
}

// For Split and SplitLike.
Kernel SplitKernel(const KernelSetup& setup) {
  return [named = setup.op.Int("axis", 0),
          count = setup.op.outputs.size()](RunContext& run) {
    const Tensor& x = run.input(0);
    const size_t axis = AxisIn(named, x.rank());
    int64_t start = 0;
    for (size_t i = 0; i < count; ++i) {
      const int64_t length = run.output_shape(i)[axis];
      if (Tensor* y = run.optional_output(i)) {
        const PartPlace part(x.shape(), axis, start, length);
        STOKER_RETURN_IF_ERROR(run.backend().CopyStrided(
            part.rows, x, part.block, *y, DenseBlock(part.rows)));
      }
      start += length;
    }
    return absl::OkStatus();
  };
}

absl::Status SplitGradient(GradientContext& g) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < g.op().outputs.size(); ++i) {
    const std::string& y = g.op().outputs[i];
    Require(!y.empty(), "its gradient needs a name for each output");
    parts.push_back(g.OutputGradient(i));
    if (parts.back().empty()) parts.back() = ZerosLike(g, y);
  }
  GiveGradient(g, 0, "Concat", parts, {{"axis", g.op().Int("axis", 0)}});
  return absl::OkStatus();
}

// Splits the first input into parts with the shapes of the others.
OperatorSchema SplitLikeSchema() {
  // Only the shapes of the parts are used. Parts after the 64th work too, but
  // their memory stays alive for longer.
  std::vector<size_t> parts(64);
  std::iota(parts.begin(), parts.end(), 1);
  return {.type = "SplitLike",
          .inputs = {2, Arity::kAny},
          .outputs = {0, Arity::kAny},
          .attributes = {"axis"},
          .shape_inputs = parts,
          .shape =
              [](ShapeContext& context) {
                Require(context.op.outputs.size() + 1 == context.inputs.size(),
                        "it needs an output for each part");
                const TensorSpec whole = Joined(context, 1);
                RequireShape(context, 0, whole.shape, whole.type);
                for (size_t i = 1; i < context.inputs.size(); ++i) {
                  context.outputs.emplace_back(
                      TensorSpec{whole.type, context.input(i).shape});
                }
                return absl::OkStatus();
              },
          .kernel = SplitKernel};
}

}  // namespace

Schemas JoinOperators() {
  return {{.type = "Concat",
           .inputs = {1, Arity::kAny},
           .attributes = {"axis"},
           .shape = ConcatShape,
           .gradient = ConcatGradient,
           .kernel = ConcatKernel},
          {.type = "Split",
           .inputs = {1, 2},
           .outputs = {1, Arity::kAny},
           .attributes = {"axis", "num_outputs", "with_rest"},
           .value_inputs = {1},
           .shape = SplitShape,
           .gradient = SplitGradient,
           .kernel = SplitKernel},
          SplitLikeSchema()};
}

}  // namespace stoker::internal
