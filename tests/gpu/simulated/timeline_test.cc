// A GPU's rows in the timeline hold all the work that has finished.

#include <future>
#include <string>
#include <string_view>
#include <vector>

#include "tests/gpu/feeding.h"
#include "tests/gpu/parity.h"
#include "tests/gpu/sim/control.h"
#include "tests/workspace/timeline/timeline_support.h"

namespace stoker::test {
namespace {

class SimulatedTimelineTest : public GpuParityTest {
 protected:
  void Start(Context& context) {
    ASSERT_OK(context.timeline().Start({.path = path_, .rank = 0}));
  }
  std::vector<std::string> Drawn() const {
    return Trace(path_).Show({"row", "name"});
  }
  void DrawFill(std::string_view name, Tensor& tensor) {
    gpu_->BeginSpan(name);
    EXPECT_OK(gpu_->Fill(1, tensor));
    gpu_->EndSpan();
  }

  const TempDir folder_;
  const std::string path_ = folder_.Path("trace.json");
};

TEST_F(SimulatedTimelineTest, SpansDoNotWaitForTheClocksStream) {
  Side side(*gpu_, /*misaligned=*/false);
  Tensor& tensor = side.Out({5000});
  Timeline& timeline = context_->timeline();
  Start(*context_);
  sim::Hold clock(sim::NextStream{});
  gpu_->BeginSpan("outer");
  clock.WaitUntilReached();
  DrawFill("first", tensor);
  DrawFill("second", tensor);
  gpu_->EndSpan();
  ASSERT_OK(gpu_->Synchronize());
  ASSERT_OK(timeline.Flush());
  EXPECT_EQ(timeline.stats().events, 3);

  // An anchor that runs after all must not move the later spans.
  clock.Release();
  sim::WaitUntilQuiet();
  DrawFill("third", tensor);
  ASSERT_OK(gpu_->Synchronize());
  timeline.Instant({"host"}, "synchronized");
  ASSERT_OK(timeline.Stop());

  const Trace trace(path_);
  ASSERT_THAT(trace.Show({"name"}),
              ::testing::ElementsAre("first", "second", "outer", "third",
                                     "synchronized"));
  const std::vector<nlohmann::json>& drawn = trace.events;
  const std::vector<double> times = {
      BeginOf(drawn[2]), BeginOf(drawn[0]), EndOf(drawn[0]),
      BeginOf(drawn[1]), EndOf(drawn[1]),   EndOf(drawn[2]),
      BeginOf(drawn[3]), EndOf(drawn[3]),   BeginOf(drawn[4])};
  for (size_t i = 1; i < times.size(); ++i) {
    EXPECT_LE(times[i - 1], times[i] + kSpanRounding) << i;
  }
}

TEST_F(SimulatedTimelineTest, FlushAndStopTakeWhatHasFinishedAndDoNotWait) {
  Side side(*gpu_, /*misaligned=*/false);
  Tensor& tensor = side.Out({5000});
  Start(*context_);
  // The work ends after the last call of the backend.
  const auto finish_unseen = [&](std::string_view name) {
    sim::Hold hold(gpu_->stream()->get());
    DrawFill(name, tensor);
    hold.Release();
    sim::WaitUntilQuiet();
  };
  finish_unseen("flushed");
  ASSERT_OK(context_->timeline().Flush());
  EXPECT_EQ(context_->timeline().stats().events, 1);
  finish_unseen("stopped");
  ASSERT_OK(context_->timeline().Stop());
  EXPECT_THAT(Trace(path_).Show({"name"}),
              ::testing::ElementsAre("flushed", "stopped"));

  Start(*context_);
  sim::Hold hold(gpu_->stream()->get());
  DrawFill("unfinished", tensor);
  ASSERT_OK(context_->timeline().Stop());
  EXPECT_THAT(Drawn(), ::testing::IsEmpty());

  // What ends between two recordings is in neither.
  hold.Release();
  sim::WaitUntilQuiet();
  Start(*context_);
  ASSERT_OK(context_->timeline().Stop());
  EXPECT_THAT(Drawn(), ::testing::IsEmpty());
}

TEST_F(SimulatedTimelineTest, ANewAnchorThatIsLateMakesNoOverlap) {
  const FakeWorld world;
  const auto gpu = OpenTestDevice(world.context);
  Backend& backend = *gpu->backend();
  const auto draw = [&](std::string_view name) {
    backend.BeginSpan(name);
    backend.EndSpan();
  };
  Start(*world.context);
  const sim::Hold clock(sim::NextStream{});
  draw("first");
  // An anchor lasts a second, so "before" still runs when "outer" is queued.
  world.clock->Advance(absl::Seconds(1) - absl::Nanoseconds(1));
  draw("before");
  world.clock->Advance(absl::Nanoseconds(1));
  backend.BeginSpan("outer");
  draw("inner");
  backend.EndSpan();
  ASSERT_OK(backend.Synchronize());
  ASSERT_OK(world.context->timeline().Stop());

  const Trace trace(path_);
  ASSERT_THAT(trace.Show({"name"}),
              ::testing::ElementsAre("first", "before", "inner", "outer"));
  EXPECT_LE(EndOf(trace.events[1]), BeginOf(trace.events[3]) + kSpanRounding);
  EXPECT_LE(BeginOf(trace.events[3]), BeginOf(trace.events[2]) + kSpanRounding);
}

TEST_F(SimulatedTimelineTest, AFeedThatStillLivesShowsItsLastCopy) {
  NumberedSource source(1);
  Start(*source.world.context);
  sim::Hold hold(sim::Work::kHostToDevice);
  ASSERT_OK(source.queue->Dequeue());
  hold.Release();
  sim::WaitUntilQuiet();
  ASSERT_OK(source.world.context->timeline().Stop());
  EXPECT_THAT(Drawn(), ::testing::Contains("cuda:0 copy H2D_COPY"));
}

TEST_F(SimulatedTimelineTest, StartsAndStopsWhileGpusComeWorkAndGo) {
  TrainingJob job = OnGpus(SmallJob(SmallNet::kMlp));
  job.max_steps = 4;
  const TrainingResult unwatched = Ok(Trainer(job).RunOnThreads(2));
  auto watched = std::async(std::launch::async, [&] {
    return Trainer(job).RunOnThreads(2, {.context = context_});
  });
  do {
    Start(*context_);
    EXPECT_OK(context_->timeline().Flush());
    EXPECT_OK(context_->timeline().Stop());
  } while (!IsReady(watched));
  EXPECT_EQ(Ok(watched.get()).weights_digest, unwatched.weights_digest);
}

TEST_F(SimulatedTimelineTest, TrainingShowsCopiesOperatorsAndCollectives) {
  Start(*context_);
  TrainingJob job = OnGpus(SmallJob(SmallNet::kCnn));
  job.max_steps = 2;
  ASSERT_OK(Trainer(job).RunOnThreads(2, {.context = context_}));
  ASSERT_OK(context_->timeline().Stop());
  const std::vector<std::string> events = Drawn();
  for (const char* event :
       {"cuda:0 copy H2D_COPY", "cuda:1 copy H2D_COPY",
        "cuda:1 compute MaxPool", "cuda:0 nccl NCCL_ALLREDUCE",
        "cuda:1 nccl NCCL_ALLREDUCE"}) {
    EXPECT_THAT(events, ::testing::Contains(event));
  }
}

}  // namespace
}  // namespace stoker::test
