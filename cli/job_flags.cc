#include "cli/job_flags.h"

#include <absl/strings/match.h>

#include "cli/output.h"
#include "workspace/base/text.h"

namespace stoker::cli {

Argument SetArgument(std::vector<std::string>& overrides) {
  return {"--set", &overrides,
          "Override a key of the job, as in optimizer.learning_rate=0.1",
          "KEY=VALUE"};
}

absl::Status CheckOverrides(const std::vector<std::string>& overrides) {
  for (const std::string& assignment : overrides) {
    // A URL's own "=" ends no key, and errors would show such a key in pieces.
    if (assignment.find('=') < assignment.find("://")) continue;
    return UsageError("--set takes KEY=VALUE, not " +
                      internal::Quoted(assignment));
  }
  return absl::OkStatus();
}

Argument DeviceArgument(std::string& device) {
  return {.name = "--device",
          .target = &device,
          .help = "Where the net runs (default: cpu)",
          .value_name = "cpu|cuda",
          .choices = {"cpu", "cuda"}};
}

bool IsJobFile(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".toml");
}

}  // namespace stoker::cli
