// Which part of an image is taken, and how each of the result's rows and
// columns is mixed from the stored ones.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_GEOMETRY_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_GEOMETRY_H_

#include <cstdint>
#include <vector>

#include "data_workers/readers/images/codecs/pixels.h"
#include "stoker/images.h"
#include "stoker/random.h"

namespace stoker::internal {

// The crop and resize along one axis of the upright image. The `length` pixels
// that start at `begin` are scaled to `scaled` pixels. Of those, the result is
// the `size` pixels that start at `offset`.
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

// Chooses a crop as torchvision's RandomResizedCrop.get_params does.
PixelRect RandomCrop(const ImageOptions& options, int width, int height,
                     Rng& rng);

// Chooses the crop, scale and flip for an upright image of the given size. The
// size of the result does not depend on `rng`.
ImageView ChooseView(const ImageOptions& options, int width, int height,
                     Rng& rng);

// How an axis of the upright image is stored in the file.
struct StoredAxis {
  int length = 0;
  bool mirrored = false;
  int reduction = 1;  // It is decoded at 1/reduction scale.
  bool is_16_bit_grey = false;
};

// Weights are multiples of 2^-14, and those of one output sum to exactly 1.
inline constexpr int kTapBits = 14;

// The resampling filter along one axis: the inputs and weights of each output
// pixel. It is placed and widened as in Pillow.
struct FilterTaps {
  struct Output {
    int32_t first = 0;  // The first input pixel, counted from `begin`.
    int32_t count = 0;  // The number of input pixels, at least 1.
    // The index of the first weight in FilterTaps::weights. It is even, since
    // an odd count is padded with a zero.
    int32_t weights = 0;
  };

  // Fills in the fields below, reusing their memory from earlier calls.
  // `exact_weights` are valid only with `is_exact`.
  void Compute(const AxisView& view, const StoredAxis& stored,
               ImageFilter filter, bool is_exact = false);

  // The range of decoded pixels that the outputs need.
  int begin = 0;
  int length = 0;
  bool is_copy = false;  // Output i is input i.
  std::vector<Output> outputs;
  std::vector<int16_t> weights;
  std::vector<double> exact_weights;  // The same, before they are rounded.
};

// Whether the result is CHW.
inline bool IsPlanar(const ImageOptions& options) {
  return options.layout.has_value() ? *options.layout == ImageLayout::kChw
                                    : options.normalize.has_value();
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_GEOMETRY_H_
