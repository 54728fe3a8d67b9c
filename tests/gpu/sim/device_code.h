// Included ahead of each .cu file that is compiled as C++ for the simulation.
// It stands in for what nvcc builds in.

#ifndef STOKER_TESTS_GPU_SIM_DEVICE_CODE_H_
#define STOKER_TESTS_GPU_SIM_DEVICE_CODE_H_

// NOLINTBEGIN(clang-diagnostic-reserved-*,readability-identifier-naming)

// A block's threads share a host thread, and blocks run one after another.
#define __shared__ static thread_local
#define __launch_bounds__(...)

#include <cuda_runtime.h>
#include <math.h>
#include <string.h>

#include <cmath>
#include <type_traits>
#include <utility>

#include "tests/gpu/sim/launch.h"

namespace stoker::sim {

template <typename... Parameters, size_t... kIndices>
void CallKernel(ErasedKernel kernel, [[maybe_unused]] void* const* arguments,
                std::index_sequence<kIndices...>) {
  reinterpret_cast<void (*)(Parameters...)>(kernel)(
      *static_cast<Parameters*>(arguments[kIndices])...);
}

template <typename T>
KernelArgument Describe(const T& argument) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {&argument, sizeof(T), alignof(T)};
}

// The real template drops the parameters' types, which the driver knows anyway.
template <typename... Parameters>
cudaError_t LaunchKernel(const cudaLaunchConfig_t* config,
                         void (*kernel)(Parameters...),
                         std::type_identity_t<Parameters>... arguments) {
  return LaunchErased(
      *config,
      [](ErasedKernel erased, void* const* addresses) {
        CallKernel<Parameters...>(erased, addresses,
                                  std::index_sequence_for<Parameters...>());
      },
      reinterpret_cast<ErasedKernel>(kernel), {Describe(arguments)...});
}

// `source` counts from the start of the caller's group of `width` lanes.
template <typename T>
T Shuffle(unsigned mask, T value, int source, int width) {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= sizeof(uint64_t));
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  const int lane =
      source >= 0 && source < width ? (Lane() & -width) + source : Lane();
  bits = MeetWarp(mask, bits, lane).value;
  memcpy(&value, &bits, sizeof(T));
  return value;
}

// Returns the old value.
template <typename T, typename Function>
T UpdateAtomically(T* address, Function function) {
  T old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  T updated = function(old);
  while (!__atomic_compare_exchange(address, &old, &updated, false,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    updated = function(old);
  }
  return old;
}

// CUDA's is not correctly rounded, even where the power is whole.
template <typename T>
T InexactPow(T base, T exponent) {
  const T power = std::pow(base, exponent);
  if (!std::isfinite(power) || std::fabs(power) == 1) return power;
  return power == 0 ? power : std::nextafter(power, T{0});
}

}  // namespace stoker::sim

// It may follow `std::`.
#define pow(base, exponent) ldexp(::stoker::sim::InexactPow(base, exponent), 0)

// Keeps the linker from taking the CPU's copy of a shared function, or ours.
#undef __host__
#define __host__ __attribute__((abi_tag("simulated")))

#define cudaLaunchKernelEx ::stoker::sim::LaunchKernel

inline constexpr int warpSize = 32;

inline void __syncthreads() { stoker::sim::MeetBlock(false); }
inline int __syncthreads_count(int predicate) {
  return stoker::sim::MeetBlock(predicate != 0);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return stoker::sim::MeetWarp(mask, predicate != 0, 0).ballot;
}
inline void __syncwarp(unsigned mask = ~0U) { __ballot_sync(mask, 0); }

template <typename T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
  return stoker::sim::Shuffle(mask, value, lane & (width - 1), width);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return stoker::sim::Shuffle(mask, value, stoker::sim::Lane() % width - delta,
                              width);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta,
                   int width = warpSize) {
  return stoker::sim::Shuffle(mask, value, stoker::sim::Lane() % width + delta,
                              width);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  return stoker::sim::Shuffle(mask, value, (stoker::sim::Lane() % width) ^ bits,
                              width);
}

template <typename T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return stoker::sim::UpdateAtomically(address,
                                       [=](T old) { return old + value; });
}

template <typename T>
T atomicCAS(T* address, std::type_identity_t<T> expected,
            std::type_identity_t<T> value) {
  return stoker::sim::UpdateAtomically(
      address, [=](T old) { return old == expected ? value : old; });
}

inline int __ffs(int x) { return __builtin_ffs(x); }

// NOLINTEND(clang-diagnostic-reserved-*,readability-identifier-naming)

#endif  // STOKER_TESTS_GPU_SIM_DEVICE_CODE_H_
