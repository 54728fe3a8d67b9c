#include "workspace/timeline/buffer.h"

#include <chrono>
#include <new>
#include <utility>

#include "workspace/base/text.h"

namespace stoker::internal {

absl::Status TimelineBuffer::Open(size_t bytes) {
  {
    const MutexLock lock(mutex_);
    has_work_ = urgent_ = finishing_ = false;
  }
  const size_t half = bytes / (2 * kLanes);
  for (Lane& lane : lanes_) {
    MutexLock lock(lane.mutex);
    // Uninitialised, so that only the pages in use take memory.
    lane.filling.reset(new (std::nothrow) char[half]);
    lane.draining.reset(new (std::nothrow) char[half]);
    if (lane.filling == nullptr || lane.draining == nullptr) {
      lock.Unlock();
      Close();
      return absl::ResourceExhaustedError(
          Cat("no memory for a timeline buffer of ",
              FormatBytes(static_cast<double>(bytes))));
    }
    lane.capacity = half;
  }
  return absl::OkStatus();
}

void TimelineBuffer::Finish() {
  const MutexLock lock(mutex_);
  has_work_ = urgent_ = finishing_ = true;
  work_.notify_one();
}

void TimelineBuffer::Close() {
  for (Lane& lane : lanes_) {
    const MutexLock lock(lane.mutex);
    lane.filling.reset();
    lane.draining.reset();
    lane.capacity = lane.size = 0;
    lane.dropped = 0;
  }
}

void TimelineBuffer::Add(const TimelineEvent& event) {
  Lane& lane = lanes_[event.thread == 0 ? 0 : 1 + event.thread % (kLanes - 1)];
  const size_t size = PackedSize(event);
  MutexLock lock(lane.mutex);
  if (lane.capacity == 0) return;
  // After one drop even a small event is refused: a span's end must not be kept
  // without its beginning.
  if (lane.dropped > 0 || size > lane.capacity - lane.size) {
    ++lane.dropped;
    return;
  }
  Pack(event, lane.filling.get() + lane.size);
  const size_t before = std::exchange(lane.size, lane.size + size);
  const size_t watermark = lane.capacity / 4;
  lock.Unlock();
  const bool filling_fast = before < watermark && before + size >= watermark;
  if (before == 0 || filling_fast) WakeWriter(filling_fast);
}

void TimelineBuffer::WakeWriter(bool urgent) {
  const MutexLock lock(mutex_);
  if (!has_work_ || urgent) work_.notify_one();
  has_work_ = true;
  urgent_ = urgent_ || urgent;
}

void TimelineBuffer::Flush() {
  MutexLock lock(mutex_);
  const int64_t round = rounds_begun_ + 1;
  has_work_ = urgent_ = true;
  work_.notify_one();
  round_ended_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return rounds_ended_ >= round;
  });
}

bool TimelineBuffer::BeginRound() {
  // This is real time whatever the context's clock, since people read the file
  // while it grows.
  constexpr std::chrono::milliseconds kGatherTime(20);
  MutexLock lock(mutex_);
  work_.wait(lock,
             [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return has_work_; });
  work_.wait_for(lock, kGatherTime,
                 [&]()
                     ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return urgent_; });
  has_work_ = urgent_ = false;
  ++rounds_begun_;
  return finishing_;
}

TimelineBuffer::Contents TimelineBuffer::Take(size_t lane_index) {
  Lane& lane = lanes_[lane_index];
  const MutexLock lock(lane.mutex);
  if (lane.size == 0 && lane.dropped == 0) return {};
  std::swap(lane.filling, lane.draining);
  return {.events = {lane.draining.get(), std::exchange(lane.size, 0)},
          .dropped = std::exchange(lane.dropped, 0)};
}

void TimelineBuffer::EndRound() {
  const MutexLock lock(mutex_);
  ++rounds_ended_;
  round_ended_.notify_all();
}

}  // namespace stoker::internal
