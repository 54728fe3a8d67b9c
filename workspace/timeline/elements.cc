#include "workspace/timeline/elements.h"

#include <charconv>
#include <cmath>
#include <iterator>
#include <variant>

#include "workspace/base/json.h"
#include "workspace/base/text.h"
#include "workspace/timeline/event.h"

namespace stoker::internal {
namespace {

static_assert(6 * sizeof(TimelineLabel) + 256 < TimelineFile::kPage);

std::string PaddedCount(int64_t count) {
  std::string text = Cat(count);
  text.resize(20, ' ');
  return text;
}

std::string HeaderUpToEventCount(std::string_view process) {
  TimelineLine line;
  line.Raw(R"({"ph":"M","pid":0,"tid":0,"name":)")
      .String(kTimelineHeaderName)
      .Raw(R"(,"args":{"version":)")
      .Integer(kTimelineVersion)
      .Raw(R"(,"process":)")
      .String(process.substr(0, kMaxTimelineText))
      .Raw(R"(,"events":)");
  return std::string(line.text());
}

}  // namespace

std::string FormatTimelineHeader(const TimelineHeader& header) {
  return Cat(HeaderUpToEventCount(header.process), PaddedCount(header.events),
             R"(,"dropped_events":)", PaddedCount(header.dropped_events),
             R"(,"start_unix_ns":)", header.start_unix_ns, "}}");
}

bool HoldsEventsOf(std::string_view text, std::string_view process) {
  const std::string start = HeaderUpToEventCount(process);
  const size_t place = text.find(start);
  return place != std::string_view::npos &&
         !text.substr(place + start.size()).starts_with('0');
}

TimelineLine& TimelineLine::String(std::string_view text) {
  size_ = WriteJsonString(text, bytes_ + size_) - bytes_;
  return *this;
}

TimelineLine& TimelineLine::Integer(int64_t value) {
  size_ = std::to_chars(bytes_ + size_, std::end(bytes_), value).ptr - bytes_;
  return *this;
}

TimelineLine& TimelineLine::Real(double value) {
  if (!std::isfinite(value)) return String(Cat(value));
  size_ = std::to_chars(bytes_ + size_, std::end(bytes_), value).ptr - bytes_;
  return *this;
}

TimelineLine& TimelineLine::Microseconds(std::chrono::nanoseconds time) {
  Integer(time.count() / 1000);
  // The point overwrites the 1 that keeps the fraction's leading zeros.
  const size_t point = size_;
  Integer(1000 + time.count() % 1000);
  bytes_[point] = '.';
  return *this;
}

TimelineLine& TimelineLine::Args(std::string_view packed) {
  if (packed.empty()) return *this;
  for (std::string_view before = R"(,"args":{)"; !packed.empty();
       before = ",") {
    const TimelineArg arg = UnpackArg(packed);
    Raw(before).String(arg.key).Raw(":");
    if (const auto* integer = std::get_if<int64_t>(&arg.value)) {
      Integer(*integer);
    } else if (const auto* real = std::get_if<double>(&arg.value)) {
      Real(*real);
    } else {
      String(std::get<std::string_view>(arg.value));
    }
  }
  return Raw("}");
}

}  // namespace stoker::internal
