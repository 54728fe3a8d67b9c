// The batches of a queue that are already on their way to its device.

#ifndef STOKER_WORKSPACE_QUEUE_DEVICE_PREFETCH_H_
#define STOKER_WORKSPACE_QUEUE_DEVICE_PREFETCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "stoker/mutex.h"
#include "workspace/queue/batch_ring.h"

namespace stoker::internal {

// Copies batches to the device ahead of their use. It has no thread: the
// consumer that takes a batch starts the copies of those that are ready behind
// it. One consumer at a time is inside Take.
class DevicePrefetch {
 public:
  explicit DevicePrefetch(BatchRing& ring);

  // Works as BatchRing::Take does, and returns the batch on the device.
  absl::StatusOr<Batch> Take(std::optional<absl::Duration> timeout,
                             bool cross_epochs);
  // Drops the started batches, once the ring has stopped. It never waits.
  void Drop();

 private:
  struct Started {
    OwnedBatch batch;
    int64_t ticket;
  };

  void Start(OwnedBatch batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropStarted() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  BatchRing& ring_;
  DeviceFeed& feed_;
  Mutex mutex_;
  std::vector<Started> started_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  // If this is an error, every Take returns it once `started_` is empty.
  absl::Status end_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_QUEUE_DEVICE_PREFETCH_H_
