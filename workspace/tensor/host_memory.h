// Allocating large blocks of host memory, and prefetching rows from them.

#ifndef STOKER_WORKSPACE_TENSOR_HOST_MEMORY_H_
#define STOKER_WORKSPACE_TENSOR_HOST_MEMORY_H_

#include <algorithm>
#include <cstddef>

#include "stoker/memory.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Returns memory that is aligned to kAlignment and freed with std::free, or
// null if there is none. Large blocks lie on huge pages where the system allows
// it.
void* AllocateOnHost(size_t bytes);

// Asks for huge pages within a large block that has not been written yet. They
// save most page faults and TLB misses.
void AdviseHugePages(void* data, size_t bytes);

// Prefetches the first cache lines of a row that is soon to be read. The
// processor's own prefetcher takes over from there.
inline void PrefetchRow(const char* row, size_t bytes) {
  constexpr size_t kMostBytes = 1024;
  for (size_t at = 0; at < std::min(bytes, kMostBytes); at += kAlignment) {
    __builtin_prefetch(row + at, /*rw=*/0, /*locality=*/2);
  }
}

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TENSOR_HOST_MEMORY_H_
