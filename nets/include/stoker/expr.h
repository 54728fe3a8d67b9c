// Integer formulas over named sizes, for shapes and costs.

#ifndef STOKER_EXPR_H_
#define STOKER_EXPR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace stoker {

namespace internal {
struct Polynomial;
}  // namespace internal
#pragma GCC visibility push(default)

// A polynomial over symbols, minima, maxima, floor divisions and comparisons,
// kept in a canonical form: sums and products that are equal as polynomials
// compare equal. A symbol stands for an integer that is not negative.
//
// An immutable value, safe to share between threads. Coefficients have any
// size, so nothing overflows. Division by the number 0 throws Error.
class Expr {
 public:
  using Bindings = std::map<std::string, Expr, std::less<>>;

  Expr(int64_t number = 0) : constant_(number) {}  // NOLINT: implicit.
  static Expr Symbol(std::string_view name);

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  static Expr FloorDiv(const Expr& a, const Expr& b);
  static Expr Min(const Expr& a, const Expr& b);
  static Expr Max(const Expr& a, const Expr& b);
  // Comparisons are 1 where they hold and 0 elsewhere.
  static Expr Less(const Expr& a, const Expr& b);
  static Expr Equal(const Expr& a, const Expr& b);

  // Whether the two have the same canonical form.
  friend bool operator==(const Expr& a, const Expr& b);

  // The value, if no symbol is left and it fits 64 bits.
  std::optional<int64_t> number() const {
    return terms_ == nullptr ? std::optional(constant_) : std::nullopt;
  }
  // The value of any size, rounded, if no symbol is left. ToString gives its
  // exact digits.
  std::optional<double> ToDouble() const;
  std::vector<std::string> Symbols() const;  // Sorted.

  // Replaces some symbols, by numbers or by other formulas that are not
  // negative, and simplifies.
  absl::StatusOr<Expr> Substitute(const Bindings& bindings) const;
  // Like Substitute, but it is an error unless the result is a number().
  absl::StatusOr<int64_t> Evaluate(const Bindings& bindings) const;

  std::string ToString() const;  // "2472*batch*iters + 5*iters".

 private:
  friend struct internal::Polynomial;

  int64_t constant_;
  std::shared_ptr<const internal::Polynomial> terms_;  // Null for a number().
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_EXPR_H_
