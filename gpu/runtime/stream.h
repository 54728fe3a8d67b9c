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
#include "workspace/base/mutex.h"

namespace stoker::internal::gpu {

class EventPool;

// A point in a stream's work. It may be dropped at any time, even while a
// stream waits for it: a wait refers to the record that came before it.
class Event {
 public:
  Event() = default;  // Stands for no work, so it is done.
  Event(Event&& other) noexcept { Swap(other); }
  Event& operator=(Event&& other) noexcept {
    Event(std::move(other)).Swap(*this);
    return *this;
  }
  ~Event();

  cudaEvent_t get() const { return event_; }
  // Never waits.
  absl::StatusOr<bool> Done() const;
  // Later work in `stream`, which is of any `device`, starts only after this.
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

  // Marks the work that is now in `stream`, which must be of this device.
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
  absl::Duration timeout = absl::Minutes(10);  // Of each wait by the host.
};

// A stream that does not synchronise with the default one. Safe for several
// threads, whatever their current device. Only Await, Drain and Settle block.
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

  // How many kernels, copies and events it has been given, each of which takes
  // a place in the driver's queue. Whoever queues work on get() adds to it.
  std::atomic<int64_t>& launches() { return launches_; }

  // Marks the work so far.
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
  // The host waits, by PollUntil. `what` is a noun: "a copy to the host".
  absl::Status Await(const Event& event, std::string_view what) const;
  // Waits for the work so far.
  absl::Status Drain(std::string_view what = "its work");
  // Drains before a call that would wait for the device with no deadline, such
  // as cudaFree. False if the stream hangs, so that the call must be left out.
  // It does not wait again for a stream whose last wait timed out.
  bool Settle(std::string_view what);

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
