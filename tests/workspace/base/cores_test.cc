#include "workspace/base/cores.h"

#include <filesystem>
#include <numeric>

#include "tests/test_support.h"

namespace stoker::test {
namespace {

using internal::CoreAllowance;

CoreAllowance BoundTo(int first, int count, int quota = INT_MAX,
                      uint64_t cgroup = 0) {
  CoreAllowance allowance = {std::vector<int>(count), quota, cgroup};
  std::iota(allowance.affinity.begin(), allowance.affinity.end(), first);
  return allowance;
}

int ShareOfFirst(const std::vector<CoreAllowance>& ranks) {
  return ranks[0].ShareAmong(ranks);
}

TEST(CoreShare, SplitsOnlyTheCoresThatRanksHaveInCommon) {
  const CoreAllowance all = BoundTo(0, 18);
  EXPECT_EQ(ShareOfFirst({all, all, all}), 6);
  EXPECT_EQ(ShareOfFirst({BoundTo(0, 6), BoundTo(6, 6), BoundTo(12, 6)}), 6);
  // Two ranks are bound to each of two processors.
  EXPECT_EQ(ShareOfFirst(
                {BoundTo(0, 8), BoundTo(8, 8), BoundTo(0, 8), BoundTo(8, 8)}),
            4);
  EXPECT_EQ(ShareOfFirst({all, BoundTo(0, 4)}), 16);
  EXPECT_EQ(ShareOfFirst({BoundTo(0, 1), BoundTo(0, 1)}), 1);
}

TEST(CoreShare, SplitsOnlyAQuotaThatRanksHaveInCommon) {
  EXPECT_EQ(ShareOfFirst({BoundTo(0, 32, 8, 1), BoundTo(32, 32, 8, 1)}), 4);
  EXPECT_EQ(ShareOfFirst({BoundTo(0, 64, 8, 1), BoundTo(0, 64, 8, 2)}), 8);
}

TEST(CoreShare, NamesTheCgroupThatHasTheQuota) {
  const TempDir root;
  for (const char* folder :
       {"proc/self", "sys/fs/cgroup/job/a", "sys/fs/cgroup/job/b"}) {
    std::filesystem::create_directories(root.Path(folder));
  }
  const auto cgroup_of = [&](const std::string& task) {
    root.Write("proc/self/cgroup", "0::/job/" + task + "\n");
    return CoreAllowance::Own(root.path()).cgroup;
  };
  root.Write("sys/fs/cgroup/job/cpu.max", "800000 100000");
  EXPECT_EQ(cgroup_of("a"), cgroup_of("b"));
  root.Write("sys/fs/cgroup/job/a/cpu.max", "200000 100000");
  EXPECT_NE(cgroup_of("a"), cgroup_of("b"));
}

}  // namespace
}  // namespace stoker::test
