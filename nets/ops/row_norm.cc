// Layer, RMS, instance and group normalisation. Each standardises rows of its
// input, and then scales and shifts the result.

#include <algorithm>

#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

// Translates an operator's attributes into those of Standardize, which define
// its rows.
Attributes RowAttributes(const OpDef& op) {
  if (op.type.starts_with("Standardize")) return op.attributes;
  Attributes rows = {{"epsilon", op.Float("epsilon", 1e-5)},
                     {"center", op.type != "RMSNormalization" ? 1 : 0},
                     {"axis", op.Int("axis", -1)}};
  if (op.type == "InstanceNormalization") rows["axis"] = 2;
  if (op.type == "GroupNormalization") {
    rows["axis"] = 1;
    rows["groups"] = op.Int("num_groups");
  }
  return rows;
}

bool ScalesChannels(const OpDef& op) {
  return op.type == "InstanceNormalization" || op.type == "GroupNormalization";
}

// The rows that an operator normalises. The axes from `axis` on are flattened,
// and split into `groups` rows of equal length.
struct NormRows {
  explicit NormRows(const OpDef& op) {
    const OpDef rows{.attributes = RowAttributes(op)};
    axis = rows.Int("axis", -1);
    groups = rows.Int("groups", 1);
    epsilon = static_cast<float>(rows.Float("epsilon", 1e-5));
    center = rows.Int("center", 1) != 0;
    Require(epsilon >= 0, "epsilon is ", epsilon, ", but must be at least 0");
    Require(groups >= 1, "there cannot be ", groups, " groups");
  }

  // Checks x, and gives the shape of the rows' statistics.
  SymbolicShape StatisticsShape(const ShapeContext& context) const {
    SymbolicShape shape = FloatInput(context, 0).shape;
    const size_t first = AxisIn(axis, static_cast<int>(shape.size()));
    RequireInput(shape[first].number().value_or(0) % groups == 0, context, 0,
                 Cat("have channels for ", groups, " equal groups"));
    std::fill(shape.begin() + first, shape.end(), 1);
    return shape;
  }

  Tensor AsRows(const Tensor& x) const {
    const size_t first = AxisIn(axis, x.rank());
    return View(x, {SizeBetween(x.shape(), 0, first) * groups,
                    SizeFrom(x.shape(), first) / groups});
  }

  absl::Status Standardize(RunContext& run) const {
    const Tensor x = AsRows(run.input(0));
    Tensor y = AsRows(run.output(0));
    Tensor* statistics[] = {run.optional_output(1), run.optional_output(2)};
    if (x.dim(1) > 0) {
      return run.backend().RowNorm({x, epsilon, center}, y, statistics[0],
                                   statistics[1]);
    }
    for (Tensor* statistic : statistics) {
      if (statistic != nullptr)
        STOKER_RETURN_IF_ERROR(run.backend().Fill(0, *statistic));
    }
    return absl::OkStatus();
  }

  int64_t axis, groups;
  float epsilon;
  bool center;
};

// Views a vector with a value for each channel in a shape that broadcasts to
// x's.
Tensor AlongChannels(const Tensor& values, const Tensor& x) {
  Shape shape(x.rank() - 1, 1);
  shape[0] = x.dim(1);
  return View(values, shape);
}

absl::Status RowNormShape(ShapeContext& context) {
  Require(context.op.Int("stash_type", 1) == 1,
          "stash_type must be 1, for float32");
  const TensorSpec statistics =
      Floats(NormRows(context.op).StatisticsShape(context));
  const TensorSpec& x = context.input(0);
  for (size_t i = 1; i < 3; ++i) {
    if (!context.has_input(i)) continue;
    if (ScalesChannels(context.op)) {
      RequireShape(context, i, {x.shape[1]});
    } else {
      RequireInput(BroadcastsTo(FloatInput(context, i).shape, x.shape), context,
                   i, "broadcast to " + x.Describe());
    }
  }
  return Outputs(context, {x, statistics, statistics});
}

Kernel RowNormKernel(const KernelSetup& setup) {
  return [rows = NormRows(setup.op),
          by_channel = ScalesChannels(setup.op)](RunContext& run) {
    STOKER_RETURN_IF_ERROR(rows.Standardize(run));
    Tensor& y = run.output(0);
    const auto factor = [&](size_t index) {
      return by_channel ? AlongChannels(run.input(index), y) : run.input(index);
    };
    const Tensor scale = factor(1);
    if (run.optional_input(2) == nullptr) {
      return run.backend().Map({MapOp::kMul, &y, &scale}, y);
    }
    const Tensor bias = factor(2);
    return run.backend().Map({MapOp::kMulAdd, &y, &scale, &bias}, y);
  };
}

absl::Status RowNormGradient(GradientContext& g) {
  const OpDef& op = g.op();
  const std::string dy = g.OutputGradient(0);
  if (dy.empty()) return absl::OkStatus();
  const std::string& x = op.inputs[0];
  const std::string scale = ScalesChannels(op)
                                ? g.Apply("AlongChannels", {op.inputs[1], x})
                                : op.inputs[1];
  const auto give = [&](size_t input, const std::string& grad) {
    if (!ScalesChannels(op)) return GiveSummed(g, input, grad);
    GiveGradient(g, input, "ReshapeLike",
                 {g.Apply("SumLike", {grad, scale}), op.inputs[input]});
  };
  if (g.Wants(2)) give(2, dy);
  if (g.Wants(1)) {
    give(1,
         g.Apply("Mul", {dy, g.Apply("Standardize", {x}, RowAttributes(op))}));
  }
  if (g.Wants(0)) {
    GiveGradient(g, 0, "StandardizeGradient", {g.Apply("Mul", {dy, scale}), x},
                 RowAttributes(op));
  }
  return absl::OkStatus();
}

// An element takes a sum, a difference, a square, a sum and a product; the
// first two only if the rows are centred. The scale and the bias take 1 each.
OperatorCost RowNormCost(const ShapeContext& context) {
  return PerInput((NormRows(context.op).center ? 5 : 3) +
                  (context.has_input(1) ? 1 : 0) +
                  (context.has_input(2) ? 1 : 0))(context);
}

OperatorSchema RowNormSchema(std::string type, Arity inputs, size_t outputs,
                             std::vector<std::string> attributes) {
  attributes.emplace_back("epsilon");
  return {.type = std::move(type),
          .inputs = inputs,
          .outputs = {1, outputs},
          .attributes = std::move(attributes),
          .shape = RowNormShape,
          .cost = RowNormCost,
          .gradient = RowNormGradient,
          .kernel = RowNormKernel};
}

Kernel StandardizeKernel(const KernelSetup& setup) {
  return [rows = NormRows(setup.op),
          first = FirstInput(setup.op)](RunContext& run) {
    if (first == 0) return rows.Standardize(run);
    Tensor dx = rows.AsRows(run.output(0));
    if (dx.num_elements() == 0) return absl::OkStatus();
    return run.backend().RowNormGradient(
        {rows.AsRows(run.input(1)), rows.epsilon, rows.center},
        rows.AsRows(run.input(0)), dx);
  };
}

// (values, x) -> the values, in a shape that broadcasts along x's channels.
OperatorSchema AlongChannelsSchema() {
  return {.type = "AlongChannels",
          .inputs = {2},
          .shape_inputs = {1},
          .shape =
              [](ShapeContext& context) {
                const TensorSpec& x = context.input(1);
                RequireInput(x.rank() >= 2, context, 1, "be [N, C, ...]");
                RequireShape(context, 0, {x.shape[1]});
                SymbolicShape shape(x.rank() - 1, 1);
                shape[0] = context.input(0).shape[0];
                context.is_view = true;
                return Outputs(context, {Floats(shape)});
              },
          .kernel = Plain([](RunContext& run) {
            run.SetOutput(0, AlongChannels(run.input(0), run.input(1)));
            return absl::OkStatus();
          })};
}

}  // namespace

Schemas RowNormOperators() {
  const OperatorSchema standardize{
      .type = "Standardize",
      .attributes = {"axis", "groups", "epsilon", "center"},
      .shape = RowNormShape,
      .cost = RowNormCost,
      .gradient = AddGradientOperator,
      .kernel = StandardizeKernel};
  OperatorSchema backward = GradientSchemaOf(standardize);
  backward.shape_inputs.clear();  // The gradient depends on x's values.
  backward.cost = PerInput(11);
  return {
      RowNormSchema("LayerNormalization", {2, 3}, 3, {"axis", "stash_type"}),
      RowNormSchema("RMSNormalization", {2}, 1, {"axis", "stash_type"}),
      RowNormSchema("InstanceNormalization", {3}, 1, {}),
      RowNormSchema("GroupNormalization", {3}, 1, {"num_groups", "stash_type"}),
      standardize,
      backward,
      AlongChannelsSchema()};
}

}  // namespace stoker::internal
