// What the codecs that can hold masks and 16 bits have in common.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_EXACT_PIXELS_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_EXACT_PIXELS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include <absl/status/status.h>

#include "data_workers/readers/images/codecs/codec.h"

namespace stoker::internal {

inline uint32_t RgbPixel(uint32_t red, uint32_t green, uint32_t blue) {
  return red | green << 8 | blue << 16;
}

inline uint32_t GreyPixel(uint32_t value) { return value * 0x010101; }

// Value `index` of a row whose values have 1, 2, 4 or 8 bits, of which the
// first lies in the highest.
inline uint8_t PackedValue(const uint8_t* row, int64_t index, int bits) {
  const int64_t bit = index * bits;
  return row[bit / 8] >> (8 - bits - bit % 8) & ((1 << bits) - 1);
}

struct Palette {
  // A file without a mode for grey stores it as a palette: black and white, or
  // one in which each index is its own grey.
  ImageKind Kind() const;
  uint32_t Pixel(uint8_t index, const ImageRequest& request) const {
    return request.ids ? GreyPixel(index) : colours[index];
  }

  int size = 0;
  std::array<uint32_t, 256> colours = {};  // Those beyond `size` are black.
};

// Tells an image that uses too little of its 16 bits to show in the upper 8.
class DimImageCheck {
 public:
  // Each pixel is four little-endian values, of which the last does not count.
  void AddRow(const uint8_t* bytes, size_t pixels);
  absl::Status status() const;

 private:
  int64_t dim_ = 0;
  int64_t bright_ = 0;
};

// Takes the rows of the requested region, narrows 16 bits to 8 unless they are
// wanted, and refuses colours where ids are wanted.
absl::Status FinishExactRows(const ImageHeader& header,
                             const ImageRequest& request,
                             const PixelRows& rows);

// An image that is decoded whole, whatever region is requested.
class WholeImage : public OpenImage {
 public:
  absl::Status Read(const ImageRequest& request, PixelBuffer& buffer,
                    TakeRows take) final;

 protected:
  // Writes every pixel. One of 16 bits takes two words.
  virtual absl::Status Decode(const ImageRequest& request,
                              const PixelRows& rows) = 0;

  void Fill(const PixelRows& rows, uint32_t pixel) const;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_CODECS_EXACT_PIXELS_H_
