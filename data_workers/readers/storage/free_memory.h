// How much of a file this process could hold in memory.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_FREE_MEMORY_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_FREE_MEMORY_H_

#include <cstdint>
#include <string>

namespace stoker::internal {

// The bytes that the host has available, with swap, or the limit of this
// process's cgroup if that is less. `root` stands for "/" in tests.
int64_t FreeMemory(const std::string& root = "");

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_FREE_MEMORY_H_
