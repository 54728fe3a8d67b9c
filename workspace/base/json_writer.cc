#include "workspace/base/json_writer.h"

#include <limits>

namespace stoker::internal {

JsonWriter& JsonWriter::Fixed(double value, int decimals) {
  return Rounded(value, std::chars_format::fixed, decimals);
}

JsonWriter& JsonWriter::Significant(double value, int digits) {
  return Rounded(value, std::chars_format::general, digits);
}

JsonWriter& JsonWriter::Thousandths(uint64_t count) {
  constexpr size_t kMaxDigits = 20;
  char* out = Begin(kMaxDigits + 4);
  out = std::to_chars(out, out + kMaxDigits, count / 1000).ptr;
  const uint64_t fraction = count % 1000;
  out[0] = '.';
  out[1] = static_cast<char>('0' + fraction / 100);
  out[2] = static_cast<char>('0' + fraction / 10 % 10);
  out[3] = static_cast<char>('0' + fraction % 10);
  return EndValue(out + 4);
}

std::string JsonWriter::Take() {
  buffer_.resize(size_);
  Clear();
  return std::exchange(buffer_, {});
}

void JsonWriter::Grow(size_t bytes) {
  // The string doubles its own capacity. Resizing writes zeros, so it goes only
  // a little beyond what is needed.
  constexpr size_t kSpareBytes = 512;
  buffer_.resize(size_ + bytes + kSpareBytes);
}

JsonWriter& JsonWriter::NotFinite(double value) {
  if (std::isnan(value)) return String("NaN");
  return String(value < 0 ? "-Infinity" : "Infinity");
}

JsonWriter& JsonWriter::Rounded(double value, std::chars_format format,
                                int precision) {
  if (!std::isfinite(value)) return NotFinite(value);
  // The longest number has a sign, 309 digits, a point and the decimals.
  const size_t max_size =
      std::numeric_limits<double>::max_exponent10 + 3 + precision;
  char* out = Begin(max_size);
  return EndValue(
      std::to_chars(out, out + max_size, value, format, precision).ptr);
}

}  // namespace stoker::internal
