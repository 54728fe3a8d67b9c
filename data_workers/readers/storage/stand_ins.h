// Recognises the small files that Git LFS, git-annex and DVC keep in a
// repository in place of the data.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_STAND_INS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_STAND_INS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "data_workers/readers/storage/environment.h"

namespace stoker::internal {

// Refuses the whole content of a file if it is a stand-in. The caller names the
// file.
absl::Status CheckNotStandIn(std::string_view content);

// Reads the file only if it is as small as a stand-in. A fault in reading it is
// left for its reader to report.
absl::Status CheckNotStandIn(const FileSystem& file_system,
                             const FoundFile& file);

// For "a.csv.dvc" it is "a.csv", and for a file that is not DVC's, nothing.
std::string_view TrackedByDvc(std::string_view path);

// Refuses a file of DVC's whose data is not beside it.
absl::Status CheckPulledByDvc(const FileSystem& file_system,
                              const std::string& path);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_STAND_INS_H_
