// Vectors of floats, whole or in part. Included once for each instruction set.

#if defined(STOKER_NETS_CPU_SIMD_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_NETS_CPU_SIMD_LANES_INL_H_
#undef STOKER_NETS_CPU_SIMD_LANES_INL_H_
#else
#define STOKER_NETS_CPU_SIMD_LANES_INL_H_
#endif

#include <cstdint>
#include <cstring>

#include <hwy/highway.h>

#include "nets/cpu/simd/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
static_assert(kLanes <= kMaxLanes);

HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }

// Loads `count` floats and fills the other lanes with zeros. It never reads
// past those floats.
HWY_INLINE Vector LoadFirst(const float* from, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(kFloats, from);
  if (count <= 0) return hn::Zero(kFloats);
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return hn::Load(kFloats, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#endif
}

HWY_INLINE void StoreFirst(Vector value, float* to, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(value, kFloats, to);
  if (count <= 0) return;
#if HWY_MEM_OPS_MIGHT_FAULT
  HWY_ALIGN float lanes[kLanes];
  hn::Store(value, kFloats, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#else
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#endif
}

// `value` with zeros after its first `count` lanes.
HWY_INLINE Vector KeepFirst(Vector value, int64_t count) {
  if (HWY_LIKELY(count >= kLanes)) return value;
  return hn::IfThenElseZero(hn::FirstN(kFloats, count), value);
}

// Relu. Unlike a maximum with zero, it keeps NaN.
HWY_INLINE Vector Rectify(Vector x) {
  return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kFloats)), x);
}

}  // namespace stoker::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // STOKER_NETS_CPU_SIMD_LANES_INL_H_
