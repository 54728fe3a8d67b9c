// Watches a job that has been started, ends it, and says how it went.

#ifndef STOKER_COLLECTIVES_LAUNCH_JOB_H_
#define STOKER_COLLECTIVES_LAUNCH_JOB_H_

#include <absl/status/statusor.h>

#include "collectives/launch/keeper.h"
#include "collectives/launch/output.h"
#include "collectives/launch/signals.h"
#include "stoker/launch.h"

namespace stoker::internal {

absl::StatusOr<LaunchResult> WatchJob(const LaunchOptions& options,
                                      Keeper& keeper, OutputRelay& output,
                                      SignalInbox& signals,
                                      const FileDescriptor& notes);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_JOB_H_
