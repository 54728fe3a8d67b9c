#include "stoker/expr.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "nets/symbolic/fold.h"
#include "nets/symbolic/polynomial.h"
#include "stoker/status.h"
#include "workspace/base/errors.h"
#include "workspace/base/export.h"

namespace stoker {
namespace internal {
namespace {

using AtomKind = Atom::Kind;

// Throws Error if a product would be too large, since a few squarings in a row
// could take any amount of time and memory. Coefficients need a limit too: a
// comparison is its own square, so squaring it raises no degree.
void RequireModestProduct(const Polynomial& left, const Polynomial& right) {
  constexpr size_t kMostTermPairs = 16384;
  constexpr size_t kMostFactors = 64;
  const auto degree = [](const Polynomial& polynomial) {
    size_t most = 0;
    for (const auto& term : polynomial.terms) {
      most = std::max(most, term.first.size());
    }
    return most;
  };
  const auto is_vast = [](const Polynomial& polynomial) {
    return std::ranges::any_of(polynomial.terms, [](const auto& term) {
      return std::isinf(term.second.ToDouble());
    });
  };
  if (left.terms.size() * right.terms.size() > kMostTermPairs ||
      degree(left) + degree(right) > kMostFactors ||
      (is_vast(left) && is_vast(right))) {
    throw Error(InvalidArgument("a product of formulas is too large"));
  }
}

Expr Extremum(AtomKind kind, const Expr& a, const Expr& b) {
  if (NeverNegative(b - a)) return kind == AtomKind::kMin ? a : b;
  if (NeverNegative(a - b)) return kind == AtomKind::kMin ? b : a;
  return Polynomial::FromAtom(
      std::min(Atom{kind, "", a, b}, Atom{kind, "", b, a}));
}

Expr Substituted(const Expr& expr, const Expr::Bindings& bindings);

Expr Substituted(const Atom& atom, const Expr::Bindings& bindings) {
  if (atom.kind == AtomKind::kSymbol) {
    const auto bound = bindings.find(atom.name);
    return bound != bindings.end() ? bound->second : Expr::Symbol(atom.name);
  }
  const Expr a = Substituted(atom.a, bindings);
  const Expr b = Substituted(atom.b, bindings);
  if (atom.kind == AtomKind::kFloorDiv) return Expr::FloorDiv(a, b);
  if (atom.kind == AtomKind::kPositive) return Expr::Less(0, a);
  return Extremum(atom.kind, a, b);
}

Expr Substituted(const Expr& expr, const Expr::Bindings& bindings) {
  if (expr.number().has_value()) return expr;
  std::vector<Expr> terms;
  const auto polynomial = Polynomial::Of(expr);
  for (const auto& [monomial, coefficient] : polynomial->terms) {
    Expr product = Polynomial::FromNumber(coefficient);
    for (const Atom& atom : monomial) {
      product = product * Substituted(atom, bindings);
    }
    terms.push_back(std::move(product));
  }
  return SumOf(terms);
}

void CollectSymbols(const Expr& expr, std::set<std::string>& names) {
  if (expr.number().has_value()) return;
  const auto polynomial = Polynomial::Of(expr);
  for (const auto& term : polynomial->terms) {
    for (const Atom& atom : term.first) {
      if (atom.kind == AtomKind::kSymbol) names.insert(atom.name);
      CollectSymbols(atom.a, names);
      CollectSymbols(atom.b, names);
    }
  }
}

std::string AtomText(const Atom& atom) {
  if (atom.kind == AtomKind::kSymbol) return atom.name;
  if (atom.kind == AtomKind::kPositive) {
    return Cat("(0 < ", atom.a.ToString(), ")");
  }
  const char* function = atom.kind == AtomKind::kFloorDiv ? "floordiv("
                         : atom.kind == AtomKind::kMin    ? "min("
                                                          : "max(";
  return Cat(function, atom.a.ToString(), ", ", atom.b.ToString(), ")");
}

}  // namespace
}  // namespace internal

using internal::Atom;
using internal::Monomial;
using internal::Polynomial;

Expr Expr::Symbol(std::string_view name) {
  return Polynomial::FromAtom({Atom::Kind::kSymbol, std::string(name)});
}

STOKER_EXPORT Expr operator+(const Expr& a, const Expr& b) {
  if (int64_t sum = 0;
      a.terms_ == nullptr && b.terms_ == nullptr &&
      !__builtin_add_overflow(a.constant_, b.constant_, &sum)) {
    return sum;
  }
  if (a == 0 || b == 0) return a == 0 ? b : a;
  Polynomial sum = *Polynomial::Of(a);
  const auto right = Polynomial::Of(b);
  for (const auto& [monomial, coefficient] : right->terms) {
    sum.AddTerm(monomial, coefficient);
  }
  return std::move(sum).ToExpr();
}

STOKER_EXPORT Expr operator-(const Expr& a, const Expr& b) {
  return a + b * -1;
}

STOKER_EXPORT Expr operator*(const Expr& a, const Expr& b) {
  if (int64_t product = 0;
      a.terms_ == nullptr && b.terms_ == nullptr &&
      !__builtin_mul_overflow(a.constant_, b.constant_, &product)) {
    return product;
  }
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const auto left = Polynomial::Of(a);
  const auto right = Polynomial::Of(b);
  internal::RequireModestProduct(*left, *right);
  Polynomial product;
  for (const auto& [x, x_coefficient] : left->terms) {
    for (const auto& [y, y_coefficient] : right->terms) {
      product.AddTerm(internal::MonomialProduct(x, y),
                      x_coefficient * y_coefficient);
    }
  }
  return std::move(product).ToExpr();
}

STOKER_EXPORT bool operator==(const Expr& a, const Expr& b) {
  return Polynomial::Same(a, b);
}

Expr Expr::Min(const Expr& a, const Expr& b) {
  return internal::Extremum(Atom::Kind::kMin, a, b);
}

Expr Expr::Max(const Expr& a, const Expr& b) {
  return internal::Extremum(Atom::Kind::kMax, a, b);
}

Expr Expr::Less(const Expr& a, const Expr& b) {
  if (internal::NeverNegative(b - a - 1)) return 1;
  if (internal::NeverNegative(a - b)) return 0;
  Expr difference = b - a;
  // If the difference is always 0 or 1, it is its own comparison with 0.
  if (internal::NeverNegative(difference) &&
      internal::NeverNegative(1 - difference)) {
    return difference;
  }
  return Polynomial::FromAtom({Atom::Kind::kPositive, "", difference});
}

Expr Expr::Equal(const Expr& a, const Expr& b) {
  return 1 - Less(a, b) - Less(b, a);
}

std::optional<double> Expr::ToDouble() const {
  const auto value = Polynomial::NumberIn(*this);
  return value.has_value() ? std::optional(value->ToDouble()) : std::nullopt;
}

std::vector<std::string> Expr::Symbols() const {
  std::set<std::string> names;
  internal::CollectSymbols(*this, names);
  return {names.begin(), names.end()};
}

absl::StatusOr<Expr> Expr::Substitute(const Bindings& bindings) const {
  for (const auto& [name, value] : bindings) {
    if (value.ToDouble().value_or(0) < 0) {
      return internal::InvalidArgument("the size ", internal::Quoted(name),
                                       " cannot be ", value.ToString());
    }
  }
  try {
    return internal::Substituted(*this, bindings);
  } catch (const Error& error) {
    return error.status();
  }
}

absl::StatusOr<int64_t> Expr::Evaluate(const Bindings& bindings) const {
  STOKER_ASSIGN_OR_RETURN(const Expr value, Substitute(bindings));
  if (value.terms_ == nullptr) return value.constant_;
  if (value.ToDouble().has_value()) {
    return absl::OutOfRangeError(
        internal::Cat(value.ToString(), " overflows 64 bits"));
  }
  return internal::InvalidArgument("no value was given for ",
                                   internal::QuotedList(value.Symbols()));
}

std::string Expr::ToString() const {
  if (terms_ == nullptr) return std::to_string(constant_);
  std::vector<std::pair<Monomial, internal::BigInteger>> terms(
      terms_->terms.begin(), terms_->terms.end());
  std::stable_sort(terms.begin(), terms.end(),
                   [](const auto& a, const auto& b) {
                     return a.first.size() > b.first.size();
                   });
  std::string text;
  for (const auto& [monomial, coefficient] : terms) {
    if (!text.empty()) {
      text += coefficient < 0 ? " - " : " + ";
    } else if (coefficient < 0) {
      text += "-";
    }
    const bool bare = coefficient.Abs() == 1 && !monomial.empty();
    if (!bare) text += coefficient.Abs().ToString();
    for (size_t i = 0; i < monomial.size(); ++i) {
      if (i > 0 || !bare) text += "*";
      text += internal::AtomText(monomial[i]);
    }
  }
  return text;
}

}  // namespace stoker
