#include "data_workers/readers/images/codecs/codec.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

struct ImageCodec {
  bool (*accepts)(std::string_view bytes);
  absl::Status (*with)(std::string_view bytes, UseImage use);
};

const ImageCodec* FindImageCodec(std::string_view bytes) {
  static constexpr ImageCodec kCodecs[] = {
      {IsJpeg, WithJpeg}, {IsPng, WithPng}, {IsWebp, WithWebp},
      {IsBmp, WithBmp},   {IsGif, WithGif}, {IsTiff, WithTiff}};
  for (const ImageCodec& codec : kCodecs) {
    if (codec.accepts(bytes)) return &codec;
  }
  return nullptr;
}

// Returns the name of the unsupported format whose signature follows the first
// four of `bytes`, or "" if there is none.
std::string_view OtherImageFormat(std::string_view bytes) {
  static constexpr std::pair<std::string_view, std::string_view> kSignatures[] =
      {{"ftypavif", "AVIF"},
       {"ftypheic", "HEIC"},
       {"ftypmif1", "HEIC"},
       {"jP  ", "JPEG 2000"},
       {"JXL ", "JPEG XL"}};
  for (const auto& [signature, format] : kSignatures) {
    if (bytes.size() > 4 && bytes.substr(4).starts_with(signature)) {
      return format;
    }
  }
  return "";
}

}  // namespace

bool IsWebp(std::string_view bytes) {
  return bytes.starts_with("RIFF") && bytes.size() >= 12 &&
         bytes.substr(8, 4) == "WEBP";
}

bool IsBmp(std::string_view bytes) {
  constexpr uint32_t kHeaderSizes[] = {12, 40, 52, 56, 64, 108, 124};
  return bytes.starts_with("BM") &&
         std::ranges::count(kHeaderSizes, LittleEndianAt(bytes, 14, 4)) > 0;
}

bool IsGif(std::string_view bytes) {
  return bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a");
}

bool IsTiff(std::string_view bytes) {
  using std::string_view_literals::operator""sv;
  // The last two are BigTIFF's.
  constexpr std::string_view kStarts[] = {"II*\0"sv, "MM\0*"sv, "II+\0"sv,
                                          "MM\0+"sv};
  return std::ranges::count(kStarts, bytes.substr(0, 4)) > 0;
}

bool IsDecodableImage(std::string_view bytes) {
  return FindImageCodec(bytes) != nullptr;
}

absl::Status WithImage(std::string_view bytes, UseImage use) {
  if (const ImageCodec* codec = FindImageCodec(bytes)) {
    return codec->with(bytes, use);
  }
  if (bytes.empty()) return InvalidArgument("the image is empty");
  if (const std::string_view other = OtherImageFormat(bytes); !other.empty()) {
    return InvalidArgument("the image is ", other, "; convert it to ",
                           kDecodableImages);
  }
  const bool may_be_path = bytes.size() < 1024 && bytes.size() > 4 &&
                           bytes.find('.', bytes.size() - 5) != bytes.npos;
  return InvalidArgument(
      "not a ", kDecodableImages, " image: it starts with ",
      Quoted(bytes.substr(0, 16)),
      may_be_path ? "; if it is a path, set option image_paths" : "");
}

int ExifOrientation(std::string_view exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  if (exif.starts_with(kPrefix)) exif.remove_prefix(kPrefix.size());
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;

  // Reads an unsigned number of `size` bytes, or gives 0 beyond the end of
  // `exif`.
  const auto number = [&](size_t offset, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size && offset + size <= exif.size(); ++i) {
      const char byte = exif[offset + (big_endian ? i : size - 1 - i)];
      value = value << 8 | static_cast<uint8_t>(byte);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  const size_t entries = number(directory, 2);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t value =
        number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace stoker::internal
