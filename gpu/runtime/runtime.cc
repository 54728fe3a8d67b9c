#include "gpu/runtime/runtime.h"

#include <string>

#include "stoker/memory.h"

namespace stoker::internal::gpu {
namespace {

// Whether this process already has a context on `device`. This uses the driver
// API, because the runtime API would create a context to answer.
bool DeviceIsInUse(int device) {
  using GetState = int (*)(int device, unsigned* flags, int* active);
  static const auto get_state = [] {
    constexpr unsigned kVersionOfSignature = 12000;
    void* function = nullptr;
    CudaStatus(cudaGetDriverEntryPointByVersion("cuDevicePrimaryCtxGetState",
                                                &function, kVersionOfSignature,
                                                cudaEnableDefault),
               "cudaGetDriverEntryPointByVersion")
        .IgnoreError();
    return reinterpret_cast<GetState>(function);
  }();
  unsigned flags = 0;
  int active = 0;
  return get_state == nullptr || get_state(device, &flags, &active) != 0 ||
         active != 0;
}

// Sets this thread's capture mode and returns the previous one. A failure is
// not reported, since later CUDA calls will then fail too.
std::optional<cudaStreamCaptureMode> ExchangeCaptureMode(
    cudaStreamCaptureMode mode) {
  if (cudaThreadExchangeStreamCaptureMode(&mode) == cudaSuccess) return mode;
  cudaGetLastError();
  return std::nullopt;
}

}  // namespace

absl::Status CudaStatus(cudaError_t error, std::string_view call,
                        std::optional<int> device) {
  if (error == cudaSuccess) return absl::OkStatus();
  if (int current = 0; !device && cudaGetDevice(&current) == cudaSuccess) {
    device = current;
  }
  const std::string place =
      device ? Cat(" on ", Device{DeviceType::kCuda, *device}.ToString()) : "";
  cudaGetLastError();
  return absl::Status(
      error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                         : absl::StatusCode::kInternal,
      Cat(call, " failed", place, ": ", cudaGetErrorString(error), " (",
          cudaGetErrorName(error), ")"));
}

absl::StatusOr<int> CountDevices() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && count > 0) return count;
  cudaGetLastError();
  if (error == cudaSuccess || error == cudaErrorNoDevice) {
    return FailedPrecondition("there is no CUDA device");
  }
  if (error == cudaErrorInsufficientDriver) {
    return FailedPrecondition("there is no NVIDIA driver for CUDA ",
                              CUDART_VERSION / 1000, " on this machine");
  }
  return FailedPrecondition("CUDA cannot start: ", cudaGetErrorString(error),
                            " (", cudaGetErrorName(error), ")");
}

absl::Status CheckDeviceIndex(int device) {
  STOKER_ASSIGN_OR_RETURN(const int count, CountDevices());
  if (device >= 0 && device < count) return absl::OkStatus();
  return InvalidArgument("there is no device cuda:", device,
                         "; this process sees ", count,
                         count == 1 ? " device" : " devices");
}

absl::StatusOr<cudaDeviceProp> PropertiesOf(int device) {
  cudaDeviceProp properties = {};
  STOKER_RETURN_IF_ERROR(
      CudaStatus(cudaGetDeviceProperties(&properties, device),
                 "cudaGetDeviceProperties", device));
  return properties;
}

DeviceGuard::DeviceGuard(int device) {
  // A new thread reports device 0 but has no context, and cuBLAS and cuDNN
  // launch some kernels through the driver, which does not give it one.
  thread_local bool has_context = false;
  int current = 0;
  status_ = CudaStatus(cudaGetDevice(&current), "cudaGetDevice");
  if (!status_.ok()) return;
  if (current != device || !has_context) {
    status_ = CudaStatus(cudaSetDevice(device), "cudaSetDevice", device);
    if (!status_.ok()) return;
    has_context = true;
    if (current != device && DeviceIsInUse(current)) restore_ = current;
  }
  // Exchanging the mode also creates a context, so both this exchange and the
  // destructor's are made while `device` is current.
  earlier_mode_ = ExchangeCaptureMode(cudaStreamCaptureModeRelaxed);
}

DeviceGuard::~DeviceGuard() {
  if (earlier_mode_) ExchangeCaptureMode(*earlier_mode_);
  if (restore_ >= 0 && cudaSetDevice(restore_) != cudaSuccess) {
    cudaGetLastError();
  }
}

}  // namespace stoker::internal::gpu
