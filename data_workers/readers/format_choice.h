// Tells a source's format, and which files in its folders are data.

#ifndef STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_
#define STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/options/format.h"

namespace stoker::internal {

struct FormatChoice {
  std::string format;
  // At least one. For `images`, which walks folders itself, the roots.
  std::vector<FoundFile> files;
  std::vector<std::string> passed_over;  // But for hidden files.
};

// `format` is the user's, or empty.
absl::StatusOr<FormatChoice> ChooseFormat(const ReaderEnvironment& environment,
                                          const std::vector<FoundFile>& roots,
                                          const std::string& format);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMAT_CHOICE_H_
