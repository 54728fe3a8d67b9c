// What formats and transforms are given, and how the front door calls them.

#ifndef STOKER_DATA_WORKERS_READERS_OPTIONS_FORMAT_H_
#define STOKER_DATA_WORKERS_READERS_OPTIONS_FORMAT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/options/options.h"
#include "stoker/context.h"
#include "stoker/data_source.h"
#include "stoker/file_system.h"

namespace stoker::internal {

class OpeningWatch;

// Copy what you keep.
struct ReaderEnvironment {
  std::shared_ptr<const FileSystem> file_system;
  std::shared_ptr<Context> context;  // For the log.
  int64_t max_record_bytes = 0;
  bool ragged_images = false;  // As in ReaderOptions.
  bool is_local = false;       // The user gave no file system.
  // `file_system` asks it; so must any other long wait of OpenReader's.
  std::shared_ptr<OpeningWatch> opening;
};

// False for a fault of the host, such as a lack of memory, or storage that does
// not answer. To skip a record for that would give another stream on another
// day.
inline bool IsFaultOfRecord(const absl::Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsDataLoss(error) ||
         absl::IsOutOfRange(error) || absl::IsFailedPrecondition(error) ||
         absl::IsUnimplemented(error) || absl::IsNotFound(error) ||
         absl::IsPermissionDenied(error);
}

inline absl::Status ReadingStopped() {
  return absl::CancelledError("the source was stopped");
}

// Options of both images and arrays.
inline constexpr std::string_view kNormalizingKeys[] = {"normalize", "mean",
                                                        "std"};

struct FoundFile {
  std::string path;
  FileInfo info;
};

// The `images` format. `roots` are the paths, with their patterns expanded:
// folders are not walked yet. Adds the files that are no images to
// `passed_over`.
absl::StatusOr<DataSource> OpenImageFolders(
    const ReaderEnvironment& environment, const std::vector<FoundFile>& roots,
    KeyValueOptions& options, int64_t& passed_over);

// Each gives `source` the transforms, buckets and padding that the options ask
// for, if any.
absl::Status AddImageTransforms(const ReaderEnvironment& environment,
                                std::string_view format,
                                KeyValueOptions& options, DataSource& source);
absl::Status AddSequenceTransforms(const ReaderEnvironment& environment,
                                   KeyValueOptions& options,
                                   DataSource& source);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_OPTIONS_FORMAT_H_
