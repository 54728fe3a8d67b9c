#include "workspace/queue/batch_ring.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "stoker/timeline.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"
#include "workspace/queue/device_prefetch.h"

namespace stoker::internal {
namespace {

constexpr int64_t kMostBatches = 1 << 20;

// Adds to a counter that has one writer at a time. It is cheaper than
// fetch_add.
void Increase(std::atomic<int64_t>& counter, int64_t amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount,
                std::memory_order_relaxed);
}

}  // namespace

absl::Status CheckQueueOptions(const QueueOptions& options) {
  const std::vector<std::string>& blobs = options.blobs;
  if (blobs.empty()) return InvalidArgument("`blobs` names no blob");
  std::set<std::string_view> seen;
  for (const std::string& blob : blobs) {
    if (blob.empty()) return InvalidArgument("`blobs` has an empty name");
    if (!seen.insert(blob).second) {
      return InvalidArgument("`blobs` names ", Quoted(blob), " twice");
    }
  }
  if (options.max_batches < 1 || options.max_batches > kMostBatches) {
    return InvalidArgument("the limit in batches must be from 1 to ",
                           kMostBatches, ", not ", options.max_batches);
  }
  if (options.max_bytes < 1) {
    return InvalidArgument("the limit in bytes must be positive, not ",
                           options.max_bytes);
  }
  if (options.timeout < absl::ZeroDuration()) {
    return InvalidArgument("`timeout` is negative");
  }
  return absl::OkStatus();
}

BatchRing::BatchRing(std::shared_ptr<Context> context, QueueOptions options,
                     std::string label)
    : context_(std::move(context)),
      options_(std::move(options)),
      label_(std::move(label)),
      fill_counter_("QUEUE_FILL " + options_.name),
      slots_(std::bit_ceil(static_cast<size_t>(options_.max_batches))) {
  if (options_.feed != nullptr) {
    prefetch_ = std::make_unique<DevicePrefetch>(*this);
  }
}

BatchRing::~BatchRing() = default;

void BatchRing::Refresh() {
  seen_head_ = head_.load();
  seen_taken_bytes_ = taken_bytes_.load(std::memory_order_relaxed);
}

BatchRing::Ticket BatchRing::Reserve(int64_t bytes) {
  slots_[IndexOf(tail_)].bytes = bytes;
  // Prefetch a slot a little ahead, but only if no consumer can be reading it.
  constexpr int64_t kSlotsAhead = 2;
  if (held_slots() + kSlotsAhead < options_.max_batches)
    PrefetchToWrite(&slots_[IndexOf(tail_ + kSlotsAhead)]);
  reserved_bytes_ += bytes;
  return tail_++;
}

void BatchRing::MarkEndOfEpoch() {
  if (tail_ == after_mark_) {
    const MutexLock lock(mutex_);
    if (head_.load() < tail_) {
      ++slots_[IndexOf(tail_ - 1)].more_marks;
      return;
    }
  }
  Fill(Reserve(0), nullptr);
  after_mark_ = tail_;
}

void BatchRing::Fill(Ticket ticket, OwnedBatch batch) {
  Slot& slot = slots_[IndexOf(ticket)];
  slot.batch = std::move(batch);
  // A consumer sets `consumer_asleep_` and then checks the slot. This fills the
  // slot and then checks the flag, so at least one of the two sees the other.
  slot.filled.store(ticket);
  if (context_->timeline().enabled()) DrawFill(ticket + 1);
  if (consumer_asleep_.load() && consumer_asleep_.exchange(false)) {
    // The consumer holds the mutex until it really waits.
    { const MutexLock lock(mutex_); }
    result_ready_.notify_all();
  }
}

void BatchRing::CloseAt(Ticket ticket, const absl::Status& error) {
  const MutexLock lock(mutex_);
  if (ticket >= end_.load()) return;
  // Consumers must wake even if there is no memory for the message.
  end_status_ = CallCatching([&] {
    return error.ok() ? EndOfDataStatus(label_ + " has no more data")
                      : WithoutMarks(error);
  });
  end_.store(ticket);
  result_ready_.notify_all();
}

void BatchRing::Stop() {
  {
    const MutexLock lock(mutex_);
    if (stopped_.exchange(true)) return;
    const Ticket head = head_.load();
    // A stream that has been read to its end keeps saying how it ended.
    if (head < end_.load()) {
      end_status_ = CallCatching(
          [this] { return StoppedStatus(label_ + " is stopped"); });
    }
    end_.store(head);
    result_ready_.notify_all();
  }
  WakeFeeder();
}

void BatchRing::DropQueued() {
  if (prefetch_ != nullptr) prefetch_->Drop();
  std::vector<OwnedBatch> dropped;
  const MutexLock lock(mutex_);
  for (Slot& slot : slots_) {
    if (slot.filled.load() >= head_.load())
      dropped.push_back(std::move(slot.batch));
  }
}

absl::StatusOr<Batch> BatchRing::Take(std::optional<absl::Duration> timeout,
                                      bool cross_epochs) {
  STOKER_RETURN_IF_ERROR(origin().Check(label_));
  if (prefetch_ != nullptr) return prefetch_->Take(timeout, cross_epochs);
  STOKER_ASSIGN_OR_RETURN(OwnedBatch batch, TakeOnHost(timeout, cross_epochs));
  return BatchData::Adopt(batch.release());
}

absl::StatusOr<OwnedBatch> BatchRing::TakeOnHost(
    std::optional<absl::Duration> timeout, bool cross_epochs) {
  for (;;) {
    MutexLock lock(mutex_);
    if (!HasResult()) {
      STOKER_RETURN_IF_ERROR(
          AwaitResult(lock, timeout.value_or(options_.timeout)));
    }
    if (head_.load() >= end_.load()) return end_status_;
    OwnedBatch batch = Pop();
    lock.Unlock();
    AnnouncePop();
    if (batch != nullptr) return batch;
    if (!cross_epochs) return EndOfEpochStatus(label_ + " ended an epoch");
  }
}

OwnedBatch BatchRing::TakeIfReady() {
  MutexLock lock(mutex_);
  const Ticket head = head_.load();
  if (head >= end_.load() || !IsFilled(head) ||
      slots_[IndexOf(head)].batch == nullptr) {
    return nullptr;
  }
  OwnedBatch batch = Pop();
  lock.Unlock();
  AnnouncePop();
  return batch;
}

bool BatchRing::HasResult() const {
  const Ticket head = head_.load();
  return IsFilled(head) || head >= end_.load();
}

absl::Status BatchRing::AwaitResult(MutexLock& lock, absl::Duration timeout) {
  const TimelineSpan span(context_->timeline(), "WAIT_FOR_BATCH",
                          {{"queue", options_.name}});
  const TimePoint start = context_->clock().Now();
  if (timeout > absl::ZeroDuration()) {
    const MutexUnlock unlock(mutex_);
    // Polling a slot takes its cache line from the producer. Polling seldom
    // lets the producer fill several slots at full speed in between.
    constexpr std::chrono::nanoseconds kPollDelayPerSlot{200};
    const auto interval =
        kPollDelayPerSlot * std::min<int64_t>(options_.max_batches, 32);
    spinner_.SpinUntil([this] { return HasResult(); }, interval);
  }
  absl::Status status = context_->stall_watch().Wait(
      result_ready_, lock, timeout,
      [this] {
        if (HasResult()) return true;
        consumer_asleep_.store(true);
        return HasResult();
      },
      [this](absl::Duration waited) { return DescribeWait(waited); });
  Increase(waited_nanos_, (context_->clock().Now() - start).count());
  return status;
}

void BatchRing::AnnouncePop() {
  WakeFeeder();
  if (context_->timeline().enabled()) DrawFill(head_.load());
}

OwnedBatch BatchRing::Pop() {
  const Ticket head = head_.load(std::memory_order_relaxed);
  Slot& slot = slots_[IndexOf(head)];
  if (slot.more_marks > 0) {
    --slot.more_marks;
    return nullptr;
  }
  OwnedBatch batch = std::move(slot.batch);
  Increase(taken_bytes_, slot.bytes);
  if (batch != nullptr) Increase(taken_samples_, batch->size);
  head_.store(head + 1);
  return batch;
}

void BatchRing::WakeFeeder() {
  if (wakeup_requested_.load() && wakeup_requested_.exchange(false)) {
    if (const auto feeder = feeder_.lock()) feeder->OnRoom();
  }
}

void BatchRing::DrawFill(Ticket known_end) {
  // Walks only the slots that no earlier call has seen filled.
  Ticket end = std::max(known_end, drawn_end_.load());
  while (IsFilled(end)) ++end;
  drawn_end_.store(end);
  context_->timeline().Counter(
      fill_counter_,
      static_cast<double>(std::max<Ticket>(end - head_.load(), 0)));
}

int64_t BatchRing::CountReadyBatches() const {
  const MutexLock lock(mutex_);
  int64_t count = 0;
  for (Ticket ticket = head_.load(); ticket < end_.load() && IsFilled(ticket);
       ++ticket) {
    if (slots_[IndexOf(ticket)].batch != nullptr) ++count;
  }
  return count;
}

std::string BatchRing::DescribeWait(absl::Duration waited) const {
  const auto feeder = feeder_.lock();
  return Cat("thread ", Quoted(CurrentThreadName()), " has waited ",
             FormatSeconds(waited), " for a batch from ", label_, " (",
             CountReadyBatches(), " of ", options_.max_batches,
             " batches queued)", feeder ? feeder->DescribeWork() : "");
}

}  // namespace stoker::internal
