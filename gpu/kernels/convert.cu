// Filling tensors, and changing their type.

#include <cmath>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"

namespace stoker::internal::gpu::kernels {
namespace {

template <typename T>
__device__ void CastElement(const CastCall& call, int64_t item) {
  Store(call.out, item, Load<T>(call.x, item));
}

__device__ void RescaleElement(const RescaleCall& call, int64_t item) {
  call.out[item] = fmaf(Load<float>(call.x, item), call.scale, call.shift);
}

// The fast path for aligned uint8 input, such as images.
__device__ void RescaleFourBytes(const RescaleCall& call, int64_t item) {
  const int64_t first = item * kQuad;
  if (call.count - first < kQuad) {
    for (int64_t i = first; i < call.count; ++i) RescaleElement(call, i);
    return;
  }
  const uchar4 bytes = static_cast<const uchar4*>(call.x.data)[item];
  const auto rescaled = [&](float x) {
    return fmaf(x, call.scale, call.shift);
  };
  StoreQuad({rescaled(bytes.x), rescaled(bytes.y), rescaled(bytes.z),
             rescaled(bytes.w)},
            call.out + first, kQuad);
}

__device__ void FillElement(const FillCall& call, int64_t item) {
  // Adding 0 would lose the sign of -0.
  Store(call.out, item,
        call.step == 0 ? call.first
                       : call.first + static_cast<double>(item) * call.step);
}

}  // namespace

cudaError_t Launch(const Queue& queue, const CastCall& call) {
  return VisitWide(call.wide, [&](auto tag) {
    return ForEachItem<CastElement<decltype(tag)>>(queue, call.count, call);
  });
}

cudaError_t Launch(const Queue& queue, const RescaleCall& call) {
  if (call.x.type == Type::kUint8 && IsAligned(call.x.data, sizeof(uchar4))) {
    return ForEachItem<RescaleFourBytes>(queue, DivideUp(call.count, kQuad),
                                         call);
  }
  return ForEachItem<RescaleElement>(queue, call.count, call);
}

cudaError_t Launch(const Queue& queue, const FillCall& call) {
  return ForEachItem<FillElement>(queue, call.count, call);
}

}  // namespace stoker::internal::gpu::kernels
