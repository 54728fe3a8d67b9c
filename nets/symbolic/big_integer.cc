#include "nets/symbolic/big_integer.h"

#include <tommath.h>

#include <cstring>
#include <new>
#include <numeric>
#include <utility>

namespace stoker::internal {
namespace {

// With valid arguments, LibTomMath fails only for lack of memory.
void ThrowUnlessOkay(mp_err result) {
  if (result != MP_OKAY) throw std::bad_alloc();
}

}  // namespace

struct BigInteger::Large {
  explicit Large(int64_t start) { ThrowUnlessOkay(mp_init_i64(&value, start)); }
  Large(const Large&) = delete;
  Large& operator=(const Large&) = delete;
  ~Large() { mp_clear(&value); }

  mp_int value{};
};

std::shared_ptr<const BigInteger::Large> BigInteger::Widened() const {
  return large_ != nullptr ? large_ : std::make_shared<const Large>(small_);
}

template <typename Operation>
BigInteger BigInteger::Compute(const BigInteger& a, const BigInteger& b,
                               Operation operation) {
  auto large = std::make_shared<Large>(0);
  ThrowUnlessOkay(
      operation(&a.Widened()->value, &b.Widened()->value, &large->value));
  BigInteger result = mp_get_i64(&large->value);  // The low 64 bits.
  if (mp_cmp(&result.Widened()->value, &large->value) != MP_EQ) {
    result.large_ = std::move(large);
  }
  return result;
}

BigInteger operator+(const BigInteger& a, const BigInteger& b) {
  int64_t sum = 0;
  if (!a.large_ && !b.large_ &&
      !__builtin_add_overflow(a.small_, b.small_, &sum)) {
    return sum;
  }
  return BigInteger::Compute(a, b, mp_add);
}

BigInteger operator*(const BigInteger& a, const BigInteger& b) {
  int64_t product = 0;
  if (!a.large_ && !b.large_ &&
      !__builtin_mul_overflow(a.small_, b.small_, &product)) {
    return product;
  }
  return BigInteger::Compute(a, b, mp_mul);
}

BigInteger BigInteger::FloorDiv(const BigInteger& a, const BigInteger& b) {
  if (!a.large_ && !b.large_) {
    return a.small_ / b.small_ - (a.small_ % b.small_ < 0 ? 1 : 0);
  }
  const BigInteger toward_zero =
      Compute(a, b, [](const mp_int* x, const mp_int* y, mp_int* quotient) {
        return mp_div(x, y, quotient, nullptr);
      });
  return toward_zero * b > a ? toward_zero - 1 : toward_zero;
}

BigInteger BigInteger::Gcd(const BigInteger& a, const BigInteger& b) {
  const BigInteger x = a.Abs();
  const BigInteger y = b.Abs();
  if (!x.large_ && !y.large_) return std::gcd(x.small_, y.small_);
  return Compute(x, y, mp_gcd);
}

BigInteger BigInteger::Abs() const { return *this < 0 ? *this * -1 : *this; }

std::strong_ordering operator<=>(const BigInteger& a, const BigInteger& b) {
  if (!a.large_ && !b.large_) return a.small_ <=> b.small_;
  const int order = mp_cmp(&a.Widened()->value, &b.Widened()->value);
  return order <=> int{MP_EQ};
}

double BigInteger::ToDouble() const {
  return large_ ? mp_get_double(&large_->value) : static_cast<double>(small_);
}

std::string BigInteger::ToString() const {
  if (!large_) return std::to_string(small_);
  int size = 0;
  ThrowUnlessOkay(mp_radix_size(&large_->value, 10, &size));
  std::string text(size, '\0');
  ThrowUnlessOkay(
      mp_to_radix(&large_->value, text.data(), text.size(), nullptr, 10));
  text.resize(std::strlen(text.c_str()));
  return text;
}

}  // namespace stoker::internal
