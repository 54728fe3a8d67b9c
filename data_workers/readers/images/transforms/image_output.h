// Room for a decoded image within a tensor.

#ifndef STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_IMAGE_OUTPUT_H_
#define STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_IMAGE_OUTPUT_H_

#include <cstdint>

#include "stoker/images.h"
#include "stoker/tensor.h"

namespace stoker::internal {

// `count` values from `first` on, of a tensor that has a decoder's type.
inline ImageOutput ImageOutputIn(Tensor& images, int64_t first, int64_t count) {
  switch (images.type()) {
    case DataType::kUint8:
      return images.MutableSpan<uint8_t>().subspan(first, count);
    case DataType::kUint16:
      return images.MutableSpan<uint16_t>().subspan(first, count);
    default:
      return images.MutableSpan<float>().subspan(first, count);
  }
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_IMAGES_TRANSFORMS_IMAGE_OUTPUT_H_
