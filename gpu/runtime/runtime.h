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

// "cudaMalloc failed on cuda:0: out of memory (cudaErrorMemoryAllocation)". It
// takes the error off this thread, so that the host's next check does not find
// it. `device` is for a call that is not about the current one.
absl::Status CudaStatus(cudaError_t error, std::string_view call,
                        std::optional<int> device = std::nullopt);

// At least 1, or one line that says why there is none.
absl::StatusOr<int> CountDevices();
// An error unless that device exists.
absl::Status CheckDeviceIndex(int device);
// It makes no context.
absl::StatusOr<cudaDeviceProp> PropertiesOf(int device);

// Makes a device this thread's current one, and puts the earlier one back,
// unless the process has never used that. Choosing a device makes a context of
// hundreds of MiB on it, and each thread starts at device 0, so every rank of a
// host would otherwise take memory on the first GPU.
//
// While any thread captures a graph, CUDA forbids queries and allocations, and
// one of them ruins the capture. Ours have no part in it, so this allows them.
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
