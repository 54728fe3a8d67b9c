#include "training/run/rank_run.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "stoker/data_parallel.h"
#include "stoker/timeline.h"
#include "training/checkpoint/state.h"
#include "training/run/job_checks.h"
#include "training/run/settings.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

void FillInDefaults(TrainingJob& job, const Communicator& world) {
  const int share = world.num_cores();
  if (job.num_threads == 0) job.num_threads = share;
  if (job.cpu.num_threads == 0) job.cpu.num_threads = share;
}

bool IsDue(int64_t count, int64_t every) {
  return every > 0 && count % every == 0;
}

template <typename Callback, typename... Arguments>
absl::Status Notify(const char* name, const Callback& callback,
                    const Arguments&... arguments) {
  if (!callback) return absl::OkStatus();
  return Annotate(CallCatching([&] { return callback(arguments...); }), name);
}

}  // namespace

RankRun::RankRun(TrainingJob job, const TrainerCallbacks& callbacks,
                 StopRequest& request, Communicator& world)
    : job_(std::move(job)),
      callbacks_(callbacks),
      clock_(world.context()->clock()),
      workspace_(world.context()),
      vote_(request, world),
      watch_(request, world, job_.stop_patience),
      tools_{job_, world, vote_, watch_, {}},
      record_(tools_, nets_, workspace_),
      net_(tools_, workspace_),
      progress_{.rank = world.rank(),
                .world_size = world.size(),
                .workspace = workspace_},
      request_(request) {}

absl::StatusOr<TrainingResult> RankRun::Run() {
  STOKER_RETURN_IF_ERROR(Prepare());
  STOKER_RETURN_IF_ERROR(PrepareInput());
  STOKER_RETURN_IF_ERROR(record_.ClaimFolder());
  STOKER_RETURN_IF_ERROR(Notify("on_start", callbacks_.on_start, progress_));

  start_ = clock_.Now();
  STOKER_ASSIGN_OR_RETURN(bool finished, Train());
  STOKER_ASSIGN_OR_RETURN(Checkpoint state, CaptureAndSave());
  TrainingResult result = {.steps = state.step,
                           .samples = state.samples,
                           .training_time = clock_.Since(start_)};
  if (!progress_.epoch_ended)
    STOKER_RETURN_IF_ERROR(CountRecords(net_.counts_so_far()).status());
  // A source that is not indexed agrees on its steps with the other ranks. It
  // is stopped now, so that no agreement is left half done.
  if (!job_.train.is_indexed()) net_.StopSource();
  if (finished && !job_.evaluation.empty()) {
    STOKER_ASSIGN_OR_RETURN(finished, EvaluateAndReport());
    result.evaluation = evaluation_;
  }
  STOKER_RETURN_IF_ERROR(vote_.Finish());
  record_.PruneIfDue();

  if (result.training_time > absl::ZeroDuration()) {
    result.samples_per_s =
        static_cast<double>(state.samples - record_.resumed_samples()) /
        absl::ToDoubleSeconds(result.training_time);
  }
  result.trained = nets_.Trained();
  result.frozen = nets_.Untrained();
  result.stopped = !finished;
  result.skipped = skipped_;
  result.dropped = dropped_;
  result.weights = std::move(state.weights);
  result.weights_digest =
      Cat(absl::Hex(DigestOf(result.weights), absl::kZeroPad16));
  return result;
}

absl::Status RankRun::Prepare() {
  Communicator& world = tools_.world;
  STOKER_RETURN_IF_ERROR(CheckJob(job_));
  FillInDefaults(job_, world);
  STOKER_RETURN_IF_ERROR(watch_.Start());
  STOKER_RETURN_IF_ERROR(AgreeOnJob(job_, world));
  STOKER_RETURN_IF_ERROR(record_.Open());
  FitSchedule(job_, record_.step(), record_.data_state().value_or(DataState()));

  if (!job_.registry) job_.registry = OperatorRegistry::Standard();
  NetOptions& options = tools_.net_options;
  options.registry = &*job_.registry;
  options.communicator = &world;
  STOKER_RETURN_IF_ERROR(PrepareDevice());
  results_.emplace(tools_.device.get(), world);
  progress_.backend = options.backend.get();
  progress_.feed = tools_.feed.get();
  STOKER_ASSIGN_OR_RETURN(
      nets_, MakeTrainingNets(job_.model, job_.optimizer, *options.registry));
  STOKER_RETURN_IF_ERROR(
      CheckBatchNorm(job_, nets_, world.size(), *options.registry));
  STOKER_ASSIGN_OR_RETURN(nets_,
                          MakeDataParallel(std::move(nets_), world.size(),
                                           {.registry = options.registry}));
  STOKER_RETURN_IF_ERROR(record_.Begin());
  if (job_.evaluation.empty()) return absl::OkStatus();
  return Annotate(EvaluationPass(tools_, workspace_).Create(), "evaluation");
}

absl::Status RankRun::PrepareDevice() {
  Communicator& world = tools_.world;
  std::shared_ptr<Backend>& backend = tools_.net_options.backend;
  if (job_.accelerator == nullptr) {
    STOKER_ASSIGN_OR_RETURN(backend,
                            CreateCpuBackend(world.context(), job_.cpu));
    return absl::OkStatus();
  }
  STOKER_ASSIGN_OR_RETURN(const auto devices, job_.accelerator->Devices());
  // A scheduler may let each process see only its own GPU.
  const int index = devices.size() == 1 ? 0 : world.local_rank();
  STOKER_ASSIGN_OR_RETURN(
      tools_.device,
      job_.accelerator->Open(world.context(), index, job_.device));
  backend = tools_.device->backend();
  STOKER_ASSIGN_OR_RETURN(tools_.feed, tools_.device->CreateFeed(job_.feed));
  return world.size() > 1 ? tools_.device->Attach(world) : absl::OkStatus();
}

absl::Status RankRun::PrepareInput() {
  const DataState place = record_.data_state().value_or(DataState());
  // A checkpoint may lie beyond the job's epochs. Then no step is due.
  const absl::Status added =
      net_.AddSource({.queue = kTrainQueue,
                      .source = job_.train,
                      .epochs = std::max(job_.epochs, place.epoch + 1),
                      .shuffle = job_.shuffle,
                      .resume = record_.data_state(),
                      .surplus = job_.surplus});
  STOKER_RETURN_IF_ERROR(
      record_.data_state()
          ? Annotate(added, Cat("cannot resume from step ", record_.step()))
          : added);
  STOKER_RETURN_IF_ERROR(net_.CreateNet(nets_.train));
  STOKER_ASSIGN_OR_RETURN(const DataState start, net_.source().StateAfter({}));
  record_.SetStart(start);

  progress_.step = progress_.loss_step = record_.step();
  progress_.epoch = std::min(place.epoch, job_.epochs - 1);
  const int64_t final_step = FinalStep(job_, progress_.step, place);
  progress_.last_step = std::clamp(job_.max_steps.value_or(final_step),
                                   progress_.step, final_step);
  progress_.source = &net_.source();
  return absl::OkStatus();
}

absl::StatusOr<bool> RankRun::Train() {
  while (progress_.step < progress_.last_step) {
    STOKER_ASSIGN_OR_RETURN(const StepOutcome outcome, TakeStep());
    if (outcome == StepOutcome::kStopped) return false;
    if (outcome == StepOutcome::kEndOfData) return FailForEmptyEpoch();
    const bool stepped = outcome == StepOutcome::kStepped;
    if (stepped) {
      STOKER_RETURN_IF_ERROR(Notify("on_step", callbacks_.on_step, progress_));
    } else {
      record_.EndEpoch();
      progress_.epoch_ended = true;
    }
    if (progress_.epoch_ended) {
      STOKER_ASSIGN_OR_RETURN(
          const EpochCounts counts,
          CountRecords(net_.CountsOfEpoch(progress_.epoch)));
      STOKER_RETURN_IF_ERROR(
          Notify("on_epoch_end", callbacks_.on_epoch_end, progress_, counts));
      if (progress_.epoch + 1 == job_.epochs) break;
    }
    if (progress_.step == progress_.last_step) break;

    // For data that is not indexed, an epoch's end shows only after its last
    // step. A checkpoint of that step is then written again.
    if (!job_.checkpoints.dir.empty() &&
        IsDue(progress_.step, job_.checkpoints.every_steps)) {
      STOKER_RETURN_IF_ERROR(CaptureAndSave().status());
    }
    if (!job_.evaluation.empty() && progress_.epoch_ended &&
        IsDue(progress_.epoch + 1, job_.evaluate_every)) {
      STOKER_ASSIGN_OR_RETURN(const bool evaluated, EvaluateAndReport());
      if (!evaluated) return false;
    }
  }
  return true;
}

absl::StatusOr<StepOutcome> RankRun::TakeStep() {
  const int64_t step = progress_.step + 1;
  const TimelineSpan span(workspace_.context()->timeline(), "step",
                          {{"step", step}});
  const TimePoint began = clock_.Now();
  progress_.batch = Batch();  // So that its memory can be used again.
  const absl::StatusOr<StepOutcome> outcome = net_.Step();
  if (!outcome.ok()) return Annotate(outcome.status(), Cat("in step ", step));
  if (*outcome != StepOutcome::kStepped) return *outcome;

  const Batch& batch = net_.batch();
  STOKER_RETURN_IF_ERROR(results_->Add(
      {step, batch.size()}, {.loss = &net_.loss()},
      [this](const StepResult& result) { return NoteResult(result); }));
  // The first and the last step wait for their results, so that there is a loss
  // to report from the start, and the final loss at the end.
  if (std::exchange(is_first_step_, false) || step == progress_.last_step) {
    STOKER_RETURN_IF_ERROR(FlushResults());
  }
  STOKER_ASSIGN_OR_RETURN(const DataState after,
                          net_.source().StateAfter(batch));
  record_.AddStep(batch.size(), after);

  const TimePoint now = clock_.Now();
  watch_.NoteProgress(absl::FromChrono(now - began));
  progress_.step = step;
  progress_.epoch = batch.info().epoch;
  progress_.epoch_ended = after.epoch > progress_.epoch;
  progress_.training_time = absl::FromChrono(now - start_);
  progress_.batch = batch;
  return StepOutcome::kStepped;
}

absl::Status RankRun::FailForEmptyEpoch() {
  const int64_t epoch = record_.data_state()->epoch;
  const std::string problem = Cat("source ", Quoted(kTrainQueue),
                                  " has no samples in epoch ", epoch + 1);
  if (progress_.step == 0) return FailedPrecondition(problem);
  STOKER_RETURN_IF_ERROR(CaptureAndSave().status());
  return FailedPrecondition(
      problem, "; if its data can be read only once, set epochs = ", epoch);
}

absl::StatusOr<EpochCounts> RankRun::CountRecords(const EpochCounts& own) {
  STOKER_ASSIGN_OR_RETURN(const EpochCounts counts, net_.SumOnAllRanks(own));
  skipped_ += counts.skipped;
  dropped_ += counts.dropped;
  if (progress_.rank == 0 && counts.skipped + counts.dropped > 0) {
    workspace_.context()->Log(
        LogLevel::kWarning,
        Cat("epoch ", counts.epoch + 1, " left records out: ", counts.skipped,
            " skipped as bad, ", counts.dropped, " dropped"));
  }
  return counts;
}

absl::Status RankRun::NoteResult(const StepResult& result) {
  if (!std::isfinite(result.loss)) {
    return FailedPrecondition(
        "the loss is not finite (", result.loss, ") in step ", result.step,
        "; lower the learning rate, or look for bad values in the data");
  }
  progress_.loss = result.loss;
  progress_.loss_step = result.step;
  watch_.NoteProgress();  // A device may have many slow steps left to run.
  record_.PruneIfDue();
  return absl::OkStatus();
}

absl::Status RankRun::FlushResults() {
  return results_->Flush(
      [this](const StepResult& result) { return NoteResult(result); });
}

absl::StatusOr<bool> RankRun::EvaluateAndReport() {
  STOKER_RETURN_IF_ERROR(FlushResults());
  const TimelineSpan span(workspace_.context()->timeline(), "evaluation",
                          {{"step", progress_.step}});
  const TimePoint began = clock_.Now();
  STOKER_RETURN_IF_ERROR(pass_.emplace(tools_, workspace_).Create());
  const absl::StatusOr<std::optional<Evaluation>> outcome =
      pass_->Run([this](const Batch& batch, const Workspace& blobs) {
        return Notify("on_evaluation_batch", callbacks_.on_evaluation_batch,
                      progress_, batch, blobs);
      });
  STOKER_RETURN_IF_ERROR(Annotate(
      outcome.status(), Cat("in the evaluation after step ", progress_.step)));
  pass_.reset();
  evaluation_ = *outcome;
  if (!evaluation_) return false;
  STOKER_RETURN_IF_ERROR(Notify("on_evaluation", callbacks_.on_evaluation,
                                progress_, *evaluation_));
  start_ += clock_.Now() - began;
  return true;
}

absl::StatusOr<Checkpoint> RankRun::CaptureAndSave() {
  STOKER_RETURN_IF_ERROR(FlushResults());
  STOKER_ASSIGN_OR_RETURN(Checkpoint state, record_.Capture());
  STOKER_ASSIGN_OR_RETURN(const std::string path, record_.Save(state));
  if (!path.empty()) {
    STOKER_RETURN_IF_ERROR(
        Notify("on_checkpoint", callbacks_.on_checkpoint, progress_, path));
  }
  return state;
}

}  // namespace stoker::internal
