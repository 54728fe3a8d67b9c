// Images on their way from a codec to the resampler: four bytes a pixel, which
// are red, green, blue and one that is ignored.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_PIXELS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_PIXELS_H_

#include <cstddef>
#include <cstdint>
#include <memory>

namespace stoker::internal {

// JPEG's own limit. It also bounds the scratch memory for a long, thin image.
inline constexpr int kMaxImageSide = 65535;

// The resampler works on this many rows or columns at once, so it may read and
// write this many beyond the edge of an image.
inline constexpr int kPixelStrip = 16;

// The grey of values of up to 16 bits, with Pillow's coefficients.
inline uint32_t Luma(uint32_t red, uint32_t green, uint32_t blue) {
  return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16;
}

struct PixelRect {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;

  friend bool operator==(const PixelRect&, const PixelRect&) = default;
};

struct PixelRows {
  uint32_t* row(int64_t index) const { return first + index * stride; }

  uint32_t* first = nullptr;
  int64_t stride = 0;  // In pixels.
};

// Scratch memory that is kept from one image to the next.
class PixelBuffer {
 public:
  // Returns uninitialised rows, with a spare strip to the right and below.
  // Earlier rows become invalid. Throws std::bad_alloc.
  PixelRows Reserve(int width, int height) {
    // The stride is an odd number of cache lines, so that rows fall into
    // different cache sets.
    const int64_t stride = ((width / kPixelStrip + 1) | 1) * kPixelStrip;
    return {Reserve(stride * (height + kPixelStrip + 1)), stride};
  }

  uint32_t* Reserve(int64_t pixels) {
    const auto lines = static_cast<size_t>(pixels / kPixelStrip + 1);
    if (lines > capacity_) {
      Release();
      lines_ = std::make_unique_for_overwrite<Line[]>(lines + lines / 4);
      capacity_ = lines + lines / 4;
    }
    return reinterpret_cast<uint32_t*>(lines_.get());
  }

  // Frees a large buffer, so that a thread does not keep it after one huge
  // image.
  void ReleaseIfLarge() {
    constexpr size_t kMostKeptBytes = size_t{128} << 20;
    if (capacity_ * sizeof(Line) > kMostKeptBytes) Release();
  }

 private:
  struct alignas(64) Line {
    uint32_t pixels[kPixelStrip];
  };

  void Release() {
    lines_.reset();
    capacity_ = 0;
  }

  std::unique_ptr<Line[]> lines_;
  size_t capacity_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_PIXELS_H_
