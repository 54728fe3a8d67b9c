// Elementwise loops, sums and optimizer updates.

#include <algorithm>
#include <cstring>

#include "nets/cpu/simd/kernels.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nets/cpu/simd/arrays.cc"
#include <hwy/foreach_target.h>
#include <hwy/contrib/math/math-inl.h>
#include "nets/cpu/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::internal::simd::HWY_NAMESPACE {
namespace {

// Long sums are added in blocks, which keeps their rounding errors small.
constexpr int64_t kSumBlock = 64 * kLanes;

HWY_INLINE float Total(Vector lanes) {
  return hn::GetLane(hn::SumOfLanes(kFloats, lanes));
}

}  // namespace

void ReluKernel(const float* x, int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    StoreFirst(Rectify(LoadFirst(x + i, n - i)), out + i, n - i);
  }
}

void ReluGradientKernel(const float* dy, const float* y, int64_t n,
                        float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const auto off = hn::Le(LoadFirst(y + i, n - i), hn::Zero(kFloats));
    StoreFirst(hn::IfThenZeroElse(off, LoadFirst(dy + i, n - i)), out + i,
               n - i);
  }
}

void ClipKernel(const float* x, const float* low, const float* high, int64_t n,
                float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vector floor = LoadFirst(low + i, n - i);
    const Vector ceiling = LoadFirst(high + i, n - i);
    Vector value = LoadFirst(x + i, n - i);
    value = hn::IfThenElse(hn::Or(hn::Gt(floor, value), hn::IsNaN(floor)),
                           floor, value);
    value = hn::IfThenElse(hn::Or(hn::Lt(ceiling, value), hn::IsNaN(ceiling)),
                           ceiling, value);
    StoreFirst(value, out + i, n - i);
  }
}

void WhereKernel(const float* condition, const float* yes, const float* no,
                 int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const auto off = hn::Eq(LoadFirst(condition + i, n - i), hn::Zero(kFloats));
    StoreFirst(hn::IfThenElse(off, LoadFirst(no + i, n - i),
                              LoadFirst(yes + i, n - i)),
               out + i, n - i);
  }
}

void SqrtKernel(const float* x, int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    StoreFirst(hn::Sqrt(LoadFirst(x + i, n - i)), out + i, n - i);
  }
}

void RescaleBytesKernel(const uint8_t* x, float scale, float shift, int64_t n,
                        float* out) {
  const hn::Rebind<uint8_t, Floats> bytes;
  const hn::Rebind<int32_t, Floats> ints;
  uint8_t tail[kLanes] = {};
  for (int64_t i = 0; i < n; i += kLanes) {
    const uint8_t* from = x + i;
    if (HWY_UNLIKELY(n - i < kLanes)) {
      std::memcpy(tail, from, n - i);
      from = tail;
    }
    const Vector value =
        hn::ConvertTo(kFloats, hn::PromoteTo(ints, hn::LoadU(bytes, from)));
    StoreFirst(hn::MulAdd(value, Splat(scale), Splat(shift)), out + i, n - i);
  }
}

void ApplyAffineKernel(const Affine& affine, const float* x, const float* y,
                       int64_t n, float* out) {
  const Affine f = affine;
  for (int64_t i = 0; i < n; i += kLanes) {
    Vector value = hn::MulAdd(hn::Sub(LoadFirst(x + i, n - i), Splat(f.center)),
                              Splat(f.scale), Splat(f.shift));
    if (y != nullptr) {
      value = hn::MulAdd(LoadFirst(y + i, n - i), Splat(f.y_scale), value);
    }
    StoreFirst(value, out + i, n - i);
  }
}

float SumKernel(const float* x, int64_t n) {
  double total = 0;
  for (int64_t first = 0; first < n; first += kSumBlock) {
    Vector sums = hn::Zero(kFloats);
    for (int64_t i = first; i < std::min(n, first + kSumBlock); i += kLanes) {
      sums = hn::Add(sums, LoadFirst(x + i, n - i));
    }
    total += Total(sums);
  }
  return static_cast<float>(total);
}

void AddRowsKernel(const float* x, int64_t stride, int64_t rows, int64_t n,
                   float* sums) {
  // The hardware prefetcher can follow about this many rows at once.
  constexpr int64_t kRowsAtOnce = 16;
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    const int64_t end = std::min(rows, first + kRowsAtOnce);
    for (int64_t i = 0; i < n; i += kLanes) {
      Vector sum = LoadFirst(sums + i, n - i);
      for (int64_t row = first; row < end; ++row) {
        sum = hn::Add(sum, LoadFirst(x + row * stride + i, n - i));
      }
      StoreFirst(sum, sums + i, n - i);
    }
  }
}

float CenteredDotKernel(const float* x, float x_center, const float* y,
                        float y_center, int64_t n) {
  double total = 0;
  for (int64_t first = 0; first < n; first += kSumBlock) {
    Vector sums = hn::Zero(kFloats);
    for (int64_t i = first; i < std::min(n, first + kSumBlock); i += kLanes) {
      const Vector dx = hn::Sub(LoadFirst(x + i, n - i), Splat(x_center));
      const Vector dy = hn::Sub(LoadFirst(y + i, n - i), Splat(y_center));
      sums = hn::MulAdd(KeepFirst(dx, n - i), dy, sums);
    }
    total += Total(sums);
  }
  return static_cast<float>(total);
}

float ExpBelowKernel(const float* x, float center, int64_t n, float* out) {
  for (int64_t i = 0; i < n; i += kLanes) {
    const Vector exponent =
        KeepFirst(hn::Sub(LoadFirst(x + i, n - i), Splat(center)), n - i);
    const auto is_nan = hn::IsNaN(exponent);
    // Highway's Exp is defined for finite numbers only.
    const Vector finite =
        hn::Max(hn::IfThenZeroElse(is_nan, exponent), Splat(-200));
    StoreFirst(hn::IfThenElse(is_nan, exponent, hn::Exp(kFloats, finite)),
               out + i, n - i);
  }
  return SumKernel(out, n);
}

void SgdUpdateKernel(const SgdFactors& factors, const UpdateArrays& arrays) {
  const SgdFactors f = factors;
  const UpdateArrays a = arrays;
  for (int64_t i = 0; i < a.n; i += kLanes) {
    const int64_t left = a.n - i;
    const Vector parameter = LoadFirst(a.parameter + i, left);
    Vector change =
        hn::Mul(LoadFirst(a.gradient + i, left), Splat(f.gradient_scale));
    if (f.weight_decay != 0) {
      change = hn::MulAdd(parameter, Splat(f.weight_decay), change);
    }
    if (a.first_moment != nullptr) {
      const Vector velocity = hn::MulAdd(LoadFirst(a.first_moment + i, left),
                                         Splat(f.momentum), change);
      StoreFirst(velocity, a.first_moment + i, left);
      change = f.nesterov ? hn::MulAdd(velocity, Splat(f.momentum), change)
                          : velocity;
    }
    StoreFirst(hn::NegMulAdd(change, Splat(f.rate), parameter), a.parameter + i,
               left);
  }
}

void AdamUpdateKernel(const AdamFactors& factors, const UpdateArrays& arrays) {
  const AdamFactors f = factors;
  const UpdateArrays a = arrays;
  for (int64_t i = 0; i < a.n; i += kLanes) {
    const int64_t left = a.n - i;
    const Vector gradient =
        hn::Mul(LoadFirst(a.gradient + i, left), Splat(f.gradient_scale));
    Vector first = LoadFirst(a.first_moment + i, left);
    Vector second = LoadFirst(a.second_moment + i, left);
    first = hn::MulAdd(hn::Sub(gradient, first), Splat(f.first_weight), first);
    second = hn::MulAdd(hn::MulSub(gradient, gradient, second),
                        Splat(f.second_weight), second);
    StoreFirst(first, a.first_moment + i, left);
    StoreFirst(second, a.second_moment + i, left);
    const Vector divisor =
        hn::MulAdd(hn::Sqrt(second), Splat(f.root_scale), Splat(f.epsilon));
    const Vector decayed =
        hn::Mul(LoadFirst(a.parameter + i, left), Splat(f.decay));
    StoreFirst(
        hn::NegMulAdd(hn::Div(first, divisor), Splat(f.step_size), decayed),
        a.parameter + i, left);
  }
}

}  // namespace stoker::internal::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::internal::simd {

HWY_EXPORT(ReluKernel);
void Relu(const float* x, int64_t n, float* out) {
  HWY_DYNAMIC_DISPATCH(ReluKernel)(x, n, out);
}

HWY_EXPORT(ReluGradientKernel);
void ReluGradient(const float* dy, const float* y, int64_t n, float* out) {
  HWY_DYNAMIC_DISPATCH(ReluGradientKernel)(dy, y, n, out);
}

HWY_EXPORT(ClipKernel);
void Clip(const float* x, const float* low, const float* high, int64_t n,
          float* out) {
  HWY_DYNAMIC_DISPATCH(ClipKernel)(x, low, high, n, out);
}

HWY_EXPORT(WhereKernel);
void Where(const float* condition, const float* yes, const float* no, int64_t n,
           float* out) {
  HWY_DYNAMIC_DISPATCH(WhereKernel)(condition, yes, no, n, out);
}

HWY_EXPORT(SqrtKernel);
void Sqrt(const float* x, int64_t n, float* out) {
  HWY_DYNAMIC_DISPATCH(SqrtKernel)(x, n, out);
}

HWY_EXPORT(RescaleBytesKernel);
void RescaleBytes(const uint8_t* x, float scale, float shift, int64_t n,
                  float* out) {
  HWY_DYNAMIC_DISPATCH(RescaleBytesKernel)(x, scale, shift, n, out);
}

HWY_EXPORT(ApplyAffineKernel);
void ApplyAffine(const Affine& affine, const float* x, const float* y,
                 int64_t n, float* out) {
  HWY_DYNAMIC_DISPATCH(ApplyAffineKernel)(affine, x, y, n, out);
}

HWY_EXPORT(SumKernel);
float Sum(const float* x, int64_t n) {
  return HWY_DYNAMIC_DISPATCH(SumKernel)(x, n);
}

HWY_EXPORT(AddRowsKernel);
void AddRows(const float* x, int64_t stride, int64_t rows, int64_t n,
             float* sums) {
  HWY_DYNAMIC_DISPATCH(AddRowsKernel)(x, stride, rows, n, sums);
}

HWY_EXPORT(CenteredDotKernel);
float CenteredDot(const float* x, float x_center, const float* y,
                  float y_center, int64_t n) {
  return HWY_DYNAMIC_DISPATCH(CenteredDotKernel)(x, x_center, y, y_center, n);
}

HWY_EXPORT(ExpBelowKernel);
float ExpBelow(const float* x, float center, int64_t n, float* out) {
  return HWY_DYNAMIC_DISPATCH(ExpBelowKernel)(x, center, n, out);
}

HWY_EXPORT(SgdUpdateKernel);
void SgdUpdate(const SgdFactors& factors, const UpdateArrays& arrays) {
  HWY_DYNAMIC_DISPATCH(SgdUpdateKernel)(factors, arrays);
}

HWY_EXPORT(AdamUpdateKernel);
void AdamUpdate(const AdamFactors& factors, const UpdateArrays& arrays) {
  HWY_DYNAMIC_DISPATCH(AdamUpdateKernel)(factors, arrays);
}

}  // namespace stoker::internal::simd
#endif
