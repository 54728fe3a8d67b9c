#include "training/run/evaluation.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <span>

#include "stoker/net_builder.h"
#include "training/run/step_results.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

constexpr char kEvaluationQueue[] = "evaluation";

bool CountsCorrectSamples(const Model& model) {
  return std::ranges::any_of(model.forward.ops, [](const OpDef& op) {
    return std::ranges::find(op.outputs, kCorrectBlob) != op.outputs.end();
  });
}

}  // namespace

EvaluationPass::EvaluationPass(RankTools& tools, const Workspace& weights)
    : tools_(tools), workspace_(weights.Child()), net_(tools, workspace_) {}

absl::Status EvaluationPass::Create() {
  const TrainingJob& job = tools_.job;
  STOKER_RETURN_IF_ERROR(
      net_.AddSource({.queue = kEvaluationQueue, .source = job.evaluation}));
  return net_.CreateNet(MakeEvaluationNet(job.model, kEvaluationQueue));
}

absl::StatusOr<std::optional<Evaluation>> EvaluationPass::Run(
    BatchReader after_batch) {
  std::shared_ptr<Tensor> correct;
  if (CountsCorrectSamples(tools_.job.model)) {
    STOKER_ASSIGN_OR_RETURN(correct, workspace_.Get<Tensor>(kCorrectBlob));
  }

  enum { kSamples, kLossSum, kCorrect, kTotals };
  Tensor totals = Tensor::Zeros(DataType::kFloat64, {kTotals});
  const std::span<double> sums = totals.MutableSpan<double>();
  const auto count = [&](const StepResult& result) {
    const auto samples = static_cast<double>(result.samples);
    sums[kSamples] += samples;
    sums[kLossSum] += samples * result.loss;
    sums[kCorrect] += static_cast<double>(result.correct);
    tools_.watch.NoteProgress();
    return absl::OkStatus();
  };
  StepResults results(tools_.device.get(), tools_.world);
  for (int64_t step = 0;; ++step) {
    STOKER_ASSIGN_OR_RETURN(const StepOutcome outcome, net_.Step());
    if (outcome == StepOutcome::kStopped) return std::nullopt;
    if (outcome != StepOutcome::kStepped) break;
    STOKER_RETURN_IF_ERROR(results.Add({step, net_.batch().size()}, net_.loss(),
                                       correct.get(), count));
    STOKER_RETURN_IF_ERROR(after_batch(net_.batch(), workspace_));
  }
  STOKER_RETURN_IF_ERROR(results.Flush(count));
  STOKER_RETURN_IF_ERROR(tools_.world.Allreduce("trainer.evaluation", totals));
  STOKER_ASSIGN_OR_RETURN(const EpochCounts records, net_.CountOnAllRanks(0));

  if (sums[kSamples] == 0) {
    return FailedPrecondition("source ", Quoted(kEvaluationQueue),
                              " has no samples");
  }
  Evaluation evaluation = {.samples = static_cast<int64_t>(sums[kSamples]),
                           .loss = sums[kLossSum] / sums[kSamples],
                           .skipped = records.skipped};
  if (!std::isfinite(evaluation.loss)) {
    return FailedPrecondition("the loss is not finite (", evaluation.loss, ")");
  }
  if (correct != nullptr) evaluation.accuracy = sums[kCorrect] / sums[kSamples];
  return evaluation;
}

}  // namespace stoker::internal
