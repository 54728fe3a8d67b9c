#include "nets/symbolic/polynomial.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

namespace stoker::internal {
namespace {

// Proves that a formula is never negative, by replacing atoms with their
// bounds. Trying both sides of every minimum and maximum could take very long,
// so it gives up after a fixed number of tries.
class SignProver {
 public:
  bool Proves(const Expr& expr) {
    const auto polynomial = Polynomial::Of(expr);
    const auto is_plus = [&](const auto& term) {
      return term.second > 0 && Proves(term.first);
    };
    if (std::ranges::all_of(polynomial->terms, is_plus)) return true;
    for (const auto& [monomial, coefficient] : polynomial->terms) {
      for (size_t i = 0; i < monomial.size(); ++i) {
        if (monomial[i].kind == Atom::Kind::kSymbol) continue;
        if (tries_left_-- <= 0) return false;
        Monomial others = monomial;
        others.erase(others.begin() + static_cast<ptrdiff_t>(i));
        if (Proves(others) &&
            ProvesByBounding(expr - Polynomial::FromTerm(monomial, coefficient),
                             Polynomial::FromTerm(others, coefficient),
                             monomial[i], coefficient > 0)) {
          return true;
        }
      }
    }
    return false;
  }

 private:
  bool Proves(const Monomial& monomial) {
    return std::ranges::all_of(monomial, [&](const Atom& atom) {
      if (atom.kind == Atom::Kind::kMax) {
        return Proves(atom.a) || Proves(atom.b);
      }
      return atom.kind == Atom::Kind::kSymbol ||
             atom.kind == Atom::Kind::kPositive ||
             (Proves(atom.a) && Proves(atom.b));
    });
  }

  // Proves rest + factor * atom >= 0 from a bound on the atom. `rises` says
  // whether the sum grows with the atom.
  bool ProvesByBounding(const Expr& rest, const Expr& factor, const Atom& atom,
                        bool rises) {
    if (atom.kind == Atom::Kind::kPositive) {
      return Proves(rises ? rest : rest + factor);
    }
    if (atom.kind == Atom::Kind::kFloorDiv) {
      // a - b < b * floordiv(a, b) <= a.
      return Polynomial::NumberIn(atom.b).has_value() &&
             Proves(rest * atom.b +
                    factor * (rises ? atom.a - atom.b + 1 : atom.a));
    }
    const bool one_side_is_enough = rises == (atom.kind == Atom::Kind::kMax);
    if (Proves(rest + factor * atom.a) == one_side_is_enough) {
      return one_side_is_enough;
    }
    return Proves(rest + factor * atom.b);
  }

  int tries_left_ = 24;
};

// Subtracts the number of nested atoms from `allowed`, and stops once that is
// negative.
void CountNestedAtoms(const Expr& expr, bool is_nested, int& allowed) {
  if (expr.number().has_value()) return;
  const auto polynomial = Polynomial::Of(expr);
  for (const auto& term : polynomial->terms) {
    for (const Atom& atom : term.first) {
      if (is_nested) --allowed;
      if (allowed < 0) return;
      CountNestedAtoms(atom.a, true, allowed);
      CountNestedAtoms(atom.b, true, allowed);
    }
  }
}

}  // namespace

bool operator<(const Atom& left, const Atom& right) {
  if (left.kind != right.kind || left.kind == Atom::Kind::kSymbol) {
    return std::tie(left.kind, left.name) < std::tie(right.kind, right.name);
  }
  const bool by_a = left.a != right.a;
  const auto x = Polynomial::Of(by_a ? left.a : left.b);
  const auto y = Polynomial::Of(by_a ? right.a : right.b);
  return x != y && std::lexicographical_compare(
                       x->terms.begin(), x->terms.end(), y->terms.begin(),
                       y->terms.end(), [](const auto& p, const auto& q) {
                         return p.first != q.first ? p.first < q.first
                                                   : p.second < q.second;
                       });
}

std::shared_ptr<const Polynomial> Polynomial::Of(const Expr& expr) {
  if (expr.terms_ != nullptr) return expr.terms_;
  auto number = std::make_shared<Polynomial>();
  number->AddTerm({}, expr.constant_);
  return number;
}

Expr Polynomial::FromTerm(const Monomial& monomial,
                          const BigInteger& coefficient) {
  Polynomial polynomial;
  polynomial.AddTerm(monomial, coefficient);
  return std::move(polynomial).ToExpr();
}

std::optional<BigInteger> Polynomial::NumberIn(const Expr& expr) {
  if (expr.terms_ == nullptr) return expr.constant_;
  const auto& [last, coefficient] = *expr.terms_->terms.rbegin();
  return last.empty() ? std::optional(coefficient) : std::nullopt;
}

bool Polynomial::Same(const Expr& a, const Expr& b) {
  if (a.terms_ == nullptr || b.terms_ == nullptr) {
    return a.number() == b.number();
  }
  return a.terms_ == b.terms_ || a.terms_->terms == b.terms_->terms;
}

Expr Polynomial::ToExpr() && {
  if (terms.empty()) return 0;
  if (terms.rbegin()->first.empty()) {
    if (const auto small = terms.begin()->second.ToInt64()) return *small;
  }
  Expr expr;
  expr.terms_ = std::make_shared<const Polynomial>(std::move(*this));
  return expr;
}

void Polynomial::AddTerm(const Monomial& monomial,
                         const BigInteger& coefficient) {
  const auto term = terms.try_emplace(monomial).first;
  term->second = term->second + coefficient;
  if (term->second == 0) terms.erase(term);
}

Monomial MonomialProduct(const Monomial& x, const Monomial& y) {
  Monomial both;
  std::merge(x.begin(), x.end(), y.begin(), y.end(), std::back_inserter(both));
  const auto same_comparison = [](const Atom& a, const Atom& b) {
    return a.kind == Atom::Kind::kPositive && a == b;
  };
  both.erase(std::unique(both.begin(), both.end(), same_comparison),
             both.end());
  return both;
}

bool NeverNegative(const Expr& expr) {
  if (const std::optional<int64_t> number = expr.number()) return *number >= 0;
  return SignProver().Proves(expr);
}

bool NestsMoreThan(const Expr& expr, int most) {
  CountNestedAtoms(expr, false, most);
  return most < 0;
}

}  // namespace stoker::internal
