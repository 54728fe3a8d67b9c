#include "data_workers/readers/storage/free_memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <vector>

#include <absl/strings/str_split.h>

#include "workspace/base/text.h"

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
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && fields[1] != "memory") continue;
    const char* name = fields[1].empty() ? "max" : "limit_in_bytes";
    for (std::string group = fields[2];; group.erase(group.rfind('/'))) {
      std::ifstream file(
          Cat(root, "/sys/fs/cgroup/", fields[1], group, "/memory.", name));
      if (int64_t limit = 0; file >> limit)
        tightest = std::min(tightest, limit);
      if (group.find('/') == std::string::npos) break;
    }
  }
  return tightest;
}

}  // namespace

int64_t FreeMemory(const std::string& root) {
  return std::min(FreeMemoryOfHost(root), MemoryLimitOfCgroup(root));
}

}  // namespace stoker::internal
