#include "collectives/engine/settings.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include <absl/strings/numbers.h>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr size_t kDefaultFusionThreshold = size_t{64} << 20;
constexpr absl::Duration kDefaultCollectiveTimeout = absl::Minutes(30);

// As in Horovod, 0 seconds is the same as no value.
absl::StatusOr<absl::Duration> SecondsFrom(const VariableLookup& lookup,
                                           const std::string& name,
                                           absl::Duration otherwise) {
  const std::optional<std::string> text = lookup(name);
  if (!text) return otherwise;
  double seconds = 0;
  if (!absl::SimpleAtod(*text, &seconds) || std::isnan(seconds) ||
      seconds < 0) {
    return InvalidArgument(name, " is ", Quoted(*text),
                           ", not a number of seconds");
  }
  return seconds == 0 ? otherwise : absl::Seconds(seconds);
}

absl::StatusOr<size_t> FusionThresholdFrom(const VariableLookup& lookup) {
  const std::optional<std::string> text = lookup("HOROVOD_FUSION_THRESHOLD");
  size_t bytes = kDefaultFusionThreshold;
  if (text && !absl::SimpleAtoi(*text, &bytes)) {
    return InvalidArgument("HOROVOD_FUSION_THRESHOLD is ", Quoted(*text),
                           ", not a number of bytes");
  }
  return bytes;
}

absl::StatusOr<absl::Duration> StallWarningFrom(const VariableLookup& lookup,
                                                Context& context) {
  const std::optional<std::string> text = lookup("HOROVOD_STALL_CHECK_DISABLE");
  bool disabled = false;
  if (text && !absl::SimpleAtob(*text, &disabled)) {
    return InvalidArgument("HOROVOD_STALL_CHECK_DISABLE is ", Quoted(*text),
                           ", not 0 or 1");
  }
  if (disabled) return absl::InfiniteDuration();
  return SecondsFrom(lookup, "HOROVOD_STALL_CHECK_TIME_SECONDS",
                     context.stall_watch().warning());
}

}  // namespace

std::optional<std::string> LookUpVariable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

absl::StatusOr<CollectiveSettings> CollectiveSettings::Resolve(
    const CommunicatorOptions& options, const VariableLookup& lookup) {
  CollectiveSettings settings;
  settings.context = options.context ? options.context : Context::Create();
  STOKER_ASSIGN_OR_RETURN(settings.fusion_threshold,
                          options.fusion_threshold
                              ? *options.fusion_threshold
                              : FusionThresholdFrom(lookup));
  STOKER_ASSIGN_OR_RETURN(settings.stall_warning,
                          options.stall_warning
                              ? *options.stall_warning
                              : StallWarningFrom(lookup, *settings.context));
  STOKER_ASSIGN_OR_RETURN(
      settings.timeout,
      options.timeout
          ? *options.timeout
          : SecondsFrom(lookup, "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS",
                        kDefaultCollectiveTimeout));
  settings.start_timeout = std::min(options.start_timeout, settings.timeout);
  settings.silence_timeout =
      std::min(options.silence_timeout, settings.timeout);

  for (const auto& [name, duration] :
       {std::pair("stall_warning", settings.stall_warning),
        std::pair("timeout", settings.timeout),
        std::pair("start_timeout", settings.start_timeout),
        std::pair("silence_timeout", settings.silence_timeout)}) {
    if (duration <= absl::ZeroDuration()) {
      return InvalidArgument("a communicator's ", name,
                             " must be positive, not ",
                             absl::FormatDuration(duration));
    }
  }
  return settings;
}

}  // namespace stoker::internal
