// PNG, through libpng.

#include <png.h>

#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "data_workers/readers/images/codecs/codec.h"
#include "data_workers/readers/images/codecs/exact_pixels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Searches the chunks directly. If the eXIf chunk follows the pixels, libpng
// would find it only after decoding them.
int FindPngOrientation(std::string_view bytes) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFrameBytes = 12;  // Length, type and checksum.
  for (size_t at = kSignatureBytes; at + kFrameBytes <= bytes.size();) {
    const size_t length =
        png_get_uint_32(reinterpret_cast<png_const_bytep>(bytes.data() + at));
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "eXIf") return ExifOrientation(bytes.substr(at + 8, length));
    if (type == "IEND") break;
    at += kFrameBytes + length;
  }
  return 1;
}

class PngImage final : public OpenImage {
 public:
  PngImage() = default;
  PngImage(const PngImage&) = delete;
  PngImage& operator=(const PngImage&) = delete;
  ~PngImage() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::Status Open(std::string_view bytes) {
    unread_ = bytes;
    png_ = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, this, Fail, Ignore,
                                    this, Allocate, Free);
    if (png_ != nullptr) info_ = png_create_info_struct(png_);
    if (info_ == nullptr) {
      return absl::ResourceExhaustedError(
          Cat("libpng ", png_get_libpng_ver(nullptr),
              " cannot start: there is no memory, or it does not match its "
              "header, " PNG_LIBPNG_VER_STRING));
    }
    STOKER_RETURN_IF_ERROR(Guard([&] {
      png_set_read_fn(png_, this, Supply);
      // Text, profiles and the like are skipped unread, whatever their size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_chunk_malloc_max(png_, 0);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_read_info(png_, info_);
    }));
    header_ = {.width = static_cast<int>(png_get_image_width(png_, info_)),
               .height = static_cast<int>(png_get_image_height(png_, info_)),
               .orientation = FindPngOrientation(bytes),
               .kind = Kind(),
               .has_16_bits = png_get_bit_depth(png_, info_) == 16};
    return absl::OkStatus();
  }

  // Rows outside the region are inflated but not kept. The region depends on
  // the rows above it, and the checksums come after the rows below it.
  absl::Status Read(const ImageRequest& request, PixelBuffer& buffer,
                    TakeRows take) override {
    const PixelRect& region = request.region;
    const bool is_deep = header_.has_16_bits;
    const bool is_bilevel =
        header_.kind == ImageKind::kGrey && png_get_bit_depth(png_, info_) == 1;
    const int words = is_deep ? 2 : 1;  // Of one pixel.
    PixelRows rows = buffer.Reserve(words * header_.width, region.height);
    STOKER_RETURN_IF_ERROR(Guard([&] {
      if (request.ids && header_.kind == ImageKind::kPalette) UseIdsAsPalette();
      if (is_deep) png_set_swap(png_);
      if (is_deep && request.depth == 0) {
        // It sees every row, so that the verdict does not depend on the crop.
        png_set_read_user_transform_fn(png_, CheckRow);
      }
      png_set_expand(png_);
      png_set_gray_to_rgb(png_);
      png_set_filler(png_, 0, PNG_FILLER_AFTER);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = -region.top; y < header_.height - region.top; ++y) {
          uint32_t* row = y >= 0 && y < region.height ? rows.row(y) : nullptr;
          png_read_row(png_, reinterpret_cast<png_bytep>(row), nullptr);
        }
      }
      png_read_end(png_, nullptr);
    }));
    STOKER_RETURN_IF_ERROR(dim_check_.status());
    rows.first += words * region.left;
    STOKER_RETURN_IF_ERROR(FinishExactRows(header_, request, rows));
    for (int y = 0; request.ids && is_bilevel && y < region.height; ++y) {
      for (int x = 0; x < region.width; ++x) rows.row(y)[x] &= GreyPixel(1);
    }
    take(rows, 0, region.height);
    return absl::OkStatus();
  }

 private:
  ImageKind Kind() const {
    const int type = png_get_color_type(png_, info_);
    if (type == PNG_COLOR_TYPE_PALETTE) return ImageKind::kPalette;
    return (type & PNG_COLOR_MASK_COLOR) != 0 ? ImageKind::kColour
                                              : ImageKind::kGrey;
  }

  void UseIdsAsPalette() {
    png_color greys[PNG_MAX_PALETTE_LENGTH];
    for (int i = 0; i < PNG_MAX_PALETTE_LENGTH; ++i) {
      greys[i].red = greys[i].green = greys[i].blue = static_cast<png_byte>(i);
    }
    png_set_PLTE(png_, info_, greys, 1 << png_get_bit_depth(png_, info_));
  }

  static void CheckRow(png_structp png, png_row_infop about, png_bytep row) {
    auto& self = *static_cast<PngImage*>(png_get_io_ptr(png));
    self.dim_check_.AddRow(row, about->width);
  }

  [[noreturn]] static void Fail(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngImage*>(png_get_error_ptr(png));
    std::snprintf(self.message_, sizeof(self.message_), "%s", message);
    png_longjmp(png, 1);
  }

  static void Ignore(png_structp /*png*/, png_const_charp /*message*/) {}

  // libpng has no codes for its errors, so a failed allocation is noted here.
  static png_voidp Allocate(png_structp png, png_alloc_size_t bytes) {
    auto& self = *static_cast<PngImage*>(png_get_mem_ptr(png));
    void* data = std::malloc(bytes);
    if (data == nullptr) self.is_out_of_memory_ = true;
    return data;
  }

  static void Free(png_structp /*png*/, png_voidp data) { std::free(data); }

  static void Supply(png_structp png, png_bytep out, size_t size) {
    auto& self = *static_cast<PngImage*>(png_get_io_ptr(png));
    self.is_cut_off_ = size > self.unread_.size();
    if (self.is_cut_off_) png_longjmp(png, 1);
    std::memcpy(out, self.unread_.data(), size);
    self.unread_.remove_prefix(size);
  }

  // Runs libpng's calls. An error jumps out of them, so they must hold nothing
  // that has a destructor.
  template <typename Calls>
  absl::Status Guard(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) return LastError();
    calls();
    return absl::OkStatus();
  }

  absl::Status LastError() const {
    if (is_cut_off_) return absl::DataLossError("the PNG image is cut off");
    return absl::Status(is_out_of_memory_ ? absl::StatusCode::kResourceExhausted
                                          : absl::StatusCode::kDataLoss,
                        Cat("cannot decode the PNG image: ", message_));
  }

  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string_view unread_;
  DimImageCheck dim_check_;
  bool is_cut_off_ = false;
  bool is_out_of_memory_ = false;
  char message_[200] = {};
};

}  // namespace

absl::Status WithPng(std::string_view bytes, UseImage use) {
  PngImage image;
  STOKER_RETURN_IF_ERROR(image.Open(bytes));
  return use(image);
}

}  // namespace stoker::internal
