// Each of the first four tests holds back the work that one event wait is for,
// lets all else run, and then looks at the values.

#include <optional>
#include <set>
#include <vector>

#include "stoker/data_parallel.h"
#include "stoker/net.h"
#include "tests/gpu/feeding.h"
#include "tests/gpu/sim/control.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

using ::testing::Each;

// Reads a tensor in the backend's stream, as a net would.
class LaterRead {
 public:
  // With a first read of `like`, so that Start allocates nothing.
  LaterRead(AcceleratorDevice& gpu, const Tensor& like)
      : readback_(Ok(gpu.CreateReadback())) {
    Start(like);
    Values();
  }

  void Start(const Tensor& tensor) {
    const Tensor* tensors[] = {&tensor};
    EXPECT_OK(readback_->Start(tensors));
  }
  std::vector<float> Values() {
    const std::span<const float> values =
        Ok(readback_->Await())[0].Span<float>();
    return {values.begin(), values.end()};
  }

 private:
  std::unique_ptr<Readback> readback_;
};

// Takes the first batches, after which the feed has all its memory.
constexpr int kWarmBatches = 8;
std::vector<LaterRead> WarmUp(NumberedSource& source) {
  std::vector<LaterRead> reads;
  reads.reserve(kWarmBatches);
  for (int k = 0; k < kWarmBatches; ++k) {
    reads.emplace_back(*source.gpu, Ok(source.queue->Dequeue())["x"]);
  }
  sim::WaitUntilQuiet();
  return reads;
}

void ReadBatchesWhileHolding(sim::Work work, int batches) {
  NumberedSource source(30);
  std::vector<LaterRead> reads = WarmUp(source);
  sim::Hold hold(work);
  for (int i = 0; i < batches; ++i) {
    reads[i].Start(Ok(source.queue->Dequeue())["x"]);
  }
  sim::WaitUntilQuiet();
  hold.Release();
  for (int i = 0; i < batches; ++i) {
    EXPECT_EQ(reads[i].Values(), NumberedSource::Expected(kWarmBatches + i));
  }
}

TEST(EventWaits, ABatchIsCopiedBeforeItIsUsed) {
  // Two were copied ahead, so the third is the one that is held.
  ReadBatchesWhileHolding(sim::Work::kHostToDevice, 3);
}

TEST(EventWaits, ABatchIsUsedBeforeItsMemoryIsReused) {
  // More than the feed has slots for.
  ReadBatchesWhileHolding(sim::Work::kDeviceToHost, 7);
}

void AllreduceWhileHolding(sim::Work work) {
  const GpuRanks ranks(2);
  std::vector<Tensor> tensors;
  std::vector<LaterRead> reads;
  for (int rank = 0; rank < 2; ++rank) {
    tensors.push_back(ranks.Filled(rank, 0));
    reads.emplace_back(*ranks.gpus[rank], tensors[rank]);
  }
  sim::Hold hold(work);
  ranks.Run([&](int rank) {
    ASSERT_OK(ranks.backend(rank).Fill(rank + 1, tensors[rank]));
    ASSERT_OK(ranks.worlds[rank]->Allreduce("x", tensors[rank]));
    reads[rank].Start(tensors[rank]);
  });
  sim::WaitUntilQuiet();
  hold.Release();
  for (LaterRead& read : reads) EXPECT_THAT(read.Values(), Each(3));
}

TEST(EventWaits, AGradientIsComputedBeforeItIsReduced) {
  AllreduceWhileHolding(sim::Work::kKernel);
}

TEST(EventWaits, AGradientIsReducedBeforeItIsRead) {
  AllreduceWhileHolding(sim::Work::kCollective);
}

class SimulatedRanks : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Gpus, SimulatedRanks, ::testing::Values(1, 2, 4));

void MatchTheCpuUnderManyDelays(SmallNet net, int ranks) {
  constexpr uint64_t kSeeds = 6;
  TrainingJob job = SmallJob(net);
  job.evaluation = {};
  const TrainingResult cpu = Ok(Train(job));
  std::optional<std::string> digest;
  for (uint64_t i = 0; i < kSeeds; ++i) {
    // Shuffled runs of the suite try other seeds.
    const uint64_t seed =
        (GTEST_FLAG_GET(shuffle)
             ? ::testing::UnitTest::GetInstance()->random_seed()
             : 0) *
            100 +
        ranks * 10 + i;
    SCOPED_TRACE(seed);
    sim::Reset({.seed = seed});
    const TrainingResult gpu = Ok(Train(OnGpus(job), ranks));
    ASSERT_EQ(gpu.steps, 20);
    EXPECT_LT(LargestDifference(gpu.weights, cpu.weights), 1e-4);
    EXPECT_EQ(gpu.weights_digest, digest.value_or(gpu.weights_digest));
    digest = gpu.weights_digest;
  }
}

TEST_P(SimulatedRanks, TheMlpMatchesTheCpuUnderManyDelays) {
  MatchTheCpuUnderManyDelays(SmallNet::kMlp, GetParam());
}

TEST_P(SimulatedRanks, TheCnnMatchesTheCpuUnderManyDelays) {
  MatchTheCpuUnderManyDelays(SmallNet::kCnn, GetParam());
}

// Our waits poll, and so are not counted. That the steps go on while the GPUs
// stand still shows that there are none.
TEST_P(SimulatedRanks, ASteadyStepNeitherAllocatesNorWaitsForTheGpu) {
  TrainingJob job = OnGpus(SmallJob(SmallNet::kCnn));
  job.epochs = 4;
  std::optional<sim::Hold> hold;
  sim::Counters before;
  sim::Counters after;
  const auto on_step = [&](const TrainingProgress& progress) {
    if (progress.rank != 0) return absl::OkStatus();
    if (progress.step == 22) {
      EXPECT_OK(progress.backend->Synchronize());
      before = sim::GetCounters();
      hold.emplace(sim::Work::kKernel);
    } else if (progress.step == 25) {
      EXPECT_LE(progress.loss_step, 22);
      hold.reset();
    } else if (progress.step == 35) {
      after = sim::GetCounters();
    }
    return absl::OkStatus();
  };
  ASSERT_OK(Train(job, GetParam(), {.on_step = on_step}));
  EXPECT_GT(after.kernels, before.kernels);
  EXPECT_EQ(after.device_allocations, before.device_allocations);
  EXPECT_EQ(after.pinned_allocations, before.pinned_allocations);
  EXPECT_EQ(after.frees, before.frees);
  EXPECT_EQ(after.host_synchronizations, before.host_synchronizations);
  EXPECT_EQ(after.pageable_copies, before.pageable_copies);
}

// No fetcher touches these batches again, since the data has ended.
TEST(SimulatedTraining, ABatchGivesItsDeviceMemoryBackWhenItIsDropped) {
  NumberedSource source(8);
  std::set<const void*> places;
  for (int k = 0; k < 8; ++k) {
    places.insert(Ok(source.queue->Dequeue())["x"].data());
    sim::WaitUntilQuiet();
  }
  EXPECT_LT(places.size(), 8);
}

TEST(SimulatedTraining, BucketsAreReducedWhileTheBackwardPassGoesOn) {
  const TrainingJob job = SmallJob(SmallNet::kMlp);
  const TrainingNets nets = Ok(MakeDataParallel(
      Ok(MakeTrainingNets(job.model, job.optimizer)), 2, {.bucket_bytes = 1}));
  const GpuRanks ranks(2);
  const std::vector<Workspace> workspaces(2);
  std::vector<std::unique_ptr<Net>> replicas(2);
  std::vector<std::unique_ptr<DataWorkers>> workers(2);
  ranks.Run([&](int rank) {
    const Workspace& workspace = workspaces[rank];
    const NetOptions options = {.backend = ranks.gpus[rank]->backend(),
                                .communicator = ranks.worlds[rank].get()};
    workers[rank] = std::make_unique<DataWorkers>(workspace);
    ASSERT_OK(workers[rank]->AddSource(
        {.name = kTrainQueue,
         .batch_size = 4,
         .num_threads = 1,
         .feeds = {Ok(
             ranks.gpus[rank]->CreateFeed({.pinned_bytes = 1 << 16}))}},
        job.train.dataset, {.rank = rank, .world_size = 2}));
    ASSERT_OK(workers[rank]->Start());
    ASSERT_OK(Net::RunOnce(nets.init, workspace, options));
    replicas[rank] = Ok(Net::Create(nets.train, workspace, options));
    for (int step = 0; step < 6; ++step) ASSERT_OK(replicas[rank]->Run());
  });
  const auto step = [&] {
    ranks.Run([&](int rank) { EXPECT_OK(replicas[rank]->Run()); });
    sim::WaitUntilQuiet();
  };
  const int64_t kernels_before = sim::GetCounters().kernels;
  step();
  const int64_t kernels = (sim::GetCounters().kernels - kernels_before) / 2;
  // Sees the blobs of a step that is held half way.
  const auto observe = [&](const std::string& blob) {
    const auto tensor = Ok(workspaces[0].Get<Tensor>(blob));
    std::vector<float> values(tensor->num_elements());
    sim::Peek(tensor->data(), values.data(), tensor->num_bytes());
    return values;
  };

  // Holds ever more of a step, until that includes the last gradient.
  for (int64_t skip = kernels - 1; skip > 0; --skip) {
    sim::WaitUntilQuiet();
    const std::vector<float> old_gradient = observe(nets.gradients.back().blob);
    const sim::Hold hold(sim::Work::kKernel, /*device=*/0, skip);
    step();
    if (observe(nets.gradients.back().blob) != old_gradient) continue;
    // It travels in the first bucket, and each rank has put in 2.
    EXPECT_THAT(observe(kGlobalSamplesBlob), Each(4));
    return;
  }
  FAIL() << "the last gradient was never held back";
}

// The real libraries are free not to use TF32 on so small a net.
TEST(SimulatedTraining, Tf32ChangesTheWeightsALittle) {
  TrainingJob job = OnGpus(SmallJob(SmallNet::kCnn));
  job.max_steps = 3;
  const TrainingResult exact = Ok(Train(job));
  job.device.tf32 = true;
  const TrainingResult rounded = Ok(Train(job));
  EXPECT_NE(rounded.weights_digest, exact.weights_digest);
  EXPECT_LT(LargestDifference(rounded.weights, exact.weights), 1e-2);
}

}  // namespace
}  // namespace stoker::test
