// Each kind of DataSource either honours an option or refuses it by name.

#include "tests/data_workers/sources.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using SourcePlans = WorkersTest;

DataSource WithBuckets(DataSource source) {
  source.buckets = BucketOptions{.blob = "id"};
  return source;
}

TEST_F(SourcePlans, DataThatIsSplitAsAStreamTakesOnlyTheOrderByIndex) {
  const DataSource dataset = std::make_shared<MemoryDataset>(9);
  const DataSource stream = std::make_shared<MemoryStream>(Ids{9});
  for (const DataSource& source :
       {stream, Ok(Mix({{dataset}, {stream}})), WithBuckets(dataset),
        DataSource(Fetcher{{"id"}, Counting(3, 3)})}) {
    for (const Order order : {Order::kRoundRobin, Order::kAsReady}) {
      SourceOptions options = IdOptions(4, 2);
      options.order = order;
      EXPECT_TRUE(FailsWith(workers.AddSource(options, source),
                            {"\"train\"", "`order`", "kByIndex"}));
    }
  }
}

TEST_F(SourcePlans, ADataSetIsReadInRoundRobinButNotAsReady) {
  const DataSource source =
      Ok(Map(std::make_shared<MemoryDataset>(12),
             {.outputs = {{"id", DataType::kInt64}}},
             [](Sample& in, SampleWriter& out) {
               out.Add<int64_t>("id", in.context().worker_id());
               return absl::OkStatus();
             }));
  SourceOptions options = IdOptions(2, 3);
  options.order = Order::kAsReady;
  EXPECT_TRUE(
      FailsWith(workers.AddSource(options, source), {"`order`", "kAsReady"}));
  options.order = Order::kRoundRobin;
  Coordinator* train = Ok(workers.AddSource(options, source));
  ASSERT_OK(workers.Start());
  EXPECT_THAT(ReadEpoch(train).ids,
              ElementsAre(0, 0, 1, 1, 2, 2, 0, 0, 1, 1, 2, 2));
}

TEST_F(SourcePlans, BucketsRefuseDontRebatch) {
  SourceOptions options = IdOptions(4, 2);
  options.dont_rebatch = true;
  for (const DataSource& source :
       {DataSource(std::make_shared<MemoryDataset>(9)),
        DataSource(std::make_shared<MemoryStream>(Ids{9}))}) {
    EXPECT_TRUE(FailsWith(workers.AddSource(options, WithBuckets(source)),
                          {"`dont_rebatch`", "buckets"}));
  }
}

TEST_F(SourcePlans, ADataSetWithDontRebatchKeepsItsChunksAndItsLastBatchRule) {
  const DataSource source =
      Ok(Filter(std::make_shared<MemoryDataset>(10),
                [](Sample& in) { return in.Value<int64_t>("id") != 1; }));
  SourceOptions options = IdOptions(4, 2);
  options.dont_rebatch = true;
  options.last_batch = LastBatch::kDrop;
  Coordinator* train = Ok(workers.AddSource(options, source));
  ASSERT_OK(workers.Start());
  EXPECT_THAT(ReadEpoch(train).sizes, ElementsAre(3, 4));
}

// With `dont_rebatch` the first blob alone gives the number of samples.
TEST_F(SourcePlans, ABlobWithTooFewRowsCannotBeCopiedIntoABatch) {
  DataSource source(
      Fetcher{{"id", "tokens"}, [](FetchContext& /*ctx*/, Chunk& out) {
                Tensor* tokens = Ok(out.TryAllocate(
                    "tokens",
                    {.type = DataType::kInt64, .shape = {1}, .ragged = true}));
                std::ranges::fill(tokens->mutable_list_offsets(), 0);
                return AddIds(out, 0, 3);
              }});
  source.padding = {{.blob = "tokens"}};
  Coordinator* train = Ok(workers.AddSource(
      {.name = "train", .num_threads = 1, .dont_rebatch = true}, source));
  ASSERT_OK(workers.Start());
  EXPECT_TRUE(FailsWith(train->queue().Dequeue(),
                        {"\"tokens\"", "each of the chunk's 3 samples"}));
}

}  // namespace
}  // namespace stoker::test
