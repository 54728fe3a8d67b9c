// Large runs of the host's memory: getting them, and reading them at random.

#ifndef STOKER_WORKSPACE_TENSOR_HOST_MEMORY_H_
#define STOKER_WORKSPACE_TENSOR_HOST_MEMORY_H_

#include <algorithm>
#include <cstddef>

#include "stoker/memory.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Aligned to kAlignment, for std::free; null if there is none. Large runs lie
// on huge pages where the system allows it.
void* AllocateOnHost(size_t bytes);

// Asks for huge pages within a large run that has not been written yet. They
// save most page faults, and most misses in the address cache.
void AdviseHugePages(void* data, size_t bytes);

// For a row that is soon to be read. Past its first lines the processor sees
// the pattern by itself.
inline void PrefetchRow(const char* row, size_t bytes) {
  constexpr size_t kMostBytes = 1024;
  for (size_t at = 0; at < std::min(bytes, kMostBytes); at += kAlignment) {
    __builtin_prefetch(row + at, /*rw=*/0, /*locality=*/2);
  }
}

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TENSOR_HOST_MEMORY_H_
