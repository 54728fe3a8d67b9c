// What each MapOp and FoldOp does to single values, for every Backend. T is
// float, double, int64_t or uint64_t.
//
// Device code defines STOKER_ELEMENT_FUNCTION, with its own qualifiers, before
// it includes this file.

#ifndef STOKER_NETS_BACKEND_ELEMENT_FUNCTIONS_H_
#define STOKER_NETS_BACKEND_ELEMENT_FUNCTIONS_H_

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "stoker/map_op.h"

#ifndef STOKER_ELEMENT_FUNCTION
#define STOKER_ELEMENT_FUNCTION inline
#endif

namespace stoker::internal {

// MapArgs without its tensors.
struct MapFunction {
  MapOp op = MapOp::kScale;
  float alpha = 1;
  float beta = 0;
  bool gradient = false;
};

namespace element {

inline constexpr double kRootHalf = 0.70710678118654752;
inline constexpr double kTwoOverRootPi = 1.1283791670955126;
inline constexpr double kGeluScale = kRootHalf * kTwoOverRootPi;
inline constexpr double kGeluCubic = 0.044715;

template <typename T>
STOKER_ELEMENT_FUNCTION bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <typename T>
STOKER_ELEMENT_FUNCTION bool IsNegative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Min(T a, T b) {
  return b < a || IsNan(b) ? b : a;
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Max(T a, T b) {
  return b > a || IsNan(b) ? b : a;
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Softplus(T x) {
  return Max<T>(x, 0) + std::log1p(std::exp(-std::fabs(x)));
}

template <typename T>
STOKER_ELEMENT_FUNCTION T GeluTanh(T x) {
  return std::tanh(static_cast<T>(kGeluScale) * x *
                   (1 + static_cast<T>(kGeluCubic) * x * x));
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    if (IsNegative(b) && b + 1 == 0) {
      return static_cast<T>(0 - static_cast<uint64_t>(a));
    }
  }
  return a / b;
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Remainder(T a, T b, bool sign_of_b) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    if (sign_of_b && rest == 0) return std::copysign(rest, b);
  } else if (b != 0 && !(IsNegative(b) && b + 1 == 0)) {
    rest = a % b;
  }
  const bool flips = sign_of_b && IsNegative(rest) != IsNegative(b);
  return flips && rest != 0 ? rest + b : rest;
}

template <typename T>
STOKER_ELEMENT_FUNCTION T Power(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return b == 2 ? a * a : std::pow(a, b);
  } else {
    auto base = static_cast<uint64_t>(a);
    if (IsNegative(b) && base != 1 && base + 1 != 0) return 0;
    uint64_t power = 1;
    for (auto bits = static_cast<uint64_t>(b); bits != 0; bits /= 2) {
      if (bits % 2 != 0) power *= base;
      base *= base;
    }
    return static_cast<T>(power);
  }
}

// clang-format off
template <typename T>
STOKER_ELEMENT_FUNCTION T OfFloats(const MapFunction& f, T a, T b, T c) {
  const T alpha = f.alpha;
  const T beta = f.beta;
  switch (f.op) {
    case MapOp::kScale: return alpha * a;
    case MapOp::kTanh: return std::tanh(a);
    case MapOp::kSigmoid: return Sigmoid(a);
    case MapOp::kExp: return std::exp(a);
    case MapOp::kLog: return std::log(a);
    case MapOp::kSqrt: return std::sqrt(a);
    case MapOp::kReciprocal: return 1 / a;
    case MapOp::kErf: return std::erf(a);
    case MapOp::kSin: return std::sin(a);
    case MapOp::kCos: return std::cos(a);
    case MapOp::kTan: return std::tan(a);
    case MapOp::kAsin: return std::asin(a);
    case MapOp::kAcos: return std::acos(a);
    case MapOp::kAtan: return std::atan(a);
    case MapOp::kSinh: return std::sinh(a);
    case MapOp::kCosh: return std::cosh(a);
    case MapOp::kAsinh: return std::asinh(a);
    case MapOp::kAcosh: return std::acosh(a);
    case MapOp::kAtanh: return std::atanh(a);
    case MapOp::kFloor: return std::floor(a);
    case MapOp::kCeil: return std::ceil(a);
    case MapOp::kRound: return std::rint(a);
    case MapOp::kGelu: return a / 2 * (1 + std::erf(a * static_cast<T>(kRootHalf)));
    case MapOp::kGeluTanh: return a / 2 * (1 + GeluTanh(a));
    case MapOp::kSoftplus: return Softplus(a);
    case MapOp::kSoftsign: return a / (1 + std::fabs(a));
    case MapOp::kMish: return a * std::tanh(Softplus(a));
    case MapOp::kElu: return beta * (a > 0 ? a : alpha * std::expm1(a));
    case MapOp::kCelu: return a > 0 ? a : alpha * std::expm1(a / alpha);
    case MapOp::kLeakyRelu: return a < 0 ? alpha * a : a;
    case MapOp::kThresholdedRelu: return a > alpha ? a : 0;
    case MapOp::kHardSigmoid: return Min<T>(Max<T>(alpha * a + beta, 0), 1);
    case MapOp::kHardSwish: return a * (Min<T>(Max<T>(a + 3, 0), 6) / 6);
    case MapOp::kShrink: return a < -alpha ? a + beta : a > alpha ? a - beta : 0;
    case MapOp::kIsNan: return IsNan(a) ? 1 : 0;
    case MapOp::kIsInf: return std::isinf(a) ? (a < 0 ? alpha : beta) : 0;
    case MapOp::kReluGradient: return b <= 0 ? 0 : a;
    case MapOp::kTanhGradient: return a * (1 - b * b);
    case MapOp::kSigmoidGradient: return a * b * (1 - b);
    case MapOp::kDivOr: return b > 0 ? a / b : c;
    default: return 0;
  }
}

template <typename T>
STOKER_ELEMENT_FUNCTION T OfIntegers(MapOp op, T a, T b) {
  const auto count = static_cast<uint64_t>(b);
  switch (op) {
    case MapOp::kBitNot: return ~a;
    case MapOp::kBitAnd: return a & b;
    case MapOp::kBitOr: return a | b;
    case MapOp::kBitXor: return a ^ b;
    case MapOp::kShiftLeft: return count < 64 ? static_cast<T>(static_cast<uint64_t>(a) << count) : 0;
    case MapOp::kShiftRight: return count < 64 ? a >> count : IsNegative(a) ? static_cast<T>(-1) : 0;
    default: return 0;
  }
}

// The derivative of a function of one float. At a kink it is PyTorch's.
template <typename T>
STOKER_ELEMENT_FUNCTION T Slope(const MapFunction& f, T x) {
  const T alpha = f.alpha;
  const T beta = f.beta;
  switch (f.op) {
    case MapOp::kLog: return 1 / x;
    case MapOp::kReciprocal: return -1 / (x * x);
    case MapOp::kErf: return static_cast<T>(kTwoOverRootPi) * std::exp(-x * x);
    case MapOp::kSin: return std::cos(x);
    case MapOp::kCos: return -std::sin(x);
    case MapOp::kTan: return 1 + std::tan(x) * std::tan(x);
    case MapOp::kAsin: return 1 / std::sqrt(1 - x * x);
    case MapOp::kAcos: return -1 / std::sqrt(1 - x * x);
    case MapOp::kAtan: return 1 / (1 + x * x);
    case MapOp::kSinh: return std::cosh(x);
    case MapOp::kCosh: return std::sinh(x);
    case MapOp::kAsinh: return 1 / std::sqrt(x * x + 1);
    case MapOp::kAcosh: return 1 / std::sqrt(x * x - 1);
    case MapOp::kAtanh: return 1 / (1 - x * x);
    case MapOp::kGelu:
      return (1 + std::erf(x * static_cast<T>(kRootHalf)) + static_cast<T>(kGeluScale) * x * std::exp(-x * x / 2)) / 2;
    case MapOp::kGeluTanh: {
      const T t = GeluTanh(x);
      return (1 + t + (1 - t * t) * x * static_cast<T>(kGeluScale) * (1 + 3 * static_cast<T>(kGeluCubic) * x * x)) / 2;
    }
    case MapOp::kSoftplus: return Sigmoid(x);
    case MapOp::kSoftsign: return 1 / ((1 + std::fabs(x)) * (1 + std::fabs(x)));
    case MapOp::kMish: {
      const T t = std::tanh(Softplus(x));
      return t + x * (1 - t * t) * Sigmoid(x);
    }
    case MapOp::kElu: return beta * (x > 0 ? 1 : alpha * std::exp(x));
    case MapOp::kCelu: return x > 0 ? 1 : std::exp(x / alpha);
    case MapOp::kLeakyRelu: return x > 0 ? 1 : alpha;
    case MapOp::kThresholdedRelu: return x > alpha ? 1 : 0;
    case MapOp::kHardSigmoid: return alpha * x + beta <= 0 ? 0 : alpha * x + beta < 1 ? alpha : 0;
    case MapOp::kHardSwish: return x <= -3 ? 0 : x < 3 ? (2 * x + 3) / 6 : 1;
    case MapOp::kShrink: return std::fabs(x) > alpha ? 1 : 0;
    case MapOp::kAbs: return x > 0 ? 1 : x < 0 ? -1 : 0;
    default: return 0;
  }
}

}  // namespace element

template <typename T>
STOKER_ELEMENT_FUNCTION T MapValue(const MapFunction& f, T a, T b, T c) {
  constexpr bool kFloats = std::is_floating_point_v<T>;
  if constexpr (kFloats) {
    if (f.gradient) return a * element::Slope(f, b);
  }
  // Unsigned arithmetic wraps.
  using Ring = std::conditional_t<kFloats, T, uint64_t>;
  const auto x = static_cast<Ring>(a);
  const auto y = static_cast<Ring>(b);
  const auto z = static_cast<Ring>(c);
  switch (f.op) {
    case MapOp::kRelu: return element::IsNegative(a) ? 0 : a;
    case MapOp::kNeg: return static_cast<T>(-x);
    case MapOp::kAbs: return static_cast<T>(a > 0 ? x : 0 - x);
    case MapOp::kSign: return a > 0 ? 1 : element::IsNegative(a) ? static_cast<T>(-1) : a;
    case MapOp::kNot: return a == 0 ? 1 : 0;
    case MapOp::kAdd: return static_cast<T>(x + y);
    case MapOp::kSub: return static_cast<T>(x - y);
    case MapOp::kMul: return static_cast<T>(x * y);
    case MapOp::kDiv: return element::Quotient(a, b);
    case MapOp::kMod: return element::Remainder(a, b, true);
    case MapOp::kFmod: return element::Remainder(a, b, false);
    case MapOp::kPow: return element::Power(a, b);
    case MapOp::kMin: return element::Min(a, b);
    case MapOp::kMax: return element::Max(a, b);
    case MapOp::kPrelu: return element::IsNegative(a) ? static_cast<T>(x * y) : a;
    case MapOp::kEqual: return a == b ? 1 : 0;
    case MapOp::kLess: return a < b ? 1 : 0;
    case MapOp::kLessOrEqual: return a <= b ? 1 : 0;
    case MapOp::kGreater: return a > b ? 1 : 0;
    case MapOp::kGreaterOrEqual: return a >= b ? 1 : 0;
    case MapOp::kWhere: return a != 0 ? b : c;
    case MapOp::kClip: return element::Min(element::Max(a, b), c);
    case MapOp::kMulAdd: return static_cast<T>(x * y + z);
    default: break;
  }
  if constexpr (kFloats) {
    return element::OfFloats(f, a, b, c);
  } else {
    return element::OfIntegers(f.op, a, b);
  }
}
// clang-format on

// Reduces the values along an axis. Initialise it with the first value, and Add
// the others in order. `place` is the index of the extreme so far.
template <typename T>
struct LineFold {
  STOKER_ELEMENT_FUNCTION void Add(FoldOp op, T next, int64_t next_place) {
    using Ring = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;
    if (op == FoldOp::kSum || op == FoldOp::kProduct) {
      const auto x = static_cast<Ring>(value);
      const auto y = static_cast<Ring>(next);
      value = static_cast<T>(op == FoldOp::kSum ? x + y : x * y);
      return;
    }
    const bool largest =
        op == FoldOp::kMax || op == FoldOp::kFirstMax || op == FoldOp::kLastMax;
    const bool last = op == FoldOp::kLastMax || op == FoldOp::kLastMin;
    const bool better = element::IsNan(next)
                            ? last || !element::IsNan(value)
                            : (largest ? next > value : next < value) ||
                                  (last && next == value);
    if (!better) return;
    value = next;
    place = next_place;
  }

  T value;
  int64_t place = 0;
};

// Whether `a`, at index i, comes before `b`, at index j, in a stable sort.
template <typename T>
STOKER_ELEMENT_FUNCTION bool SortsBefore(T a, int64_t i, T b, int64_t j,
                                         bool descending) {
  if (a == b || (element::IsNan(a) && element::IsNan(b))) return i < j;
  return (a > b || element::IsNan(a)) == descending;
}

STOKER_ELEMENT_FUNCTION bool GivesPlace(FoldOp op) {
  return op >= FoldOp::kFirstMax;
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_BACKEND_ELEMENT_FUNCTIONS_H_
