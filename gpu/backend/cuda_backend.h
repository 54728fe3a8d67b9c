// The interface of the GPU Backend for the rest of gpu/. DeviceBackend
// implements it.

#ifndef STOKER_GPU_BACKEND_CUDA_BACKEND_H_
#define STOKER_GPU_BACKEND_CUDA_BACKEND_H_

#include <cstddef>
#include <limits>
#include <memory>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "gpu/runtime/stream.h"
#include "stoker/backend.h"
#include "stoker/context.h"

namespace stoker::internal::gpu {

struct BackendOptions {
  int device = 0;
  // Lets matrix products and convolutions round their inputs to 10 bits.
  bool tf32 = false;
  // Bounds each wait of the host for the device.
  absl::Duration timeout = absl::Minutes(10);
  // A batch is split if its convolution needs more scratch memory than this.
  size_t max_convolution_scratch_bytes = size_t{1} << 30;
  // A batch is also split if it has more values than this. The default is
  // cuDNN's limit.
  int max_convolved_values = std::numeric_limits<int>::max();
};

// All work goes to stream(), to which pool() belongs (see gpu/runtime/pools.h).
// Synchronize and a Copy to the host wait for the device. Other calls wait only
// if the device is behind by about 600 launches, or by 4 MiB of copies from the
// host.
//
// Poll, Synchronize and a Copy to the host report bad values that a kernel has
// met. Until such a fault is reported, OptimizerStep and Increment change
// nothing.
class CudaBackend : public Backend {
 public:
  static absl::StatusOr<std::shared_ptr<CudaBackend>> Create(
      std::shared_ptr<Context> context, const BackendOptions& options = {});

  virtual const std::shared_ptr<Stream>& stream() const = 0;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_CUDA_BACKEND_H_
