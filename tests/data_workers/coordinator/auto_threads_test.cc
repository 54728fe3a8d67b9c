// A coordinator adds threads while that helps.

#include <algorithm>

#include "data_workers/coordinator/thread_tuner.h"
#include "tests/data_workers/sources.h"
#include "workspace/base/threads.h"

namespace stoker::test {
namespace {

// The thread counts over 20 s of calls that take 10 ms, of which at most
// `parallel` make progress at once, for a consumer that takes `demand` a
// second.
std::vector<int> TunedThreads(int parallel, double demand) {
  internal::ThreadTuner tuner;
  std::vector<int> counts;
  absl::Duration elapsed;
  absl::Duration busy;
  while (elapsed < absl::Seconds(20)) {
    const int running = std::min(tuner.threads(), parallel);
    elapsed += absl::Seconds(1 / std::min(100.0 * running, demand));
    busy += absl::Milliseconds(10) * tuner.threads() / running;
    const TimePoint now = After(TimePoint(), elapsed);
    if (tuner.CountCall(now)) {
      tuner.Review(now, busy);
      counts.push_back(tuner.threads());
    }
  }
  return counts;
}

TEST(AutoThreads, StopWhereMoreDoNotHelp) {
  for (const int parallel : {1, 2, 8}) {
    const std::vector<int> counts = TunedThreads(parallel, 1e9);
    EXPECT_EQ(std::ranges::max(counts), 2 * parallel);
    EXPECT_GT(std::ranges::count(counts, parallel), counts.size() * 0.85);
  }
}

TEST(AutoThreads, AreNotAddedForASlowConsumer) {
  EXPECT_EQ(std::ranges::max(TunedThreads(1000, 50)), 1);
  EXPECT_EQ(std::ranges::max(TunedThreads(1000, 250)), 4);
}

TEST(AutoThreads, GrowWithinAMinuteWhenEachCallTakesFiveSeconds) {
  internal::ThreadTuner tuner;
  absl::Duration elapsed;
  absl::Duration busy;
  while (elapsed < absl::Minutes(1)) {
    elapsed += absl::Seconds(5) / tuner.threads();
    busy += absl::Seconds(5);
    const TimePoint now = After(TimePoint(), elapsed);
    if (tuner.CountCall(now)) tuner.Review(now, busy);
  }
  EXPECT_GE(tuner.threads(), 32);
}

using AutoThreaded = WorkersTest;

TEST_F(AutoThreaded, SlowStorageGetsMoreThreadsThanCoresAndTheSameStream) {
  const int wanted = std::min(std::max(16, internal::AvailableCores() + 1),
                              internal::ThreadTuner::kMostThreads);
  // Each call waits for the next tick.
  std::mutex mutex;
  std::condition_variable changed;
  int64_t tick = 0;
  int waiting = 0;
  bool is_slow = true;
  SourceOptions options = IdOptions(1, kAutoThreads);
  options.max_buffered_batches = 20000;
  options.hooks.thread_init = [this](int /*worker*/) {
    entered.Raise();
    return absl::OkStatus();
  };
  Coordinator* source =
      StartSource(options, [&](FetchContext& ctx, Chunk& out) {
        std::unique_lock lock(mutex);
        const int64_t began = tick;
        ++waiting;
        changed.notify_all();
        changed.wait(lock, [&] { return tick > began || !is_slow; });
        return AddIds(out, ctx.index(), 1);
      });
  EXPECT_EQ(source->num_threads(), 1);
  for (;;) {
    std::unique_lock lock(mutex);
    // A call that ends may raise the number, and then starts another.
    changed.wait(lock, [&] { return waiting >= source->num_threads(); });
    if (waiting >= wanted || tick == 200) break;
    world.clock->Advance(absl::Milliseconds(10));
    waiting = 0;
    ++tick;
    changed.notify_all();
  }
  EXPECT_GE(source->num_threads(), wanted);
  EXPECT_EQ(entered.count(), source->num_threads());
  {
    const std::lock_guard lock(mutex);
    is_slow = false;
    changed.notify_all();
  }
  for (int64_t id = 0; id < 500; ++id) {
    ASSERT_EQ(IdsOf(Ok(source->queue().Dequeue())), Ids{id});
  }
  EXPECT_OK(workers.Stop());
}

TEST_F(AutoThreaded, AStreamIsTheSameAcrossEpochsWhileThreadsAreTried) {
  const auto stream = std::make_shared<MemoryStream>(Ids{100, 50, 150});
  const SourceOptions fixed{
      .name = "a", .batch_size = 3, .num_threads = 1, .epochs = 3};
  const Ids expected = ServeOnRanks(stream, fixed, {true}).ids();
  SourceOptions options = fixed;
  options.num_threads = kAutoThreads;
  options.hooks.thread_init = [this](int /*worker*/) {
    entered.Raise();
    return absl::OkStatus();
  };
  const DataSource slow = Ok(Filter(stream, [this](Sample& /*in*/) {
    world.clock->Advance(absl::Milliseconds(2));
    return true;
  }));
  Coordinator* source = Ok(workers.AddSource(options, slow, {true}));
  ASSERT_OK(workers.Start());
  Ids ids;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const int64_t id : ReadEpoch(source).ids) ids.push_back(id);
  }
  EXPECT_EQ(ids, expected);
  entered.Await(2);  // A thread that was tried may have yet to run.
  options.order = Order::kRoundRobin;
  EXPECT_TRUE(FailsWith(workers.AddSource(options, Counting(1, 1)),
                        {"round robin needs `num_threads`"}));
}

}  // namespace
}  // namespace stoker::test
