// Decides which of a source's threads may start a call.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_ADMISSION_H_
#define STOKER_DATA_WORKERS_COORDINATOR_ADMISSION_H_

#include <cstdint>
#include <optional>

#include "data_workers/coordinator/pipeline.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/coordinator/thread_tuner.h"

namespace stoker::internal {

// The source's back-pressure. A call is admitted while the pipeline holds less
// than the limits on batches and bytes, and while fewer calls are running than
// the ThreadTuner allows. The call that the stream needs next is admitted
// whatever the pipeline holds, so that a small limit cannot cause a deadlock.
// Needs the source's lock.
class Admission {
 public:
  // `pipeline` must outlive this object.
  Admission(const SourcePlan& plan, const Pipeline& pipeline)
      : pipeline_(pipeline),
        max_batches_(plan.options.max_buffered_batches *
                     plan.options.num_replicas),
        max_bytes_(plan.options.max_buffered_bytes),
        is_rebatching_(plan.chunking == Chunking::kRebatch),
        threads_(plan.options.num_threads) {
    if (plan.has_auto_threads) tuner_.emplace();
  }

  // The answer rests on the queues' last Refresh, so it may be too strict.
  bool MayCall(int worker_id) const;
  void BeginCall() { ++running_calls_; }
  void EndCall() { --running_calls_; }
  // A thread that may call may read ahead instead, unless it is the last.
  bool MayReadAhead() const { return reads_ahead_ + 1 < active_threads(); }
  void BeginReadAhead() { ++reads_ahead_; }
  void EndReadAhead() { --reads_ahead_; }

  // The number of batches that all replicas' queues hold together.
  int64_t max_batches() const { return max_batches_; }
  // The number of threads that may be in a call at once.
  int active_threads() const { return tuner_ ? tuner_->threads() : threads_; }
  // Null unless the source has kAutoThreads.
  ThreadTuner* tuner() { return tuner_ ? &*tuner_ : nullptr; }

 private:
  const Pipeline& pipeline_;
  const int64_t max_batches_;
  const int64_t max_bytes_;
  const bool is_rebatching_;
  const int threads_;
  int running_calls_ = 0;
  int reads_ahead_ = 0;
  std::optional<ThreadTuner> tuner_;
};

// This is inline because it runs at every hand-off.
inline bool Admission::MayCall(int worker_id) const {
  const CallOrder& order = pipeline_.order();
  const Rebatcher& rebatcher = pipeline_.rebatcher();
  const ReplicaQueues& queues = pipeline_.queues();
  if (rebatcher.input_ended() || !order.HasCallFor(worker_id)) return false;
  if (tuner_ && running_calls_ > 0 &&
      running_calls_ + reads_ahead_ >= tuner_->threads())
    return false;
  if (rebatcher.HasBatch()) {
    // The queue is full. Each thread may have one call or one chunk beyond it,
    // so large chunks are fetched while others drain, and a thread is always
    // free to publish.
    return order.calls_not_popped() + rebatcher.held_chunks() + reads_ahead_ <
               active_threads() &&
           pipeline_.BufferedBytes() < max_bytes_;
  }
  const int64_t weight_per_batch = is_rebatching_ ? rebatcher.FullSize() : 1;
  const int64_t free_weight =
      (max_batches_ - queues.held_slots()) * weight_per_batch;
  if (order.held_weight() + rebatcher.held_samples() < free_weight &&
      pipeline_.BufferedBytes() < max_bytes_) {
    return true;
  }
  // The call that the consumer or the other ranks need next is admitted
  // whatever the limits say.
  return (queues.RingFor(rebatcher.next_batch_index()).held_slots() == 0 ||
          pipeline_.agreement().is_open()) &&
         order.Awaits(worker_id);
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_ADMISSION_H_
