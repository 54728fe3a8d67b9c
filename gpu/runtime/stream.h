// Streams, and the events that order them.

#ifndef STOKER_GPU_RUNTIME_STREAM_H_
#define STOKER_GPU_RUNTIME_STREAM_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/context.h"
#include "stoker/memory.h"
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

class EventPool;

// A point in a stream's work. An Event may be destroyed at any time, even while
// a stream waits for it. Reusing the CUDA event does no harm, since a wait
// refers to the last time that the event was recorded before the wait was
// queued.
class Event {
 public:
  Event() = default;  // An empty event is always done.
  Event(Event&& other) noexcept { Swap(other); }
  Event& operator=(Event&& other) noexcept {
    Event(std::move(other)).Swap(*this);
    return *this;
  }
  ~Event();

  cudaEvent_t get() const { return event_; }
  // Returns whether the device has reached the event. Never waits.
  absl::StatusOr<bool> Done() const;
  // Makes later work in `stream` wait for this event. `device` is that stream's
  // device, which may differ from the event's.
  absl::Status Precede(int device, cudaStream_t stream) const;

 private:
  friend class EventPool;

  void Swap(Event& other) noexcept {
    std::swap(event_, other.event_);
    pool_.swap(other.pool_);
  }

  cudaEvent_t event_ = nullptr;
  std::shared_ptr<EventPool> pool_;
};

// The events of one device, kept for reuse. Safe for several threads. Make it
// with std::make_shared; it lives as long as any of its events.
class EventPool : public std::enable_shared_from_this<EventPool> {
 public:
  // Timed events cost the device more.
  EventPool(int device, bool timed) : device_(device), timed_(timed) {}
  EventPool(const EventPool&) = delete;
  EventPool& operator=(const EventPool&) = delete;
  ~EventPool();

  // Records an event after the work that is now in `stream`, which must belong
  // to this pool's device.
  absl::StatusOr<Event> Record(cudaStream_t stream);

 private:
  friend class Event;

  const int device_;
  const bool timed_;
  Mutex mutex_;
  std::vector<cudaEvent_t> free_ ABSL_GUARDED_BY(mutex_);
};

struct StreamOptions {
  int device = 0;
  std::string name = "compute";  // For messages and the timeline.
  bool high_priority = false;
  // Bounds each wait of the host for the stream.
  absl::Duration timeout = absl::Minutes(10);
};

// A stream that does not synchronise with the default one. Safe for several
// threads, whatever their current device. Only Await, Drain and DrainUnlessHung
// block.
class Stream {
 public:
  static absl::StatusOr<std::shared_ptr<Stream>> Create(
      std::shared_ptr<Context> context, StreamOptions options);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();  // Does not wait: work in the stream still runs.

  cudaStream_t get() const { return stream_; }
  Device device() const { return {DeviceType::kCuda, options_.device}; }
  const std::shared_ptr<Context>& context() const { return context_; }
  absl::Duration timeout() const { return options_.timeout; }
  const std::string& name() const { return name_; }  // "cuda:0 compute".

  // Counts the kernels, copies and events queued so far, each of which takes a
  // place in the driver's queue. Code that queues work directly on get() must
  // add to the count.
  std::atomic<int64_t>& launches() { return launches_; }

  // Records an event after the work that has been queued so far.
  absl::StatusOr<Event> Record() { return Record(*events_); }
  absl::StatusOr<Event> Record(EventPool& events) {
    ++launches_;
    return events.Record(stream_);
  }
  absl::Status WaitFor(const Event& event) {
    ++launches_;
    return event.Precede(options_.device, stream_);
  }
  // Host memory must be pinned, and stay as it is until the copy is done.
  absl::Status CopyAsync(void* to, const void* from, size_t bytes,
                         cudaMemcpyKind kind);
  absl::Status SetBytesAsync(void* to, unsigned char value, size_t bytes);

  absl::StatusOr<bool> Idle() const;
  // Blocks the host until `event` is done, using PollUntil. `what` names the
  // work in stall reports, as in "a copy to the host".
  absl::Status Await(const Event& event, std::string_view what) const;
  // Blocks the host until the work that has been queued so far is done.
  absl::Status Drain(std::string_view what = "its work");
  // Drains the stream before a call that would wait for the device without a
  // deadline, such as cudaFree. Returns false if the stream hangs, and the
  // caller must then skip that call. If the last wait timed out and the stream
  // is still busy, it returns false at once.
  bool DrainUnlessHung(std::string_view what);

 private:
  Stream(std::shared_ptr<Context> context, StreamOptions options);

  const std::shared_ptr<Context> context_;
  const StreamOptions options_;
  const std::string name_;
  const std::shared_ptr<EventPool> events_;
  cudaStream_t stream_ = nullptr;
  std::atomic<int64_t> launches_{0};
  mutable std::atomic<bool> timed_out_{false};
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_STREAM_H_
