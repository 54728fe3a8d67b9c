// Bytes to floats, with vector code chosen at run time.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_SIMD_NORMALIZE_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_SIMD_NORMALIZE_H_

#include <span>

namespace stoker::internal {

// A byte becomes (byte - center) * scale, which no fused multiply-add can round
// in another way.
struct ByteScaling {
  float center = 0;
  float scale = 1;

  // Both are on the scale from 0 to 1.
  static ByteScaling Of(float mean, float stddev) {
    return {255 * mean, 1 / (255 * stddev)};
  }
};

// `floats` has room for as many as there are bytes. Meanwhile it prefetches as
// many bytes from `later`.
void NormalizeBytes(const ByteScaling& numbers, std::span<const char> bytes,
                    char* floats, const char* later);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_SIMD_NORMALIZE_H_
