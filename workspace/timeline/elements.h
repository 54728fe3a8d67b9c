// The text of the elements of a timeline file.

#ifndef STOKER_WORKSPACE_TIMELINE_ELEMENTS_H_
#define STOKER_WORKSPACE_TIMELINE_ELEMENTS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "workspace/timeline/file.h"

namespace stoker::internal {

// The name of a file's first element.
inline constexpr std::string_view kTimelineHeaderName = "stoker_timeline";
inline constexpr int64_t kTimelineVersion = 1;

// What a file's first element says about the rest.
struct TimelineHeader {
  std::string process;        // Tells the writing process from all others.
  int64_t start_unix_ns = 0;  // The wall clock's reading at time 0.
  int64_t events = 0;
  int64_t dropped_events = 0;
};

// Its length does not depend on the counts, so it can be rewritten in place.
std::string FormatTimelineHeader(const TimelineHeader& header);
// Whether the file that starts with `text` has events, and is from `process`.
bool HoldsEventsOf(std::string_view text, std::string_view process);

// Builds one element. The caller keeps within the capacity: escaping makes a
// text at most six times as long, so any TimelineLabel fits.
class TimelineLine {
 public:
  TimelineLine& Clear() {
    size_ = 0;
    return *this;
  }
  TimelineLine& Raw(std::string_view json) {
    size_ += json.copy(bytes_ + size_, json.size());
    return *this;
  }
  // In quotes. Bytes that are not UTF-8 become U+FFFD.
  TimelineLine& String(std::string_view text);
  TimelineLine& Integer(int64_t value);
  // JSON has no infinity or NaN, so those become strings.
  TimelineLine& Real(double value);
  // `time` must not be negative.
  TimelineLine& Microseconds(std::chrono::nanoseconds time);
  // The "args" member, if `packed` holds any arguments.
  TimelineLine& Args(std::string_view packed);

  std::string_view text() const { return {bytes_, size_}; }

 private:
  size_t size_ = 0;
  char bytes_[TimelineFile::kPage];
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_ELEMENTS_H_
