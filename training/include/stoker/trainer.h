// Joins a job's data to its nets, on one rank or many.
//
//   Trainer trainer(ValueOrThrow(LoadJobFile("mlp.toml")));
//   absl::StatusOr<TrainingResult> result = trainer.RunOnThreads(2);

#ifndef STOKER_TRAINER_H_
#define STOKER_TRAINER_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/batch.h"
#include "stoker/communicator.h"
#include "stoker/data_workers.h"
#include "stoker/origin.h"
#include "stoker/tensor.h"
#include "stoker/training_job.h"
#include "stoker/workspace.h"

namespace stoker {

namespace internal {
struct TrainerState;
}  // namespace internal
#pragma GCC visibility push(default)

// The last step of a run on data whose length shows only when it ends.
inline constexpr int64_t kUnknownStep = std::numeric_limits<int64_t>::max();

// Where one rank stands. Valid during a callback.
struct TrainingProgress {
  int rank = 0;
  int world_size = 1;
  int64_t step = 0;  // Finished steps, those before a resume included.
  // Where the run will end unless it is stopped. If the data is not indexed it
  // is `max_steps` or kUnknownStep, and the data may end first.
  int64_t last_step = 0;
  int64_t epoch = 0;  // That of the latest step, from 0.
  // If the data is not indexed, this shows only after that step's `on_step`.
  bool epoch_ended = false;
  // Since this run's first step began, without evaluations.
  absl::Duration training_time;

  // This rank's slice of the latest step, which may be empty, and its mean
  // loss. Before the first step the batch has no blobs.
  Batch batch;
  double loss = 0;
  Workspace workspace;                  // The weights, and the net's outputs.
  const Coordinator* source = nullptr;  // For its metrics.

  // On a GPU, the host runs ahead, and `loss` is that of this step, at most 8
  // before `step`. The batch and the blobs are on the GPU: see CopyToHost.
  int64_t loss_step = 0;
  Backend* backend = nullptr;
  const DeviceFeed* feed = nullptr;  // Null on the CPU.
};

// Over all ranks, with each sample counted once.
struct Evaluation {
  int64_t samples = 0;
  // Means over the labels that count, of which a sample may have several. A
  // loss that is not a cross-entropy or a log-likelihood is a mean over
  // samples.
  double loss = 0;
  std::optional<double> accuracy;
  int64_t skipped = 0;  // Bad records.
};

// All are optional, and run on every rank's own thread. One that returns an
// error or throws ends the run on all ranks.
struct TrainerCallbacks {
  // Once the weights are made or restored.
  std::function<absl::Status(const TrainingProgress&)> on_start;
  std::function<absl::Status(const TrainingProgress&)> on_step;
  std::function<absl::Status(const TrainingProgress&, const Evaluation&)>
      on_evaluation;
  // On rank 0 alone, once the file is safely on disk.
  std::function<absl::Status(const TrainingProgress&, const std::string& path)>
      on_checkpoint;
  // Before that epoch's evaluation. The counts are those of all ranks, since
  // the epoch began or this run resumed within it.
  std::function<absl::Status(const TrainingProgress&, const EpochCounts&)>
      on_epoch_end;
  // For measures of your own: this rank's slice of a batch, which may be empty,
  // and the blobs that the net has made of it and keeps.
  std::function<absl::Status(const TrainingProgress&, const Batch&,
                             const Workspace&)>
      on_evaluation_batch;
};

// The same on all ranks, apart from the timings.
struct TrainingResult {
  // The counts include the steps and samples from before a resume.
  int64_t steps = 0;
  int64_t samples = 0;
  // Of this run alone. The time includes waits for data and checkpoints, and
  // leaves out evaluations.
  absl::Duration training_time;
  double samples_per_s = 0;

  bool stopped = false;  // By RequestStop, before the end.
  std::optional<Evaluation>
      evaluation;              // Of the final weights; not if stopped.
  NamedTensors weights;        // Parameters and running statistics.
  std::string weights_digest;  // Of their names, shapes and bits.

  // Of the training data up to this run's last step, as in EpochCounts. The
  // counts of a run and of those that resume it add up.
  int64_t skipped = 0;
  int64_t dropped = 0;

  // The names of the weights that the optimizer updates, and of those that
  // never change. Running statistics that are updated are in neither.
  std::vector<std::string> trained;
  std::vector<std::string> frozen;
};

// Safe for several threads. In a forked child, an inherited Trainer's runs fail
// at once, and RequestStop and the destructor do nothing.
class Trainer {
 public:
  explicit Trainer(TrainingJob job, TrainerCallbacks callbacks = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  // Trains as one rank of `world`, with its context. The ranks first compare
  // their jobs, and refuse to go on if they differ. A rank that fails aborts
  // `world` with its reason.
  absl::StatusOr<TrainingResult> Run(Communicator& world) const;

  // Trains on `ranks` threads, the caller's included, which share the data.
  // Gives rank 0's result, or the error of the rank that failed first.
  absl::StatusOr<TrainingResult> RunOnThreads(
      int ranks = 1, const CommunicatorOptions& options = {}) const;

  // Makes this and all later runs end soon: all ranks finish the same step,
  // write a checkpoint and return a result that says `stopped`. A lone rank
  // does so even while it waits for data. If one of several is held up for the
  // job's `stop_patience`, the step cannot finish: the run then ends with a
  // Cancelled error and no new checkpoint. So does a run that is still
  // preparing a net of thousands of operators for its first step.
  //
  // Does not block. Not safe in a signal handler.
  void RequestStop();

 private:
  absl::Status CheckProcess() const;

  const std::unique_ptr<internal::TrainerState, internal::DeleteUnlessInherited>
      state_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_TRAINER_H_
