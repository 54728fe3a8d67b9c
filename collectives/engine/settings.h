// A communicator's options, with Horovod's variables and the defaults applied.

#ifndef STOKER_COLLECTIVES_ENGINE_SETTINGS_H_
#define STOKER_COLLECTIVES_ENGINE_SETTINGS_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/communicator.h"
#include "stoker/context.h"

namespace stoker::internal {

// Gives the value of an environment variable, if it has one.
using VariableLookup =
    std::function<std::optional<std::string>(const std::string& name)>;

// Looks in this process's environment. An empty value counts as none.
std::optional<std::string> LookUpVariable(const std::string& name);

struct CollectiveSettings {
  static absl::StatusOr<CollectiveSettings> Resolve(
      const CommunicatorOptions& options,
      const VariableLookup& lookup = LookUpVariable);

  std::shared_ptr<Context> context;
  size_t fusion_threshold = 0;
  absl::Duration stall_warning;
  absl::Duration timeout;
  absl::Duration start_timeout;
  absl::Duration silence_timeout;
  // If set, it is called once, when an operation fails because the group has
  // ended and the EndCause does not blame this rank.
  std::function<void()> on_second_hand_failure;
};

// Like ProcessRank::FromEnvironment, but reads the variables through `lookup`.
absl::StatusOr<ProcessRank> ProcessRankFrom(const VariableLookup& lookup);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_SETTINGS_H_
