// The text of the elements of a timeline file.

#ifndef STOKER_WORKSPACE_TIMELINE_ELEMENTS_H_
#define STOKER_WORKSPACE_TIMELINE_ELEMENTS_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "workspace/base/json_writer.h"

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

// Returns the first element. Its length does not depend on the counts, so it
// can be rewritten in place.
std::string FormatTimelineHeader(const TimelineHeader& header);
// Whether the file that starts with `text` has events, and is from `process`.
bool HoldsEventsOf(std::string_view text, std::string_view process);

// Writes a time as microseconds with three decimals. It must not be negative.
inline void WriteMicroseconds(std::chrono::nanoseconds time, JsonWriter& json) {
  json.Thousandths(time.count());
}

// Writes the "args" member of an event, unless `packed` holds no arguments.
void WriteTimelineArgs(std::string_view packed, JsonWriter& json);

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_ELEMENTS_H_
