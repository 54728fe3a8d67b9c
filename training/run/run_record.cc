#include "training/run/run_record.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "stoker/data_parallel.h"
#include "stoker/timeline.h"
#include "training/checkpoint/state.h"
#include "training/run/resume_checks.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {

RunRecord::RunRecord(RankTools& tools, const TrainingNets& nets,
                     Workspace workspace)
    : tools_(tools), nets_(nets), workspace_(std::move(workspace)) {}

absl::Status RunRecord::Open() {
  const CheckpointOptions& options = tools_.job.checkpoints;
  if (!options.dir.empty() && tools_.world.rank() == 0) {
    const TimeoutGuard guard(
        workspace_.context(),
        Cat("opening the checkpoints in ", QuotedPath(options.dir)),
        tools_.job.timeout);
    absl::StatusOr<CheckpointFolder> folder = CheckpointFolder::Open(
        options, workspace_.context(), tools_.job.stop_patience);
    STOKER_RETURN_IF_ERROR(Annotate(folder.status(), "checkpoint_dir"));
    folder_ = *std::move(folder);
    if (options.resume) STOKER_RETURN_IF_ERROR(ReadNewest());
  }
  return options.resume ? ShareResumedPlace() : absl::OkStatus();
}

absl::Status RunRecord::Begin() {
  if (resumed_) {
    const std::string path = QuotedPath(resumed_path_);
    STOKER_RETURN_IF_ERROR(
        Annotate(Restore(*resumed_), Cat("cannot resume from ", path)));
    resumed_.reset();
    Log(LogLevel::kInfo, Cat("resuming at step ", step_, " from ", path));
    // The earlier run may have been killed before it pruned.
    prune_due_ = true;
  } else {
    STOKER_RETURN_IF_ERROR(
        Net::RunOnce(nets_.init, workspace_, tools_.net_options));
  }
  STOKER_RETURN_IF_ERROR(
      Replicate(nets_, workspace_, tools_.world, &backend()));
  ReserveDiskSpace();  // Rank 0 has made the folder by now.
  return absl::OkStatus();
}

absl::Status RunRecord::ClaimFolder() {
  if (!folder_) return absl::OkStatus();
  const TimeoutGuard guard(
      workspace_.context(),
      Cat("taking over ", QuotedPath(tools_.job.checkpoints.dir)),
      tools_.job.timeout);
  return Annotate(folder_->Claim(), "checkpoint_dir");
}

void RunRecord::ReserveDiskSpace() const {
  const CheckpointOptions& options = tools_.job.checkpoints;
  const std::string dir = OnLocalDisk(options.dir).value_or("");
  if (dir.empty()) return;
  // One more is written before the oldest is removed. No space is enough for
  // keeping all, so that gets room for a good many.
  constexpr int64_t kMany = 100;
  const int64_t files =
      (options.keep > 0 ? std::min(options.keep, kMany) : kMany) + 1;
  workspace_.context()->timeline().KeepFree(
      dir, files * CheckpointBytes(nets_, workspace_));
}

absl::Status RunRecord::ReadNewest() {
  const std::string& dir = tools_.job.checkpoints.dir;
  const std::vector<std::string>& paths = folder_->found();
  if (paths.empty()) {
    Log(LogLevel::kInfo,
        Cat("no checkpoint in ", QuotedPath(dir), " yet; starting afresh"));
    return absl::OkStatus();
  }
  resumed_path_ = paths.back();
  const TimeoutGuard guard(workspace_.context(),
                           Cat("reading ", QuotedPath(resumed_path_)),
                           tools_.job.timeout);
  // On the CPU, training goes on in the memory that the file is read into.
  absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(
      folder_->storage(), resumed_path_,
      tools_.job.accelerator == nullptr ? &workspace_.context()->pool()
                                        : nullptr);
  if (!checkpoint.ok()) {
    if (paths.size() == 1 || absl::IsUnavailable(checkpoint.status()))
      return checkpoint.status();
    return {checkpoint.status().code(),
            Cat(checkpoint.status().message(), "; move it away to resume from ",
                QuotedPath(paths[paths.size() - 2]))};
  }
  step_ = checkpoint->step;
  resumed_samples_ = checkpoint->samples;
  data_state_ = checkpoint->data_state;
  resumed_ = *std::move(checkpoint);
  return absl::OkStatus();
}

absl::Status RunRecord::Restore(const Checkpoint& checkpoint) {
  STOKER_RETURN_IF_ERROR(
      InitForRestoring(checkpoint, nets_.init, workspace_, tools_.net_options));
  STOKER_RETURN_IF_ERROR(
      RestoreState(checkpoint, nets_, workspace_, backend()));
  const Settings present = TrainingSettings(tools_.job);
  STOKER_RETURN_IF_ERROR(CheckSameNet(checkpoint, tools_.job.model, present,
                                      *tools_.net_options.registry));
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> changes,
                          CompareForResume(checkpoint.settings, present));
  for (const std::string& change : changes) {
    Log(LogLevel::kWarning, Cat("since the checkpoint, ", change));
  }
  return absl::OkStatus();
}

absl::Status RunRecord::ShareResumedPlace() {
  STOKER_ASSIGN_OR_RETURN(
      const std::vector<std::string> states,
      GatherText(tools_.world, "trainer.data_state",
                 data_state_ ? data_state_->Serialize() : ""));
  if (states[0].empty()) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(data_state_, DataState::Parse(states[0]));
  const Tensor counts =
      Tensor::FromValues<int64_t>({2}, {step_, resumed_samples_});
  STOKER_RETURN_IF_ERROR(tools_.world.Broadcast("trainer.counts", counts));
  saved_step_ = step_ = counts.Span<int64_t>()[0];
  resumed_samples_ = counts.Span<int64_t>()[1];
  return absl::OkStatus();
}

void RunRecord::AddStep(int64_t samples, const DataState& after) {
  ++step_;
  own_samples_ += samples;
  data_state_ = after;
}

void RunRecord::EndEpoch() {
  data_state_ = data_state_->NextEpoch();
  // The step is worth saving again, since a run can resume from the start of an
  // epoch on any number of ranks.
  saved_step_ = -1;
}

absl::StatusOr<DataState> RunRecord::PlaceOfAllRanks() {
  const DataState own = data_state_.value_or(DataState());
  STOKER_ASSIGN_OR_RETURN(
      const bool same,
      IsSameOnAllRanks(tools_.world, "trainer.place", own.Serialize()));
  if (same) return own;
  STOKER_ASSIGN_OR_RETURN(
      const std::vector<std::string> texts,
      GatherText(tools_.world, "trainer.cursors", own.Serialize()));
  if (tools_.world.rank() != 0) return own;  // Rank 0 writes the checkpoint.
  std::vector<DataState> states;
  for (const std::string& text : texts) {
    STOKER_ASSIGN_OR_RETURN(states.emplace_back(), DataState::Parse(text));
  }
  return DataState::Merge(states);
}

absl::StatusOr<Checkpoint> RunRecord::Capture() {
  absl::StatusOr<Checkpoint> state = CaptureState(nets_, workspace_, backend());
  // The allreduce comes after the copy from a device, so that it fails if an
  // aborted collective has left wrong values in that copy.
  const Tensor samples = Tensor::FromValues<int64_t>({}, {own_samples_});
  STOKER_RETURN_IF_ERROR(tools_.world.Allreduce("trainer.samples", samples));
  STOKER_RETURN_IF_ERROR(Annotate(state.status(), Cat("after step ", step_)));
  state->step = step_;
  state->samples = resumed_samples_ + samples.Span<int64_t>()[0];
  STOKER_ASSIGN_OR_RETURN(state->data_state, PlaceOfAllRanks());
  if (folder_ && settings_.empty()) {
    settings_ = TrainingSettings(tools_.job);
    settings_.insert(GraphSetting(tools_.job.model, state->weights,
                                  *tools_.net_options.registry));
  }
  state->settings = settings_;
  return state;
}

absl::StatusOr<std::string> RunRecord::Save(const Checkpoint& state) {
  std::string path;
  if (tools_.job.checkpoints.dir.empty() || saved_step_ == step_) return path;
  const TimelineSpan span(workspace_.context()->timeline(), "checkpoint",
                          {{"step", step_}});
  tools_.watch.SetSaving(true);
  if (folder_) {
    path = folder_->PathOf(step_);
    const TimeoutGuard guard(workspace_.context(),
                             Cat("writing ", QuotedPath(path)),
                             tools_.job.timeout);
    STOKER_RETURN_IF_ERROR(folder_->Write(state));
    prune_due_ = true;
  }
  // No rank reports success, or leaves, before the file is safe.
  STOKER_RETURN_IF_ERROR(tools_.world.Barrier("trainer.checkpoint"));
  tools_.watch.SetSaving(false);
  saved_step_ = step_;
  return path;
}

void RunRecord::PruneIfDue() {
  if (!std::exchange(prune_due_, false) || !folder_) return;
  const TimeoutGuard guard(workspace_.context(),
                           Cat("removing old checkpoints from ",
                               QuotedPath(tools_.job.checkpoints.dir)),
                           tools_.job.timeout);
  if (const absl::Status pruned = folder_->Prune(); !pruned.ok()) {
    Log(LogLevel::kWarning, std::string(pruned.message()));
  }
}

void RunRecord::Log(LogLevel level, const std::string& message) const {
  workspace_.context()->Log(level, message);
}

}  // namespace stoker::internal
