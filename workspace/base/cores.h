// The cores that a process may use, and how ranks on one host share them.

#ifndef STOKER_WORKSPACE_BASE_CORES_H_
#define STOKER_WORKSPACE_BASE_CORES_H_

#include <climits>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// The folders of this process's cgroup and of those above it, in cgroups v2 or
// for a `controller` of v1. `root` stands for "/" in tests.
std::vector<std::string> CgroupFolders(const std::string& controller,
                                       const std::string& root);

struct CoreAllowance {
  // The calling thread's. `root` stands for "/" in tests.
  static CoreAllowance Own(const std::string& root = "");

  // The cores that a rank with this allowance has to itself, and at least 1.
  // Each core, and each quota, is split evenly among those of `on_host` that
  // have it. That list includes this rank.
  int ShareAmong(std::span<const CoreAllowance> on_host) const;

  std::vector<int> affinity;  // The cores' numbers.
  // The tightest cgroup quota, in cores and rounded up, and that cgroup's id.
  int quota = INT_MAX;
  uint64_t cgroup = 0;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_CORES_H_
