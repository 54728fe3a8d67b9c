// Random numbers that are the same with every compiler and standard library,
// which the standard distributions and std::shuffle are not.

#ifndef STOKER_RANDOM_H_
#define STOKER_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace stoker {
#pragma GCC visibility push(default)

// A bijection in which each input bit affects every output bit.
constexpr uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// One key from several, in order. Nearby inputs give unrelated keys.
constexpr uint64_t CombineKeys(std::initializer_list<uint64_t> keys) {
  uint64_t combined = 0x243f6a8885a308d3;
  for (const uint64_t key : keys) combined = MixBits(combined ^ key) + 1;
  return combined;
}

// A 64-bit digest that never changes between releases. Not cryptographic.
uint64_t HashBytes(std::string_view bytes, uint64_t seed = 0);

// SplitMix64. It is a UniformRandomBitGenerator, and cheap to make. For one
// thread at a time. A key gives the same numbers in every release.
class Rng {
 public:
  using result_type = uint64_t;

  explicit constexpr Rng(uint64_t key = 0) : state_(key) {}

  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return ~uint64_t{0}; }
  constexpr uint64_t operator()() { return MixBits(state_ += kStep); }
  // Passes over that many numbers, at no cost.
  constexpr void Skip(uint64_t count) { state_ += count * kStep; }

  // Uniform over 0 to `bound` - 1, without bias; 0 if `bound` is 0.
  uint64_t Below(uint64_t bound);
  // Uniform over [0, 1).
  double Uniform() { return static_cast<double>((*this)() >> 11) * 0x1p-53; }
  // Standard normal.
  double Normal();

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  uint64_t state_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_RANDOM_H_
