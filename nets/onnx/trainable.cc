// Giving an imported model its batches and its loss.

#include <algorithm>
#include <map>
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

using NewNames = std::map<std::string, std::string>;

void RenameBlobs(Model& model, const NewNames& names) {
  const auto rename = [&](std::string& blob) {
    const auto found = names.find(blob);
    if (found != names.end()) blob = found->second;
  };
  const auto rename_keys = [&](auto& entries) {
    for (auto old = std::exchange(entries, {}); !old.empty();) {
      auto entry = old.extract(old.begin());
      rename(entry.key());
      entries.insert(std::move(entry));
    }
  };
  const auto rename_in_net = [&](NetDef& net) {
    for (OpDef& op : net.ops) {
      std::ranges::for_each(op.inputs, rename);
      std::ranges::for_each(op.outputs, rename);
    }
    std::ranges::for_each(net.inputs, rename);
    std::ranges::for_each(net.outputs, rename);
    rename_keys(net.declared);
    rename_keys(net.hints);
  };
  RewriteGraphs(model.init, rename_in_net);
  RewriteGraphs(model.forward, rename_in_net);
  for (auto* weights :
       {&model.parameters, &model.statistics, &model.frozen, &model.folded}) {
    std::ranges::for_each(*weights, rename);
  }
  for (auto& alias : model.aliases) rename(alias.second);
  rename_keys(model.doubts);
  rename_keys(model.optional_inputs);
}

void UseTrainingOperators(Model& model) {
  std::vector<OpDef> ops;
  for (OpDef& op : model.forward.ops) {
    const auto others =
        model.training_ops.extract(op.outputs.empty() ? "" : op.outputs[0]);
    if (!others.empty()) {
      ops.insert(ops.end(), others.mapped().begin(), others.mapped().end());
      ops.back().outputs = op.outputs;
    } else {
      ops.push_back(std::move(op));
    }
  }
  model.forward.ops = std::move(ops);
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
    NewNames moved;
    for (const auto& [now, before] : moved_from_) moved[before] = now;
    RenameBlobs(model_, moved);
    for (size_t i = 0; i < inputs.size(); ++i) {
      STOKER_RETURN_IF_ERROR(
          Annotate(AddInput(i, inputs[i]), Cat("input ", Quoted(names[i]))));
    }
    RenameBlobs(model_, unconverted_);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].spec) net_.declared[dequeue_.outputs[i]] = *inputs[i].spec;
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
    statistics_.insert(model_.statistics.begin(), model_.statistics.end());
    for (OpDef& op : net_.ops) EnterTrainingMode(op);
    model_.init.ops.push_back(StepCounterInit());
    return AddLoss(scores);
  }

 private:
  absl::Status CheckNames() const {
    if (!model_.loss.empty()) return InvalidArgument("it has a loss already");
    if (options_.label.empty())
      return InvalidArgument("the label needs a name");
    const std::set<std::string> inputs(net_.inputs.begin(), net_.inputs.end());
    for (const auto& input : options_.inputs) {
      if (inputs.contains(input.first)) continue;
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

  // Reserves a name for the training, and finds another for the model's blob of
  // that name if there is one. Returns false if the name is reserved already.
  bool Reserve(const std::string& blob) {
    if (!reserved_.insert(blob).second) return false;
    if (!taken_.insert(blob).second) {
      const auto earlier = moved_from_.extract(blob);
      moved_from_[ClaimName("model." + blob, taken_)] =
          earlier.empty() ? blob : earlier.mapped();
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
      unconverted_[name] = blob;
    } else {
      net_.declared.erase(name);
    }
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
    const std::string sizes = ClaimName(
        ++reshapes_ == 1 ? "sample_shape" : Cat("sample_shape_", reshapes_),
        taken_);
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
      return statistics_.contains(op.inputs[input]);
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
  std::set<std::string> statistics_;
  // Maps the new name of each blob that made way to its name in the file.
  std::map<std::string, std::string> moved_from_;
  NewNames unconverted_;  // The inputs that take a batch's blob as it is.
  int reshapes_ = 0;
  OpDef dequeue_{"Dequeue"};
  std::vector<std::string> batch_blobs_;
  std::vector<OpDef> conversions_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<Model> MakeTrainable(Model model,
                                    const TrainableOptions& options,
                                    const OperatorRegistry& registry) {
  std::vector<std::string> named;
  named.reserve(options.inputs.size());
  for (const auto& input : options.inputs) named.push_back(input.first);
  model = WithoutDefaults(std::move(model), named);
  internal::UseTrainingOperators(model);
  STOKER_RETURN_IF_ERROR(internal::Annotate(
      internal::CallCatching([&] {
        return internal::TrainableWriter(model, options, registry).Write();
      }),
      internal::Cat("model ", internal::Quoted(model.forward.name))));
  return model;
}

}  // namespace stoker
