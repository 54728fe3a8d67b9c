// The stream that uses batches and collectives' results: a backend's, or one of
// the caller's own.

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

  // As those of Stream. They fail, and do no harm, while the stream is being
  // captured into a graph.
  absl::StatusOr<Event> Record() const;
  absl::Status WaitFor(const Event& event) const;

 private:
  UserStream(int device, cudaStream_t stream);

  absl::Status CheckNotCaptured() const;

  int device_;
  cudaStream_t stream_;
  // One of these is set: a stream of our own has its own events.
  std::shared_ptr<EventPool> events_;
  std::shared_ptr<Stream> owned_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_USER_STREAM_H_
