// The readers' image options.

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/images/pixels.h"
#include "data_workers/readers/options/format.h"
#include "data_workers/readers/records/arrays.h"
#include "stoker/images.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Reads `N` numbers, or one that stands for all. False if the key is absent.
template <typename T, size_t N>
bool TakeNumbers(KeyValueOptions& options, std::string_view key,
                 std::array<T, N>& numbers) {
  const std::vector<std::string> items = options.List(key);
  bool is_good = items.size() == N || items.size() == 1;
  for (size_t i = 0; i < N && is_good; ++i) {
    double number = 0;
    is_good = absl::SimpleAtod(items[i % items.size()], &number);
    numbers[i] = static_cast<T>(number);
  }
  if (options.Has(key) && !is_good) {
    options.Refuse(key, Cat("must be one number, or ", N, " with commas"));
  }
  return options.Has(key);
}

void TakeImageSize(KeyValueOptions& options, ImageOptions& image) {
  const std::optional<std::string> size = options.Text("size");
  if (!size.has_value()) return;
  const std::vector<std::string> sides =
      absl::StrSplit(*size, absl::ByAnyChar("xX,"));
  if (sides.size() > 2 || !absl::SimpleAtoi(sides.front(), &image.height) ||
      !absl::SimpleAtoi(sides.back(), &image.width) || image.height < 1 ||
      image.width < 1) {
    options.Refuse("size", "must be like 224, or 224x320 for height x width");
  }
}

void TakeImageCrop(KeyValueOptions& options, ImageOptions& image) {
  const std::string crop =
      options.Choice("crop", {"none", "center", "centre", "random"})
          .value_or("none");
  if (crop == "random") {
    image.crop = ImageCrop::kRandom;
    TakeNumbers(options, "crop_area", image.crop_area);
    TakeNumbers(options, "crop_ratio", image.crop_ratio);
    return;
  }
  if (crop != "none") image.crop = ImageCrop::kCenter;
  options.Inapplicable("crop_area", "needs crop=random");
  options.Inapplicable("crop_ratio", "needs crop=random");
}

void TakeImageNormalization(KeyValueOptions& options, ImageOptions& image) {
  const std::optional<std::string> name =
      options.Choice("normalize", {"none", "unit", "imagenet"});
  ImageNormalization numbers =
      name == "imagenet" ? kImageNetNormalization : ImageNormalization();
  if (name == "none") {
    options.Inapplicable("mean", "does not go with normalize=none");
    options.Inapplicable("std", "does not go with normalize=none");
    return;
  }
  const bool has_mean = TakeNumbers(options, "mean", numbers.mean);
  const bool has_std = TakeNumbers(options, "std", numbers.stddev);
  if (std::ranges::max(numbers.mean) > 1) {
    options.Refuse("mean", "must be on the scale from 0 to 1, not 0 to 255");
  }
  if (name.has_value() || has_mean || has_std) image.normalize = numbers;
}

absl::StatusOr<ImageOptions> TakeImageOptions(KeyValueOptions& options) {
  ImageOptions image;
  TakeImageSize(options, image);
  TakeImageCrop(options, image);
  TakeImageNormalization(options, image);
  image.resize =
      static_cast<int>(options.Integer("resize", 1, kMaxImageSide).value_or(0));
  if (options.Choice("filter", {"bilinear", "bicubic"}) == "bicubic") {
    image.filter = ImageFilter::kBicubic;
  }
  if (const auto layout = options.Choice("layout", {"hwc", "chw"})) {
    image.layout = layout == "chw" ? ImageLayout::kChw : ImageLayout::kHwc;
  }
  if (options.Choice("channels", {"1", "3"}) == "1") image.channels = 1;
  image.flip = options.Flag("flip").value_or(image.flip);
  image.exif = options.Flag("exif").value_or(image.exif);
  image.reduced_decode =
      options.Flag("reduced_decode").value_or(image.reduced_decode);
  image.max_pixels =
      options.Integer("max_pixels", 1, std::numeric_limits<int64_t>::max())
          .value_or(image.max_pixels);
  STOKER_RETURN_IF_ERROR(options.status());
  const absl::StatusOr<ImageDecoder> decoder = ImageDecoder::Create(image);
  if (decoder.ok()) return image;
  return InvalidArgument("option ", decoder.status().message());
}

// The usual names in WebDataset and TFRecord files.
bool IsNamedLikeAnImage(const std::string& blob) {
  constexpr std::string_view kEndings[] = {
      "jpg", "jpeg", "png", "image", "img", "image/encoded", "image_raw"};
  const std::string name = absl::AsciiStrToLower(blob);
  return std::ranges::any_of(kEndings, [&name](std::string_view ending) {
    return name == ending || name.ends_with(Cat(".", ending)) ||
           name.ends_with(Cat("|", ending));
  });
}

// Any image option turns decoding on.
absl::StatusOr<std::vector<std::string>> BlobsToDecode(
    KeyValueOptions& options, std::string_view format,
    const std::vector<std::string>& all) {
  constexpr std::string_view kImageKeys[] = {
      "size",   "resize",     "crop",          "crop_area", "crop_ratio",
      "flip",   "filter",     "layout",        "channels",  "exif",
      "ragged", "max_pixels", "reduced_decode"};
  std::vector<std::string> blobs = options.List("decode");
  const std::string word =
      blobs.size() == 1 ? absl::AsciiStrToLower(blobs[0]) : "";
  if (word == "false") {
    constexpr std::string_view kWhy = "does not go with decode=false";
    for (const auto key : kImageKeys) options.Inapplicable(key, kWhy);
    for (const auto key : kNormalizingKeys) options.Inapplicable(key, kWhy);
    return std::vector<std::string>();
  }
  const auto is_set = [&](std::string_view key) { return options.Has(key); };
  if (word == "true" ||
      (blobs.empty() &&
       (format == "images" || std::ranges::any_of(kImageKeys, is_set) ||
        (ArrayReaderOf(format) == nullptr &&
         std::ranges::any_of(kNormalizingKeys, is_set))))) {
    blobs.clear();
    std::ranges::copy_if(all, std::back_inserter(blobs), IsNamedLikeAnImage);
    if (blobs.size() != 1) {
      return InvalidArgument(
          "option decode must be set for the image options, to say which of ",
          QuotedList(all), " holds JPEG or PNG bytes");
    }
  }
  for (const std::string& blob : blobs) {
    if (std::ranges::count(all, blob) > 0) continue;
    return InvalidArgument("option decode: there is no blob ", Quoted(blob),
                           "; there are ", QuotedList(all));
  }
  return blobs;
}

}  // namespace

absl::Status AddImageTransforms(const ReaderEnvironment& environment,
                                std::string_view format,
                                KeyValueOptions& options, DataSource& source) {
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> blobs,
                          BlobsToDecode(options, format, source.blobs()));
  if (blobs.empty()) return absl::OkStatus();
  for (const std::string_view key : kNormalizingKeys) {
    if (!options.IsTaken(key)) continue;
    return InvalidArgument(
        "option ", key, " may be for the array or for the images; write BLOB.",
        key,
        " for the array, or name the images first and zip the array to them");
  }
  STOKER_ASSIGN_OR_RETURN(const ImageOptions image, TakeImageOptions(options));
  options.Inapplicable("ragged", "does not go with size");
  const bool ragged = image.width == 0 && options.Flag("ragged").value_or(
                                              environment.ragged_images);
  STOKER_RETURN_IF_ERROR(options.status());
  const ImageBatching batching =
      ragged ? ImageBatching::kRagged : ImageBatching::kDense;
  STOKER_ASSIGN_OR_RETURN(source, DecodeImages(source, blobs, image, batching));
  return absl::OkStatus();
}

}  // namespace stoker::internal
