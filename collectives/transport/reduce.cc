#include "collectives/transport/reduce.h"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace stoker::internal {
namespace {

// Small enough that the running totals stay in the first-level cache.
constexpr size_t kReduceBlock = 1024;

__extension__ using WideInteger = __int128;

// The type in which values of type T are combined.
template <typename T, ReduceOp kOp>
auto TotalFor() {
  if constexpr (!std::is_arithmetic_v<T>) {
    return float{};
  } else if constexpr (std::is_integral_v<T> && kOp == ReduceOp::kSum) {
    return std::make_unsigned_t<T>{};  // Wraps.
  } else if constexpr (std::is_integral_v<T> && kOp == ReduceOp::kAverage) {
    return std::conditional_t<sizeof(T) == 8, WideInteger, int64_t>{};
  } else {
    return T{};
  }
}

template <ReduceOp kOp, typename Total>
Total Combined(Total total, Total value) {
  if constexpr (kOp == ReduceOp::kSum || kOp == ReduceOp::kAverage) {
    return static_cast<Total>(total + value);
  } else {
    bool wins = kOp == ReduceOp::kMin ? value < total : total < value;
    if constexpr (std::is_floating_point_v<Total>) wins |= std::isnan(value);
    return wins ? value : total;
  }
}

template <typename T, ReduceOp kOp>
void ReduceValues(std::span<const void* const> sources,
                  std::span<void* const> destinations, size_t count) {
  using Total = decltype(TotalFor<T, kOp>());
  alignas(kAlignment) Total totals[kReduceBlock];
  for (size_t start = 0; start < count; start += kReduceBlock) {
    const size_t length = std::min(kReduceBlock, count - start);
    const T* first = static_cast<const T*>(sources[0]) + start;
    // NOLINTBEGIN(bugprone-signed-char-misuse): int8 values are numbers.
    for (size_t i = 0; i < length; ++i) {
      totals[i] = static_cast<Total>(first[i]);
    }
    // NOLINTEND(bugprone-signed-char-misuse)
    for (const void* source : sources.subspan(1)) {
      const T* values = static_cast<const T*>(source) + start;
      for (size_t i = 0; i < length; ++i) {
        totals[i] = Combined<kOp>(totals[i], static_cast<Total>(values[i]));
      }
    }
    if constexpr (kOp == ReduceOp::kAverage) {
      const auto ranks = static_cast<Total>(sources.size());
      for (size_t i = 0; i < length; ++i) totals[i] /= ranks;
    }
    for (void* destination : destinations) {
      T* results = static_cast<T*>(destination) + start;
      for (size_t i = 0; i < length; ++i) {
        results[i] = static_cast<T>(totals[i]);
      }
    }
  }
}

// Handles the commonest case in one pass. A destination may be a source, but
// overlaps nothing otherwise.
void AddTwoFloatArrays(std::span<const void* const> sources,
                       std::span<void* const> destinations, size_t count) {
  const auto* const left = static_cast<const float*>(sources[0]);
  const auto* const right = static_cast<const float*>(sources[1]);
  auto* const first = static_cast<float*>(destinations.front());
  auto* const last = static_cast<float*>(destinations.back());
  constexpr size_t kLine = kAlignment / sizeof(float);
  size_t start = 0;
  for (; start + kLine <= count; start += kLine) {
    float sums[kLine];
    for (size_t i = 0; i < kLine; ++i)
      sums[i] = left[start + i] + right[start + i];
    std::memcpy(first + start, sums, sizeof(sums));
    if (last != first) std::memcpy(last + start, sums, sizeof(sums));
  }
  for (size_t i = start; i < count; ++i)
    last[i] = first[i] = left[i] + right[i];
}

template <typename T>
auto ReducerOf(ReduceOp op) {
  constexpr decltype(&ReduceValues<T, ReduceOp::kSum>) kReducers[] = {
      ReduceValues<T, ReduceOp::kSum>, ReduceValues<T, ReduceOp::kAverage>,
      ReduceValues<T, ReduceOp::kMin>, ReduceValues<T, ReduceOp::kMax>};
  return kReducers[static_cast<size_t>(op)];
}

template <typename... Types>
void ReduceAsOneOf(DataType type, ReduceOp op,
                   std::span<const void* const> sources,
                   std::span<void* const> destinations, size_t count) {
  ((type == DataTypeOf<Types>()
        ? ReducerOf<Types>(op)(sources, destinations, count)
        : void()),
   ...);
}

}  // namespace

void ReduceInOrder(DataType type, ReduceOp op,
                   std::span<const void* const> sources,
                   std::span<void* const> destinations, size_t count) {
  if (count == 0) return;
  if (sources.size() == 1) {
    for (void* destination : destinations) {
      if (destination == sources[0]) continue;
      std::memcpy(destination, sources[0], count * DataTypeSize(type));
    }
    return;
  }
  // Which thread runs this depends on timing, so its rounding mode and its
  // flushing of denormal numbers must not affect the result.
  femode_t callers_mode;
  fegetmode(&callers_mode);
  fesetmode(FE_DFL_MODE);
  if (type == DataType::kFloat32 && op == ReduceOp::kSum &&
      sources.size() == 2 &&
      (destinations.size() == 1 || destinations.size() == 2)) {
    AddTwoFloatArrays(sources, destinations, count);
  } else {
    ReduceAsOneOf<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                  uint32_t, uint64_t, Float16, Bfloat16, float, double>(
        type, op, sources, destinations, count);
  }
  fesetmode(&callers_mode);
}

}  // namespace stoker::internal
