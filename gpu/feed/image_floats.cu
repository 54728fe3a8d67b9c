#include "gpu/feed/image_floats.h"
#include "gpu/kernels/launch.cuh"

namespace stoker::internal::gpu {
namespace {

// A thread takes all channels of a pixel, so a warp's reads and writes are
// contiguous in either layout.
__device__ void NormalizePixel(const NormalizeArgs& args, int64_t item) {
  const int64_t first_plane = item / args.pixels * args.channels;
  const int64_t pixel = item % args.pixels;
  for (int64_t c = 0; c < args.channels; ++c) {
    const int64_t to = (first_plane + c) * args.pixels + pixel;
    const int64_t from = args.channels_last ? item * args.channels + c : to;
    const int64_t k = c < kMostImageChannels ? c : kMostImageChannels - 1;
    args.out[to] =
        static_cast<float>(args.in[from]) * args.scale[k] + args.shift[k];
  }
}

}  // namespace

cudaError_t LaunchNormalize(const kernels::Queue& queue,
                            const NormalizeArgs& args) {
  return kernels::ForEachItem<NormalizePixel>(queue, args.images * args.pixels,
                                              args);
}

}  // namespace stoker::internal::gpu
