// The canonical form behind Expr.

#ifndef STOKER_NETS_SYMBOLIC_POLYNOMIAL_H_
#define STOKER_NETS_SYMBOLIC_POLYNOMIAL_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nets/symbolic/big_integer.h"
#include "stoker/expr.h"

namespace stoker::internal {

// A factor that polynomial arithmetic cannot look into.
struct Atom {
  enum class Kind { kSymbol, kFloorDiv, kMin, kMax, kPositive };

  friend bool operator==(const Atom&, const Atom&) = default;
  friend bool operator<(const Atom& left, const Atom& right);

  Kind kind = Kind::kSymbol;
  std::string name;
  Expr a;
  Expr b;  // Unused by kPositive, which is 0 < a.
};

// A product of atoms, sorted, and with no comparison repeated. It is empty for
// the constant term.
using Monomial = std::vector<Atom>;

struct Polynomial {
  static std::shared_ptr<const Polynomial> Of(const Expr& expr);
  static Expr FromTerm(const Monomial& monomial,
                       const BigInteger& coefficient = 1);
  static Expr FromAtom(const Atom& atom) { return FromTerm({atom}); }
  static Expr FromNumber(const BigInteger& number) {
    return FromTerm({}, number);
  }
  // The value of an expression without symbols.
  static std::optional<BigInteger> NumberIn(const Expr& expr);
  static bool Same(const Expr& a, const Expr& b);
  Expr ToExpr() &&;

  void AddTerm(const Monomial& monomial, const BigInteger& coefficient);

  std::map<Monomial, BigInteger> terms;  // No coefficient is 0.
};

Monomial MonomialProduct(const Monomial& x, const Monomial& y);

// Whether `expr` is at least 0 whatever its symbols are. False also where it
// cannot tell.
bool NeverNegative(const Expr& expr);

// Whether `expr`, written out in full, has more than `most` atoms nested inside
// other atoms.
bool NestsMoreThan(const Expr& expr, int most);

}  // namespace stoker::internal

#endif  // STOKER_NETS_SYMBOLIC_POLYNOMIAL_H_
