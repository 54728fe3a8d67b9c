// Decides which of the files that paths lead to are data, and their format.

#ifndef STOKER_DATA_WORKERS_READERS_DATA_FILES_H_
#define STOKER_DATA_WORKERS_READERS_DATA_FILES_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/format.h"
#include "data_workers/readers/storage/paths.h"

namespace stoker::internal {

struct DataFiles {
  const Format* format = nullptr;
  // At least one. A format that walks folders itself gets what was named.
  std::vector<FoundFile> files;
  // Hidden files and notes such as a README are not among these.
  std::vector<std::string> passed_over;
};

// `stated` is the user's format, or null. `encoding` is the value of that
// option. It is an error if data would be left out or read twice.
absl::StatusOr<DataFiles> FindDataFiles(const ReaderEnvironment& environment,
                                        const std::vector<NamedPath>& paths,
                                        const Format* stated,
                                        const std::string& encoding);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_DATA_FILES_H_
