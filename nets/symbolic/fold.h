// Combining thousands of formulas.

#ifndef STOKER_NETS_SYMBOLIC_FOLD_H_
#define STOKER_NETS_SYMBOLIC_FOLD_H_

#include <functional>
#include <span>

#include "stoker/expr.h"

namespace stoker::internal {

// Combines the formulas in halves, and gives 0 for none. A formula is
// immutable, so adding terms one by one would copy the growing sum each time.
template <typename Combine>
Expr FoldInHalves(std::span<const Expr> formulas, const Combine& combine) {
  constexpr size_t kMostInARow = 16;
  if (formulas.size() > kMostInARow) {
    const size_t half = formulas.size() / 2;
    return combine(FoldInHalves(formulas.first(half), combine),
                   FoldInHalves(formulas.subspan(half), combine));
  }
  if (formulas.empty()) return 0;
  Expr result = formulas.front();
  for (const Expr& next : formulas.subspan(1)) result = combine(result, next);
  return result;
}

inline Expr SumOf(std::span<const Expr> terms) {
  return FoldInHalves(terms, std::plus());
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_SYMBOLIC_FOLD_H_
