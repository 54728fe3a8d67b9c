#include "stoker/model.h"

#include <set>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/ops/optimize.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// The batch's blobs that a Dequeue takes.
std::vector<std::string> DequeuedBlobs(const OpDef& op) {
  const auto blobs = op.attributes.find("blobs");
  const auto* names =
      blobs != op.attributes.end()
          ? std::get_if<std::vector<std::string>>(&blobs->second)
          : nullptr;
  return names != nullptr ? *names : op.outputs;
}

// An evaluation net reads one queue in place of several, so the blobs that came
// from different queues must now come from one batch. This merges the first
// Dequeue of each queue into the net's first Dequeue.
void JoinDequeues(std::vector<OpDef>& ops) {
  std::vector<OpDef> joined;
  std::set<std::string> queues;
  size_t first = 0;
  for (OpDef& op : ops) {
    const auto* queue = op.type == "Dequeue" && op.Has("queue")
                            ? std::get_if<std::string>(&op.attributes["queue"])
                            : nullptr;
    if (queue == nullptr || !queues.insert(*queue).second) {
      joined.push_back(std::move(op));
    } else if (queues.size() == 1) {
      first = joined.size();
      joined.push_back(std::move(op));
    } else {
      OpDef& all = joined[first];
      std::vector<std::string> blobs = DequeuedBlobs(all);
      const std::vector<std::string> more = DequeuedBlobs(op);
      blobs.insert(blobs.end(), more.begin(), more.end());
      all.attributes["blobs"] = std::move(blobs);
      all.outputs.insert(all.outputs.end(), op.outputs.begin(),
                         op.outputs.end());
    }
  }
  ops = std::move(joined);
}

}  // namespace
}  // namespace internal

std::vector<std::string> TrainingNets::State() const {
  std::vector<std::string> state = parameters;
  state.insert(state.end(), statistics.begin(), statistics.end());
  state.insert(state.end(), optimizer_state.begin(), optimizer_state.end());
  return state;
}

absl::StatusOr<TrainingNets> MakeTrainingNets(
    const Model& model, const OptimizerOptions& optimizer,
    const OperatorRegistry& registry) {
  STOKER_RETURN_IF_ERROR(optimizer.Check());
  const std::string place =
      internal::Cat("net ", internal::Quoted(model.forward.name));
  if (model.loss.empty()) {
    return internal::InvalidArgument(place, " has no loss to train on");
  }
  TrainingNets nets{.init = model.init,
                    .train = model.forward,
                    .parameters = model.parameters,
                    .statistics = model.statistics,
                    .optimizer_state = {kStepBlob},
                    .loss = model.loss};
  STOKER_ASSIGN_OR_RETURN(
      nets.gradients,
      AddGradients(nets.train, model.loss, model.parameters, registry));
  if (nets.gradients.empty()) {
    return internal::InvalidArgument("the loss of ", place,
                                     " depends on no parameter");
  }

  if (!internal::BlobNames(nets.init).contains(kStepBlob)) {
    nets.init.ops.push_back(internal::StepCounterInit());
  }
  OpDef update = internal::OptimizerOperator(optimizer, kRateBlob, kStepBlob);
  for (const Gradient& gradient : nets.gradients) {
    update.inputs.push_back(gradient.of);
    update.inputs.push_back(gradient.blob);
    update.outputs.push_back(gradient.of);
    for (const std::string_view suffix : internal::MomentSuffixes(optimizer)) {
      const std::string moment = internal::Cat(gradient.of, suffix);
      nets.init.ops.push_back({"ConstantFill", {gradient.of}, {moment}});
      nets.optimizer_state.push_back(moment);
      update.inputs.push_back(moment);
      update.outputs.push_back(moment);
    }
  }
  nets.train.ops.push_back(
      internal::ScheduleOperator(optimizer.schedule, kStepBlob, kRateBlob));
  nets.train.ops.push_back(std::move(update));
  if (!nets.train.outputs.empty()) nets.train.outputs.emplace_back(kRateBlob);
  nets.train.ops.push_back({"Increment", {kStepBlob}, {kStepBlob}});

  STOKER_ASSIGN_OR_RETURN(TensorSpecs state,
                          InferSpecs(nets.init, {}, registry));
  STOKER_RETURN_IF_ERROR(
      InferSpecs(nets.train, std::move(state), registry).status());
  return nets;
}

NetDef MakeEvaluationNet(const Model& model, std::string_view queue) {
  NetDef net = model.forward;
  net.name += ".eval";
  if (queue.empty()) {
    std::erase_if(net.ops,
                  [](const OpDef& op) { return op.type == "Dequeue"; });
  }
  internal::JoinDequeues(net.ops);
  for (OpDef& op : net.ops) {
    if (op.type == "Dequeue") {
      op.attributes["queue"] = std::string(queue);
      op.attributes["in_epoch"] = 1;
    } else if (op.type == "BatchNormalization" && !op.outputs.empty()) {
      op.attributes["training_mode"] = 0;
      op.outputs.resize(1);
    } else if (op.type == "Dropout" && !op.inputs.empty()) {
      op.inputs.resize(1);  // Without training_mode it passes its input on.
    }
  }
  return net;
}

}  // namespace stoker
