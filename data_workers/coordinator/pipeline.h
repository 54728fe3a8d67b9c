// The state of a source's stream, from numbered calls to slots in its queues.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_PIPELINE_H_
#define STOKER_DATA_WORKERS_COORDINATOR_PIPELINE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/batching/batch_schedule.h"
#include "data_workers/batching/cut.h"
#include "data_workers/coordinator/agreement_state.h"
#include "data_workers/coordinator/bad_records.h"
#include "data_workers/coordinator/call_order.h"
#include "data_workers/coordinator/epoch_counter.h"
#include "data_workers/coordinator/rebatcher.h"
#include "data_workers/coordinator/replica_queues.h"
#include "data_workers/coordinator/source_plan.h"

namespace stoker::internal {

// Turns the results of calls, which arrive in any order, into one ordered
// stream of batches, ends of epochs and a final status.
//
// BeginCall numbers a call, and EndCall takes its result. The CallOrder holds
// the result until it is next in the stream. Its bad records are then charged,
// and its chunk goes to the Rebatcher, or straight into the queue if it is
// exactly one batch. While CanPublish() holds, a thread takes the next step: a
// round of the agreement, or else a batch, or else the end of the epoch.
//
// All of this is bookkeeping under the source's lock. The pipeline never
// blocks, copies samples, frees a chunk or runs users' code.
class Pipeline {
 public:
  // `plan` and `layout` must outlive the pipeline. `label` is for messages.
  Pipeline(const SourcePlan& plan, const BlobLayout& layout,
           ReplicaQueues queues, std::string label);

  // Gives `call` the next number, and the batch size that goes with it.
  void BeginCall(Call& call);
  // Takes what it needs from `result`, and moves the stream on as far as it
  // can.
  void EndCall(CallResult& result);
  // Makes room for the calls of one more thread.
  void AddWorker() { order_.AddWorker(); }

  // Whether the next step is ready, and has room in the queue if it needs any.
  bool CanPublish() const;

  // Whether the next step is a round of the agreement.
  bool NeedsRound() const;
  RoundOffer BeginRound();
  void EndRound(const absl::StatusOr<AgreedStep>& step);
  // See AgreementState::BeginLastRound.
  bool BeginLastRound() { return agreement_.BeginLastRound(); }

  // Whether the next step is a batch, given that it is not a round.
  bool HasBatch() const {
    return rebatcher_.HasBatch() || agreement_.has_step();
  }
  // Chooses and counts the samples of the next batch. Unless the cut is
  // dropped, the caller must reserve its slot before it releases the lock.
  void CutBatch(Cut& cut);

  // Ends the epoch and begins the next. If there is none, or a call has failed,
  // this closes the pipeline. Returns the counts of the epoch, unless it
  // failed.
  std::optional<EpochCounts> EndEpoch();
  // Ends the stream after the reserved slots: with `error`, unless that is OK.
  void Close(const absl::Status& error);

  // As Coordinator::SetBatchSize, for a size that has been checked.
  absl::StatusOr<int64_t> SetBatchSize(int64_t batch_size,
                                       std::optional<int64_t> from_batch);

  // Freeing a chunk may run users' code, so callers do it outside the lock.
  // TakeSpentChunks hands over the chunks that no batch needs, and Abandon
  // hands over all. `chunks` must be empty.
  void TakeSpentChunks(std::vector<OwnedBatch>& chunks) {
    if (!spent_chunks_.empty()) chunks.swap(spent_chunks_);
  }
  void Abandon(std::vector<OwnedBatch>& chunks);

  // The bytes in the queues, and in the chunks that wait for them.
  int64_t BufferedBytes() const {
    return queues_.held_bytes() + order_.held_bytes() + rebatcher_.held_bytes();
  }
  // Lines for a stall report, each starting with a newline.
  std::string Describe();

  // Whether the stream has reached an error. The batches before the error may
  // still have to be published.
  bool has_failed() const { return !failure_.ok(); }
  bool is_closed() const { return is_closed_; }
  // The status of the first Close.
  const absl::Status& end_status() const { return end_status_; }

  ReplicaQueues& queues() { return queues_; }
  const ReplicaQueues& queues() const { return queues_; }
  BadRecords& bad_records() { return bad_records_; }
  const CallOrder& order() const { return order_; }
  const Rebatcher& rebatcher() const { return rebatcher_; }
  const EpochCounter& epochs() const { return epochs_; }
  const AgreementState& agreement() const { return agreement_; }

 private:
  void BeginEpoch();
  void CollectInOrder();
  void Collect(CallResult& result);
  absl::Status CollectChunk(CallResult& result);
  absl::Status PublishWhole(CallResult& result, BatchRing& ring);
  bool DropsNextBatch() const;

  const SourcePlan& plan_;
  const std::string label_;
  ReplicaQueues queues_;
  BatchSchedule schedule_;
  CallOrder order_;
  Rebatcher rebatcher_;
  EpochCounter epochs_;
  BadRecords bad_records_;
  AgreementState agreement_;

  int64_t epoch_first_batch_ = 0;
  int64_t empty_calls_in_a_row_ = 0;
  // Consumers get this error after the samples that the rebatcher holds.
  absl::Status failure_;
  std::vector<OwnedBatch> spent_chunks_;
  bool is_closed_ = false;
  absl::Status end_status_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_PIPELINE_H_
