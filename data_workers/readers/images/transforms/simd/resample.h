// The two passes of a resize, in fixed point, with vector code chosen at run
// time. As in Pillow, columns are mixed first, and each pass rounds to 8 bits.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_SIMD_RESAMPLE_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_SIMD_RESAMPLE_H_

#include <array>
#include <cstdint>

#include "data_workers/readers/images/codecs/pixels.h"
#include "data_workers/readers/images/transforms/geometry.h"

namespace stoker::internal::resample {

// The horizontal pass, which mixes the columns of `height` rows. If
// `transposed`, the rows of `in` are the image's columns. `in` and `out` must
// come from PixelBuffers, whose spare strips it uses.
void Columns(const PixelRows& in, bool transposed, int height,
             const FilterTaps& taps, PixelBuffer& scratch,
             const PixelRows& out);

// Where the result goes: to `bytes`, or as (value - center) * scale to
// `floats`. That form cannot become a fused multiply-add, so all processors
// round it alike.
struct PixelSink {
  uint8_t* bytes = nullptr;
  float* floats = nullptr;
  bool planar = false;
  std::array<float, 3> center = {};
  std::array<float, 3> scale = {};
};

// The vertical pass, which mixes rows of `width` pixels. It writes nothing
// beyond the result, so `out` needs no spare room.
void Rows(const PixelRows& in, int width, const FilterTaps& taps,
          const PixelSink& out);

}  // namespace stoker::internal::resample

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_SIMD_RESAMPLE_H_
