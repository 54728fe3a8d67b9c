// Our Huffman stage, against libjpeg alone.

#include <csetjmp>
#include <cstdio>

// clang-format off
#include <jpeglib.h>  // After <cstdio>, which it needs.
// clang-format on

#include "data_workers/readers/images/codecs/codec.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/targets.h"

namespace stoker::fuzz {
namespace {

// A whole image, as RGBX. Empty if libjpeg fails or warns.
class PlainJpeg {
 public:
  PlainJpeg(std::string_view file, int reduction) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<PlainJpeg*>(info->client_data)->on_error_, 1);
    };
    errors_.output_message = [](j_common_ptr /*info*/) {};
    if (setjmp(on_error_) == 0) Decode(file, reduction);
    jpeg_destroy_decompress(&info_);
  }

  bool is_whole() const { return is_whole_; }
  bool is_clean() const { return is_whole_ && errors_.num_warnings == 0; }
  std::string_view Row(int top, int left, int count) const {
    return std::string_view(pixels_).substr(4 * (top * width_ + left),
                                            4 * count);
  }

 private:
  void Decode(std::string_view file, int reduction) {
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(file.data()),
                 file.size());
    jpeg_read_header(&info_, TRUE);
    // The stage is not for these, and libjpeg smooths their crops otherwise.
    if (jpeg_has_multiple_scans(&info_)) return;
    info_.out_color_space = JCS_EXT_RGBX;
    info_.scale_denom = reduction;
    jpeg_start_decompress(&info_);
    width_ = info_.output_width;
    pixels_.resize(4 * width_ * info_.output_height);
    while (info_.output_scanline < info_.output_height) {
      auto* row = reinterpret_cast<JSAMPROW>(
          &pixels_[4 * width_ * info_.output_scanline]);
      jpeg_read_scanlines(&info_, &row, 1);
    }
    jpeg_finish_decompress(&info_);
    is_whole_ = true;
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_ = {};
  size_t width_ = 0;
  std::string pixels_;
  bool is_whole_ = false;
};

}  // namespace

// An input is the options `left`, `right`, `top`, `bottom` and `halve`, and a
// JPEG file. What libjpeg reads without a warning must be read, and all pixels
// must be libjpeg's.
bool FuzzJpegScan(std::string_view text) {
  Input input(text);
  // Small files take no shortcut, and what follows the image counts.
  const std::string file = Cat(input.body, std::string(4096, '\0'));
  const auto decode = [&](internal::OpenImage& image) {
    const internal::ImageHeader& header = image.header();
    if (int64_t{header.width} * header.height > 40000) {
      return absl::OutOfRangeError("it would take long");
    }
    const int reduction = 1 << input.TakeNumber("halve", 3);
    int width = (header.width + reduction - 1) / reduction;
    int height = (header.height + reduction - 1) / reduction;
    const int left = input.TakeNumber("left", width - 1);
    const int top = input.TakeNumber("top", height - 1);
    width -= left + input.TakeNumber("right", width - left - 1);
    height -= top + input.TakeNumber("bottom", height - top - 1);

    internal::PixelBuffer buffer;
    std::vector<std::string> ours(height);
    absl::Status status = image.Read(
        {{left, top, width, height}, reduction, input.TakeFlag("strips")},
        buffer, [&](const internal::PixelRows& rows, int first, int count) {
          for (int y = 0; y < count; ++y) {
            ours[first + y].assign(reinterpret_cast<const char*>(rows.row(y)),
                                   4 * width);
          }
        });
    const PlainJpeg theirs(file, reduction);
    if (theirs.is_clean()) RequireOk(status);
    for (int y = 0; status.ok() && theirs.is_whole() && y < height; ++y) {
      RequireSame("pixels", ours[y], theirs.Row(top + y, left, width));
    }
    return status;
  };
  return Accepted(internal::WithJpeg(file, decode), text);
}

}  // namespace stoker::fuzz
