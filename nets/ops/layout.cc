// Operators that give a tensor another shape, and share its memory, and those
// that permute its axes.

#include <algorithm>
#include <numeric>

#include "nets/ops/rules.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

absl::Status Reshaped(ShapeContext& context, SymbolicShape shape) {
  TensorSpec spec = context.input(0);
  spec.shape = std::move(shape);
  RequireInput(MayEqual(spec.num_elements(), context.input(0).num_elements()),
               context, 0, "have as many elements as " + spec.Describe());
  context.is_view = true;
  return Outputs(context, {WithValues(spec, spec.values)});
}

absl::Status UnknownView(ShapeContext& context, const Expr& rank) {
  context.is_view = true;
  return UnknownOutput(context, context.input(0).type, rank);
}

absl::Status ReshapeShape(ShapeContext& context) {
  const SymbolicShape& from = context.input(0).shape;
  RequireInput(context.input(1).rank() == 1, context, 1, "be a list of sizes");
  const Expr rank = ListLength(context, 1);
  const SymbolicValues sizes = InputValues(context, 1);
  if (!sizes.has_value()) return UnknownView(context, rank);
  const bool allow_zero = context.op.Int("allowzero", 0) != 0;
  SymbolicShape shape = *sizes;
  // Sizes that are copied from the input cancel out, so that -1 can be resolved
  // for an empty batch too.
  SymbolicShape unkept = from;
  Expr given = 1;
  std::optional<size_t> open;
  const bool has_open =
      std::ranges::any_of(shape, [](const Expr& size) { return size == -1; });
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool stays_empty = has_open && axis < from.size() && from[axis] == 0;
    if (shape[axis] == 0 && (!allow_zero || stays_empty)) {
      RequireInput(axis < from.size(), context, 0,
                   Cat("have an axis ", axis, " to keep"));
      shape[axis] = std::exchange(unkept[axis], 1);
    } else if (shape[axis] == -1 && !open.has_value()) {
      open = axis;
    } else {
      Require(shape[axis].number().value_or(0) >= 0, "size ", axis,
              " of the new shape cannot be ", shape[axis].ToString());
      given = given * shape[axis];
    }
  }
  const Expr rest = ProductOf(unkept, 0, unkept.size());
  if (open.has_value()) {
    Require(given != 0, "a new shape cannot have both 0 and -1");
    shape[*open] = Expr::FloorDiv(rest, given);
    given = given * shape[*open];
  }
  // Compare without the copied sizes, since a symbolic batch size would hide a
  // mismatch within the samples.
  RequireInput(MayEqual(rest, given), context, 0,
               "have as many elements as " +
                   TensorSpec{context.input(0).type, shape}.Describe());
  return Reshaped(context, shape);
}

absl::Status FlattenShape(ShapeContext& context) {
  const TensorSpec& x = context.input(0);
  const int64_t wanted = context.op.Int("axis", 1);
  const size_t axis = wanted == x.rank() ? x.rank() : AxisIn(wanted, x.rank());
  return Reshaped(context, {ProductOf(x.shape, 0, axis),
                            ProductOf(x.shape, axis, x.rank())});
}

absl::Status SqueezeShape(ShapeContext& context) {
  const TensorSpec& x = context.input(0);
  Shape axes;
  if (context.has_input(1)) {
    const Expr count = ListLength(context, 1);
    const auto named = InputNumbers(context, 1);
    if (!named.has_value()) return UnknownView(context, x.rank() - count);
    axes = AxesIn(*named, x.rank());
  } else if (!NumbersOf(x.shape).has_value()) {
    context.is_view = true;
    return absl::OkStatus();  // A symbol may be 1, so the rank is unknown.
  }
  SymbolicShape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool goes = context.has_input(1) ? std::ranges::count(axes, axis) > 0
                                           : x.shape[axis] == 1;
    RequireInput(!goes || MayEqual(x.shape[axis], 1), context, 0,
                 Cat("have the size 1 along axis ", axis));
    if (!goes) shape.push_back(x.shape[axis]);
  }
  return Reshaped(context, shape);
}

absl::Status UnsqueezeShape(ShapeContext& context) {
  SymbolicShape shape = context.input(0).shape;
  const Expr rank = ListLength(context, 1) + std::ssize(shape);
  const auto named = InputNumbers(context, 1);
  if (!named.has_value()) return UnknownView(context, rank);
  Shape axes = AxesIn(*named, static_cast<int>(shape.size() + named->size()));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return Reshaped(context, shape);
}

absl::Status ReshapeBack(GradientContext& g) {
  GiveGradient(g, 0, "ReshapeLike", {g.OutputGradient(0), g.op().inputs[0]});
  return absl::OkStatus();
}

absl::Status RunReshape(RunContext& run) {
  run.SetOutput(0, View(run.input(0), run.output_shape(0)));
  return absl::OkStatus();
}

// Returns the input axis that becomes the output's `axis`. Without `perm`, the
// axes are reversed.
size_t SourceAxis(const std::vector<int64_t>& perm, size_t axis, size_t rank) {
  return perm.empty() ? rank - 1 - axis : perm[axis];
}

StridedBlock PermutedBlock(const Shape& x, const std::vector<int64_t>& perm) {
  const Shape dense = DenseBlock(x).strides;
  StridedBlock block;
  for (size_t axis = 0; axis < x.size(); ++axis) {
    block.strides.push_back(dense[SourceAxis(perm, axis, x.size())]);
  }
  return block;
}

std::vector<int64_t> ReadPermutation(const OpDef& op) {
  std::vector<int64_t> perm = op.Ints("perm");
  std::vector<int64_t> axes(perm.size());
  std::iota(axes.begin(), axes.end(), 0);
  Require(std::ranges::is_permutation(perm, axes),
          "perm must name each axis once");
  return perm;
}

absl::Status TransposeShape(ShapeContext& context) {
  const TensorSpec& x = NumberInput(context, 0);
  const std::vector<int64_t> perm = ReadPermutation(context.op);
  RequireInput(perm.empty() || perm.size() == x.shape.size(), context, 0,
               Cat("have the ", perm.size(), " axes of perm"));
  TensorSpec spec{x.type};
  for (size_t axis = 0; axis < x.shape.size(); ++axis) {
    spec.shape.push_back(x.shape[SourceAxis(perm, axis, x.shape.size())]);
  }
  const std::optional<Shape> from = SmallShape(x);
  if (const std::optional<Shape> to = SmallShape(spec); from && to) {
    spec.values = BlockValues(x, *to, PermutedBlock(*from, perm));
  }
  return Outputs(context, {spec});
}

absl::Status TransposeGradient(GradientContext& g) {
  const std::vector<int64_t> perm = ReadPermutation(g.op());
  std::vector<int64_t> inverse(perm.size());
  for (int64_t axis = 0; axis < std::ssize(perm); ++axis) {
    inverse[perm[axis]] = axis;
  }
  g.Add({"Transpose",
         {g.OutputGradient(0)},
         {g.InputGradient(0)},
         {{"perm", inverse}}});
  return absl::OkStatus();
}

Kernel TransposeKernel(const KernelSetup& setup) {
  return [perm = ReadPermutation(setup.op)](RunContext& run) {
    const Tensor& x = run.input(0);
    Tensor& y = run.output(0);
    return run.backend().CopyStrided(
        y.shape(), x, PermutedBlock(x.shape(), perm), y, DenseBlock(y.shape()));
  };
}

// DepthToSpace and SpaceToDepth, each of which undoes the other.
struct DepthBlocks {
  explicit DepthBlocks(const OpDef& op)
      : to_space(op.type == "DepthToSpace"),
        size(op.Int("blocksize")),
        channels_first(op.String("mode", "DCR") == "CRD") {
    Require(size >= 1, "blocksize is ", size, ", but must be at least 1");
    Require(channels_first || op.String("mode", "DCR") == "DCR",
            "the mode must be DCR or CRD");
  }

  absl::Status Infer(ShapeContext& context) const {
    TensorSpec y{NumberInput(context, 0).type, context.input(0).shape};
    RequireInput(y.rank() == 4, context, 0, "be [N, C, H, W]");
    for (size_t axis = 1; axis < 4; ++axis) {
      const Expr factor = axis == 1 ? Expr(size) * size : size;
      const Expr before = y.shape[axis];
      const bool shrinks = (axis == 1) == to_space;
      y.shape[axis] =
          shrinks ? Expr::FloorDiv(before, factor) : before * factor;
      RequireInput(
          !shrinks || MayEqual(y.shape[axis] * factor, before), context, 0,
          Cat("have a multiple of ", factor.ToString(), " along axis ", axis));
    }
    return Outputs(context, {y});
  }

  absl::Status Run(RunContext& run) const {
    const Tensor& x = run.input(0);
    Tensor& y = run.output(0);
    const Shape& deep = (to_space ? x : y).shape();
    const int64_t channels = deep[1] / size / size;
    const int64_t area = deep[2] * deep[3];
    const int64_t column = channels_first ? area : channels * area;
    const Shape shape = {deep[0], channels, deep[2], size, deep[3], size};
    const StridedBlock in_depth{{deep[1] * area,
                                 channels_first ? size * size * area : area,
                                 deep[3], size * column, 1, column}};
    const StridedBlock in_space = DenseBlock(shape);
    return run.backend().CopyStrided(shape, x, to_space ? in_depth : in_space,
                                     y, to_space ? in_space : in_depth);
  }

  bool to_space;
  int64_t size;
  bool channels_first;
};

OperatorSchema DepthSchema(std::string type, const char* inverse) {
  return {.type = std::move(type),
          .attributes = {"blocksize", "mode"},
          .shape =
              [](ShapeContext& context) {
                return DepthBlocks(context.op).Infer(context);
              },
          .gradient =
              [inverse](GradientContext& g) {
                GiveGradient(g, 0, inverse, {g.OutputGradient(0)},
                             g.op().attributes);
                return absl::OkStatus();
              },
          .kernel = [](const KernelSetup& setup) -> Kernel {
            return [blocks = DepthBlocks(setup.op)](RunContext& run) {
              return blocks.Run(run);
            };
          }};
}

}  // namespace

Schemas LayoutOperators() {
  return {
      {.type = "Identity",
       .accepts_ragged = true,
       .shape =
           [](ShapeContext& context) {
             context.is_view = true;
             return Outputs(context, {context.input(0)});
           },
       .gradient = ReshapeBack,
       .kernel = Plain([](RunContext& run) {
         run.SetOutput(0, run.input(0));
         return absl::OkStatus();
       })},
      {.type = "StopGradient",
       .shape =
           [](ShapeContext& context) {
             context.is_view = true;
             return Outputs(context, {context.input(0)});
           },
       .gradient = NoGradient(),
       .kernel = Plain([](RunContext& run) {
         run.SetOutput(0, run.input(0));
         return absl::OkStatus();
       })},
      {.type = "Reshape",
       .inputs = {2},
       .attributes = {"allowzero"},
       .value_inputs = {1},
       .shape = ReshapeShape,
       .gradient = ReshapeBack,
       .kernel = Plain(RunReshape)},
      {.type = "Squeeze",
       .inputs = {1, 2},
       .value_inputs = {1},
       .shape = SqueezeShape,
       .gradient = ReshapeBack,
       .kernel = Plain(RunReshape)},
      {.type = "Unsqueeze",
       .inputs = {2},
       .value_inputs = {1},
       .shape = UnsqueezeShape,
       .gradient = ReshapeBack,
       .kernel = Plain(RunReshape)},
      {.type = "ReshapeLike",
       .inputs = {2},
       .shape_inputs = {1},
       .shape =
           [](ShapeContext& context) {
             return Reshaped(context, context.input(1).shape);
           },
       .gradient = ReshapeBack,
       .kernel = Plain(RunReshape)},
      {.type = "Flatten",
       .attributes = {"axis"},
       .shape = FlattenShape,
       .gradient = ReshapeBack,
       .kernel = Plain(RunReshape)},
      {.type = "Transpose",
       .attributes = {"perm"},
       .shape = TransposeShape,
       .gradient = TransposeGradient,
       .kernel = TransposeKernel},
      DepthSchema("DepthToSpace", "SpaceToDepth"),
      DepthSchema("SpaceToDepth", "DepthToSpace"),
  };
}

}  // namespace stoker::internal
