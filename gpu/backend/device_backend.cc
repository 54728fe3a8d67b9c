// The backend's creation, destruction, synchronisation and copies.

#include "gpu/backend/device_backend.h"

#include <cstring>
#include <utility>

#include "gpu/kernels/kernel_queue.h"
#include "gpu/runtime/pools.h"

namespace stoker::internal::gpu {

absl::StatusOr<std::shared_ptr<CudaBackend>> CudaBackend::Create(
    std::shared_ptr<Context> context, const BackendOptions& options) {
  if (context == nullptr) {
    return InvalidArgument("a CUDA backend needs a context");
  }
  STOKER_ASSIGN_OR_RETURN(
      std::shared_ptr<Stream> stream,
      Stream::Create(std::move(context),
                     {.device = options.device, .timeout = options.timeout}));
  auto backend = MakeSharedInProcess<DeviceBackend>(std::move(stream), options);
  STOKER_RETURN_IF_ERROR(backend->Start(options));
  return backend;
}

DeviceBackend::DeviceBackend(std::shared_ptr<Stream> stream,
                             const BackendOptions& options)
    : stream_(std::move(stream)),
      pool_(CreateDevicePool(stream_)),
      pinned_pool_(CreatePinnedPool(stream_)),
      most_convolved_values_(options.max_convolved_values),
      throttle_(*stream_),
      spans_(stream_),
      faults_(*stream_),
      staging_(*stream_),
      blas_(*stream_),
      dnn_(*stream_, *pool_, options.tf32,
           options.max_convolution_scratch_bytes) {}

absl::Status DeviceBackend::Start(const BackendOptions& options) {
  STOKER_ASSIGN_OR_RETURN(queue_, OpenKernelQueue(*stream_));
  STOKER_RETURN_IF_ERROR(faults_.Start(*pool_, *pinned_pool_));
  STOKER_RETURN_IF_ERROR(staging_.Start(*pinned_pool_));
  queue_.fault = faults_.on_device();
  return blas_.Start(*pool_, options.tf32);
}

DeviceBackend::~DeviceBackend() {
  if (stream_->DrainUnlessHung("the end of its backend")) return;
  blas_.Abandon();
  dnn_.Abandon();
}

absl::Status DeviceBackend::LaunchStatus(cudaError_t error,
                                         std::string_view primitive) {
  if (error == cudaSuccess) return absl::OkStatus();
  return CudaStatus(error, Cat("the launch of ", primitive));
}

absl::Status DeviceBackend::Synchronize() {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  STOKER_RETURN_IF_ERROR(stream_->Drain("its operators"));
  spans_.Collect();
  return faults_.Flush();
}

absl::Status DeviceBackend::Poll() {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  spans_.Collect();
  return faults_.Poll();
}

absl::Status DeviceBackend::Copy(const Tensor& from, Tensor& to) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  if (from.type() != to.type() || from.num_bytes() != to.num_bytes()) {
    return InvalidArgument(from.Describe(), " cannot be copied into ",
                           to.Describe());
  }
  const size_t bytes = from.num_bytes();
  if (bytes == 0) {
    // A download reports faults even if it is empty. Otherwise a bad index
    // would stay hidden until the next run.
    const bool is_download = from.device() == device() && to.device().is_cpu();
    return is_download ? faults_.Flush() : absl::OkStatus();
  }
  for (const Device side : {from.device(), to.device()}) {
    if (side.is_cpu() || side == device()) continue;
    // This backend cannot know which stream of the other device last used the
    // tensor, so it could not order the copy.
    return InvalidArgument("the backend of ", device().ToString(),
                           " cannot copy a tensor on ", side.ToString(),
                           "; go through the host");
  }
  STOKER_RETURN_IF_ERROR(throttle_.Admit());
  void* target = to.mutable_data();
  if (from.device().is_cpu() && to.device().is_cpu()) {
    std::memcpy(target, from.data(), bytes);
    return absl::OkStatus();
  }
  if (from.device().is_cpu())
    return staging_.Upload(target, from.data(), bytes);
  if (!to.device().is_cpu()) {
    return stream_->CopyAsync(target, from.data(), bytes,
                              cudaMemcpyDeviceToDevice);
  }
  STOKER_RETURN_IF_ERROR(staging_.Download(target, from.data(), bytes));
  spans_.Collect();
  return faults_.Flush();
}

}  // namespace stoker::internal::gpu
