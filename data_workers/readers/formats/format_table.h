// The table of formats, which the build collects from this folder.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_FORMAT_TABLE_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_FORMAT_TABLE_H_

#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/format.h"

namespace stoker::internal {

const std::vector<Format>& AllFormats();  // In the order of their names.

// The error suggests a near spelling.
absl::StatusOr<const Format*> FindFormat(std::string_view name);

// `extension` is in lower case, without the dot. Null if no format has it.
const Format* FormatOfExtension(std::string_view extension);

// Whether `head` is the start of a file of a format that has
// `starts_with_length`.
bool StartsWithLengthOfFormat(std::string_view head);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_FORMAT_TABLE_H_
