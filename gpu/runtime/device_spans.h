// Recording the work of a CUDA stream as spans in the timeline.

#ifndef STOKER_GPU_RUNTIME_DEVICE_SPANS_H_
#define STOKER_GPU_RUNTIME_DEVICE_SPANS_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "gpu/runtime/stream.h"
#include "stoker/clock.h"
#include "stoker/mutex.h"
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
  // The spans appear in a timeline row that is named after the stream.
  explicit DeviceSpans(std::shared_ptr<Stream> stream, int rank = kProcessRank);
  DeviceSpans(const DeviceSpans&) = delete;
  DeviceSpans& operator=(const DeviceSpans&) = delete;
  ~DeviceSpans() { Collect(); }

  // Spans nest. `subject` and `bytes` are shown if they are given.
  void Begin(std::string_view name, std::string_view subject = {},
             int64_t bytes = -1);
  void End();
  // Writes the spans that the device has finished to the timeline. End calls
  // this, and so does the timeline when it starts, flushes or stops.
  void Collect();

 private:
  // An event on an idle stream, which ties the device's clock to the host's.
  struct Anchor {
    Event event;
    TimePoint recorded;
    TimePoint time;  // The best estimate of when the event ran.
  };
  struct Span {
    std::string name;
    std::string subject;
    int64_t bytes = -1;
    std::thread::id thread;
    // The number of open spans inside this one that have no events.
    int unrecorded_inside = 0;
    // Whether another span was still open when this one ended.
    bool inner = false;
    TimePoint queued;
    std::shared_ptr<Anchor> anchor;
    Event begin;
    Event end;
  };

  Timeline& timeline() const { return stream_->context()->timeline(); }
  Span* InnermostOfThisThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Open(Span span) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RenewAnchor() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CollectLocked() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Writes `span` to the timeline. Returns false if the device has not finished
  // it yet.
  absl::StatusOr<bool> Write(Span& span) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Stream> stream_;
  const int rank_;
  const std::shared_ptr<EventPool> events_;

  Mutex mutex_;
  std::shared_ptr<Stream> idle_stream_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Anchor> anchor_ ABSL_GUARDED_BY(mutex_);
  std::vector<Span> open_ ABSL_GUARDED_BY(mutex_);
  std::deque<Span> ended_ ABSL_GUARDED_BY(mutex_);
  // Whether the span that was written last lay inside another, and its end.
  bool wrote_inner_ ABSL_GUARDED_BY(mutex_) = false;
  TimePoint written_until_ ABSL_GUARDED_BY(mutex_);
  // The earliest start for the group of nested spans that is being written,
  // which is the end of the span before that group.
  TimePoint nest_from_ ABSL_GUARDED_BY(mutex_);

  // Declared last, since its callback uses the other fields.
  const TimelineCollector collector_;
};

// Records a span around the work that is queued during its lifetime.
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
