// The runtime's devices, versions and errors.

#include <cuda_runtime_api.h>

#include <cstdio>
#include <string_view>

#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {
namespace {

// These calls work on a broken device, and do not report it.
cudaError_t DeviceQuery(const char* name, int device,
                        const std::function<cudaError_t(Call&)>& body) {
  Call call(name);
  cudaError_t error = call.CheckDevice();
  if (error == cudaSuccess || error == cudaErrorLaunchFailure) {
    const bool exists = device >= 0 && device < GetWorld().options.devices;
    error = exists ? body(call) : cudaErrorInvalidDevice;
  }
  if (error != cudaSuccess) ThisThread().last_error = error;
  return error;
}

int GetContextState(int device, unsigned* flags, int* active) {
  *flags = 0;
  *active = HasContext(device) ? 1 : 0;
  return 0;
}

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* meaning;
};

ErrorText Describe(cudaError_t error) {
  static constexpr ErrorText kTexts[] = {
      {cudaSuccess, "cudaSuccess", "no error"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
      {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration",
       "invalid configuration argument"},
      {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver",
       "CUDA driver version is insufficient for CUDA runtime version"},
      {cudaErrorDevicesUnavailable, "cudaErrorDevicesUnavailable",
       "CUDA-capable device(s) is/are busy or unavailable"},
      {cudaErrorNoKernelImageForDevice, "cudaErrorNoKernelImageForDevice",
       "no kernel image is available for execution on the device"},
      {cudaErrorNoDevice, "cudaErrorNoDevice",
       "no CUDA-capable device is detected"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice",
       "invalid device ordinal"},
      {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle",
       "invalid resource handle"},
      {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
      {cudaErrorLaunchOutOfResources, "cudaErrorLaunchOutOfResources",
       "too many resources requested for launch"},
      {cudaErrorLaunchFailure, "cudaErrorLaunchFailure",
       "unspecified launch failure"},
  };
  for (const ErrorText& text : kTexts) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return DeviceQuery(__func__, 0, [&](Call&) {
    *count = GetWorld().options.devices;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return DeviceQuery(__func__, 0, [&](Call&) {
    *device = ThisThread().device;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return DeviceQuery(__func__, device, [&](Call&) {
    if (GetWorld().Strikes(Fault::kBusyDevice, device)) {
      return cudaErrorDevicesUnavailable;
    }
    ThisThread().device = device;
    ThisThread().BindContext();
    return cudaSuccess;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(
    const char* symbol, void** function, unsigned /*version*/,
    unsigned long long /*flags*/, cudaDriverEntryPointQueryResult* /*found*/) {
  return RuntimeCall(__func__, [&](Call& call) {
    if (std::string_view(symbol) != "cuDevicePrimaryCtxGetState") {
      return call.Refuse(cudaErrorInvalidValue, "not a simulated function");
    }
    *function = reinterpret_cast<void*>(&GetContextState);
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return DeviceQuery(__func__, device, [&](Call&) {
    *properties = {};
    std::snprintf(properties->name, sizeof(properties->name), "Simulated GPU");
    properties->totalGlobalMem = GetWorld().options.device_bytes;
    properties->uuid.bytes[0] = static_cast<char>(device + 1);
    properties->major = 8;
    properties->multiProcessorCount = GetWorld().options.multiprocessors;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes,
                                  const void* kernel) {
  return RuntimeCall(__func__, [&](Call&) {
    if (GetWorld().Strikes(Fault::kNoKernelImage, ThisThread().device)) {
      return cudaErrorNoKernelImageForDevice;
    }
    *attributes = {};
    GetWorld().devices[ThisThread().device].loaded_kernels.insert(kernel);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return RuntimeCall(__func__, [](Call& call) {
    ++GetWorld().counters.host_synchronizations;
    AwaitDevice(call, ThisThread().device);
    return call.CheckDevice();
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  const Call call(__func__);
  *version = GetWorld().options.driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() {
  Call call(__func__);
  const cudaError_t lasting = call.CheckDevice();
  return lasting != cudaSuccess ? lasting : ThisThread().last_error;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  ThisThread().last_error = cudaSuccess;
  return error;
}

const char* cudaGetErrorName(cudaError_t error) { return Describe(error).name; }

const char* cudaGetErrorString(cudaError_t error) {
  return Describe(error).meaning;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
