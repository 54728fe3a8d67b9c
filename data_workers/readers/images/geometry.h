// Which part of an image is taken, and how each of the result's rows and
// columns is mixed from the stored ones.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_GEOMETRY_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_GEOMETRY_H_

#include <cstdint>
#include <vector>

#include "data_workers/readers/images/pixels.h"
#include "stoker/images.h"
#include "stoker/random.h"

namespace stoker::internal {

// One axis of the upright image. `length` pixels from `begin` on are scaled to
// `scaled`, of which the result is `size` from `offset` on.
struct AxisView {
  int begin = 0;
  int length = 0;
  int64_t scaled = 0;
  int64_t offset = 0;
  int64_t size = 0;
  bool flipped = false;
};

struct ImageView {
  AxisView x;
  AxisView y;
};

// torchvision's RandomResizedCrop.get_params.
PixelRect RandomCrop(const ImageOptions& options, int width, int height,
                     Rng& rng);

// For an upright image of that size. The result's size takes no randomness.
ImageView ChooseView(const ImageOptions& options, int width, int height,
                     Rng& rng);

// How that axis lies in the file.
struct StoredAxis {
  int length = 0;
  bool mirrored = false;
  int reduction = 1;  // It is decoded at 1/reduction scale.
};

// Weights are multiples of 2^-14, and those of one output sum to exactly 1.
inline constexpr int kTapBits = 14;

// The filter along one axis, placed and widened as in Pillow.
struct FilterTaps {
  struct Output {
    int32_t first = 0;    // Its first input, counted from `begin`.
    int32_t count = 0;    // At least 1.
    int32_t weights = 0;  // Where its own start; even, and padded with a zero.
  };

  // Keeps its memory from call to call.
  void Compute(const AxisView& view, const StoredAxis& stored,
               ImageFilter filter);

  // The decoded pixels that any output needs.
  int begin = 0;
  int length = 0;
  bool is_copy = false;  // Output i is input i.
  std::vector<Output> outputs;
  std::vector<int16_t> weights;
};

// Whether the result is CHW.
inline bool IsPlanar(const ImageOptions& options) {
  return options.layout.has_value() ? *options.layout == ImageLayout::kChw
                                    : options.normalize.has_value();
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_GEOMETRY_H_
