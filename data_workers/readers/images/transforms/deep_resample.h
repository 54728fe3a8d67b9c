// The resize that keeps 16 bits. As in Pillow, columns are mixed first, and
// each pass rounds to whole values.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_DEEP_RESAMPLE_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_DEEP_RESAMPLE_H_

#include "data_workers/readers/images/codecs/codec.h"
#include "data_workers/readers/images/codecs/pixels.h"
#include "data_workers/readers/images/transforms/geometry.h"
#include "stoker/images.h"

namespace stoker::internal {

// The decoded region of an image of 8 or 16 bits.
struct DeepPixels {
  PixelRows rows;
  ImageHeader header;
  bool transposed = false;  // The rows are the image's columns.
};

// Writes the result, which is uint16 or float32, to `out`. The taps must have
// their exact weights. Throws std::bad_alloc.
void ResampleDeep(const DeepPixels& in, const FilterTaps& x,
                  const FilterTaps& y, const ImageOptions& options,
                  PixelBuffer& scratch, const ImageOutput& out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_DEEP_RESAMPLE_H_
