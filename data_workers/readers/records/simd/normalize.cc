#include "data_workers/readers/records/simd/normalize.h"

#include <cstdint>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data_workers/readers/records/simd/normalize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::HWY_NAMESPACE {

void NormalizeKernel(ByteScaling numbers, const uint8_t* bytes, size_t count,
                     float* out, const char* prefetch) {
  namespace hn = hwy::HWY_NAMESPACE;
  using Floats = hn::ScalableTag<float>;
  const Floats floats;
  const size_t lanes = hn::Lanes(floats);
  const auto center = hn::Set(floats, numbers.center);
  const auto scale = hn::Set(floats, numbers.scale);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    // One prefetch for each cache line lets the wait for memory overlap the
    // stores.
    if (i % 64 == 0) __builtin_prefetch(prefetch + i);
    const auto values = hn::ConvertTo(
        floats,
        hn::PromoteTo(hn::Rebind<int32_t, Floats>(),
                      hn::LoadU(hn::Rebind<uint8_t, Floats>(), bytes + i)));
    hn::StoreU(hn::Mul(hn::Sub(values, center), scale), floats, out + i);
  }
  for (; i < count; ++i) out[i] = (bytes[i] - numbers.center) * numbers.scale;
}

}  // namespace stoker::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::internal {

HWY_EXPORT(NormalizeKernel);
void NormalizeBytes(const ByteScaling& numbers, std::span<const char> bytes,
                    char* floats, const char* prefetch) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(NormalizeKernel);
  kernel(numbers, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
         reinterpret_cast<float*>(floats), prefetch);
}

}  // namespace stoker::internal
#endif
