// The descriptions of tensors' types and strides that kernels take.

#ifndef STOKER_GPU_KERNELS_OPERANDS_H_
#define STOKER_GPU_KERNELS_OPERANDS_H_

#include <array>
#include <cstdint>

namespace stoker::internal::gpu::kernels {

// A copy of DataType, whose header needs Abseil and so cannot go to nvcc.
enum class Type : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kBytes,
};

struct Input {
  const void* data = nullptr;
  Type type = Type::kFloat32;
};

struct Output {
  void* data = nullptr;
  Type type = Type::kFloat32;
};

inline constexpr int kMostAxes = 16;

// The sizes of a strided loop over several operands, and each operand's
// strides. Axis 0 is the innermost, and there is at least one axis.
template <int kOperands>
struct Walk {
  using Offsets = std::array<int64_t, kOperands>;

  // Returns each operand's offset for element `index` of the loop. Axes below
  // `first_axis` are left out of the loop.
  constexpr Offsets OffsetsOf(int64_t index, int first_axis = 0) const {
    Offsets offsets{};
    for (int axis = first_axis; axis < rank; ++axis) {
      const int64_t rest = axis + 1 < rank ? index / sizes[axis] : 0;
      const int64_t place = index - rest * sizes[axis];
      for (int i = 0; i < kOperands; ++i)
        offsets[i] += place * strides[axis][i];
      index = rest;
    }
    return offsets;
  }

  constexpr int64_t Count(int first_axis = 0) const {
    int64_t count = 1;
    for (int axis = first_axis; axis < rank; ++axis) count *= sizes[axis];
    return count;
  }

  int rank = 1;
  int64_t sizes[kMostAxes] = {1};
  Offsets strides[kMostAxes] = {};
};

// A dense tensor as [outer, width, inner]. A line runs along the middle axis.
struct Lines {
  constexpr int64_t Count() const { return outer * inner; }
  constexpr int64_t Start(int64_t line) const {
    return inner == 1 ? line * width
                      : line / inner * width * inner + line % inner;
  }

  int64_t outer = 1;
  int64_t width = 1;
  int64_t inner = 1;
};

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_OPERANDS_H_
