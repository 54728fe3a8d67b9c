// How far a run has come, and the checkpoints that carry this to a later run.

#ifndef STOKER_TRAINING_RUN_RUN_RECORD_H_
#define STOKER_TRAINING_RUN_RUN_RECORD_H_

#include <cstdint>
#include <optional>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/checkpoint.h"
#include "stoker/dataset.h"
#include "stoker/model.h"
#include "stoker/workspace.h"
#include "training/checkpoint/checkpoint_folder.h"
#include "training/run/fed_net.h"
#include "training/run/settings.h"

namespace stoker::internal {

// Counts a run's steps and samples, tracks its place in the data, and reads and
// writes its checkpoints. Every rank has one, and all make the same calls. Only
// rank 0 touches files, so hosts need no shared folder.
class RunRecord {
 public:
  // `nets` must outlive this.
  RunRecord(RankTools& tools, const TrainingNets& nets, Workspace workspace);

  // Takes the job's folder and, if the job resumes, reads the newest
  // checkpoint. Every rank then knows its step and its place in the data.
  absl::Status Open();
  // Restores the checkpoint that Open read, or else runs the init net. Then it
  // gives every rank the state of rank 0.
  absl::Status Begin();
  // Call it once the job has passed all checks, before the first step.
  absl::Status ClaimFolder();

  void AddStep(int64_t samples, const DataState& after);
  // Moves to the next epoch. This is for data that is not indexed, where a
  // batch cannot tell that it is its epoch's last.
  void EndEpoch();
  // Sets the place in the data at which the run starts.
  void SetStart(const DataState& start) { data_state_ = start; }

  // Returns the present state, on the host. On the CPU it shares the blobs'
  // memory.
  absl::StatusOr<Checkpoint> Capture();
  // Writes `state` if the job wants checkpoints and has none of this step.
  // Returns the path on the rank that wrote it, and otherwise "".
  absl::StatusOr<std::string> Save(const Checkpoint& state);
  // Call it once the latest checkpoint's weights have given a finite loss, so
  // that a run on the edge of diverging keeps its better checkpoints.
  void PruneIfDue();

  int64_t step() const { return step_; }
  int64_t resumed_samples() const { return resumed_samples_; }
  const std::optional<DataState>& data_state() const { return data_state_; }

 private:
  // Keeps the timeline from taking the space that checkpoints need.
  void ReserveDiskSpace() const;
  absl::Status ReadNewest();
  absl::Status Restore(const Checkpoint& checkpoint);
  absl::Status ShareResumedPlace();
  absl::StatusOr<DataState> PlaceOfAllRanks();
  Backend& backend() const { return *tools_.net_options.backend; }
  void Log(LogLevel level, const std::string& message) const;

  RankTools& tools_;
  const TrainingNets& nets_;
  Workspace workspace_;
  std::optional<CheckpointFolder> folder_;  // On rank 0.
  std::optional<Checkpoint> resumed_;       // On rank 0, from Open to Begin.
  std::string resumed_path_;
  Settings settings_;  // For the checkpoints, from the first on.

  int64_t step_ = 0;
  int64_t resumed_samples_ = 0;  // Of all ranks.
  int64_t own_samples_ = 0;      // Of this rank, in this run.
  std::optional<DataState> data_state_;
  int64_t saved_step_ = -1;
  bool prune_due_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_RUN_RECORD_H_
