// Turning uint8 images into normalised floats, on the device.

#ifndef STOKER_GPU_FEED_IMAGE_FLOATS_H_
#define STOKER_GPU_FEED_IMAGE_FLOATS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "gpu/kernels/queue.h"

namespace stoker::internal::gpu {

inline constexpr int kMostImageChannels = 4;

// The kernel computes out[n, c, p] = in[n, c, p] * scale[c] + shift[c], or
// reads in[n, p, c] if `channels_last` is set. Channels beyond
// kMostImageChannels use the last scale and shift.
struct NormalizeArgs {
  const uint8_t* in;
  float* out;
  int64_t images;
  int64_t channels;
  int64_t pixels;
  bool channels_last;
  float scale[kMostImageChannels];
  float shift[kMostImageChannels];
};

// Launches the kernel on the current device.
cudaError_t LaunchNormalize(const kernels::Queue& queue,
                            const NormalizeArgs& args);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_FEED_IMAGE_FLOATS_H_
