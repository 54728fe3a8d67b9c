// Elementwise functions and dropout.

#include <cmath>
#include <type_traits>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"
#include "nets/backend/element_functions.h"
#include "stoker/random.h"

namespace stoker::internal::gpu::kernels {
namespace {

// CUDA's pow may be 2 ulp off even where the exact result is an integer. An
// integer output would then be truncated to the number below.
__device__ double WholeIfNear(double power) {
  const double whole = rint(power);
  return fabs(power - whole) <= 0x1p-50 * fabs(whole) ? whole : power;
}

template <typename T>
__device__ void MapElement(const MapCall& call, int64_t item) {
  const auto offsets = call.walk.OffsetsOf(item);
  T in[3];
  for (int i = 0; i < 3; ++i) {
    in[i] = call.inputs[i].data != nullptr ? Load<T>(call.inputs[i], offsets[i])
                                           : 0;
  }
  T value = MapValue({call.op, call.alpha, call.beta, call.gradient}, in[0],
                     in[1], in[2]);
  if constexpr (std::is_same_v<T, double>) {
    if (call.op == MapOp::kPow && call.out.type <= Type::kUint64) {
      value = WholeIfNear(value);
    }
  }
  Store(call.out, item, value);
}

__device__ void MapFloats(const MapCall& call, int64_t item) {
  const int64_t width = call.walk.sizes[0];
  const RowQuad at(item, width);
  const auto offsets = call.walk.OffsetsOf(at.row, 1);
  Quad in[3] = {};
  for (int i = 0; i < 3; ++i) {
    if (call.inputs[i].data == nullptr) continue;
    const float* row =
        static_cast<const float*>(call.inputs[i].data) + offsets[i];
    in[i] = call.walk.strides[0][i] != 0 ? LoadQuad(row + at.column, at.left)
                                         : Quad{*row, *row, *row, *row};
  }
  // The loop is not unrolled, so that the switch over all functions is compiled
  // once. It shifts the quads instead of indexing them, which keeps them in
  // registers.
  Quad out = {};
#pragma unroll 1
  for (int lane = 0; lane < kQuad; ++lane) {
    const float value =
        MapValue({call.op, call.alpha, call.beta, call.gradient}, in[0][0],
                 in[1][0], in[2][0]);
    out = {out[1], out[2], out[3], call.relu && value < 0 ? 0 : value};
    for (Quad& quad : in) quad = {quad[1], quad[2], quad[3], 0};
  }
  StoreQuad(out,
            static_cast<float*>(call.out.data) + at.row * width + at.column,
            at.left);
}

__device__ void DropQuad(const Checked<DropoutCall>& call, int64_t item) {
  float ratio = call.ratio != nullptr ? *call.ratio : 0.5F;
  if (!(ratio >= 0 && ratio < 1)) {
    if (item == 0)
      Report(call.fault, {.kind = kBadDropoutRatio, .real = ratio});
    ratio = 0;
  }
  const int64_t first = item * kQuad;
  const int64_t left = call.count - first;
  if (left == 0) return;
  const uint64_t step = call.step != nullptr ? *call.step : 0;
  const auto threshold = static_cast<uint64_t>(ceilf(ratio * 0x1p24F));
  const float gain = 1 / (1 - ratio);
  Rng rng(CombineKeys({call.key, step}));
  rng.Skip(call.first_element + first);
  Quad values = LoadQuad(call.x + first, left);
  for (int i = 0; i < kQuad; ++i) {
    const bool keep = rng() >> 40 >= threshold;
    values[i] *= keep ? gain : 0;
    if (call.mask != nullptr && i < left) call.mask[first + i] = keep;
  }
  StoreQuad(values, call.out + first, left);
}

}  // namespace

cudaError_t Launch(const Queue& queue, const MapCall& call) {
  bool floats = call.out.type == Type::kFloat32;
  for (const Input& input : call.inputs) {
    floats = floats && input.type == Type::kFloat32;
  }
  if (floats) {
    return ForEachItem<MapFloats>(
        queue, call.walk.Count(1) * DivideUp(call.walk.sizes[0], kQuad), call);
  }
  return VisitWide(call.wide, [&](auto tag) {
    return ForEachItem<MapElement<decltype(tag)>>(queue, call.walk.Count(),
                                                  call);
  });
}

cudaError_t Launch(const Queue& queue, const DropoutCall& call) {
  // The ratio is checked even if there are no values.
  return ForEachItem<DropQuad>(
      queue, std::max<int64_t>(DivideUp(call.count, kQuad), 1),
      Checked<DropoutCall>{call, queue.fault});
}

}  // namespace stoker::internal::gpu::kernels
