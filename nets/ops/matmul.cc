// Gemm and MatMul.

#include <algorithm>

#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

void RequireInnerSizes(const ShapeContext& context, size_t a,
                       const Expr& a_size, const Expr& b_size) {
  Require(MayEqual(a_size, b_size), InputText(context, a), " and ",
          InputText(context, a + 1), ", but the inner sizes ",
          a_size.ToString(), " and ", b_size.ToString(), " must be equal");
}

struct GemmSettings {
  explicit GemmSettings(const OpDef& op)
      : transpose_a(op.Int("transA", 0) != 0),
        transpose_b(op.Int("transB", 0) != 0),
        alpha(static_cast<float>(op.Float("alpha", 1))),
        beta(static_cast<float>(op.Float("beta", 1))),
        relu(HasFusedRelu(op)) {}

  bool transpose_a, transpose_b;
  float alpha, beta;
  bool relu;
};

absl::Status GemmShape(ShapeContext& context) {
  const GemmSettings gemm(context.op);
  for (size_t i = 0; i < 2; ++i) {
    RequireInput(FloatInput(context, i).rank() == 2, context, i, "be a matrix");
  }
  SymbolicShape a = context.input(0).shape;
  SymbolicShape b = context.input(1).shape;
  if (gemm.transpose_a) std::swap(a[0], a[1]);
  if (gemm.transpose_b) std::swap(b[0], b[1]);
  RequireInnerSizes(context, 0, a[1], b[0]);
  const TensorSpec y = Floats({a[0], b[1]});
  if (context.has_input(2)) {
    RequireInput(BroadcastsTo(FloatInput(context, 2).shape, y.shape), context,
                 2, "broadcast to " + y.Describe());
  }
  return Outputs(context, {y});
}

OperatorCost GemmCost(const ShapeContext& context) {
  const GemmSettings gemm(context.op);
  const Expr outputs = context.output(0).num_elements();
  const Expr product =
      2 * outputs * context.input(0).shape[gemm.transpose_a ? 0 : 1];
  const int extras = (context.has_input(2) ? 1 : 0) + (gemm.relu ? 1 : 0);
  return {product + outputs * extras, product};
}

absl::Status GemmGradient(GradientContext& g) {
  const GemmSettings gemm(g.op());
  const std::vector<std::string>& inputs = g.op().inputs;
  const std::string dy = GradientBeforeRelu(g);
  // Writes left * right, or its transpose, as the gradient of an input.
  const auto multiply = [&](size_t input, bool transposed, std::string left,
                            bool flip_left, std::string right,
                            bool flip_right) {
    if (!g.Wants(input)) return;
    if (transposed) {
      std::swap(left, right);
      flip_right = !std::exchange(flip_left, !flip_right);
    }
    g.Add({"Gemm",
           {left, right},
           {g.InputGradient(input)},
           {{"transA", flip_left ? 1 : 0},
            {"transB", flip_right ? 1 : 0},
            {"alpha", static_cast<double>(gemm.alpha)}}});
  };
  // The gradients of the bias and the weights come first, so that their
  // allreduce can start early.
  if (g.Wants(2)) {
    const std::string grad =
        gemm.beta == 1 ? dy
                       : g.Apply("Rescale", {dy},
                                 {{"scale", static_cast<double>(gemm.beta)}});
    g.Add({"SumLike", {grad, inputs[2]}, {g.InputGradient(2)}});
  }
  multiply(1, gemm.transpose_b, inputs[0], !gemm.transpose_a, dy, false);
  multiply(0, gemm.transpose_a, dy, false, inputs[1], !gemm.transpose_b);
  return absl::OkStatus();
}

Kernel GemmKernel(const KernelSetup& setup) {
  return [gemm = GemmSettings(setup.op)](RunContext& run) {
    Tensor& y = run.output(0);
    MatMulArgs args{run.input(0), run.input(1), gemm.transpose_a,
                    gemm.transpose_b, gemm.alpha};
    args.relu = gemm.relu;
    // As in BLAS, c is not read if beta is 0, so a NaN in it has no effect.
    if (const Tensor* c = run.optional_input(2);
        c != nullptr && gemm.beta != 0) {
      args.accumulate =
          gemm.beta != 1 || WithRank(c->shape(), 2) != Shape{1, y.dim(1)};
      if (args.accumulate) {
        STOKER_RETURN_IF_ERROR(
            run.backend().Map({.a = c, .alpha = gemm.beta}, y));
      } else {
        args.bias = c;
      }
    }
    return run.backend().MatMul(args, y);
  };
}

// Checks inputs `first` and `first` + 1, and returns the shape of their product
// by NumPy's rules.
SymbolicShape ProductShape(const ShapeContext& context, size_t first) {
  for (size_t i = first; i < first + 2; ++i) {
    RequireInput(FloatInput(context, i).rank() > 0, context, i, "have an axis");
  }
  SymbolicShape a = context.input(first).shape;
  SymbolicShape b = context.input(first + 1).shape;
  const auto take_last = [](SymbolicShape& shape) {
    Expr size = shape.back();
    shape.pop_back();
    return size;
  };
  SymbolicShape matrix;
  const Expr inner = take_last(a);
  if (!a.empty()) matrix.push_back(take_last(a));
  if (b.size() > 1) matrix.push_back(take_last(b));
  RequireInnerSizes(context, first, inner, take_last(b));
  std::optional<SymbolicShape> shape = Broadcast(a, b);
  if (!shape.has_value()) {
    throw Error(InvalidArgument(InputText(context, first), " and ",
                                InputText(context, first + 1),
                                ", whose leading axes do not broadcast"));
  }
  shape->insert(shape->end(), matrix.begin(), matrix.end());
  return *shape;
}

// The operands of a MatMul as stacks of matrices.
struct MatrixStacks {
  MatrixStacks(Shape a_shape, Shape b_shape, Shape y_shape)
      : a(std::move(a_shape)), b(std::move(b_shape)), y(std::move(y_shape)) {
    if (b.size() == 1) {
      b.push_back(1);
      y.push_back(1);
    }
    if (b.size() == 2) {
      // One large product is faster than many small ones.
      a = {SizeBetween(a, 0, a.size() - 1), a.back()};
      y = {a[0], b[1]};
    } else if (a.size() == 1) {
      a.insert(a.begin(), 1);
      y.insert(y.end() - 1, 1);
    }
  }

  Shape a, b, y;
};

absl::Status RunMatMul(RunContext& run) {
  const MatrixStacks shapes(run.input(0).shape(), run.input(1).shape(),
                            run.output_shape(0));
  Tensor y = View(run.output(0), shapes.y);
  return run.backend().MatMul(
      {View(run.input(0), shapes.a), View(run.input(1), shapes.b)}, y);
}

// Writes the product in `args` to an operand's `gradient`, summed over the axes
// along which that operand was broadcast.
absl::Status MultiplyInto(Backend& backend, const MatMulArgs& args, Shape stack,
                          Tensor gradient, Tensor& scratch) {
  const Shape kept = WithRank(gradient.shape(), stack.size());
  std::copy(kept.end() - 2, kept.end(), stack.end() - 2);
  if (stack == kept) {
    gradient = View(gradient, kept);
    return backend.MatMul(args, gradient);
  }
  STOKER_RETURN_IF_ERROR(
      scratch.Reallocate(DataType::kFloat32, stack, &backend.pool()));
  STOKER_RETURN_IF_ERROR(backend.MatMul(args, scratch));
  return backend.ReduceSum(scratch, kept, 1, gradient);
}

Kernel MatMulGradientKernel(const KernelSetup& /*setup*/) {
  return [scratch = Tensor()](RunContext& run) mutable {
    const MatrixStacks shapes(run.input(1).shape(), run.input(2).shape(),
                              run.input(0).shape());
    const Tensor dy = View(run.input(0), shapes.y);
    const Tensor a = View(run.input(1), shapes.a);
    const Tensor b = View(run.input(2), shapes.b);
    if (const Tensor* da = run.optional_output(0)) {
      STOKER_RETURN_IF_ERROR(MultiplyInto(run.backend(), {dy, b, false, true},
                                          shapes.y, View(*da, shapes.a),
                                          scratch));
    }
    if (const Tensor* db = run.optional_output(1)) {
      return MultiplyInto(run.backend(), {a, dy, true, false}, shapes.y,
                          View(*db, shapes.b), scratch);
    }
    return absl::OkStatus();
  };
}

}  // namespace

Schemas MatMulOperators() {
  return {
      {.type = "Gemm",
       .inputs = {2, 3},
       .attributes = {"alpha", "beta", "transA", "transB", "activation"},
       .shape = GemmShape,
       .cost = GemmCost,
       .gradient = GemmGradient,
       .kernel = GemmKernel},
      {.type = "MatMul",
       .inputs = {2},
       .shape =
           [](ShapeContext& context) {
             return Outputs(context, {Floats(ProductShape(context, 0))});
           },
       .cost =
           [](const ShapeContext& context) {
             const Expr flops = 2 * context.output(0).num_elements() *
                                context.input(0).shape.back();
             return OperatorCost{flops, flops};
           },
       .gradient =
           [](GradientContext& g) {
             g.Add({"MatMulGradient",
                    {g.OutputGradient(0), g.op().inputs[0], g.op().inputs[1]},
                    {g.InputGradient(0), g.InputGradient(1)}});
             return absl::OkStatus();
           },
       .kernel = Plain(RunMatMul)},
      {.type = "MatMulGradient",
       .inputs = {3},
       .outputs = {0, 2},
       .shape =
           [](ShapeContext& context) {
             RequireShape(context, 0, ProductShape(context, 1));
             return Outputs(context, {context.input(1), context.input(2)});
           },
       .cost =
           [](const ShapeContext& context) {
             const Expr flops = 2 * context.input(0).num_elements() *
                                context.input(1).shape.back() *
                                CountOutputs(context.op, 0, 2);
             return OperatorCost{flops, flops};
           },
       .kernel = MatMulGradientKernel},
  };
}

}  // namespace stoker::internal
