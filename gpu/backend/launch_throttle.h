// Bounding how far the host runs ahead of a stream.

#ifndef STOKER_GPU_BACKEND_LAUNCH_THROTTLE_H_
#define STOKER_GPU_BACKEND_LAUNCH_THROTTLE_H_

#include <array>
#include <atomic>
#include <cstdint>

#include <absl/status/status.h>

#include "gpu/runtime/stream.h"
#include "stoker/mutex.h"
#include "workspace/base/errors.h"

namespace stoker::internal::gpu {

// When about a thousand launches are queued, the driver blocks the next one,
// with no deadline and no stall report. This class makes the host wait a little
// earlier, with a deadline and reports. The device still has hundreds of
// launches to run then, so it loses no time. Safe for several threads.
class LaunchThrottle {
 public:
  explicit LaunchThrottle(Stream& stream) : stream_(stream) {}

  // Waits if the device is too far behind. Call it before queuing a piece of
  // work, which may be several launches.
  absl::Status Admit() {
    if (stream_.launches() < next_event_at_) return absl::OkStatus();
    const MutexLock lock(mutex_);
    if (stream_.launches() < next_event_at_) return absl::OkStatus();
    Event& oldest = events_[events_recorded_ % kEvents];
    STOKER_RETURN_IF_ERROR(stream_.Await(oldest, "room for more work"));
    STOKER_ASSIGN_OR_RETURN(oldest, stream_.Record());
    ++events_recorded_;
    next_event_at_ = stream_.launches() + kLaunchesPerEvent;
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kLaunchesPerEvent = 128;
  static constexpr int64_t kEvents = 4;

  Stream& stream_;
  std::atomic<int64_t> next_event_at_{kLaunchesPerEvent};
  Mutex mutex_;
  // A ring of events, one recorded after about every kLaunchesPerEvent
  // launches.
  std::array<Event, kEvents> events_ ABSL_GUARDED_BY(mutex_);
  int64_t events_recorded_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_LAUNCH_THROTTLE_H_
