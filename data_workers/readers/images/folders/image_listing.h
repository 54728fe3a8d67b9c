// Finds the image files among the files and folders that the user named.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_LISTING_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_LISTING_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/options/options.h"
#include "data_workers/readers/storage/environment.h"

namespace stoker::internal {

// The first five are those of JPEG and PNG.
inline constexpr std::array<std::string_view, 10> kImageExtensions = {
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "gif", "tif", "tiff"};

inline constexpr std::array<std::string_view, 3> kImageMetadataNames = {
    "metadata.csv", "metadata.jsonl", "metadata.parquet"};

inline constexpr Option kOtherImagesOption = {
    .key = "other_images",
    .type = OptionType::kChoice,
    .default_value = "error",
    .help =
        "What to do if a folder has images that cannot be decoded, such as "
        "AVIF or PPM. `decodable` passes over them, and `skip` over all but "
        "JPEG and PNG.",
    .choices = "error|decodable|skip",
    .effect = OptionEffect::kResumable};

// A file or a folder that the user named.
struct ImageRoot {
  std::string path;
  bool is_folder = false;
  std::vector<FoundFile> images;  // At any depth, in natural order.
  // The names of the folders in it, if any of them holds an image.
  std::vector<std::string> folders;
  // The files with one of kImageMetadataNames. They count as passed over.
  std::vector<FoundFile> metadata;

  // Where the names below the root start in the path of one of its images.
  size_t Below(const FoundFile& image) const {
    return image.path.find_first_not_of('/', path.size());
  }
  // The folder in the root that holds the image, or else nothing.
  std::string_view FolderHolding(const FoundFile& image) const;
};

struct ImageListing {
  std::vector<ImageRoot> roots;
  int64_t images = 0;  // At least one.
  int64_t passed_over = 0;
};

absl::StatusOr<ImageListing> ListImages(const ReaderEnvironment& environment,
                                        const std::vector<FoundFile>& roots,
                                        KeyValueOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_FOLDERS_IMAGE_LISTING_H_
