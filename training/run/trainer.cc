#include "stoker/trainer.h"

#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>

#include "collectives/transport/end_cause.h"
#include "stoker/mutex.h"
#include "training/run/rank_run.h"
#include "training/run/stop.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/base/threads.h"

namespace stoker {
namespace internal {

struct TrainerState {
  const TrainingJob job;
  const TrainerCallbacks callbacks;
  StopRequest stop;
};

}  // namespace internal
namespace {

using internal::Cat;

// Whether `error` only passes on that `world` has ended. Such an error already
// names the rank that is responsible.
bool StemsFromEndOf(const Communicator& world, const absl::Status& error) {
  const std::optional<internal::EndCause> cause = internal::EndCauseOf(error);
  return cause && cause == internal::EndCauseOf(world.status());
}

// Calls `note_failure` with an error before any other rank hears of it.
absl::StatusOr<TrainingResult> RunRank(
    internal::TrainerState& state, Communicator& world,
    absl::FunctionRef<void(const absl::Status&)> note_failure) {
  // The run is destroyed only after the abort below, since its fetchers may be
  // slow to stop and the other ranks should not wait for that.
  std::optional<internal::RankRun> run;
  TrainingResult result;
  const absl::Status status = internal::CallCatching([&]() -> absl::Status {
    STOKER_ASSIGN_OR_RETURN(
        result,
        run.emplace(state.job, state.callbacks, state.stop, world).Run());
    return absl::OkStatus();
  });
  if (status.ok()) return result;

  const bool is_own = world.size() > 1 && !StemsFromEndOf(world, status);
  absl::Status error =
      is_own ? internal::Annotate(status, Cat("rank ", world.rank())) : status;
  note_failure(error);
  if (is_own) world.Abort(status);
  return error;
}

}  // namespace

Trainer::Trainer(TrainingJob job, TrainerCallbacks callbacks)
    : state_(new internal::TrainerState{std::move(job), std::move(callbacks)}) {
}

Trainer::~Trainer() = default;

absl::Status Trainer::CheckProcess() const {
  return state_.get_deleter().origin.Check("the Trainer");
}

absl::StatusOr<TrainingResult> Trainer::Run(Communicator& world) const {
  STOKER_RETURN_IF_ERROR(CheckProcess());
  return RunRank(*state_, world, [](const absl::Status&) {});
}

absl::StatusOr<TrainingResult> Trainer::RunOnThreads(
    int ranks, const CommunicatorOptions& options) const {
  STOKER_RETURN_IF_ERROR(CheckProcess());
  const TrainingJob& job = state_->job;
  for (const DataSource* source : {&job.train, &job.evaluation}) {
    if (ranks > 1 && source->fetcher && source->fetcher->save) {
      return internal::InvalidArgument(
          "a fetcher with saved state serves one rank, so ranks that are "
          "threads cannot share it; start a process, or a Trainer, for each");
    }
  }
  if (job.accelerator != nullptr) {
    STOKER_ASSIGN_OR_RETURN(const auto devices, job.accelerator->Devices());
    if (ranks > std::ssize(devices)) {
      return internal::FailedPrecondition(
          ranks, " ranks need a GPU each, but this process sees ",
          devices.size());
    }
  }
  STOKER_ASSIGN_OR_RETURN(
      const std::vector<std::unique_ptr<Communicator>> world,
      Communicator::ForThreads(ranks, options));
  internal::Mutex mutex;  // Guards `first_failure`.
  absl::Status first_failure;
  const auto note_failure = [&](const absl::Status& error) {
    const internal::MutexLock lock(mutex);
    first_failure.Update(error);
  };
  const auto run = [&](int rank) {
    return RunRank(*state_, *world[rank], note_failure);
  };

  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int rank = 1; rank < ranks; ++rank) {
    absl::StatusOr<std::thread> thread = internal::StartThread(
        Cat("rank ", rank), [&run, rank] { run(rank).IgnoreError(); });
    if (!thread.ok()) {
      note_failure(thread.status());
      world[rank]->Abort(thread.status());
      break;
    }
    threads.push_back(*std::move(thread));
  }
  absl::StatusOr<TrainingResult> result = run(0);
  for (std::thread& thread : threads) thread.join();
  STOKER_RETURN_IF_ERROR(first_failure);
  return result;
}

void Trainer::RequestStop() {
  if (CheckProcess().ok()) state_->stop.Set();
}

}  // namespace stoker
