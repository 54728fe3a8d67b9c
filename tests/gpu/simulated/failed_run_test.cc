// Whatever fails on a GPU reaches the caller as an error, with no hang.

#include <thread>
#include <vector>

#include "stoker/checkpoint.h"
#include "tests/gpu/feeding.h"
#include "tests/gpu/sim/control.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<TrainingResult> TrainQuietly(const TrainingJob& job, int ranks) {
  return Trainer(job).RunOnThreads(
      ranks, {.context = Context::Create(
                  {.log_sink = std::make_shared<CapturedLog>()})});
}

TrainingJob ShortGpuJob() {
  TrainingJob job = OnGpus(SmallJob(SmallNet::kMlp));
  job.max_steps = 6;
  job.evaluation = {};
  return job;
}

// Fails the last GPU at evenly spread points of a run of two ranks.
void FailAtManyPoints(sim::Fault fault, int64_t sim::Counters::*calls,
                      const std::vector<std::string>& words) {
  constexpr int kPoints = 6;
  ASSERT_OK(TrainQuietly(ShortGpuJob(), 2));
  const int64_t of_each_rank = sim::GetCounters().*calls / 2;
  for (int point = 0; point < kPoints; ++point) {
    sim::Reset({.seed = point + uint64_t{1}});
    const int64_t after = of_each_rank * point / (kPoints + 1);
    sim::Inject(fault, {.after = after, .times = sim::kAlways, .device = 1});
    EXPECT_TRUE(FailsWith(TrainQuietly(ShortGpuJob(), 2), words)) << after;
  }
}

TEST(FailedRun, ADeviceAllocationFails) {
  const int64_t before = sim::GetCounters().live_device_bytes;
  FailAtManyPoints(sim::Fault::kDeviceAllocation,
                   &sim::Counters::device_allocations,
                   {"rank 1", "out of memory on cuda:1", "were asked for"});
  EXPECT_EQ(sim::GetCounters().live_device_bytes, before);
}

TEST(FailedRun, APinnedAllocationFails) {
  const int64_t before = sim::GetCounters().live_pinned_bytes;
  FailAtManyPoints(sim::Fault::kPinnedAllocation,
                   &sim::Counters::pinned_allocations,
                   {"rank 1", "out of memory"});
  EXPECT_EQ(sim::GetCounters().live_pinned_bytes, before);
}

TEST(FailedRun, ALaunchFails) {
  FailAtManyPoints(sim::Fault::kLaunch, &sim::Counters::kernels,
                   {"rank 1", "failed"});
}

TEST(FailedRun, AKernelFailsAsItRuns) {
  FailAtManyPoints(sim::Fault::kExecution, &sim::Counters::kernels,
                   {"rank 1", "failed"});
}

TEST(FailedRun, ALostPeerEndsAllRanksAndLeavesNoCheckpoint) {
  for (const int64_t after : {0, 12, 30}) {
    sim::Reset({.seed = after + uint64_t{1}});
    sim::LosePeer(2, {.after = after});
    const TempDir folder;
    TrainingJob job = ShortGpuJob();
    job.max_steps = 20;
    job.checkpoints.dir = folder.path();
    const Trainer trainer(job);
    for (const auto& result : RunEach({&trainer, &trainer, &trainer})) {
      EXPECT_TRUE(
          FailsWith(result, {"remote process exited", "its last warning"}))
          << after;
    }
    EXPECT_THAT(Ok(ListCheckpoints(folder.path())), ::testing::IsEmpty());
  }
}

TEST(FailedRun, ASilentPeerIsReportedAndThenTimesOut) {
  const FakeWorld fake;
  const GpuRanks ranks(2, {.context = fake.context,
                           .stall_warning = absl::Seconds(10),
                           .timeout = absl::Seconds(40)});
  const Tensor tensors[] = {ranks.Filled(0, 1), ranks.Filled(1, 1)};
  sim::LosePeer(1, {.reported = false});
  ranks.Run([&](int rank) {
    EXPECT_OK(ranks.worlds[rank]->Allreduce("weights", tensors[rank]));
  });
  fake.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(fake.log->AwaitLine(1),
              HasSubstr("has waited 10.0 s for NCCL to finish \"weights\""));
  fake.clock->Advance(absl::Seconds(30));
  ranks.Run([&](int rank) {
    EXPECT_OK(ranks.backend(rank).Synchronize());  // The abort frees the GPU.
    EXPECT_TRUE(FailsWith(ranks.worlds[rank]->Allreduce("next", tensors[rank]),
                          {"timed out", "\"weights\""}));
  });
}

TEST(FailedRun, AnAbortFreesTheGpusOfAllRanks) {
  const GpuRanks ranks(2);
  const Tensor tensors[] = {ranks.Filled(0, 1), ranks.Filled(1, 1)};
  sim::LosePeer(1, {.reported = false});
  ranks.Run([&](int rank) {
    EXPECT_OK(ranks.worlds[rank]->Allreduce("x", tensors[rank]));
  });
  ranks.worlds[0]->Abort(absl::CancelledError("enough"));
  for (int rank = 0; rank < 2; ++rank) {
    EXPECT_OK(ranks.backend(rank).Synchronize());
    EXPECT_TRUE(FailsWith(ranks.worlds[rank]->status(), {"enough"}));
  }
}

// To finalise NCCL in place of aborting it would wait for the lost peer, and
// then warn.
TEST(FailedRun, AnAbortThatIsWordedLikeALeaveStillAbortsNccl) {
  const auto log = std::make_shared<CapturedLog>();
  {
    const GpuRanks ranks(2, {.context = Context::Create({.log_sink = log})});
    const Tensor tensors[] = {ranks.Filled(0, 1), ranks.Filled(1, 1)};
    sim::LosePeer(1, {.reported = false});
    ranks.Run([&](int rank) {
      EXPECT_OK(ranks.worlds[rank]->Allreduce("x", tensors[rank]));
    });
    ranks.worlds[0]->Abort(
        absl::AbortedError("rank 1 has left: it closed its communicator"));
  }
  EXPECT_THAT(log->lines(), ::testing::IsEmpty());
}

TEST(FailedRun, AWaitForAGpuThatStandsStillIsReportedAndCanBeStopped) {
  NumberedSource source(30);
  for (int k = 0; k < 6; ++k) ASSERT_OK(source.queue->Dequeue());
  sim::Hold hold(sim::Work::kHostToDevice);
  std::thread consumer([&] {
    absl::Status status;
    while (status.ok()) status = source.queue->Dequeue().status();
    EXPECT_TRUE(IsStopped(status)) << status;
  });
  while (source.world.log->lines().empty()) {
    source.world.clock->Advance(absl::Seconds(1));
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
  EXPECT_THAT(source.world.log->lines()[0],
              HasSubstr("of queue \"numbers\" has waited for cuda:0"));
  source.queue->Stop();
  consumer.join();
}

}  // namespace
}  // namespace stoker::test
