// The bits of Float16 and Bfloat16. It needs no Abseil, so that device code can
// use it.

#ifndef STOKER_WORKSPACE_TENSOR_SHORT_FLOATS_H_
#define STOKER_WORKSPACE_TENSOR_SHORT_FLOATS_H_

#include <bit>
#include <cstdint>

namespace stoker::internal {

// `value` without its lowest `dropped` bits, rounded to nearest even.
constexpr uint32_t RoundedShift(uint32_t value, uint32_t dropped) {
  const uint32_t odd = (value >> dropped) & 1;
  return (value + (1U << (dropped - 1)) - 1 + odd) >> dropped;
}

// The bits of the half that is nearest to a positive float.
constexpr uint32_t HalfMagnitude(uint32_t single) {
  const uint32_t exponent = single >> 23;
  if (single > 0x7f800000) return 0x7e00;  // NaN.
  if (exponent >= 127 + 16) return 0x7c00;
  if (exponent >= 127 - 14) return RoundedShift(single - (112U << 23), 13);
  if (exponent < 127 - 25) return 0;
  return RoundedShift((single & 0x7fffff) | 0x800000, 126 - exponent);
}

constexpr uint16_t HalfOfFloat(float value) {
  const auto single = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>(((single >> 16) & 0x8000) |
                               HalfMagnitude(single & 0x7fffffff));
}

constexpr float FloatOfHalf(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fffU;
  const uint32_t rebias = magnitude >= 0x7c00 ? 224 : 112;
  const float value =
      magnitude < 0x400
          ? static_cast<float>(magnitude) * 0x1p-24F
          : std::bit_cast<float>((magnitude << 13) + (rebias << 23));
  return (bits & 0x8000) != 0 ? -value : value;
}

constexpr uint16_t BfloatOfFloat(float value) {
  const auto single = std::bit_cast<uint32_t>(value);
  const bool is_nan = (single & 0x7fffffff) > 0x7f800000;
  return static_cast<uint16_t>(is_nan ? (single >> 16) | 0x40
                                      : RoundedShift(single, 16));
}

constexpr float FloatOfBfloat(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16);
}

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TENSOR_SHORT_FLOATS_H_
