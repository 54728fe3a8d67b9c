// Moving windows over images, for convolution and pooling.

#include "nets/cpu/simd/kernels.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nets/cpu/simd/windows.cc"
#include <hwy/foreach_target.h>
#include "nets/cpu/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::simd::HWY_NAMESPACE {
namespace {

// Where in the strip the patches' row for (channel, y, x) starts.
HWY_INLINE int64_t StripOffset(const PatchLayout& p, int64_t channel, int64_t y,
                               int64_t x) {
  return (channel * p.strip_height + y * p.dilation_y) * p.strip_width +
         x * p.dilation_x;
}

HWY_INLINE void GatherRow(const PatchLayout& p, const float* from, float* to) {
  const int64_t from_stride = p.stride_y * p.strip_width;
  if (p.stride_x != 1) {
    for (int64_t y = 0; y < p.out_height; ++y) {
      for (int64_t x = 0; x < p.out_width; ++x) {
        to[y * p.out_width + x] = from[y * from_stride + x * p.stride_x];
      }
    }
    return;
  }
  // A whole vector may write past the end of a line. The next line overwrites
  // that excess.
  for (int64_t y = 0; y < p.out_height; ++y) {
    int64_t x = 0;
    do {
      hn::StoreU(hn::LoadU(kFloats, from + x), kFloats, to + x);
    } while ((x += kLanes) < p.out_width);
    from += from_stride;
    to += p.out_width;
  }
}

HWY_INLINE void ScatterRow(const PatchLayout& p, const float* from, float* to) {
  const int64_t to_stride = p.stride_y * p.strip_width;
  if (p.stride_x != 1) {
    for (int64_t y = 0; y < p.out_height; ++y) {
      for (int64_t x = 0; x < p.out_width; ++x) {
        to[y * to_stride + x * p.stride_x] += from[y * p.out_width + x];
      }
    }
    return;
  }
  for (int64_t x = 0; x < p.out_width; x += kLanes) {
    const auto inside = hn::FirstN(kFloats, HWY_MIN(kLanes, p.out_width - x));
    for (int64_t y = 0; y < p.out_height; ++y) {
      float* sums = to + y * to_stride + x;
      const Vector part = hn::IfThenElseZero(
          inside, hn::LoadU(kFloats, from + y * p.out_width + x));
      hn::StoreU(hn::Add(hn::LoadU(kFloats, sums), part), kFloats, sums);
    }
  }
}

HWY_INLINE void LoadPairs(const float* from, int64_t pairs, Vector& left,
                          Vector& right) {
  HWY_ALIGN float lanes[2 * kLanes];
  hn::Store(LoadFirst(from, 2 * pairs), kFloats, lanes);
  hn::Store(LoadFirst(from + kLanes, 2 * pairs - kLanes), kFloats,
            lanes + kLanes);
  hn::LoadInterleaved2(kFloats, lanes, left, right);
}

HWY_INLINE void StorePairs(Vector left, Vector right, float* to,
                           int64_t pairs) {
  HWY_ALIGN float lanes[2 * kLanes];
  hn::StoreInterleaved2(left, right, kFloats, lanes);
  StoreFirst(hn::Load(kFloats, lanes), to, 2 * pairs);
  StoreFirst(hn::Load(kFloats, lanes + kLanes), to + kLanes,
             2 * pairs - kLanes);
}

// Returns the maxima of `count` 2 x 2 blocks, and sets `corner` to the position
// of each within its block, from 0 to 3.
HWY_INLINE Vector BlockMaxima(const float* top, int64_t width, int64_t count,
                              Vector& corner) {
  Vector values[4];
  LoadPairs(top, count, values[0], values[1]);
  LoadPairs(top + width, count, values[2], values[3]);
  Vector best = values[0];
  corner = hn::Zero(kFloats);
#pragma GCC unroll 3
  for (int i = 1; i < 4; ++i) {
    const auto better = hn::Or(hn::Gt(values[i], best), hn::IsNaN(values[i]));
    best = hn::IfThenElse(better, values[i], best);
    corner = hn::IfThenElse(better, Splat(static_cast<float>(i)), corner);
  }
  return best;
}

HWY_INLINE Vector IfCorner(Vector corner, float wanted, Vector value) {
  return hn::IfThenElseZero(hn::Eq(corner, Splat(wanted)), value);
}

}  // namespace

void GatherPatchesKernel(const PatchLayout& layout, const float* strip,
                         float* patches) {
  const PatchLayout p = layout;
  for (int64_t channel = 0; channel < p.channels; ++channel) {
    for (int64_t y = 0; y < p.window_height; ++y) {
      for (int64_t x = 0; x < p.window_width; ++x) {
        GatherRow(p, strip + StripOffset(p, channel, y, x), patches);
        patches += p.patch_stride;
      }
    }
  }
}

void LocatePatchesKernel(const PatchLayout& layout, int64_t* rows,
                         int64_t* columns) {
  const PatchLayout p = layout;
  for (int64_t channel = 0; channel < p.channels; ++channel) {
    for (int64_t y = 0; y < p.window_height; ++y) {
      for (int64_t x = 0; x < p.window_width; ++x) {
        *rows++ = StripOffset(p, channel, y, x);
      }
    }
  }
  for (int64_t y = 0; y < p.out_height; ++y) {
    for (int64_t x = 0; x < p.out_width; ++x) {
      *columns++ = y * p.stride_y * p.strip_width + x * p.stride_x;
    }
  }
}

void ScatterPatchesKernel(const PatchLayout& layout, const float* patches,
                          float* strip) {
  const PatchLayout p = layout;
  // Channels go innermost, since a load that overlaps a recent store stalls.
  for (int64_t y = 0; y < p.window_height; ++y) {
    for (int64_t x = 0; x < p.window_width; ++x) {
      for (int64_t channel = 0; channel < p.channels; ++channel) {
        const int64_t row =
            (channel * p.window_height + y) * p.window_width + x;
        ScatterRow(p, patches + row * p.patch_stride,
                   strip + StripOffset(p, channel, y, x));
      }
    }
  }
}

void CopyLinesKernel(const float* from, int64_t from_stride, int64_t lines,
                     int64_t length, float* to, int64_t to_stride) {
  for (int64_t line = 0; line < lines; ++line) {
    for (int64_t i = 0; i < length; i += kLanes) {
      StoreFirst(LoadFirst(from + i, length - i), to + i, length - i);
    }
    from += from_stride;
    to += to_stride;
  }
}

void MaxPoolHalvingKernel(const float* x, int64_t out_height, int64_t out_width,
                          float* out) {
  for (int64_t row = 0; row < out_height; ++row) {
    for (int64_t i = 0; i < out_width; i += kLanes) {
      Vector corner;
      const Vector best = BlockMaxima(x + 4 * row * out_width + 2 * i,
                                      2 * out_width, out_width - i, corner);
      StoreFirst(best, out + row * out_width + i, out_width - i);
    }
  }
}

void MaxPoolHalvingGradientKernel(const float* x, const float* dy,
                                  int64_t out_height, int64_t out_width,
                                  bool relu, float* dx) {
  for (int64_t row = 0; row < out_height; ++row) {
    for (int64_t i = 0; i < out_width; i += kLanes) {
      const int64_t count = out_width - i;
      const int64_t top = 4 * row * out_width + 2 * i;
      Vector corner;
      const Vector best = BlockMaxima(x + top, 2 * out_width, count, corner);
      Vector grad = LoadFirst(dy + row * out_width + i, count);
      if (relu) grad = hn::IfThenZeroElse(hn::Le(best, Splat(0)), grad);
      StorePairs(IfCorner(corner, 0, grad), IfCorner(corner, 1, grad), dx + top,
                 count);
      StorePairs(IfCorner(corner, 2, grad), IfCorner(corner, 3, grad),
                 dx + top + 2 * out_width, count);
    }
  }
}

}  // namespace stoker::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::internal::simd {

HWY_EXPORT(GatherPatchesKernel);
void GatherPatches(const PatchLayout& layout, const float* strip,
                   float* patches) {
  HWY_DYNAMIC_DISPATCH(GatherPatchesKernel)(layout, strip, patches);
}

HWY_EXPORT(LocatePatchesKernel);
void LocatePatches(const PatchLayout& layout, int64_t* rows, int64_t* columns) {
  HWY_DYNAMIC_DISPATCH(LocatePatchesKernel)(layout, rows, columns);
}

HWY_EXPORT(ScatterPatchesKernel);
void ScatterPatches(const PatchLayout& layout, const float* patches,
                    float* strip) {
  HWY_DYNAMIC_DISPATCH(ScatterPatchesKernel)(layout, patches, strip);
}

HWY_EXPORT(CopyLinesKernel);
void CopyLines(const float* from, int64_t from_stride, int64_t lines,
               int64_t length, float* to, int64_t to_stride) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(CopyLinesKernel);
  kernel(from, from_stride, lines, length, to, to_stride);
}

HWY_EXPORT(MaxPoolHalvingKernel);
void MaxPoolHalving(const float* x, int64_t out_height, int64_t out_width,
                    float* out) {
  HWY_DYNAMIC_DISPATCH(MaxPoolHalvingKernel)(x, out_height, out_width, out);
}

HWY_EXPORT(MaxPoolHalvingGradientKernel);
void MaxPoolHalvingGradient(const float* x, const float* dy, int64_t out_height,
                            int64_t out_width, bool relu, float* dx) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(MaxPoolHalvingGradientKernel);
  kernel(x, dy, out_height, out_width, relu, dx);
}

}  // namespace stoker::internal::simd
#endif
