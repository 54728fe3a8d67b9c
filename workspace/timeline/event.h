// The packed form in which events wait for the timeline's writer.

#ifndef STOKER_WORKSPACE_TIMELINE_EVENT_H_
#define STOKER_WORKSPACE_TIMELINE_EVENT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "stoker/clock.h"
#include "stoker/timeline.h"

namespace stoker::internal {

// Longer names, keys and values are cut.
inline constexpr size_t kMaxTimelineText = 255;

// An event does not own its texts. They belong to the caller, or to the buffer
// that it was unpacked from.
struct TimelineEvent {
  char phase = 0;  // Chrome's letter for the kind of event.
  int32_t rank = kProcessRank;
  int32_t thread = 0;  // 0 on a named row.
  TimePoint start;
  TimePoint end;
  std::string_view row;    // At most kMaxTimelineText bytes.
  std::string_view label;  // From TimelineLabel::bytes.
};

size_t PackedSize(const TimelineEvent& event);
void Pack(const TimelineEvent& event, char* out);

// Each takes one item off the front of `bytes`. A label is a name, followed by
// any number of arguments.
TimelineEvent UnpackEvent(std::string_view& bytes);
std::string_view UnpackName(std::string_view& bytes);
TimelineArg UnpackArg(std::string_view& bytes);

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_EVENT_H_
