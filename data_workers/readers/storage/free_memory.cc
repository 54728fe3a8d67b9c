#include "data_workers/readers/storage/free_memory.h"

#include <algorithm>
#include <fstream>
#include <limits>

#include "workspace/base/cores.h"

namespace stoker::internal {
namespace {

constexpr int64_t kUnlimitedMemory = std::numeric_limits<int64_t>::max();

int64_t FreeMemoryOfHost(const std::string& root) {
  std::ifstream lines(root + "/proc/meminfo");
  int64_t available = -1;
  int64_t swap = 0;
  for (std::string key; lines >> key; std::getline(lines, key)) {
    if (key == "MemAvailable:") lines >> available;
    if (key == "SwapFree:") lines >> swap;
  }
  return available < 0 ? kUnlimitedMemory : (available + swap) << 10;
}

// The tightest limit on this process's cgroup and those above it, in cgroups v1
// or v2.
int64_t MemoryLimitOfCgroup(const std::string& root) {
  int64_t tightest = kUnlimitedMemory;
  for (const std::string& folder : CgroupFolders("memory", root)) {
    for (const char* name : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(folder + name) >> limit) {
        tightest = std::min(tightest, limit);
      }
    }
  }
  return tightest;
}

}  // namespace

int64_t FreeMemory(const std::string& root) {
  return std::min(FreeMemoryOfHost(root), MemoryLimitOfCgroup(root));
}

}  // namespace stoker::internal
