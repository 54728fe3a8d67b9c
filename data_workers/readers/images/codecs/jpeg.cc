// JPEG, through libjpeg-turbo, or more slowly through another libjpeg.

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string_view>

// clang-format off
#include <jpeglib.h>  // After <cstdio>, which it needs.
#include <jerror.h>
// clang-format on

// From version 1.5 on, libjpeg-turbo can crop columns and skip rows.
#if defined(LIBJPEG_TURBO_VERSION_NUMBER) && \
    LIBJPEG_TURBO_VERSION_NUMBER >= 1005000
#define STOKER_HAS_JPEG_TURBO
#endif

#include "data_workers/readers/images/codecs/codec.h"
#include "data_workers/readers/images/codecs/jpeg_audit.h"
#include "data_workers/readers/images/codecs/jpeg_shortcut.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Each scan of a progressive file is a pass over the image. Encoders write
// about ten.
constexpr int kMaxJpegScans = 500;

// Converts in place. The CMYK values are stored inverted, as Adobe's programs
// write them.
void CmykToRgb(uint32_t* pixels, int64_t count) {
  auto* bytes = reinterpret_cast<uint8_t*>(pixels);
  for (int64_t i = 0; i < 4 * count; i += 4) {
    for (int channel = 0; channel < 3; ++channel) {
      bytes[i + channel] = (bytes[i + channel] * bytes[i + 3] + 127) / 255;
    }
  }
}

// Widens pixels from three bytes to four, in place.
void WidenRgb(uint32_t* pixels, int64_t count) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(pixels);
  for (int64_t i = count - 1; i >= 0; --i) {
    pixels[i] = bytes[3 * i] | bytes[3 * i + 1] << 8 | bytes[3 * i + 2] << 16;
  }
}

#ifdef STOKER_HAS_JPEG_TURBO

constexpr J_COLOR_SPACE kJpegColours = JCS_EXT_RGBX;

// Limits decoding to the region's columns, and returns the first column that
// will be decoded. Chroma is interpolated from neighbours, so a margin is
// needed to get the same pixels as from a whole decode.
JDIMENSION CropJpegColumns(jpeg_decompress_struct& info,
                           const PixelRect& region) {
  constexpr int kMargin = 2;
  constexpr int kLeastWidth = 16;
  const auto whole = static_cast<int>(info.output_width);
  const int right = std::min(
      whole, std::max(region.left + region.width + kMargin, kLeastWidth));
  JDIMENSION left =
      std::max(0, std::min(region.left - kMargin, right - kLeastWidth));
  JDIMENSION width = right - left;
  jpeg_crop_scanline(&info, &left, &width);
  return left;
}

void SkipJpegRows(jpeg_decompress_struct& info, int count,
                  const PixelRows& /*room*/) {
  jpeg_skip_scanlines(&info, count);
}

#else

constexpr J_COLOR_SPACE kJpegColours = JCS_RGB;

JDIMENSION CropJpegColumns(jpeg_decompress_struct& /*info*/,
                           const PixelRect& /*region*/) {
  return 0;
}

void SkipJpegRows(jpeg_decompress_struct& info, int count,
                  const PixelRows& room) {
  auto* row = reinterpret_cast<JSAMPROW>(room.first);
  for (int y = 0; y < count; ++y) jpeg_read_scanlines(&info, &row, 1);
}

#endif

// Each image gets a new decompressor, since libjpeg would otherwise use one
// image's tables for a later image that lacks its own.
class JpegImage final : public OpenImage {
 public:
  JpegImage() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = CountScans;
  }
  JpegImage(const JpegImage&) = delete;
  JpegImage& operator=(const JpegImage&) = delete;
  ~JpegImage() override { jpeg_destroy_decompress(&info_); }

  absl::Status Open(std::string_view bytes) {
    if (const absl::Status status =
            Guard([&] { jpeg_create_decompress(&info_); });
        !status.ok()) {
      // This is no fault of the image. The library may be of another version
      // than its header, for example.
      return absl::IsDataLoss(status) ? absl::InternalError(status.message())
                                      : status;
    }
    STOKER_RETURN_IF_ERROR(Guard([&] {
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const uint8_t*>(bytes.data()),
                   bytes.size());
      jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    }));
    bytes_ = bytes;
    scans_ = bytes.substr(bytes.size() - info_.src->bytes_in_buffer);
    header_ = {.width = static_cast<int>(info_.image_width),
               .height = static_cast<int>(info_.image_height),
               .orientation = FindOrientation(),
               .max_reduction = 8,
               .kind = ImageKind::kLossy};
    return absl::OkStatus();
  }

  absl::Status Read(const ImageRequest& request, PixelBuffer& buffer,
                    TakeRows take) override {
    // Look for the end-of-image marker first. A crop may stop before the
    // missing data, and a truncated file must fail whichever crop is chosen.
    if (scans_.rfind("\xff\xd9") == std::string_view::npos) return CutOff();
    std::optional<JpegShortcut> shortcut;
    absl::Status status = Decode(request, buffer, take, &shortcut);
    if (status.ok() || !shortcut || !shortcut->is_in_use()) return status;
    // The shortcut may have given up, so let libjpeg alone decode the image.
    JpegImage again;
    STOKER_RETURN_IF_ERROR(again.Open(bytes_));
    return again.Decode(request, buffer, take, nullptr);
  }

 private:
  absl::Status Decode(const ImageRequest& request, PixelBuffer& buffer,
                      TakeRows take, std::optional<JpegShortcut>* shortcut) {
    const PixelRect& region = request.region;
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : kJpegColours;
    info_.scale_num = 1;
    info_.scale_denom = request.reduction;

    JDIMENSION left = 0;
    STOKER_RETURN_IF_ERROR(Guard([&] {
      jpeg_start_decompress(&info_);
      left = CropJpegColumns(info_, region);
    }));
    if (shortcut != nullptr) shortcut->emplace(info_, left);
    const auto width = static_cast<int>(info_.output_width);
    const int step = request.in_strips ? kPixelStrip : region.height;
    const PixelRows rows = buffer.Reserve(width, step);
    if (region.top > 0) {
      STOKER_RETURN_IF_ERROR(
          Guard([&] { SkipJpegRows(info_, region.top, rows); }));
    }
    for (int top = 0; top < region.height; top += step) {
      const int count = std::min(step, region.height - top);
      STOKER_RETURN_IF_ERROR(Guard([&] { ReadRows(count, rows); }));
      for (int y = 0; y < count; ++y) {
        if (is_cmyk) CmykToRgb(rows.row(y), width);
        if (info_.output_components == 3) WidenRgb(rows.row(y), width);
      }
      take({rows.first + (region.left - left), rows.stride}, top, count);
    }
    if (unused_bytes_ == 0) return absl::OkStatus();
    JpegImage again;
    STOKER_RETURN_IF_ERROR(again.Open(bytes_));
    STOKER_ASSIGN_OR_RETURN(const bool is_whole, again.Audit());
    if (is_whole) return absl::OkStatus();
    return absl::DataLossError(
        Cat("the JPEG image is damaged: its pixels end too early, with ",
            unused_bytes_, " extraneous bytes before the end mark"));
  }

  // Whether all scans pass a JpegAudit. Call it in place of Decode.
  absl::StatusOr<bool> Audit() {
    info_.buffered_image = TRUE;
    STOKER_RETURN_IF_ERROR(Guard([&] { jpeg_start_decompress(&info_); }));
    JpegAudit audit;
    for (int reached = JPEG_REACHED_SOS; reached != JPEG_REACHED_EOI;) {
      if (reached == JPEG_REACHED_SOS && !audit.AddScan(info_)) return false;
      STOKER_RETURN_IF_ERROR(
          Guard([&] { reached = jpeg_consume_input(&info_); }));
    }
    return audit.IsComplete(info_);
  }

  static absl::Status CutOff() {
    return absl::DataLossError("the JPEG image is cut off");
  }

  static JpegImage& Self(j_common_ptr info) {
    return *static_cast<JpegImage*>(info->client_data);
  }

  [[noreturn]] static void Fail(j_common_ptr info) {
    std::longjmp(Self(info).on_error_, 1);
  }

  // For most damage, libjpeg only warns and fills in grey. Here such a warning
  // is an error, but bytes before the end mark are left to an audit.
  static void Warn(j_common_ptr info, int level) {
    JpegImage& self = Self(info);
    if (level >= 0 || self.WarningIsHarmless()) return;
    const jpeg_error_mgr& errors = self.errors_;
    if (errors.msg_code != JWRN_EXTRANEOUS_DATA ||
        errors.msg_parm.i[1] != JPEG_EOI) {
      Fail(info);
    }
    self.unused_bytes_ = errors.msg_parm.i[0];
  }

  static void CountScans(j_common_ptr info) {
    if (Self(info).HasTooManyScans()) Fail(info);
  }

  bool HasTooManyScans() const {
    return info_.input_scan_number > kMaxJpegScans;
  }

  bool WarningIsHarmless() const {
    switch (errors_.msg_code) {
      case JWRN_ADOBE_XFORM:
      case JWRN_JFIF_MAJOR:
      // Some phones leave the scan's parameters unset.
      case JWRN_NOT_SEQUENTIAL:
        return true;
      case JWRN_EXTRANEOUS_DATA:
        return scans_.empty() || SkippedOnlyPadding();
      default:
        return false;
    }
  }

  // Cameras pad a scan with zeros or a few stray bytes. Anything more may mean
  // that the decoder lost its place and finished early.
  bool SkippedOnlyPadding() const {
    const uint8_t* end = info_.src->next_input_byte;
    const int64_t padding =
        std::clamp<int64_t>(errors_.msg_parm.i[0] - kStrayJpegBytes, 0,
                            scans_.size() - info_.src->bytes_in_buffer);
    return std::count(end - padding, end, 0) == padding;
  }

  // Runs libjpeg's calls. An error jumps out of them, so they must hold nothing
  // that has a destructor.
  template <typename Calls>
  absl::Status Guard(const Calls& calls) {
    if (setjmp(on_error_) != 0) return LastError();
    calls();
    return absl::OkStatus();
  }

  absl::Status LastError() {
    if (HasTooManyScans()) {
      return InvalidArgument("the JPEG image has more than ", kMaxJpegScans,
                             " scans");
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) return CutOff();
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message);
    return absl::Status(errors_.msg_code == JERR_OUT_OF_MEMORY
                            ? absl::StatusCode::kResourceExhausted
                            : absl::StatusCode::kDataLoss,
                        Cat("cannot decode the JPEG image: ", message));
  }

  int FindOrientation() const {
    for (auto* at = info_.marker_list; at != nullptr; at = at->next) {
      const std::string_view data(reinterpret_cast<const char*>(at->data),
                                  at->data_length);
      if (data.starts_with("Exif")) return ExifOrientation(data);
    }
    return 1;
  }

  void ReadRows(int height, const PixelRows& rows) {
    for (int y = 0; y < height;) {
      JSAMPROW starts[kPixelStrip];
      const int count = std::min(kPixelStrip, height - y);
      for (int i = 0; i < count; ++i) {
        starts[i] = reinterpret_cast<JSAMPROW>(rows.row(y + i));
      }
      y += static_cast<int>(jpeg_read_scanlines(&info_, starts, count));
    }
    if (info_.output_scanline == info_.output_height) {
      jpeg_finish_decompress(&info_);
    }
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf on_error_ = {};
  std::string_view bytes_;
  // The bytes after the header. Empty until the header is read.
  std::string_view scans_;
  int unused_bytes_ = 0;  // Before the end mark, unless they are padding.
};

}  // namespace

absl::Status WithJpeg(std::string_view bytes, UseImage use) {
  JpegImage image;
  STOKER_RETURN_IF_ERROR(image.Open(bytes));
  return use(image);
}

}  // namespace stoker::internal
