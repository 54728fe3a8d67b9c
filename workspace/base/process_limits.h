// The limits that the system has set on this process.

#ifndef STOKER_WORKSPACE_BASE_PROCESS_LIMITS_H_
#define STOKER_WORKSPACE_BASE_PROCESS_LIMITS_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// The most files that may be open, as `ulimit -n` gives it. It is huge if there
// is no limit.
uint64_t DescriptorLimit();

// For the end of a message: " (ulimit -n is 256)" and " (ulimit -v allows
// 2.0 GiB)". Empty if there is no limit.
std::string DescriptorLimitNote();
std::string MemoryLimitNote();

// False if a limit on memory leaves less than `bytes`.
bool MemoryLimitAllows(size_t bytes);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_PROCESS_LIMITS_H_
