// The functions that a Backend applies to elements. It includes nothing, so
// that device code can use it.

#ifndef STOKER_MAP_OP_H_
#define STOKER_MAP_OP_H_

namespace stoker {
#pragma GCC visibility push(default)

// The operands are a, b and c, and the settings alpha and beta. A function with
// the name of an ONNX operator has that operator's meaning.
enum class MapOp {
  // These take floats only.
  kScale,  // alpha * a
  kTanh,
  kSigmoid,
  kExp,
  kLog,
  kSqrt,
  kReciprocal,
  kErf,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kFloor,
  kCeil,
  kRound,
  kGelu,
  kGeluTanh,  // Gelu's approximation by tanh.
  kSoftplus,
  kSoftsign,
  kMish,
  kElu,  // beta * (a > 0 ? a : alpha * (exp(a) - 1))
  kCelu,
  kLeakyRelu,
  kThresholdedRelu,
  kHardSigmoid,
  kHardSwish,
  kShrink,  // alpha is the threshold, and beta the bias.
  kIsNan,
  kIsInf,  // alpha and beta say whether -infinity and +infinity count.
  // `a` is the gradient of the function's output, and `b` that output.
  kReluGradient,
  kTanhGradient,
  kSigmoidGradient,
  kDivOr,  // b > 0 ? a / b : c

  // These take floats and integers. Integers wrap, and their division by 0
  // gives 0.
  kRelu,
  kNeg,
  kAbs,
  kSign,
  kNot,  // a == 0
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,   // With the sign of b.
  kFmod,  // With the sign of a.
  kPow,
  kMin,  // kMin and kMax propagate a NaN.
  kMax,
  kPrelu,  // a < 0 ? a * b : a
  kEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kWhere,   // a != 0 ? b : c
  kClip,    // min(max(a, b), c)
  kMulAdd,  // a * b + c

  // These take integers and bools only.
  kBitNot,
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
};

// How the elements along an axis are reduced to one. A NaN is both the largest
// and the smallest.
enum class FoldOp {
  kSum,
  kProduct,
  kMax,
  kMin,
  // These give the index of the first or the last extreme.
  kFirstMax,
  kLastMax,
  kFirstMin,
  kLastMin,
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_MAP_OP_H_
