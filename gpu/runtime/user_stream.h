// The stream that consumes batches and the results of collectives. It is either
// a backend's stream or one that the caller created.

#ifndef STOKER_GPU_RUNTIME_USER_STREAM_H_
#define STOKER_GPU_RUNTIME_USER_STREAM_H_

#include <cuda_runtime_api.h>

#include <memory>

#include "gpu/runtime/stream.h"

namespace stoker::internal::gpu {

// Safe for several threads.
class UserStream {
 public:
  explicit UserStream(std::shared_ptr<Stream> stream);
  // `stream` must outlive the result.
  static absl::StatusOr<UserStream> Adopt(int device, cudaStream_t stream);

  Device device() const { return {DeviceType::kCuda, device_}; }

  // These work like Stream's methods. While the stream is being captured into a
  // graph, they fail and leave the capture intact.
  absl::StatusOr<Event> Record() const;
  absl::Status WaitFor(const Event& event) const;

 private:
  UserStream(int device, cudaStream_t stream);

  absl::Status CheckNotCaptured() const;

  int device_;
  cudaStream_t stream_;
  // Exactly one of these two is set: `events_` for the caller's stream, or
  // `owned_` for a Stream, which has its own event pool.
  std::shared_ptr<EventPool> events_;
  std::shared_ptr<Stream> owned_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_USER_STREAM_H_
