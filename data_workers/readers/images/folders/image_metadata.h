// Folders of images as Hugging Face lays them out: a table named metadata has
// a row for each sample, and names its image in the column file_name.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_METADATA_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_METADATA_H_

#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/images/folders/image_listing.h"
#include "data_workers/readers/records/opened_files.h"

namespace stoker::internal {

inline constexpr Option kMetadataOption = {
    .key = "metadata",
    .type = OptionType::kFlag,
    .help =
        "Whether the samples are the rows of a table such as `metadata.csv`, "
        "if the folder has one with a column `file_name`. The default is "
        "`true`, unless `classes` is set."};

// Opens files in the format that their extension names.
using OpenByExtension = absl::FunctionRef<absl::StatusOr<OpenedFilesPtr>(
    FormatInput input, KeyValueOptions& options)>;

struct ImagesWithMetadata {
  DatasetPtr dataset;  // Null if the listing has no such table to be used.
  std::vector<std::string> images;  // The blobs that hold encoded images.
};

absl::StatusOr<ImagesWithMetadata> OpenImageMetadata(
    const ReaderEnvironment& environment, const ImageListing& listing,
    OpenByExtension open, KeyValueOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_METADATA_H_
