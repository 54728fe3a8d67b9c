// Describing tensors to kernels.

#ifndef STOKER_GPU_BACKEND_OPERANDS_H_
#define STOKER_GPU_BACKEND_OPERANDS_H_

#include <array>
#include <cstddef>

#include <absl/status/statusor.h>

#include "gpu/kernels/operands.h"
#include "nets/backend/shapes.h"
#include "stoker/tensor.h"
#include "workspace/base/errors.h"

namespace stoker::internal::gpu {

inline kernels::Type KernelType(DataType type) {
  static_assert(static_cast<int>(kernels::Type::kBytes) ==
                static_cast<int>(DataType::kBytes));
  return static_cast<kernels::Type>(type);
}

// ValuesIn and ValuesOut take a tensor, or a pointer to one that may be null.
template <typename T = float>
const T* ValuesIn(const Tensor* tensor) {
  return tensor != nullptr ? static_cast<const T*>(tensor->data()) : nullptr;
}
template <typename T = float>
const T* ValuesIn(const Tensor& tensor) {
  return ValuesIn<T>(&tensor);
}
template <typename T = float>
T* ValuesOut(Tensor* tensor) {
  return tensor != nullptr ? static_cast<T*>(tensor->mutable_data()) : nullptr;
}
template <typename T = float>
T* ValuesOut(Tensor& tensor) {
  return ValuesOut<T>(&tensor);
}

inline kernels::Input TypedIn(const Tensor& tensor) {
  return {tensor.data(), KernelType(tensor.type())};
}
inline kernels::Output TypedOut(Tensor& tensor) {
  return {tensor.mutable_data(), KernelType(tensor.type())};
}

inline kernels::Lines LinesAlong(const Tensor& tensor, int axis) {
  return {SizeBetween(tensor.shape(), 0, axis), tensor.dim(axis),
          SizeFrom(tensor.shape(), axis + 1)};
}

inline absl::Status TooManyAxes() {
  return absl::UnimplementedError(
      Cat("a GPU cannot walk more than ", kernels::kMostAxes, " axes at once"));
}

// `strides` has each operand's stride along each axis of `shape`. Neighbouring
// axes that are contiguous in all operands are merged, since each axis costs a
// thread a division.
template <int kOperands>
absl::StatusOr<kernels::Walk<kOperands>> WalkOf(
    const Shape& shape, const std::array<Shape, kOperands>& strides) {
  kernels::Walk<kOperands> walk;
  if (SizeFrom(shape, 0) == 0) {
    walk.sizes[0] = 0;
    return walk;
  }
  int last = -1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    bool continues = last >= 0;
    for (int i = 0; continues && i < kOperands; ++i) {
      continues = strides[i][axis] == walk.strides[last][i] * walk.sizes[last];
    }
    if (continues) {
      walk.sizes[last] *= shape[axis];
      continue;
    }
    if (++last == kernels::kMostAxes) return TooManyAxes();
    walk.rank = last + 1;
    walk.sizes[last] = shape[axis];
    for (int i = 0; i < kOperands; ++i)
      walk.strides[last][i] = strides[i][axis];
  }
  return walk;
}

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_OPERANDS_H_
