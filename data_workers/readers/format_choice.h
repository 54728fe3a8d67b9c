// Tells a source's format, and which files in its folders are data.

#ifndef STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_
#define STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/formats/format.h"

namespace stoker::internal {

struct FormatChoice {
  const Format* format = nullptr;
  // At least one. A format that walks folders itself gets the roots.
  std::vector<FoundFile> files;
  std::vector<std::string> passed_over;  // Hidden files are not among these.
};

// `roots` are the files and folders that the user named. `stated` is the user's
// format, or null. `encoding` is the value of that option, for the look of
// text.
absl::StatusOr<FormatChoice> ChooseFormat(const ReaderEnvironment& environment,
                                          const std::vector<FoundFile>& roots,
                                          const Format* stated,
                                          const std::string& encoding);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_
