// Tells the format of files from their names and their content.

#ifndef STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_
#define STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/storage/paths.h"

namespace stoker::internal {

// Null if the name does not tell. What follows the extension may be that of a
// compression or a shard's number: "a.csv.gz", "a.tfrecord-00000-of-00004".
const Format* FormatByName(std::string_view path);

// The format that the names of `files` agree on, or null if none tells.
absl::StatusOr<const Format*> FormatByNames(FileList files);

// The first file that holds something decides. `by_name` may be null.
// `encoding` is the value of that option, for the look of text.
absl::StatusOr<const Format*> FormatByContent(
    const ReaderEnvironment& environment, FileList files, const Format* by_name,
    const std::string& encoding);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_
