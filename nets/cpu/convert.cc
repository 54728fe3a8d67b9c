// Filling tensors, and changing their type.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <type_traits>

#include "nets/backend/shapes.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Calls `visit` with a value of the C++ type for `type`.
template <typename Visit>
void VisitType(DataType type, const Visit& visit) {
  // clang-format off
  switch (type) {
    case DataType::kBool: return visit(bool{});
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kBytes:
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBfloat16: return visit(Bfloat16{});
    case DataType::kFloat32: return visit(float{});
    case DataType::kFloat64: return visit(double{});
  }
  // clang-format on
}

template <typename To, typename From>
To ConvertValue(From value) {
  if constexpr (std::is_class_v<From>) {
    return ConvertValue<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> &&
                       std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// Converts by way of the type `Wide`, so that n types need 2n loops rather than
// n * n.
template <typename Wide>
void ConvertThrough(const void* from, DataType from_type, int64_t count,
                    void* to, DataType to_type) {
  constexpr int64_t kBlock = 256;
  Wide wide[kBlock];
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t n = std::min(kBlock, count - first);
    VisitType(from_type, [&]<typename T>(T /*tag*/) {
      const T* values = static_cast<const T*>(from) + first;
      std::transform(values, values + n, wide, ConvertValue<Wide, T>);
    });
    VisitType(to_type, [&]<typename T>(T /*tag*/) {
      std::transform(wide, wide + n, static_cast<T*>(to) + first,
                     ConvertValue<T, Wide>);
    });
  }
}

}  // namespace

void ConvertValues(const void* from, DataType from_type, int64_t count,
                   void* to, DataType to_type) {
  if (count == 0) return;
  if (from_type == to_type) {
    std::memcpy(to, from, count * DataTypeSize(to_type));
  } else if (from_type == DataType::kBool && to_type == DataType::kFloat32) {
    // Some models convert masks between bool and float in every step, so both
    // directions have a fast path.
    simd::RescaleBytes(static_cast<const uint8_t*>(from), 1, 0, count,
                       static_cast<float*>(to));
  } else if (from_type == DataType::kFloat32 && to_type == DataType::kBool) {
    const auto* values = static_cast<const float*>(from);
    std::transform(values, values + count, static_cast<bool*>(to),
                   ConvertValue<bool, float>);
  } else if (IsInteger(from_type) && IsInteger(to_type)) {
    ConvertThrough<int64_t>(from, from_type, count, to, to_type);
  } else {
    ConvertThrough<double>(from, from_type, count, to, to_type);
  }
}

absl::Status CpuBackend::Copy(const Tensor& from, Tensor& to) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  return Cast(from, to);
}

absl::Status CpuBackend::Iota(Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const std::span<int64_t> values = out.MutableSpan<int64_t>();
  std::iota(values.begin(), values.end(), 0);
  return absl::OkStatus();
}

absl::Status CpuBackend::Fill(double value, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  VisitType(out.type(), [&]<typename T>(T /*tag*/) {
    std::fill_n(static_cast<T*>(out.mutable_data()), out.num_elements(),
                ConvertValue<T>(value));
  });
  return absl::OkStatus();
}

absl::Status CpuBackend::Cast(const Tensor& x, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  if (x.type() == DataType::kUint8 && out.type() == DataType::kFloat32) {
    return Rescale(x, 1, 0, out);
  }
  ConvertValues(x.data(), x.type(), x.num_elements(), out.mutable_data(),
                out.type());
  return absl::OkStatus();
}

absl::Status CpuBackend::Rescale(const Tensor& x, float scale, float shift,
                                 Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  float* to = Out(out);
  engine_.ForRanges(
      x.num_elements(), 1, [&](int64_t begin, int64_t end, int /*thread*/) {
        const int64_t n = end - begin;
        const uint8_t* from = static_cast<const uint8_t*>(x.data()) +
                              begin * DataTypeSize(x.type());
        if (x.type() == DataType::kUint8) {
          return simd::RescaleBytes(from, scale, shift, n, to + begin);
        }
        ConvertValues(from, x.type(), n, to + begin, DataType::kFloat32);
        simd::ApplyAffine({.scale = scale, .shift = shift}, to + begin, nullptr,
                          n, to + begin);
      });
  return absl::OkStatus();
}

}  // namespace stoker::internal
