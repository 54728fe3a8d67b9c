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

#include "stoker/mutex.h"
#include "workspace/timeline/event.h"

namespace stoker::internal {

// Events are packed into lanes, each with a lock of its own. Threads are spread
// over the lanes, so they seldom contend. All named rows share one lane, which
// keeps their events in order whichever thread records them. A lane has two
// halves: threads fill one while the writer drains the other. The writer works
// in rounds, and visits every lane in each.
//
// Safe for any number of threads that add and flush, beside one writer.
class TimelineBuffer {
 public:
  static constexpr size_t kLanes = 8;
  static constexpr int64_t kMinBytes = 2 * kLanes * 1024;

  struct Contents {
    std::string_view events;  // Packed; valid until the lane's next Take.
    int64_t dropped = 0;      // Events that were lost, all after `events`.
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

  // The writer calls these three. BeginRound sleeps until there are events, and
  // then a little longer to let more gather. It returns whether this round is
  // the last.
  bool BeginRound();
  Contents Take(size_t lane_index);
  void EndRound();

 private:
  struct alignas(64) Lane {
    Mutex mutex;
    std::unique_ptr<char[]> filling ABSL_GUARDED_BY(mutex);
    std::unique_ptr<char[]> draining ABSL_GUARDED_BY(mutex);
    // The bytes in each half, or 0 while the buffer is closed.
    size_t capacity ABSL_GUARDED_BY(mutex) = 0;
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
