// TIFF, through libtiff. A file of several pages gives its first.

#include <tiffio.h>

#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <memory>
#include <string_view>

#include "data_workers/readers/images/codecs/exact_pixels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// libtiff's handle for a file in memory, which keeps the first error.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes) : bytes_(bytes) {
    TIFFOpenOptions* const options = TIFFOpenOptionsAlloc();
    if (options == nullptr) return;
    TIFFOpenOptionsSetErrorHandlerExtR(options, NoteError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options, NoteWarning, this);
    tiff_ = TIFFClientOpenExt(
        "", "rm", this, Supply,
        [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, Seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return Of(self).bytes_.size(); },
        nullptr, nullptr, options);
    TIFFOpenOptionsFree(options);
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() {
    if (tiff_ != nullptr) TIFFClose(tiff_);
  }

  TIFF* get() const { return tiff_; }

  template <typename T>
  T Tag(uint32_t tag, T value = 0) const {
    TIFFGetFieldDefaulted(tiff_, tag, &value);
    return value;
  }

  // Forgets complaints about tags that libtiff could do without. From now on a
  // warning is an error, since that is how several codecs report damage.
  void BeginPixels() {
    message_[0] = '\0';
    reads_pixels_ = true;
  }

  // `succeeded` is what the last call of libtiff said.
  absl::Status Check(bool succeeded) const {
    if (is_cut_off_) return absl::DataLossError("the TIFF image is cut off");
    if (succeeded && (!reads_pixels_ || message_[0] == '\0')) {
      return absl::OkStatus();
    }
    std::string_view message = message_[0] != '\0' ? message_ : "it is damaged";
    if (message.starts_with(": ")) message.remove_prefix(2);
    // libtiff has no codes for its errors.
    return absl::Status(message.starts_with("No space for")
                            ? absl::StatusCode::kResourceExhausted
                            : absl::StatusCode::kDataLoss,
                        Cat("cannot decode the TIFF image: ", message));
  }

 private:
  static TiffFile& Of(thandle_t self) { return *static_cast<TiffFile*>(self); }

  static tmsize_t Supply(thandle_t handle, void* out, tmsize_t size) {
    TiffFile& self = Of(handle);
    const std::string_view part = self.bytes_.substr(
        std::min<toff_t>(self.offset_, self.bytes_.size()), size);
    if (std::ssize(part) < size) self.is_cut_off_ = true;
    std::memcpy(out, part.data(), part.size());
    self.offset_ += part.size();
    return std::ssize(part);
  }

  static toff_t Seek(thandle_t handle, toff_t offset, int whence) {
    TiffFile& self = Of(handle);
    if (whence == SEEK_CUR) offset += self.offset_;
    if (whence == SEEK_END) offset += self.bytes_.size();
    return self.offset_ = offset;
  }

  [[gnu::format(printf, 4, 0)]] static int NoteError(TIFF* /*tiff*/,
                                                     void* handle,
                                                     const char* /*module*/,
                                                     const char* format,
                                                     va_list arguments) {
    TiffFile& self = Of(handle);
    // An error about the tags may be harmless, so a later one replaces it.
    if (self.message_[0] == '\0' || !self.reads_pixels_) {
      std::vsnprintf(self.message_, sizeof(self.message_), format, arguments);
    }
    return 1;
  }

  [[gnu::format(printf, 4, 0)]] static int NoteWarning(TIFF* tiff, void* handle,
                                                       const char* module,
                                                       const char* format,
                                                       va_list arguments) {
    // These are about the ways of old writers, and not about damage.
    constexpr const char* kHarmless[] = {"Old-style LZW", "old-style JPEG",
                                         "exceeds expected dimensions",
                                         "progressive mode", "Subsampling"};
    const auto is_in_format = [format](const char* words) {
      return std::strstr(format, words) != nullptr;
    };
    if (!Of(handle).reads_pixels_ ||
        std::ranges::any_of(kHarmless, is_in_format)) {
      return 1;
    }
    return NoteError(tiff, handle, module, format, arguments);
  }

  const std::string_view bytes_;
  toff_t offset_ = 0;
  bool is_cut_off_ = false;
  bool reads_pixels_ = false;
  char message_[200] = {};
  TIFF* tiff_ = nullptr;
};

// libtiff's own conversion to RGB narrows to 8 bits, hides a palette's indexes
// and multiplies by alpha. So this takes the samples as they are stored, except
// for YCbCr.
class TiffImage final : public WholeImage {
 public:
  explicit TiffImage(std::string_view bytes) : file_(bytes) {}

  absl::Status Open() {
    STOKER_RETURN_IF_ERROR(file_.Check(file_.get() != nullptr));
    bits_ = file_.Tag<uint16_t>(TIFFTAG_BITSPERSAMPLE);
    samples_ = file_.Tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    space_ = file_.Tag<uint16_t>(
        TIFFTAG_PHOTOMETRIC,
        samples_ < 3 ? PHOTOMETRIC_MINISWHITE : PHOTOMETRIC_RGB);
    if (space_ == PHOTOMETRIC_YCBCR && samples_ == 1) {
      space_ = PHOTOMETRIC_MINISBLACK;
    }
    STOKER_RETURN_IF_ERROR(CheckSamples());
    header_ = {.width = Side(TIFFTAG_IMAGEWIDTH),
               .height = Side(TIFFTAG_IMAGELENGTH),
               .orientation = file_.Tag<uint16_t>(TIFFTAG_ORIENTATION),
               .kind = Colours() == 1 ? ImageKind::kGrey : ImageKind::kColour,
               .has_16_bits = bits_ == 16};
    if (space_ == PHOTOMETRIC_PALETTE) STOKER_RETURN_IF_ERROR(ReadPalette());
    const auto compression = file_.Tag<uint16_t>(TIFFTAG_COMPRESSION);
    if (compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG ||
        space_ == PHOTOMETRIC_YCBCR) {
      header_.kind = ImageKind::kLossy;
    }
    if (compression == COMPRESSION_JPEG && space_ == PHOTOMETRIC_YCBCR &&
        !HasPlanes()) {
      TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
      space_ = PHOTOMETRIC_RGB;
    }
    return FindBlockSize();
  }

 private:
  int Side(uint32_t tag) const {
    return static_cast<int>(std::min<uint32_t>(
        file_.Tag<uint32_t>(tag), std::numeric_limits<int>::max()));
  }

  bool HasPlanes() const {
    return file_.Tag<uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  }

  // The samples of a pixel without its alpha, or 0 in another colour space.
  int Colours() const {
    switch (space_) {
      case PHOTOMETRIC_MINISWHITE:
      case PHOTOMETRIC_MINISBLACK:
      case PHOTOMETRIC_PALETTE:
        return 1;
      case PHOTOMETRIC_RGB:
      case PHOTOMETRIC_YCBCR:
        return 3;
      case PHOTOMETRIC_SEPARATED:
        return 4;
      default:
        return 0;
    }
  }

  absl::Status CheckSamples() const {
    const auto refuse = [](const auto&... what) {
      return InvalidArgument("the TIFF image has ", what...,
                             ", which cannot be decoded");
    };
    if (Colours() == 0) {
      return refuse("a colour space such as Lab or a camera's raw data (",
                    "photometric interpretation ", space_, ")");
    }
    if (samples_ < Colours() || samples_ > Colours() + 1) {
      return refuse(samples_, " bands");
    }
    const auto format = file_.Tag<uint16_t>(TIFFTAG_SAMPLEFORMAT);
    if (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) {
      return refuse(format == SAMPLEFORMAT_INT ? "signed" : "floating-point",
                    " values");
    }
    const bool is_packed = bits_ == 1 || bits_ == 2 || bits_ == 4;
    const bool may_be_deep =
        space_ != PHOTOMETRIC_PALETTE && space_ != PHOTOMETRIC_YCBCR;
    if (bits_ == 8 || (is_packed && samples_ == 1) ||
        (bits_ == 16 && may_be_deep)) {
      return absl::OkStatus();
    }
    return refuse("values of ", bits_, " bits");
  }

  absl::Status ReadPalette() {
    uint16_t* red = nullptr;
    uint16_t* green = nullptr;
    uint16_t* blue = nullptr;
    STOKER_RETURN_IF_ERROR(file_.Check(
        TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0));
    palette_.size = 1 << bits_;
    for (int i = 0; i < palette_.size; ++i) {
      palette_.colours[i] = RgbPixel(red[i] >> 8, green[i] >> 8, blue[i] >> 8);
    }
    header_.kind = ImageKind::kPalette;
    return absl::OkStatus();
  }

  // A block is a tile or a strip.
  absl::Status FindBlockSize() {
    const bool is_tiled = TIFFIsTiled(file_.get()) != 0;
    block_width_ = is_tiled ? Side(TIFFTAG_TILEWIDTH) : header_.width;
    block_height_ = is_tiled
                        ? Side(TIFFTAG_TILELENGTH)
                        : std::min(Side(TIFFTAG_ROWSPERSTRIP), header_.height);
    STOKER_RETURN_IF_ERROR(file_.Check(
        std::min({block_width_, block_height_, int64_t{header_.width},
                  int64_t{header_.height}}) > 0));
    // Tiles may overhang the image, but must not get around max_pixels.
    constexpr int64_t kMostOverhang = 2048;
    if (block_width_ <= header_.width + kMostOverhang &&
        block_height_ <= header_.height + kMostOverhang) {
      return absl::OkStatus();
    }
    return InvalidArgument("the TIFF image's tiles have ", block_width_, " x ",
                           block_height_,
                           " pixels, which is far more than the image");
  }

  absl::Status Decode(const ImageRequest& request,
                      const PixelRows& rows) override {
    file_.BeginPixels();
    if (space_ == PHOTOMETRIC_YCBCR) return DecodeYCbCr(rows);
    return header_.has_16_bits ? DecodeSamples<uint16_t>(request, rows)
                               : DecodeSamples<uint8_t>(request, rows);
  }

  absl::Status DecodeYCbCr(const PixelRows& rows) const {
    const int64_t width = header_.width;
    const auto pixels =
        std::make_unique_for_overwrite<uint32_t[]>(width * header_.height);
    // Asking for the file's own orientation leaves the pixels as they lie.
    STOKER_RETURN_IF_ERROR(file_.Check(
        TIFFReadRGBAImageOriented(file_.get(), header_.width, header_.height,
                                  pixels.get(), header_.orientation,
                                  /*stop=*/1) != 0));
    for (int y = 0; y < header_.height; ++y) {
      std::copy_n(&pixels[y * width], width, rows.row(y));
    }
    return absl::OkStatus();
  }

  // Puts each pixel's first four samples in its place, and then converts them.
  template <typename Value>
  absl::Status DecodeSamples(const ImageRequest& request,
                             const PixelRows& rows) const {
    const int planes = HasPlanes() ? samples_ : 1;
    const int64_t row_bytes =
        (block_width_ * samples_ / planes * bits_ + 7) / 8;
    const auto block =
        std::make_unique_for_overwrite<uint8_t[]>(row_bytes * block_height_);
    uint32_t number = 0;
    for (int plane = 0; plane < std::min(planes, 4); ++plane) {
      for (int64_t top = 0; top < header_.height; top += block_height_) {
        const int64_t height = std::min(block_height_, header_.height - top);
        for (int64_t left = 0; left < header_.width; left += block_width_) {
          STOKER_RETURN_IF_ERROR(
              ReadBlock(number++, block.get(), row_bytes, height));
          for (int64_t y = 0; y < height; ++y) {
            Spread(
                &block[y * row_bytes], samples_ / planes,
                std::min(block_width_, header_.width - left),
                reinterpret_cast<Value*>(rows.row(top + y)) + 4 * left + plane);
          }
        }
      }
    }
    for (int y = 0; y < header_.height; ++y) {
      ConvertRow(request, reinterpret_cast<Value*>(rows.row(y)));
    }
    return absl::OkStatus();
  }

  absl::Status ReadBlock(uint32_t number, uint8_t* out, int64_t row_bytes,
                         int64_t height) const {
    TIFF* const tiff = file_.get();
    const int64_t room = row_bytes * block_height_;
    const tmsize_t bytes = TIFFIsTiled(tiff) != 0
                               ? TIFFReadEncodedTile(tiff, number, out, room)
                               : TIFFReadEncodedStrip(tiff, number, out, room);
    return file_.Check(bytes >= row_bytes * height);
  }

  // Copies pixels of `samples` values to places that have room for four.
  template <typename Value>
  void Spread(const uint8_t* from, int samples, int64_t pixels,
              Value* to) const {
    if (bits_ < 8) {
      for (int64_t x = 0; x < pixels; ++x) {
        to[4 * x] = PackedValue(from, x, bits_);
      }
      return;
    }
    const auto* const values = reinterpret_cast<const Value*>(from);
    for (int sample = 0; sample < std::min(samples, 4); ++sample) {
      for (int64_t x = 0; x < pixels; ++x) {
        to[4 * x + sample] = values[x * samples + sample];
      }
    }
  }

  bool IsMultipliedByAlpha() const {
    uint16_t count = 0;
    uint16_t* kinds = nullptr;
    TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    return samples_ > Colours() && count > 0 &&
           kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  }

  template <typename Value>
  void ConvertRow(const ImageRequest& request, Value* pixel) const {
    constexpr uint32_t kMost = std::numeric_limits<Value>::max();
    const int colours = Colours();
    const bool divides = IsMultipliedByAlpha();
    if (colours == 3 && !divides) return;
    const uint32_t white = (1 << bits_) - 1;
    const uint32_t scale = request.ids && bits_ == 1 ? 1 : kMost / white;
    const bool inverts = space_ == PHOTOMETRIC_MINISWHITE &&
                         !(bits_ == 16 && request.depth == 16);
    for (int x = 0; x < header_.width; ++x, pixel += 4) {
      if (space_ == PHOTOMETRIC_PALETTE) {
        const uint32_t colour = palette_.Pixel(pixel[0], request);
        std::memcpy(pixel, &colour, sizeof(colour));
        continue;
      }
      for (int i = 0; i < std::min(colours, 3); ++i) {
        if (colours == 4) {  // They are inks: cyan, magenta, yellow and black.
          pixel[i] =
              ((kMost - pixel[i]) * (kMost - pixel[3]) + kMost / 2) / kMost;
        } else if (divides) {
          const uint32_t alpha = pixel[colours];
          pixel[i] = alpha == 0 ? 0 : std::min(kMost, pixel[i] * kMost / alpha);
        }
      }
      if (colours > 1) continue;
      pixel[0] = pixel[1] = pixel[2] =
          (inverts ? white - pixel[0] : pixel[0]) * scale;
    }
  }

  TiffFile file_;
  int bits_ = 0;     // Of one sample.
  int samples_ = 0;  // Of one pixel.
  uint16_t space_ = 0;
  int64_t block_width_ = 0;
  int64_t block_height_ = 0;
  Palette palette_;
};

}  // namespace

absl::Status WithTiff(std::string_view bytes, UseImage use) {
  TiffImage image(bytes);
  STOKER_RETURN_IF_ERROR(image.Open());
  return use(image);
}

}  // namespace stoker::internal
