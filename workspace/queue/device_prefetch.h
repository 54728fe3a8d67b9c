// The batches of a queue that are already on their way to its device.

#ifndef STOKER_WORKSPACE_QUEUE_DEVICE_PREFETCH_H_
#define STOKER_WORKSPACE_QUEUE_DEVICE_PREFETCH_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "workspace/base/mutex.h"
#include "workspace/queue/batch_ring.h"

namespace stoker::internal {

// It has no thread: whoever takes a batch starts the copies of those that are
// ready behind it. Consumers take turns.
class DevicePrefetch {
 public:
  explicit DevicePrefetch(BatchRing& ring);

  // As BatchRing::Take.
  absl::StatusOr<Batch> Take(std::optional<absl::Duration> timeout,
                             bool cross_epochs);
  // After the ring has stopped. Never waits.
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
  absl::Status end_
      ABSL_GUARDED_BY(mutex_);  // If set, it follows `started_` for good.
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_QUEUE_DEVICE_PREFETCH_H_
