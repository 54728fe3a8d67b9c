#include "stoker/stall_watch.h"

#include <future>
#include <stdexcept>

#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;

TEST(StallWatch, ReportsAtDoublingAgesAndThenTimesOut) {
  const FakeWorld world;
  auto result = std::async(std::launch::async, [&] {
    std::mutex mutex;
    std::condition_variable never;
    std::unique_lock lock(mutex);
    return world.context->stall_watch().Wait(
        never, lock, absl::Seconds(50), [] { return false; },
        [](absl::Duration waited) { return absl::FormatDuration(waited); });
  });
  for (int second = 0; second < 50; ++second) {
    world.clock->AwaitSleepers(1);
    world.clock->Advance(absl::Seconds(1));
  }
  const absl::Status status = result.get();
  EXPECT_TRUE(IsTimeout(status));
  EXPECT_EQ(status.message(), "timed out: 50s");
  EXPECT_THAT(world.log->lines(), ElementsAre("10s", "20s", "40s"));
}

TEST(TimeoutGuards, WarnThenFailWithoutEndingTheProcess) {
  const FakeWorld world;
  { const TimeoutGuard quick(world.context, "quick", absl::Seconds(1)); }
  const TimeoutGuard guard(world.context, "saving", absl::Seconds(15),
                           {.details = [] { return "file 3"; }});
  world.clock->Advance(absl::Seconds(10));
  EXPECT_EQ(world.log->AwaitLine(0), "saving has taken 10.0 s so far: file 3");
  EXPECT_OK(guard.status());
  world.clock->Advance(absl::Seconds(5));
  EXPECT_EQ(world.log->AwaitLine(1),
            "timed out: saving has taken 15.0 s so far: file 3");
  EXPECT_TRUE(IsTimeout(guard.status()));
}

TEST(TimeoutGuards, ANewOneWithAnEarlierDeadlineIsNotMissed) {
  const FakeWorld world;
  const TimeoutGuard outer(world.context, "outer", absl::InfiniteDuration());
  world.clock->AwaitSleepers(1);
  const TimeoutGuard inner(world.context, "inner", absl::Seconds(1));
  world.clock->Advance(absl::Seconds(1));
  EXPECT_EQ(world.log->AwaitLine(0), "timed out: inner has taken 1.0 s so far");
}

TEST(TimeoutGuards, RepeatTheErrorNoSoonerThanAWarningWouldCome) {
  const FakeWorld world;
  const TimeoutGuard guard(world.context, "saving", absl::Seconds(1));
  for (int second = 0; second < 22; ++second) {
    world.clock->AwaitSleepers(1);
    world.clock->Advance(absl::Seconds(1));
  }
  EXPECT_EQ(world.log->AwaitLine(1),
            "timed out: saving has taken 11.0 s so far");
  EXPECT_EQ(world.log->AwaitLine(2),
            "timed out: saving has taken 22.0 s so far");
}

void OverrunAGuardThatExits() {
  const TimeoutGuard guard(Context::Create(), "loading", absl::ZeroDuration(),
                           {.exit_process = true});
  std::promise<void> never;
  never.get_future().wait();
}

TEST(TimeoutGuards, EndTheProcessIfAskedTo) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(OverrunAGuardThatExits(), ::testing::ExitedWithCode(1),
              "stoker: error: timed out: loading");
}

TEST(Sinks, CanBeReplacedAndMayThrow) {
  struct Throwing : LogSink {
    void Write(LogLevel /*level*/, std::string_view /*message*/) override {
      throw std::runtime_error("full");
    }
  };
  const FakeWorld world;
  world.context->SetLogSink(std::make_shared<Throwing>());
  world.context->Log(LogLevel::kError, "lost");
  world.context->SetLogSink(world.log);
  world.context->Log(LogLevel::kInfo, "kept");
  EXPECT_THAT(world.log->lines(), ElementsAre("kept"));
}

}  // namespace
}  // namespace stoker::test
