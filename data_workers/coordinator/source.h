// One source's threads, and the lock that they share.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_SOURCE_H_
#define STOKER_DATA_WORKERS_COORDINATOR_SOURCE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/coordinator/admission.h"
#include "data_workers/coordinator/agreement.h"
#include "data_workers/coordinator/idle_threads.h"
#include "data_workers/coordinator/pipeline.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/workers/worker_group.h"
#include "stoker/data_workers.h"

namespace stoker::internal {

// The threads of a source make the calls, cut the batches and fill the queues,
// with no thread in between. Each runs the loop in Work: it takes the
// Pipeline's next step if one is ready, or else makes a call if the Admission
// lets it, or else waits among the IdleThreads.
//
// Those three objects hold the state and make the decisions, under the one lock
// of the WorkerGroup. This class does the slow work, for which it releases the
// lock: running users' code, copying samples and freeing chunks.
class Source : public WorkerGroup, public QueueFeeder {
 public:
  static std::shared_ptr<Source> Create(const std::shared_ptr<Context>& context,
                                        SourcePlan plan);
  // Public only for std::make_shared; use Create.
  Source(const std::shared_ptr<Context>& context, SourcePlan plan);
  ~Source() override;

  // The queue of each replica.
  const std::vector<std::shared_ptr<BatchRing>>& rings() const {
    return rings_;
  }

  // These implement the methods of Coordinator.
  absl::StatusOr<int64_t> SetBatchSize(int64_t batch_size,
                                       std::optional<int64_t> from_batch);
  SourceMetrics metrics();
  absl::StatusOr<DataState> StateAfter(const Batch& batch) const;
  int CountActiveThreads() const;

 private:
  // The memory that one thread reuses from call to call, without the lock.
  struct alignas(kCacheLine) ThreadBuffers {
    ThreadBuffers(const BlobLayout& layout, MemoryPool& pool)
        : draft(layout, pool) {}

    ChunkDraft draft;
    Cut cut;
    std::vector<OwnedBatch> spent_chunks;
  };

  // From WorkerGroup.
  void Work(MutexLock& lock, Worker& worker) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AfterWork(Worker& worker) override ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnFailure(const absl::Status& error) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnStopRequested() override;
  void DropBuffers() override;
  void OnLastExit() override;

  // From QueueFeeder.
  void OnRoom() override;
  std::string DescribeWork() override;

  // The steps of Work. Each may release the lock for a while.
  void MakeCall(Worker& worker, ThreadBuffers& buffers)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Prefetches a block of a stream, and says whether there was one.
  bool ReadAhead(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AgreeOnStep(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PublishBatch(Worker& worker, Cut& cut)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndEpoch(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void LogBadRecords(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void PushMetrics(Worker& worker, const EpochCounts* ended_epoch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  bool IsOver() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return pipeline_.is_closed() || stopping();
  }
  bool ShouldReadAhead() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Cancels the running calls and wakes all threads, once the pipeline is
  // closed.
  void EndWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CancelCallsAfter(int64_t index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Prepares to release the lock for users' code, which stall reports will call
  // `hook`.
  void BeginHook(Worker& worker, const char* hook)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TuneThreads(ThreadTuner& tuner) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Duration WorkTime() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The metrics, without the lists of epochs and bad records.
  SourceMetrics Totals() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Constant, except that the last thread to exit destroys its functions.
  SourcePlan plan_;
  const BlobLayout layout_;
  const std::shared_ptr<MemoryPool> pool_;  // For chunks and batches.
  // Take and Close need the lock for as long as threads are working.
  const std::shared_ptr<BatchPool> free_chunks_;
  const std::shared_ptr<BatchPool> free_batches_;
  const std::vector<std::shared_ptr<BatchRing>> rings_;
  // Used without the lock, by the thread that has begun a round.
  std::optional<Agreement> agreement_;

  Pipeline pipeline_ ABSL_GUARDED_BY(mutex_);
  Admission admission_ ABSL_GUARDED_BY(mutex_);
  IdleThreads idle_ ABSL_GUARDED_BY(mutex_);
  std::deque<ThreadBuffers> buffers_ ABSL_GUARDED_BY(mutex_);  // By worker id.
  StageLog stages_ ABSL_GUARDED_BY(mutex_);  // Summed over finished calls.
  TimePoint next_metrics_push_ ABSL_GUARDED_BY(mutex_);
  bool is_logging_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_SOURCE_H_
