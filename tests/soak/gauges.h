// What the process holds between jobs, as the system and the C library count.

#ifndef STOKER_TESTS_SOAK_GAUGES_H_
#define STOKER_TESTS_SOAK_GAUGES_H_

#include <cstdint>

#include "stoker/memory.h"

namespace stoker::soak {

struct Gauges {
  // Empties the caches of `pool` and of the heap first.
  static Gauges Read(MemoryPool& pool);

  int64_t threads = 0;
  int64_t descriptors = 0;
  int64_t pool_bytes = 0;  // In use.
  int64_t heap_bytes = 0;  // In use.
  int64_t resident_bytes = 0;
};

// Waits some seconds for released threads to end. Then it throws unless
// threads, descriptors and the pool are exactly as in `idle`.
Gauges AwaitIdle(MemoryPool& pool, const Gauges& idle);

// Throws if memory has grown by more than the C library's caches account for.
void CheckMemoryIsFlat(const Gauges& warm, const Gauges& now);

}  // namespace stoker::soak

#endif  // STOKER_TESTS_SOAK_GAUGES_H_
