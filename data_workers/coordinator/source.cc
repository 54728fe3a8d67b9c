#include "data_workers/coordinator/source.h"

#include <algorithm>
#include <utility>

#include "data_workers/batching/buckets.h"
#include "stoker/device_feed.h"
#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kEpochsRemembered = 1000;

// As many as a queue could hold anyway. Pinned memory is too scarce for it.
int ChunkStock(const SourceOptions& options) {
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
      layout_(plan_.chunk_blobs, plan_.options),
      pool_(plan_.options.feeds.empty()
                ? context->pool().shared_from_this()
                : plan_.options.feeds[0]->host_pool().shared_from_this()),
      chunk_shelf_(std::make_shared<BatchShelf>(layout_.names, pool_,
                                                ChunkStock(plan_.options))),
      batch_shelf_(std::make_shared<BatchShelf>(plan_.options.blobs, pool_)),
      queues_(context, plan_.options, label()),
      schedule_(plan_.options.batch_size),
      order_(plan_.options.order, num_threads()),
      rebatcher_(plan_, layout_, schedule_),
      epoch_(plan_.start ? plan_.start->epoch : 0),
      epoch_has_samples_(plan_.start && plan_.start->position > 0),
      next_metrics_push_(
          After(context->clock().Now(), plan_.options.metrics_interval)) {
  for (int id = 0; id < num_threads(); ++id) {
    desks_.emplace_back(id, layout_, *pool_);
  }
  sleepers_.reserve(desks_.size());
  if (plan_.has_auto_threads) tuner_.emplace();
  if (plan_.sampling.agree) {
    agreement_.emplace(plan_.sampling, *context);
    agreement_is_open_ = true;
    plan_.sampling.agree = nullptr;
  }
  BeginEpoch();
  if (plan_.is_stream()) {
    rebatcher_.Resume(plan_.start->position, plan_.start_mark);
  }
  bad_records_in_epoch_ = plan_.start_mark.bad_records;
}

Source::~Source() {
  chunk_shelf_->Close();
  batch_shelf_->Close();
}

void Source::Work(Lock& lock, Worker& worker) {
  Desk& desk = desks_[worker.id()];
  worker.call.rank = plan_.sampling.rank;
  worker.call.world_size = plan_.sampling.world_size;
  TimeStagesFor(&worker.call);
  while (!IsOver()) {
    if (!HasWorkFor(worker.id())) {
      Rest(lock, worker, desk);
    } else if (!CanPublish()) {
      MakeCall(lock, worker, desk);
    } else if (NeedsAgreement()) {
      AgreeOnStep(lock, worker);
    } else if (rebatcher_.HasBatch() || agreed_step_) {
      CutNextBatch(desk.cut);
      PublishBatch(lock, worker, desk.cut);
    } else {
      EndEpoch(lock, worker);
    }
  }
}

void Source::AfterWork(Lock& lock, Worker& worker) {
  TimeStagesFor(nullptr);
  LeaveAgreement(lock, worker);
  lock.unlock();
  worker.call.scratch.clear();
  lock.lock();
}

void Source::MakeCall(Lock& lock, Worker& worker, Desk& desk) {
  desk.draft.Begin(chunk_shelf_->Take());
  Call& call = worker.call;
  call.Begin(epoch_, order_.Start(worker.id()));
  const int64_t batch = epoch_first_batch_ + call.index;
  call.batch_size = plan_.slice().SizeIn(schedule_.SizeOf(batch));
  call.earlier_calls =
      plan_.start && plan_.start->epoch == epoch_ ? plan_.start_mark.call : 0;
  call.offset = schedule_.SamplesIn(epoch_first_batch_, batch);
  SetActivity(worker, Activity::kInCall);
  ++running_calls_;
  WakeOneIfUseful();
  if (!spent_chunks_.empty()) desk.spent_chunks.swap(spent_chunks_);

  lock.unlock();
  desk.spent_chunks.clear();
  CallResult result = RunFetch(worker, desk.draft);
  lock.lock();
  --running_calls_;
  if (!call.stages.is_blank) CollectStages(call.stages);
  if (stopping()) {
    lock.unlock();
    result.chunk.reset();
    lock.lock();
    return;
  }

  if (!result.error.ok()) CancelCallsAfter(call.index);
  const bool is_next = failure_.ok() && order_.PassAtOnce(result);
  if (is_next) {
    CollectResult(result);
  } else {
    order_.Finish(std::move(result));
  }
  if (!is_next || !failure_.ok()) CollectResults();
  if (tuner_) TuneThreads();
  if (!bad_records_.empty()) LogBadRecords(lock, worker);
  if (worker.since >= next_metrics_push_) PushMetrics(lock, worker, nullptr);
}

CallResult Source::RunFetch(Worker& worker, ChunkDraft& draft) {
  Call& call = worker.call;
  call.late_error = absl::OkStatus();
  call.bad_records.clear();
  CallResult result{.index = call.index, .worker_id = worker.id()};
  const absl::Status status = CallCatching([&]() -> absl::Status {
    const TimelineSpan span(
        context().timeline(), "FETCH",
        {{"source", name()}, {"epoch", call.epoch}, {"call", call.index}});
    if (plan_.is_stream()) {
      draft.chunk().info.mark = {.call = call.earlier_calls + call.index};
    }
    STOKER_RETURN_IF_ERROR(plan_.fetch(call, draft));
    return FinishChunk(call, draft, result);
  });
  draft.Discard();
  if (!status.ok()) {
    result.chunk.reset();
    result.error = BlameCall(worker, status);
    return result;
  }
  if (!call.late_error.ok()) result.error = BlameCall(worker, call.late_error);
  result.saw_end = call.saw_end;
  result.counts = call.counts;
  result.bad_records.swap(call.bad_records);
  return result;
}

absl::Status Source::FinishChunk(Call& call, ChunkDraft& draft,
                                 CallResult& result) {
  STOKER_ASSIGN_OR_RETURN(result.chunk, draft.Finish());
  if (result.chunk == nullptr) return absl::OkStatus();
  // An empty chunk is an empty batch if chunks pass whole, unless it only says
  // that the data has ended. A stream's last shows what its empty batches hold.
  const bool rebatching = plan_.chunking == Chunking::kRebatch;
  const bool is_needed_if_empty = plan_.is_stream()
                                      ? call.saw_end || call.index == 0
                                      : !rebatching && !call.saw_end;
  const int64_t samples = result.chunk->size;
  if (call.cancelled || (samples == 0 && !is_needed_if_empty)) {
    result.chunk.reset();
    return absl::OkStatus();
  }
  result.has_spare_rows = draft.has_spare_rows();
  result.bytes = result.chunk->CountBytes();
  if (rebatching) result.weight = std::max<int64_t>(samples, 1);
  return plan_.buckets ? SortIntoBuckets(call, result) : absl::OkStatus();
}

absl::Status Source::SortIntoBuckets(Call& call, CallResult& result) const {
  BatchData& chunk = *result.chunk;
  ResumeMark& mark = chunk.info.mark;
  const size_t blob = std::ranges::find(layout_.names, plan_.buckets->blob) -
                      layout_.names.begin();
  STOKER_ASSIGN_OR_RETURN(
      result.buckets,
      PlanBuckets(*plan_.buckets, chunk.tensors[blob], chunk.size,
                  plan_.sampling.shuffle, mark.call, call));
  mark.bucket_digest =
      DigestOfBuckets(result.buckets, chunk.size, call.bad_records);
  const bool is_partly_done = call.index == 0 &&
                              call.epoch == plan_.start->epoch &&
                              plan_.start_mark.used > 0;
  if (!is_partly_done || mark.bucket_digest == plan_.start_mark.bucket_digest) {
    return absl::OkStatus();
  }
  return FailedPrecondition(
      "the state was saved within a window of buckets that now has other "
      "lengths or other bad records, so samples would be lost or repeated; "
      "resume with the options as they were");
}

void Source::CancelCallsAfter(int64_t index) {
  for (Worker& worker : workers()) {
    if (worker.activity == Activity::kInCall && worker.call.index > index) {
      worker.call.cancelled = true;
    }
  }
}

void Source::CollectResults() {
  while (failure_.ok()) {
    std::optional<CallResult> result = order_.Pop();
    if (!result.has_value()) break;
    CollectResult(*result);
  }
  if (!failure_.ok()) CancelCallsAfter(-1);
  if (!failure_.ok() || order_.EpochIsOver()) {
    rebatcher_.EndInput(/*failed=*/!failure_.ok());
  }
}

void Source::CollectResult(CallResult& result) {
  EpochCounts& counts = counts_.back();
  counts.skipped += result.counts.skipped;
  counts.dropped += result.counts.dropped;
  counts.filtered += result.counts.filtered;
  counts.repeated += result.counts.repeated;
  failure_ = result.error;
  if (const absl::Status status = CollectChunk(result); !status.ok()) {
    failure_ =
        Annotate(status, Cat(label(), ", worker ", result.worker_id, ", call ",
                             result.index, " of epoch ", epoch_));
  }
  if (result.chunk) spent_chunks_.push_back(std::move(result.chunk));
}

absl::Status Source::CollectChunk(CallResult& result) {
  const int64_t bad_before = bad_records_in_epoch_;
  absl::Status budget;
  if (!result.bad_records.empty()) budget = CountBadRecords(result);
  if (result.chunk == nullptr) {
    rebatcher_.SkipDone(0, result.bad_records);
    if (!result.saw_end) ++empty_calls_in_a_row_;
    return budget;
  }
  if (!budget.ok() && result.chunk->size == 0) return budget;
  empty_calls_in_a_row_ = 0;
  if (bad_records_in_epoch_ > 0) {
    // A stream resumes before the chunk, and a data set after it.
    result.chunk->info.mark.bad_records =
        plan_.is_stream() ? bad_before : bad_records_in_epoch_;
  }
  BatchRing& ring = queues_.RingFor(rebatcher_.next_batch_index());
  const bool is_ready = !finished_ && !agreement_ && plan_.padding.empty() &&
                        ring.has_room() && rebatcher_.CanPassWhole(result);
  STOKER_RETURN_IF_ERROR(is_ready ? PublishWhole(result, ring)
                                  : rebatcher_.Add(result));
  return budget;
}

// The short way, for the usual chunk that is exactly one batch.
absl::Status Source::PublishWhole(CallResult& result, BatchRing& ring) {
  STOKER_RETURN_IF_ERROR(rebatcher_.PassWhole(*result.chunk));
  CountDelivered(result.chunk->size, result.chunk->info);
  ring.Fill(ring.Reserve(result.bytes), std::move(result.chunk));
  return absl::OkStatus();
}

void Source::CountDelivered(int64_t size, const BatchInfo& info) {
  counts_.back().delivered += size;
  if (info.global_end > info.global_begin) epoch_has_samples_ = true;
}

void Source::PublishBatch(Lock& lock, Worker& worker, Cut& cut) {
  EpochCounts& counts = counts_.back();
  if (cut.is_dropped) {
    counts.dropped += cut.size;
    SetActivity(worker, Activity::kRebatching);
    lock.unlock();
    cut.pieces.clear();
    lock.lock();
    return;
  }
  CountDelivered(cut.size, cut.info);
  counts.padded += cut.padding;

  BatchRing& ring = queues_.RingFor(cut.info.index);
  const bool is_ready = cut.is_one_chunk && plan_.padding.empty();
  OwnedBatch batch =
      is_ready ? std::move(cut.pieces[0].chunk) : batch_shelf_->Take();
  const BatchRing::Ticket ticket = ring.Reserve(cut.bytes);
  cut.Label(*batch);
  if (is_ready) {
    cut.pieces.clear();
    ring.Fill(ticket, std::move(batch));
    return;
  }

  SetActivity(worker, Activity::kRebatching);
  WakeOneIfUseful();
  lock.unlock();
  absl::Status status = CallCatching([&] {
    const TimelineSpan span(context().timeline(), "REBATCH",
                            {{"source", name()}, {"batch", cut.info.index}});
    return cut.Assemble(layout_, plan_.padding, *pool_, *batch);
  });
  cut.pieces.clear();
  if (status.ok()) {
    ring.Fill(ticket, std::move(batch));
  } else {
    // Consumers wait for this slot, so nothing may be thrown past it.
    status = CallCatching([&] {
      return Annotate(status, Cat(label(), ", batch ", cut.info.index));
    });
    ring.CloseAt(ticket, status);
  }
  lock.lock();
  if (!status.ok()) Finish(status);
}

void Source::BeginEpoch() {
  const int64_t epochs = plan_.options.epochs;
  if (epochs != kEndlessEpochs && epoch_ >= epochs) {
    Finish(absl::OkStatus());
    return;
  }
  order_.BeginEpoch();
  bad_records_in_epoch_ = 0;
  epoch_end_is_agreed_ = drops_surplus_ = false;
  rebatcher_.BeginEpoch(epoch_);
  epoch_first_batch_ = rebatcher_.next_batch_index();
  if (counts_.size() == kEpochsRemembered) counts_.pop_front();
  counts_.push_back({.epoch = epoch_});
}

// An epoch without samples ends the source, unless other ranks may have had
// them all. That cannot go on for ever.
bool Source::EpochIsFollowed() const {
  constexpr int64_t kMostEmptyEpochs = 1000;
  return epoch_has_samples_ ||
         (plan_.shares_move && empty_epochs_in_a_row_ < kMostEmptyEpochs);
}

void Source::EndEpoch(Lock& lock, Worker& worker) {
  if (!failure_.ok()) {
    Finish(failure_);
    return;
  }
  const EpochCounts ended = counts_.back();
  const bool goes_on = EpochIsFollowed();
  empty_epochs_in_a_row_ = epoch_has_samples_ ? 0 : empty_epochs_in_a_row_ + 1;
  epoch_has_samples_ = false;
  if (goes_on) {
    queues_.MarkEndOfEpoch();
    ++epoch_;
    BeginEpoch();
  } else {
    Finish(absl::OkStatus());
  }
  PushMetrics(lock, worker, &ended);
}

void Source::Finish(const absl::Status& error) {
  if (!std::exchange(finished_, true)) end_status_ = error;
  if (error.ok()) agreement_is_open_ = false;
  queues_.Close(error);
  CancelCallsAfter(-1);
  WakeAll();
}

void Source::OnFailure(const absl::Status& error) { Finish(error); }

void Source::OnStopRequested() {
  queues_.Stop();
  if (plan_.on_stop) plan_.on_stop();
  if (agreement_) agreement_->Cancel();
  const Lock lock = TakeLock();
  WakeAll();
}

void Source::DropBuffers() {
  // In case the thread that asked for the stop has not got that far.
  queues_.Stop();
  for (const auto& ring : rings()) ring->DropQueued();
  std::vector<OwnedBatch> left_over;
  Lock lock = TakeLock();
  left_over.swap(spent_chunks_);
  rebatcher_.Abandon(left_over);
  order_.Abandon(left_over);
  lock.unlock();
  // No thread takes from the shelves any more.
  chunk_shelf_->Close();
  batch_shelf_->Close();
}

void Source::OnLastExit() {
  PushFinalMetrics();
  plan_.fetch = nullptr;
  if (agreement_) agreement_->Release();
  plan_.options.hooks = {};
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
  const Lock lock = TakeLock();
  int64_t earliest = rebatcher_.next_batch_index();
  if (is_agreeing_ || agreed_step_) ++earliest;
  if (plan_.chunking != Chunking::kRebatch) {
    earliest =
        std::max(earliest, epoch_first_batch_ + order_.first_unstarted());
  }
  const int64_t first = from_batch.value_or(earliest);
  if (first < earliest) {
    return FailedPrecondition(label(), ": batch ", first,
                              " is already under way; the size can change from "
                              "batch ",
                              earliest, " on");
  }
  schedule_.Change(first, batch_size);
  WakeOneIfUseful();
  return first;
}

}  // namespace stoker::internal
