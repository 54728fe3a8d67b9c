// Expr::FloorDiv, and the forms that it simplifies.

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "nets/symbolic/polynomial.h"
#include "stoker/expr.h"
#include "stoker/status.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

// Divides by a positive number, and moves the whole multiples of it out of the
// floor.
Expr DivideByNumber(const Expr& dividend, const BigInteger& divisor) {
  Polynomial whole;
  Polynomial rest;
  BigInteger common = divisor;
  const auto polynomial = Polynomial::Of(dividend);
  for (const auto& [monomial, coefficient] : polynomial->terms) {
    const BigInteger times = BigInteger::FloorDiv(coefficient, divisor);
    const BigInteger left = coefficient - times * divisor;
    whole.AddTerm(monomial, times);
    rest.AddTerm(monomial, left);
    if (!monomial.empty()) common = BigInteger::Gcd(common, left);
  }
  // Cancel the common factor. If the remainder is only a constant, it is below
  // the divisor, and this step makes it 0.
  Polynomial reduced;
  for (const auto& [monomial, coefficient] : rest.terms) {
    reduced.AddTerm(monomial, BigInteger::FloorDiv(coefficient, common));
  }
  Expr quotient = std::move(whole).ToExpr();
  if (reduced.terms.empty()) return quotient;

  const Expr a = Polynomial(reduced).ToExpr();
  const Expr b = Polynomial::FromNumber(BigInteger::FloorDiv(divisor, common));
  for (const auto& [monomial, coefficient] : reduced.terms) {
    if (coefficient != 1 || monomial.size() != 1) continue;
    const Atom& inner = monomial[0];
    if (inner.kind == Atom::Kind::kFloorDiv && Polynomial::NumberIn(inner.b)) {
      // Merge nested divisions into one, as consecutive strided layers produce
      // them.
      const Expr others = a - Polynomial::FromAtom(inner);
      return quotient + Expr::FloorDiv(inner.a + others * inner.b, b * inner.b);
    }
  }
  return quotient + Polynomial::FromAtom({Atom::Kind::kFloorDiv, "", a, b});
}

// Returns the largest term, ordered by degree first. Multiplication preserves
// that order.
const std::pair<const Monomial, BigInteger>& LeadingTerm(
    const Polynomial& polynomial) {
  return *std::ranges::max_element(polynomial.terms, [](const auto& x,
                                                        const auto& y) {
    return x.first.size() != y.first.size() ? x.first.size() < y.first.size()
                                            : x.first < y.first;
  });
}

// The quotient, if long division leaves no remainder.
std::optional<Expr> DivideExactly(Expr dividend, const Expr& divisor) {
  const auto divisor_terms = Polynomial::Of(divisor);
  const auto& [factors, scale] = LeadingTerm(*divisor_terms);
  Expr quotient;
  for (int step = 0; step < 256 && dividend != 0; ++step) {
    const auto dividend_terms = Polynomial::Of(dividend);
    const auto& [monomial, coefficient] = LeadingTerm(*dividend_terms);
    Monomial rest;
    std::set_difference(monomial.begin(), monomial.end(), factors.begin(),
                        factors.end(), std::back_inserter(rest));
    const BigInteger times = BigInteger::FloorDiv(
        scale > 0 ? coefficient : 0 - coefficient, scale.Abs());
    if (rest.size() + factors.size() != monomial.size() ||
        times * scale != coefficient) {
      return std::nullopt;
    }
    const Expr term = Polynomial::FromTerm(rest, times);
    quotient = quotient + term;
    dividend = dividend - term * divisor;
  }
  return dividend == 0 ? std::optional(quotient) : std::nullopt;
}

}  // namespace
}  // namespace internal

Expr Expr::FloorDiv(const Expr& a, const Expr& b) {
  using internal::BigInteger;
  using internal::Polynomial;
  if (b == 0) throw Error(internal::InvalidArgument("a formula divides by 0"));
  if (a.terms_ == nullptr && b.terms_ == nullptr && b.constant_ > 0) {
    return BigInteger::FloorDiv(a.constant_, b.constant_).ToInt64().value();
  }
  if (const std::optional<BigInteger> number = Polynomial::NumberIn(b)) {
    return internal::DivideByNumber(*number > 0 ? a : 0 - a, number->Abs());
  }
  BigInteger content = 0;
  for (const auto& term : b.terms_->terms) {
    content = BigInteger::Gcd(content, term.second);
  }
  if (const std::optional<Expr> quotient =
          internal::DivideExactly(a, internal::DivideByNumber(b, content))) {
    return internal::DivideByNumber(*quotient, content);
  }
  return Polynomial::FromAtom({internal::Atom::Kind::kFloorDiv, "", a, b});
}

}  // namespace stoker
