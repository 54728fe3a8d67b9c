// Makes sure that the files which a source leaves out hold none of its data.

#ifndef STOKER_DATA_WORKERS_READERS_LEFT_OUT_FILES_H_
#define STOKER_DATA_WORKERS_READERS_LEFT_OUT_FILES_H_

#include <string>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/storage/paths.h"

namespace stoker::internal {

// Whether the file goes with another that is there: as its backup, checksum,
// DVC file or earlier attempt at a download. It is an error if it shows that
// the other has not arrived, unless that would not be of `format`, which may be
// null.
absl::StatusOr<bool> IsCompanionFile(const FileSystem& file_system,
                                     const std::string& path,
                                     const Format* format);

// Refuses a file in `left_out` that is named or begins like those in `data`.
absl::Status CheckNoneIsData(const ReaderEnvironment& environment,
                             FileList left_out, FileList data,
                             const Format& format);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_LEFT_OUT_FILES_H_
