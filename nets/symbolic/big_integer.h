// Integers of any size, so that no formula overflows.

#ifndef STOKER_NETS_SYMBOLIC_BIG_INTEGER_H_
#define STOKER_NETS_SYMBOLIC_BIG_INTEGER_H_

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace stoker::internal {

// An immutable integer. A value that fits 64 bits needs no allocation.
class BigInteger {
 public:
  BigInteger(int64_t value = 0) : small_(value) {}  // NOLINT: implicit.

  friend BigInteger operator+(const BigInteger& a, const BigInteger& b);
  friend BigInteger operator*(const BigInteger& a, const BigInteger& b);
  friend BigInteger operator-(const BigInteger& a, const BigInteger& b) {
    return a + b * -1;
  }
  // `b` is positive.
  static BigInteger FloorDiv(const BigInteger& a, const BigInteger& b);
  static BigInteger Gcd(const BigInteger& a, const BigInteger& b);
  BigInteger Abs() const;

  friend std::strong_ordering operator<=>(const BigInteger& a,
                                          const BigInteger& b);
  friend bool operator==(const BigInteger& a, const BigInteger& b) {
    return std::is_eq(a <=> b);
  }

  std::optional<int64_t> ToInt64() const {
    return large_ == nullptr ? std::optional(small_) : std::nullopt;
  }
  double ToDouble() const;
  std::string ToString() const;

 private:
  struct Large;

  std::shared_ptr<const Large> Widened() const;
  template <typename Operation>
  static BigInteger Compute(const BigInteger& a, const BigInteger& b,
                            Operation operation);

  int64_t small_;
  std::shared_ptr<const Large> large_;  // Null if the value fits 64 bits.
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_SYMBOLIC_BIG_INTEGER_H_
