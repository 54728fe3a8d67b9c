#include "stoker/model.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/ops/optimize.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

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

// Calls `change` for each operator, in subgraphs too. It may append operators
// to its second argument, which then come before the changed one.
template <typename Change>
void ChangeOperators(NetDef& net, const Change& change) {
  for (OpDef& op : std::exchange(net.ops, {})) {
    for (auto& attribute : op.attributes) {
      Subgraph* graph = std::get_if<Subgraph>(&attribute.second);
      if (graph == nullptr || *graph == nullptr) continue;
      NetDef copy = **graph;
      ChangeOperators(copy, change);
      *graph = std::make_shared<const NetDef>(std::move(copy));
    }
    change(op, net.ops);
    net.ops.push_back(std::move(op));
  }
}

bool IsBatchNorm(const OpDef& op) {
  return op.type == "BatchNormalization" && op.inputs.size() == 5 &&
         !op.outputs.empty();
}

// Statistics that it gave under new names, as for a Loop to carry, are passed
// on as they are.
void UseStoredStatistics(OpDef& normalization, std::vector<OpDef>& before) {
  for (size_t i = 1; i < std::min<size_t>(normalization.outputs.size(), 3);
       ++i) {
    const std::string& stored = normalization.inputs[i + 2];
    const std::string& updated = normalization.outputs[i];
    if (!updated.empty() && updated != stored) {
      before.push_back({"Identity", {stored}, {updated}});
    }
  }
  normalization.attributes["training_mode"] = 0;
  normalization.outputs.resize(1);
}

absl::Status KeepFrozenStatistics(TrainingNets& nets) {
  if (nets.frozen.empty()) return absl::OkStatus();
  const std::set<std::string> frozen(nets.frozen.begin(), nets.frozen.end());
  absl::Status status;
  ChangeOperators(nets.train, [&](OpDef& op, std::vector<OpDef>& before) {
    if (!IsBatchNorm(op)) return;
    if (frozen.contains(op.inputs[3]) != frozen.contains(op.inputs[4])) {
      status.Update(InvalidArgument("`freeze` must cover both or neither of ",
                                    Quoted(op.inputs[3]), " and ",
                                    Quoted(op.inputs[4])));
    }
    if (frozen.contains(op.inputs[3])) UseStoredStatistics(op, before);
  });
  return status;
}

absl::Status RefuseDoubts(const Model& model,
                          const std::vector<std::string>& trained) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const std::string& name : trained) {
    const auto doubt = model.doubts.find(name);
    if (doubt != model.doubts.end()) by_reason[doubt->second].push_back(name);
  }
  // A parameter that the file has lost is in doubt too.
  std::map<std::string, std::string> lost = model.doubts;
  for (const auto* names :
       {&model.parameters, &model.statistics, &model.frozen}) {
    for (const std::string& name : *names) lost.erase(name);
  }
  for (const auto& [name, reason] : lost) by_reason[reason].push_back(name);
  if (by_reason.empty()) return absl::OkStatus();
  std::string text;
  for (const auto& [reason, names] : by_reason) {
    text += Cat("\n  ", QuotedList(names), ": ", reason);
  }
  return InvalidArgument("the model ", Quoted(model.forward.name),
                         " does not say how to train these weights:", text);
}

std::vector<std::string> ParametersOf(const TrainingNets& nets,
                                      bool with_gradient) {
  std::set<std::string> trained;
  for (const Gradient& gradient : nets.gradients) trained.insert(gradient.of);
  std::vector<std::string> names = nets.parameters;
  std::erase_if(names, [&](const std::string& name) {
    return trained.contains(name) != with_gradient;
  });
  return names;
}

}  // namespace
}  // namespace internal

std::vector<std::string> TrainingNets::State() const {
  std::vector<std::string> state = parameters;
  state.insert(state.end(), statistics.begin(), statistics.end());
  state.insert(state.end(), frozen.begin(), frozen.end());
  state.insert(state.end(), optimizer_state.begin(), optimizer_state.end());
  return state;
}

std::vector<std::string> TrainingNets::Trained() const {
  return internal::ParametersOf(*this, /*with_gradient=*/true);
}

std::vector<std::string> TrainingNets::Untrained() const {
  std::vector<std::string> names =
      internal::ParametersOf(*this, /*with_gradient=*/false);
  names.insert(names.end(), frozen.begin(), frozen.end());
  return names;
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
                    .loss = model.loss,
                    .frozen = model.frozen,
                    .aliases = model.aliases};
  STOKER_RETURN_IF_ERROR(internal::KeepFrozenStatistics(nets));
  absl::StatusOr<std::vector<Gradient>> gradients =
      AddGradients(nets.train, model.loss, model.parameters, registry);
  if (!gradients.ok()) {
    // The gradient that is lacking may be needed only for a buffer.
    STOKER_RETURN_IF_ERROR(internal::RefuseDoubts(model, model.parameters));
    return gradients.status();
  }
  nets.gradients = *std::move(gradients);
  STOKER_RETURN_IF_ERROR(internal::RefuseDoubts(model, nets.Trained()));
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
  internal::ChangeOperators(net, [&](OpDef& op, std::vector<OpDef>& before) {
    if (op.type == "Dequeue") {
      op.attributes["queue"] = std::string(queue);
      op.attributes["in_epoch"] = 1;
    } else if (internal::IsBatchNorm(op)) {
      internal::UseStoredStatistics(op, before);
    } else if (op.type == "Dropout" && !op.inputs.empty()) {
      op.inputs.resize(1);
    }
  });
  return net;
}

}  // namespace stoker
