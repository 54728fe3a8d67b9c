// The CUDA implementation of Accelerator. An open device combines the backend,
// the feed and the NCCL transport.

#include <cublas_v2.h>
#include <cudnn.h>
#include <nccl.h>

#include <string>
#include <utility>
#include <vector>

#include "gpu/backend/cuda_backend.h"
#include "gpu/backend/readback.h"
#include "gpu/feed/cuda_feed.h"
#include "gpu/nccl/attach.h"
#include "gpu/runtime/pools.h"
#include "gpu/runtime/runtime.h"
#include "stoker/cuda.h"
#include "stoker/origin.h"

namespace stoker {
namespace internal::gpu {
namespace {

// Formats a CUDA version, in which 13000 means 13.0. Returns "" for 0.
std::string CudaVersionText(int version) {
  return version > 0 ? Cat(version / 1000, ".", version % 1000 / 10) : "";
}

// Formats a library version, in which 22809 means 2.28.9. Returns "" for 0.
std::string LibraryVersionText(int64_t version) {
  if (version <= 0) return "";
  return Cat(version / 10000, ".", version % 10000 / 100, ".", version % 100);
}

int CublasVersionInUse() {
  int version = 0;
  for (const auto property : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int part = 0;
    if (cublasGetProperty(property, &part) != CUBLAS_STATUS_SUCCESS) return 0;
    version = version * 100 + part;
  }
  return version;
}

class OpenCudaDevice final : public AcceleratorDevice {
 public:
  explicit OpenCudaDevice(std::shared_ptr<CudaBackend> backend)
      : backend_(std::move(backend)),
        pinned_(CreatePinnedPool(backend_->stream())) {}

  std::shared_ptr<Backend> backend() override { return backend_; }

  absl::StatusOr<std::shared_ptr<DeviceFeed>> CreateFeed(
      const FeedOptions& options) override {
    STOKER_RETURN_IF_ERROR(origin_.Check("the device"));
    const std::shared_ptr<Stream>& stream = backend_->stream();
    return CreateCudaFeed(stream->context(), UserStream(stream), options,
                          stream->timeout());
  }

  absl::StatusOr<std::unique_ptr<Readback>> CreateReadback() override {
    STOKER_RETURN_IF_ERROR(origin_.Check("the device"));
    return CreateCudaReadback(backend_, pinned_);
  }

  absl::Status Attach(Communicator& world) override {
    STOKER_RETURN_IF_ERROR(origin_.Check("the device"));
    return AttachNccl(world, UserStream(backend_->stream()));
  }

 private:
  const Origin origin_;
  const std::shared_ptr<CudaBackend> backend_;
  const std::shared_ptr<MemoryPool> pinned_;
};

class CudaAccelerator final : public Accelerator {
 public:
  absl::StatusOr<std::vector<DeviceInfo>> Devices() override {
    STOKER_ASSIGN_OR_RETURN(const int count, CountDevices());
    std::vector<DeviceInfo> devices;
    for (int index = 0; index < count; ++index) {
      STOKER_ASSIGN_OR_RETURN(const cudaDeviceProp properties,
                              PropertiesOf(index));
      devices.push_back({properties.name,
                         Cat("sm_", properties.major, properties.minor),
                         static_cast<int64_t>(properties.totalGlobalMem)});
    }
    return devices;
  }

  std::vector<Library> Libraries() override {
    int driver = 0;
    int runtime = 0;
    int nccl = 0;
    if (!CudaStatus(cudaDriverGetVersion(&driver), "").ok()) driver = 0;
    if (!CudaStatus(cudaRuntimeGetVersion(&runtime), "").ok()) runtime = 0;
    if (ncclGetVersion(&nccl) != ncclSuccess) nccl = 0;
    return {{"CUDA driver", "", CudaVersionText(driver)},
            {"CUDA runtime", CudaVersionText(CUDART_VERSION),
             CudaVersionText(runtime)},
            {"cuBLAS", LibraryVersionText(CUBLAS_VERSION),
             LibraryVersionText(CublasVersionInUse())},
            {"cuDNN", LibraryVersionText(CUDNN_VERSION),
             LibraryVersionText(static_cast<int64_t>(cudnnGetVersion()))},
            {"NCCL", LibraryVersionText(NCCL_VERSION_CODE),
             LibraryVersionText(nccl)}};
  }

  absl::StatusOr<std::shared_ptr<AcceleratorDevice>> Open(
      std::shared_ptr<Context> context, int index,
      const DeviceOptions& options) override {
    STOKER_ASSIGN_OR_RETURN(
        std::shared_ptr<CudaBackend> backend,
        CudaBackend::Create(std::move(context), {.device = index,
                                                 .tf32 = options.tf32,
                                                 .timeout = options.timeout}));
    return MakeSharedInProcess<OpenCudaDevice>(std::move(backend));
  }
};

}  // namespace
}  // namespace internal::gpu

std::shared_ptr<Accelerator> cuda::CreateAccelerator() {
  return std::make_shared<internal::gpu::CudaAccelerator>();
}

}  // namespace stoker
