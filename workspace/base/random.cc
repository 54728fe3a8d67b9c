#include "stoker/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

namespace stoker {

uint64_t HashBytes(std::string_view bytes, uint64_t seed) {
  static_assert(std::endian::native == std::endian::little);
  // Independent lanes let the multiplications overlap.
  constexpr size_t kLanes = 4;
  constexpr size_t kBlockBytes = kLanes * sizeof(uint64_t);
  uint64_t lanes[kLanes];
  Rng start(CombineKeys({seed, bytes.size()}));
  for (uint64_t& lane : lanes) lane = start();
  const auto absorb = [&lanes](const char* data, size_t size) {
    uint64_t words[kLanes] = {};
    std::memcpy(words, data, size);
    for (size_t i = 0; i < kLanes; ++i) lanes[i] = MixBits(lanes[i] ^ words[i]);
  };
  for (; bytes.size() >= kBlockBytes; bytes.remove_prefix(kBlockBytes)) {
    absorb(bytes.data(), kBlockBytes);
  }
  if (!bytes.empty()) absorb(bytes.data(), bytes.size());
  return CombineKeys({lanes[0], lanes[1], lanes[2], lanes[3]});
}

uint64_t Rng::Below(uint64_t bound) {
  if (bound <= 1) return 0;
  const uint64_t mask = max() >> std::countl_zero(bound - 1);
  for (;;) {
    if (const uint64_t value = (*this)() & mask; value < bound) return value;
  }
}

double Rng::Normal() {
  // Box-Muller.
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

}  // namespace stoker
