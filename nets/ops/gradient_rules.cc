#include "nets/ops/gradient_rules.h"

#include <utility>

#include "nets/ops/rules.h"

namespace stoker::internal {

absl::Status NoGradient::operator()(GradientContext& context) const {
  for (size_t i = 0; i < context.op().outputs.size(); ++i) {
    context.OutputGradient(i);
  }
  return absl::OkStatus();
}

bool StopsGradients(const OperatorSchema& schema) {
  return schema.gradient.target<NoGradient>() != nullptr;
}

void GiveGradient(GradientContext& context, size_t input, std::string type,
                  std::vector<std::string> inputs, Attributes attributes) {
  if (!context.Wants(input)) return;
  context.Add({std::move(type),
               std::move(inputs),
               {context.InputGradient(input)},
               std::move(attributes)});
}

void GiveSummed(GradientContext& context, size_t input,
                const std::string& grad) {
  if (!context.Wants(input)) return;
  GiveGradient(context, input, "SumLike", {grad, context.op().inputs[input]});
}

std::string ScalarLike(GradientContext& context, double value,
                       const std::string& like) {
  const std::string scalar = context.Apply(
      "Constant", {}, {{"value", Tensor::FromValues<double>({}, {value})}});
  return context.Apply("CastLike", {scalar, like});
}

std::string EqualMask(GradientContext& context, const std::string& a,
                      const std::string& b) {
  return context.Apply("CastLike", {context.Apply("Equal", {a, b}), a});
}

std::string ZeroMask(GradientContext& context, const std::string& blob) {
  return EqualMask(context, blob, ScalarLike(context, 0, blob));
}

std::string ZerosLike(GradientContext& context, const std::string& like) {
  return context.Apply("CastLike",
                       {context.Apply("ConstantFill", {like}), like});
}

std::string GradientBeforeRelu(GradientContext& context) {
  std::string dy = context.OutputGradient(0);
  if (!HasFusedRelu(context.op())) return dy;
  return context.Apply("ReluGradient", {dy, context.op().outputs[0]});
}

absl::Status GiveNormGradient(
    GradientContext& context, int64_t p,
    const std::function<std::string(const std::string&)>& spread) {
  GradientContext& g = context;
  std::string grad = g.OutputGradient(0);
  std::string x = g.op().inputs[0];
  if (p == 1) {
    x = g.Apply("Sign", {x});
  } else {
    // Where y is 0, so is x, and any divisor will do.
    const std::string& y = g.op().outputs[0];
    std::string divisor = g.Apply("Add", {y, ZeroMask(g, y)});
    if (p != 2) {
      const std::string power = ScalarLike(g, static_cast<double>(p - 1), x);
      const std::string size = g.Apply("Pow", {g.Apply("Abs", {x}), power});
      x = g.Apply("Mul", {g.Apply("Sign", {x}), size});
      divisor = g.Apply("Pow", {divisor, power});
    }
    grad = g.Apply("Div", {grad, divisor});
  }
  GiveGradient(g, 0, "Mul", {x, spread(grad)});
  return absl::OkStatus();
}

absl::Status AddGradientOperator(GradientContext& context) {
  const OpDef& op = context.op();
  std::vector<std::string> inputs = op.inputs;
  inputs.insert(inputs.begin(), context.OutputGradient(0));
  GiveGradient(context, 0, op.type + "Gradient", std::move(inputs),
               op.attributes);
  return absl::OkStatus();
}

OperatorSchema GradientSchemaOf(const OperatorSchema& schema) {
  OperatorSchema backward{
      .type = schema.type + "Gradient",
      .inputs = {schema.inputs.min + 1, schema.inputs.max + 1},
      .attributes = schema.attributes,
      .value_inputs = schema.value_inputs,
      .shape_inputs = {1},
      .kernel = schema.kernel};
  for (size_t& index : backward.value_inputs) ++index;
  backward.shape = [type = schema.type,
                    rule = schema.shape](ShapeContext& context) {
    OpDef op = context.op;
    op.type = type;
    op.inputs.erase(op.inputs.begin());
    ShapeContext forward{op,
                         {context.inputs.begin() + 1, context.inputs.end()}};
    STOKER_RETURN_IF_ERROR(rule(forward));
    const TensorSpec& x = context.input(1);
    if (!forward.outputs.empty()) {
      RequireShape(context, 0, forward.output(0).shape, x.type);
    }
    return Outputs(context, {{x.type, x.shape}});
  };
  return backward;
}

OperatorSchema Float32GradientSchemaOf(const OperatorSchema& schema) {
  OperatorSchema backward = GradientSchemaOf(schema);
  backward.shape = [rule = backward.shape](ShapeContext& context) {
    FloatInput(context, 0);
    return rule(context);
  };
  return backward;
}

size_t FirstInput(const OpDef& op) {
  return op.type.ends_with("Gradient") ? 1 : 0;
}

}  // namespace stoker::internal
