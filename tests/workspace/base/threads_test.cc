#include "workspace/base/threads.h"

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <filesystem>
#include <map>

#include "tests/test_support.h"

namespace stoker::test {
namespace {

int CoresWith(const std::map<std::string, std::string>& files) {
  const TempDir root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories(
        std::filesystem::path(root.Path(name)).parent_path());
    root.Write(name, text);
  }
  return internal::AvailableCores(root.path());
}

TEST(AvailableCores, FollowTheAffinity) {
  std::jthread([] {
    cpu_set_t cores;
    ASSERT_EQ(sched_getaffinity(0, sizeof(cores), &cores), 0);
    EXPECT_EQ(CoresWith({}), CPU_COUNT(&cores));
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    ASSERT_EQ(sched_setaffinity(0, sizeof(cores), &cores), 0);
    EXPECT_EQ(CoresWith({}), 1);
  });
}

TEST(AvailableCores, FollowTheTightestCgroupQuota) {
  const int all = CoresWith({});
  const auto unified = [](const std::string& own, const std::string& parent) {
    return CoresWith({{"proc/self/cgroup", "0::/pod/box\n"},
                      {"sys/fs/cgroup/pod/box/cpu.max", own},
                      {"sys/fs/cgroup/pod/cpu.max", parent}});
  };
  EXPECT_EQ(unified("max 100000\n", "max 100000\n"), all);
  EXPECT_EQ(unified("50000 100000\n", "max 100000\n"), 1);
  EXPECT_EQ(unified("800000 100000\n", "100000 100000\n"), 1);
  EXPECT_EQ(unified("150000 100000\n", "junk"), std::min(all, 2));

  const auto first_version = [](const std::string& quota) {
    return CoresWith(
        {{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n"},
         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}});
  };
  EXPECT_EQ(first_version("100000"), 1);
  EXPECT_EQ(first_version("-1"), all);
}

bool BlocksInterrupt() {
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, SIGINT) == 1;
}

TEST(StartedThreads, HaveTheirNameAndLeaveSignalsToTheHost) {
  const bool host_blocks = BlocksInterrupt();
  Ok(internal::StartThread("a name longer than Linux allows", [] {
    EXPECT_EQ(internal::CurrentThreadName(), "a name longer than Linux allows");
    EXPECT_TRUE(BlocksInterrupt());
  })).join();
  EXPECT_EQ(BlocksInterrupt(), host_blocks);
}

// A stack larger than the address space makes the system refuse the thread.
TEST(StartedThreads, SayWhichOneTheSystemRefused) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  ASSERT_EQ(pthread_attr_setstacksize(&impossible, size_t{1} << 60), 0);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  const absl::Status status = internal::StartThread("reader", [] {}).status();
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_TRUE(FailsWith(status, {"cannot start thread \"reader\"", "ulimit"}));
}

}  // namespace
}  // namespace stoker::test
