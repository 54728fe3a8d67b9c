#include "data_workers/readers/images/codecs/exact_pixels.h"

#include <algorithm>
#include <cstring>

#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Narrows pixels from 16 bits to their upper 8, in place.
void KeepUpperBytes(uint32_t* row, int64_t pixels) {
  auto* const bytes = reinterpret_cast<uint8_t*>(row);
  for (int64_t i = 0; i < 4 * pixels; ++i) bytes[i] = bytes[2 * i + 1];
}

bool IsGreyRow(const uint32_t* row, int64_t pixels, size_t value_bytes) {
  const auto* red = reinterpret_cast<const uint8_t*>(row);
  for (int64_t x = 0; x < pixels; ++x, red += 4 * value_bytes) {
    // This compares red with green, and green with blue.
    if (std::memcmp(red, red + value_bytes, 2 * value_bytes) != 0) return false;
  }
  return true;
}

}  // namespace

ImageKind Palette::Kind() const {
  if (size == 2 && colours[0] == 0 && colours[1] == GreyPixel(255)) {
    return ImageKind::kGrey;
  }
  for (int i = 0; i < size; ++i) {
    if (colours[i] != GreyPixel(i)) return ImageKind::kPalette;
  }
  return ImageKind::kGrey;
}

void DimImageCheck::AddRow(const uint8_t* bytes, size_t pixels) {
  for (size_t i = 0; i < 4 * pixels; ++i) {
    const uint8_t low = bytes[2 * i];
    const uint8_t high = bytes[2 * i + 1];
    // Black, white and whatever was widened from 8 bits lose nothing.
    if (i % 4 == 3 || low == 0 || low == high) continue;
    ++(high < 64 ? dim_ : bright_);
  }
}

absl::Status DimImageCheck::status() const {
  // A few hot pixels do not make it bright.
  if (dim_ <= 100 * bright_) return absl::OkStatus();
  return InvalidArgument(
      "the image has 16 bits, but is so dim that their upper 8 hold little "
      "of it; set option depth=16 to keep all, or depth=8 if it is a "
      "picture that is meant to be dark");
}

absl::Status FinishExactRows(const ImageHeader& header,
                             const ImageRequest& request,
                             const PixelRows& rows) {
  const PixelRect& region = request.region;
  for (int y = 0; y < region.height; ++y) {
    if (request.ids && header.kind == ImageKind::kColour &&
        !IsGreyRow(rows.row(y), region.width, header.has_16_bits ? 2 : 1)) {
      return InvalidArgument(
          "the image has colours, and no ids; set option filter=nearest in "
          "place of ids=true to keep the colours unmixed");
    }
    if (header.has_16_bits && request.depth != 16) {
      KeepUpperBytes(rows.row(y), region.width);
    }
  }
  return absl::OkStatus();
}

absl::Status WholeImage::Read(const ImageRequest& request, PixelBuffer& buffer,
                              TakeRows take) {
  const int words = header_.has_16_bits ? 2 : 1;  // Of one pixel.
  PixelRows rows = buffer.Reserve(words * header_.width, header_.height);
  STOKER_RETURN_IF_ERROR(Decode(request, rows));
  if (header_.has_16_bits && request.depth == 0) {
    DimImageCheck check;
    for (int y = 0; y < header_.height; ++y) {
      check.AddRow(reinterpret_cast<uint8_t*>(rows.row(y)), header_.width);
    }
    STOKER_RETURN_IF_ERROR(check.status());
  }
  rows.first = rows.row(request.region.top) + words * request.region.left;
  STOKER_RETURN_IF_ERROR(FinishExactRows(header_, request, rows));
  take(rows, 0, request.region.height);
  return absl::OkStatus();
}

void WholeImage::Fill(const PixelRows& rows, uint32_t pixel) const {
  for (int y = 0; y < header_.height; ++y) {
    std::fill_n(rows.row(y), header_.width, pixel);
  }
}

}  // namespace stoker::internal
