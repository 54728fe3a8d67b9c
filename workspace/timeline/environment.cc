#include "workspace/timeline/environment.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "workspace/base/errors.h"
#include "workspace/base/files.h"
#include "workspace/base/launchers.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

struct TimelineVariable {
  std::string_view name;
  std::string value;

  absl::Status Refuse(std::string_view wanted) const {
    return InvalidArgument(name, " is ", Quoted(value), ", but must be ",
                           wanted);
  }
};

// The first of `names` that has a value; if none has, the value is empty.
TimelineVariable FirstTimelineVariable(
    std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && *value != '\0') return {name, value};
  }
  return {};
}

// When this process started, in clock ticks since boot. It is empty without
// /proc.
std::string ProcessStartTime() {
  const std::string stat = ReadFile("/proc/self/stat").value_or("");
  // The program's name, in parentheses, may itself hold blanks.
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
  constexpr size_t kStartTimeField = 19;
  return fields.size() > kStartTimeField ? fields[kStartTimeField] : "";
}

}  // namespace

absl::StatusOr<TimelineOptions> TimelineOptionsFromEnvironment() {
  TimelineOptions options;
  const TimelineVariable path =
      FirstTimelineVariable({"STOKER_TIMELINE", "HOROVOD_TIMELINE"});
  // DYNAMIC is Horovod's word for a timeline that the program starts itself.
  if (path.value.empty() || path.value == "DYNAMIC") return options;
  options.path = path.value;

  const TimelineVariable cycles = FirstTimelineVariable(
      {"STOKER_TIMELINE_MARK_CYCLES", "HOROVOD_TIMELINE_MARK_CYCLES"});
  if (!cycles.value.empty() &&
      !absl::SimpleAtob(cycles.value, &options.mark_cycles)) {
    return cycles.Refuse("0 or 1");
  }
  const TimelineVariable limit =
      FirstTimelineVariable({"STOKER_TIMELINE_MAX_BYTES"});
  if (!limit.value.empty() &&
      !absl::SimpleAtoi(limit.value, &options.max_file_bytes)) {
    return limit.Refuse("a number of bytes");
  }
  return options;
}

absl::StatusOr<int> TimelineRankFromEnvironment() {
  TimelineVariable variable;
  const std::vector<LauncherVariables> launchers = KnownLaunchers();
  for (const LauncherVariables& launcher : launchers) {
    // RANK alone is too common a name to trust.
    if (launcher.rank == "RANK" &&
        FirstTimelineVariable({launcher.size.c_str()}).value.empty()) {
      continue;
    }
    variable = FirstTimelineVariable({launcher.rank.c_str()});
    if (!variable.value.empty()) break;
  }
  int rank = 0;
  if (!variable.value.empty() &&
      (!absl::SimpleAtoi(variable.value, &rank) || rank < 0)) {
    return variable.Refuse("a rank, from 0");
  }
  return rank;
}

std::string TimelinePath(const std::string& path, int rank, int copy) {
  const std::string extension = std::filesystem::path(path).extension();
  return Cat(path.substr(0, path.size() - extension.size()),
             rank > 0 ? Cat(".rank", rank) : "", copy > 1 ? Cat(".", copy) : "",
             extension);
}

std::string ProcessIdentity() {
  char host[128] = {};
  gethostname(host, sizeof(host) - 1);
  return Cat(host, ":", getpid(), ":", ProcessStartTime());
}

}  // namespace stoker::internal
