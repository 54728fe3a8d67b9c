// The table of formats, which the build collects from formats/.

#ifndef STOKER_DATA_WORKERS_READERS_FORMAT_TABLE_H_
#define STOKER_DATA_WORKERS_READERS_FORMAT_TABLE_H_

#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/format.h"

namespace stoker::internal {

const std::vector<Format>& AllFormats();  // In the order of their names.

// The error suggests a near spelling.
absl::StatusOr<const Format*> FindFormat(std::string_view name);

// Whether `head` is the start of a file of a format that has
// `starts_with_length`.
bool StartsWithLengthOfFormat(std::string_view head);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMAT_TABLE_H_
