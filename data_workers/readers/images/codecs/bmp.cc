// BMP, for which there is no usual library.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string_view>

#include "data_workers/readers/images/codecs/exact_pixels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status BmpIsCutOff() {
  return absl::DataLossError("the BMP image is cut off");
}

absl::Status BmpIsDamaged(std::string_view how) {
  return absl::DataLossError(Cat("cannot decode the BMP image: ", how));
}

class BmpImage final : public WholeImage {
 public:
  absl::Status Open(std::string_view bytes) {
    const auto field = [&](size_t offset, size_t size) {
      return LittleEndianAt(bytes, offset, size);
    };
    size_t end = 14 + field(14, 4);  // Of what precedes the pixels.
    const bool is_os2 = end == 26;
    if (end > bytes.size()) return BmpIsCutOff();
    const auto width = static_cast<int32_t>(field(18, is_os2 ? 2 : 4));
    const auto height =
        static_cast<int32_t>(is_os2 ? field(20, 2) : field(22, 4));
    if (width < 1 || height == 0 ||
        height == std::numeric_limits<int32_t>::min()) {
      return BmpIsDamaged(Cat("its size is ", width, " x ", height));
    }
    header_ = {.width = width, .height = std::abs(height)};
    is_top_down_ = height < 0;
    bits_ = static_cast<int>(field(is_os2 ? 24 : 28, 2));
    coding_ = is_os2 ? kPlain : field(30, 4);
    STOKER_RETURN_IF_ERROR(CheckCoding());
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f};
    if (coding_ == kBitFields) {
      end = std::max<size_t>(end, 66);
      const std::array masks = {field(54, 4), field(58, 4), field(62, 4)};
      if (std::ranges::count(masks, 0) == 0) masks_ = masks;
    }
    if (bits_ <= 8) {
      const uint32_t stated = is_os2 ? 0 : field(46, 4);
      if (stated > 256) return BmpIsDamaged("its palette is too long");
      palette_.size = stated > 0 ? static_cast<int>(stated) : 1 << bits_;
      for (int i = 0; i < palette_.size; ++i, end += is_os2 ? 3 : 4) {
        palette_.colours[i] =
            RgbPixel(field(end + 2, 1), field(end + 1, 1), field(end, 1));
      }
      header_.kind = palette_.Kind();
    }
    // Some writers leave the palette out of the pixels' offset.
    const size_t offset = field(10, 4);
    const size_t start = offset <= 14 + field(14, 4) ? end : offset;
    if (std::max(start, end) > bytes.size()) return BmpIsCutOff();
    pixels_ = bytes.substr(start);
    stride_ = (int64_t{width} * bits_ + 31) / 32 * 4;
    return IsRunLength() || std::ssize(pixels_) / stride_ >= header_.height
               ? absl::OkStatus()
               : BmpIsCutOff();
  }

 private:
  static constexpr uint32_t kPlain = 0;
  static constexpr uint32_t kRuns8 = 1;
  static constexpr uint32_t kRuns4 = 2;
  static constexpr uint32_t kBitFields = 3;

  bool IsRunLength() const { return coding_ == kRuns8 || coding_ == kRuns4; }

  absl::Status CheckCoding() const {
    const bool has_colours = bits_ == 16 || bits_ == 24 || bits_ == 32;
    const bool has_indexes = bits_ == 1 || bits_ == 4 || bits_ == 8;
    if ((coding_ == kPlain && (has_colours || has_indexes)) ||
        (coding_ == kBitFields && has_colours) ||
        (coding_ == kRuns8 && bits_ == 8) ||
        (coding_ == kRuns4 && bits_ == 4)) {
      return absl::OkStatus();
    }
    return InvalidArgument("a BMP image with compression ", coding_, " and ",
                           bits_, " bits a pixel cannot be decoded");
  }

  uint32_t* StoredRow(const PixelRows& rows, int64_t y) const {
    return rows.row(is_top_down_ ? y : header_.height - 1 - y);
  }

  uint32_t Channel(uint32_t value, int channel) const {
    const uint32_t mask = masks_[channel];
    const int shift = std::countr_zero(mask);
    const uint64_t own = (value & mask) >> shift;
    return mask >> shift == 255 ? own : own * 255 / (mask >> shift);
  }

  absl::Status Decode(const ImageRequest& request,
                      const PixelRows& rows) override {
    if (IsRunLength()) return DecodeRuns(request, rows);
    const size_t size = bits_ / 8;
    for (int64_t y = 0; y < header_.height; ++y) {
      const std::string_view from = pixels_.substr(y * stride_, stride_);
      const auto* const bytes = reinterpret_cast<const uint8_t*>(from.data());
      uint32_t* const to = StoredRow(rows, y);
      for (int64_t x = 0; x < header_.width; ++x) {
        if (bits_ <= 8) {
          to[x] = palette_.Pixel(PackedValue(bytes, x, bits_), request);
        } else if (bits_ == 24 && coding_ == kPlain) {
          to[x] = RgbPixel(bytes[3 * x + 2], bytes[3 * x + 1], bytes[3 * x]);
        } else {
          const uint32_t value = LittleEndianAt(from, x * size, size);
          to[x] =
              RgbPixel(Channel(value, 0), Channel(value, 1), Channel(value, 2));
        }
      }
    }
    return absl::OkStatus();
  }

  // Each code has two bytes. The first counts the pixels that repeat the
  // second. If it is 0, the second is a command, or counts pixels that follow.
  absl::Status DecodeRuns(const ImageRequest& request,
                          const PixelRows& rows) const {
    enum Command { kEndOfRow, kEndOfImage, kMove };
    Fill(rows, palette_.Pixel(0, request));
    const auto* const bytes = reinterpret_cast<const uint8_t*>(pixels_.data());
    int64_t x = 0;
    int64_t y = 0;
    for (size_t at = 0; at + 2 <= pixels_.size();) {
      const uint8_t* const code = bytes + at;
      const bool is_run = code[0] > 0;
      const int count = is_run ? code[0] : code[1];
      at += 2;
      if (!is_run && count == kEndOfImage) return absl::OkStatus();
      if (!is_run && count == kEndOfRow) {
        x = 0;
        ++y;
        continue;
      }
      if (!is_run) at += count == kMove ? 2 : (count * bits_ + 15) / 16 * 2;
      if (at > pixels_.size()) break;
      if (!is_run && count == kMove) {
        x += code[2];
        y += code[3];
        continue;
      }
      // Some writers code a row's padding too.
      if (y >= header_.height || x + count > stride_ * 8 / bits_) {
        return BmpIsDamaged("a run of pixels lies outside the image");
      }
      for (int i = 0; i < count && x + i < header_.width; ++i) {
        StoredRow(rows, y)[x + i] = palette_.Pixel(
            is_run ? PackedValue(code + 1, i % (8 / bits_), bits_)
                   : PackedValue(code + 2, i, bits_),
            request);
      }
      x += count;
    }
    return y >= header_.height ? absl::OkStatus() : BmpIsCutOff();
  }

  std::string_view pixels_;
  int64_t stride_ = 0;  // The bytes of a row that is not compressed.
  int bits_ = 0;
  uint32_t coding_ = kPlain;
  bool is_top_down_ = false;
  std::array<uint32_t, 3> masks_ = {0xff0000, 0xff00, 0xff};
  Palette palette_;
};

}  // namespace

absl::Status WithBmp(std::string_view bytes, UseImage use) {
  BmpImage image;
  STOKER_RETURN_IF_ERROR(image.Open(bytes));
  return use(image);
}

}  // namespace stoker::internal
