// GIF, through giflib. An animation gives its first frame.

#include <gif_lib.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "data_workers/readers/images/codecs/exact_pixels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class GifImage final : public WholeImage {
 public:
  GifImage() = default;
  GifImage(const GifImage&) = delete;
  GifImage& operator=(const GifImage&) = delete;
  ~GifImage() override { DGifCloseFile(gif_, nullptr); }

  absl::Status Open(std::string_view bytes) {
    unread_ = bytes;
    int code = 0;
    gif_ = DGifOpen(this, Supply, &code);
    if (gif_ == nullptr) return ErrorOf(code);
    if (!FindFirstFrame()) return ErrorOf(gif_->Error);
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width < 1 || frame.Height < 1) {
      return absl::DataLossError("the GIF image has no pixels");
    }
    ReadPalette(frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap);
    header_ = {.width = std::max(gif_->SWidth, frame.Left + frame.Width),
               .height = std::max(gif_->SHeight, frame.Top + frame.Height),
               .kind = palette_.Kind()};
    return absl::OkStatus();
  }

 private:
  // It leaves the description of the frame empty if there is none.
  bool FindFirstFrame() {
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif_, &type) == GIF_OK) {
      if (type == TERMINATE_RECORD_TYPE) return true;
      if (type == IMAGE_DESC_RECORD_TYPE) {
        return DGifGetImageDesc(gif_) == GIF_OK;
      }
      int code = 0;
      GifByteType* block = nullptr;  // It starts with its length.
      if (DGifGetExtension(gif_, &code, &block) != GIF_OK) return false;
      GraphicsControlBlock control;
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
        background_ = std::max(control.TransparentColor, 0);
      }
      while (block != nullptr) {
        if (DGifGetExtensionNext(gif_, &block) != GIF_OK) return false;
      }
    }
    return false;
  }

  void ReadPalette(const ColorMapObject* map) {
    palette_.size = map != nullptr ? map->ColorCount : 256;
    for (int i = 0; i < palette_.size; ++i) {
      palette_.colours[i] =
          map == nullptr ? GreyPixel(i)
                         : RgbPixel(map->Colors[i].Red, map->Colors[i].Green,
                                    map->Colors[i].Blue);
    }
  }

  absl::Status Decode(const ImageRequest& request,
                      const PixelRows& rows) override {
    struct Pass {
      int first;
      int step;
    };
    static constexpr Pass kInterlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}};
    static constexpr Pass kPlain[] = {{0, 1}};
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width < header_.width || frame.Height < header_.height) {
      Fill(rows, palette_.Pixel(background_, request));
    }
    std::vector<GifPixelType> line(frame.Width);
    for (const Pass& pass : frame.Interlace ? std::span<const Pass>(kInterlaced)
                                            : std::span<const Pass>(kPlain)) {
      for (int y = pass.first; y < frame.Height; y += pass.step) {
        if (DGifGetLine(gif_, line.data(), frame.Width) != GIF_OK) {
          return ErrorOf(gif_->Error);
        }
        uint32_t* pixel = rows.row(frame.Top + y) + frame.Left;
        for (const GifPixelType index : line) {
          *pixel++ = palette_.Pixel(index, request);
        }
      }
    }
    return absl::OkStatus();
  }

  static int Supply(GifFileType* gif, GifByteType* out, int size) {
    auto& self = *static_cast<GifImage*>(gif->UserData);
    if (size > std::ssize(self.unread_)) {
      self.is_cut_off_ = true;
      return 0;
    }
    std::memcpy(out, self.unread_.data(), size);
    self.unread_.remove_prefix(size);
    return size;
  }

  absl::Status ErrorOf(int code) const {
    if (is_cut_off_) return absl::DataLossError("the GIF image is cut off");
    const char* const message = GifErrorString(code);
    return absl::Status(code == D_GIF_ERR_NOT_ENOUGH_MEM
                            ? absl::StatusCode::kResourceExhausted
                            : absl::StatusCode::kDataLoss,
                        Cat("cannot decode the GIF image: ",
                            message != nullptr ? message : "it is damaged"));
  }

  GifFileType* gif_ = nullptr;
  std::string_view unread_;
  bool is_cut_off_ = false;
  Palette palette_;
  // The index around a frame that does not fill the image. As in Pillow, it is
  // the transparent one, or else 0.
  uint8_t background_ = 0;
};

}  // namespace

absl::Status WithGif(std::string_view bytes, UseImage use) {
  GifImage image;
  STOKER_RETURN_IF_ERROR(image.Open(bytes));
  return use(image);
}

}  // namespace stoker::internal
