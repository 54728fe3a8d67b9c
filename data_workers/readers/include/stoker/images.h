// Decoding JPEG, PNG, WebP, BMP, GIF and TIFF to RGB or ids, and the usual
// transforms, in one pass. The readers use it for their image options; a
// fetcher of your own can too.

#ifndef STOKER_IMAGES_H_
#define STOKER_IMAGES_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/data_source.h"
#include "stoker/random.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

enum class ImageCrop {
  kNone,    // The whole image, stretched to the size.
  kCenter,  // The middle of the image, once it is scaled to cover the size.
  kRandom,  // A random part, stretched to the size: RandomResizedCrop.
};

// The first two are antialiased. kNearest picks the pixels that Pillow does.
enum class ImageFilter { kBilinear, kBicubic, kNearest };

enum class ImageLayout { kHwc, kChw };

// A value becomes the float (value / 255 - mean) / stddev. One that keeps its
// 16 bits is divided by 65,535.
struct ImageNormalization {
  std::array<float, 3> mean = {0, 0, 0};
  std::array<float, 3> stddev = {1, 1, 1};
};

inline constexpr ImageNormalization kImageNetNormalization = {
    {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};

struct ImageOptions {
  // The result's size. With both 0, each image keeps its own.
  int height = 0;
  int width = 0;
  ImageCrop crop = ImageCrop::kNone;
  // Scales the shorter side to this, before a centre crop or without a size.
  int resize = 0;
  // For a random crop: its share of the area, and its width over its height.
  std::array<double, 2> crop_area = {0.08, 1};
  std::array<double, 2> crop_ratio = {3.0 / 4, 4.0 / 3};
  ImageFilter filter = ImageFilter::kBilinear;
  // Mirrors half of the images from left to right, at random.
  bool flip = false;

  // With it the result is float32, and otherwise uint8 or uint16.
  std::optional<ImageNormalization> normalize;
  // By default CHW if normalised, and otherwise HWC.
  std::optional<ImageLayout> layout;

  // Turns the image as its EXIF orientation says.
  bool exif = true;
  // Decodes a JPEG at 1/2, 1/4 or 1/8 scale where that still covers the size.
  bool reduced_decode = false;
  // A larger image is refused before any memory is taken for it.
  int64_t max_pixels = 200'000'000;
  // 3 gives RGB, and 1 gives grey, as Pillow's convert("L"). Normalising then
  // needs the same mean, and the same stddev, for all channels.
  int channels = 3;

  // For a mask: gives its palette indexes or grey values, as height x
  // width. They are resized by kNearest, and cannot be normalised.
  bool ids = false;
  // 16 gives a file's values as they are, in uint16. 8 keeps the upper 8 of 16
  // bits. So does 0, but an image that this leaves nearly black is an error.
  int depth = 0;
};

// The options in which one of a sample's images differs from the others.
struct ImageBlobOptions {
  std::optional<ImageFilter> filter;
  std::optional<bool> ids;  // False says that the blob holds pictures.
  std::optional<int> depth;
  std::optional<int> channels;
  std::optional<ImageNormalization> normalize;
  bool keep_integers = false;  // Leaves out the others' `normalize`.
};

// Room for exactly one result, such as a row of a batch.
using ImageOutput =
    std::variant<std::span<uint8_t>, std::span<float>, std::span<uint16_t>>;

// Safe for several threads, each of which keeps scratch memory for its next
// image. The result's bytes are the same on every instruction set.
class ImageDecoder {
 public:
  static absl::StatusOr<ImageDecoder> Create(const ImageOptions& options);

  const ImageOptions& options() const { return options_; }
  DataType type() const;
  // The shape of every result, if the options give a size.
  std::optional<Shape> FixedShape() const;
  // The shape of one result, from the image's header.
  absl::StatusOr<Shape> ShapeOf(std::string_view encoded) const;

  // Tells the format by content. Cut-off or damaged data is an error.
  absl::Status Decode(std::string_view encoded, Rng& rng,
                      ImageOutput out) const;
  absl::StatusOr<Tensor> Decode(std::string_view encoded, Rng& rng) const;

  // The transforms alone, on `height` x `width` x 3 bytes of RGB.
  absl::Status Transform(std::span<const uint8_t> rgb, int height, int width,
                         Rng& rng, ImageOutput out) const;

 private:
  explicit ImageDecoder(const ImageOptions& options) : options_(options) {}

  ImageOptions options_;
};

// What becomes of images that keep their own sizes.
enum class ImageBatching {
  kDense,   // A batch's images must be of one size.
  kRagged,  // Each is a list of values, with its shape in the blob BLOB:shape.
};

// Replaces the bytes in `blobs` by images, in the fetcher threads. A sample's
// images get the same crop and flip if they are of one size. One that cannot be
// decoded makes a bad record.
//
// A lossless image is taken for a mask if it is grey or has a palette and lies
// beside another image, or if its blob has a name such as "mask". Unless
// `blob_options` say otherwise, a mask is resized by kNearest, and it is an
// error if it would be normalised, lose bits, or give its palette's colours.
absl::StatusOr<DataSource> DecodeImages(
    DataSource source, const std::vector<std::string>& blobs,
    const ImageOptions& options = {},
    ImageBatching batching = ImageBatching::kDense,
    const std::map<std::string, ImageBlobOptions>& blob_options = {});

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_IMAGES_H_
