#include "gpu/kernels/kernel_queue.h"

#include "gpu/kernels/kernel_list.h"
#include "gpu/runtime/growth.h"
#include "gpu/runtime/runtime.h"

namespace stoker::internal::gpu {
namespace {

// Whether the GPU is older than the built PTX, or the driver cannot compile
// that PTX.
bool LacksCodeForTheGpu(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice ||
         error == cudaErrorInvalidDeviceFunction ||
         error == cudaErrorUnsupportedPtxVersion ||
         error == cudaErrorJitCompilerNotFound ||
         error == cudaErrorJitCompilationDisabled;
}

}  // namespace

absl::StatusOr<kernels::Queue> OpenKernelQueue(Stream& stream) {
  // A multiprocessor runs up to 8 blocks at once. Launching more than that
  // balances the load at the end of a kernel.
  constexpr int kBlocksPerProcessor = 16;
  STOKER_ASSIGN_OR_RETURN(const cudaDeviceProp gpu,
                          PropertiesOf(stream.device().index));
  STOKER_RETURN_IF_ERROR(Grow(stream, [&] {
    const cudaError_t error = kernels::LoadListedKernels();
    absl::Status status = CudaStatus(error, "loading the kernels");
    if (!LacksCodeForTheGpu(error)) return status;
    return FailedPrecondition(status.message(), "; build Stoker with ",
                              gpu.major, gpu.minor,
                              " in STOKER_CUDA_ARCHITECTURES");
  }));
  return kernels::Queue{stream.get(),
                        gpu.multiProcessorCount * kBlocksPerProcessor,
                        &stream.launches()};
}

}  // namespace stoker::internal::gpu
