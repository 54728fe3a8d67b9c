// How a queue's batches get to a device, such as a GPU.

#ifndef STOKER_DEVICE_FEED_H_
#define STOKER_DEVICE_FEED_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/memory.h"
#include "stoker/tensor.h"

namespace stoker {
namespace internal {
class DevicePrefetch;
}  // namespace internal
#pragma GCC visibility push(default)

// Turns uint8 images into float32 on the device, so that a quarter of the bytes
// cross: (x / 255 - mean[channel]) / stddev[channel]. The result is always
// [N, C, ...].
struct DeviceNormalization {
  // One value for all channels, or one for each of up to four.
  std::vector<float> mean = {0};
  std::vector<float> stddev = {1};
  bool channels_last = false;  // The images come as [N, ..., C].
};

inline constexpr int64_t kAutoPinnedBytes = -1;

struct FeedOptions {
  // Pinned memory for the batches that are being built, queued or copied. By
  // default it grows to what they need, up to a quarter of the machine's
  // memory for each feed. A size is taken at once, and never grows. What does
  // not fit is pageable, which is slower, and counted.
  int64_t pinned_bytes = kAutoPinnedBytes;
  // How many batches of a queue are copied ahead of the one in use.
  int batches_ahead = 2;
  std::map<std::string, DeviceNormalization> normalize;  // By blob.
  // Blobs that stay on the host. Lists and strings always do.
  std::vector<std::string> host_blobs;
};

// Pinned memory and a copy stream for one device, and the stream that uses the
// batches. Get one from stoker/accelerator.h or stoker/cuda.h, and put it in
// SourceOptions::feeds. Sources may share it. Safe for several threads. Only
// Stoker implements it.
//
// A batch that a queue hands out may be used on that stream at once. Let go of
// it as soon as the work that reads it is enqueued: its memory is not written
// again before that work has run.
class DeviceFeed {
 public:
  struct Stats {
    int64_t batches = 0;
    int64_t bytes = 0;           // Copied to the device.
    int64_t pageable_bytes = 0;  // Those that were not in pinned memory.
    int64_t overflows = 0;       // Buffers that found no room in it.
  };

  virtual ~DeviceFeed() = default;

  virtual Device device() const = 0;
  virtual const FeedOptions& options() const = 0;
  virtual Stats stats() const = 0;
  // Where batches are best built.
  virtual MemoryPool& host_pool() = 0;

 protected:
  friend class internal::DevicePrefetch;

  // For the library's own feeds and queues.
  struct Upload {
    std::string_view queue;
    int64_t batch_index = 0;
    std::span<const std::string> names;
    std::span<Tensor> tensors;  // Replaced by those on the device.
    // The host waits if it is many batches ahead of the device.
    absl::Duration timeout;
    absl::FunctionRef<bool()> cancelled;
  };
  // Starts the copy, and returns a ticket for Deliver.
  virtual absl::StatusOr<int64_t> Start(const Upload& upload) = 0;
  // Makes the using stream, but not the host, wait for that copy.
  virtual absl::Status Deliver(int64_t ticket) = 0;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DEVICE_FEED_H_
