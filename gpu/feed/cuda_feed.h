// The DeviceFeed on CUDA.

#ifndef STOKER_GPU_FEED_CUDA_FEED_H_
#define STOKER_GPU_FEED_CUDA_FEED_H_

#include <memory>

#include <absl/status/statusor.h>

#include "gpu/runtime/user_stream.h"
#include "stoker/context.h"
#include "stoker/device_feed.h"

namespace stoker::internal::gpu {

// `timeout` bounds the waits that belong to no queue, such as the destructor's.
absl::StatusOr<std::shared_ptr<DeviceFeed>> CreateCudaFeed(
    std::shared_ptr<Context> context, UserStream user,
    const FeedOptions& options, absl::Duration timeout);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_FEED_CUDA_FEED_H_
