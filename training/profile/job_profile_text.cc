// A JobProfile's verdict, as a table and as JSON.

#include <absl/strings/str_format.h>

#include "stoker/job_profile.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/text.h"
#include "workspace/base/text_table.h"

namespace stoker {
namespace {

std::string RateText(std::optional<double> rate) {
  return rate.has_value() ? absl::StrFormat("%.2f", *rate) : "?";
}

std::string MillisecondsText(absl::Duration time) {
  return absl::StrFormat("%.3f", absl::ToDoubleMilliseconds(time));
}

void WriteRate(std::optional<double> rate, internal::JsonWriter& json) {
  rate.has_value() ? json.Fixed(*rate, 2) : json.Null();
}

void WriteMilliseconds(absl::Duration time, internal::JsonWriter& json) {
  json.Fixed(absl::ToDoubleMilliseconds(time), 3);
}

}  // namespace

std::string JobProfile::limit() const {
  if (input_wait * 10 > step_time) return "input";
  return allreduce_wait > compute_time ? "allreduce" : "compute";
}

std::string JobProfile::ToText() const {
  internal::TextTable rows = {{"operator", "type", "ms", "GFLOP/s", "GB/s"}};
  for (const OperatorTiming& op : operators) {
    rows.push_back({op.name, op.type, MillisecondsText(op.time),
                    RateText(op.gflops_per_s), RateText(op.gb_per_s)});
  }
  const internal::TextTable sums = {
      {"step", MillisecondsText(step_time) + " ms",
       absl::StrFormat("the mean of %d, on %d rank%s", steps, num_ranks,
                       num_ranks == 1 ? "" : "s")},
      {"  input", MillisecondsText(input_wait) + " ms"},
      {"  compute", MillisecondsText(compute_time) + " ms"},
      {"  allreduce", MillisecondsText(allreduce_wait) + " ms"},
      {"training", absl::StrFormat("%.0f samples/s", samples_per_s)},
      {"source", absl::StrFormat("%.0f samples/s", source_samples_per_s),
       "while its threads work"}};
  return internal::Cat(internal::FormatTable(rows), "\n",
                       internal::FormatTable(sums), "\nThe job is limited by ",
                       limit(), ".\n");
}

std::string JobProfile::ToJson() const {
  internal::JsonWriter json;
  json.BeginObject().Key("limit").String(limit());
  json.Key("steps").Number(steps).Key("ranks").Number(num_ranks);
  WriteMilliseconds(step_time, json.Key("step_ms"));
  WriteMilliseconds(input_wait, json.Key("input_ms"));
  WriteMilliseconds(compute_time, json.Key("compute_ms"));
  WriteMilliseconds(allreduce_wait, json.Key("allreduce_ms"));
  json.Key("samples_per_s").Fixed(samples_per_s, 1);
  json.Key("source_samples_per_s").Fixed(source_samples_per_s, 1);
  json.Key("operators").BeginArray();
  for (const OperatorTiming& op : operators) {
    json.BeginObject().Key("name").String(op.name).Key("type").String(op.type);
    WriteMilliseconds(op.time, json.Key("ms"));
    WriteRate(op.gflops_per_s, json.Key("gflops_per_s"));
    WriteRate(op.gb_per_s, json.Key("gb_per_s"));
    json.EndObject();
  }
  return json.EndArray().EndObject().Take();
}

}  // namespace stoker
