// The Backend on one GPU, as the rest of gpu/ sees it.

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
  absl::Duration timeout = absl::Minutes(10);  // Of each wait for the device.
  // A batch whose convolution needs more scratch memory goes in parts.
  size_t max_convolution_scratch_bytes = size_t{1} << 30;
  // A batch with more is convolved in parts. This is the most that cuDNN takes.
  int max_convolved_values = std::numeric_limits<int>::max();
};

// All its work goes to stream(), to which pool() belongs (see
// gpu/runtime/pools.h). Synchronize and a Copy to the host wait for the device.
// Other calls wait only for room: when it is about 600 launches behind, or 4
// MiB of copies from the host.
//
// Poll, Synchronize and a Copy to the host report bad values that a kernel has
// met. Until one of them has, OptimizerStep and Increment change nothing.
class CudaBackend : public Backend {
 public:
  static absl::StatusOr<std::shared_ptr<CudaBackend>> Create(
      std::shared_ptr<Context> context, const BackendOptions& options = {});

  virtual const std::shared_ptr<Stream>& stream() const = 0;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_CUDA_BACKEND_H_
