// Pooling over one, two or three axes. A gradient operator maps (dy, x) to dx.

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/window.h"

namespace stoker::internal {
namespace {

absl::Status PoolShape(ShapeContext& context) {
  const TensorSpec& x = FloatInput(context, 0);
  RequireInput(x.rank() >= 3 && x.rank() <= 5, context, 0,
               "be [N, C, H, W], [N, C, W] or [N, C, D, H, W]");
  const WindowSettings window(context.op);
  const std::vector<int64_t>& sizes = window.kernel_shape();
  return Outputs(context,
                 {Floats(window.OutputShape(
                     context, 0, {sizes.begin(), sizes.end()}, x.shape[1]))});
}

Expr WindowElements(const OpDef& op, const TensorSpec& y) {
  Expr count = y.num_elements();
  for (const int64_t size : op.Ints("kernel_shape")) count = count * size;
  return count;
}

// The kernel of the pooling operators and their gradient operators. A volume is
// pooled plane by plane, and then along its depth. LpPoolGradient is only the
// gradient of the windows' sums; LpPool's gradient rule adds the rest.
class Pooling {
 public:
  explicit Pooling(const OpDef& op)
      : window_(op),
        backward_(FirstInput(op) == 1),
        relu_(HasFusedRelu(op)),
        order_(op.type.starts_with("LpPool") ? NormOrder(op) : 0) {
    if (op.type.starts_with("MaxPool")) {
      mode_ = PoolMode::kMax;
    } else if (order_ > 0 || op.Int("count_include_pad", 0) != 0) {
      mode_ = PoolMode::kAverageWithPadding;
    }
  }

  absl::Status operator()(RunContext& run) const {
    const Temporaries t(run.backend());
    Tensor& out = run.output(0);
    if (backward_) {
      Backward(t, run.input(1), run.input(0), out);
    } else if (order_ == 0) {
      Forward(t, run.input(0), out);
    } else {
      const Tensor p = t.Filled(static_cast<double>(order_), out.type());
      Forward(t, t.Map(MapOp::kPow, t.Map(MapOp::kAbs, run.input(0)), p), out);
    }
    if (order_ == 0) return absl::OkStatus();
    float area = 1;
    for (const int64_t size : window_.kernel_shape())
      area *= static_cast<float>(size);
    STOKER_RETURN_IF_ERROR(run.backend().Map({.a = &out, .alpha = area}, out));
    if (backward_) return absl::OkStatus();
    const Tensor root = t.Filled(1 / static_cast<double>(order_), out.type());
    return run.backend().Map({MapOp::kPow, &out, &root}, out);
  }

 private:
  PoolArgs ArgsFor(const Tensor& images, Window window) const {
    // LpPool gets its sums from averages, so every window must have the full
    // divisor, including one that ceil_mode has added.
    for (WindowAxis& axis : window)
      axis.pad_end += order_ > 0 ? axis.stride : 0;
    return {images, window, mode_};
  }
  Window AcrossPlanes(const Tensor& x) const {
    return window_.Resolve(x.shape(), window_.kernel_shape());
  }
  Window AlongDepth(const Tensor& x) const {
    return {window_.Resolve(x.shape(), window_.kernel_shape(), 0),
            WindowAxis()};
  }
  // Views a volume as an image in which each plane is one row.
  static Tensor AsStacks(const Tensor& x) {
    return View(x, {x.dim(0), x.dim(1), x.dim(2), x.dim(3) * x.dim(4)});
  }

  // Pools the last two axes of x to the sizes that they have in y.
  Tensor PooledPlanes(const Temporaries& t, const Tensor& x,
                      const Tensor& y) const {
    Shape shape = y.shape();
    shape[2] = x.dim(2);
    Tensor planes = t.New(x.type(), shape);
    Tensor images = AsImages(planes);
    ThrowIfError(
        t.backend().Pool(ArgsFor(AsImages(x), AcrossPlanes(x)), images));
    return planes;
  }

  void Forward(const Temporaries& t, const Tensor& x, const Tensor& y) const {
    const bool volume = x.rank() == 5;
    Tensor out = volume ? AsStacks(y) : AsImages(y);
    const Tensor in = volume ? AsStacks(PooledPlanes(t, x, y)) : AsImages(x);
    ThrowIfError(t.backend().Pool(
        ArgsFor(in, volume ? AlongDepth(x) : AcrossPlanes(x)), out));
  }

  void Backward(const Temporaries& t, const Tensor& x, Tensor dy,
                const Tensor& dx) const {
    if (x.rank() == 5) {
      const Tensor planes = PooledPlanes(t, x, dy);
      Tensor grad = t.New(x.type(), AsStacks(planes).shape());
      ThrowIfError(t.backend().PoolGradient(
          ArgsFor(AsStacks(planes), AlongDepth(x)), AsStacks(dy), false, grad));
      dy = View(grad, planes.shape());
    }
    Tensor out = AsImages(dx);
    ThrowIfError(t.backend().PoolGradient(ArgsFor(AsImages(x), AcrossPlanes(x)),
                                          AsImages(dy), relu_, out));
  }

  WindowSettings window_;
  PoolMode mode_ = PoolMode::kAverage;
  bool backward_;
  bool relu_;
  int64_t order_;  // LpPool's p, and 0 for the others.
};

absl::Status LpPoolGradient(GradientContext& g) {
  const OpDef& op = g.op();
  return GiveNormGradient(g, NormOrder(op), [&](const std::string& grad) {
    return g.Apply("LpPoolGradient", {grad, op.inputs[0]}, op.attributes);
  });
}

void AddPool(Schemas& schemas, const std::string& type,
             const std::string& own_attribute, int64_t flops,
             GradientRule gradient) {
  const OperatorSchema pool{
      .type = type,
      .attributes =
          WindowSettings::AttributesWith({"ceil_mode", own_attribute}),
      .shape = PoolShape,
      .cost =
          [flops](const ShapeContext& context) {
            return OperatorCost{WindowElements(context.op, context.output(0)) *
                                flops};
          },
      .gradient = std::move(gradient),
      .kernel = [](const KernelSetup& setup) -> Kernel {
        return Pooling(setup.op);
      }};
  OperatorSchema backward = GradientSchemaOf(pool);
  backward.shape_inputs.clear();  // Backend::PoolGradient reads x's values.
  backward.attributes.emplace_back("activation");
  backward.cost = [](const ShapeContext& context) {
    return OperatorCost{WindowElements(context.op, context.input(0))};
  };
  schemas.insert(schemas.end(), {pool, backward});
}

}  // namespace

Schemas PoolOperators() {
  Schemas schemas;
  AddPool(schemas, "MaxPool", "storage_order", 1, AddGradientOperator);
  AddPool(schemas, "AveragePool", "count_include_pad", 1, AddGradientOperator);
  AddPool(schemas, "LpPool", "p", 3, LpPoolGradient);
  return schemas;
}

}  // namespace stoker::internal
