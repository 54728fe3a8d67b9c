// What a source takes from the heap, and what it holds on to.

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "tests/data_workers/sources.h"
#include "tests/heap_counter.h"

namespace stoker::test {
namespace {

class SourceMemory : public ::testing::Test {
 public:
  bool Settles(const absl::StatusOr<Coordinator*>& added) {
    BlobsQueue& queue = Ok(added)->queue();
    EXPECT_OK(workers.Start());
    bool all_came = true;
    const bool settles =
        StopsAllocating([&] { all_came &= queue.Dequeue().ok(); });
    EXPECT_TRUE(all_came);
    EXPECT_OK(workers.Stop());
    return settles;
  }

  // The test runs on the real clock, since the fake one allocates for each
  // sleeper.
  DataWorkers workers{Workspace()};
};

TEST_F(SourceMemory, ASteadyFetchFunctionNeedsNoHeap) {
  for (const int threads : {1, 3}) {
    for (const int64_t chunk : {5, 8, 20}) {
      EXPECT_TRUE(Settles(
          workers.AddSource(IdOptions(8, threads), Counting(kForever, chunk))))
          << threads << " threads, chunks of " << chunk;
    }
  }
}

TEST_F(SourceMemory, NorDoesAShuffledDataSetOrAMapOnIt) {
  constexpr int64_t kRecords = 1 << 16;
  const DataSource ids = Ok(DatasetFromTensors(
      {{"id", Tensor::FromValues({kRecords}, Range(0, kRecords))}}));
  const DataSource halved =
      Ok(Map(ids, {.outputs = {{"half"}}}, [](Sample& in, SampleWriter& out) {
        out.Add("half", static_cast<float>(in.Value<int64_t>("id")) / 2);
        return absl::OkStatus();
      }));
  for (const DataSource& source : {ids, halved}) {
    EXPECT_TRUE(Settles(
        workers.AddSource({"train", {}, 4, 2}, source, {.shuffle = true})));
  }
}

TEST_F(SourceMemory, RestartsKeepOnlyTheLatestSources) {
  const Workspace workspace;
  DataWorkers restarted(workspace);
  std::vector<std::weak_ptr<BlobsQueue>> queues;
  std::vector<Coordinator*> sources;
  for (int restart = 0; restart < 300; ++restart) {
    sources.push_back(Ok(restarted.AddSource(IdOptions(2, 1), Counting(3, 2))));
    queues.push_back(Ok(workspace.Get<BlobsQueue>("train")));
    ASSERT_OK(restarted.Start());
    ASSERT_EQ(ReadEpoch(sources.back()).ids, Range(0, 6));
    ASSERT_OK(restarted.Stop("train"));
  }
  EXPECT_EQ(std::ranges::count_if(
                queues, [](const auto& queue) { return queue.expired(); }),
            199);
  EXPECT_EQ(sources[199]->metrics().samples, 6);
}

TEST_F(SourceMemory, AFetcherThatAllocatesIsNoticed) {
  std::shared_ptr<int> kept;
  EXPECT_FALSE(Settles(
      workers.AddSource(IdOptions(1, 1), [&](FetchContext& ctx, Chunk& out) {
        if (ctx.index() % 100 == 0) kept = std::make_shared<int>();
        return AddIds(out, 0, 1);
      })));
}

// A fetcher may be waiting for that memory.
TEST_F(SourceMemory, TheCallersMemoryIsReleasedWithItsBatch) {
  std::atomic<bool> is_released = false;
  const int64_t id = 7;
  Coordinator* source =
      Ok(workers.AddSource(IdOptions(1, 1), [&](FetchContext& ctx, Chunk& out) {
        out.AddTensor("id", Ok(Tensor::Wrap(std::span(&id, 1), {1},
                                            [&] { is_released = true; })));
        return ctx.EndOfData();
      }));
  ASSERT_OK(workers.Start());
  Batch batch = Ok(source->queue().Dequeue());
  EXPECT_FALSE(is_released);
  batch = Batch();
  EXPECT_TRUE(is_released);
}

}  // namespace
}  // namespace stoker::test
