// The pinned memory of a feed that is told no size.

#include <thread>
#include <vector>

#include "stoker/cuda.h"
#include "stoker/random.h"
#include "tests/gpu/feeding.h"
#include "tests/gpu/sim/control.h"

namespace stoker::test {
namespace {

TEST(SimulatedPinnedMemory, HoldsAFullQueueOfImageNetBatchesByDefault) {
  const Workspace workspace;
  const auto feed = Ok(OpenTestDevice(workspace.context())->CreateFeed({}));
  DataWorkers workers(workspace);
  const auto fetch = [](FetchContext& /*ctx*/, Chunk& out) {
    out.Add<uint8_t>("x", {256, 3, 224, 224});
    return absl::OkStatus();
  };
  BlobsQueue& queue = Ok(workers.AddSource({.name = "images",
                                            .blobs = {"x"},
                                            .batch_size = 256,
                                            .num_threads = 4,
                                            .feeds = {feed}},
                                           fetch))
                          ->queue();
  ASSERT_OK(workers.Start());
  while (queue.size() < queue.capacity()) std::this_thread::yield();
  EXPECT_EQ(feed->stats().overflows, 0);
  ASSERT_OK(queue.Dequeue());
  EXPECT_EQ(sim::GetCounters().pageable_copies, 0);
}

TEST(SimulatedPinnedMemory, SmallBatchesPinLittleAndSteadyOnesNothingMore) {
  const int64_t before = sim::GetCounters().live_pinned_bytes;
  const auto feed = Ok(cuda::CreateFeed(Context::Create(), 0, nullptr));
  for (int round = 0; round < 3; ++round) {
    std::vector<Buffer> batches(30);
    for (Buffer& batch : batches) {
      batch = Ok(feed->host_pool().Allocate(128 * 28 * 28));
    }
  }
  EXPECT_EQ(sim::GetCounters().pinned_allocations, 1);
  EXPECT_LE(sim::GetCounters().live_pinned_bytes - before, 16 << 20);
}

TEST(SimulatedPinnedMemory, FetchersThatGrowItAtOnceGetRoomOfTheirOwn) {
  constexpr int kThreads = 4;
  constexpr int kHeld = 3;
  constexpr int64_t kLargest = 24 << 20;
  const int64_t before = sim::GetCounters().live_pinned_bytes;
  auto feed = Ok(cuda::CreateFeed(Context::Create(), 0, nullptr));
  const auto fetch = [&](int seed) {
    Rng rng(seed);
    std::vector<Buffer> held(kHeld);
    for (int i = 0; i < 200; ++i) {
      Buffer& buffer = held[rng.Below(kHeld)];
      const auto ends = [&] {
        auto* first = static_cast<char*>(buffer.data());
        return std::tie(*first, first[buffer.capacity() - 1]);
      };
      if (buffer.data() != nullptr) {
        ASSERT_EQ(ends(), std::tuple(seed, seed));
      }
      buffer = Ok(feed->host_pool().Allocate(1 + rng.Below(kLargest)));
      ends() = std::tuple(seed, seed);
    }
  };
  std::vector<std::jthread> threads;
  for (int seed = 1; seed <= kThreads; ++seed) {
    threads.emplace_back(fetch, seed);
  }
  threads.clear();
  EXPECT_EQ(feed->stats().overflows, 0);
  // The 800 buffers have about 10 GiB together.
  EXPECT_LT(sim::GetCounters().live_pinned_bytes - before, 1 << 30);
  feed.reset();
  EXPECT_EQ(sim::GetCounters().live_pinned_bytes, before);
}

TEST(SimulatedPinnedMemory, IfTheDriverHasNoneBatchesArePageableAndItIsSaid) {
  const FakeWorld world;
  const auto feed = Ok(cuda::CreateFeed(world.context, 0, nullptr));
  sim::Inject(sim::Fault::kPinnedAllocation, {.times = sim::kAlways});
  const auto queue =
      Ok(BlobsQueue::Create(nullptr, {.blobs = {"x"}, .feed = feed}));
  const Tensor x =
      Ok(Tensor::Allocate(DataType::kUint8, {100}, &feed->host_pool()));
  ASSERT_OK(queue->Enqueue({&x, 1}));
  ASSERT_OK(queue->Dequeue());
  EXPECT_EQ(feed->stats().pageable_bytes, 100);
  EXPECT_THAT(world.log->lines(),
              ::testing::ElementsAre(::testing::HasSubstr("out of memory")));
}

}  // namespace
}  // namespace stoker::test
