// A hook for events that are recorded some time after they happen, such as a
// GPU's.

#ifndef STOKER_WORKSPACE_TIMELINE_COLLECTOR_H_
#define STOKER_WORKSPACE_TIMELINE_COLLECTOR_H_

#include <functional>

#include "stoker/timeline.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// While it lives, the timeline's Start, Flush and Stop first call `collect`, on
// their own thread. It records what has happened so far, and must not wait for
// more. The destructor waits for a call that is under way.
class TimelineCollector {
 public:
  TimelineCollector(Timeline& timeline, std::function<void()> collect);
  TimelineCollector(const TimelineCollector&) = delete;
  TimelineCollector& operator=(const TimelineCollector&) = delete;
  ~TimelineCollector();

 private:
  Timeline& timeline_;
  const std::function<void()> collect_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_COLLECTOR_H_
