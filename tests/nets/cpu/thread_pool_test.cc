#include "nets/cpu/thread_pool.h"

#include <dlfcn.h>

#include <future>
#include <limits>

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

using internal::ThreadPool;

TEST(ThreadPoolTest, RunsEachTaskOnceAndNoThreadTwiceAtATime) {
  for (const int size : {1, 2, 3, 8}) {
    ThreadPool pool(Context::Create(), size);
    Rng rng(size);
    for (int loop = 0; loop < 3000; ++loop) {
      std::vector<int> runs(rng.Below(40));
      std::vector<int> busy(size);  // Plain, so that ThreadSanitizer judges it.
      const uint64_t yielding = rng.Below(400);
      pool.Run(std::ssize(runs), [&](int64_t index, int thread) {
        runs[index] += ++busy.at(thread);
        if (static_cast<uint64_t>(index) == yielding) std::this_thread::yield();
        --busy[thread];
      });
      ASSERT_EQ(runs, std::vector(runs.size(), 1)) << size << ", loop " << loop;
    }
  }
}

// With more threads than cores, some go to sleep between loops and within them.
TEST(ThreadPoolTest, WakesAllTheThreadsThatALoopNeeds) {
  constexpr int kThreads = 6;
  ThreadPool pool(Context::Create(), kThreads);
  for (int loop = 0; loop < 200; ++loop) {
    std::mutex mutex;
    std::condition_variable arrived;
    int present = 0;
    pool.Run(kThreads, [&](int64_t /*index*/, int /*thread*/) {
      std::unique_lock lock(mutex);
      ++present;
      arrived.notify_all();
      EXPECT_TRUE(arrived.wait_for(lock, std::chrono::minutes(1),
                                   [&] { return present == kThreads; }));
    });
  }
}

TEST(CpuBackendTest, LeavesTheCallersArithmeticAndOpenMpAsTheyWere) {
  const auto get_threads =
      reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "omp_get_max_threads"));
  const int threads = get_threads != nullptr ? get_threads() : 0;
  RunOp({"MatMul", {"x", "x"}, {"y"}}, {{"x", RandomTensor({200, 200}, 1)}},
        {2, MatrixProduct::kOneDnn});
  EXPECT_EQ(get_threads != nullptr ? get_threads() : 0, threads);
  const volatile float smallest = std::numeric_limits<float>::min();
  EXPECT_GT(smallest / 2, 0);
}

TEST(CpuBackendTest, ThreadsMayShareOne) {
  const Workspace parent;
  const auto backend =
      Ok(CreateCpuBackend(parent.context(), {.num_threads = 2}));
  const OpDef square{"MatMul", {"x", "x"}, {"y"}};
  const auto work = [&](uint64_t seed) {
    const Tensor x = RandomTensor({130, 130}, seed);
    const Values expected = ValuesOf(RunOp(square, {{"x", x}}));
    Workspace ws = parent.Child();
    ASSERT_OK(ws.Feed("x", x));
    const auto net = Ok(Net::Create({.ops = {square}}, ws, {backend}));
    for (int run = 0; run < 20; ++run) {
      ASSERT_OK(net->Run());
      ASSERT_EQ(ValuesOf(ws, "y"), expected);
    }
  };
  std::future<void> other = std::async(std::launch::async, work, 1);
  work(2);
  other.get();
  EXPECT_TRUE(
      FailsWith(CreateCpuBackend(parent.context(), {-1}), {"-1 threads"}));
}

}  // namespace
}  // namespace stoker::test
