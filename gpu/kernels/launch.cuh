// Every kernel is an instance of one of two templates. EachItem calls a
// function for each item with one thread, and EachLine calls a function for
// each line with a team of threads.

#ifndef STOKER_GPU_KERNELS_LAUNCH_CUH_
#define STOKER_GPU_KERNELS_LAUNCH_CUH_

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "gpu/kernels/kernel_list.h"
#include "gpu/kernels/operands.h"
#include "gpu/kernels/queue.h"

// For the formulas that are shared with the CPU.
#define STOKER_ELEMENT_FUNCTION __host__ __device__ inline

#define STOKER_RETURN_IF_LAUNCH_FAILS(expr)                                   \
  do {                                                                        \
    if (const cudaError_t launch_error = (expr); launch_error != cudaSuccess) \
      return launch_error;                                                    \
  } while (false)

namespace stoker::internal::gpu::kernels {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;
inline constexpr unsigned kWholeWarp = 0xffffffff;

template <typename T>
using WordsOf = std::array<unsigned, sizeof(T) / sizeof(unsigned)>;

// Returns the `value` that `lane` of this warp holds. All lanes must call it.
template <typename T>
__device__ T FromLane(const T& value, int lane) {
  auto words = std::bit_cast<WordsOf<T>>(value);
  for (unsigned& word : words) word = __shfl_sync(kWholeWarp, word, lane);
  return std::bit_cast<T>(words);
}

// A thread, a warp or a block that works on one line.
struct Team {
  // Merges the members' values in a fixed order. All of them must call it, and
  // all get the same bits.
  template <typename T, typename Merge>
  __device__ T Fold(T value, const Merge& merge) const {
    if (size == 1) return value;
    const int lane = rank % kWarp;
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const T other = FromLane(value, lane ^ distance);
      const bool first = (lane & distance) == 0;
      value = merge(first ? value : other, first ? other : value);
    }
    if (size == kWarp) return value;
    __shared__ WordsOf<T> of_warps[kBlock / kWarp];
    if (lane == 0) of_warps[rank / kWarp] = std::bit_cast<WordsOf<T>>(value);
    __syncthreads();
    value = std::bit_cast<T>(of_warps[0]);
    for (int warp = 1; warp < kBlock / kWarp; ++warp) {
      value = merge(value, std::bit_cast<T>(of_warps[warp]));
    }
    __syncthreads();
    return value;
  }

  template <typename T>
  __device__ T Total(const T& value) const {
    return Fold(value, [](const T& a, const T& b) { return a + b; });
  }

  // The sum of term(0) to term(count - 1).
  template <typename Term>
  __device__ float Sum(int64_t count, const Term& term) const {
    float sum = 0;
    for (int64_t i = rank; i < count; i += size) sum += term(i);
    return Total(sum);
  }

  int rank;
  int size;
};

// The number of threads that work on one line, which never exceeds its width.
// It depends only on the shape, since it sets the order of additions.
constexpr int TeamSize(int64_t width) {
  return width < kWarp ? 1 : width < 8 * kBlock ? kWarp : kBlock;
}
// If many lines are interleaved in memory, one thread for each line gives
// coalesced reads.
constexpr int TeamSize(const Lines& lines) {
  return lines.inner >= kWarp && lines.Count() >= 16 * kBlock
             ? 1
             : TeamSize(lines.width);
}

// Stores `found` in `fault`, unless an earlier fault is there.
__device__ inline void Report(Fault* fault, const Fault& found) {
  if (atomicCAS(&fault->kind, int{kNoFault}, found.kind) != kNoFault) return;
  fault->real = found.real;
  fault->value = found.value;
  fault->limit = found.limit;
  fault->place = found.place;
}

// A call's arguments, for a kernel that checks values.
template <typename Call>
struct Checked : Call {
  Fault* fault;
};

template <auto kBody, typename Args>
__global__ void __launch_bounds__(kBlock)
    EachItem(int64_t count, __grid_constant__ const Args args) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
       item < count; item += stride) {
    kBody(args, item);
  }
}

template <auto kBody, typename Args>
__global__ void __launch_bounds__(kBlock)
    EachLine(int64_t count, int team_size, __grid_constant__ const Args args) {
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t teams = static_cast<int>(blockDim.x) / team_size;
  const Team team{thread % team_size, team_size};
  for (int64_t line = blockIdx.x * teams + thread / team_size; line < count;
       line += gridDim.x * teams) {
    kBody(args, line, team);
  }
}

// Instantiating one of these variables registers its kernel when the program
// starts.
template <auto kBody, typename Args>
inline const bool kItemKernelIsListed =
    ListKernel(reinterpret_cast<const void*>(&EachItem<kBody, Args>));
template <auto kBody, typename Args>
inline const bool kLineKernelIsListed =
    ListKernel(reinterpret_cast<const void*>(&EachLine<kBody, Args>));

// Returns a grid of whole warps, no larger than `threads` needs.
inline cudaLaunchConfig_t GridFor(const Queue& queue, int64_t threads) {
  cudaLaunchConfig_t config{};
  config.gridDim.x = static_cast<unsigned>(
      std::min<int64_t>(DivideUp(threads, kBlock), queue.most_blocks));
  config.blockDim.x = static_cast<unsigned>(
      std::min<int64_t>(DivideUp(threads, kWarp) * kWarp, kBlock));
  config.gridDim.y = config.gridDim.z = 1;
  config.blockDim.y = config.blockDim.z = 1;
  config.stream = queue.stream;
  return config;
}

// Queues kBody(args, item) for each item below `count`.
template <auto kBody, typename Args>
cudaError_t ForEachItem(const Queue& queue, int64_t count, const Args& args) {
  static_cast<void>(&kItemKernelIsListed<kBody, Args>);
  if (count == 0) return cudaSuccess;
  ++*queue.launches;
  const cudaLaunchConfig_t config = GridFor(queue, count);
  return cudaLaunchKernelEx(&config, EachItem<kBody, Args>, count, args);
}

// Queues kBody(args, line, team) for each line below `count`, on each member of
// a team of 1, kWarp or kBlock threads.
template <auto kBody, typename Args>
cudaError_t ForEachLine(const Queue& queue, int64_t count, int team_size,
                        const Args& args) {
  static_cast<void>(&kLineKernelIsListed<kBody, Args>);
  if (count == 0) return cudaSuccess;
  ++*queue.launches;
  const cudaLaunchConfig_t config = GridFor(queue, count * team_size);
  return cudaLaunchKernelEx(&config, EachLine<kBody, Args>, count, team_size,
                            args);
}

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_LAUNCH_CUH_
