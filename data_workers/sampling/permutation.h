// A shuffle that needs no memory, so any position can be looked up at once.

#ifndef STOKER_DATA_WORKERS_SAMPLING_PERMUTATION_H_
#define STOKER_DATA_WORKERS_SAMPLING_PERMUTATION_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "stoker/random.h"

namespace stoker::internal {

// A Feistel network on the next power of two, applied again until the result is
// in range. Saved states rely on the order, so it must never change.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t seed, int64_t epoch) : size_(size) {
    const int bits = std::max<int>(kFewestBits, std::bit_width(size_ - 1));
    low_bits_ = bits / 2;
    low_mask_ = (uint64_t{1} << low_bits_) - 1;
    high_mask_ = (uint64_t{1} << (bits - low_bits_)) - 1;
    Rng keys(CombineKeys({seed, static_cast<uint64_t>(epoch)}));
    for (uint64_t& key : keys_) key = keys();
  }

  // `position` is from 0 to size - 1, and so is the result.
  int64_t operator[](int64_t position) const {
    uint64_t value = position;
    do {
      uint64_t low = value & low_mask_;
      uint64_t high = value >> low_bits_;
      for (size_t round = 0; round < keys_.size(); round += 2) {
        high ^= MixBits(low + keys_[round]) & high_mask_;
        low ^= MixBits(high + keys_[round + 1]) & low_mask_;
      }
      value = (high << low_bits_) | low;
    } while (value >= size_);
    return static_cast<int64_t>(value);
  }

 private:
  // Narrower networks give some orders visibly more often than others.
  static constexpr int kFewestBits = 10;

  uint64_t size_;
  int low_bits_;
  uint64_t low_mask_;
  uint64_t high_mask_;
  std::array<uint64_t, 6> keys_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_PERMUTATION_H_
