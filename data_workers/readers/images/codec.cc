#include "data_workers/readers/images/codec.h"

#include <cstddef>
#include <cstdint>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Returns the name of the unsupported format whose signature `bytes` start
// with, or "" if there is none.
std::string_view OtherImageFormat(std::string_view bytes) {
  using std::string_view_literals::operator""sv;
  struct Signature {
    size_t offset;
    std::string_view bytes;
    std::string_view format;
  };
  static constexpr Signature kSignatures[] = {
      {0, "GIF87a", "GIF"},     {0, "GIF89a", "GIF"},
      {8, "WEBPVP8", "WebP"},   {0, "II*\0"sv, "TIFF"},
      {0, "MM\0*"sv, "TIFF"},   {4, "ftypavif", "AVIF"},
      {4, "ftypheic", "HEIC"},  {4, "ftypmif1", "HEIC"},
      {4, "jP  ", "JPEG 2000"}, {4, "JXL ", "JPEG XL"}};
  for (const Signature& signature : kSignatures) {
    if (bytes.size() > signature.offset &&
        bytes.substr(signature.offset).starts_with(signature.bytes)) {
      return signature.format;
    }
  }
  const bool is_bmp = bytes.starts_with("BM") && bytes.size() >= 10 &&
                      bytes.substr(6, 4) == "\0\0\0\0"sv;
  return is_bmp ? "BMP" : "";
}

}  // namespace

absl::Status WithImage(std::string_view bytes, UseImage use) {
  if (IsJpeg(bytes)) return WithJpeg(bytes, use);
  if (IsPng(bytes)) return WithPng(bytes, use);
  if (bytes.empty()) return InvalidArgument("the image is empty");
  if (const std::string_view other = OtherImageFormat(bytes); !other.empty()) {
    return InvalidArgument("the image is ", other,
                           "; convert it to JPEG or PNG");
  }
  return InvalidArgument("not a JPEG or PNG image: it starts with ",
                         Quoted(bytes.substr(0, 16)));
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
