// Softmax, losses over classes, and accuracy. The losses and the accuracy
// ignore a batch's padding.

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"

namespace stoker::internal {
namespace {

absl::Status SoftmaxGradient(GradientContext& g) {
  const std::string dy = g.OutputGradient(0);
  const std::string& y = g.op().outputs[0];
  const Attributes along = {{"axes", std::vector{g.op().Int("axis", -1)}}};
  if (g.op().type == "LogSoftmax") {
    const std::string total = g.Apply("ReduceSum", {dy}, along);
    const std::string share = g.Apply("Mul", {g.Apply("Exp", {y}), total});
    g.Add({"Sub", {dy, share}, {g.InputGradient(0)}});
  } else {
    const std::string mean =
        g.Apply("ReduceSum", {g.Apply("Mul", {dy, y})}, along);
    g.Add({"Mul", {y, g.Apply("Sub", {dy, mean})}, {g.InputGradient(0)}});
  }
  return absl::OkStatus();
}

OperatorSchema SoftmaxSchema(std::string type, bool logarithm) {
  return {.type = std::move(type),
          .attributes = {"axis"},
          .shape =
              [](ShapeContext& context) {
                AxisIn(context.op.Int("axis", -1), context.input(0).rank());
                return SameFloatShape(context);
              },
          .cost = PerOutput(3),
          .gradient = SoftmaxGradient,
          .kernel = [logarithm](const KernelSetup& setup) -> Kernel {
            return
                [logarithm, axis = setup.op.Int("axis", -1)](RunContext& run) {
                  const Tensor& x = run.input(0);
                  return run.backend().Softmax(
                      x, static_cast<int>(AxisIn(axis, x.rank())), logarithm,
                      run.output(0));
                };
          }};
}

// The attributes and input checks of an operator whose inputs from `first` on
// are scores, labels and class weights.
class LabelSettings {
 public:
  LabelSettings(const OpDef& op, size_t first) : first_(first) {
    if (op.Has("ignore_index")) ignored_ = op.Int("ignore_index");
    const std::string name = op.String("reduction", "mean");
    Require(name == "mean" || name == "sum" || name == "none",
            "the reduction is ", Quoted(name),
            ", but must be mean, sum or none");
    if (name == "sum") reduction_ = LossReduction::kSum;
    if (name == "none") reduction_ = LossReduction::kNone;
  }

  LossReduction reduction() const { return reduction_; }

  // Checks the inputs, and gives the loss's shape.
  SymbolicShape LossShape(const ShapeContext& context) const {
    SymbolicShape shape = FloatInput(context, first_).shape;
    RequireInput(shape.size() >= 2 && MayBePositive(shape[1]), context, first_,
                 "be [N, classes, ...]");
    RequireShape(context, first_ + 2, {shape[1]});
    shape.erase(shape.begin() + 1);
    const DataType type = context.input(first_ + 1).type;
    RequireInput(IsInteger(type), context, first_ + 1, "hold integers");
    RequireShape(context, first_ + 1, shape, type);
    return reduction_ == LossReduction::kNone ? shape : SymbolicShape();
  }

  LabelArgs Args(const RunContext& run) const {
    const Tensor& scores = run.input(first_);
    return {scores, run.input(first_ + 1), RealSamples(run, scores),
            run.optional_input(first_ + 2), ignored_};
  }

 private:
  size_t first_;
  std::optional<int64_t> ignored_;
  LossReduction reduction_ = LossReduction::kMean;
};

absl::Status LossGradient(GradientContext& g) {
  Require(!g.Wants(2), "there is no gradient for the class weights");
  return AddGradientOperator(g);
}

// The outputs are ONNX's two, the loss and the log-probabilities, and then the
// summed loss.
OperatorSchema LossSchema() {
  return {.type = "SoftmaxCrossEntropyLoss",
          .inputs = {2, 3},
          .outputs = {1, 3},
          .attributes = {"reduction", "ignore_index"},
          .shape =
              [](ShapeContext& context) {
                return Outputs(
                    context,
                    {Floats(LabelSettings(context.op, 0).LossShape(context)),
                     context.input(0), Floats({})});
              },
          .cost = PerInput(3),
          .gradient = LossGradient,
          .kernel = [](const KernelSetup& setup) -> Kernel {
            return [labels = LabelSettings(setup.op, 0)](RunContext& run) {
              if (Tensor* log_probabilities = run.optional_output(1)) {
                STOKER_RETURN_IF_ERROR(run.backend().Softmax(
                    run.input(0), 1, true, *log_probabilities));
              }
              return run.backend().CrossEntropy(
                  labels.Args(run), labels.reduction(), run.output(0),
                  run.optional_output(2));
            };
          }};
}

OperatorSchema LossGradientSchema() {
  return {.type = "SoftmaxCrossEntropyLossGradient",
          .inputs = {3, 4},
          .attributes = {"reduction", "ignore_index"},
          .shape =
              [](ShapeContext& context) {
                RequireShape(context, 0,
                             LabelSettings(context.op, 1).LossShape(context));
                return Outputs(context, {context.input(1)});
              },
          .cost = PerOutput(4),
          .kernel = [](const KernelSetup& setup) -> Kernel {
            return [labels = LabelSettings(setup.op, 1)](RunContext& run) {
              return run.backend().CrossEntropyGradient(
                  labels.Args(run), labels.reduction(), run.input(0),
                  run.output(0));
            };
          }};
}

// The terms of a negative log-likelihood: for each label of a real sample, the
// index of its score and its factor. The tensors are [samples, 1, positions].
struct LikelihoodTerms {
  LikelihoodTerms(const Temporaries& t, const LabelArgs& args, bool mean) {
    using enum MapOp;
    const Shape& scores = args.scores.shape();
    table = {args.real_samples, scores[1], SizeFrom(scores, 2)};
    const Shape shape = {table[0], 1, table[2]};
    Tensor labels = t.As(DataType::kInt64, View(args.labels, 0, shape));
    const Tensor zero = t.Integer(0);
    ignored = args.ignored_label.has_value()
                  ? t.Map(kEqual, labels, t.Integer(*args.ignored_label))
                  : t.Filled(0, DataType::kBool, shape);
    labels = t.Map(kWhere, ignored, zero, labels);
    // Gather would count a negative label from the end. Move it out of range,
    // so that it is an error.
    labels = t.Map(kMulAdd, t.Map(kLess, labels, zero), t.Integer(-table[1]),
                   labels);
    indices = View(labels, {shape[0], 1, shape[2], 1});
    Tensor weights = t.Filled(1, DataType::kFloat32, shape);
    if (args.class_weights != nullptr) {
      ThrowIfError(t.backend().Gather(
          {View(labels, {1, labels.num_elements(), 1, 1}), {1, table[1], 1}},
          *args.class_weights, weights));
    }
    const Tensor none = t.Filled(0, DataType::kFloat32);
    weights = t.Map(kWhere, ignored, none, weights);
    if (mean) {
      Tensor total = t.New(DataType::kFloat32, {});
      ThrowIfError(t.backend().ReduceSum(weights, {1, 1, 1}, 1, total));
      weights = t.Map(kDivOr, weights, total, none);
    }
    factors = t.Map(kNeg, weights);
  }

  Shape table;
  Tensor indices;
  Tensor ignored;
  Tensor factors;  // The loss is the sum of these times the picked scores.
};

Kernel LikelihoodKernel(const KernelSetup& setup) {
  return [labels = LabelSettings(setup.op, FirstInput(setup.op)),
          backward = FirstInput(setup.op) == 1](RunContext& run) {
    Backend& backend = run.backend();
    const Temporaries t(backend);
    const LabelArgs args = labels.Args(run);
    const LikelihoodTerms terms(t, args,
                                labels.reduction() == LossReduction::kMean);
    const IndexArgs picks{terms.indices, terms.table};
    const Shape& shape = terms.factors.shape();
    const bool each = labels.reduction() == LossReduction::kNone;
    Tensor& out = run.output(0);
    STOKER_RETURN_IF_ERROR(backend.Fill(0, out));
    if (backward) {
      const Tensor dy = View(run.input(0), 0, each ? shape : Shape());
      return backend.Scatter(picks, t.Map(MapOp::kMul, terms.factors, dy),
                             std::nullopt, out);
    }
    Tensor picked = t.New(DataType::kFloat32, shape);
    STOKER_RETURN_IF_ERROR(backend.Gather(picks, args.scores, picked));
    // Select rather than multiply by 0, since an ignored score may be infinite.
    const Tensor losses =
        t.Map(MapOp::kWhere, terms.ignored, t.Filled(0, DataType::kFloat32),
              t.Map(MapOp::kMul, picked, terms.factors));
    if (!each) return backend.ReduceSum(losses, {1, 1, 1}, 1, out);
    Tensor real = View(out, 0, shape);
    return backend.Copy(losses, real);
  };
}

OperatorSchema LikelihoodSchema() {
  return {.type = "NegativeLogLikelihoodLoss",
          .inputs = {2, 3},
          .attributes = {"reduction", "ignore_index"},
          .shape =
              [](ShapeContext& context) {
                return Outputs(
                    context,
                    {Floats(LabelSettings(context.op, 0).LossShape(context))});
              },
          .cost =
              [](const ShapeContext& context) {
                return OperatorCost{2 * context.input(1).num_elements()};
              },
          .gradient = LossGradient,
          .kernel = LikelihoodKernel};
}

// (scores, labels) -> (fraction, number) of correct predictions.
OperatorSchema AccuracySchema() {
  return {.type = "Accuracy",
          .inputs = {2},
          .outputs = {1, 2},
          .attributes = {"ignore_index"},
          .shape =
              [](ShapeContext& context) {
                LabelSettings(context.op, 0).LossShape(context);
                return Outputs(context, {Floats({}), {DataType::kInt64}});
              },
          .cost = PerInput(1),
          .kernel = [](const KernelSetup& setup) -> Kernel {
            return [labels = LabelSettings(setup.op, 0)](RunContext& run) {
              return run.backend().Accuracy(labels.Args(run), run.output(0),
                                            run.optional_output(1));
            };
          }};
}

}  // namespace

Schemas ClassifyOperators() {
  return {SoftmaxSchema("Softmax", false),
          SoftmaxSchema("LogSoftmax", true),
          LossSchema(),
          LossGradientSchema(),
          LikelihoodSchema(),
          GradientSchemaOf(LikelihoodSchema()),
          AccuracySchema()};
}

}  // namespace stoker::internal
