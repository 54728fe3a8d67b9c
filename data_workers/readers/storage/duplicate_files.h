// Finds data that a source would read twice.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_DUPLICATE_FILES_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_DUPLICATE_FILES_H_

#include <absl/status/status.h>

#include "data_workers/readers/storage/paths.h"

namespace stoker::internal {

// Whether a symbolic link to a file may be read as well as that file.
enum class Links { kAllow, kRefuse };

// Refuses a file or a folder that is reached twice, through overlapping paths
// or links to folders. Hard links, and links to one file that is not itself in
// `files`, are distinct: stores that keep equal content once make those.
absl::Status CheckReachedOnce(const ReaderEnvironment& environment,
                              FileList files, Links links);

// Refuses a file that has the content of another and is named like a copy of
// it, as "a.csv.gz" and "a (1).csv" are of "a.csv". For the files in `found`,
// which the user did not write out, the first of those names is enough.
absl::Status CheckNoCopies(const ReaderEnvironment& environment, FileList files,
                           FileList found);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_DUPLICATE_FILES_H_
