// The CUDA runtime's errors and devices.

#ifndef STOKER_GPU_RUNTIME_RUNTIME_H_
#define STOKER_GPU_RUNTIME_RUNTIME_H_

#include <cuda_runtime_api.h>

#include <optional>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "workspace/base/errors.h"

// Calls a function of the runtime, and returns its error with its name.
#define STOKER_CUDA_CALL(function, ...) \
  STOKER_RETURN_IF_ERROR(               \
      ::stoker::internal::gpu::CudaStatus(function(__VA_ARGS__), #function))

namespace stoker::internal::gpu {

// Converts a CUDA error to a status such as "cudaMalloc failed on cuda:0: out
// of memory (cudaErrorMemoryAllocation)". Clears this thread's last error, so
// that the host program's next check does not find it. Pass `device` if the
// call was not about the current device.
absl::Status CudaStatus(cudaError_t error, std::string_view call,
                        std::optional<int> device = std::nullopt);

// Returns the number of devices, or a one-line error that says why there is
// none.
absl::StatusOr<int> CountDevices();
// Returns an error unless `device` exists.
absl::Status CheckDeviceIndex(int device);
// Returns a device's properties without creating a context on it.
absl::StatusOr<cudaDeviceProp> PropertiesOf(int device);

// Makes a device current on this thread for a scope. It then restores the
// previous device, unless the process has no context there. Selecting a device
// creates a context of hundreds of MiB, and each thread starts at device 0, so
// every rank of a host would otherwise take memory on the first GPU.
//
// The guard also relaxes this thread's capture mode. By default, while any
// thread captures a graph, a query or an allocation fails and invalidates the
// capture. Stoker's calls are never part of a capture, so they are safe to
// allow.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();

  const absl::Status& status() const { return status_; }

 private:
  int restore_ = -1;
  std::optional<cudaStreamCaptureMode> earlier_mode_;
  absl::Status status_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_RUNTIME_H_
