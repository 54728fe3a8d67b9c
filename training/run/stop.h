// Ending a run early: the request, the ranks' agreement on a step to end at,
// and waking a rank that cannot reach that step.

#ifndef STOKER_TRAINING_RUN_STOP_H_
#define STOKER_TRAINING_RUN_STOP_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/blobs_queue.h"
#include "stoker/clock.h"
#include "stoker/communicator.h"
#include "stoker/mutex.h"
#include "stoker/tensor.h"

namespace stoker::internal {

// The flag that Trainer::RequestStop sets, which all its runs share. Safe for
// several threads.
class StopRequest {
 public:
  void Set();
  bool is_set() const { return is_set_.load(); }

 private:
  friend class RankWatch;

  std::atomic<bool> is_set_{false};
  // The RankWatches guard their state with this mutex and sleep on `changed_`,
  // so that Set wakes all of them.
  Mutex mutex_;
  std::condition_variable changed_;
};

// Lets all ranks learn of any rank's request at the same step. A ballot travels
// while the next steps run, so reading it rarely waits.
class StopVote {
 public:
  StopVote(const StopRequest& request, Communicator& world);

  // Every rank calls this before each step. It returns true if the rank must
  // take no more steps.
  absl::StatusOr<bool> ShouldStop();
  // Waits for the last ballot, so that no operation is left under way.
  absl::Status Finish() { return pending_.Wait(); }

 private:
  const StopRequest& request_;
  Communicator& world_;
  // Holds 1 if this rank wants to stop, and the negated stride that it wants.
  // So an allreduce by maximum gives any request, and the least stride.
  Tensor ballot_;
  PendingCollective pending_;
  TimePoint cast_at_;
  int64_t stride_ = 1;  // Steps from one ballot to the next.
  int64_t steps_left_ = 0;
};

// A thread that ends one rank's waits when they have become pointless: another
// rank has failed, or a stop was requested and the step does not finish.
class RankWatch {
 public:
  RankWatch(StopRequest& request, Communicator& world, absl::Duration patience);
  RankWatch(const RankWatch&) = delete;
  RankWatch& operator=(const RankWatch&) = delete;
  ~RankWatch();

  absl::Status Start();

  // Sets the queue that the rank takes its batches from, which the watch stops
  // in order to end a wait.
  void SetQueue(std::shared_ptr<BlobsQueue> queue);
  // Restarts the time for which a stop waits. That time is the patience plus a
  // few steps of `step_time`.
  void NoteProgress(std::optional<absl::Duration> step_time = std::nullopt);
  // The patience does not run out while the rank saves a checkpoint, however
  // slow the disk is.
  void SetSaving(bool saving);

  // Whether the watch has stopped the queue.
  bool interrupted() const { return interrupted_.load(); }

 private:
  void Watch();
  // Returns false if the watch is closed first.
  bool AwaitReasonToInterrupt(MutexLock& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(request_.mutex_);

  StopRequest& request_;
  Communicator& world_;
  Clock& clock_;
  const absl::Duration patience_;
  std::atomic<bool> interrupted_{false};

  std::shared_ptr<BlobsQueue> queue_ ABSL_GUARDED_BY(request_.mutex_);
  TimePoint last_progress_ ABSL_GUARDED_BY(request_.mutex_);
  // The longer of the latest two steps, since an epoch's last may be short.
  absl::Duration step_time_ ABSL_GUARDED_BY(request_.mutex_);
  absl::Duration latest_step_time_ ABSL_GUARDED_BY(request_.mutex_);
  bool saving_ ABSL_GUARDED_BY(request_.mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(request_.mutex_) = false;

  std::thread thread_;
};

}  // namespace stoker::internal

#endif  // STOKER_TRAINING_RUN_STOP_H_
