// GPUs, as the rest of the library sees them. Nothing here needs CUDA to build.
// Only Stoker implements these classes: a later release may add members.
//
//   auto cuda = ValueOrThrow(LoadCudaAccelerator());
//   auto gpu = ValueOrThrow(cuda->Open(ws.context(), /*index=*/0, {}));
//   source_options.feeds = {ValueOrThrow(gpu->CreateFeed({}))};
//   auto net = Net::Create(def, ws, {.backend = gpu->backend()});

#ifndef STOKER_ACCELERATOR_H_
#define STOKER_ACCELERATOR_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/backend.h"
#include "stoker/context.h"
#include "stoker/device_feed.h"
#include "stoker/tensor.h"

namespace stoker {
#pragma GCC visibility push(default)

class Communicator;

struct DeviceOptions {
  // Lets matrix products and convolutions round their inputs to TF32.
  bool tf32 = false;
  // The limit on each wait for the device.
  absl::Duration timeout = absl::Minutes(10);
};

// Copies small results, such as a loss, to the host while the device keeps
// computing. Only one thread may use it at a time.
class Readback {
 public:
  virtual ~Readback() = default;

  // Starts to copy the values that the tensors have after the backend's calls
  // so far. They replace the values of an earlier Start, which must have
  // arrived.
  virtual absl::Status Start(std::span<const Tensor* const> tensors) = 0;
  // Whether Await would return at once.
  virtual bool done() = 0;
  // Waits for the values, and returns them on the host in the order given to
  // Start. They are valid until the next Start.
  virtual absl::StatusOr<std::span<const Tensor>> Await() = 0;
};

// One device, with the stream that its backend computes on. The objects that it
// creates may outlive it. Safe for several threads.
class AcceleratorDevice {
 public:
  virtual ~AcceleratorDevice() = default;

  virtual std::shared_ptr<Backend> backend() = 0;
  // Creates a feed that copies a source's batches to this device, for the
  // backend to use.
  virtual absl::StatusOr<std::shared_ptr<DeviceFeed>> CreateFeed(
      const FeedOptions& options) = 0;
  virtual absl::StatusOr<std::unique_ptr<Readback>> CreateReadback() = 0;
  // Lets `world` take tensors on this device too. All ranks call it, each with
  // a GPU of its own. See Communicator for the order of such operations. A
  // later call, for the same GPU, only changes the stream that they follow.
  virtual absl::Status Attach(Communicator& world) = 0;
};

// A kind of device. Safe for several threads.
class Accelerator {
 public:
  struct DeviceInfo {
    std::string name;          // "NVIDIA H100 80GB HBM3".
    std::string architecture;  // "sm_90".
    int64_t memory_bytes = 0;
  };
  struct Library {
    std::string name;
    std::string built_with;  // Empty for the driver.
    std::string in_use;      // Empty if it is missing.
  };

  virtual ~Accelerator() = default;

  // Lists at least one device, in order of index. Otherwise returns an error of
  // one line, such as that there is no driver.
  virtual absl::StatusOr<std::vector<DeviceInfo>> Devices() = 0;
  virtual std::vector<Library> Libraries() = 0;
  // Opens a device. Each call creates its own stream and memory pool.
  virtual absl::StatusOr<std::shared_ptr<AcceleratorDevice>> Open(
      std::shared_ptr<Context> context, int index,
      const DeviceOptions& options) = 0;
};

// The file of the CUDA module: $STOKER_CUDA_MODULE if that is set, or else
// libstoker_cuda_module.so beside this program, in ../lib/stoker from there, or
// on the dynamic linker's search path.
absl::StatusOr<std::string> FindCudaModule();

// Loads that module, or the one at `path`, and with it the CUDA libraries. It
// stays loaded. A program that links stoker::gpu calls cuda::CreateAccelerator
// instead.
absl::StatusOr<std::shared_ptr<Accelerator>> LoadCudaAccelerator(
    const std::string& path = "");

// These copy a dense numeric tensor to the backend's device, or to the host.
// Each returns `tensor` itself if it is already there. CopyToHost waits for the
// backend.
absl::StatusOr<Tensor> CopyToDevice(Backend& backend, const Tensor& tensor);
absl::StatusOr<Tensor> CopyToHost(Backend& backend, const Tensor& tensor);

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_ACCELERATOR_H_
