// What the commands that take a job file or run a net share.

#ifndef STOKER_CLI_JOB_FLAGS_H_
#define STOKER_CLI_JOB_FLAGS_H_

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "cli/command.h"

namespace stoker::cli {

Argument SetArgument(std::vector<std::string>& overrides);
// A usage error unless each is KEY=VALUE.
absl::Status CheckOverrides(const std::vector<std::string>& overrides);

Argument DeviceArgument(std::string& device);

// For a command that takes a job file or a model.
bool IsJobFile(const std::string& path);

}  // namespace stoker::cli

#endif  // STOKER_CLI_JOB_FLAGS_H_
