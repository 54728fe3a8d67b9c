// Scales bytes into floats, with vector code chosen at run time.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_SIMD_NORMALIZE_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_SIMD_NORMALIZE_H_

#include <span>

namespace stoker::internal {

// A byte becomes (byte - center) * scale. That form has no fused multiply-add,
// so it rounds alike on every instruction set.
struct ByteScaling {
  float center = 0;
  float scale = 1;

  // `mean` and `stddev` are on the scale from 0 to 1.
  static ByteScaling Of(float mean, float stddev) {
    return {255 * mean, 1 / (255 * stddev)};
  }
};

// Writes a float to `floats` for each byte. Meanwhile it prefetches the same
// number of bytes from `prefetch`.
void NormalizeBytes(const ByteScaling& numbers, std::span<const char> bytes,
                    char* floats, const char* prefetch);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_SIMD_NORMALIZE_H_
