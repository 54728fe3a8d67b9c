// One loop serves both passes: it mixes whole vectors of pixels from several
// rows. For the columns, strips of the image are transposed in the cache.

#include "data_workers/readers/images/transforms/simd/resample.h"

#include <algorithm>
#include <bit>
#include <cstring>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "data_workers/readers/images/transforms/simd/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/cache_control.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::resample::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(std::endian::native == std::endian::little);

// Vectors of 512 bits slow some processors' clocks, and so the decoding, by
// more than they gain here.
using Words = hn::CappedTag<uint32_t, 8>;
using Ints = hn::RebindToSigned<Words>;
using PixelVector = hn::Vec<Words>;
using IntVector = hn::Vec<Ints>;
constexpr Words kWords;
constexpr Ints kInts;
constexpr int kLanes = hn::MaxLanes(kWords);

struct Channels {
  IntVector red;
  IntVector green;
  IntVector blue;
};

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void AddPair(PixelVector a, PixelVector b, const int16_t* weights,
                        Channels& sums) {
  const auto weighted = [&](int shift) {
    const int from_a = static_cast<uint8_t>(hn::GetLane(a) >> shift);
    const int from_b = static_cast<uint8_t>(hn::GetLane(b) >> shift);
    return hn::Set(kInts, from_a * weights[0] + from_b * weights[1]);
  };
  sums.red = hn::Add(sums.red, weighted(0));
  sums.green = hn::Add(sums.green, weighted(8));
  sums.blue = hn::Add(sums.blue, weighted(16));
}

HWY_INLINE void TransposeBlock(const uint32_t* in, int64_t in_stride,
                               uint32_t* out, int64_t out_stride) {
  for (int y = 0; y < 4; ++y) {
    for (int x = 0; x < 4; ++x) out[x * out_stride + y] = in[y * in_stride + x];
  }
}

#else

using Shorts = hn::Repartition<int16_t, Words>;

// Multiplies the two 16-bit halves of each lane by their weights, and adds both
// products to that lane of `sum`.
HWY_INLINE IntVector AddProducts(PixelVector halves, hn::Vec<Shorts> weights,
                                 IntVector sum) {
  IntVector rest = hn::Zero(kInts);
  const IntVector some = hn::ReorderWidenMulAccumulate(
      kInts, hn::BitCast(Shorts(), halves), weights, hn::Zero(kInts), rest);
  return hn::Add(sum, hn::RearrangeToOddPlusEven(some, rest));
}

// Adds a * weights[0] + b * weights[1] to each channel.
HWY_INLINE void AddPair(PixelVector a, PixelVector b, const int16_t* weights,
                        Channels& sums) {
  int32_t both;
  std::memcpy(&both, weights, sizeof(both));
  const auto factors = hn::BitCast(Shorts(), hn::Set(kInts, both));
  const PixelVector low_bytes = hn::Set(kWords, 0x00ff00ff);
  const PixelVector low_half = hn::Set(kWords, 0x0000ffff);
  // Each lane has half of a pixel from `a`, and the same half from `b`.
  const PixelVector red_green =
      hn::Or(hn::And(a, low_half), hn::ShiftLeft<16>(b));
  const PixelVector blue =
      hn::Or(hn::ShiftRight<16>(a), hn::AndNot(low_half, b));
  const hn::Repartition<uint16_t, Words> halves;
  const PixelVector green =
      hn::BitCast(kWords, hn::ShiftRight<8>(hn::BitCast(halves, red_green)));
  sums.red = AddProducts(hn::And(red_green, low_bytes), factors, sums.red);
  sums.green = AddProducts(green, factors, sums.green);
  sums.blue = AddProducts(hn::And(blue, low_bytes), factors, sums.blue);
}

// Transposes a block of four by four pixels.
HWY_INLINE void TransposeBlock(const uint32_t* in, int64_t in_stride,
                               uint32_t* out, int64_t out_stride) {
  const hn::Full128<uint32_t> four;
  const auto a = hn::LoadU(four, in);
  const auto b = hn::LoadU(four, in + in_stride);
  const auto c = hn::LoadU(four, in + 2 * in_stride);
  const auto d = hn::LoadU(four, in + 3 * in_stride);
  const auto ac_left = hn::InterleaveLower(four, a, c);
  const auto bd_left = hn::InterleaveLower(four, b, d);
  const auto ac_right = hn::InterleaveUpper(four, a, c);
  const auto bd_right = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, ac_left, bd_left), four, out);
  hn::StoreU(hn::InterleaveUpper(four, ac_left, bd_left), four,
             out + out_stride);
  hn::StoreU(hn::InterleaveLower(four, ac_right, bd_right), four,
             out + 2 * out_stride);
  hn::StoreU(hn::InterleaveUpper(four, ac_right, bd_right), four,
             out + 3 * out_stride);
}

#endif

// Both sizes are rounded up to a multiple of four.
HWY_INLINE void Transpose(PixelRows in, int width, int height, PixelRows out) {
  for (int y = 0; y < height; y += 4) {
    for (int x = 0; x < width; x += 4) {
      TransposeBlock(in.row(y) + x, in.stride, out.row(x) + y, out.stride);
    }
  }
}

HWY_INLINE IntVector ToLevel(IntVector sum) {
  return hn::Min(hn::Max(hn::ShiftRight<kTapBits>(sum), hn::Zero(kInts)),
                 hn::Set(kInts, 255));
}

HWY_INLINE Channels ToLevels(const Channels& sums) {
  return {ToLevel(sums.red), ToLevel(sums.green), ToLevel(sums.blue)};
}

// Computes the weighted sum of `count` strips that lie `stride` apart, and
// calls `use(lane, levels)` for each vector of the result. If a strip holds two
// vectors or more, one loop computes two of them.
template <typename Use>
HWY_INLINE void MixStrip(const uint32_t* strip, int64_t stride,
                         const int16_t* weights, int count, const Use& use) {
  constexpr bool kInPairs = 2 * kLanes <= kPixelStrip;
  const IntVector half = hn::Set(kInts, 1 << (kTapBits - 1));
  for (int lane = 0; lane < kPixelStrip; lane += (kInPairs ? 2 : 1) * kLanes) {
    Channels left = {half, half, half};
    Channels right = left;
    const uint32_t* a = strip + lane;
    for (int tap = 0; tap < count; tap += 2, a += 2 * stride) {
      // Taps go in pairs. If `count` is odd, the last one's partner has weight
      // zero, and may be a spare row below the image.
      const uint32_t* b = a + stride;
      AddPair(hn::LoadU(kWords, a), hn::LoadU(kWords, b), weights + tap, left);
      if constexpr (kInPairs) {
        AddPair(hn::LoadU(kWords, a + kLanes), hn::LoadU(kWords, b + kLanes),
                weights + tap, right);
      }
    }
    use(lane, ToLevels(left));
    if constexpr (kInPairs) use(lane + kLanes, ToLevels(right));
  }
}

HWY_INLINE PixelVector Pack(const Channels& levels) {
  return hn::BitCast(kWords,
                     hn::Or(hn::Or(levels.red, hn::ShiftLeft<8>(levels.green)),
                            hn::ShiftLeft<16>(levels.blue)));
}

struct ToBytes {
  using Tag = hn::Rebind<uint8_t, Words>;
  HWY_INLINE hn::Vec<Tag> operator()(IntVector levels, int /*channel*/) const {
    return hn::DemoteTo(Tag(), levels);
  }
};

struct ToFloats {
  using Tag = hn::Rebind<float, Words>;
  HWY_INLINE hn::Vec<Tag> operator()(IntVector levels, int channel) const {
    return hn::Mul(
        hn::Sub(hn::ConvertTo(Tag(), levels), hn::Set(Tag(), center[channel])),
        hn::Set(Tag(), scale[channel]));
  }

  std::array<float, 3> center;
  std::array<float, 3> scale;
};

// Writes `count` pixels from pixel `at` on. `plane` is the distance between
// the channels' planes, or 0 to interleave them.
template <typename Convert, typename T>
HWY_INLINE void Write(const Channels& levels, const Convert& convert, int count,
                      int64_t plane, int64_t at, T* out) {
  const typename Convert::Tag tag;
  const auto red = convert(levels.red, 0);
  const auto green = convert(levels.green, 1);
  const auto blue = convert(levels.blue, 2);
  T spare[3 * kLanes];
  const bool is_whole = count >= kLanes;
  if (plane == 0) {
    hn::StoreInterleaved3(red, green, blue, tag,
                          is_whole ? out + 3 * at : spare);
    if (!is_whole) std::copy_n(spare, 3 * count, out + 3 * at);
    return;
  }
  T* const to = is_whole ? out + at : spare;
  const int64_t step = is_whole ? plane : kLanes;
  hn::StoreU(red, tag, to);
  hn::StoreU(green, tag, to + step);
  hn::StoreU(blue, tag, to + 2 * step);
  for (int channel = 0; !is_whole && channel < 3; ++channel) {
    std::copy_n(spare + channel * kLanes, count, out + channel * plane + at);
  }
}

template <typename Convert, typename T>
void MixRows(PixelRows in, int width, const FilterTaps& taps,
             const Convert convert, int64_t plane, T* out) {
  int64_t at = 0;
  for (const FilterTaps::Output output : taps.outputs) {
    const uint32_t* first = in.row(output.first);
    const int16_t* weights = taps.weights.data() + output.weights;
    for (int x = 0; x < width; x += kPixelStrip) {
      MixStrip(first + x, in.stride, weights, output.count,
               [&](int lane, const Channels& levels) HWY_ATTR {
                 if (x + lane >= width) return;
                 Write(levels, convert, width - x - lane, plane, at + x + lane,
                       out);
               });
    }
    at += width;
  }
}

// Like MixRows, for aligned planes of floats, but with non-temporal stores. A
// batch is far larger than the cache, and an ordinary store would first read
// each cache line that it writes.
void StreamRows(PixelRows in, int width, const FilterTaps& taps,
                const ToFloats convert, int64_t plane, float* out) {
  const ToFloats::Tag tag;
  for (const FilterTaps::Output output : taps.outputs) {
    const uint32_t* first = in.row(output.first);
    const int16_t* weights = taps.weights.data() + output.weights;
    for (int x = 0; x < width; x += kPixelStrip, out += kPixelStrip) {
      MixStrip(first + x, in.stride, weights, output.count,
               [&](int lane, const Channels& levels) HWY_ATTR {
                 hn::Stream(convert(levels.red, 0), tag, out + lane);
                 hn::Stream(convert(levels.green, 1), tag, out + plane + lane);
                 hn::Stream(convert(levels.blue, 2), tag,
                            out + 2 * plane + lane);
               });
    }
  }
  hwy::FlushStream();
}

}  // namespace

void ColumnsKernel(PixelRows in, bool transposed, int height,
                   const FilterTaps& taps, uint32_t* scratch, PixelRows out) {
  const auto width = static_cast<int>(taps.outputs.size());
  // In `mixed` and `turned`, each row holds one column of the strip.
  const PixelRows mixed = {scratch, kPixelStrip};
  const PixelRows turned = {mixed.row(width + 4), kPixelStrip};
  const int16_t* const weights = taps.weights.data();
  for (int y = 0; y < height; y += kPixelStrip) {
    const PixelRows columns =
        transposed ? PixelRows{in.first + y, in.stride} : turned;
    if (!transposed) {
      Transpose({in.row(y), in.stride}, taps.length, kPixelStrip, turned);
    }
    uint32_t* to = mixed.first;
    for (const FilterTaps::Output output : taps.outputs) {
      MixStrip(columns.row(output.first), columns.stride,
               weights + output.weights, output.count,
               [to](int lane, const Channels& levels)
                   HWY_ATTR { hn::StoreU(Pack(levels), kWords, to + lane); });
      to += kPixelStrip;
    }
    Transpose(mixed, kPixelStrip, width, {out.row(y), out.stride});
  }
}

void RowsKernel(PixelRows in, int width, const FilterTaps& taps,
                const PixelSink& out) {
  constexpr int64_t kLeastStreamedPlane = 128 * 128;
  const int64_t plane =
      out.planar ? static_cast<int64_t>(taps.outputs.size()) * width : 0;
  const ToFloats to_floats = {out.center, out.scale};
  if (out.bytes != nullptr) {
    MixRows(in, width, taps, ToBytes(), plane, out.bytes);
  } else if (plane >= kLeastStreamedPlane && width % kPixelStrip == 0 &&
             reinterpret_cast<uintptr_t>(out.floats) % 64 == 0) {
    StreamRows(in, width, taps, to_floats, plane, out.floats);
  } else {
    MixRows(in, width, taps, to_floats, plane, out.floats);
  }
}

}  // namespace stoker::internal::resample::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::internal::resample {

HWY_EXPORT(ColumnsKernel);
void Columns(const PixelRows& in, bool transposed, int height,
             const FilterTaps& taps, PixelBuffer& scratch,
             const PixelRows& out) {
  const int64_t columns = std::ssize(taps.outputs) + 4 + taps.length + 4;
  uint32_t* strips = scratch.Reserve(columns * kPixelStrip);
  HWY_DYNAMIC_DISPATCH(ColumnsKernel)
  (in, transposed, height, taps, strips, out);
}

HWY_EXPORT(RowsKernel);
void Rows(const PixelRows& in, int width, const FilterTaps& taps,
          const PixelSink& out) {
  HWY_DYNAMIC_DISPATCH(RowsKernel)(in, width, taps, out);
}

}  // namespace stoker::internal::resample
#endif
