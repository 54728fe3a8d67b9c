#include "workspace/queue/device_prefetch.h"

#include <mutex>
#include <utility>

#include "stoker/device_feed.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

DevicePrefetch::DevicePrefetch(BatchRing& ring)
    : ring_(ring), feed_(*ring.options().feed) {}

absl::StatusOr<Batch> DevicePrefetch::Take(
    std::optional<absl::Duration> timeout, bool cross_epochs) {
  const MutexLock lock(mutex_);
  if (started_.empty() && end_.ok()) {
    STOKER_ASSIGN_OR_RETURN(OwnedBatch batch,
                            ring_.TakeOnHost(timeout, cross_epochs));
    Start(std::move(batch));
  }
  while (end_.ok() && std::ssize(started_) <= feed_.options().batches_ahead) {
    OwnedBatch batch = ring_.TakeIfReady();
    if (batch == nullptr) break;
    Start(std::move(batch));
  }
  if (ring_.stopped()) DropStarted();
  if (started_.empty()) return end_;

  Started next = std::move(started_.front());
  started_.erase(started_.begin());
  if (const absl::Status status = feed_.Deliver(next.ticket); !status.ok()) {
    started_.clear();
    end_ = Annotate(status, ring_.label());
    return end_;
  }
  return BatchData::Adopt(next.batch.release());
}

void DevicePrefetch::Start(OwnedBatch batch) {
  const QueueOptions& options = ring_.options();
  // The feed replaces the batch's tensors with its own and waits to get them
  // back, so they must not stay with the batch when it is recycled.
  batch->keeps_tensors = false;
  const auto cancelled = [this] { return ring_.stopped(); };
  const absl::StatusOr<int64_t> ticket =
      feed_.Start({options.name, batch->info.index, options.blobs,
                   batch->tensors, options.timeout, cancelled});
  if (ticket.ok()) {
    started_.push_back({std::move(batch), *ticket});
  } else if (ring_.stopped()) {
    end_ = StoppedStatus(ring_.label() + " is stopped");
  } else {
    // The batch is gone, so not even a timeout lets the stream go on.
    end_ = Annotate(WithoutMarks(ticket.status()),
                    Cat(ring_.label(), ", batch ", batch->info.index));
  }
}

void DevicePrefetch::Drop() {
  // A consumer that holds the lock sees the stop, now or at its next call.
  const std::unique_lock<std::mutex> lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return;
  mutex_.AssertHeld();
  DropStarted();
}

void DevicePrefetch::DropStarted() {
  if (started_.empty()) return;
  started_.clear();
  // The ring may have been read to its end, and would then report the end of
  // data although batches were dropped.
  end_ = StoppedStatus(ring_.label() + " is stopped");
}

}  // namespace stoker::internal
