// WebP, through libwebp. An animation gives its first frame.

#include <webp/decode.h>
#include <webp/demux.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "data_workers/readers/images/codecs/exact_pixels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

absl::Status WebpError(VP8StatusCode code) {
  if (code == VP8_STATUS_OUT_OF_MEMORY) {
    return absl::ResourceExhaustedError("no memory to decode the WebP image");
  }
  return absl::DataLossError("cannot decode the WebP image: it is damaged");
}

class WebpImage final : public WholeImage {
 public:
  absl::Status Open(std::string_view bytes) {
    constexpr int kLosslessFormat = 2;
    const WebPData data = {reinterpret_cast<const uint8_t*>(bytes.data()),
                           bytes.size()};
    // The file's size, but for these first 8 bytes, follows "RIFF".
    if (LittleEndianAt(bytes, 4, 4) > bytes.size() - 8) {
      return absl::DataLossError("the WebP image is cut off");
    }
    chunks_.reset(WebPDemux(&data));
    if (chunks_ == nullptr ||
        WebPDemuxGetFrame(chunks_.get(), 1, &frame_) == 0) {
      return WebpError(VP8_STATUS_BITSTREAM_ERROR);
    }
    WebPBitstreamFeatures features;
    const VP8StatusCode code =
        WebPGetFeatures(frame_.fragment.bytes, frame_.fragment.size, &features);
    if (code != VP8_STATUS_OK) return WebpError(code);
    header_ = {.width = Feature(WEBP_FF_CANVAS_WIDTH),
               .height = Feature(WEBP_FF_CANVAS_HEIGHT),
               .orientation = Orientation(),
               .kind = features.format == kLosslessFormat ? ImageKind::kColour
                                                          : ImageKind::kLossy};
    return absl::OkStatus();
  }

 private:
  int Feature(WebPFormatFeature feature) const {
    return static_cast<int>(WebPDemuxGetI(chunks_.get(), feature));
  }

  int Orientation() const {
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(chunks_.get(), "EXIF", 1, &exif) == 0) return 1;
    return ExifOrientation(
        {reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
  }

  // WebPDemux has checked that the frame lies within the canvas.
  absl::Status Decode(const ImageRequest& /*request*/,
                      const PixelRows& rows) override {
    if (frame_.width < header_.width || frame_.height < header_.height) {
      Fill(rows, 0);
    }
    WebPDecoderConfig config;
    if (WebPInitDecoderConfig(&config) == 0) {
      return absl::InternalError("libwebp does not match its header");
    }
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = {
        .rgba = reinterpret_cast<uint8_t*>(rows.row(frame_.y_offset) +
                                           frame_.x_offset),
        .stride = static_cast<int>(4 * rows.stride),
        .size = static_cast<size_t>(4 * rows.stride * frame_.height)};
    const VP8StatusCode code =
        WebPDecode(frame_.fragment.bytes, frame_.fragment.size, &config);
    return code == VP8_STATUS_OK ? absl::OkStatus() : WebpError(code);
  }

  std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks_{nullptr,
                                                               WebPDemuxDelete};
  WebPIterator frame_ = {};
};

}  // namespace

absl::Status WithWebp(std::string_view bytes, UseImage use) {
  WebpImage image;
  STOKER_RETURN_IF_ERROR(image.Open(bytes));
  return use(image);
}

}  // namespace stoker::internal
