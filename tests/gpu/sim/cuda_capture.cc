// What capturing a graph forbids. The graph itself stays empty.

#include <cuda_runtime_api.h>

#include <utility>

#include "tests/gpu/sim/stream.h"
#include "tests/gpu/sim/world.h"

namespace stoker::sim {

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle,
                                   cudaStreamCaptureMode mode) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = StreamHandles::Find(call, handle);
    if (!stream) return cudaErrorInvalidResourceHandle;
    if (mode != cudaStreamCaptureModeGlobal) {
      return call.Refuse(cudaErrorInvalidValue, "not a simulated mode");
    }
    GetWorld().captured.insert(stream.get());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return RuntimeCall(__func__, [&](Call& call) {
    *graph = nullptr;
    const auto stream = StreamHandles::Find(call, handle);
    return GetWorld().captured.erase(stream.get()) > 0
               ? cudaSuccess
               : call.Refuse(cudaErrorIllegalState, "no capture has begun");
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle,
                                  cudaStreamCaptureStatus* status) {
  return RuntimeCall(__func__, [&](Call& call) {
    const auto stream = Stream::Find(call, handle);
    if (!stream) return cudaErrorInvalidResourceHandle;
    *status = GetWorld().captured.contains(stream.get())
                  ? cudaStreamCaptureStatusActive
                  : cudaStreamCaptureStatusNone;
    return cudaSuccess;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  const Call call(__func__);
  ThisThread().BindContext();
  std::swap(*mode, ThisThread().capture_mode);
  return cudaSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace stoker::sim
