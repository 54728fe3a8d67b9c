// A bounded queue of whole batches, where sources and nets meet.

#ifndef STOKER_BLOBS_QUEUE_H_
#define STOKER_BLOBS_QUEUE_H_

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/batch.h"
#include "stoker/context.h"
#include "stoker/status.h"
#include "stoker/tensor.h"

namespace stoker {

namespace internal {
class BatchRing;
}  // namespace internal
#pragma GCC visibility push(default)

class DeviceFeed;

struct QueueOptions {
  std::string name;                // For reports.
  std::vector<std::string> blobs;  // What each batch holds.
  int64_t max_batches = 8;
  // Enqueue waits while this many bytes are queued. An empty queue always
  // takes a batch.
  int64_t max_bytes = int64_t{1} << 30;
  absl::Duration timeout = absl::Minutes(10);  // For a consumer's wait.
  // If set, consumers get the batches on its device; see stoker/device_feed.h.
  std::shared_ptr<DeviceFeed> feed;
};

class EpochRange;

// Safe for any number of producers and consumers; each batch goes to one.
//
// A wait that gives no batch ends in one of five ways, which stoker/status.h
// tells apart: end of epoch, end of data, timeout, stop, or the producer's
// error. End of data, stop and an error repeat on every later call.
class BlobsQueue {
 public:
  static absl::StatusOr<std::shared_ptr<BlobsQueue>> Create(
      std::shared_ptr<Context> context, QueueOptions options);

  BlobsQueue(const BlobsQueue&) = delete;
  BlobsQueue& operator=(const BlobsQueue&) = delete;
  ~BlobsQueue();

  // Adds a batch: one tensor for each of blobs(), which the caller must not
  // write to afterwards. Its size is the first dimension of the first. Waits
  // for room, which is no stall; without a `timeout`, for the queue's own.
  absl::Status Enqueue(std::span<const Tensor> tensors,
                       std::optional<absl::Duration> timeout = std::nullopt);
  // Marks the end of an epoch. The mark takes the room of one batch.
  absl::Status EndEpoch(std::optional<absl::Duration> timeout = std::nullopt);
  // After the queued batches, consumers get the end of data, or `error`.
  absl::Status Close(const absl::Status& error = absl::OkStatus());
  // Wakes everyone at once, and drops what is queued.
  void Stop();

  // The next batch, whatever its epoch.
  absl::StatusOr<Batch> Dequeue(
      std::optional<absl::Duration> timeout = std::nullopt);
  // The same, but each end of an epoch is a result of its own.
  absl::StatusOr<Batch> DequeueInEpoch(
      std::optional<absl::Duration> timeout = std::nullopt);
  // The rest of the current epoch, for a range-based loop.
  EpochRange Epoch();

  const std::string& name() const;
  const std::vector<std::string>& blobs() const;
  int64_t size() const;  // Batches that are ready.
  int64_t capacity() const;

 private:
  friend class internal::BatchRing;
  class Producer;

  explicit BlobsQueue(std::shared_ptr<internal::BatchRing> ring);

  absl::Status CheckHasProducer() const;

  const std::shared_ptr<internal::BatchRing> ring_;
  std::shared_ptr<Producer> producer_;  // Null for a source's queue.
};

// Yields batches up to the end of an epoch. An error, a timeout or a stop is
// yielded once and ends the loop. Leaving early keeps the position, and after
// a timeout a new loop goes on from there. For one thread at a time.
class EpochRange {
 public:
  class Iterator {
   public:
    explicit Iterator(EpochRange* range) : range_(range) {}
    absl::StatusOr<Batch>& operator*() const { return range_->current_; }
    absl::StatusOr<Batch>* operator->() const { return &range_->current_; }
    Iterator& operator++() {
      range_->Advance();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const {
      return range_->ended_;
    }

   private:
    EpochRange* range_;
  };

  Iterator begin() { return ++Iterator(this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class BlobsQueue;

  explicit EpochRange(std::shared_ptr<internal::BatchRing> ring)
      : ring_(std::move(ring)) {}
  void Advance();

  std::shared_ptr<internal::BatchRing> ring_;
  absl::StatusOr<Batch> current_ = Batch();
  bool failed_ = false;
  bool ended_ = false;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_BLOBS_QUEUE_H_
