// Carries events from the threads that record them to the timeline's writer.

#ifndef STOKER_WORKSPACE_TIMELINE_BUFFER_H_
#define STOKER_WORKSPACE_TIMELINE_BUFFER_H_

#include <array>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include <absl/status/status.h>

#include "workspace/base/mutex.h"
#include "workspace/timeline/event.h"

namespace stoker::internal {

// Threads are spread over lanes, so they seldom meet at a lock. All named rows
// share one lane, which keeps their events in order whoever records them.
//
// Safe for any number of threads that add and flush, beside one writer.
class TimelineBuffer {
 public:
  static constexpr size_t kLanes = 8;
  static constexpr int64_t kMinBytes = 2 * kLanes * 1024;

  struct Contents {
    std::string_view events;  // Packed. Valid until the lane's next Take.
    int64_t dropped = 0;      // These all came after `events`.
  };

  // Reserves `bytes` and accepts events from now on.
  absl::Status Open(size_t bytes);
  // Makes the writer's next round its last.
  void Finish();
  // Frees the memory, once the writer is gone.
  void Close();

  void Add(const TimelineEvent& event);
  // Blocks until the writer has done a round that began after this call.
  void Flush();

  // For the writer. Sleeps until there are events, and then a little longer to
  // let more gather. Returns whether this round is the last.
  bool BeginRound();
  Contents Take(size_t lane_index);
  void EndRound();

 private:
  struct alignas(64) Lane {
    Mutex mutex;
    std::unique_ptr<char[]> filling ABSL_GUARDED_BY(mutex);
    std::unique_ptr<char[]> draining ABSL_GUARDED_BY(mutex);
    size_t capacity ABSL_GUARDED_BY(mutex) =
        0;  // Of each half; 0 while closed.
    size_t size ABSL_GUARDED_BY(mutex) = 0;
    int64_t dropped ABSL_GUARDED_BY(mutex) = 0;
  };

  void WakeWriter(bool urgent);

  std::array<Lane, kLanes> lanes_;

  Mutex mutex_;
  std::condition_variable work_;
  std::condition_variable round_ended_;
  bool has_work_ ABSL_GUARDED_BY(mutex_) = false;
  bool urgent_ ABSL_GUARDED_BY(mutex_) = false;
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t rounds_begun_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t rounds_ended_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_BUFFER_H_
