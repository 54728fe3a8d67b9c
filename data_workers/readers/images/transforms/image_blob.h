// Each blob's own options, and which of a sample's images are masks.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_IMAGE_BLOB_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_IMAGE_BLOB_H_

#include <span>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/images/codecs/codec.h"
#include "stoker/images.h"

namespace stoker::internal {

struct ImageBlob {
  // What the options and the name say about the blob.
  enum class Role { kUnknown, kPicture, kMask, kNamedLikeAMask };

  static absl::StatusOr<ImageBlob> Create(const std::string& name,
                                          const ImageOptions& shared,
                                          const ImageBlobOptions& own);

  std::string name;
  ImageBlobOptions own;
  Role role = Role::kUnknown;
  ImageDecoder decoder;
  ImageDecoder mask_decoder;  // The same, but with the nearest filter.
};

// One of a sample's images.
struct SampleImage {
  const ImageBlob* blob = nullptr;
  ImageHeader header;
  bool is_mask = false;
};

// Sets each image's `is_mask`. Returns an error that names an option if the
// options leave in doubt what is to become of a mask.
absl::Status FindMasks(std::span<SampleImage> images);

// Returns an error if a mask would show another part than its picture.
absl::Status CheckMasksFit(std::span<const SampleImage> images);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_IMAGE_BLOB_H_
