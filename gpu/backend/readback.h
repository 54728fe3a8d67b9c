// The Readback on CUDA.

#ifndef STOKER_GPU_BACKEND_READBACK_H_
#define STOKER_GPU_BACKEND_READBACK_H_

#include <memory>

#include "gpu/backend/cuda_backend.h"
#include "stoker/accelerator.h"

namespace stoker::internal::gpu {

// `pinned` is a pool of the backend's stream.
std::unique_ptr<Readback> CreateCudaReadback(
    std::shared_ptr<CudaBackend> backend, std::shared_ptr<MemoryPool> pinned);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_READBACK_H_
