// Reading and writing values: of any type, or four floats at once.

#ifndef STOKER_GPU_KERNELS_VALUES_CUH_
#define STOKER_GPU_KERNELS_VALUES_CUH_

#include <array>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "gpu/kernels/launch.cuh"
#include "workspace/tensor/short_floats.h"

namespace stoker::internal::gpu::kernels {

// Calls `visit` with a value of the C++ type for a WideType.
template <typename Visit>
cudaError_t VisitWide(Type wide, const Visit& visit) {
  if (wide == Type::kFloat32) return visit(float{});
  if (wide == Type::kFloat64) return visit(double{});
  return wide == Type::kUint64 ? visit(uint64_t{}) : visit(int64_t{});
}

// Converts a value by the rules of Backend::Cast.
template <typename To, typename From>
__device__ To Converted(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> == std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<From>) {
    // 64-bit integers go through a double, so that they round as on the CPU.
    using Exact = std::conditional_t<(sizeof(From) > 4), double, To>;
    return static_cast<To>(static_cast<Exact>(value));
  } else {
    constexpr To kLeast = std::numeric_limits<To>::min();
    constexpr To kMost = std::numeric_limits<To>::max();
    if (value >= static_cast<From>(kMost)) return kMost;
    if (value > static_cast<From>(kLeast)) return static_cast<To>(value);
    return value < 0 ? kLeast : 0;  // A NaN comes here too.
  }
}

template <typename T, typename Stored>
__device__ T LoadAs(const Input& input, int64_t i) {
  return Converted<T>(static_cast<const Stored*>(input.data)[i]);
}

template <typename Stored, typename T>
__device__ void StoreAs(const Output& output, int64_t i, T value) {
  static_cast<Stored*>(output.data)[i] = Converted<Stored>(value);
}

// The element type is chosen at run time, which saves template instantiations.
// All threads take the same branch, so that is cheap.
// clang-format off
template <typename T>
__device__ T Load(const Input& input, int64_t i) {
  switch (input.type) {
    case Type::kFloat32: return LoadAs<T, float>(input, i);
    case Type::kFloat64: return LoadAs<T, double>(input, i);
    case Type::kFloat16: return Converted<T>(FloatOfHalf(LoadAs<uint16_t, uint16_t>(input, i)));
    case Type::kBfloat16: return Converted<T>(FloatOfBfloat(LoadAs<uint16_t, uint16_t>(input, i)));
    case Type::kInt8: return LoadAs<T, int8_t>(input, i);
    case Type::kInt16: return LoadAs<T, int16_t>(input, i);
    case Type::kInt32: return LoadAs<T, int32_t>(input, i);
    case Type::kInt64: return LoadAs<T, int64_t>(input, i);
    case Type::kUint16: return LoadAs<T, uint16_t>(input, i);
    case Type::kUint32: return LoadAs<T, uint32_t>(input, i);
    case Type::kUint64: return LoadAs<T, uint64_t>(input, i);
    default: return LoadAs<T, uint8_t>(input, i);
  }
}

template <typename T>
__device__ void Store(const Output& output, int64_t i, T value) {
  switch (output.type) {
    case Type::kFloat32: return StoreAs<float>(output, i, value);
    case Type::kFloat64: return StoreAs<double>(output, i, value);
    case Type::kFloat16: return StoreAs<uint16_t>(output, i, HalfOfFloat(Converted<float>(value)));
    case Type::kBfloat16: return StoreAs<uint16_t>(output, i, BfloatOfFloat(Converted<float>(value)));
    case Type::kBool: return StoreAs<bool>(output, i, value);
    case Type::kInt8: return StoreAs<int8_t>(output, i, value);
    case Type::kInt16: return StoreAs<int16_t>(output, i, value);
    case Type::kInt32: return StoreAs<int32_t>(output, i, value);
    case Type::kInt64: return StoreAs<int64_t>(output, i, value);
    case Type::kUint16: return StoreAs<uint16_t>(output, i, value);
    case Type::kUint32: return StoreAs<uint32_t>(output, i, value);
    case Type::kUint64: return StoreAs<uint64_t>(output, i, value);
    default: return StoreAs<uint8_t>(output, i, value);
  }
}
// clang-format on

inline constexpr int kQuad = 4;
using Quad = std::array<float, kQuad>;

__host__ __device__ inline bool IsAligned(const void* address, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// Loads four floats, or `left` floats and then zeros if fewer are left. An
// aligned address takes a single load.
__device__ inline Quad LoadQuad(const float* from, int64_t left) {
  if (left >= kQuad && IsAligned(from, sizeof(float4))) {
    const float4 four = *reinterpret_cast<const float4*>(from);
    return {four.x, four.y, four.z, four.w};
  }
  return {from[0], left > 1 ? from[1] : 0, left > 2 ? from[2] : 0,
          left > 3 ? from[3] : 0};
}

__device__ inline void StoreQuad(const Quad& quad, float* to, int64_t left) {
  if (left >= kQuad && IsAligned(to, sizeof(float4))) {
    *reinterpret_cast<float4*>(to) = {quad[0], quad[1], quad[2], quad[3]};
    return;
  }
  for (int i = 0; i < kQuad; ++i) {
    if (i < left) to[i] = quad[i];
  }
}

// Cuts rows of `width` floats into quads, the last of which may be short.
struct RowQuad {
  __device__ RowQuad(int64_t item, int64_t width)
      : row(item / DivideUp(width, kQuad)),
        column((item - row * DivideUp(width, kQuad)) * kQuad),
        left(width - column) {}

  int64_t row;
  int64_t column;
  int64_t left;
};

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_VALUES_CUH_
