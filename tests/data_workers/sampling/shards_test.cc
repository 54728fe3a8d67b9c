// How a stream's shards are split, read, interleaved, shuffled and mixed.

#include <deque>
#include <random>
#include <set>

#include "data_workers/sampling/shard_share.h"
#include "tests/data_workers/sources.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;

Ids ModelOfInterleave(const Ids& lengths, size_t width) {
  std::deque<std::deque<int64_t>> waiting;
  int64_t first = 0;
  for (const int64_t length : lengths) {
    const Ids ids = Range(first, first + length);
    waiting.emplace_back(ids.begin(), ids.end());
    first += length;
  }
  std::deque<std::deque<int64_t>> open;
  for (; open.size() < width && !waiting.empty(); waiting.pop_front()) {
    open.push_back(waiting.front());
  }
  Ids order;
  while (!open.empty()) {
    std::deque<int64_t> shard = open.front();
    open.pop_front();
    if (!shard.empty()) {
      order.push_back(shard.front());
      shard.pop_front();
      open.push_back(shard);
    } else if (!waiting.empty()) {
      open.push_front(waiting.front());
      waiting.pop_front();
    }
  }
  return order;
}

TEST(Shards, AreInterleavedWithFewOpen) {
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Ids lengths(random() % 30);
    for (int64_t& length : lengths) length = random() % 4 * (random() % 9);
    const auto stream = std::make_shared<MemoryStream>(lengths);
    DataSource source = stream;
    source.interleave = static_cast<int>(seed % 4);
    const int width = std::max(source.interleave, 1);
    const ServedRun run = ServeOnRanks(
        source,
        {.batch_size = 7, .num_threads = 1 + static_cast<int>(seed % 6)});
    EXPECT_OK(run.statuses[0]);
    EXPECT_EQ(run.ids(), ModelOfInterleave(lengths, width));
    EXPECT_LE(stream->most_open_readers, width + 2);
    EXPECT_EQ(stream->open_readers, 0);
  }
}

TEST(Shards, RanksGetEqualSharesOfAnyFiles) {
  for (const Ids& lengths : {Ids{600}, Ids{570, 0, 20, 10}, Ids(4, 150),
                             Ids{0, 0, 600}, Ids(60, 10)}) {
    for (const int ranks : {2, 5}) {
      const ServedRun run =
          ServeOnRanks(std::make_shared<MemoryStream>(lengths),
                       {.batch_size = 100, .num_threads = 1}, {true, 0, ranks});
      EXPECT_EQ(Sorted(run.ids()), Range(0, 600));
      for (const SourceMetrics& rank : run.metrics) {
        EXPECT_NEAR(rank.samples, 600.0 / ranks, 25.0 / ranks + 3);
      }
    }
  }
}

TEST(Shards, AreReadOnceIfTheyDivideEvenly) {
  const auto stream = std::make_shared<MemoryStream>(Ids{100, 101, 99, 100});
  ServeOnRanks(stream, {.batch_size = 100, .num_threads = 2}, {false, 0, 4});
  EXPECT_EQ(stream->records_read, 400);
}

TEST(Shards, EachRecordHasOneRankWhateverTheSizes) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<ShardInfo> shards(random() % 6);
    for (ShardInfo& shard : shards) {
      shard.bytes = static_cast<int64_t>(random() >> (1 + random() % 63));
    }
    const int ranks = 1 + static_cast<int>(random() % 9);
    Ids owners(shards.size() * 10);
    for (int rank = 0; rank < ranks; ++rank) {
      for (const internal::ShardShare& share :
           internal::SharesOfRank(shards, round, rank, ranks)) {
        for (int i = 0; i < 10; ++i)
          owners[share.shard * 10 + i] += share.Has(i);
      }
    }
    ASSERT_EQ(owners, Ids(owners.size(), 1)) << round;
  }
}

TEST(Shards, AreReadAtOnce) {
  Tally reading;
  const auto stream = std::make_shared<MemoryStream>(Ids(4, 10));
  stream->before_record = [&](FetchContext& /*ctx*/, int64_t id) {
    if (id % 10 == 0) reading.Raise();
    reading.Await(4);
    return absl::OkStatus();
  };
  DataSource source = stream;
  source.interleave = 4;
  // The thread whose turn it is may wait for a shard that another one reads.
  EXPECT_EQ(ServeOnRanks(source, {.batch_size = 4, .num_threads = 5}).ids(),
            ModelOfInterleave(Ids(4, 10), 4));
}

TEST(ShuffleBuffer, MovesRecordsFarButNotWithoutBound) {
  constexpr int64_t kBuffer = 50;
  DataSource source = std::make_shared<MemoryStream>(Ids{2000});
  source.shuffle_buffer = kBuffer;
  const ServedRun run = ServeOnRanks(
      source, {.batch_size = 100, .num_threads = 2, .epochs = 2}, {true});
  const Ids ids = run.ids(0);
  EXPECT_EQ(Sorted(ids), Range(0, 2000));
  EXPECT_NE(ids, run.ids(1));
  int64_t moved = 0;
  int64_t rises = 0;
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    ASSERT_LT(ids[i], i + kBuffer);
    ASSERT_GE(ids[i], i - 4 * kBuffer);
    moved += std::abs(ids[i] - i);
    rises += i > 0 && ids[i] > ids[i - 1];
  }
  EXPECT_GT(moved / 2000, kBuffer / 2);
  EXPECT_NEAR(rises, 1000, 80);
}

// Saved states point into this order.
TEST(ShuffleBuffer, NeverChanges) {
  DataSource source = std::make_shared<MemoryStream>(Ids{9, 3, 6});
  source.shuffle_buffer = 3;
  EXPECT_EQ(
      ServeOnRanks(source, {.batch_size = 4, .seed = 1}, {true, 0, 2}).ids(),
      (Ids{1, 0, 9, 12, 2, 4, 10, 14, 3, 7, 13, 11, 6, 5, 16, 15, 8, 17}));
}

TEST(ShuffleBuffer, MemoryDoesNotGrowWithTheData) {
  constexpr int64_t kRecordBytes = 4096;
  for (const int64_t shards : {3, 30}) {
    const auto stream = std::make_shared<MemoryStream>(Ids(shards, 100));
    stream->record_bytes = kRecordBytes;
    DataSource source = stream;
    source.interleave = 2;
    source.shuffle_bytes = 20 * kRecordBytes;
    const FakeWorld world;
    DataWorkers workers{Workspace(world.context)};
    Coordinator* train =
        Ok(workers.AddSource({"a", {}, 10, 2}, source, {true}));
    ASSERT_OK(workers.Start());
    EXPECT_EQ(ReadEpoch(train).ids.size(), shards * 100);
    EXPECT_EQ(stream->records_read, shards * 100);
    // The buffer, two calls, and three blocks of each of four shards.
    EXPECT_LT(world.context->pool().stats().peak_bytes_in_use,
              (20 + 2 * 10 + 3 * 4 * 8) * kRecordBytes);
    ASSERT_OK(workers.Stop());
    EXPECT_LT(world.context->pool().stats().bytes_in_use, kRecordBytes);
  }
}

ServedRun ServeMix(RunOut rule) {
  return ServeOnRanks(
      Ok(Mix({{std::make_shared<MemoryStream>(Ids{500, 500}), 3},
              {std::make_shared<MemoryDataset>(100, 1000), 1}},
             rule)),
      {.batch_size = 50, .num_threads = 2});
}

int64_t CountFromSecondPart(const Ids& ids) {
  return std::ranges::count_if(ids, [](int64_t id) { return id >= 1000; });
}

TEST(Mixes, GoOnWithTheOtherParts) {
  Ids ids = ServeMix(RunOut::kContinue).ids();
  EXPECT_NEAR(CountFromSecondPart({ids.begin(), ids.begin() + 300}), 75, 25);
  std::stable_partition(ids.begin(), ids.end(),
                        [](int64_t id) { return id < 1000; });
  EXPECT_EQ(ids, Range(0, 1100));
}

TEST(Mixes, StopAndCountTheRest) {
  const ServedRun run = ServeMix(RunOut::kStop);
  EXPECT_EQ(CountFromSecondPart(run.ids()), 100);
  EXPECT_NEAR(run.ids().size(), 400, 100);
  EXPECT_EQ(run.metrics[0].epochs[0].dropped, 1100 - run.ids().size());
}

TEST(Mixes, RepeatAndCountTheRepeats) {
  const ServedRun run = ServeMix(RunOut::kRepeat);
  const Ids ids = run.ids();
  EXPECT_NEAR(CountFromSecondPart(ids), 333, 60);
  EXPECT_EQ(std::set(ids.begin(), ids.end()).size(), 1100);
  EXPECT_EQ(ids.size() - CountFromSecondPart(ids), 1000);
  EXPECT_EQ(run.metrics[0].epochs[0].repeated, ids.size() - 1100);
}

TEST(Mixes, APartWithoutRecordsIsNotRepeatedForEver) {
  const DataSource mix = Ok(Mix({{std::make_shared<MemoryStream>(Ids{0})},
                                 {std::make_shared<MemoryDataset>(5)}},
                                RunOut::kRepeat));
  EXPECT_EQ(ServeOnRanks(mix, {.batch_size = 2}).ids(), Range(0, 5));
}

TEST(Mixes, NeedLikeParts) {
  const auto ids = std::make_shared<MemoryDataset>(5);
  const auto labels = std::make_shared<MemoryDataset>(5);
  labels->blob = "label";
  EXPECT_TRUE(FailsWith(Mix({{ids}, {labels}}), {"part 1", "\"label\""}));
  EXPECT_TRUE(FailsWith(Mix({{ids}, {ids, 0}}), {"part 1", "weight"}));
  EXPECT_TRUE(FailsWith(Mix({{Ok(Mix({{ids}}))}}), {"a data set or a stream"}));
  const DatasetPtr floats =
      Ok(DatasetFromTensors({{"id", Tensor::Zeros(DataType::kFloat32, {5})}}));
  DataWorkers workers{Workspace()};
  Coordinator* mix =
      Ok(workers.AddSource({"a", {}, 10}, Ok(Mix({{ids}, {floats}}))));
  ASSERT_OK(workers.Start());
  absl::StatusOr<Batch> batch = mix->queue().Dequeue();
  if (batch.ok()) batch = mix->queue().Dequeue();
  EXPECT_TRUE(FailsWith(batch, {"\"id\"", "float32", "int64"}));
}

TEST(StreamErrors, ComeAfterTheEarlierRecords) {
  for (const int threads : {1, 4}) {
    const auto stream = std::make_shared<MemoryStream>(Ids{10, 30});
    const SourceOptions options{.batch_size = 8, .num_threads = threads};
    stream->before_record = [](FetchContext& /*ctx*/, int64_t id) {
      if (id == 27) throw std::runtime_error("cut off");
      return absl::OkStatus();
    };
    ServedRun run = ServeOnRanks(stream, options);
    EXPECT_EQ(run.ids(), Range(0, 27));
    EXPECT_TRUE(FailsWith(run.statuses[0], {"rank0", "shard-1", "cut off"}));

    stream->before_record = nullptr;
    run = ServeOnRanks(Ok(Map(stream, {},
                              [](Sample& in, SampleWriter& out) {
                                if (in.Value<int64_t>("id") > 20) {
                                  return in.Reject("too large");
                                }
                                out.Emit();
                                return absl::OkStatus();
                              })),
                       options);
    EXPECT_EQ(run.ids(), Range(0, 21));
    EXPECT_TRUE(
        FailsWith(run.statuses[0], {"\"shard-1\", line 12: too large"}));
  }
}

TEST(DatasetErrors, ComeAfterTheEarlierRecordsOnOneRank) {
  const auto dataset = std::make_shared<MemoryDataset>(20, 2);
  dataset->bad_every = 14;
  const ServedRun run = ServeOnRanks(dataset, {.batch_size = 8});
  EXPECT_EQ(run.ids(), Range(2, 15));
  EXPECT_TRUE(FailsWith(run.statuses[0], {"id 15 is bad"}));
  dataset->bad_every = 0;
  EXPECT_EQ(
      ServeOnRanks(dataset, {.batch_size = 8}, {.resume = run.state}).ids(),
      Range(15, 22));
}

using Streamed = WorkersTest;

TEST_F(Streamed, AStuckReadIsNamedAndHoldsUpNoOtherThread) {
  const auto stream = std::make_shared<MemoryStream>(Ids{5});
  stream->before_record = [this](FetchContext& /*ctx*/, int64_t /*id*/) {
    entered.Raise();
    released.Await();
    return absl::OkStatus();
  };
  SourceOptions options{"train", {}, 2, 4};
  Tally shut_down;
  options.hooks.thread_shutdown = [&](int /*worker*/) {
    shut_down.Raise();
    return absl::OkStatus();
  };
  Coordinator* source = Ok(workers.AddSource(options, stream));
  ASSERT_OK(workers.Start());
  entered.Await();
  EXPECT_TRUE(FailsWith(source->queue().Dequeue(absl::ZeroDuration()),
                        {"source \"train\"", "shard-0"}));
  EXPECT_TRUE(FailsWith(workers.Stop(absl::ZeroDuration()), {"shard-0"}));
  shut_down.Await(3);
  released.Raise();
  EXPECT_OK(workers.Stop(absl::InfiniteDuration()));
}

TEST_F(Streamed, TimeAndBytesGoToTheirStages) {
  const auto stream = std::make_shared<MemoryStream>(Ids{6});
  stream->before_record = [this](FetchContext& /*ctx*/, int64_t /*id*/) {
    world.clock->Advance(absl::Milliseconds(1));
    const StageTimer timer(Stage::kDecompress);
    world.clock->Advance(absl::Milliseconds(10));
    return absl::OkStatus();
  };
  const DataSource slow = Ok(Filter(stream, [this](Sample& /*in*/) {
    world.clock->Advance(absl::Milliseconds(100));
    return true;
  }));
  Coordinator* source = Ok(workers.AddSource({"a", {}, 4, 1}, slow));
  ASSERT_OK(workers.Start());
  EXPECT_THAT(ReadEpoch(source).sizes, ElementsAre(4, 2));
  const SourceMetrics metrics = source->metrics();
  EXPECT_EQ(metrics.stage(Stage::kRead).time, absl::Milliseconds(6));
  EXPECT_EQ(metrics.stage(Stage::kRead).bytes, 48);
  EXPECT_EQ(metrics.stage(Stage::kDecompress).time, absl::Milliseconds(60));
  EXPECT_EQ(metrics.stage(Stage::kDecode).time, absl::ZeroDuration());
  EXPECT_EQ(metrics.stage(Stage::kTransform).time, absl::Milliseconds(600));
}

}  // namespace
}  // namespace stoker::test
