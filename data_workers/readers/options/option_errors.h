// Errors that know which option is at fault. The command takes its exit status
// from that, and a job file the line to blame.

#ifndef STOKER_DATA_WORKERS_READERS_OPTIONS_OPTION_ERRORS_H_
#define STOKER_DATA_WORKERS_READERS_OPTIONS_OPTION_ERRORS_H_

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/status.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

struct OptionFault {
  // As the user wrote it, such as "zip.columns".
  std::string key;
  // The option itself is in order, and the fault lies in a file that it names.
  bool in_file = false;
};

// Adds `fault` to an error that has none yet. OK stays OK.
absl::Status BlameOption(absl::Status error, const OptionFault& fault);

std::optional<OptionFault> OptionAtFault(const absl::Status& error);

// An InvalidArgument error that blames the option `key`.
absl::Status OptionError(std::string_view key, std::string_view message);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_OPTIONS_OPTION_ERRORS_H_
