#include "gpu/runtime/user_stream.h"

#include <utility>

#include "gpu/runtime/runtime.h"

namespace stoker::internal::gpu {

UserStream::UserStream(int device, cudaStream_t stream)
    : device_(device),
      stream_(stream),
      events_(std::make_shared<EventPool>(device, /*timed=*/false)) {}

UserStream::UserStream(std::shared_ptr<Stream> stream)
    : device_(stream->device().index),
      stream_(stream->get()),
      owned_(std::move(stream)) {}

absl::StatusOr<UserStream> UserStream::Adopt(int device, cudaStream_t stream) {
  STOKER_RETURN_IF_ERROR(CheckDeviceIndex(device));
  if (stream == cudaStreamPerThread) {
    return InvalidArgument(
        "cudaStreamPerThread is another stream on each thread; pass one that "
        "you have created");
  }
  const DeviceGuard guard(device);
  STOKER_RETURN_IF_ERROR(guard.status());
  UserStream user(device, stream);
  STOKER_RETURN_IF_ERROR(user.CheckNotCaptured());
  int owner = 0;
  STOKER_CUDA_CALL(cudaStreamGetDevice, stream, &owner);
  if (owner == device) return user;
  return InvalidArgument("the stream belongs to cuda:", owner,
                         ", so it cannot be used on cuda:", device);
}

absl::StatusOr<Event> UserStream::Record() const {
  STOKER_RETURN_IF_ERROR(CheckNotCaptured());
  return owned_ != nullptr ? owned_->Record() : events_->Record(stream_);
}

absl::Status UserStream::WaitFor(const Event& event) const {
  STOKER_RETURN_IF_ERROR(CheckNotCaptured());
  return owned_ != nullptr ? owned_->WaitFor(event)
                           : event.Precede(device_, stream_);
}

// During a capture, a wait would invalidate the graph, and a recorded event
// would pull Stoker's own streams into it.
absl::Status UserStream::CheckNotCaptured() const {
  const DeviceGuard guard(device_);
  STOKER_RETURN_IF_ERROR(guard.status());
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  STOKER_CUDA_CALL(cudaStreamIsCapturing, stream_, &capture);
  if (capture == cudaStreamCaptureStatusNone) return absl::OkStatus();
  return FailedPrecondition(
      "the stream on ", device().ToString(),
      " is being captured into a graph; take batches and run collectives "
      "outside the capture");
}

}  // namespace stoker::internal::gpu
