// The ring of slots inside a BlobsQueue.

#ifndef STOKER_WORKSPACE_QUEUE_BATCH_RING_H_
#define STOKER_WORKSPACE_QUEUE_BATCH_RING_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/blobs_queue.h"
#include "stoker/mutex.h"
#include "workspace/base/export.h"
#include "workspace/base/spinner.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

class DevicePrefetch;

// The producer of a ring, as the ring sees it. It is called with none of the
// ring's locks held.
class QueueFeeder {
 public:
  virtual ~QueueFeeder() = default;
  // Called once after RequestWakeup, when a slot comes free or the ring stops.
  virtual void OnRoom() = 0;
  // Says what the producer is doing, to follow the first line of a stall
  // report.
  virtual std::string DescribeWork() = 0;
};

// Says what is wrong with a queue's or a source's options, if anything.
absl::Status CheckQueueOptions(const QueueOptions& options);

// A bounded ring that hands batches from producers to consumers in order. A
// slot holds a batch, or a mark for the end of an epoch. Its ticket is its
// place in the whole stream.
//
// Producers reserve slots in order, under a lock of their own, and may fill
// them in any order without one. Consumers share `mutex_`. The two sides meet
// only in atomics, unless one of them has gone to sleep.
class STOKER_EXPORT BatchRing {
 public:
  using Ticket = int64_t;

  // `label` names the ring in messages, as in `source "train"`.
  BatchRing(std::shared_ptr<Context> context, QueueOptions options,
            std::string label);
  ~BatchRing();

  // Returns a queue for the consumers of `ring`. Its Enqueue is refused.
  static std::shared_ptr<BlobsQueue> MakeQueue(
      std::shared_ptr<BatchRing> ring) {
    return std::shared_ptr<BlobsQueue>(new BlobsQueue(std::move(ring)));
  }

  // Call this once, before the ring is shared.
  void SetFeeder(std::weak_ptr<QueueFeeder> feeder) {
    feeder_ = std::move(feeder);
  }

  // The calls from here to Close need the producers' lock. The counts cover
  // reserved slots, and are too high by what consumers took since the last
  // Refresh.
  void Refresh();
  int64_t held_slots() const { return tail_ - seen_head_; }
  int64_t held_bytes() const { return reserved_bytes_ - seen_taken_bytes_; }
  bool has_room() const { return held_slots() < options_.max_batches; }
  // Reserves the next slot for a batch of `bytes`. has_room() must hold.
  Ticket Reserve(int64_t bytes);
  // A mark takes a slot, but consecutive marks share one. Otherwise the ring of
  // a consumer that gets no batch in some epochs would fill with marks, and
  // hold up the producer for the other consumers.
  bool can_mark_epoch() const { return has_room() || tail_ == after_mark_; }
  void MarkEndOfEpoch();
  // Ends the stream after the reserved slots: with `error`, unless that is OK.
  void Close(const absl::Status& error) { CloseAt(tail_, error); }

  // The remaining calls may come from any thread, without the producers' lock.
  void Fill(Ticket ticket, OwnedBatch batch);
  // Ends the stream in place of that slot, unless it ends earlier.
  void CloseAt(Ticket ticket, const absl::Status& error);
  // Asks for one call of OnRoom. Room made before this call is found by a
  // Refresh after it.
  void RequestWakeup() { wakeup_requested_.store(true); }
  void Stop();
  // Frees the batches that were never taken. Call it after Stop.
  void DropQueued();

  // Waits for the next batch, as BlobsQueue::Dequeue does or, without
  // `cross_epochs`, as DequeueInEpoch does.
  absl::StatusOr<Batch> Take(std::optional<absl::Duration> timeout,
                             bool cross_epochs);
  // Like Take, but leaves the batch on the host. DevicePrefetch calls this.
  absl::StatusOr<OwnedBatch> TakeOnHost(std::optional<absl::Duration> timeout,
                                        bool cross_epochs);
  // Never waits. Returns null if the next slot is not filled, is a mark, or is
  // beyond the end.
  OwnedBatch TakeIfReady();

  int64_t taken_slots() const { return head_.load(); }
  int64_t taken_samples() const { return taken_samples_.load(); }
  int64_t CountReadyBatches() const;
  absl::Duration consumer_wait() const {
    return absl::Nanoseconds(waited_nanos_.load());
  }
  bool stopped() const { return stopped_.load(); }
  const QueueOptions& options() const { return options_; }
  const std::string& label() const { return label_; }
  Context& context() const { return *context_; }
  const Origin& origin() const { return context_->origin(); }

 private:
  struct alignas(kCacheLine) Slot {
    std::atomic<Ticket> filled{-1};  // The ticket that `batch` belongs to.
    OwnedBatch batch;
    int64_t bytes = 0;
    // Further marks that share this mark's slot. Guarded by `mutex_`.
    int64_t more_marks = 0;
  };

  size_t IndexOf(Ticket ticket) const { return ticket & (slots_.size() - 1); }
  bool IsFilled(Ticket ticket) const {
    return slots_[IndexOf(ticket)].filled.load() == ticket;
  }
  bool HasResult() const;
  absl::Status AwaitResult(MutexLock& lock, absl::Duration timeout)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes the next batch, or returns null for the end of an epoch. The caller
  // then releases `mutex_` and calls AnnouncePop.
  OwnedBatch Pop() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AnnouncePop() ABSL_LOCKS_EXCLUDED(mutex_);
  void WakeFeeder();
  // Records the number of filled slots on the timeline.
  void DrawFill(Ticket known_end);
  std::string DescribeWait(absl::Duration waited) const;

  const std::shared_ptr<Context> context_;
  const QueueOptions options_;
  const std::string label_;
  const std::string fill_counter_;
  std::vector<Slot> slots_;
  std::weak_ptr<QueueFeeder> feeder_;
  std::unique_ptr<DevicePrefetch> prefetch_;  // Null without a feed.

  // Only producers use these, under their lock.
  alignas(kCacheLine) Ticket tail_ = 0;
  Ticket after_mark_ = -1;  // The ticket after the latest mark.
  int64_t reserved_bytes_ = 0;
  Ticket seen_head_ = 0;
  int64_t seen_taken_bytes_ = 0;

  // Consumers write these, and producers read them.
  alignas(kCacheLine) std::atomic<Ticket> head_{0};
  std::atomic<int64_t> taken_bytes_{0};

  // Both sides read these at each handoff, and seldom write them.
  alignas(kCacheLine) std::atomic<bool> wakeup_requested_{false};
  std::atomic<bool> consumer_asleep_{false};
  std::atomic<bool> stopped_{false};
  std::atomic<Ticket> end_{std::numeric_limits<Ticket>::max()};

  // These are mostly used by consumers.
  alignas(kCacheLine) mutable Mutex mutex_;
  std::condition_variable result_ready_;
  absl::Status end_status_ ABSL_GUARDED_BY(mutex_);
  Spinner spinner_;
  std::atomic<int64_t> taken_samples_{0};
  std::atomic<int64_t> waited_nanos_{0};
  // The end of the filled slots, as DrawFill last saw it on either side.
  std::atomic<Ticket> drawn_end_{0};
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_QUEUE_BATCH_RING_H_
