// A registry of Stoker's kernels, so that they can be loaded before their first
// launch.

#ifndef STOKER_GPU_KERNELS_KERNEL_LIST_H_
#define STOKER_GPU_KERNELS_KERNEL_LIST_H_

#include <cuda_runtime_api.h>

namespace stoker::internal::gpu::kernels {

// Registers a kernel. Call it only during static initialisation. It returns
// true so that it can initialise a variable.
bool ListKernel(const void* kernel);

// Loads all registered kernels on the current device. Otherwise CUDA would load
// each at its first launch. Loading waits for the device as an allocation does,
// so call this inside Grow.
cudaError_t LoadListedKernels();

}  // namespace stoker::internal::gpu::kernels

#endif  // STOKER_GPU_KERNELS_KERNEL_LIST_H_
