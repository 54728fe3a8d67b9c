// That gpu_check's measurements do the work that they report. Their speeds mean
// nothing here.

#include "bench/gpu/measurements.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "stoker/status.h"
#include "tests/gpu/feeding.h"
#include "tests/gpu/sim/control.h"

namespace stoker::bench {
namespace {

constexpr Workload kSmallWorkload = {
    .batch_size = 2, .side = 16, .warm_up = 1, .batches = 3};

TEST(GpuMeasurements, CopiesAndTheLoaderMoveEveryBatchFromPinnedMemory) {
  const int64_t bytes = 4 * kSmallWorkload.batch_bytes();
  EXPECT_GT(MeasurePlainCopies(kSmallWorkload), 0);
  EXPECT_EQ(sim::GetCounters().bytes_to_device, bytes);

  sim::Reset();
  EXPECT_GT(MeasureFedCopies(kSmallWorkload), 0);
  EXPECT_GE(sim::GetCounters().bytes_to_device, bytes);
  EXPECT_EQ(sim::GetCounters().pageable_copies, 0);

  sim::Reset();
  const test::TempDir folder;
  WriteJpegFiles(kSmallWorkload, folder.path(), 100);
  EXPECT_GT(MeasureLoader(kSmallWorkload,
                          OpenJpegFiles(kSmallWorkload, folder.path()), 3),
            0);
  EXPECT_GE(sim::GetCounters().bytes_to_device, 3 * bytes);
}

// The last batch comes a while after the device has run dry, however long the
// steps before it take.
TEST(GpuMeasurements, ALateBatchCountsAsWaiting) {
  static constexpr std::chrono::duration<double> kLateness(0.02);
  std::promise<void> asked;
  const std::shared_future<void> was_asked = asked.get_future();
  const auto late_loader = [&](FetchContext& context, Chunk& out) {
    if (context.index() == 3) {
      was_asked.wait();
      sim::WaitUntilQuiet();
      std::this_thread::sleep_for(kLateness);
    }
    std::ranges::fill(out.Add<uint8_t>("image", {2, 3, 16, 16}), 7);
    std::ranges::fill(out.Add<int64_t>("label", {2}), 1);
    return absl::OkStatus();
  };
  const TrainingTimes times = MeasureTraining(
      kSmallWorkload, DataSource(Fetcher{{"image", "label"}, late_loader}), 1,
      [&](int step) {
        if (step == 3) asked.set_value();
      });
  EXPECT_GE(times.waiting_seconds, kLateness.count());
  EXPECT_LT(times.waiting_seconds, times.seconds);
}

TEST(GpuMeasurements, AJobGivesItsFirstLossAndStopsOnceItIsTimed) {
  TrainingJob job = test::SmallJob(test::SmallNet::kMlp);
  double first_loss = 0;
  const auto on_step = [&](const TrainingProgress& progress) {
    if (progress.step == 1) first_loss = progress.loss;
    return absl::OkStatus();
  };
  ASSERT_OK(Trainer(job, {.on_step = on_step}).RunOnThreads());
  job.epochs = 1 << 30;
  const JobSpeed speed = MeasureJob(job, /*seconds=*/0);
  EXPECT_NEAR(speed.first_loss, first_loss, 1e-5);
  EXPECT_GT(speed.samples_per_s, 0);
}

TEST(GpuMeasurements, AllreduceRunsOnEachGpuAndReportsAFailure) {
  EXPECT_GT(MeasureAllreduce(3, 100, 2), 0);
  // One is checked, and two warm up.
  EXPECT_GE(sim::GetCounters().collectives, 3 * (1 + 2 + 2));
  sim::Inject(sim::Fault::kLaunch, {.device = 1});
  EXPECT_THROW(MeasureAllreduce(2, 100, 2), Error);
}

}  // namespace
}  // namespace stoker::bench
