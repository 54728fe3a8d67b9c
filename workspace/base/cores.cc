#include "workspace/base/cores.h"

#include <sched.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <numeric>
#include <thread>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

std::vector<int> AffinityCores() {
  // One cpu_set_t holds only 1,024 processors.
  std::array<cpu_set_t, 8> sets = {};
  std::vector<int> cores;
  if (sched_getaffinity(0, sizeof(sets), sets.data()) != 0) {
    cores.resize(std::thread::hardware_concurrency());
    std::iota(cores.begin(), cores.end(), 0);
    return cores;
  }
  const int count = CPU_COUNT_S(sizeof(sets), sets.data());
  for (int core = 0; std::ssize(cores) < count; ++core) {
    if (CPU_ISSET_S(core, sizeof(sets), sets.data())) cores.push_back(core);
  }
  return cores;
}

// The cores that the quota in one cgroup's folder allows, in cgroups v1 or v2.
int QuotaCores(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream unified(folder + "/cpu.max"); unified) {
    unified >> quota >> period;  // "max" leaves both 0.
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return INT_MAX;
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT_MAX));
}

}  // namespace

std::vector<std::string> CgroupFolders(const std::string& controller,
                                       const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream memberships(root + "/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::string& controllers = fields[1];
    if (!controllers.empty() && !absl::StrContains(Cat(",", controllers, ","),
                                                   Cat(",", controller, ","))) {
      continue;
    }
    for (std::string group = fields[2];; group.erase(group.rfind('/'))) {
      folders.push_back(Cat(root, "/sys/fs/cgroup/", controllers, group));
      if (!absl::StrContains(group, '/')) break;
    }
  }
  return folders;
}

CoreAllowance CoreAllowance::Own(const std::string& root) {
  CoreAllowance own = {.affinity = AffinityCores()};
  for (const std::string& folder : CgroupFolders("cpu", root)) {
    // Unlike its path, a cgroup's inode is the same in every container.
    struct stat facts = {};
    if (const int quota = QuotaCores(folder);
        quota <= own.quota && stat(folder.c_str(), &facts) == 0) {
      own.quota = quota;
      own.cgroup = facts.st_ino;
    }
  }
  return own;
}

int CoreAllowance::ShareAmong(std::span<const CoreAllowance> on_host) const {
  std::map<int, int> ranks_on_core;
  int ranks_in_cgroup = 0;
  for (const CoreAllowance& other : on_host) {
    for (const int core : other.affinity) ++ranks_on_core[core];
    if (other.cgroup == cgroup) ++ranks_in_cgroup;
  }
  double share = 1e-6;  // So that three thirds make a whole core.
  for (const int core : affinity) share += 1.0 / ranks_on_core[core];
  return std::max(1,
                  std::min(static_cast<int>(share), quota / ranks_in_cgroup));
}

}  // namespace stoker::internal
