// Arithmetic on numeric shapes, for kernels and primitives. None allocates.

#ifndef STOKER_NETS_BACKEND_SHAPES_H_
#define STOKER_NETS_BACKEND_SHAPES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "stoker/tensor.h"
#include "workspace/tensor/type_kinds.h"

namespace stoker::internal {

// The product of the sizes of axes `begin` to `end` - 1.
inline int64_t SizeBetween(const Shape& shape, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t axis = begin; axis < end; ++axis) product *= shape[axis];
  return product;
}

inline int64_t SizeFrom(const Shape& shape, size_t begin) {
  return SizeBetween(shape, begin, shape.size());
}

// `shape` with ones in front, up to `rank`.
inline Shape WithRank(const Shape& shape, size_t rank) {
  Shape padded(rank, 1);
  std::copy_backward(shape.begin(), shape.end(), padded.end());
  return padded;
}

// The strides of a dense tensor that is broadcast to `rank` axes. An axis of
// size 1 gets the stride 0.
inline Shape BroadcastStrides(const Shape& shape, size_t rank) {
  Shape strides = WithRank(shape, rank);
  int64_t stride = 1;
  for (size_t axis = rank; axis-- > 0;) {
    const int64_t size = strides[axis];
    strides[axis] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

// Collapses `shape` to [outer, size, inner], where `size` is that of `axis`.
inline Shape Around(const Shape& shape, size_t axis) {
  return {SizeBetween(shape, 0, axis), shape[axis], SizeFrom(shape, axis + 1)};
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_BACKEND_SHAPES_H_
