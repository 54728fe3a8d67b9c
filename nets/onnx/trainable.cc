// Giving an imported model its batches and its loss.

#include <algorithm>
#include <set>
#include <utility>

#include "nets/analysis/specs.h"
#include "nets/onnx/rewrite.h"
#include "nets/ops/optimize.h"
#include "stoker/net_builder.h"
#include "stoker/onnx.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

void RenameBlob(Model& model, const std::string& from, const std::string& to) {
  const auto rename = [&](NetDef& net) {
    for (OpDef& op : net.ops) {
      std::ranges::replace(op.inputs, from, to);
      std::ranges::replace(op.outputs, from, to);
    }
    std::ranges::replace(net.inputs, from, to);
    std::ranges::replace(net.outputs, from, to);
    for (TensorSpecs* specs : {&net.declared, &net.hints}) {
      if (auto entry = specs->extract(from)) (*specs)[to] = entry.mapped();
    }
  };
  RewriteGraphs(model.init, rename);
  RewriteGraphs(model.forward, rename);
  std::ranges::replace(model.parameters, from, to);
  std::ranges::replace(model.statistics, from, to);
}

// Rewrites a model for MakeTrainable. It renames blobs that clash with the
// training's own, converts each batch's blobs to the model's inputs, switches
// operators to training mode, and appends the loss and the accuracy.
class TrainableWriter {
 public:
  TrainableWriter(Model& model, const TrainableOptions& options,
                  const OperatorRegistry& registry)
      : model_(model),
        net_(model.forward),
        options_(options),
        registry_(registry) {
    VisitGraphs(net_, [&](const NetDef& net) {
      taken_.merge(BlobNames(net));
      taken_.insert(net.inputs.begin(), net.inputs.end());
    });
  }

  absl::Status Write() {
    STOKER_RETURN_IF_ERROR(CheckNames());
    const size_t scores =
        options_.scores.empty()
            ? 0
            : std::ranges::find(net_.outputs, options_.scores) -
                  net_.outputs.begin();
    const std::vector<std::string> names = net_.inputs;
    for (const char* own : {kLossBlob, kLossSumBlob, kAccuracyBlob,
                            kCorrectBlob, kStepBlob, kRateBlob}) {
      Reserve(own);
    }
    if (!Reserve(options_.label)) {
      return InvalidArgument("the label cannot be named ",
                             Quoted(options_.label),
                             ", as a blob of the training is");
    }
    std::vector<BatchInput> inputs;
    for (const std::string& name : names) {
      const auto given = options_.inputs.find(name);
      BatchInput& input = inputs.emplace_back(
          given != options_.inputs.end() ? given->second : BatchInput());
      if (input.blob.empty()) input.blob = name;
      batch_blobs_.push_back(input.blob);
      dequeue_.outputs.push_back(
          Reserve(input.blob) ? input.blob
                              : ClaimName(input.blob + ".batch", taken_));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      STOKER_RETURN_IF_ERROR(
          Annotate(AddInput(i, inputs[i]), Cat("input ", Quoted(names[i]))));
    }
    dequeue_.outputs.push_back(options_.label);
    batch_blobs_.push_back(options_.label);
    net_.inputs = dequeue_.outputs;
    net_.ops.insert(net_.ops.begin(), conversions_.begin(), conversions_.end());
    if (!options_.queue.empty()) {
      dequeue_.attributes = {{"queue", options_.queue},
                             {"blobs", batch_blobs_},
                             {"in_epoch", options_.in_epoch ? 1 : 0}};
      net_.ops.insert(net_.ops.begin(), dequeue_);
    }
    for (OpDef& op : net_.ops) EnterTrainingMode(op);
    model_.init.ops.push_back(StepCounterInit());
    return AddLoss(scores);
  }

 private:
  absl::Status CheckNames() const {
    if (!model_.loss.empty()) return InvalidArgument("it has a loss already");
    if (options_.label.empty())
      return InvalidArgument("the label needs a name");
    for (const auto& input : options_.inputs) {
      if (std::ranges::count(net_.inputs, input.first) > 0) continue;
      return InvalidArgument("there is no input ", Quoted(input.first),
                             "; it has ", QuotedList(net_.inputs));
    }
    if (net_.outputs.empty() ||
        (!options_.scores.empty() &&
         std::ranges::count(net_.outputs, options_.scores) == 0)) {
      return InvalidArgument("there is no output ", Quoted(options_.scores),
                             "; it has ", QuotedList(net_.outputs));
    }
    return absl::OkStatus();
  }

  // Reserves a name for the training, and renames the model's blob of that name
  // if there is one. Returns false if the name is reserved already.
  bool Reserve(const std::string& blob) {
    if (!reserved_.insert(blob).second) return false;
    if (!taken_.insert(blob).second) {
      RenameBlob(model_, blob, ClaimName("model." + blob, taken_));
    }
    return true;
  }

  absl::Status AddInput(size_t index, const BatchInput& input) {
    const std::string name = net_.inputs[index];
    const std::optional<TensorSpec> wanted = SpecIn(net_.declared, name);
    const std::optional<TensorSpec>& given = input.spec;
    std::vector<OpDef> steps;
    if (input.scale != 1 || input.shift != 0) {
      if (wanted.has_value() && wanted->type != DataType::kFloat32) {
        return InvalidArgument("it is ", wanted->Describe(),
                               ", which cannot be scaled");
      }
      steps.push_back({"Rescale",
                       {""},
                       {},
                       {{"scale", input.scale}, {"shift", input.shift}}});
    } else if (wanted.has_value() && given.has_value() &&
               given->type != wanted->type) {
      steps.push_back({"Cast",
                       {""},
                       {},
                       {{"to", std::string(DataTypeName(wanted->type))}}});
    }
    if (wanted.has_value() && given.has_value() &&
        given->rank() != wanted->rank()) {
      STOKER_ASSIGN_OR_RETURN(steps.emplace_back(),
                              ReshapeSamples(*given, *wanted));
    }
    std::string blob = dequeue_.outputs[index];
    if (steps.empty()) {
      RenameBlob(model_, name, blob);
    } else {
      net_.declared.erase(name);
    }
    if (given.has_value()) net_.declared[blob] = *given;
    for (OpDef& step : steps) {
      step.inputs[0] = blob;
      blob = &step == &steps.back() ? name : ClaimName(name + ".cast", taken_);
      step.outputs = {blob};
      conversions_.push_back(step);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<OpDef> ReshapeSamples(const TensorSpec& given,
                                       const TensorSpec& wanted) {
    std::vector<int64_t> shape = {0};  // In ONNX, 0 keeps the input's size.
    for (int axis = 1; axis < wanted.rank(); ++axis) {
      shape.push_back(wanted.shape[axis].number().value_or(-1));
    }
    if (wanted.rank() == 0 || std::ranges::count(shape, -1) > 1) {
      return InvalidArgument("the batches hold ", given.Describe(),
                             ", but the model takes ", wanted.Describe());
    }
    const std::string sizes = ClaimName("sample_shape", taken_);
    conversions_.push_back(
        {"Constant",
         {},
         {sizes},
         {{"value", Tensor::FromValues({std::ssize(shape)}, shape)}}});
    return OpDef{"Reshape", {"", sizes}};
  }

  void EnterTrainingMode(OpDef& op) const {
    if (op.type == "Dropout" && op.inputs.size() == 3) {
      op.inputs.emplace_back(kStepBlob);
      op.attributes["seed"] = static_cast<int64_t>(
          CombineKeys({options_.seed, HashBytes(op.outputs[0])}));
    }
    const auto is_statistic = [&](size_t input) {
      return std::ranges::count(model_.statistics, op.inputs[input]) > 0;
    };
    if (op.type == "BatchNormalization" && op.inputs.size() == 5 &&
        op.outputs.size() == 1 && is_statistic(3) && is_statistic(4) &&
        (options_.batch_statistics || op.Int("training_mode", 0) != 0)) {
      op.attributes["training_mode"] = 1;
      op.attributes["unbiased_running_var"] = 1;
      op.outputs.insert(op.outputs.end(), {op.inputs[3], op.inputs[4]});
    }
  }

  absl::Status AddLoss(size_t output) {
    const std::string scores = net_.outputs[output];
    net_.ops.push_back({"SoftmaxCrossEntropyLoss",
                        {scores, options_.label},
                        {kLossBlob, "", kLossSumBlob}});
    net_.ops.push_back(
        {"Accuracy", {scores, options_.label}, {kAccuracyBlob, kCorrectBlob}});
    net_.outputs.insert(net_.outputs.end(),
                        {kLossBlob, kLossSumBlob, kAccuracyBlob, kCorrectBlob});
    model_.loss = kLossBlob;

    const NetSpecs specs =
        InferAll(net_, InferAll(model_.init, {}, registry_).blobs, registry_);
    std::optional<TensorSpec> labels = SpecIn(specs.blobs, scores);
    if (labels.has_value() && labels->rank() < 2) {
      return InvalidArgument("the output ", Quoted(scores), " is ",
                             labels->Describe(),
                             ", but scores are [batch, classes, ...]");
    }
    if (labels.has_value()) {
      labels->shape.erase(labels->shape.begin() + 1);
      net_.hints[options_.label] = {DataType::kInt64, labels->shape};
    }
    if (options_.label_spec.has_value()) {
      net_.declared[options_.label] = *options_.label_spec;
    }
    // Unknown operators are not an error here. They were kept for the cost
    // analysis, which lists them.
    for (const OperatorSpecs& op : specs.ops) {
      if (op.schema == nullptr || op.status.ok()) continue;
      return Annotate(op.status, op.context.op.Describe());
    }
    return absl::OkStatus();
  }

  Model& model_;
  NetDef& net_;
  const TrainableOptions& options_;
  const OperatorRegistry& registry_;
  std::set<std::string> taken_;
  std::set<std::string> reserved_;
  OpDef dequeue_{"Dequeue"};
  std::vector<std::string> batch_blobs_;
  std::vector<OpDef> conversions_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<Model> MakeTrainable(Model model,
                                    const TrainableOptions& options,
                                    const OperatorRegistry& registry) {
  STOKER_RETURN_IF_ERROR(internal::Annotate(
      internal::CallCatching([&] {
        return internal::TrainableWriter(model, options, registry).Write();
      }),
      internal::Cat("model ", internal::Quoted(model.forward.name))));
  return model;
}

}  // namespace stoker
