// What every kernel's launcher is given.
//
// The headers in this folder are read by nvcc, so they stay free of Abseil.
// Pointers in them are to device memory. A launcher queues its work on the
// current device, and returns the first error of a launch.

#ifndef STOKER_GPU_KERNELS_QUEUE_H_
#define STOKER_GPU_KERNELS_QUEUE_H_

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>

namespace stoker::internal::gpu::kernels {

enum FaultKind : int {
  kNoFault,
  kBadLabel,
  kBadIndex,
  kBadDropoutRatio,
  kBadStep,
};

// The first bad value that a kernel has met. The kernel still runs to its end,
// without accessing memory out of bounds.
struct Fault {
  int kind = kNoFault;
  float real = 0;
  int64_t value = 0;
  int64_t limit = 0;
  int64_t place = 0;
};

struct Queue {
  cudaStream_t stream = nullptr;
  // Enough blocks to fill the device. No result depends on the number.
  int most_blocks = 1;
  // The stream's count of launches, in host memory.
  std::atomic<int64_t>* launches = nullptr;
  Fault* fault = nullptr;
};

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_QUEUE_H_
