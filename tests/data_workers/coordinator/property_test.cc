// Random sources against a model that runs on one thread and shares no code
// with the library.

#include <algorithm>
#include <random>
#include <string>

#include "tests/data_workers/fetchers.h"

namespace stoker::test {
namespace {

constexpr int64_t kPadding = -1;

// Each sample is an id, from which the values of all its blobs follow.
int32_t GridValue(int64_t id, int64_t outer, int64_t inner) {
  return id == kPadding ? 0
                        : static_cast<int32_t>(1 + id * 64 + outer * 8 + inner);
}
std::string TextOf(int64_t id) {
  return id == kPadding ? ""
                        : std::string(id % 4, static_cast<char>('a' + id % 26));
}
std::vector<std::string> WordsOf(int64_t id, int64_t step) {
  std::vector<std::string> words;
  for (int64_t i = 0; id != kPadding && i < (id + step) % 3; ++i) {
    words.push_back(TextOf(id + i + 1));
  }
  return words;
}

struct Scenario {
  SourceOptions options;
  std::vector<Ids> chunks;  // By call number, the same in each epoch.
  int64_t failing_call = kForever;
  int64_t stop_after = kForever;  // Batches.
  int64_t new_size = 0;
  int64_t new_size_from = kForever;
  int grid_axis = 0;

  Shape GridShape(int64_t samples) const {
    Shape shape = {2, 3};
    shape.insert(shape.begin() + grid_axis, samples);
    return shape;
  }
  std::vector<int32_t> Grid(const Ids& ids) const {
    const int64_t outer_count = grid_axis == 0 ? 1 : grid_axis == 1 ? 2 : 6;
    std::vector<int32_t> values;
    for (int64_t outer = 0; outer < outer_count; ++outer) {
      for (const int64_t id : ids) {
        for (int64_t inner = 0; inner < 6 / outer_count; ++inner) {
          values.push_back(GridValue(id, outer, inner));
        }
      }
    }
    return values;
  }
};

Scenario MakeScenario(uint32_t seed) {
  std::mt19937 random(seed);
  const auto pick = [&](int low, int high) {
    return low + static_cast<int>(random() % (high - low + 1));
  };
  Scenario scenario;
  SourceOptions& options = scenario.options;
  options = IdOptions(pick(1, 12), pick(1, 6));
  options.blobs = {"id", "grid", "text", "words"};
  scenario.grid_axis = pick(0, 2);
  options.batch_axes = {{"grid", scenario.grid_axis}, {"words", 1}};
  options.max_buffered_batches = pick(1, 5);
  if (pick(0, 1) == 0) options.max_buffered_bytes = pick(1, 3000);
  options.order = static_cast<Order>(pick(0, 2));
  options.dont_rebatch = pick(0, 4) == 0;
  if (!options.dont_rebatch) {
    options.last_batch = static_cast<LastBatch>(pick(0, 2));
  }
  options.epochs = pick(1, 3);
  options.num_replicas = pick(0, 2) == 0 ? pick(2, 3) : 1;

  const int largest = pick(0, 1) == 0 ? 4 : 40;
  int64_t next = 0;
  for (int call = pick(0, 30); call > 0; --call) {
    const int64_t size =
        pick(0, 3) == 0 ? options.batch_size : pick(0, largest);
    scenario.chunks.push_back(Range(next, next + size));
    next += size;
  }
  if (!scenario.chunks.empty() && options.order != Order::kAsReady &&
      pick(0, 3) == 0) {
    scenario.failing_call =
        pick(0, static_cast<int>(scenario.chunks.size()) - 1);
  }
  if (pick(0, 3) == 0) scenario.stop_after = pick(0, 10);
  if (pick(0, 2) == 0) {
    scenario.new_size = pick(1, 12);
    scenario.new_size_from = pick(0, 8);
  }
  return scenario;
}

// The batches of each epoch, padding included.
std::vector<std::vector<Ids>> ModelEpochs(const Scenario& scenario) {
  const SourceOptions& options = scenario.options;
  const bool fails = scenario.failing_call != kForever;
  const std::vector<Ids> chunks(
      scenario.chunks.begin(),
      fails ? scenario.chunks.begin() + scenario.failing_call
            : scenario.chunks.end());
  std::vector<std::vector<Ids>> epochs;
  int64_t batches = 0;
  const auto size = [&]() -> size_t {
    return batches < scenario.new_size_from ? options.batch_size
                                            : scenario.new_size;
  };
  for (int64_t epoch = 0; epoch < options.epochs; ++epoch) {
    std::vector<Ids>& result = epochs.emplace_back();
    Ids open;
    const auto emit = [&] {
      result.push_back(std::exchange(open, {}));
      ++batches;
    };
    for (const Ids& chunk : chunks) {
      for (const int64_t id : chunk) {
        open.push_back(id);
        if (!options.dont_rebatch && open.size() == size()) emit();
      }
      if (options.dont_rebatch) emit();
    }
    if (!open.empty() && (fails || options.last_batch != LastBatch::kDrop)) {
      if (options.last_batch == LastBatch::kPad) open.resize(size(), kPadding);
      emit();
    }
    const bool empty = std::all_of(result.begin(), result.end(),
                                   [](const Ids& ids) { return ids.empty(); });
    if (fails || empty) break;
  }
  return epochs;
}

absl::Status FetchScenario(const Scenario& scenario, FetchContext& ctx,
                           Chunk& out) {
  for (uint64_t i = ctx.rng().Below(4); i > 1; --i) std::this_thread::yield();
  if (ctx.index() == scenario.failing_call)
    return absl::DataLossError("planned");
  if (ctx.index() >= std::ssize(scenario.chunks)) return ctx.EndOfData();
  const Ids& ids = scenario.chunks[ctx.index()];
  const int64_t n = std::ssize(ids);
  std::ranges::copy(ids, out.Add<int64_t>("id", {n}).begin());
  std::ranges::copy(scenario.Grid(ids),
                    out.Add<int32_t>("grid", scenario.GridShape(n)).begin());
  std::vector<std::string> texts;
  for (const int64_t id : ids) texts.push_back(TextOf(id));
  out.AddTensor("text", Tensor::FromStrings({texts.begin(), texts.end()}));
  std::vector<std::string> words;
  Ids lengths;
  for (const int64_t step : {0, 1}) {
    for (const int64_t id : ids) {
      lengths.push_back(std::ssize(WordsOf(id, step)));
      std::ranges::copy(WordsOf(id, step), std::back_inserter(words));
    }
  }
  const Tensor lists = Ok(Tensor::FromLists(
      Tensor::FromStrings({words.begin(), words.end()}), lengths));
  return out.TryAddTensor("words", Ok(lists.Reshaped({2, n})));
}

// Checks that all blobs agree on the samples, and returns those.
Ids CheckedIds(const Scenario& scenario, const Batch& batch) {
  Ids ids = IdsOf(batch);
  EXPECT_EQ(std::ssize(ids), batch.size() + batch.padding());
  std::fill(ids.begin() + batch.size(), ids.end(), kPadding);
  const int64_t n = std::ssize(ids);
  const std::span<const int32_t> grid = batch["grid"].Span<int32_t>();
  EXPECT_EQ(batch["grid"].shape(), scenario.GridShape(n));
  EXPECT_EQ(std::vector(grid.begin(), grid.end()), scenario.Grid(ids));
  const Tensor& words = batch["words"];
  EXPECT_EQ(words.shape(), Shape({2, n}));
  for (int64_t i = 0; i < n; ++i) {
    EXPECT_EQ(batch["text"].String(i), TextOf(ids[i]));
    for (const int64_t step : {0, 1}) {
      std::vector<std::string> found;
      const auto [begin, end] = words.ListRange(step * n + i);
      for (int64_t j = begin; j < end; ++j) found.emplace_back(words.String(j));
      EXPECT_EQ(found, WordsOf(ids[i], step));
    }
  }
  return ids;
}

// With Order::kAsReady, the model fixes the number of samples, and that none
// repeats.
void CheckUnordered(const std::vector<Ids>& got,
                    const std::vector<Ids>& model) {
  const auto sorted_samples = [](const std::vector<Ids>& batches) {
    Ids all;
    for (const Ids& batch : batches)
      std::ranges::copy(batch, back_inserter(all));
    std::erase(all, kPadding);
    std::ranges::sort(all);
    return all;
  };
  const Ids samples = sorted_samples(got);
  EXPECT_EQ(samples.size(), sorted_samples(model).size());
  EXPECT_EQ(std::ranges::adjacent_find(samples), samples.end());
}

void ReadAndCompare(const Scenario& scenario, Coordinator& source) {
  const int replicas = scenario.options.num_replicas;
  const std::vector<std::vector<Ids>> epochs = ModelEpochs(scenario);
  int64_t index = 0;
  for (size_t epoch = 0; epoch < epochs.size(); ++epoch) {
    std::vector<Ids> got;
    for (const Ids& expected : epochs[epoch]) {
      if (index == scenario.stop_after) return;
      const Batch batch =
          Ok(source.queue(static_cast<int>(index % replicas)).DequeueInEpoch());
      ASSERT_EQ(batch.info().index, index++);
      ASSERT_EQ(batch.info().epoch, epoch);
      got.push_back(CheckedIds(scenario, batch));
      if (scenario.options.order != Order::kAsReady) {
        ASSERT_EQ(got.back(), expected);
      }
    }
    CheckUnordered(got, epochs[epoch]);
    for (int replica = 0; replica < replicas; ++replica) {
      const absl::Status end = source.queue(replica).DequeueInEpoch().status();
      if (scenario.failing_call != kForever) {
        const std::string call =
            absl::StrCat("call ", scenario.failing_call, " ");
        ASSERT_TRUE(FailsWith(end, {call, "planned"}));
      } else {
        ASSERT_TRUE(IsEndOfEpoch(end) || IsEndOfData(end)) << end;
      }
    }
  }
  if (scenario.failing_call == kForever) {
    EXPECT_TRUE(IsEndOfData(source.queue().DequeueInEpoch().status()));
  }
}

class RandomSources : public ::testing::TestWithParam<uint32_t> {};

TEST_P(RandomSources, MatchTheModel) {
  constexpr uint32_t kSeeds = 300;
  for (uint32_t seed = GetParam() * kSeeds;
       seed < (GetParam() + 1) * kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    const Scenario scenario = MakeScenario(seed);
    const Workspace ws;
    DataWorkers workers(ws);
    Coordinator* source = Ok(
        workers.AddSource(scenario.options, [&](FetchContext& ctx, Chunk& out) {
          return FetchScenario(scenario, ctx, out);
        }));
    if (scenario.new_size > 0) {
      ASSERT_OK(
          source->SetBatchSize(scenario.new_size, scenario.new_size_from));
    }
    ASSERT_OK(workers.Start());
    ReadAndCompare(scenario, *source);
    ASSERT_OK(workers.Stop(absl::InfiniteDuration()));
    EXPECT_FALSE(source->queue().Dequeue().ok());
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomSources, ::testing::Range(0U, 4U));

}  // namespace
}  // namespace stoker::test
