#include "data_workers/coordinator/source.h"

#include <algorithm>
#include <utility>

#include "data_workers/coordinator/run_call.h"
#include "data_workers/coordinator/source_metrics.h"
#include "stoker/device_feed.h"
#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr char kAgreementHook[] = "the agreement with the other ranks";

// The number of chunks to make before any is reused: as many as a queue could
// hold anyway. A source with feeds keeps no spares, as pinned memory is scarce.
int SpareChunks(const SourceOptions& options) {
  constexpr int64_t kMost = 32;
  if (!options.feeds.empty()) return 0;
  return static_cast<int>(std::min(options.max_buffered_batches, kMost));
}

}  // namespace

std::shared_ptr<Source> Source::Create(const std::shared_ptr<Context>& context,
                                       SourcePlan plan) {
  auto source = std::make_shared<Source>(context, std::move(plan));
  for (const auto& ring : source->rings()) ring->SetFeeder(source);
  return source;
}

Source::Source(const std::shared_ptr<Context>& context, SourcePlan plan)
    : WorkerGroup(context, "source", WorkerOptionsOf(plan.options)),
      plan_(std::move(plan)),
      layout_(plan_.chunk_blobs, plan_.options.batch_axes,
              plan_.chunking == Chunking::kWhole),
      pool_(plan_.options.feeds.empty()
                ? context->pool().shared_from_this()
                : plan_.options.feeds[0]->host_pool().shared_from_this()),
      free_chunks_(std::make_shared<BatchPool>(layout_.names, pool_,
                                               SpareChunks(plan_.options))),
      free_batches_(std::make_shared<BatchPool>(plan_.options.blobs, pool_)),
      rings_(MakeReplicaRings(context, plan_.options, label())),
      pipeline_(plan_, layout_, ReplicaQueues(rings_), label()),
      admission_(plan_, pipeline_),
      idle_(plan_.options, pipeline_, admission_, context->timeline()),
      next_metrics_push_(
          After(context->clock().Now(), plan_.options.metrics_interval)) {
  for (int id = 0; id < plan_.options.num_threads; ++id) {
    buffers_.emplace_back(layout_, *pool_);
  }
  if (plan_.sampling.agree) {
    agreement_.emplace(plan_.sampling, *context);
    plan_.sampling.agree = nullptr;
  }
}

Source::~Source() {
  free_chunks_->Close();
  free_batches_->Close();
}

void Source::Work(MutexLock& lock, Worker& worker) {
  ThreadBuffers& buffers = buffers_[worker.id()];
  worker.call.rank = plan_.sampling.rank;
  worker.call.world_size = plan_.sampling.world_size;
  worker.call.max_buffered_bytes = plan_.options.max_buffered_bytes;
  TimeStagesFor(&worker.call);
  bool may_read_ahead = false;
  while (!IsOver()) {
    if (!idle_.HasWorkFor(worker.id())) {
      SetActivity(worker, Activity::kWaiting);
      idle_.Wait(lock, worker.id());
    } else if (!pipeline_.CanPublish()) {
      if (may_read_ahead && ShouldReadAhead()) {
        may_read_ahead = ReadAhead(worker);
      } else {
        MakeCall(worker, buffers);
        may_read_ahead = plan_.turns != nullptr;
      }
    } else if (pipeline_.NeedsRound()) {
      AgreeOnStep(worker);
    } else if (pipeline_.HasBatch()) {
      PublishBatch(worker, buffers.cut);
    } else {
      EndEpoch(worker);
    }
  }
}

void Source::AfterWork(Worker& worker) {
  TimeStagesFor(nullptr);
  if (pipeline_.BeginLastRound()) {
    BeginHook(worker, kAgreementHook);
    const absl::Status error = pipeline_.end_status();
    const MutexUnlock unlock(mutex_);
    agreement_->Leave(error);
  }
  const MutexUnlock unlock(mutex_);
  worker.call.scratch.clear();
}

void Source::MakeCall(Worker& worker, ThreadBuffers& buffers) {
  Call& call = worker.call;
  buffers.draft.Begin(free_chunks_->Take());
  pipeline_.BeginCall(call);
  SetActivity(worker, Activity::kInCall);
  admission_.BeginCall();
  idle_.WakeOneIfUseful();
  pipeline_.TakeSpentChunks(buffers.spent_chunks);

  CallResult result = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const MutexUnlock unlock(mutex_);
    buffers.spent_chunks.clear();
    CallResult made = RunCall(plan_, call, buffers.draft);
    if (!made.error.ok()) made.error = BlameCall(worker, made.error);
    return made;
  }();
  admission_.EndCall();
  if (!call.stages.is_blank) stages_.Add(std::exchange(call.stages, {}));
  if (stopping()) {
    const MutexUnlock unlock(mutex_);
    result.chunk.reset();
    return;
  }

  if (!result.error.ok()) CancelCallsAfter(call.index);
  pipeline_.EndCall(result);
  if (pipeline_.has_failed()) CancelCallsAfter(-1);
  if (ThreadTuner* tuner = admission_.tuner()) TuneThreads(*tuner);
  if (pipeline_.bad_records().has_warnings()) LogBadRecords(worker);
  if (worker.since >= next_metrics_push_) PushMetrics(worker, nullptr);
}

bool Source::ShouldReadAhead() const {
  return plan_.turns->are_blocks_slow() && admission_.MayReadAhead();
}

bool Source::ReadAhead(Worker& worker) {
  Call& call = worker.call;
  SetActivity(worker, Activity::kReadingAhead);
  admission_.BeginReadAhead();
  idle_.WakeOneIfUseful();
  bool has_read = false;
  {
    const MutexUnlock unlock(mutex_);
    has_read = plan_.turns->ReadAhead(call);
  }
  admission_.EndReadAhead();
  if (has_read) stages_.Add(std::exchange(call.stages, {}));
  return has_read;
}

void Source::AgreeOnStep(Worker& worker) {
  const RoundOffer offer = pipeline_.BeginRound();
  BeginHook(worker, kAgreementHook);
  const absl::StatusOr<AgreedStep> step =
      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        const MutexUnlock unlock(mutex_);
        const TimelineSpan span(context().timeline(), "AGREE",
                                {{"source", name()}});
        return agreement_->Step(offer);
      }();
  pipeline_.EndRound(step);
  if (!step.ok() && !IsOver()) OnFailure(Annotate(step.status(), label()));
}

void Source::PublishBatch(Worker& worker, Cut& cut) {
  pipeline_.CutBatch(cut);
  if (cut.is_dropped) {
    SetActivity(worker, Activity::kRebatching);
    const MutexUnlock unlock(mutex_);
    cut.pieces.clear();
    return;
  }

  BatchRing& ring = pipeline_.queues().RingFor(cut.info.index);
  const bool is_ready = cut.is_one_chunk && plan_.padding.empty();
  OwnedBatch batch =
      is_ready ? std::move(cut.pieces[0].chunk) : free_batches_->Take();
  const BatchRing::Ticket ticket = ring.Reserve(cut.bytes);
  cut.Label(*batch);
  if (is_ready) {
    cut.pieces.clear();
    ring.Fill(ticket, std::move(batch));
    return;
  }

  SetActivity(worker, Activity::kRebatching);
  idle_.WakeOneIfUseful();
  absl::Status status;
  {
    const MutexUnlock unlock(mutex_);
    status = CallCatching([&] {
      const TimelineSpan span(context().timeline(), "REBATCH",
                              {{"source", name()}, {"batch", cut.info.index}});
      return cut.Assemble(layout_, plan_.padding, *pool_, *batch);
    });
    cut.pieces.clear();
    if (status.ok()) {
      ring.Fill(ticket, std::move(batch));
      return;
    }
    // Consumers wait for this slot, so nothing may be thrown past it.
    status = CallCatching([&] {
      return Annotate(status, Cat(label(), ", batch ", cut.info.index));
    });
    ring.CloseAt(ticket, status);
  }
  OnFailure(status);
}

void Source::EndEpoch(Worker& worker) {
  const std::optional<EpochCounts> ended = pipeline_.EndEpoch();
  if (pipeline_.is_closed()) EndWork();
  if (ended.has_value()) PushMetrics(worker, &*ended);
}

void Source::LogBadRecords(Worker& worker) {
  // One thread logs at a time, so that the lines keep the stream's order.
  if (std::exchange(is_logging_, true)) return;
  while (pipeline_.bad_records().has_warnings()) {
    const std::vector<std::string> lines =
        pipeline_.bad_records().TakeWarnings(label());
    BeginHook(worker, "the log sink");
    const MutexUnlock unlock(mutex_);
    for (const std::string& line : lines)
      context().Log(LogLevel::kWarning, line);
  }
  is_logging_ = false;
}

void Source::PushMetrics(Worker& worker, const EpochCounts* ended_epoch) {
  BeginHook(worker, "the metric sink");
  next_metrics_push_ = After(worker.since, plan_.options.metrics_interval);
  const SourceMetrics totals = Totals();
  const MutexUnlock unlock(mutex_);
  ExportSourceMetrics(context(), name(), totals);
  if (ended_epoch != nullptr) {
    ExportEpochCounts(context(), name(), *ended_epoch);
  }
}

void Source::OnFailure(const absl::Status& error) {
  pipeline_.Close(error);
  EndWork();
}

void Source::EndWork() {
  CancelCallsAfter(-1);
  idle_.Close();
}

void Source::CancelCallsAfter(int64_t index) {
  for (Worker& worker : workers()) {
    // Any call may need the block that is being read ahead.
    if ((worker.activity == Activity::kInCall && worker.call.index > index) ||
        (worker.activity == Activity::kReadingAhead && index < 0)) {
      worker.call.cancelled = true;
    }
  }
}

void Source::BeginHook(Worker& worker, const char* hook) {
  worker.hook = hook;
  SetActivity(worker, Activity::kInHook);
  idle_.WakeOneIfUseful();
}

void Source::TuneThreads(ThreadTuner& tuner) {
  const TimePoint now = context().clock().Now();
  if (IsOver() || !tuner.CountCall(now)) return;
  tuner.Review(now, WorkTime());
  // If the tuner's number falls, the threads beyond it stay and sleep.
  while (num_threads() < tuner.threads()) {
    buffers_.emplace_back(layout_, *pool_);
    if (AddThread().ok()) {
      pipeline_.AddWorker();
    } else {
      buffers_.pop_back();
      tuner.Cap(num_threads());
    }
  }
}

absl::Duration Source::WorkTime() const {
  return TimeSpent(Activity::kInCall) + TimeSpent(Activity::kReadingAhead) +
         TimeSpent(Activity::kRebatching);
}

SourceMetrics Source::Totals() {
  SourceMetrics totals;
  for (const auto& ring : rings_) {
    totals.samples += ring->taken_samples();
    totals.queued_batches += ring->CountReadyBatches();
    totals.consumer_wait += ring->consumer_wait();
  }
  if (const double seconds = absl::ToDoubleSeconds(TimeRunning());
      seconds > 0) {
    totals.samples_per_s = static_cast<double>(totals.samples) / seconds;
  }
  totals.queue_fill = static_cast<double>(totals.queued_batches) /
                      static_cast<double>(admission_.max_batches());
  pipeline_.queues().Refresh();
  totals.buffered_bytes = stopping() ? 0 : pipeline_.BufferedBytes();
  totals.work_time = WorkTime();
  totals.blocked_time = TimeSpent(Activity::kWaiting);
  for (size_t stage = 0; stage < kNumStages; ++stage) {
    totals.stages[stage] = {absl::FromChrono(stages_.time[stage]),
                            stages_.bytes[stage]};
  }
  return totals;
}

void Source::OnStopRequested() {
  for (const auto& ring : rings_) ring->Stop();
  if (plan_.turns != nullptr) plan_.turns->Stop();
  if (agreement_) agreement_->Cancel();
  const MutexLock lock(mutex_);
  idle_.Close();
}

void Source::DropBuffers() {
  // The thread that asked for the stop may not have stopped the rings yet.
  for (const auto& ring : rings_) ring->Stop();
  for (const auto& ring : rings_) ring->DropQueued();
  std::vector<OwnedBatch> left_over;
  {
    const MutexLock lock(mutex_);
    pipeline_.Abandon(left_over);
  }
  // No thread takes a chunk or a batch any more.
  free_chunks_->Close();
  free_batches_->Close();
}

void Source::OnLastExit() {
  ExportSourceMetrics(context(), name(), metrics());
  plan_.fetch = nullptr;
  if (agreement_) agreement_->Release();
  plan_.options.hooks = {};
}

void Source::OnRoom() {
  const MutexLock lock(mutex_);
  if (!stopping()) idle_.WakeOneIfUseful();
}

std::string Source::DescribeWork() {
  const MutexLock lock(mutex_);
  return DescribeWorkers() + pipeline_.Describe();
}

absl::StatusOr<int64_t> Source::SetBatchSize(
    int64_t batch_size, std::optional<int64_t> from_batch) {
  STOKER_RETURN_IF_ERROR(
      Annotate(CheckBatchSize(batch_size, plan_.slice().world_size), label()));
  if (plan_.has_fixed_batch_size) {
    return FailedPrecondition(label(),
                              ": with buckets or a Fetcher, the saved state "
                              "relies on the batch size, so it cannot change");
  }
  const MutexLock lock(mutex_);
  STOKER_ASSIGN_OR_RETURN(const int64_t first,
                          pipeline_.SetBatchSize(batch_size, from_batch));
  idle_.WakeOneIfUseful();
  return first;
}

SourceMetrics Source::metrics() {
  const MutexLock lock(mutex_);
  SourceMetrics all = Totals();
  const std::deque<EpochCounts>& epochs = pipeline_.epochs().history();
  all.epochs.assign(epochs.begin(), epochs.end());
  all.bad_records = pipeline_.bad_records().messages();
  return all;
}

absl::StatusOr<DataState> Source::StateAfter(const Batch& batch) const {
  if (!plan_.start.has_value()) {
    return FailedPrecondition(
        label(),
        " is no data set, stream or Fetcher, so it has no state to save");
  }
  const std::string* names = batch.names().data();
  if (batch.names().empty()) return *plan_.start;
  if (names != free_chunks_->names().data() &&
      names != free_batches_->names().data()) {
    return InvalidArgument("the batch is not from ", label());
  }
  return StateAfterBatch(plan_, BatchData::Of(batch)->info);
}

int Source::CountActiveThreads() const {
  const MutexLock lock(mutex_);
  return admission_.active_threads();
}

}  // namespace stoker::internal
