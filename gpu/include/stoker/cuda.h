// The API for programs that link stoker::gpu. It creates the CUDA Accelerator,
// and gives batches and collectives to a model that runs on your own stream.
//
//   options.feeds = {ValueOrThrow(cuda::CreateFeed(ws.context(), 0, stream))};
//   ...
//   for (absl::StatusOr<Batch>& batch : source->Epoch()) {
//     if (!batch.ok()) return batch.status();
//     MyKernel<<<blocks, threads, 0, stream>>>(
//         cuda::Data<float>((*batch)["data"]));
//   }

#ifndef STOKER_CUDA_H_
#define STOKER_CUDA_H_

#include <cuda_runtime_api.h>

#include <memory>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/accelerator.h"
#include "stoker/communicator.h"
#include "stoker/context.h"
#include "stoker/device_feed.h"
#include "stoker/tensor.h"

namespace stoker::cuda {
#pragma GCC visibility push(default)

// Returns the same kind of Accelerator as LoadCudaAccelerator, without loading
// a module.
std::shared_ptr<Accelerator> CreateAccelerator();

// For CreateFeed and Attach, `stream` must belong to `device`, and must outlive
// the feed or the communicator. It may be the default stream, but not
// cudaStreamPerThread. While it is being captured into a graph, taking a batch
// or submitting a collective fails. Other streams may be captured at any time,
// though only non-blocking ones if `stream` is the default stream.

// A feed whose batches are ready for work that is enqueued on `stream`.
absl::StatusOr<std::shared_ptr<DeviceFeed>> CreateFeed(
    std::shared_ptr<Context> context, int device, cudaStream_t stream,
    const FeedOptions& options = {});

// Like AcceleratorDevice::Attach, but for tensors that are written and read by
// work on `stream`. Make such tensors with Buffer::Wrap and Tensor::FromBuffer.
absl::Status Attach(Communicator& world, int device, cudaStream_t stream);

// The stream that a CUDA backend computes on, for operators of your own.
absl::StatusOr<cudaStream_t> StreamOf(Backend& backend);

// The device address of a tensor's values. Throws Error if they are on the
// host, or of another type.
const void* Data(const Tensor& tensor, DataType type);
template <typename T>
const T* Data(const Tensor& tensor) {
  return static_cast<const T*>(Data(tensor, DataTypeOf<T>()));
}

#pragma GCC visibility pop
}  // namespace stoker::cuda

#endif  // STOKER_CUDA_H_
