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

// The first bad value that a kernel has met. The kernel goes on, within bounds.
struct Fault {
  int kind = kNoFault;
  float real = 0;
  int64_t value = 0;
  int64_t limit = 0;
  int64_t place = 0;
};

struct Queue {
  cudaStream_t stream = nullptr;
  int most_blocks = 1;  // Enough to fill the device. No result depends on it.
  std::atomic<int64_t>* launches = nullptr;  // The stream's count, on the host.
  Fault* fault = nullptr;
};

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_QUEUE_H_
