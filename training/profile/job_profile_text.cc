// A JobProfile's verdict, as a table and as JSON.

#include <absl/strings/str_format.h>

#include "stoker/job_profile.h"
#include "workspace/base/json.h"
#include "workspace/base/text.h"
#include "workspace/base/text_table.h"

namespace stoker {
namespace {

std::string RateText(std::optional<double> rate, const char* unknown) {
  return rate.has_value() ? absl::StrFormat("%.2f", *rate) : unknown;
}

std::string MillisecondsText(absl::Duration time) {
  return absl::StrFormat("%.3f", absl::ToDoubleMilliseconds(time));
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
                    RateText(op.gflops_per_s, "?"),
                    RateText(op.gb_per_s, "?")});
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
  std::string rows;
  for (const OperatorTiming& op : operators) {
    absl::StrAppendFormat(
        &rows,
        R"(%s{"name":%s,"type":%s,"ms":%s,"gflops_per_s":%s,"gb_per_s":%s})",
        rows.empty() ? "" : ",", internal::JsonString(op.name),
        internal::JsonString(op.type), MillisecondsText(op.time),
        RateText(op.gflops_per_s, "null"), RateText(op.gb_per_s, "null"));
  }
  return absl::StrFormat(
      R"({"limit":"%s","steps":%d,"ranks":%d,"step_ms":%s,"input_ms":%s,)"
      R"("compute_ms":%s,"allreduce_ms":%s,"samples_per_s":%.1f,)"
      R"("source_samples_per_s":%.1f,"operators":[%s]})",
      limit(), steps, num_ranks, MillisecondsText(step_time),
      MillisecondsText(input_wait), MillisecondsText(compute_time),
      MillisecondsText(allreduce_wait), samples_per_s, source_samples_per_s,
      rows);
}

}  // namespace stoker
