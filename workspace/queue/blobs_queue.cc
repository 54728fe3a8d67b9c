#include "stoker/blobs_queue.h"

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "stoker/mutex.h"
#include "workspace/base/errors.h"
#include "workspace/queue/batch_ring.h"

namespace stoker {

// Fills the ring of a queue that a program feeds with Enqueue. A source's queue
// has no Producer.
class BlobsQueue::Producer : public internal::QueueFeeder {
 public:
  explicit Producer(std::shared_ptr<internal::BatchRing> ring)
      : ring_(std::move(ring)),
        batch_pool_(std::make_shared<internal::BatchPool>(
            ring_->options().blobs,
            ring_->context().pool().shared_from_this())) {}
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  ~Producer() override { batch_pool_->Close(); }

  absl::Status Enqueue(std::span<const Tensor> tensors,
                       std::optional<absl::Duration> timeout) {
    if (tensors.size() != batch_pool_->names().size()) {
      return internal::InvalidArgument(
          ring_->label(), " got ", tensors.size(), " tensors for the blobs ",
          internal::QuotedList(batch_pool_->names()));
    }
    internal::MutexLock lock(mutex_);
    STOKER_RETURN_IF_ERROR(AwaitRoom(lock, timeout));
    internal::OwnedBatch batch = batch_pool_->Take();
    std::copy(tensors.begin(), tensors.end(), batch->tensors.begin());
    for (Tensor& tensor : batch->tensors) tensor.MakeReadOnly();
    batch->size = tensors[0].rank() > 0 ? tensors[0].dim(0) : 1;
    next_.global_begin = next_.position;
    next_.global_end = next_.position + batch->size;
    batch->info = next_;
    ++next_.index;
    next_.position = next_.global_end;
    const internal::BatchRing::Ticket ticket =
        ring_->Reserve(batch->CountBytes());
    ring_->Fill(ticket, std::move(batch));
    return absl::OkStatus();
  }

  absl::Status EndEpoch(std::optional<absl::Duration> timeout) {
    internal::MutexLock lock(mutex_);
    STOKER_RETURN_IF_ERROR(AwaitRoom(lock, timeout));
    ++next_.epoch;
    next_.position = 0;
    ring_->MarkEndOfEpoch();
    return absl::OkStatus();
  }

  void Close(const absl::Status& error) {
    const internal::MutexLock lock(mutex_);
    closed_ = true;
    ring_->Close(error);
    room_.notify_all();
  }

  void OnRoom() override {
    const internal::MutexLock lock(mutex_);
    room_.notify_all();
  }

  std::string DescribeWork() override { return ""; }

 private:
  bool HasRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ring_->Refresh();
    return ring_->has_room() &&
           ring_->held_bytes() < ring_->options().max_bytes;
  }

  absl::Status AwaitRoom(internal::MutexLock& lock,
                         std::optional<absl::Duration> timeout)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!closed_ && !ring_->stopped() && HasRoom()) return absl::OkStatus();
    Clock& clock = ring_->context().clock();
    const TimePoint start = clock.Now();
    const TimePoint deadline =
        After(start, timeout.value_or(ring_->options().timeout));
    for (;;) {
      ring_->RequestWakeup();
      if (ring_->stopped()) {
        return internal::StoppedStatus(ring_->label() + " is stopped");
      }
      if (closed_) {
        return internal::FailedPrecondition(ring_->label(), " is closed");
      }
      if (HasRoom()) return absl::OkStatus();
      if (clock.Now() >= deadline) {
        return internal::TimeoutStatus(
            internal::Cat("timed out: ", ring_->label(), " has been full for ",
                          internal::FormatSeconds(clock.Since(start))));
      }
      clock.WaitUntil(room_, lock, deadline);
    }
  }

  const std::shared_ptr<internal::BatchRing> ring_;
  const std::shared_ptr<internal::BatchPool> batch_pool_;
  internal::Mutex mutex_;  // This is also the ring's producer lock.
  std::condition_variable room_;
  internal::MarkedInfo next_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::StatusOr<std::shared_ptr<BlobsQueue>> BlobsQueue::Create(
    std::shared_ptr<Context> context, QueueOptions options) {
  std::string label = "queue " + internal::Quoted(options.name);
  STOKER_RETURN_IF_ERROR(
      internal::Annotate(internal::CheckQueueOptions(options), label));
  if (context != nullptr) {
    STOKER_RETURN_IF_ERROR(context->origin().Check("the queue's Context"));
  }
  std::shared_ptr<internal::BatchRing> ring;
  // Large options can make this allocation fail.
  const absl::Status created = internal::CallCatching([&] {
    ring = internal::MakeSharedInProcess<internal::BatchRing>(
        context ? std::move(context) : Context::Create(), std::move(options),
        label);
    return absl::OkStatus();
  });
  STOKER_RETURN_IF_ERROR(internal::Annotate(created, label));
  auto queue = internal::BatchRing::MakeQueue(ring);
  queue->producer_ = internal::MakeSharedInProcess<Producer>(ring);
  ring->SetFeeder(queue->producer_);
  return queue;
}

BlobsQueue::BlobsQueue(std::shared_ptr<internal::BatchRing> ring)
    : ring_(std::move(ring)) {}

BlobsQueue::~BlobsQueue() = default;

absl::Status BlobsQueue::CheckHasProducer() const {
  STOKER_RETURN_IF_ERROR(ring_->origin().Check(ring_->label()));
  if (producer_ != nullptr) return absl::OkStatus();
  return internal::FailedPrecondition(ring_->label(),
                                      " is filled by its fetchers alone");
}

absl::Status BlobsQueue::Enqueue(std::span<const Tensor> tensors,
                                 std::optional<absl::Duration> timeout) {
  STOKER_RETURN_IF_ERROR(CheckHasProducer());
  return producer_->Enqueue(tensors, timeout);
}

absl::Status BlobsQueue::EndEpoch(std::optional<absl::Duration> timeout) {
  STOKER_RETURN_IF_ERROR(CheckHasProducer());
  return producer_->EndEpoch(timeout);
}

absl::Status BlobsQueue::Close(const absl::Status& error) {
  STOKER_RETURN_IF_ERROR(CheckHasProducer());
  producer_->Close(error);
  return absl::OkStatus();
}

void BlobsQueue::Stop() {
  if (ring_->origin().inherited()) return;
  ring_->Stop();
  ring_->DropQueued();
}

absl::StatusOr<Batch> BlobsQueue::Dequeue(
    std::optional<absl::Duration> timeout) {
  return ring_->Take(timeout, /*cross_epochs=*/true);
}

absl::StatusOr<Batch> BlobsQueue::DequeueInEpoch(
    std::optional<absl::Duration> timeout) {
  return ring_->Take(timeout, /*cross_epochs=*/false);
}

EpochRange BlobsQueue::Epoch() { return EpochRange(ring_); }

const std::string& BlobsQueue::name() const { return ring_->options().name; }

const std::vector<std::string>& BlobsQueue::blobs() const {
  return ring_->options().blobs;
}

int64_t BlobsQueue::size() const {
  return ring_->origin().inherited() ? 0 : ring_->CountReadyBatches();
}

int64_t BlobsQueue::capacity() const { return ring_->options().max_batches; }

void EpochRange::Advance() {
  if (failed_) {
    ended_ = true;
    return;
  }
  // Dropping the last batch before the wait returns its memory to the producer
  // sooner.
  current_ = Batch();
  current_ = ring_->Take(std::nullopt, /*cross_epochs=*/false);
  failed_ = !current_.ok();
  ended_ = failed_ &&
           (IsEndOfEpoch(current_.status()) || IsEndOfData(current_.status()));
}

}  // namespace stoker
