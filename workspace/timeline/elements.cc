#include "workspace/timeline/elements.h"

#include <cmath>
#include <variant>

#include "workspace/base/json.h"
#include "workspace/base/text.h"
#include "workspace/timeline/event.h"
#include "workspace/timeline/file.h"

namespace stoker::internal {
namespace {

// An element must fit in a page, even if all of its label needs escapes.
static_assert(MaxJsonStringSize(sizeof(TimelineLabel)) + 256 <
              TimelineFile::kPage);

std::string PaddedCount(int64_t count) {
  std::string text = Cat(count);
  text.resize(20, ' ');
  return text;
}

JsonWriter HeaderUpToEventCount(std::string_view process) {
  JsonWriter json;
  json.BeginObject().Key("ph").String("M");
  json.Key("pid").Number(0).Key("tid").Number(0);
  json.Key("name").String(kTimelineHeaderName);
  json.Key("args").BeginObject().Key("version").Number(kTimelineVersion);
  json.Key("process").String(process.substr(0, kMaxTimelineText));
  json.Key("events");
  return json;
}

}  // namespace

std::string FormatTimelineHeader(const TimelineHeader& header) {
  JsonWriter json = HeaderUpToEventCount(header.process);
  json.Raw(PaddedCount(header.events));
  json.Key("dropped_events").Raw(PaddedCount(header.dropped_events));
  json.Key("start_unix_ns").Number(header.start_unix_ns);
  return json.EndObject().EndObject().Take();
}

bool HoldsEventsOf(std::string_view text, std::string_view process) {
  const std::string start = HeaderUpToEventCount(process).Take();
  const size_t place = text.find(start);
  return place != std::string_view::npos &&
         !text.substr(place + start.size()).starts_with('0');
}

// Flattening keeps the calls of JsonWriter inline, which this hot path needs.
[[gnu::flatten]] void WriteTimelineArgs(std::string_view packed,
                                        JsonWriter& json) {
  if (packed.empty()) return;
  json.Key("args").BeginObject();
  while (!packed.empty()) {
    const TimelineArg arg = UnpackArg(packed);
    json.Key(arg.key);
    if (const auto* integer = std::get_if<int64_t>(&arg.value)) {
      json.Number(*integer);
    } else if (const auto* text = std::get_if<std::string_view>(&arg.value)) {
      json.String(*text);
    } else if (const double real = std::get<double>(arg.value);
               std::isfinite(real)) {
      json.Number(real);
    } else {
      json.String(Cat(real));  // The format spells these "nan", "inf", "-inf".
    }
  }
  json.EndObject();
}

}  // namespace stoker::internal
