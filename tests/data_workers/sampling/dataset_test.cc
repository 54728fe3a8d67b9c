#include "stoker/dataset.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "data_workers/sampling/permutation.h"
#include "tests/data_workers/fetchers.h"

namespace stoker::test {
namespace {

using internal::Permutation;
using ::testing::ElementsAre;

Ids Shuffled(int64_t size, uint64_t seed, int64_t epoch) {
  const Permutation permutation(size, seed, epoch);
  Ids order = Range(0, size);
  for (int64_t& id : order) id = permutation[id];
  return order;
}

TEST(Shuffle, IsAPermutationAtEverySize) {
  Ids sizes = Range(1, 70);
  sizes.insert(sizes.end(), {1023, 1024, 1025, 2049, 65536, 65537});
  for (const int64_t size : sizes) {
    ASSERT_EQ(Sorted(Shuffled(size, size, 1)), Range(0, size)) << size;
  }
}

TEST(Shuffle, SpreadsEvenlyAndWithoutRepeatsAtHugeSizes) {
  for (const int64_t size :
       {int64_t{1} << 40, (int64_t{1} << 40) + 1, INT64_MAX}) {
    const Permutation permutation(size, 0, 0);
    std::set<int64_t> seen;
    Ids sixteenths(16);
    for (int64_t i = 0; i < 16000; ++i) {
      const int64_t record = permutation[i % 2 == 0 ? i : size - i];
      ASSERT_TRUE(record >= 0 && record < size);
      seen.insert(record);
      ++sixteenths[record / (size / 16 + 1)];
    }
    EXPECT_EQ(seen.size(), 16000);
    for (const int64_t count : sixteenths) EXPECT_NEAR(count, 1000, 150);
  }
}

TEST(Shuffle, GivesEachOrderOfASmallSetEquallyOften) {
  std::map<Ids, int> counts;
  for (int epoch = 0; epoch < 4800; ++epoch) ++counts[Shuffled(4, 0, epoch)];
  EXPECT_EQ(counts.size(), 24);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 200, 65);
}

TEST(Shuffle, NearbySeedsAndEpochsGiveUnrelatedOrders) {
  constexpr int64_t kSize = 5000;
  std::vector<Ids> orders = {Range(0, kSize)};
  for (int i = 0; i < 9; ++i) orders.push_back(Shuffled(kSize, i / 3, i % 3));
  for (size_t a = 0; a < orders.size(); ++a) {
    Ids successor(kSize, -1);
    for (int64_t i = 1; i < kSize; ++i)
      successor[orders[a][i - 1]] = orders[a][i];
    for (size_t b = 0; b < a; ++b) {
      double squares = 0;
      int same_places = 0;
      int same_neighbours = 0;
      for (int64_t i = 0; i < kSize; ++i) {
        squares += std::pow(orders[a][i] - orders[b][i], 2);
        if (orders[a][i] == orders[b][i]) ++same_places;
        if (i > 0 && successor[orders[b][i - 1]] == orders[b][i])
          ++same_neighbours;
      }
      // Spearman's correlation, within five standard deviations.
      EXPECT_NEAR(1 - 6 * squares / std::pow(kSize, 3), 0,
                  5 / std::sqrt(kSize));
      EXPECT_LE(same_places, 9);
      EXPECT_LE(same_neighbours, 9);
    }
  }
}

// Saved states point into this order, and hold these digests.
TEST(Shuffle, NeverChanges) {
  EXPECT_THAT(Shuffled(8, 1, 2), ElementsAre(7, 0, 1, 3, 5, 4, 6, 2));
  EXPECT_EQ(Ok(DataState::Parse(
                "stoker-data-state version=1 fingerprint=1 size=2 seed=3 "
                "shuffle=1 epoch=4 position=1 check=6583126140337753138")),
            (DataState{1, 2, 3, true, 4, 1}));
}

// Record r is the sample r, with a random draw; multiples of `skip` are
// skipped.
class Numbers : public Dataset {
 public:
  explicit Numbers(int64_t size, int64_t skip = 0) : size_(size), skip_(skip) {}
  int64_t size() const override { return size_; }
  std::vector<std::string> blobs() const override { return {"id", "draw"}; }
  uint64_t fingerprint() const override { return skip_; }
  absl::Status Read(FetchContext& ctx, std::span<const int64_t> records,
                    Chunk& out) const override {
    const auto ids = out.Add<int64_t>("id", {std::ssize(records)});
    const auto draws = out.Add<uint64_t>("draw", {std::ssize(records)});
    int64_t kept = 0;
    for (const int64_t record : records) {
      if (skip_ > 0 && record % skip_ == 0) continue;
      draws[kept] = ctx.RecordRng(record)();
      ids[kept++] = record;
    }
    out.Truncate(kept);
    ctx.CountSkipped(std::ssize(records) - kept);
    return absl::OkStatus();
  }

 private:
  int64_t size_;
  int64_t skip_;
};

struct Step {
  Ids ids;
  std::vector<uint64_t> draws;
  DataState state;
  friend bool operator==(const Step&, const Step&) = default;
};

// Up to `most` global batches, put together from the slices of `ranks` ranks.
std::vector<Step> RunRanks(const DatasetPtr& dataset, SourceOptions options,
                           int ranks,
                           const std::optional<DataState>& resume = {},
                           size_t most = kForever) {
  DataWorkers workers{Workspace()};
  std::vector<Coordinator*> sources;
  for (int rank = 0; rank < ranks; ++rank) {
    options.name = absl::StrCat("rank", rank);
    sources.push_back(
        Ok(workers.AddSource(options, dataset, {true, rank, ranks, resume})));
  }
  EXPECT_OK(workers.Start());
  std::vector<Step> steps;
  while (steps.size() < most) {
    Step step;
    int ended = 0;
    for (Coordinator* source : sources) {
      const absl::StatusOr<Batch> batch = source->queue().Dequeue();
      if (!batch.ok()) {
        EXPECT_TRUE(IsEndOfData(batch.status())) << batch.status();
        ++ended;
        continue;
      }
      for (int64_t i = 0; i < batch->size(); ++i) {
        step.ids.push_back((*batch)["id"].Span<int64_t>()[i]);
        step.draws.push_back((*batch)["draw"].Span<uint64_t>()[i]);
      }
      step.state = Ok(source->StateAfter(*batch));
    }
    EXPECT_TRUE(ended == 0 || ended == ranks);
    if (ended > 0) break;
    steps.push_back(step);
  }
  return steps;
}

TEST(Datasets, GlobalBatchesAreTheSameOnAnyRanksAndResumeAtEveryStep) {
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](int most) {
      return 1 + static_cast<int>(random() % most);
    };
    const int64_t size = up_to(25);
    const int64_t skip = seed % 2 == 0 ? 0 : 3;
    const auto dataset = std::make_shared<Numbers>(size, skip);
    SourceOptions options{.batch_size = up_to(9), .num_threads = 1};
    options.last_batch = static_cast<LastBatch>(seed % 3);
    options.epochs = 3;
    options.seed = seed;

    std::vector<Ids> model;
    for (int64_t epoch = 0; epoch < 3; ++epoch) {
      const Ids order = Shuffled(size, seed, epoch);
      for (int64_t at = 0; at < size; at += options.batch_size) {
        const int64_t end = at + options.batch_size;
        if (end > size && options.last_batch == LastBatch::kDrop) break;
        model.emplace_back(order.begin() + at,
                           order.begin() + std::min(end, size));
        std::erase_if(model.back(),
                      [&](int64_t id) { return skip > 0 && id % skip == 0; });
      }
    }
    const std::vector<Step> unbroken = RunRanks(dataset, options, 1);
    ASSERT_EQ(unbroken.size(), model.size());
    options.num_threads = up_to(3);
    EXPECT_EQ(RunRanks(dataset, options, 1 + up_to(4)), unbroken);

    std::optional<DataState> state;
    for (size_t i = 0; i < model.size(); ++i) {
      ASSERT_EQ(unbroken[i].ids, model[i]);
      options.num_threads = up_to(3);
      ASSERT_THAT(RunRanks(dataset, options, up_to(4), state, 1),
                  ElementsAre(unbroken[i]));
      state = Ok(DataState::Parse(unbroken[i].state.Serialize()));
    }
    EXPECT_TRUE(RunRanks(dataset, options, 2, state).empty());
  }
}

using Served = WorkersTest;

TEST_F(Served, SlicesArePaddedAndCountedOnEachRank) {
  SourceOptions options{.name = "a", .batch_size = 8, .num_threads = 2};
  options.last_batch = LastBatch::kPad;
  Coordinator* source = Ok(workers.AddSource(
      options, std::make_shared<Numbers>(11, 5), {.rank = 1, .world_size = 2}));
  ASSERT_OK(workers.Start());
  const Batch first = Ok(source->queue().Dequeue());
  EXPECT_THAT(IdsOf(first), ElementsAre(4, 6, 7, 0));
  EXPECT_EQ(first.info().position, 4);
  EXPECT_EQ(first.info().global_end, 8);
  EXPECT_THAT(ReadEpoch(source).sizes, ElementsAre(0));
  EXPECT_THAT(
      source->metrics().epochs,
      ElementsAre(EpochCounts{.delivered = 3, .padded = 5, .skipped = 2}));
}

TEST_F(Served, TheBatchSizeChangesAcrossEpochs) {
  SourceOptions options{.name = "a", .batch_size = 4, .num_threads = 3};
  options.epochs = 2;
  Coordinator* source =
      Ok(workers.AddSource(options, std::make_shared<Numbers>(10)));
  ASSERT_OK(source->SetBatchSize(5, 1));
  ASSERT_OK(source->SetBatchSize(2, 4));
  ASSERT_OK(workers.Start());
  EXPECT_THAT(ReadEpoch(source).sizes, ElementsAre(4, 5, 1));
  const EpochResult second = ReadEpoch(source);
  EXPECT_THAT(second.sizes, ElementsAre(5, 2, 2, 1));
  EXPECT_EQ(second.ids, Range(0, 10));
}

TEST_F(Served, AHugeDataSetResumesAtOnceNearItsEnd) {
  constexpr int64_t kSize = int64_t{1} << 40;
  const DataState state{.size = kSize, .shuffle = true, .position = kSize - 5};
  const std::vector<Step> steps =
      RunRanks(std::make_shared<Numbers>(kSize), {.batch_size = 4}, 2, state);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(steps[1].ids, ElementsAre(Permutation(kSize, 0, 0)[kSize - 1]));
}

TEST_F(Served, AStateForOtherDataOrAnotherOrderIsRefused) {
  const auto numbers = [](const Ids& ids) {
    return Ok(DatasetFromTensors({{"id", Tensor::FromValues({3}, ids)}}));
  };
  Coordinator* source = Ok(workers.AddSource({"a"}, numbers({1, 2, 3})));
  const SamplingOptions resume{.resume = Ok(source->StateAfter(Batch()))};
  EXPECT_OK(workers.AddSource({"same"}, numbers({1, 2, 3}), resume));
  EXPECT_TRUE(FailsWith(workers.AddSource({"b"}, numbers({1, 2, 4}), resume),
                        {"source \"b\"", "other data"}));
  EXPECT_TRUE(FailsWith(
      workers.AddSource({.name = "b", .seed = 9}, numbers({1, 2, 3}), resume),
      {"seed 0, not 9"}));
  EXPECT_TRUE(FailsWith(
      workers.AddSource({"b"}, numbers({1, 2, 3}), {true, 0, 1, resume.resume}),
      {"shuffle off"}));
  EXPECT_TRUE(
      FailsWith(workers.AddSource({"b"}, numbers({1, 2, 3}), {false, 2, 2}),
                {"no rank 2"}));

  Coordinator* plain = StartSource(IdOptions(1, 1), Counting(1, 1));
  const Batch foreign = Ok(plain->queue().Dequeue());
  EXPECT_TRUE(FailsWith(plain->StateAfter(foreign), {"no data set"}));
  EXPECT_TRUE(
      FailsWith(source->StateAfter(foreign), {"not from source \"a\""}));
}

TEST(SavedState, AnyDamageIsNoticed) {
  const DataState state{UINT64_MAX, 60000, 7, true, 2, 1280};
  const std::string text = state.Serialize();
  EXPECT_EQ(Ok(DataState::Parse("\xEF\xBB\xBF" + text + "\r\n")), state);
  for (size_t i = 0; i < text.size(); ++i) {
    std::string flipped = text;
    flipped[i] ^= 1;
    EXPECT_FALSE(DataState::Parse(flipped).ok()) << flipped;
    EXPECT_FALSE(DataState::Parse(text.substr(0, i)).ok()) << i;
  }
  EXPECT_TRUE(FailsWith(DataState::Parse("stoker-data-state version=2 new=1"),
                        {"version 2", "reads version 1"}));
}

TEST_F(Served, ZippedTensorsOfAnyKindStayTogether) {
  const DatasetPtr ids =
      Ok(DatasetFromTensors({{"id", Tensor::FromValues({3}, Ids{0, 1, 2})}}));
  const DatasetPtr names =
      Ok(DatasetFromTensors({{"name", Tensor::FromStrings({"", "x", "xx"})}}));
  EXPECT_TRUE(FailsWith(ZipDatasets({ids, ids}), {"two blobs named \"id\""}));
  EXPECT_TRUE(FailsWith(ZipDatasets({names, std::make_shared<Numbers>(4)}),
                        {"3 records of \"name\"", "with 4"}));
  Coordinator* source = Ok(workers.AddSource(
      {"a", {}, 3}, Ok(ZipDatasets({ids, names})), {.shuffle = true}));
  ASSERT_OK(workers.Start());
  const Batch batch = Ok(source->queue().Dequeue());
  EXPECT_EQ(IdsOf(batch), Shuffled(3, 0, 0));
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(batch["name"].String(i), std::string(IdsOf(batch)[i], 'x'));
  }
}

TEST_F(Served, AZippedPartThatSkipsInSilenceIsAnErrorNotAWrongPair) {
  const DatasetPtr labels = Ok(
      DatasetFromTensors({{"label", Tensor::FromValues({3}, Ids{0, 1, 2})}}));
  const DatasetPtr skipping = std::make_shared<Numbers>(3, 5);
  for (const auto& parts :
       {std::vector{labels, skipping}, std::vector{skipping, labels}}) {
    Coordinator* source =
        Ok(workers.AddSource({"a", {}, 3}, Ok(ZipDatasets(parts))));
    ASSERT_OK(workers.Start());
    EXPECT_TRUE(FailsWith(source->queue().Dequeue(),
                          {"\"id\"", "paired with the wrong ones"}));
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Served, ASplitKeepsEachSampleOnItsSideAsTheDataGrows) {
  const auto read = [&](const DatasetPtr& dataset) {
    Coordinator* source = Ok(workers.AddSource({"a", {}, 64}, dataset));
    EXPECT_OK(workers.Start());
    Ids ids = ReadEpoch(source).ids;
    EXPECT_OK(workers.Stop());
    return ids;
  };
  const auto split = [](int64_t size, const SplitOptions& options) {
    return Ok(SplitDataset(std::make_shared<Numbers>(size), options));
  };
  const DatasetSplit small = split(2000, {0.2});
  const Ids validation = read(small.validation);
  EXPECT_NEAR(static_cast<double>(validation.size()), 400, 80);
  EXPECT_NE(small.train->fingerprint(), small.validation->fingerprint());
  Ids all = read(small.train);
  all.insert(all.end(), validation.begin(), validation.end());
  EXPECT_EQ(Sorted(all), Range(0, 2000));

  Ids grown = read(split(3000, {0.2}).validation);
  std::erase_if(grown, [](int64_t id) { return id >= 2000; });
  EXPECT_EQ(grown, validation);
  EXPECT_NE(read(split(2000, {0.2, 1}).validation), validation);

  std::map<int64_t, int> by_user;
  const auto user = [](int64_t record) { return record / 10; };
  for (const int64_t id : read(split(500, {0.5, 0, user}).train))
    ++by_user[user(id)];
  EXPECT_THAT(by_user, ::testing::Each(::testing::Pair(::testing::_, 10)));
  EXPECT_TRUE(FailsWith(SplitDataset(small.train, {1.5}), {"from 0 to 1"}));
}

}  // namespace
}  // namespace stoker::test
