#include "data_workers/readers/images/image_options.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/images/codecs/pixels.h"
#include "data_workers/readers/images/folders/image_paths.h"
#include "data_workers/readers/images/transforms/image_blob.h"
#include "data_workers/readers/storage/paths.h"
#include "stoker/images.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr Option kDecodeOption = {
    .key = "decode",
    .type = OptionType::kList,
    .help =
        "The blobs to decode, or `true`, or `false` to keep the bytes. By "
        "default it is the blob that is named like an image, and those with "
        "options of their own. A sample's images of one size share their crop "
        "and flip."};
constexpr Option kSizeOption = {.key = "size",
                                .help =
                                    "`224`, or `224x320` for height x width. "
                                    "By default each image keeps its own."};
constexpr Option kCropOption = {
    .key = "crop",
    .type = OptionType::kChoice,
    .default_value = "none",
    .help =
        "`none` stretches the whole image to `size`. `center` scales it to "
        "cover `size`, and takes the middle. `random` is torchvision's "
        "`RandomResizedCrop`.",
    .choices = "none|center|centre|random"};
constexpr Option kResizeOption = {.key = "resize",
                                  .type = OptionType::kInteger,
                                  .help =
                                      "Scales the shorter side to this, before "
                                      "`crop=center` or without `size`.",
                                  .max = kMaxImageSide};
constexpr Option kCropAreaOption = {
    .key = "crop_area",
    .type = OptionType::kList,
    .default_value = "0.08,1",
    .help = "The least and the greatest share of the area in a random crop."};
constexpr Option kCropRatioOption = {
    .key = "crop_ratio",
    .type = OptionType::kList,
    .help =
        "The least and the greatest width over height of a random crop. The "
        "default is 3/4 to 4/3."};
constexpr Option kFilterOption = {
    .key = "filter",
    .type = OptionType::kChoice,
    .default_value = "bilinear",
    .help =
        "The first two are antialiased. A mask gets `nearest`, unless its blob "
        "has a filter of its own.",
    .choices = "bilinear|bicubic|nearest",
    .per_blob = true};
constexpr Option kIdsOption = {
    .key = "ids",
    .type = OptionType::kFlag,
    .help =
        "`true` gives a mask's palette indexes or grey values, as height x "
        "width, unsmoothed and not normalised. `false` says that the blob "
        "holds "
        "pictures.",
    .per_blob = true};
constexpr Option kDepthOption = {
    .key = "depth",
    .type = OptionType::kChoice,
    .help =
        "16 gives a file's values as they are, in uint16. 8 keeps the upper 8 "
        "of 16 bits. So does the default, but it refuses a mask or a dim "
        "image.",
    .choices = "8|16",
    .per_blob = true};
constexpr Option kFlipOption = {
    .key = "flip",
    .type = OptionType::kFlag,
    .default_value = "false",
    .help = "Mirrors half of the images from left to right."};
constexpr Option kImageNormalizeOption = {
    .key = "normalize",
    .type = OptionType::kChoice,
    .default_value = "none",
    .help =
        "`unit` gives float32 from 0 to 1, and `imagenet` also applies "
        "ImageNet's mean and std.",
    .choices = "none|unit|imagenet",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kImageMeanOption = {
    .key = "mean",
    .type = OptionType::kList,
    .help =
        "One number or three, on the scale from 0 to 1. It turns normalising "
        "on.",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kImageStdOption = {
    .key = "std",
    .type = OptionType::kList,
    .help = "One number or three, on the same scale. It turns normalising on.",
    .per_blob = true,
    .gives_meaning = true};
constexpr Option kLayoutOption = {
    .key = "layout",
    .type = OptionType::kChoice,
    .help =
        "The default is `chw` if images are normalised, and else `hwc`. "
        "Without normalising, either holds integers.",
    .choices = "hwc|chw"};
constexpr Option kChannelsOption = {
    .key = "channels",
    .type = OptionType::kChoice,
    .default_value = "3",
    .help =
        "1 gives grey, as Pillow's mode L, after resizing. It needs one `mean` "
        "and `std`.",
    .choices = "1|3",
    .per_blob = true};
constexpr Option kExifOption = {
    .key = "exif",
    .type = OptionType::kFlag,
    .default_value = "true",
    .help = "Turns the image upright, before all else."};
constexpr Option kReducedDecodeOption = {
    .key = "reduced_decode",
    .type = OptionType::kFlag,
    .default_value = "false",
    .help =
        "Decodes a JPEG at 1/2, 1/4 or 1/8 scale where that still covers the "
        "size. That is faster for large photographs, and a little less like "
        "Pillow."};
constexpr Option kMaxPixelsOption = {
    .key = "max_pixels",
    .type = OptionType::kInteger,
    .default_value = "200000000",
    .help = "A larger image is refused from its header.",
    .max = std::numeric_limits<int64_t>::max(),
    .effect = OptionEffect::kResumable};
constexpr Option kRaggedOption = {
    .key = "ragged",
    .type = OptionType::kFlag,
    .help =
        "Without `size`, each image is a list of values, with its shape in the "
        "blob `BLOB:shape`. The default is `false`, but `true` in `stoker cat` "
        "and `stoker profile`.",
    .effect = OptionEffect::kResumable};

// Reads `N` numbers, or one that stands for all. `numbers` stay as they are if
// the option has neither a value nor a default.
template <typename T, size_t N>
void TakeNumbers(KeyValueOptions& options, const OptionKey& option,
                 std::array<T, N>& numbers) {
  const std::vector<std::string> items = options.List(option);
  if (items.empty()) return;
  bool is_good = items.size() == N || items.size() == 1;
  for (size_t i = 0; i < N && is_good; ++i) {
    double number = 0;
    is_good = absl::SimpleAtod(items[i % items.size()], &number);
    numbers[i] = static_cast<T>(number);
  }
  if (!is_good) {
    options.Refuse(option, Cat("must be one number, or ", N, " with commas"));
  }
}

void TakeImageSize(KeyValueOptions& options, ImageOptions& image) {
  const std::optional<std::string> size = options.TextIfSet(kSizeOption);
  if (!size.has_value()) return;
  const std::vector<std::string> sides =
      absl::StrSplit(*size, absl::ByAnyChar("xX,"));
  if (sides.size() > 2 || !absl::SimpleAtoi(sides.front(), &image.height) ||
      !absl::SimpleAtoi(sides.back(), &image.width) || image.height < 1 ||
      image.width < 1) {
    options.Refuse(kSizeOption,
                   "must be like 224, or 224x320 for height x width");
  }
}

void TakeImageCrop(KeyValueOptions& options, ImageOptions& image) {
  const std::string crop = options.Choice(kCropOption);
  if (crop == "random") {
    image.crop = ImageCrop::kRandom;
    TakeNumbers(options, kCropAreaOption, image.crop_area);
    TakeNumbers(options, kCropRatioOption, image.crop_ratio);
    return;
  }
  if (crop != "none") image.crop = ImageCrop::kCenter;
  options.Inapplicable(kCropAreaOption, "needs crop=random");
  options.Inapplicable(kCropRatioOption, "needs crop=random");
}

// The plain key if `blob` is empty, and else that blob's own.
OptionKey ImageKey(const Option& option, std::string_view blob) {
  return blob.empty() ? OptionKey(option) : OptionKey(option, blob);
}

void TakeImageNormalization(KeyValueOptions& options, std::string_view blob,
                            ImageBlobOptions& image) {
  const OptionKey normalize = ImageKey(kImageNormalizeOption, blob);
  const OptionKey mean = ImageKey(kImageMeanOption, blob);
  const OptionKey stddev = ImageKey(kImageStdOption, blob);
  const std::string name = options.Choice(normalize);
  if (name == "none" && options.Has(normalize)) {
    options.Inapplicable(mean, "does not go with normalize=none");
    options.Inapplicable(stddev, "does not go with normalize=none");
    image.keep_integers = true;
    return;
  }
  ImageNormalization numbers =
      name == "imagenet" ? kImageNetNormalization : ImageNormalization();
  TakeNumbers(options, mean, numbers.mean);
  TakeNumbers(options, stddev, numbers.stddev);
  if (std::ranges::max(numbers.mean) > 1) {
    options.Refuse(mean, "must be on the scale from 0 to 1, not 0 to 255");
  }
  if (name != "none" || options.Has(mean) || options.Has(stddev)) {
    image.normalize = numbers;
  }
}

// Reads the options that a blob can have of its own, or their plain keys if
// `blob` is empty.
ImageBlobOptions TakeBlobOptions(KeyValueOptions& options,
                                 std::string_view blob) {
  const auto key = [&](const Option& option) { return ImageKey(option, blob); };
  ImageBlobOptions image;
  TakeImageNormalization(options, blob, image);
  if (options.Has(key(kIdsOption))) image.ids = options.Flag(key(kIdsOption));
  if (options.Has(key(kDepthOption))) {
    image.depth = options.Choice(key(kDepthOption)) == "16" ? 16 : 8;
  }
  if (options.Has(key(kChannelsOption))) {
    image.channels = options.Choice(key(kChannelsOption)) == "1" ? 1 : 3;
  }
  if (options.Has(key(kFilterOption))) {
    const std::string name = options.Choice(key(kFilterOption));
    image.filter = name == "nearest"   ? ImageFilter::kNearest
                   : name == "bicubic" ? ImageFilter::kBicubic
                                       : ImageFilter::kBilinear;
  }
  if (image.ids == true &&
      (image.channels == 3 || image.filter == ImageFilter::kBilinear)) {
    options.Refuse(key(kIdsOption), "does not go with 3 channels or smoothing");
  }
  return image;
}

// `plain` has the plain keys of the options that a blob can have of its own.
absl::StatusOr<ImageOptions> TakeImageOptions(KeyValueOptions& options,
                                              const ImageBlobOptions& plain) {
  ImageOptions image;
  TakeImageSize(options, image);
  TakeImageCrop(options, image);
  image.resize = static_cast<int>(options.Integer(kResizeOption));
  image.filter = plain.filter.value_or(image.filter);
  image.normalize = plain.normalize;
  image.channels = plain.channels.value_or(image.channels);
  image.ids = plain.ids.value_or(image.ids);
  image.depth = plain.depth.value_or(image.depth);
  if (const std::string layout = options.Choice(kLayoutOption);
      !layout.empty()) {
    image.layout = layout == "chw" ? ImageLayout::kChw : ImageLayout::kHwc;
  }
  image.flip = options.Flag(kFlipOption);
  image.exif = options.Flag(kExifOption);
  image.reduced_decode = options.Flag(kReducedDecodeOption);
  image.max_pixels = options.Integer(kMaxPixelsOption);
  STOKER_RETURN_IF_ERROR(options.status());
  const absl::StatusOr<ImageDecoder> decoder = ImageDecoder::Create(image);
  if (decoder.ok()) return image;
  return OptionError(
      OptionAtFault(decoder.status()).value_or(OptionFault()).key,
      Cat("option ", decoder.status().message()));
}

bool IsNamedAsOneOf(const std::string& blob,
                    std::span<const std::string_view> endings) {
  const std::string name = absl::AsciiStrToLower(blob);
  return std::ranges::any_of(endings, [&name](std::string_view ending) {
    return name == ending || name.ends_with(Cat(".", ending)) ||
           name.ends_with(Cat("|", ending));
  });
}

// The usual names in WebDataset and TFRecord files. The rarer ones count only
// if `all` has no usual one, since they often hold a depth map or the like.
std::span<const std::string_view> NamesOfImages(
    const std::vector<std::string>& all) {
  static constexpr std::string_view kUsual[] = {
      "jpg", "jpeg", "png", "image", "img", "image/encoded", "image_raw"};
  static constexpr std::string_view kRarer[] = {"webp", "bmp", "gif", "tif",
                                                "tiff"};
  for (const std::string& blob : all) {
    if (IsNamedAsOneOf(blob, kUsual)) return kUsual;
  }
  return kRarer;
}

// The blobs with options of their own and those that are `known` to be images,
// or else the one other that is named like an image.
absl::StatusOr<std::vector<std::string>> GuessBlobsToDecode(
    const KeyValueOptions& options, bool is_wanted,
    const std::vector<std::string>& known,
    const std::vector<std::string>& all) {
  const OptionList declared = ImageOptionList();
  std::vector<std::string> blobs;
  const std::span<const std::string_view> names = NamesOfImages(all);
  size_t guessed = 0;
  for (const std::string& blob : all) {
    const bool has_own =
        std::ranges::count(known, blob) > 0 ||
        std::ranges::any_of(declared, [&](const Option* option) {
          return option->per_blob && options.IsUnclaimed({*option, blob});
        });
    if (!has_own && !(known.empty() && IsNamedAsOneOf(blob, names))) continue;
    blobs.push_back(blob);
    if (!has_own) ++guessed;
  }
  if (!is_wanted && guessed == blobs.size()) return std::vector<std::string>();
  if (!blobs.empty() && guessed <= 1) return blobs;
  return OptionError(kDecodeOption.key,
                     Cat("option decode must be set for the image options, "
                         "to say which of ",
                         QuotedList(all), " holds images"));
}

absl::StatusOr<std::vector<std::string>> BlobsToDecode(
    KeyValueOptions& options, const ImageHints& hints,
    const std::vector<std::string>& all) {
  std::vector<std::string> blobs = options.List(kDecodeOption);
  const std::string word =
      blobs.size() == 1 ? absl::AsciiStrToLower(blobs[0]) : "";
  const OptionList declared = ImageOptionList();
  if (word == "false") {
    for (const Option* option : declared) {
      options.Inapplicable(*option, "does not go with decode=false");
    }
    return std::vector<std::string>();
  }
  // Any image option turns decoding on, unless the format has one of that name.
  const bool is_wanted =
      hints.holds_images ||
      std::ranges::any_of(declared, [&](const Option* option) {
        return options.IsUnclaimed(*option);
      });
  if (word == "true" || blobs.empty()) {
    return GuessBlobsToDecode(options, is_wanted || word == "true",
                              hints.image_blobs, all);
  }
  const absl::flat_hash_set<std::string> known(all.begin(), all.end());
  for (const std::string& blob : blobs) {
    if (known.contains(blob)) continue;
    return OptionError(kDecodeOption.key,
                       Cat("option decode: there is no blob ", Quoted(blob),
                           "; there are ", QuotedList(all)));
  }
  return blobs;
}

absl::Status AddImagePaths(KeyValueOptions& options, const ImageHints& hints,
                           const std::vector<std::string>& blobs,
                           DataSource& source) {
  if (blobs.empty()) {
    options.Inapplicable(kImageRootOption, "needs image_paths");
    return absl::OkStatus();
  }
  ImagePaths paths = {
      .paths = blobs, .images = blobs, .folders = hints.folders};
  if (const std::string root = options.Text(kImageRootOption); !root.empty()) {
    paths.folders = {JoinPath(root, "")};
  }
  if (paths.folders.empty()) paths.folders = {""};
  absl::StatusOr<DataSource> images =
      ReadImagePaths(source, hints.environment, std::move(paths));
  if (!images.ok()) return BlameOption(images.status(), {"image_paths"});
  source = *std::move(images);
  return absl::OkStatus();
}

}  // namespace

OptionList ImageOptionList() {
  return {&kDecodeOption,    &kSizeOption,          &kCropOption,
          &kResizeOption,    &kCropAreaOption,      &kCropRatioOption,
          &kFilterOption,    &kFlipOption,          &kImageNormalizeOption,
          &kImageMeanOption, &kImageStdOption,      &kLayoutOption,
          &kChannelsOption,  &kIdsOption,           &kDepthOption,
          &kExifOption,      &kReducedDecodeOption, &kMaxPixelsOption,
          &kRaggedOption,    &kImagePathsOption,    &kImageRootOption};
}

absl::Status AddImageTransforms(KeyValueOptions& options, ImageHints hints,
                                DataSource& source) {
  const std::vector<std::string> paths = options.List(kImagePathsOption);
  if (!paths.empty()) {
    STOKER_RETURN_IF_ERROR(AddImagePaths(options, hints, paths, source));
    hints.image_blobs.insert(hints.image_blobs.end(), paths.begin(),
                             paths.end());
  }
  STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> blobs,
                          BlobsToDecode(options, hints, source.blobs()));
  if (paths.empty()) {
    STOKER_RETURN_IF_ERROR(AddImagePaths(
        options, hints, hints.holds_only_text ? blobs : paths, source));
  }
  if (blobs.empty()) return absl::OkStatus();
  for (const Option* option :
       {&kImageNormalizeOption, &kImageMeanOption, &kImageStdOption}) {
    if (!options.WasRead(*option)) continue;
    const std::string_view key = option->key;
    return OptionError(
        key, Cat("option ", key,
                 " may be for the array or for the images; write BLOB.", key,
                 " for the array, or name the images first and zip the array "
                 "to them"));
  }
  const ImageBlobOptions plain = TakeBlobOptions(options, "");
  STOKER_ASSIGN_OR_RETURN(const ImageOptions image,
                          TakeImageOptions(options, plain));
  std::map<std::string, ImageBlobOptions> blob_options;
  for (const std::string& blob : blobs) {
    ImageBlobOptions& own = blob_options[blob] = TakeBlobOptions(options, blob);
    if (!own.ids.has_value()) own.ids = plain.ids;
    const absl::Status status = ImageBlob::Create(blob, image, own).status();
    if (status.ok()) continue;
    const std::string key = OptionAtFault(status).value_or(OptionFault()).key;
    return OptionError(Cat(blob, ".", key), FromAbsl(status.message()));
  }
  bool ragged = hints.ragged;
  if (image.width > 0) {
    options.Inapplicable(kRaggedOption, "does not go with size");
    ragged = false;
  } else if (options.Has(kRaggedOption)) {
    ragged = options.Flag(kRaggedOption);
  }
  STOKER_RETURN_IF_ERROR(options.status());
  const ImageBatching batching =
      ragged ? ImageBatching::kRagged : ImageBatching::kDense;
  STOKER_ASSIGN_OR_RETURN(
      source, DecodeImages(source, blobs, image, batching, blob_options));
  return absl::OkStatus();
}

}  // namespace stoker::internal
