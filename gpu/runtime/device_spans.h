// A stream's row in the timeline.

#ifndef STOKER_GPU_RUNTIME_DEVICE_SPANS_H_
#define STOKER_GPU_RUNTIME_DEVICE_SPANS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "gpu/runtime/stream.h"
#include "stoker/clock.h"
#include "stoker/timeline.h"
#include "workspace/timeline/collector.h"

namespace stoker::internal::gpu {

// Spans are timed by events on the device, and are written once those are done,
// so the host never waits for them. Each is also an NVTX range around the calls
// that queue its work. While the timeline is off, no event is recorded. A span
// whose events fail is left out: the work in it reports that error.
//
// Safe for several threads. A span ends on the thread that began it.
class DeviceSpans {
 public:
  // The row has the stream's name.
  explicit DeviceSpans(std::shared_ptr<Stream> stream, int rank = kProcessRank);
  DeviceSpans(const DeviceSpans&) = delete;
  DeviceSpans& operator=(const DeviceSpans&) = delete;
  ~DeviceSpans() { Collect(); }

  // Spans nest. `subject` and `bytes` are shown if they are given.
  void Begin(std::string_view name, std::string_view subject = {},
             int64_t bytes = -1);
  void End();
  // Writes the spans that are done. End does so too, and the timeline asks.
  void Collect();

 private:
  // An event on an idle stream, which ties the device's clock to the host's.
  struct Anchor {
    Event event;
    TimePoint recorded;
    TimePoint time;  // When it ran, as far as is known.
  };
  struct Span {
    std::string name;
    std::string subject;
    int64_t bytes = -1;
    std::thread::id thread;
    int unrecorded_inside = 0;  // Open spans in this one that have no events.
    bool inner = false;         // Another was open when it ended.
    TimePoint queued;
    std::shared_ptr<Anchor> anchor;
    Event begin;
    Event end;
  };

  Timeline& timeline() const { return stream_->context()->timeline(); }
  Span* InnermostOfThisThread();
  absl::Status Open(Span span);
  absl::Status RenewAnchor();
  void CollectLocked();
  // False if it is not done yet.
  absl::StatusOr<bool> Write(Span& span);

  const std::shared_ptr<Stream> stream_;
  const int rank_;
  const std::shared_ptr<EventPool> events_;
  std::mutex mutex_;
  std::shared_ptr<Stream> idle_stream_;
  std::shared_ptr<Anchor> anchor_;
  std::vector<Span> open_;
  std::deque<Span> ended_;
  bool wrote_inner_ = false;  // Last.
  TimePoint written_until_;
  TimePoint nest_from_;  // The end of what precedes the spans that nest now.
  const TimelineCollector collector_;  // Last, since it uses the others.
};

// Draws the work that is queued in its scope.
class DeviceSpan {
 public:
  DeviceSpan(DeviceSpans& spans, std::string_view name,
             std::string_view subject = {}, int64_t bytes = -1)
      : spans_(spans) {
    spans.Begin(name, subject, bytes);
  }
  DeviceSpan(const DeviceSpan&) = delete;
  DeviceSpan& operator=(const DeviceSpan&) = delete;
  ~DeviceSpan() { spans_.End(); }

 private:
  DeviceSpans& spans_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_DEVICE_SPANS_H_
