// Ranks that agree end a stream on the same step.

#include "tests/data_workers/sources.h"

namespace stoker::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Three ranks with 10, 3 and no samples.
DataSource UnevenRanks() {
  return Ok(Filter(std::make_shared<MemoryStream>(Ids(3, 10)),
                   [](Sample& in) { return in.Value<int64_t>("id") < 13; }));
}

Ids SizesInStep(const std::vector<ServedBatch>& step) {
  Ids sizes;
  for (const ServedBatch& batch : step) sizes.push_back(std::ssize(batch.ids));
  return sizes;
}

TEST(Agreement, RanksThatRunOutGetEmptyBatches) {
  const ServedRun run = ServeOnRanks(
      UnevenRanks(), {.batch_size = 12, .num_threads = 2, .epochs = 2},
      {.world_size = 3});
  EXPECT_THAT(run.statuses, Each(absl::OkStatus()));
  ASSERT_EQ(run.steps.size(), 6);
  EXPECT_THAT(SizesInStep(run.steps[3]), ElementsAre(4, 3, 0));
  EXPECT_THAT(SizesInStep(run.steps[4]), ElementsAre(4, 0, 0));
  EXPECT_THAT(SizesInStep(run.steps[5]), ElementsAre(2, 0, 0));
  EXPECT_EQ(run.steps[5][2].bytes, "int64 [0]");
  int64_t position = 0;
  for (int step = 3; step < 6; ++step) {
    for (const ServedBatch& batch : run.steps[step]) {
      EXPECT_EQ(batch.position, position);
      position += std::ssize(batch.ids);
    }
  }
}

TEST(Agreement, TheSurplusIsDroppedAndCounted) {
  const DataSource source =
      Ok(Filter(std::make_shared<MemoryStream>(Ids(2, 20)),
                [](Sample& in) { return in.Value<int64_t>("id") < 25; }));
  const ServedRun run =
      ServeOnRanks(source, {.batch_size = 8, .num_threads = 2, .epochs = 2},
                   {.world_size = 2, .surplus = Surplus::kDrop});
  EXPECT_THAT(run.ids(1),
              ElementsAre(0, 1, 2, 3, 20, 21, 22, 23, 4, 5, 6, 7, 24));
  EXPECT_EQ(run.metrics[0].epochs[1],
            (EpochCounts{.epoch = 1, .delivered = 8, .dropped = 12}));
  EXPECT_EQ(run.metrics[1].epochs[1],
            (EpochCounts{.epoch = 1, .delivered = 5, .filtered = 15}));
}

TEST(Agreement, AnEmptyStreamEndsEverywhere) {
  const ServedRun run = ServeOnRanks(
      std::make_shared<MemoryStream>(Ids{}),
      {.batch_size = 3, .epochs = kEndlessEpochs}, {.world_size = 3});
  EXPECT_THAT(run.statuses, Each(absl::OkStatus()));
  EXPECT_TRUE(run.steps.empty());
}

TEST(Agreement, EveryRankIsToldWhyOneFailed) {
  for (const int64_t failing : {20, 23, 29}) {
    for (const Surplus surplus : {Surplus::kKeep, Surplus::kDrop}) {
      const auto stream = std::make_shared<MemoryStream>(Ids(4, 10));
      stream->before_record = [=](FetchContext& /*ctx*/, int64_t id) {
        return id == failing ? absl::DataLossError("the disk is gone")
                             : absl::OkStatus();
      };
      const ServedRun run =
          ServeOnRanks(stream, {.batch_size = 8, .num_threads = 2},
                       {.world_size = 4, .surplus = surplus});
      EXPECT_EQ(run.steps.size(), (failing - 20 + 1) / 2);
      for (const absl::Status& status : run.statuses) {
        EXPECT_TRUE(FailsWith(status, {"shard-2", "the disk is gone"}));
        EXPECT_EQ(status.code(), absl::StatusCode::kDataLoss);
      }
      EXPECT_TRUE(
          FailsWith(run.statuses[0], {"\"rank0\"", "failed on rank 2"}));
    }
  }
}

class TwoRanks : public ::testing::Test {
 public:
  Coordinator* Add(int rank, SourceOptions options = {"train", {}, 2, 2, 2}) {
    return Ok(workers[rank].AddSource(
        std::move(options), std::make_shared<MemoryStream>(Ids{1000}),
        {.rank = rank, .world_size = 2, .agree = sums.function()}));
  }

  RankSums sums{2};
  FakeWorld world;
  DataWorkers workers[2] = {DataWorkers(Workspace(world.context)),
                            DataWorkers(Workspace(world.context))};
};

TEST_F(TwoRanks, OneThatStopsEndsTheOther) {
  Coordinator* first = Add(0);
  Add(1);
  for (DataWorkers& rank : workers) ASSERT_OK(rank.Start());
  ASSERT_OK(first->queue().Dequeue());
  std::thread stopper(
      [this] { EXPECT_OK(workers[1].Stop(absl::InfiniteDuration())); });
  EXPECT_TRUE(FailsWith(ReadEpoch(first).status,
                        {"source \"train\"", "stopped on rank 1"}));
  stopper.join();
}

TEST_F(TwoRanks, OneThatCannotStartEndsTheOther) {
  Coordinator* first = Add(0);
  SourceOptions options{"train", {}, 2, 2};
  options.hooks.init = [] { return absl::NotFoundError("no such file"); };
  Add(1, options);
  ASSERT_OK(workers[0].Start());
  EXPECT_FALSE(workers[1].Start().ok());
  EXPECT_TRUE(FailsWith(ReadEpoch(first).status, {"rank 1", "no such file"}));
}

TEST_F(TwoRanks, AWaitForTheOtherIsReported) {
  Coordinator* first = Add(0);
  Add(1);
  ASSERT_OK(workers[0].Start());
  YieldUntil([&] {
    return FailsWith(first->queue().Dequeue(absl::ZeroDuration()),
                     {"the agreement with the other ranks"});
  });
  ASSERT_OK(workers[1].Start());
  EXPECT_OK(first->queue().Dequeue());
  workers[0].Stop(absl::ZeroDuration()).IgnoreError();
  EXPECT_OK(workers[1].Stop(absl::InfiniteDuration()));
  EXPECT_OK(workers[0].Stop(absl::InfiniteDuration()));
}

TEST_F(TwoRanks, DifferentSeedsAreRefused) {
  Coordinator* sources[] = {
      Add(0), Add(1, {.name = "train", .batch_size = 2, .seed = 1})};
  for (DataWorkers& rank : workers) ASSERT_OK(rank.Start());
  for (Coordinator* source : sources) {
    EXPECT_TRUE(FailsWith(ReadEpoch(source).status, {"the ranks differ"}));
  }
}

TEST_F(TwoRanks, DataThatDiffersOnlyInItsContentIsRefused) {
  struct Digested : MemoryStream {
    explicit Digested(uint64_t value) : MemoryStream(Ids{10}), digest(value) {}
    uint64_t content_digest() const override { return digest; }
    const uint64_t digest;
  };
  Coordinator* sources[2] = {};
  for (const int rank : {0, 1}) {
    sources[rank] = Ok(workers[rank].AddSource(
        {"train", {}, 2}, std::make_shared<Digested>(1 + rank),
        {.rank = rank, .world_size = 2, .agree = sums.function()}));
  }
  for (DataWorkers& rank : workers) ASSERT_OK(rank.Start());
  for (Coordinator* source : sources) {
    EXPECT_TRUE(FailsWith(ReadEpoch(source).status, {"the ranks differ"}));
  }
}

TEST(Agreement, AFailingFunctionIsAnErrorAndIsNotCalledAgain) {
  Tally calls;
  DataWorkers workers{Workspace()};
  const AgreeFunction agree = [&](FetchContext& /*ctx*/,
                                  std::span<int64_t> /*values*/) {
    calls.Raise();
    return absl::UnavailableError("rank 1 is lost");
  };
  Coordinator* source = Ok(workers.AddSource(
      {"a", {}, 3}, UnevenRanks(), {.world_size = 3, .agree = agree}));
  ASSERT_OK(workers.Start());
  EXPECT_TRUE(FailsWith(ReadEpoch(source).status, {"agreeing", "is lost"}));
  ASSERT_OK(workers.Stop());
  EXPECT_EQ(calls.count(), 1);
}

TEST(Agreement, WithoutItNoRecordIsLostAndPositionsStayApart) {
  // Which rank has the one record of a shard changes from epoch to epoch.
  const auto stream = std::make_shared<MemoryStream>(Ids{1, 1});
  DataWorkers workers{Workspace()};
  Ids ids;
  for (int rank = 0; rank < 3; ++rank) {
    const SourceOptions options{
        .name = absl::StrCat(rank), .batch_size = 7, .epochs = 8};
    Coordinator* source = Ok(workers.AddSource(
        options,
        Ok(Filter(stream, [](Sample& in) { return in.Value<int64_t>("id"); })),
        {true, rank, 3}));
    ASSERT_OK(workers.Start());
    for (absl::StatusOr<Batch> batch;
         (batch = source->queue().Dequeue()).ok();) {
      ids.push_back(IdsOf(*batch).at(0));
      EXPECT_EQ(batch->info().position, (Ids{0, 3, 5}[rank]));
    }
  }
  EXPECT_EQ(ids, Ids(8, 1));
  EXPECT_TRUE(FailsWith(workers.AddSource({"a", {}, 2}, stream, {true, 0, 3}),
                        {"`batch_size` is 2", "3 ranks"}));
}

}  // namespace
}  // namespace stoker::test
