// The schemas of RNN, GRU and LSTM, and of their gradients.

#include <algorithm>
#include <utility>

#include "nets/ops/recurrent_cell.h"
#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

RecurrentActivation ActivationNamed(const std::string& name) {
  if (name == "Sigmoid") return {MapOp::kSigmoid, MapOp::kSigmoidGradient, 4};
  if (name == "Tanh") return {MapOp::kTanh, MapOp::kTanhGradient, 6};
  Require(name == "Relu", "the activation ", Quoted(name),
          " is not supported, only Sigmoid, Tanh and Relu");
  return {MapOp::kRelu, MapOp::kReluGradient, 1};
}

// Returns the names of the activations for one direction.
std::vector<std::string> ActivationNames(const OpDef& op,
                                         std::vector<std::string> defaults,
                                         size_t directions) {
  std::vector<std::string> names = op.Strings("activations");
  if (names.empty()) return defaults;
  const size_t count = defaults.size();
  // ONNX's default for an RNN lists two, whatever its direction.
  Require(names.size() == count * directions || names.size() == count * 2,
          "it lists ", names.size(), " activations, but needs ",
          count * directions);
  Require(directions == 1 || std::equal(names.begin(), names.begin() + count,
                                        names.begin() + count),
          "the two directions must have the same activations");
  names.resize(count);
  return names;
}

// Checks the inputs that an operator and its gradient share.
struct RecurrentSizes {
  explicit RecurrentSizes(const ShapeContext& context) : settings(context.op) {
    using In = RecurrentInput;
    for (const size_t i : {In::kX, In::kW, In::kR}) {
      RequireInput(FloatInput(context, i).rank() == 3, context, i,
                   "have three axes");
    }
    const SymbolicShape& x = context.input(In::kX).shape;
    steps = x[settings.batch_first ? 1 : 0];
    batch = x[settings.batch_first ? 0 : 1];
    features = context.input(In::kW).shape[2];
    units = context.op.Has("hidden_size") ? Expr(context.op.Int("hidden_size"))
                                          : context.input(In::kR).shape[2];
    Require(MayBePositive(units), "the hidden size is ", units.ToString(),
            ", but must be at least 1");
    const Expr directions = settings.directions;
    const Expr width = settings.gates * units;
    RequireShape(context, In::kW, {directions, width, x[2]});
    RequireShape(context, In::kR, {directions, width, units});
    RequireShape(context, In::kBias, {directions, 2 * width});
    RequireShape(context, In::kPeepholes, {directions, 3 * units});
    RequireShape(context, In::kInitial, State().shape);
    RequireShape(context, In::kInitial + 1, State().shape);
    if (!context.has_input(In::kLengths)) return;
    RequireShape(context, In::kLengths, {batch},
                 TypedInput(context, In::kLengths, TypeKind::kIntegers).type);
  }

  TensorSpec Y() const {
    return settings.batch_first
               ? Floats({batch, steps, settings.directions, units})
               : Floats({steps, settings.directions, batch, units});
  }
  TensorSpec State() const {
    return settings.batch_first ? Floats({batch, settings.directions, units})
                                : Floats({settings.directions, batch, units});
  }
  TensorSpec Tape() const {
    return Floats({steps * settings.record_slots() + settings.states,
                   settings.directions, batch, units});
  }
  TensorSpec Scratch(const ShapeContext& context) const {
    const Expr masked =
        context.has_input(RecurrentInput::kLengths) ? features : 0;
    return Floats(
        {steps * batch, settings.directions * settings.gates * units + masked});
  }

  // The FLOPs of multiplying by W or R, which have `inner` columns.
  Expr Product(const Expr& inner) const {
    return 2 * Y().num_elements() * settings.gates * inner;
  }
  // The FLOPs outside the matrix products. A gate's two products share one sum,
  // and its two biases are added up beforehand.
  Expr Elementwise(const ShapeContext& context) const {
    const bool bias = context.has_input(RecurrentInput::kBias);
    const auto& [f, g, h] = settings.activations;
    int64_t flops = settings.gates * ((bias ? 1 : 0) + (settings.clip ? 2 : 0));
    if (settings.kind == RecurrentSettings::kRnn) {
      flops += f.flops;
    } else if (settings.kind == RecurrentSettings::kGru) {
      flops += 2 * f.flops + g.flops + 4;
      if (settings.linear_before_reset) flops += bias ? 2 : 1;
    } else {
      flops += 3 * f.flops + g.flops + h.flops + 4;
      if (settings.input_forget) flops += 1;
      if (context.has_input(RecurrentInput::kPeepholes)) flops += 6;
    }
    return Y().num_elements() * flops;
  }

  RecurrentSettings settings;
  Expr steps, batch, features, units;
};

absl::Status RecurrentShape(ShapeContext& context) {
  const RecurrentSizes sizes(context);
  context.outputs.assign(1 + sizes.settings.states, sizes.State());
  context.outputs[0] = sizes.Y();
  context.outputs.emplace_back(sizes.Tape());
  context.outputs.emplace_back(sizes.Scratch(context));
  return absl::OkStatus();
}

OperatorCost RecurrentCost(const ShapeContext& context) {
  const RecurrentSizes sizes(context);
  const Expr products = sizes.Product(sizes.features + sizes.units);
  return {products + sizes.Elementwise(context), products};
}

absl::Status AddRecurrentGradient(GradientContext& g) {
  const RecurrentSettings settings(g.op());
  OpDef op{g.op().type + "Gradient", g.op().inputs, {}, g.op().attributes};
  op.inputs.resize(RecurrentInput::kTape);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    op.outputs.push_back(i != RecurrentInput::kLengths ? g.InputGradient(i)
                                                       : "");
  }
  op.inputs.push_back(g.RequestOutput(settings.tape_output()));
  for (size_t i = 0; i < settings.tape_output(); ++i) {
    op.inputs.push_back(g.OutputGradient(i));
  }
  // The scratch memory of both passes is made of blobs, so that it shares the
  // net's arena and counts in its cost.
  g.RequestOutput(settings.scratch_output());
  op.outputs.push_back(std::ranges::max(op.outputs) + ".scratch");
  g.Add(std::move(op));
  return absl::OkStatus();
}

absl::Status RecurrentGradientShape(ShapeContext& context) {
  using In = RecurrentInput;
  const RecurrentSizes sizes(context);
  Require(context.has_input(In::kTape), "it needs the forward pass's tape");
  RequireShape(context, In::kTape, sizes.Tape().shape);
  for (size_t i = In::kOutputGradients; i < In::kEnd; ++i) {
    RequireShape(context, i,
                 (i == In::kOutputGradients ? sizes.Y() : sizes.State()).shape);
  }
  for (size_t i = 0; i < In::kTape; ++i) {
    const bool used =
        i != In::kLengths && context.has_input(i) &&
        (sizes.settings.kind == RecurrentSettings::kLstm || i <= In::kInitial);
    Require(used || CountOutputs(context.op, i, i + 1) == 0, "input ", i,
            " has no gradient");
    context.outputs.push_back(used ? context.inputs[i] : std::nullopt);
  }
  context.outputs.emplace_back(sizes.Scratch(context));
  return absl::OkStatus();
}

OperatorCost RecurrentGradientCost(const ShapeContext& context) {
  using In = RecurrentInput;
  const RecurrentSizes sizes(context);
  const Expr products = sizes.Product(
      sizes.features * CountOutputs(context.op, In::kX, In::kW + 1) +
      sizes.units * (1 + CountOutputs(context.op, In::kR, In::kR + 1)));
  return {products + sizes.Elementwise(context), products};
}

std::function<absl::StatusOr<Kernel>(const KernelSetup&)> RecurrentKernel(
    void (*body)(const RecurrentSettings&, RunContext&)) {
  return [body](const KernelSetup& setup) -> Kernel {
    return [body, settings = RecurrentSettings(setup.op)](RunContext& run) {
      body(settings, run);
      return absl::OkStatus();
    };
  };
}

void AddRecurrent(Schemas& schemas, const std::string& type,
                  std::vector<std::string> attributes) {
  using In = RecurrentInput;
  const bool lstm = type == "LSTM";
  // No supported activation takes an alpha or a beta.
  attributes.insert(attributes.end(),
                    {"activation_alpha", "activation_beta", "activations",
                     "clip", "direction", "hidden_size", "layout"});
  schemas.push_back(
      {.type = type,
       .inputs = {3, lstm ? In::kPeepholes + 1 : In::kInitial + 1},
       .outputs = {0, lstm ? 5U : 4U},
       .attributes = attributes,
       .shape = RecurrentShape,
       .cost = RecurrentCost,
       .gradient = AddRecurrentGradient,
       .kernel = RecurrentKernel(RunRecurrent)});
  schemas.push_back(
      {.type = type + "Gradient",
       .inputs = {3, In::kEnd},
       .outputs = {0, RecurrentSettings::kGradientScratchOutput + 1},
       .attributes = attributes,
       .shape_inputs = {In::kBias, In::kInitial, In::kInitial + 1},
       .shape = RecurrentGradientShape,
       .cost = RecurrentGradientCost,
       .kernel = RecurrentKernel(RunRecurrentGradient)});
}

}  // namespace

RecurrentSettings::RecurrentSettings(const OpDef& op)
    : linear_before_reset(op.Int("linear_before_reset", 0) != 0),
      input_forget(op.Int("input_forget", 0) != 0) {
  std::vector<std::string> names = {"Tanh"};
  if (op.type.starts_with("GRU")) {
    kind = kGru;
    gates = 3;
    names = {"Sigmoid", "Tanh"};
  } else if (op.type.starts_with("LSTM")) {
    kind = kLstm;
    gates = 4;
    states = 2;
    names = {"Sigmoid", "Tanh", "Tanh"};
  }
  const std::string direction = op.String("direction", "forward");
  reverse = direction == "reverse";
  directions = direction == "bidirectional" ? 2 : 1;
  Require(reverse || directions == 2 || direction == "forward",
          "the direction is ", Quoted(direction),
          ", but must be forward, reverse or bidirectional");
  const int64_t layout = op.Int("layout", 0);
  Require(layout == 0 || layout == 1, "the layout is ", layout,
          ", but must be 0 or 1");
  batch_first = layout == 1;
  if (op.Has("clip")) {
    const double limit = op.Float("clip");
    Require(limit > 0, "clip is ", limit, ", but must be positive");
    clip = static_cast<float>(limit);
  }
  names = ActivationNames(op, std::move(names), directions);
  std::ranges::transform(names, activations.begin(), ActivationNamed);
}

Schemas RecurrentOperators() {
  Schemas schemas;
  AddRecurrent(schemas, "RNN", {});
  AddRecurrent(schemas, "GRU", {"linear_before_reset"});
  AddRecurrent(schemas, "LSTM", {"input_forget"});
  return schemas;
}

}  // namespace stoker::internal
