// One source's threads: they make the calls, cut the batches and fill the
// queues, with no thread in between.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_SOURCE_H_
#define STOKER_DATA_WORKERS_COORDINATOR_SOURCE_H_

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data_workers/batching/batch_schedule.h"
#include "data_workers/batching/chunk_draft.h"
#include "data_workers/coordinator/agreement.h"
#include "data_workers/coordinator/call_order.h"
#include "data_workers/coordinator/rebatcher.h"
#include "data_workers/coordinator/replica_queues.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/coordinator/thread_tuner.h"
#include "data_workers/workers/worker_group.h"
#include "stoker/data_workers.h"
#include "workspace/base/spinner.h"

namespace stoker::internal {

// One lock guards all that the threads share. They release it to run users'
// code, to copy samples, to free chunks and to rest.
class Source : public WorkerGroup, public QueueFeeder {
 public:
  static std::shared_ptr<Source> Create(const std::shared_ptr<Context>& context,
                                        SourcePlan plan);
  // For Create.
  Source(const std::shared_ptr<Context>& context, SourcePlan plan);
  ~Source() override;

  const std::vector<std::shared_ptr<BatchRing>>& rings() const {
    return queues_.rings();
  }
  absl::StatusOr<int64_t> SetBatchSize(int64_t batch_size,
                                       std::optional<int64_t> from_batch);
  SourceMetrics metrics();
  absl::StatusOr<DataState> StateAfter(const Batch& batch) const;
  int CountActiveThreads() const;

 private:
  // What one thread keeps for itself.
  struct alignas(kCacheLine) Desk {
    Desk(int id, const BlobLayout& layout, MemoryPool& pool)
        : worker_id(id), draft(layout, pool) {}

    const int worker_id;
    ChunkDraft draft;
    Cut cut;
    std::vector<OwnedBatch> spent_chunks;
    std::condition_variable wakeup;
    bool woken = false;
  };

  void Work(Lock& lock, Worker& worker) override;
  void AfterWork(Lock& lock, Worker& worker) override;
  void OnFailure(const absl::Status& error) override;
  void OnStopRequested() override;
  void DropBuffers() override;
  void OnLastExit() override;
  void OnRoom() override;
  std::string DescribeWork() override;

  // Who may do what, and who sleeps (source_admission.cc).
  bool IsOver() const { return finished_ || stopping(); }
  int64_t BatchLimit() const;
  int64_t BufferedBytes() const;
  bool CanPublish() const;
  bool MayCall(int worker_id) const;
  bool HasWorkFor(int worker_id);
  void Rest(Lock& lock, Worker& worker, Desk& desk);
  void WakeOneIfUseful();
  void WakeAll();
  int ActiveThreads() const {
    return tuner_ ? tuner_->threads() : num_threads();
  }
  void TuneThreads();

  // The way of a chunk (source.cc).
  void MakeCall(Lock& lock, Worker& worker, Desk& desk);
  CallResult RunFetch(Worker& worker, ChunkDraft& draft);
  absl::Status FinishChunk(Call& call, ChunkDraft& draft, CallResult& result);
  absl::Status SortIntoBuckets(Call& call, CallResult& result) const;
  void CancelCallsAfter(int64_t index);
  void CollectResults();
  void CollectResult(CallResult& result);
  absl::Status CollectChunk(CallResult& result);
  absl::Status PublishWhole(CallResult& result, BatchRing& ring);
  void CountDelivered(int64_t size, const BatchInfo& info);
  void PublishBatch(Lock& lock, Worker& worker, Cut& cut);
  void BeginEpoch();
  bool EpochIsFollowed() const;
  void EndEpoch(Lock& lock, Worker& worker);
  void Finish(const absl::Status& error);

  // Steps that the ranks take together (source_agreement.cc).
  bool DropsNextBatch() const;
  bool NeedsAgreement() const;
  void BeginAgreeing(Worker& worker);
  void AgreeOnStep(Lock& lock, Worker& worker);
  void CutNextBatch(Cut& cut);
  void LeaveAgreement(Lock& lock, Worker& worker);

  // Reports (source_reports.cc).
  SourceMetrics Totals();
  void PushMetrics(Lock& lock, Worker& worker, const EpochCounts* ended_epoch);
  void PushFinalMetrics();
  void CollectStages(StageLog& log);
  // Past the budget, it fails and leaves the samples before that record.
  absl::Status CountBadRecords(CallResult& result);
  void EndChunkAt(const BadRecord& bad, CallResult& result) const;
  void LogBadRecords(Lock& lock, Worker& worker);

  SourcePlan plan_;  // Only its functions change: the last thread ends them.
  const BlobLayout layout_;
  const std::shared_ptr<MemoryPool> pool_;  // For chunks and batches.
  const std::shared_ptr<BatchShelf> chunk_shelf_;
  const std::shared_ptr<BatchShelf> batch_shelf_;
  ReplicaQueues queues_;
  BatchSchedule schedule_;
  CallOrder order_;
  Rebatcher rebatcher_;
  std::deque<Desk> desks_;

  int64_t epoch_;
  int64_t epoch_first_batch_ = 0;
  bool epoch_has_samples_;
  int64_t empty_calls_in_a_row_ = 0;
  int64_t empty_epochs_in_a_row_ = 0;
  absl::Status failure_;  // It follows what the rebatcher holds.
  std::vector<OwnedBatch> spent_chunks_;  // To be freed outside the lock.
  bool finished_ = false;                 // The queues are closed.
  absl::Status end_status_;               // With this.
  std::deque<EpochCounts> counts_;
  TimePoint next_metrics_push_;
  StageLog stages_;
  int64_t bad_records_in_epoch_ = 0;
  std::vector<std::string> bad_records_;
  size_t bad_records_logged_ = 0;

  std::optional<Agreement> agreement_;
  bool agreement_is_open_ = false;  // The other ranks expect another round.
  bool is_agreeing_ = false;
  std::optional<AgreedStep> agreed_step_;  // For the next batch.
  bool epoch_end_is_agreed_ = false;
  bool drops_surplus_ = false;

  std::optional<ThreadTuner> tuner_;
  int running_calls_ = 0;

  std::vector<Desk*> sleepers_;
  // A thread is spinning or on its way out of sleep, and will look for work.
  bool scout_is_out_ = false;
  Spinner spinner_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_SOURCE_H_
