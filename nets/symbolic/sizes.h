// Comparing sizes and shapes that may contain symbols. A check on such sizes
// fails only if it is sure to, and is repeated with numbers when the net runs.

#ifndef STOKER_NETS_SYMBOLIC_SIZES_H_
#define STOKER_NETS_SYMBOLIC_SIZES_H_

#include <algorithm>
#include <vector>

#include "stoker/expr.h"

namespace stoker::internal {

// False only if the sizes differ by a number other than 0.
inline bool MayEqual(const Expr& a, const Expr& b) {
  return (a - b).number().value_or(0) == 0;
}

inline bool MayEqual(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  return std::ranges::equal(
      a, b, [](const Expr& x, const Expr& y) { return MayEqual(x, y); });
}

inline bool MayBePositive(const Expr& size) {
  return size.number().value_or(1) > 0;
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_SYMBOLIC_SIZES_H_
