// Activations, and the other functions of one number.

#include "nets/ops/elementwise.h"

namespace stoker::internal {
namespace {

// The gradient rule of a function whose gradient is the operator `type` applied
// to (dy, y).
GradientRule FromOutput(const char* type) {
  return [type](GradientContext& g) {
    GiveGradient(g, 0, type, {g.OutputGradient(0), g.op().outputs[0]});
    return absl::OkStatus();
  };
}

absl::Status NegGradient(GradientContext& g) {
  GiveGradient(g, 0, "Neg", {g.OutputGradient(0)});
  return absl::OkStatus();
}

absl::Status SqrtGradient(GradientContext& g) {
  const std::string& y = g.op().outputs[0];
  GiveGradient(g, 0, "Div", {g.OutputGradient(0), g.Apply("Add", {y, y})});
  return absl::OkStatus();
}

// The attribute that sets alpha or beta, if there is one, and the default
// value.
struct FunctionSetting {
  const char* attribute = nullptr;
  double fallback = 0;
};

// A function whose derivative the Backend knows.
struct SmoothFunction {
  const char* type;
  MapOp op;
  int64_t flops = 1;
  FunctionSetting alpha = {nullptr, 1};
  FunctionSetting beta = {nullptr, 1};
};

// A function that ONNX defines by a formula costs the FLOPs of that formula.
constexpr SmoothFunction kSmoothFunctions[] = {
    {"Abs", MapOp::kAbs},
    {"Log", MapOp::kLog},
    {"Reciprocal", MapOp::kReciprocal},
    {"Erf", MapOp::kErf},
    {"Sin", MapOp::kSin},
    {"Cos", MapOp::kCos},
    {"Tan", MapOp::kTan},
    {"Asin", MapOp::kAsin},
    {"Acos", MapOp::kAcos},
    {"Atan", MapOp::kAtan},
    {"Sinh", MapOp::kSinh},
    {"Cosh", MapOp::kCosh},
    {"Asinh", MapOp::kAsinh},
    {"Acosh", MapOp::kAcosh},
    {"Atanh", MapOp::kAtanh},
    {"Gelu", MapOp::kGelu, 5},
    {"Softplus", MapOp::kSoftplus, 3},
    {"Softsign", MapOp::kSoftsign, 3},
    {"Mish", MapOp::kMish, 10},
    {"Elu", MapOp::kElu, 4, {"alpha", 1}},
    {"Selu",
     MapOp::kElu,
     5,
     {"alpha", 1.6732632423543772},
     {"gamma", 1.0507009873554805}},
    {"Celu", MapOp::kCelu, 5, {"alpha", 1}},
    {"LeakyRelu", MapOp::kLeakyRelu, 2, {"alpha", 0.01}},
    {"ThresholdedRelu", MapOp::kThresholdedRelu, 1, {"alpha", 1}},
    {"HardSigmoid", MapOp::kHardSigmoid, 4, {"alpha", 0.2}, {"beta", 0.5}},
    {"HardSwish", MapOp::kHardSwish, 5},
    {"Shrink", MapOp::kShrink, 3, {"lambd", 0.5}, {"bias", 0}},
};

MapArgs ReadFunction(const SmoothFunction& function, const OpDef& op) {
  const auto read = [&](const FunctionSetting& setting) {
    return static_cast<float>(
        setting.attribute != nullptr
            ? op.Float(setting.attribute, setting.fallback)
            : setting.fallback);
  };
  const std::string approximate = op.String("approximate", "none");
  Require(approximate == "none" || approximate == "tanh", "approximate is ",
          Quoted(approximate), ", but must be none or tanh");
  return {.op = approximate == "tanh" ? MapOp::kGeluTanh : function.op,
          .alpha = read(function.alpha),
          .beta = read(function.beta),
          .gradient = FirstInput(op) == 1};
}

// Adds the function's schema, and that of its gradient operator (dy, x) -> dx.
void AddSmoothFunction(Schemas& schemas, const SmoothFunction& function) {
  const TypeKind kind =
      function.op == MapOp::kAbs ? TypeKind::kArithmetic : TypeKind::kFloats;
  for (OperatorSchema schema :
       {MapSchema(function.type, function.op, {1, kind}, function.flops,
                  AddGradientOperator),
        MapSchema(Cat(function.type, "Gradient"), function.op, {2},
                  function.flops + 1)}) {
    for (const FunctionSetting& setting : {function.alpha, function.beta}) {
      if (setting.attribute == nullptr) continue;
      schema.attributes.emplace_back(setting.attribute);
    }
    if (function.op == MapOp::kGelu) schema.attributes = {"approximate"};
    schema.kernel = [&function](const KernelSetup& setup) {
      return MapKernel(ReadFunction(function, setup.op));
    };
    schemas.push_back(std::move(schema));
  }
}

}  // namespace

Schemas FunctionOperators() {
  using enum MapOp;
  constexpr MapSignature kOfNumber{1, TypeKind::kArithmetic};
  Schemas schemas = {
      MapSchema("Relu", kRelu, kOfNumber, 1, FromOutput("ReluGradient")),
      MapSchema("Tanh", kTanh, {}, 6, FromOutput("TanhGradient")),
      MapSchema("Sigmoid", kSigmoid, {}, 4, FromOutput("SigmoidGradient")),
      MapSchema("ReluGradient", kReluGradient, {2}, 1),
      MapSchema("TanhGradient", kTanhGradient, {2}, 3),
      MapSchema("SigmoidGradient", kSigmoidGradient, {2}, 3),
      MapSchema("Neg", kNeg, kOfNumber, 1, NegGradient),
      MapSchema("Exp", kExp, {}, 1, FromOutput("Mul")),
      MapSchema("Sqrt", kSqrt, {}, 1, SqrtGradient),
      MapSchema("Sign", kSign, kOfNumber, 1, NoGradient()),
      MapSchema("Floor", kFloor, {}, 1, NoGradient()),
      MapSchema("Ceil", kCeil, {}, 1, NoGradient()),
      MapSchema("Round", kRound, {}, 1, NoGradient()),
  };
  for (const SmoothFunction& function : kSmoothFunctions) {
    AddSmoothFunction(schemas, function);
  }
  return schemas;
}

}  // namespace stoker::internal
