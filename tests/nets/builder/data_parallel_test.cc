#include "stoker/data_parallel.h"

#include <algorithm>
#include <barrier>
#include <functional>
#include <future>

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

// Calls `body` on a thread for each rank.
void OnRanks(int size, const std::function<void(Communicator&)>& body) {
  const auto ranks =
      Ok(Communicator::ForThreads(size, {.timeout = absl::Minutes(1)}));
  std::vector<std::future<void>> running;
  running.reserve(ranks.size());
  for (const auto& rank : ranks) {
    running.push_back(std::async(std::launch::async, body, std::ref(*rank)));
  }
  for (std::future<void>& rank : running) rank.get();
}

struct Job {
  ModelParts parts;
  Ints batches;  // Their global sizes.
  OptimizerOptions optimizer = {
      .schedule = {0.05}, .weight_decay = 1e-3, .momentum = 0.9};
  int64_t bucket_bytes = 200;
  bool pad = false;
  bool statistics_only = false;
  std::vector<OpDef> more_forward_ops;
};

// The state after the job, which must be the same on all ranks. A full batch
// has 24 samples, and ranks take their slices in order.
Values TrainOnRanks(int size, const Job& job) {
  std::vector<Values> states(size);
  OnRanks(size, [&](Communicator& world) {
    Workspace ws(world.context());
    SampleQueue queue(ws, "train");
    Model model = SmallModel(job.parts);
    for (const OpDef& op : job.more_forward_ops)
      model.forward.ops.push_back(op);
    const TrainingNets nets =
        Ok(MakeDataParallel(Ok(MakeTrainingNets(model, job.optimizer)), size,
                            {.bucket_bytes = job.bucket_bytes}));
    ASSERT_OK(Net::RunOnce(nets.init, ws));
    if (world.rank() > 0) {
      ASSERT_OK(ws.Feed("scores.bias", RandomTensor({3}, world.rank())));
    }
    ASSERT_OK(Replicate(nets, ws, world));
    const auto net = Ok(Net::Create(nets.train, ws, {.communicator = &world}));
    const int64_t slice = 24 / size;
    int64_t position = 0;
    for (const int64_t batch : job.batches) {
      const int64_t begin = std::min(batch, slice * world.rank());
      const int64_t samples = std::min(batch - begin, slice);
      queue.Push(position + begin, samples, job.pad ? slice - samples : 0);
      ASSERT_OK(net->Run());
      position += batch;
    }
    states[world.rank()] =
        StateOf(ws, job.statistics_only ? nets.statistics : nets.State());
  });
  for (const Values& state : states) EXPECT_TRUE(Near(state, states[0], 0));
  return states[0];
}

// Twenty steps, with short batches that leave some ranks nothing.
Ints UnevenBatches() {
  Ints batches(20, 24);
  batches[6] = 17;
  batches[13] = 0;
  batches[19] = 5;
  return batches;
}

TEST(DataParallelTest, OneTwoAndThreeRanksAgree) {
  const Job mlp{.parts = {.dropout = true}, .batches = UnevenBatches()};
  Job cnn = mlp;
  cnn.parts.conv = true;
  cnn.pad = true;
  Job adam = mlp;
  adam.optimizer = {
      .kind = OptimizerKind::kAdamW, .schedule = {0.003}, .weight_decay = 0.01};
  for (const Job& job : {mlp, cnn, adam}) {
    const Values alone = TrainOnRanks(1, job);
    EXPECT_TRUE(Near(TrainOnRanks(2, job), alone, 1e-5));
    EXPECT_TRUE(Near(TrainOnRanks(3, job), alone, 1e-5));
  }
}

TEST(DataParallelTest, TheSameJobGivesTheSameBitsWithAnyBuckets) {
  Job job{.parts = {true, true, true}, .batches = UnevenBatches()};
  const Values first = TrainOnRanks(3, job);
  for (const double value : first) ASSERT_TRUE(std::isfinite(value));
  EXPECT_EQ(TrainOnRanks(3, job), first);
  job.bucket_bytes = 1 << 20;
  EXPECT_EQ(TrainOnRanks(3, job), first);
}

TEST(DataParallelTest, EmptySlicesHaveNoWeightInBatchNorm) {
  const Job job{.parts = {true, true}, .batches = {8, 0, 6, 8}};
  EXPECT_TRUE(Near(TrainOnRanks(3, job), TrainOnRanks(1, job)));
}

TEST(DataParallelTest, AModelsOwnFillIsNotTakenForTheStartOfTheBackwardPass) {
  const Job job{.batches = {24, 17},
                .more_forward_ops = {{"ConstantFill", {kLossBlob}, {"zero"}}}};
  EXPECT_TRUE(Near(TrainOnRanks(2, job), TrainOnRanks(1, job)));
}

TEST(DataParallelTest, ASteadyStepAllocatesNothing) {
  constexpr int kSteps = 20;
  std::barrier together(2);
  OnRanks(2, [&](Communicator& world) {
    Workspace ws;
    SampleQueue queue(ws, "train");
    const TrainingNets nets = Ok(MakeDataParallel(
        Ok(MakeTrainingNets(SmallModel({true, true, true}), {})), 2,
        {.bucket_bytes = 200}));
    EXPECT_OK(Net::RunOnce(nets.init, ws));
    const auto net = Ok(Net::Create(nets.train, ws, {.communicator = &world}));
    const auto allocations = [&] {
      for (int i = 0; i < kSteps; ++i) queue.Push(0, 8);
      together.arrive_and_wait();
      const int64_t before = HeapAllocations();
      bool ok = true;
      for (int i = 0; i < kSteps; ++i) ok = ok && net->Run().ok();
      const int64_t count = HeapAllocations() - before;
      together.arrive_and_wait();
      EXPECT_TRUE(ok);
      return count;
    };
    EXPECT_GT(allocations(), 0);
    // With ranks, timing decides when the last one-time allocation falls. What
    // a step allocates would show in every round.
    Ints counts(10);
    std::ranges::generate(counts, allocations);
    EXPECT_EQ(std::ranges::min(counts), 0);
  });
}

TEST(DataParallelTest, RunningMeansAreThoseOfTheGlobalBatch) {
  const Job job{
      .parts = {.batch_norm = true}, .batches = {19}, .statistics_only = true};
  Values alone = TrainOnRanks(1, job);
  Values split = TrainOnRanks(3, job);
  // The variances follow the means, and are each of one slice.
  alone.resize(alone.size() / 2);
  split.resize(alone.size());
  EXPECT_TRUE(Near(split, alone, 1e-6));
}

TEST(DataParallelTest, BucketsStartDuringTheBackwardPassAndNeverForOneRank) {
  const TrainingNets nets =
      Ok(MakeTrainingNets(SmallModel({.conv = true}), {}));
  EXPECT_EQ(Ok(MakeDataParallel(nets, 1)).train.ToString(),
            nets.train.ToString());
  const TrainingNets parallel =
      Ok(MakeDataParallel(nets, 2, {.bucket_bytes = 1000}));
  std::string order;
  for (const OpDef& op : parallel.train.ops) {
    if (op.type == "Allreduce" || op.type == "ConvGradient" ||
        op.type == "Sgd") {
      order += op.type[0];
    }
  }
  EXPECT_EQ(order, "ACCAS");
  EXPECT_TRUE(
      FailsWith(MakeDataParallel(parallel, 2), {"not as MakeTrainingNets"}));
  TrainingNets fed = nets;
  fed.train.ops.erase(fed.train.ops.begin());
  EXPECT_TRUE(FailsWith(MakeDataParallel(fed, 2), {"no Dequeue"}));
}

TEST(DataParallelTest, AllRanksLearnThatOneHasAnotherNetOrNoState) {
  OnRanks(3, [](Communicator& world) {
    const Workspace ws;
    const TrainingNets nets = Ok(MakeTrainingNets(
        SmallModel({}), {.schedule = {world.rank() == 2 ? 0.2 : 0.1}}));
    if (world.rank() != 1) {
      ASSERT_OK(Net::RunOnce(nets.init, ws));
    }
    EXPECT_TRUE(FailsWith(Replicate(nets, ws, world),
                          {world.rank() == 1 ? "fc1.weight" : "rank 1 lacks"}));
    ASSERT_OK(Net::RunOnce(nets.init, ws));
    EXPECT_TRUE(FailsWith(Replicate(nets, ws, world), {"rank 2 differs"}));
  });
}

TEST(AllreduceTest, ReducesInPlaceOrNotAndReportsMismatches) {
  OnRanks(2, [](Communicator& world) {
    Workspace ws;
    const int64_t rank = world.rank();
    ASSERT_OK(ws.Feed("a", Tensor::FromValues<int64_t>({2}, {rank, 5 - rank})));
    ASSERT_OK(
        ws.Feed("b", Tensor::FromValues<float>({}, {rank == 0 ? 1.0F : 2.0F})));
    const auto net = Ok(
        Net::Create({.ops = {{"Allreduce", {"a"}, {"most"}, {{"op", "max"}}},
                             {"Allreduce", {"b"}, {"b"}, {{"op", "average"}}},
                             {"Neg", {"b"}, {"negated"}}}},
                    ws, {.communicator = &world}));
    ASSERT_OK(net->Run());
    EXPECT_EQ(StateOf(ws, {"most", "negated"}), (Values{1, 5, -1.5}));
    EXPECT_EQ(Ok(ws.Fetch("a")).Span<int64_t>()[0], rank);
    ASSERT_OK(ws.Feed("a", Tensor::Zeros(DataType::kInt64, {3 + rank})));
    EXPECT_TRUE(FailsWith(net->Run(), {"Allreduce(\"a\")", "[3]", "[4]"}));
  });
}

TEST(AllreduceTest, AnAbortEndsTheOtherRanksRun) {
  OnRanks(2, [](Communicator& world) {
    if (world.rank() == 1) return world.Abort(absl::DataLossError("bad disk"));
    Workspace ws;
    ASSERT_OK(ws.Feed("x", RandomTensor({4}, 1)));
    EXPECT_TRUE(FailsWith(Net::RunOnce({.ops = {{"Allreduce", {"x"}, {"x"}}}},
                                       ws, {.communicator = &world}),
                          {"rank 1", "bad disk"}));
  });
}

}  // namespace
}  // namespace stoker::test
