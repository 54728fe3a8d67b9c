// Start, hooks, Stop, worker loops and metrics.

#include <atomic>
#include <filesystem>
#include <future>
#include <map>

#include "tests/data_workers/fetchers.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using Lifecycle = WorkersTest;

int64_t CountEntries(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST_F(Lifecycle, HooksRunOnceAndAllInitEndsBeforeAnyFetch) {
  std::atomic<int> inits = 0;
  CapturedLog events;
  const auto note = [&](const std::string& event) {
    events.Write(LogLevel::kInfo, event);
    return absl::OkStatus();
  };
  thread_local int initialised_as = -1;
  for (const std::string name : {"a", "b"}) {
    SourceOptions options = IdOptions(1, 2);
    options.name = name;
    options.hooks = {.init = [=] { return note(name + " init"); },
                     .thread_init =
                         [&, name](int id) {
                           initialised_as = id;
                           ++inits;
                           return note(name + " thread_init");
                         },
                     .thread_shutdown =
                         [=](int id) {
                           EXPECT_EQ(initialised_as, id);
                           return note(name + " thread_shutdown");
                         },
                     .shutdown = [=] { return note(name + " shutdown"); }};
    ASSERT_OK(workers.AddSource(options, [&](FetchContext& ctx, Chunk& out) {
      EXPECT_EQ(inits, 4);
      EXPECT_EQ(initialised_as, ctx.worker_id());
      return Counting(20, 1)(ctx, out);
    }));
  }
  ASSERT_OK(workers.Start());
  ASSERT_OK(workers.Start());
  EXPECT_EQ(ReadEpoch(Ok(workers.Find("b"))).ids, Range(0, 20));
  EXPECT_EQ(events.lines().size(), 6);
  ASSERT_OK(workers.Stop());
  ASSERT_OK(workers.Stop());
  for (const std::string name : {"a ", "b "}) {
    std::vector<std::string> own;
    for (const std::string& line : events.lines()) {
      if (line.starts_with(name)) own.push_back(line.substr(2));
    }
    EXPECT_THAT(own,
                ElementsAre("init", "thread_init", "thread_init",
                            "thread_shutdown", "thread_shutdown", "shutdown"));
  }
}

TEST_F(Lifecycle, ShutdownHooksRunHoweverSoonStopFollowsStart) {
  constexpr int kThreads = 4;
  for (int round = 0; round < 40; ++round) {
    std::atomic<int> runs = 0;
    const auto count = [&](auto... /*worker*/) {
      ++runs;
      return absl::OkStatus();
    };
    SourceOptions options = IdOptions(1, kThreads);
    options.hooks = round % 2 == 0 ? Hooks{.thread_shutdown = count}
                                   : Hooks{.shutdown = count};
    StartSource(options, Counting(kForever, 1));
    ASSERT_OK(workers.Stop());
    ASSERT_EQ(runs, round % 2 == 0 ? kThreads : 1);
  }
}

TEST_F(Lifecycle, NoChunkIsInUseWhenItsThreadsShutdownHookRuns) {
  static constexpr int64_t kValues[2000] = {};
  for (int round = 0; round < 200; ++round) {
    std::atomic<int> live_chunks[3] = {};
    SourceOptions options = IdOptions(round % 2 == 0 ? 2000 : 1500, 3);
    options.hooks.thread_shutdown = [&](int id) {
      EXPECT_EQ(live_chunks[id], 0);
      return absl::OkStatus();
    };
    Coordinator* source =
        StartSource(options, [&](FetchContext& ctx, Chunk& out) {
          std::atomic<int>& live = live_chunks[ctx.worker_id()];
          ++live;
          return out.TryAddTensor(
              "id", Ok(Tensor::Wrap(std::span<const int64_t>(kValues), {2000},
                                    [&live] { --live; })));
        });
    for (int i = 0; i < round % 5; ++i) ASSERT_OK(source->queue().Dequeue());
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Lifecycle, StopLetsGoOfWhatTheFunctionsCaptured) {
  auto captured = std::make_shared<int>();
  const std::weak_ptr<int> watcher = captured;
  {
    SourceOptions options = IdOptions(1, 2);
    options.timeout =
        absl::ZeroDuration();  // Without init hooks, Start waits for nothing.
    options.hooks.shutdown = [captured] { return absl::InternalError("old"); };
    StartSource(options, [captured](FetchContext& ctx, Chunk&) {
      return ctx.EndOfData();
    });
    captured.reset();
  }
  EXPECT_TRUE(IsEndOfData(Ok(workers.Find("train"))
                              ->queue()
                              .Dequeue(absl::InfiniteDuration())
                              .status()));
  EXPECT_TRUE(FailsWith(workers.Stop(), {"old"}));
  EXPECT_TRUE(watcher.expired());
  StartSource(IdOptions(1, 1), Counting(1, 1));
  EXPECT_OK(workers.Stop());
}

TEST_F(Lifecycle, AFailedInitHookReachesStartAndEveryConsumer) {
  SourceOptions options = IdOptions(1, 1);
  const auto fetch = [](FetchContext& ctx, Chunk&) {
    ADD_FAILURE() << "a fetch started";
    return ctx.EndOfData();
  };
  Coordinator* other = Ok(workers.AddSource(options, fetch));
  options.name = "bad";
  options.hooks.thread_init = [](int) -> absl::Status {
    throw std::runtime_error("no licence");
  };
  options.hooks.thread_shutdown = [](int) {
    return absl::InternalError("ran");
  };
  options.hooks.shutdown = [] { return absl::InternalError("cannot close"); };
  ASSERT_OK(workers.AddSource(options, fetch));

  const absl::Status error = workers.Start();
  EXPECT_TRUE(
      FailsWith(error, {"\"bad\", worker 0", "thread_init", "no licence"}));
  EXPECT_EQ(workers.Start(), error);
  EXPECT_EQ(ReadEpoch(other).status, error);
  EXPECT_TRUE(FailsWith(workers.Stop(), {"the shutdown hook: cannot close"}));
}

TEST_F(Lifecycle, AStuckInitHookEndsStartAtTheTimeout) {
  SourceOptions options = IdOptions(1, 2);
  options.hooks.init = [this] {
    entered.Raise();
    released.Await();
    return absl::OkStatus();
  };
  ASSERT_OK(workers.AddSource(options, Counting(1, 1)));
  auto started =
      std::async(std::launch::async, [&] { return workers.Start(); });
  entered.Await();
  world.clock->AwaitSleepers(1);
  world.clock->Advance(options.timeout);
  EXPECT_TRUE(
      FailsWith(started.get(), {"to start", "600.0 s in the init hook"}));
  released.Raise();
}

TEST_F(Lifecycle, StoppingOneSourceWakesItsConsumerAndLeavesTheOthers) {
  SourceOptions options = IdOptions(1, 2);
  Coordinator* train = StartSource(options, Counting(100, 1));
  EXPECT_TRUE(
      FailsWith(workers.AddSource(options, Counting(1, 1)), {"exists"}));
  options.name = "test";
  Coordinator* idle = StartSource(options, [](FetchContext& ctx, Chunk&) {
    YieldUntil([&] { return ctx.cancelled(); });
    return absl::CancelledError("gave up");
  });
  auto waiting = std::async(std::launch::async, ReadEpoch, idle, 0);
  world.clock->AwaitSleepers(1);
  EXPECT_TRUE(
      FailsWith(workers.Stop("tset"), {"\"tset\"", "\"test\", \"train\""}));
  ASSERT_OK(workers.Stop("test"));
  EXPECT_TRUE(IsStopped(waiting.get().status));
  EXPECT_EQ(ReadEpoch(train).ids, Range(0, 100));

  Coordinator* again = StartSource(options, Counting(3, 1));
  EXPECT_EQ(Ok(ws.Get<BlobsQueue>("test")).get(), &again->queue());
  EXPECT_EQ(ReadEpoch(again).ids, Range(0, 3));
}

TEST_F(Lifecycle, StopNamesAFetcherThatNeverReturnsAndLeavesItBehindSafely) {
  const auto gone = std::make_shared<Tally>();
  const auto gate = std::make_shared<Tally>();
  {
    // Destroyed with the last copy of the fetch function.
    const std::shared_ptr<void> witness(nullptr,
                                        [gone](void*) { gone->Raise(); });
    DataWorkers own{Workspace()};
    ASSERT_OK(own.AddSource(
        IdOptions(1, 1), [this, gate, witness](FetchContext& ctx, Chunk& out) {
          ctx.SetNote("dead.nfs");
          entered.Raise();
          gate->Await();
          ctx.SetNote("back again");
          return AddIds(out, 0, 1000);
        }));
    ASSERT_OK(own.Start());
    entered.Await();
    const absl::Status status = own.Stop(absl::ZeroDuration());
    EXPECT_TRUE(IsTimeout(status));
    EXPECT_TRUE(FailsWith(status, {"source \"train\" to stop", "worker 0",
                                   "call 0", "dead.nfs"}));
  }
  EXPECT_EQ(gone->count(), 0);
  gate->Raise();
  gone->Await();
}

TEST_F(Lifecycle, ADestructorWithoutStopWaitsAndKeepsReporting) {
  auto own = std::make_unique<DataWorkers>(ws);
  ASSERT_OK(own->AddSource(IdOptions(1, 1), [this](FetchContext& ctx, Chunk&) {
    entered.Raise();
    released.Await();
    return ctx.EndOfData();
  }));
  ASSERT_OK(own->Start());
  entered.Await();
  std::jthread destroyer([&] { own.reset(); });
  for (size_t report = 0; report < 3; ++report) {
    world.clock->AwaitSleepers(1);
    world.clock->Advance(absl::Hours(24 << report));
    EXPECT_THAT(world.log->AwaitLine(report), HasSubstr("in call 0"));
  }
  released.Raise();
  destroyer.join();
  EXPECT_FALSE(ws.Has("train"));
}

TEST_F(Lifecycle, LeavingTheLoopEarlyKeepsThePosition) {
  Coordinator* source = StartSource(IdOptions(1, 3), Counting(1500, 1));
  for (int64_t round = 0; round < 1000; ++round) {
    for (absl::StatusOr<Batch>& batch : source->Epoch()) {
      ASSERT_THAT(IdsOf(Ok(batch)), ElementsAre(round));
      break;
    }
  }
  EXPECT_EQ(ReadEpoch(source).ids, Range(1000, 1500));
}

TEST_F(Lifecycle, AThousandConsumersThatLeaveEarlyLeaveNothingBehind) {
  // A sanitizer may start a thread of its own along with the first one.
  std::thread([] {}).join();
  const int64_t threads = CountEntries("/proc/self/task");
  const int64_t descriptors = CountEntries("/proc/self/fd");
  for (int round = 0; round < 1000; ++round) {
    DataWorkers own(ws);
    Coordinator* source =
        Ok(own.AddSource(IdOptions(4, 3), Counting(kForever, 3)));
    ASSERT_OK(own.Start());
    for (int i = 0; i < round % 4; ++i) ASSERT_OK(source->queue().Dequeue());
    if (round % 2 == 0) {
      ASSERT_OK(own.Stop());
    }
  }
  EXPECT_EQ(world.context->pool().stats().bytes_in_use, 0);
  EXPECT_EQ(CountEntries("/proc/self/fd"), descriptors);
  // The kernel lists a joined thread for a moment longer.
  YieldUntil([&] { return CountEntries("/proc/self/task") <= threads; });
}

TEST_F(Lifecycle, AWorkerLoopNumbersItsCallsAndEndsByItself) {
  std::atomic<int64_t> sum = 0;
  WorkerLoopOptions options{.name = "adder", .num_threads = 3};
  options.hooks.shutdown = [this] {
    released.Raise();
    return absl::OkStatus();
  };
  ASSERT_OK(workers.AddWorkerLoop(options, [&](FetchContext& ctx) {
    if (ctx.index() > 100) return ctx.EndOfData();
    sum += ctx.index();
    return absl::OkStatus();
  }));
  ASSERT_OK(workers.Start());
  ASSERT_OK(workers.AwaitWorkerLoop("adder", absl::InfiniteDuration()));
  EXPECT_EQ(sum, 5050);
  EXPECT_TRUE(ws.List().empty());
  ASSERT_OK(workers.Stop());
  EXPECT_EQ(released.count(), 1);
}

TEST_F(Lifecycle, AWorkerLoopRunsUntilStopOrItsFirstError) {
  ASSERT_OK(workers.AddWorkerLoop({"steady", 2}, [this](FetchContext&) {
    entered.Raise();
    return absl::OkStatus();
  }));
  ASSERT_OK(workers.AddWorkerLoop({"shaky", 2}, [](FetchContext& ctx) {
    return ctx.index() == 5 ? absl::InternalError("fell") : absl::OkStatus();
  }));
  ASSERT_OK(workers.Start());
  const absl::Status error =
      workers.AwaitWorkerLoop("shaky", absl::InfiniteDuration());
  EXPECT_TRUE(FailsWith(error, {"worker loop \"shaky\"", "call 5", "fell"}));
  EXPECT_THAT(world.log->lines(), ElementsAre(HasSubstr("fell")));
  entered.Await(entered.count() + 10);
  EXPECT_OK(workers.Stop("steady"));
  EXPECT_EQ(workers.Stop(), error);
}

class LatestMetrics : public MetricSink {
 public:
  void Record(const Metric& metric) override {
    const std::lock_guard lock(mutex_);
    values_[std::string(metric.subject) + "." + std::string(metric.name)] =
        metric.value;
  }
  std::map<std::string, double> values() {
    const std::lock_guard lock(mutex_);
    return values_;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, double> values_;
};

TEST_F(Lifecycle, MetricsAccountForTimeAndForEverySample) {
  const auto sink = std::make_shared<LatestMetrics>();
  world.context->SetMetricSink(sink);
  SourceOptions options = IdOptions(4, 1);
  options.max_buffered_batches = 2;
  options.last_batch = LastBatch::kPad;
  options.metrics_interval = absl::Seconds(1);
  Coordinator* source =
      StartSource(options, [this](FetchContext& ctx, Chunk& out) {
        if (ctx.index() >= 5) return ctx.EndOfData();
        world.clock->Advance(absl::Seconds(1));
        ctx.CountSkipped(2);
        return AddIds(out, 0, 3);
      });
  YieldUntil([&] { return source->queue().size() == 2; });
  AwaitRest(*source, *world.clock);
  EXPECT_EQ(source->metrics().queue_fill, 1);
  EXPECT_TRUE(sink->values().contains("train.work_seconds"));
  world.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(ReadEpoch(source).sizes, ElementsAre(4, 4, 4, 3));
  ASSERT_OK(workers.Stop());

  const auto is = [](const char* name, double value) {
    return ::testing::Pair(absl::StrCat("train.", name),
                           ::testing::DoubleNear(value, 0.01));
  };
  EXPECT_THAT(sink->values(),
              UnorderedElementsAre(
                  is("samples", 15), is("samples_per_s", 1),
                  is("queue_fill", 0), is("buffered_bytes", 0),
                  is("work_seconds", 5), is("blocked_seconds", 10),
                  ::testing::Key("train.consumer_wait_seconds"), is("epoch", 0),
                  is("epoch_delivered", 15), is("epoch_dropped", 0),
                  is("epoch_padded", 1), is("epoch_skipped", 10),
                  is("epoch_filtered", 0), is("epoch_repeated", 0)));
}

TEST_F(Lifecycle, DroppedSamplesAreCountedInEachEpoch) {
  SourceOptions options = IdOptions(4, 2);
  options.last_batch = LastBatch::kDrop;
  options.epochs = 2;
  Coordinator* source = StartSource(options, Counting(5, 3));
  EXPECT_EQ(ReadEpoch(source).ids, Range(0, 12));
  EXPECT_EQ(ReadEpoch(source).ids, Range(0, 12));
  EXPECT_THAT(source->metrics().epochs,
              ElementsAre(EpochCounts{0, 12, 3}, EpochCounts{1, 12, 3}));
}

}  // namespace
}  // namespace stoker::test
