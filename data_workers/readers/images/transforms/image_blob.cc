#include "data_workers/readers/images/transforms/image_blob.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "data_workers/readers/images/transforms/geometry.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

bool IsNamedLikeAMask(const std::string& blob) {
  constexpr std::string_view kWords[] = {
      "mask",       "masks",       "seg",   "segmentation",
      "annotation", "annotations", "trimap"};
  const std::string name = absl::AsciiStrToLower(blob);
  for (const absl::string_view word :
       absl::StrSplit(name, absl::ByAnyChar("._-/ "))) {
    if (std::ranges::count(kWords, FromAbsl(word)) > 0) return true;
  }
  return false;
}

ImageBlob::Role RoleOfBlob(const std::string& name, const ImageOptions& options,
                           const ImageBlobOptions& own) {
  if (options.ids || own.filter == ImageFilter::kNearest) {
    return ImageBlob::Role::kMask;
  }
  if (own.ids.has_value() || own.filter.has_value()) {
    return ImageBlob::Role::kPicture;
  }
  return IsNamedLikeAMask(name) ? ImageBlob::Role::kNamedLikeAMask
                                : ImageBlob::Role::kUnknown;
}

// Whether only the sample's other images can tell what this one is.
bool MayBeMask(const SampleImage& image) {
  return image.blob->role == ImageBlob::Role::kUnknown &&
         (image.header.kind == ImageKind::kGrey ||
          image.header.kind == ImageKind::kPalette);
}

// The width and the height.
std::pair<int, int> UprightSize(const SampleImage& image) {
  const ImageHeader& header = image.header;
  return image.blob->decoder.options().exif && header.orientation >= 5
             ? std::pair(header.height, header.width)
             : std::pair(header.width, header.height);
}

bool WouldBeSmoothed(const SampleImage& image) {
  const ImageOptions& options = image.blob->decoder.options();
  if (options.filter == ImageFilter::kNearest) return false;
  if (options.crop == ImageCrop::kRandom) return true;
  const auto [width, height] = UprightSize(image);
  Rng any;
  const ImageView view = ChooseView(options, width, height, any);
  return view.x.scaled != width || view.y.scaled != height;
}

// `is_unsure` says that the image is as likely to be a mask's picture.
absl::Status CheckMask(const SampleImage& image, bool is_unsure) {
  const ImageBlob& blob = *image.blob;
  const std::string& name = blob.name;
  const ImageOptions& options = blob.decoder.options();
  const auto refuse = [&](const auto&... why) {
    return InvalidArgument("blob ", Quoted(name), " may be a mask, and ",
                           why...);
  };
  if (image.header.has_16_bits && options.depth == 0 && !options.ids) {
    return refuse("has 16 bits; set option ", name,
                  ".depth=16 to keep them, or ", name,
                  ".depth=8 if it is a picture");
  }
  if (options.ids || blob.own.ids.has_value()) return absl::OkStatus();
  const auto ask_for_ids = [&](std::string_view why) {
    return refuse(why, "; set option ", name, ".ids=true if it holds ids, or ",
                  name, ".ids=false if it is a picture");
  };
  if (image.header.kind == ImageKind::kPalette &&
      !blob.own.filter.has_value()) {
    return ask_for_ids("has a palette");
  }
  if (is_unsure && WouldBeSmoothed(image)) {
    return ask_for_ids("resizing would mix its values");
  }
  if (options.normalize.has_value() && !blob.own.normalize.has_value()) {
    return refuse("would be normalised; set option ", name,
                  ".normalize=none to keep its values, or ", name,
                  ".ids=false if it is a picture");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImageBlob> ImageBlob::Create(const std::string& name,
                                            const ImageOptions& shared,
                                            const ImageBlobOptions& own) {
  ImageOptions options = shared;
  options.ids = own.ids.value_or(shared.ids);
  if (options.ids) options.filter = ImageFilter::kNearest;
  if (options.ids || own.keep_integers) options.normalize.reset();
  if (own.normalize.has_value()) options.normalize = own.normalize;
  options.filter = own.filter.value_or(options.filter);
  options.depth = own.depth.value_or(shared.depth);
  options.channels = own.channels.value_or(shared.channels);
  const absl::StatusOr<ImageDecoder> decoder = ImageDecoder::Create(options);
  if (!decoder.ok()) return Annotate(decoder.status(), "blob " + Quoted(name));
  options.filter = ImageFilter::kNearest;
  STOKER_ASSIGN_OR_RETURN(const ImageDecoder mask_decoder,
                          ImageDecoder::Create(options));
  return ImageBlob{name, own, RoleOfBlob(name, options, own), *decoder,
                   mask_decoder};
}

absl::Status FindMasks(std::span<SampleImage> images) {
  int64_t pictures = 0;
  int64_t candidates = 0;
  for (SampleImage& image : images) {
    const ImageBlob::Role role = image.blob->role;
    image.is_mask = role == ImageBlob::Role::kMask ||
                    (role == ImageBlob::Role::kNamedLikeAMask &&
                     image.header.kind != ImageKind::kLossy);
    if (!image.is_mask) ++(MayBeMask(image) ? candidates : pictures);
  }
  for (SampleImage& image : images) {
    // One that is alone, or among masks, is the picture.
    if (MayBeMask(image)) image.is_mask = pictures + candidates > 1;
    if (!image.is_mask) continue;
    STOKER_RETURN_IF_ERROR(CheckMask(image, MayBeMask(image) && pictures == 0));
  }
  return absl::OkStatus();
}

absl::Status CheckMasksFit(std::span<const SampleImage> images) {
  const auto picture = std::ranges::find(images, false, &SampleImage::is_mask);
  if (picture == images.end() ||
      std::ranges::count(images, false, &SampleImage::is_mask) > 1) {
    return absl::OkStatus();
  }
  const auto [width, height] = UprightSize(*picture);
  for (const SampleImage& mask : images) {
    const std::pair<int, int> size = UprightSize(mask);
    if (size == std::pair(width, height)) continue;
    const bool is_turned = mask.header.width == picture->header.width &&
                           mask.header.height == picture->header.height;
    if (!is_turned && mask.blob->decoder.options().crop != ImageCrop::kRandom) {
      continue;
    }
    return InvalidArgument(
        "the mask ", Quoted(mask.blob->name), " has ", size.first, " x ",
        size.second, " pixels and the image ", Quoted(picture->blob->name),
        " has ", width, " x ", height,
        is_turned
            ? ", since EXIF turns only one of them; set option exif=false"
            : ", so they cannot share a random crop; store them at one size");
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
