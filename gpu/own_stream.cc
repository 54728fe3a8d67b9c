// The functions of stoker/cuda.h for callers that have their own stream.

#include <utility>

#include "gpu/backend/cuda_backend.h"
#include "gpu/feed/cuda_feed.h"
#include "gpu/nccl/attach.h"
#include "gpu/runtime/user_stream.h"
#include "stoker/cuda.h"
#include "workspace/base/errors.h"

namespace stoker::cuda {

namespace gpu = internal::gpu;

absl::StatusOr<std::shared_ptr<DeviceFeed>> CreateFeed(
    std::shared_ptr<Context> context, int device, cudaStream_t stream,
    const FeedOptions& options) {
  if (context == nullptr) {
    return internal::InvalidArgument("a feed needs a context");
  }
  STOKER_ASSIGN_OR_RETURN(gpu::UserStream user,
                          gpu::UserStream::Adopt(device, stream));
  return gpu::CreateCudaFeed(std::move(context), std::move(user), options,
                             DeviceOptions().timeout);
}

absl::Status Attach(Communicator& world, int device, cudaStream_t stream) {
  absl::StatusOr<gpu::UserStream> user = gpu::UserStream::Adopt(device, stream);
  if (user.ok()) return gpu::AttachNccl(world, *std::move(user));
  world.Abort(user.status());
  return user.status();
}

absl::StatusOr<cudaStream_t> StreamOf(Backend& backend) {
  if (auto* on_gpu = dynamic_cast<gpu::CudaBackend*>(&backend)) {
    return on_gpu->stream()->get();
  }
  return internal::InvalidArgument(
      "the backend on ", backend.device().ToString(), " has no CUDA stream");
}

const void* Data(const Tensor& tensor, DataType type) {
  if (tensor.type() == type && !tensor.device().is_cpu()) return tensor.data();
  throw Error(internal::InvalidArgument(
      "the tensor is ", tensor.Describe(), " on ", tensor.device().ToString(),
      ", not ", DataTypeName(type), " on a GPU"));
}

}  // namespace stoker::cuda
