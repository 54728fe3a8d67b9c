#include "data_workers/coordinator/pipeline.h"

#include <algorithm>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {

Pipeline::Pipeline(const SourcePlan& plan, const BlobLayout& layout,
                   ReplicaQueues queues, std::string label)
    : plan_(plan),
      label_(std::move(label)),
      queues_(std::move(queues)),
      schedule_(plan.options.batch_size),
      order_(plan.options.order, plan.options.num_threads),
      rebatcher_(plan, layout, schedule_),
      epochs_(plan),
      bad_records_(plan),
      agreement_(plan.sampling) {
  BeginEpoch();
  if (plan.is_stream()) {
    rebatcher_.Resume(plan.start->position, plan.start_mark);
  }
  bad_records_.BeginEpoch(plan.start_mark.bad_records);
}

void Pipeline::BeginEpoch() {
  if (!epochs_.Begin()) {
    Close(absl::OkStatus());
    return;
  }
  order_.BeginEpoch();
  bad_records_.BeginEpoch(0);
  agreement_.BeginEpoch();
  rebatcher_.BeginEpoch(epochs_.epoch());
  epoch_first_batch_ = rebatcher_.next_batch_index();
}

void Pipeline::BeginCall(Call& call) {
  call.Begin(epochs_.epoch(), order_.Start(call.worker_id));
  const int64_t batch = epoch_first_batch_ + call.index;
  call.batch_size = plan_.slice().SizeIn(schedule_.SizeOf(batch));
  const bool is_resumed = plan_.start && plan_.start->epoch == call.epoch;
  call.earlier_calls = is_resumed ? plan_.start_mark.call : 0;
  call.offset = schedule_.SamplesIn(epoch_first_batch_, batch);
}

void Pipeline::EndCall(CallResult& result) {
  const bool is_next = failure_.ok() && order_.PassAtOnce(result);
  if (is_next) {
    Collect(result);
  } else {
    order_.Finish(std::move(result));
  }
  if (!is_next || !failure_.ok()) CollectInOrder();
}

void Pipeline::CollectInOrder() {
  while (failure_.ok()) {
    std::optional<CallResult> result = order_.Pop();
    if (!result.has_value()) break;
    Collect(*result);
  }
  if (!failure_.ok() || order_.EpochIsOver()) {
    rebatcher_.EndInput(/*failed=*/!failure_.ok());
  }
}

void Pipeline::Collect(CallResult& result) {
  // A stream that resumes within a chunk has counted the start of it before.
  if (rebatcher_.is_resuming()) result.counts.skipped = 0;
  epochs_.CountCall(result.counts);
  failure_ = result.error;
  if (const absl::Status status = CollectChunk(result); !status.ok()) {
    failure_ =
        Annotate(status, Cat(label_, ", worker ", result.worker_id, ", call ",
                             result.index, " of epoch ", epochs_.epoch()));
  }
  if (result.chunk) spent_chunks_.push_back(std::move(result.chunk));
}

absl::Status Pipeline::CollectChunk(CallResult& result) {
  const int64_t bad_before = bad_records_.spent();
  int64_t& skipped = epochs_.current().skipped;
  int64_t skipped_before = skipped;
  absl::Status budget;
  if (!result.bad_records.empty()) {
    skipped_before = skipped -= rebatcher_.CountDone(result.bad_records);
    budget = bad_records_.Charge(result, epochs_.current());
  }
  if (result.chunk == nullptr) {
    rebatcher_.SkipDone(0, result.bad_records);
    if (!result.saw_end) ++empty_calls_in_a_row_;
    return budget;
  }
  if (!budget.ok() && result.chunk->size == 0) return budget;
  empty_calls_in_a_row_ = 0;
  result.chunk->info.skipped = plan_.is_stream() ? skipped_before : skipped;
  if (bad_records_.spent() > 0) {
    // A stream resumes before the chunk, and a data set after it.
    result.chunk->info.mark.bad_records =
        plan_.is_stream() ? bad_before : bad_records_.spent();
  }
  BatchRing& ring = queues_.RingFor(rebatcher_.next_batch_index());
  const bool is_ready = !is_closed_ && !agreement_.is_used() &&
                        plan_.padding.empty() && ring.has_room() &&
                        rebatcher_.CanPassWhole(result);
  STOKER_RETURN_IF_ERROR(is_ready ? PublishWhole(result, ring)
                                  : rebatcher_.Add(result));
  return budget;
}

// This is the fast path, for the usual chunk that is exactly one batch.
absl::Status Pipeline::PublishWhole(CallResult& result, BatchRing& ring) {
  STOKER_RETURN_IF_ERROR(rebatcher_.PassWhole(*result.chunk));
  epochs_.CountBatch(result.chunk->size, result.chunk->info);
  ring.Fill(ring.Reserve(result.bytes), std::move(result.chunk));
  return absl::OkStatus();
}

bool Pipeline::CanPublish() const {
  if (agreement_.is_used()) {
    if (agreement_.is_in_round()) return false;
    // A round needs no room in the queue, so a rank whose queue is full does
    // not keep the next batch from the other ranks.
    if (NeedsRound() || DropsNextBatch()) return true;
  }
  if (HasBatch()) {
    return queues_.RingFor(rebatcher_.next_batch_index()).has_room();
  }
  // The end of an epoch takes a slot; the end of the stream does not.
  return rebatcher_.input_ended() &&
         (!failure_.ok() || !epochs_.MayContinue() || queues_.can_mark_epoch());
}

bool Pipeline::DropsNextBatch() const {
  return rebatcher_.HasBatch() &&
         (agreement_.drops_surplus() || rebatcher_.DropsNext());
}

bool Pipeline::NeedsRound() const {
  if (!agreement_.may_begin_round()) return false;
  return rebatcher_.HasBatch() ? !DropsNextBatch()
                               : rebatcher_.input_ended() && failure_.ok();
}

RoundOffer Pipeline::BeginRound() {
  agreement_.BeginRound();
  return {.epoch = epochs_.epoch(),
          .samples = rebatcher_.HasBatch() ? rebatcher_.NextSize() : 0,
          .place = CombineKeys({plan_.start->fingerprint, plan_.start->seed,
                                plan_.start->content_digest, plan_.settings,
                                static_cast<uint64_t>(epochs_.epoch()),
                                static_cast<uint64_t>(rebatcher_.position())})};
}

void Pipeline::EndRound(const absl::StatusOr<AgreedStep>& step) {
  if (step.ok()) {
    agreement_.EndRound(*step, epochs_.HasNext());
  } else {
    agreement_.FailRound();
  }
}

void Pipeline::CutBatch(Cut& cut) {
  if (rebatcher_.HasBatch()) {
    rebatcher_.CutBatch(cut);
  } else {
    rebatcher_.CutEmptyBatch(cut);
  }
  if (agreement_.drops_surplus()) rebatcher_.Drop(cut);
  if (const std::optional<AgreedStep> step = agreement_.TakeStep()) {
    rebatcher_.Place(cut.info, step->before, step->total);
  }
  if (cut.is_dropped) {
    epochs_.current().dropped += cut.size;
  } else {
    epochs_.CountBatch(cut.size, cut.info);
    epochs_.current().padded += cut.padding;
  }
}

std::optional<EpochCounts> Pipeline::EndEpoch() {
  if (!failure_.ok()) {
    Close(failure_);
    return std::nullopt;
  }
  const EpochCounts ended = epochs_.current();
  if (epochs_.MayContinue()) {
    queues_.MarkEndOfEpoch();
    epochs_.End();
    BeginEpoch();
  } else {
    Close(absl::OkStatus());
  }
  return ended;
}

void Pipeline::Close(const absl::Status& error) {
  if (!std::exchange(is_closed_, true)) end_status_ = error;
  // After an error the agreement stays open, so that a last round tells the
  // other ranks.
  if (error.ok()) agreement_.Close();
  queues_.Close(error);
}

absl::StatusOr<int64_t> Pipeline::SetBatchSize(
    int64_t batch_size, std::optional<int64_t> from_batch) {
  int64_t earliest = rebatcher_.next_batch_index();
  if (agreement_.is_in_round() || agreement_.has_step()) ++earliest;
  if (plan_.chunking != Chunking::kRebatch) {
    earliest =
        std::max(earliest, epoch_first_batch_ + order_.first_unstarted());
  }
  const int64_t first = from_batch.value_or(earliest);
  if (first < earliest) {
    return FailedPrecondition(label_, ": batch ", first,
                              " is already under way; the size can change from "
                              "batch ",
                              earliest, " on");
  }
  schedule_.Change(first, batch_size);
  return first;
}

void Pipeline::Abandon(std::vector<OwnedBatch>& chunks) {
  TakeSpentChunks(chunks);
  rebatcher_.Abandon(chunks);
  order_.Abandon(chunks);
}

std::string Pipeline::Describe() {
  std::string lines = queues_.DescribeFullQueues();
  if (empty_calls_in_a_row_ > 0) {
    absl::StrAppend(&lines, "\n  the last ", empty_calls_in_a_row_,
                    " calls gave neither samples nor EndOfData");
  }
  return lines;
}

}  // namespace stoker::internal
