// One rank's part of a training run.

#ifndef STOKER_TRAINING_RUN_RANK_RUN_H_
#define STOKER_TRAINING_RUN_RANK_RUN_H_

#include <cstdint>
#include <functional>
#include <optional>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "nets/analysis/cancellation.h"
#include "stoker/communicator.h"
#include "stoker/trainer.h"
#include "training/run/evaluation.h"
#include "training/run/fed_net.h"
#include "training/run/run_record.h"
#include "training/run/step_results.h"
#include "training/run/stop.h"

namespace stoker::internal {

// Run checks the job, resumes from a checkpoint if asked to, builds the nets
// and the source, and then takes steps. Between steps it calls the callbacks,
// saves checkpoints and evaluates.
class RankRun {
 public:
  RankRun(TrainingJob job, const TrainerCallbacks& callbacks,
          StopRequest& request, Communicator& world);

  // Call it once. It may throw.
  absl::StatusOr<TrainingResult> Run();

 private:
  absl::Status Prepare();
  absl::Status PrepareDevice();
  absl::Status PrepareInput();
  // Each returns false if the run was stopped.
  absl::StatusOr<bool> Train();
  absl::StatusOr<bool> EvaluateAndReport();

  absl::StatusOr<StepOutcome> TakeStep();
  // An epoch without samples ends the source. This saves what has been trained,
  // and returns the error.
  absl::Status FailForEmptyEpoch();
  // Adds all ranks' counts of an epoch's records to the run's totals, and warns
  // if records were left out.
  absl::StatusOr<EpochCounts> CountRecords(const EpochCounts& own);
  absl::Status NoteResult(const StepResult& result);
  // Waits for the device to finish the steps so far.
  absl::Status FlushResults();
  absl::StatusOr<Checkpoint> CaptureAndSave();

  TrainingJob job_;
  const TrainerCallbacks& callbacks_;
  Clock& clock_;
  Workspace workspace_;
  StopVote vote_;
  RankWatch watch_;
  RankTools tools_;
  TrainingNets nets_;
  RunRecord record_;
  FedNet net_;
  std::optional<EvaluationPass> pass_;  // Set while it runs, or if it failed.
  std::optional<StepResults> results_;

  TrainingProgress progress_;
  TimePoint start_;  // Moved on by the time that evaluations take.
  bool is_first_step_ = true;
  // Until the first step is done there is nothing to save, so a request to stop
  // ends the work on a large net.
  const StopRequest& request_;
  const std::function<bool()> gives_up_ = [this] {
    return is_first_step_ && request_.is_set();
  };
  const CancellationScope cancellation_{gives_up_};
  std::optional<Evaluation> evaluation_;
  int64_t skipped_ = 0;
  int64_t dropped_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_RANK_RUN_H_
