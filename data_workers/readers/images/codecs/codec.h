// The interface between the image decoder and the codecs.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_CODEC_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/images/codecs/pixels.h"

namespace stoker::internal {

// How a file stores its pixels. All but the first keep exact values.
enum class ImageKind { kLossy, kColour, kGrey, kPalette };

struct ImageHeader {
  // The size as stored, before the EXIF orientation is applied.
  int width = 0;
  int height = 0;
  int orientation = 1;  // The EXIF orientation, from 1 to 8.
  // The codec can decode at 1/n scale, for powers of two n up to this.
  int max_reduction = 1;
  ImageKind kind = ImageKind::kColour;
  bool has_16_bits = false;
};

struct ImageRequest {
  // The part to decode. Its coordinates refer to the stored image at
  // 1/`reduction` scale, whose sides are rounded up.
  PixelRect region;
  int reduction = 1;
  // Whether the rows may be delivered in strips of kPixelStrip, which stay in
  // the cache, instead of all at once.
  bool in_strips = false;
  // These are as in ImageOptions. An id comes as a grey pixel. A pixel that
  // keeps its 16 bits takes two words of its row.
  bool ids = false;
  int depth = 0;
};

// Receives `count` decoded rows, starting at the region's row `top`. They stay
// valid until the next rows are decoded.
using TakeRows = absl::FunctionRef<void(const PixelRows&, int top, int count)>;

// An image whose header has been read.
class OpenImage {
 public:
  virtual ~OpenImage() = default;

  const ImageHeader& header() const { return header_; }

  // Decodes the requested region into `buffer`, and passes its rows to `take`.
  // Call it at most once.
  virtual absl::Status Read(const ImageRequest& request, PixelBuffer& buffer,
                            TakeRows take) = 0;

 protected:
  ImageHeader header_;
};

using UseImage = absl::FunctionRef<absl::Status(OpenImage&)>;

inline bool IsJpeg(std::string_view bytes) {
  return bytes.starts_with("\xff\xd8\xff");
}
inline bool IsPng(std::string_view bytes) {
  return bytes.starts_with("\x89PNG\r\n\x1a\n");
}
bool IsWebp(std::string_view bytes);
bool IsBmp(std::string_view bytes);
bool IsGif(std::string_view bytes);
bool IsTiff(std::string_view bytes);

// Whether one of those holds. They need at most this many bytes.
bool IsDecodableImage(std::string_view bytes);
inline constexpr int kImageSignatureBytes = 18;
inline constexpr std::string_view kDecodableImages =
    "JPEG, PNG, WebP, BMP, GIF or TIFF";

// These read the header and call `use`. They allocate no memory for pixels.
absl::Status WithJpeg(std::string_view bytes, UseImage use);
absl::Status WithPng(std::string_view bytes, UseImage use);
absl::Status WithWebp(std::string_view bytes, UseImage use);
absl::Status WithBmp(std::string_view bytes, UseImage use);
absl::Status WithGif(std::string_view bytes, UseImage use);
absl::Status WithTiff(std::string_view bytes, UseImage use);
// Calls one of those, according to the first bytes.
absl::Status WithImage(std::string_view bytes, UseImage use);

// An unsigned number of up to 4 bytes, or 0 beyond the end of `bytes`.
inline uint32_t LittleEndianAt(std::string_view bytes, size_t offset,
                               size_t size) {
  uint32_t value = 0;
  for (size_t i = 0; i < size && offset + size <= bytes.size(); ++i) {
    value |= uint32_t{static_cast<uint8_t>(bytes[offset + i])} << (8 * i);
  }
  return value;
}

// The orientation in an EXIF block, or 1 if it has no valid one.
int ExifOrientation(std::string_view exif);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_CODEC_H_
