// Saving and restoring at every step gives the unbroken stream.

#include <cstring>
#include <random>

#include "tests/data_workers/sources.h"

namespace stoker::test {
namespace {

constexpr int64_t kResumedEpochs = 3;

// Seeded choices for one case.
class ResumeCase {
 public:
  explicit ResumeCase(uint32_t seed) : random_(seed) {
    sampling.shuffle = seed % 4 != 0;
    sampling.world_size = 1 + static_cast<int>(seed % 3);
    options.batch_size = sampling.world_size + 1 + Below(5);
    options.num_threads = 1;
    options.epochs = kResumedEpochs;
    options.seed = seed;
  }

  int64_t Below(int64_t bound) {
    return static_cast<int64_t>(random_() % bound);
  }

  // A stream of `size` records from `first` on, in uneven shards, some of them
  // empty.
  DataSource MakeStream(int64_t size, int64_t first = 0) {
    Ids lengths;
    for (int64_t shards = Below(5); shards > 0; --shards) {
      lengths.push_back(Below(3) == 0 ? 0 : Below(size + 1));
      size -= lengths.back();
    }
    lengths.push_back(size);
    const auto stream = std::make_shared<MemoryStream>(lengths, first);
    stream->bad_every = kBadEvery;
    stream->seeks = Below(3) > 0;
    DataSource source = stream;
    source.max_bad_records = 1000;
    source.interleave = static_cast<int>(Below(4));
    source.shuffle_buffer = Below(4) == 0 ? 100 : 1 + Below(4);
    if (Below(4) == 0) source.shuffle_bytes = 20;
    return source;
  }

  static DataSource MakeDataset(int64_t size, int64_t first = 0) {
    const auto dataset = std::make_shared<MemoryDataset>(size, first);
    dataset->bad_every = kBadEvery;
    DataSource source = dataset;
    source.max_bad_records = 1000;
    return source;
  }

  // Serves `source` unbroken, on more threads, and resumed at every step.
  ServedRun Check(const DataSource& source) {
    ServedRun unbroken = ServeOnRanks(source, options, sampling);
    EXPECT_OK(unbroken.statuses[0]);
    EXPECT_GE(unbroken.steps.size(), kResumedEpochs);
    SourceOptions more = options;
    more.num_threads = 5;
    EXPECT_TRUE(ServeOnRanks(source, more, sampling).steps == unbroken.steps);
    ExpectResumesAtEveryStep(source, options, sampling, unbroken);
    return unbroken;
  }

  static void ExpectEachOnce(const ServedRun& run, int64_t records) {
    for (int64_t epoch = 0; epoch < kResumedEpochs; ++epoch) {
      EXPECT_EQ(Sorted(run.ids(epoch)),
                ModelOfFilterAndExpand(Range(0, records), kBadEvery));
    }
  }

  static constexpr int64_t kBadEvery = 11;
  SourceOptions options;
  SamplingOptions sampling;

 private:
  std::mt19937 random_;
};

TEST(Resume, StreamsWhileTheThreadsChange) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    ResumeCase one(seed);
    const int64_t size = 10 + one.Below(50);
    one.options.last_batch = seed % 5 == 1 ? LastBatch::kPad : LastBatch::kKeep;
    one.options.dont_rebatch = seed % 5 == 2;
    ResumeCase::ExpectEachOnce(one.Check(FilterAndExpand(one.MakeStream(size))),
                               size);
  }
}

TEST(Resume, StreamsThatDropWhatIsLeftOver) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    ResumeCase one(seed);
    one.sampling.surplus = seed < 4 ? Surplus::kDrop : Surplus::kKeep;
    one.options.last_batch = seed % 2 ? LastBatch::kDrop : LastBatch::kKeep;
    const ServedRun run = one.Check(FilterAndExpand(one.MakeStream(50)));
    int64_t dropped = 0;
    for (const SourceMetrics& rank : run.metrics) {
      dropped += rank.epochs.at(1).dropped;
    }
    EXPECT_EQ(
        run.ids(1).size() + dropped,
        ModelOfFilterAndExpand(Range(0, 50), ResumeCase::kBadEvery).size());
  }
}

TEST(Resume, MixesWhileTheThreadsChange) {
  for (uint32_t seed = 0; seed < 9; ++seed) {
    SCOPED_TRACE(seed);
    ResumeCase one(seed);
    const auto rule = static_cast<RunOut>(seed / 3);
    const ServedRun run =
        one.Check(FilterAndExpand(Ok(Mix({{one.MakeStream(20), 2},
                                          {ResumeCase::MakeDataset(8, 20), 0.5},
                                          {one.MakeStream(10, 28), 1.5}},
                                         rule))));
    if (rule == RunOut::kContinue) ResumeCase::ExpectEachOnce(run, 38);
  }
}

TEST(Resume, BucketsWhileTheThreadsChange) {
  for (uint32_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    ResumeCase one(seed);
    DataSource source = FilterAndExpand(seed % 2 ? one.MakeStream(40)
                                                 : ResumeCase::MakeDataset(40));
    source.buckets = {"tokens", 8, {2}, 3 + one.Below(12)};
    source.padding = {{"tokens", "length"}};
    ResumeCase::ExpectEachOnce(one.Check(source), 40);
  }
}

// Joins a step's slices, which hold dense blobs.
std::vector<std::pair<int64_t, uint64_t>> IdsAndDraws(
    const std::vector<ServedBatch>& step) {
  std::vector<std::pair<int64_t, uint64_t>> samples;
  for (const ServedBatch& slice : step) {
    // "draw" is the last blob.
    const char* draws =
        slice.bytes.data() + slice.bytes.size() - 8 * slice.ids.size();
    for (size_t i = 0; i < slice.ids.size(); ++i) {
      samples.emplace_back(slice.ids[i], 0);
      std::memcpy(&samples.back().second, draws + 8 * i, 8);
    }
  }
  return samples;
}

TEST(Resume, IndexedDataWhileTheThreadsAndRanksChange) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    ResumeCase one(seed);
    const int64_t size = 5 + one.Below(30);
    const DataSource source = FilterAndExpand(ResumeCase::MakeDataset(size));
    one.sampling.world_size = 1;
    const ServedRun unbroken = ServeOnRanks(source, one.options, one.sampling);
    // No record moves: each step is the model of the plain data set's step.
    const ServedRun plain = ServeOnRanks(std::make_shared<MemoryDataset>(size),
                                         one.options, one.sampling);
    ASSERT_EQ(unbroken.steps.size(), plain.steps.size());
    for (size_t i = 0; i < plain.steps.size(); ++i) {
      ASSERT_EQ(
          unbroken.steps[i][0].ids,
          ModelOfFilterAndExpand(plain.steps[i][0].ids, ResumeCase::kBadEvery));
      one.options.num_threads = 1 + static_cast<int>(one.Below(3));
      one.sampling.world_size = 1 + static_cast<int>(one.Below(5));
      const ServedRun run = ServeOnRanks(source, one.options, one.sampling, 1);
      ASSERT_EQ(IdsAndDraws(run.steps.at(0)), IdsAndDraws(unbroken.steps[i]));
      one.sampling.resume = run.state;
    }
    EXPECT_TRUE(ServeOnRanks(source, one.options, one.sampling).steps.empty());
  }
}

// Chunks of 1 to 4 ids, from a counter that depends on all earlier calls.
DataSource CounterWithState(int64_t size) {
  const auto next = std::make_shared<int64_t>(0);
  return DataSource(Fetcher{
      .blobs = {"id"},
      .fetch =
          [=](FetchContext& ctx, Chunk& out) {
            if (ctx.index() == 0) *next = 0;
            const int64_t count = std::min(1 + *next % 4, size - *next);
            if (count == 0) return ctx.EndOfData();
            return AddIds(out, std::exchange(*next, *next + count), count);
          },
      .save = [=] { return std::to_string(*next); },
      .restore =
          [=](std::string_view saved) {
            *next = std::stoll(std::string(saved));
            return absl::OkStatus();
          }});
}

TEST(Resume, FetchersWithAndWithoutState) {
  ResumeCase one(3);
  for (const DataSource& source :
       {CounterWithState(30), DataSource(Fetcher{{"id"}, Counting(6, 5)})}) {
    const ServedRun run = one.Check(FilterAndExpand(source));
    EXPECT_EQ(run.ids(2), ModelOfFilterAndExpand(Range(0, 30), 0));
  }
}

TEST(Resume, AStreamTakesAnotherBatchSize) {
  ResumeCase one(3);
  const DataSource source = FilterAndExpand(one.MakeStream(60));
  const Ids unbroken = ServeOnRanks(source, one.options, one.sampling).ids();
  Ids chained;
  for (;;) {
    one.options.batch_size = 1 + one.Below(9);
    const ServedRun run = ServeOnRanks(source, one.options, one.sampling, 2);
    if (run.steps.empty()) break;
    for (const int64_t id : run.ids()) chained.push_back(id);
    one.sampling.resume = run.state;
  }
  EXPECT_EQ(chained, unbroken);
}

TEST(Resume, LateCostsNoMoreThanEarly) {
  const SourceOptions options{
      .batch_size = 10, .num_threads = 1, .max_buffered_batches = 1};
  const auto dataset = std::make_shared<MemoryDataset>(4000);
  const auto stream = std::make_shared<MemoryStream>(Ids(4, 1000));
  DataSource streamed = stream;
  streamed.shuffle_buffer = 20;
  for (const int64_t steps : {2, 390}) {
    SamplingOptions sampling{.shuffle = true};
    sampling.resume = ServeOnRanks(dataset, options, sampling, steps).state;
    dataset->records_read = 0;
    ServeOnRanks(dataset, options, sampling, 1);
    // Records for the batch, the queue and the thread's own chunk.
    EXPECT_LE(dataset->records_read, 30);

    sampling.resume = ServeOnRanks(streamed, options, {true}, steps).state;
    EXPECT_LT(sampling.resume->Serialize().size(), 250);
    stream->records_read = 0;
    ServeOnRanks(streamed, options, sampling, 1);
    // Five buffers, four batches, and a block of each shard.
    EXPECT_LE(stream->records_read, 5 * 20 + 40 + 4 * 8);
  }
}

TEST(Resume, AStreamRefusesWhatWouldNotBeExact) {
  DataSource source = std::make_shared<MemoryStream>(Ids{30, 30});
  const SourceOptions options{"a", {}, 4, 1};
  const DataState saved = *ServeOnRanks(source, options, {true, 0, 2}, 3).state;
  DataWorkers workers{Workspace()};
  const auto add = [&](const DataSource& data, int ranks,
                       const DataState& state) {
    return workers.AddSource(options, data, {true, 0, ranks, state});
  };
  EXPECT_TRUE(FailsWith(add(source, 3, saved),
                        {"source \"a\"", "saved on 2 ranks", "not on 3"}));
  EXPECT_TRUE(FailsWith(add(std::make_shared<MemoryStream>(Ids{60}), 2, saved),
                        {"other data"}));
  EXPECT_TRUE(FailsWith(add(std::make_shared<MemoryDataset>(60), 2, saved),
                        {"is for a stream", "this is an indexed"}));
  DataState other = saved;
  other.cursors.erase(0);
  EXPECT_TRUE(FailsWith(add(source, 2, other), {"no cursor for rank 0"}));
  EXPECT_TRUE(FailsWith(DataState::Merge({{saved, saved.NextEpoch()}}),
                        {"not of one step"}));

  DataSource shrunk = std::make_shared<MemoryStream>(Ids{3, 3});
  const DataState late = *ServeOnRanks(source, options, {}, 3).state;
  EXPECT_TRUE(
      FailsWith(ServeOnRanks(shrunk, options, {.resume = late}).statuses[0],
                {"\"shard-0\"", "has changed"}));

  source.shuffle_buffer = 5;
  EXPECT_TRUE(FailsWith(add(source, 2, saved), {"other settings"}));
  EXPECT_OK(add(source, 3, saved.NextEpoch()));
}

TEST(Resume, DamageToAStreamsStateIsNoticed) {
  DataSource source = std::make_shared<MemoryStream>(Ids{20, 20});
  source.shuffle_buffer = 3;
  const SourceOptions options{"a", {}, 4, 1};
  const DataState saved = *ServeOnRanks(source, options, {true}, 6).state;
  const std::string text = saved.Serialize();
  for (size_t i = 0; i < text.size(); ++i) {
    std::string flipped = text;
    flipped[i] ^= 1;
    EXPECT_FALSE(DataState::Parse(flipped).ok()) << flipped;
    EXPECT_FALSE(DataState::Parse(text.substr(0, i)).ok()) << i;
  }
  DataState cut = saved;
  cut.cursors[0].pop_back();
  EXPECT_TRUE(
      FailsWith(ServeOnRanks(source, options, {true, 0, 1, cut}).statuses[0],
                {"damaged"}));
}

}  // namespace
}  // namespace stoker::test
