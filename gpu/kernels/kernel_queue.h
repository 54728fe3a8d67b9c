// Getting a stream ready for our own kernels.

#ifndef STOKER_GPU_KERNELS_KERNEL_QUEUE_H_
#define STOKER_GPU_KERNELS_KERNEL_QUEUE_H_

#include <absl/status/statusor.h>

#include "gpu/kernels/queue.h"
#include "gpu/runtime/stream.h"

namespace stoker::internal::gpu {

// Loads all kernels on the stream's device, inside Grow. The result's `fault`
// is null.
absl::StatusOr<kernels::Queue> OpenKernelQueue(Stream& stream);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_KERNELS_KERNEL_QUEUE_H_
