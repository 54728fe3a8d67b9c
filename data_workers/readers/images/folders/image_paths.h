// Reads the image files whose paths a table holds.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_PATHS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_PATHS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/options/option.h"
#include "data_workers/readers/storage/environment.h"
#include "stoker/data_source.h"

namespace stoker::internal {

inline constexpr Option kImagePathsOption = {
    .key = "image_paths",
    .type = OptionType::kList,
    .help =
        "The blobs that hold paths or URLs of images, which take their place. "
        "In CSV, TSV, text and JSON, the default is the blobs to decode."};
inline constexpr Option kImageRootOption = {
    .key = "image_root",
    .type = OptionType::kPath,
    .help =
        "The folder where relative paths of images start. The default is the "
        "table's own.",
    .effect = OptionEffect::kResumable};

// An int32 blob by which each sample may choose one of ImagePaths::folders.
inline constexpr std::string_view kImageFolderBlob = "image_paths:folder";

struct ImagePaths {
  std::vector<std::string> paths;   // The blobs that hold paths.
  std::vector<std::string> images;  // The blobs that take their place.
  // Where relative paths start, each as from FolderOf. With several and no
  // kImageFolderBlob, such a path is an error.
  std::vector<std::string> folders;
  uint64_t fingerprint = 0;  // Of the images, if they have been listed.
};

absl::Status CheckImageFileSize(const ReaderEnvironment& environment,
                                const FileInfo& info);

// Replaces paths by their files' bytes. Remote files are read many at a time.
// A file that is missing or unreadable makes a bad record.
absl::StatusOr<DataSource> ReadImagePaths(DataSource source,
                                          const ReaderEnvironment& environment,
                                          ImagePaths blobs);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_PATHS_H_
