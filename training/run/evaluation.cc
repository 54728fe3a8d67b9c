#include "training/run/evaluation.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/analysis/label_weight.h"
#include "stoker/net_builder.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr char kEvaluationQueue[] = "evaluation";

bool CountsCorrectLabels(const Model& model) {
  return std::ranges::any_of(model.forward.ops, [](const OpDef& op) {
    return std::ranges::find(op.outputs, kCorrectBlob) != op.outputs.end();
  });
}

// If `blob` comes from a mean over labels, makes `net` give what that mean has
// divided by, and returns the new output. Otherwise it returns "".
std::string AddDivisorOf(const std::string& blob, NetDef& net) {
  const OpDef* found = MeanOverLabels(net, blob);
  if (found == nullptr) return "";
  const OpDef mean = *found;
  std::set<std::string> taken = BlobNames(net);
  if (WeighsLabels(mean)) {
    AddLabelWeight(mean, net.ops, taken);
  } else {
    net.ops.push_back(
        {"Size", {mean.inputs[1]}, {ClaimName("label_count", taken)}});
  }
  const std::string& divisor = net.ops.back().outputs[0];
  if (!net.outputs.empty()) net.outputs.push_back(divisor);
  return divisor;
}

}  // namespace

EvaluationPass::EvaluationPass(RankTools& tools, const Workspace& weights)
    : tools_(tools), workspace_(weights.Child()), net_(tools, workspace_) {}

absl::Status EvaluationPass::Create() {
  const TrainingJob& job = tools_.job;
  STOKER_RETURN_IF_ERROR(
      net_.AddSource({.queue = kEvaluationQueue, .source = job.evaluation}));
  NetDef net = MakeEvaluationNet(job.model, kEvaluationQueue);
  const std::pair<std::string, const Tensor**> wanted[] = {
      {job.model.loss, &blobs_.loss},
      {CountsCorrectLabels(job.model) ? kCorrectBlob : "", &blobs_.correct},
      {AddDivisorOf(job.model.loss, net), &blobs_.loss_weight},
      {AddDivisorOf(kCorrectBlob, net), &blobs_.labels}};
  STOKER_RETURN_IF_ERROR(net_.CreateNet(std::move(net)));
  for (const auto& [name, place] : wanted) {
    if (name.empty()) continue;
    STOKER_ASSIGN_OR_RETURN(const auto blob, workspace_.Get<Tensor>(name));
    *place = blob.get();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Evaluation>> EvaluationPass::Run(
    BatchReader after_batch) {
  enum { kSamples, kLossSum, kLossWeight, kCorrect, kLabels, kTotals };
  Tensor totals = Tensor::Zeros(DataType::kFloat64, {kTotals});
  const std::span<double> sums = totals.MutableSpan<double>();
  const auto count = [&](const StepResult& result) {
    sums[kSamples] += static_cast<double>(result.samples);
    sums[kLossSum] += result.loss_weight * result.loss;
    sums[kLossWeight] += result.loss_weight;
    sums[kCorrect] += result.correct;
    sums[kLabels] += result.labels;
    tools_.watch.NoteProgress();
    return absl::OkStatus();
  };
  StepResults results(tools_.device.get(), tools_.world);
  for (int64_t step = 0;; ++step) {
    STOKER_ASSIGN_OR_RETURN(const StepOutcome outcome, net_.Step());
    if (outcome == StepOutcome::kStopped) return std::nullopt;
    if (outcome != StepOutcome::kStepped) break;
    STOKER_RETURN_IF_ERROR(
        results.Add({step, net_.batch().size()}, blobs_, count));
    STOKER_RETURN_IF_ERROR(after_batch(net_.batch(), workspace_));
  }
  STOKER_RETURN_IF_ERROR(results.Flush(count));
  STOKER_RETURN_IF_ERROR(tools_.world.Allreduce("trainer.evaluation", totals));
  STOKER_ASSIGN_OR_RETURN(const EpochCounts records,
                          net_.SumOnAllRanks(net_.CountsOfEpoch(0)));

  if (sums[kSamples] == 0) {
    return FailedPrecondition("source ", Quoted(kEvaluationQueue),
                              " has no samples");
  }
  if (sums[kLossWeight] == 0 || sums[kLabels] == 0) {
    return FailedPrecondition("all labels of source ", Quoted(kEvaluationQueue),
                              " are ignored");
  }
  Evaluation evaluation = {.samples = static_cast<int64_t>(sums[kSamples]),
                           .loss = sums[kLossSum] / sums[kLossWeight],
                           .skipped = records.skipped};
  if (!std::isfinite(evaluation.loss)) {
    return FailedPrecondition("the loss is not finite (", evaluation.loss, ")");
  }
  if (blobs_.correct != nullptr) {
    evaluation.accuracy = sums[kCorrect] / sums[kLabels];
  }
  return evaluation;
}

}  // namespace stoker::internal
