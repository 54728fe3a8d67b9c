// What a timeline learns from the process that it runs in.

#ifndef STOKER_WORKSPACE_TIMELINE_ENVIRONMENT_H_
#define STOKER_WORKSPACE_TIMELINE_ENVIRONMENT_H_

#include <string>

#include <absl/status/statusor.h>

#include "stoker/timeline.h"

namespace stoker::internal {

// The path is empty if no timeline is asked for.
absl::StatusOr<TimelineOptions> TimelineOptionsFromEnvironment();

// The rank that a launcher gave this process, or 0.
absl::StatusOr<int> TimelineRankFromEnvironment();

// Returns "trace.rank3.2.json" for "trace.json", rank 3 and copy 2. Rank 0 and
// copy 1 add nothing to the name.
std::string TimelinePath(const std::string& path, int rank, int copy);

// Names this process by its host, id and start time. An id alone can repeat, as
// it does in containers.
std::string ProcessIdentity();

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_ENVIRONMENT_H_
