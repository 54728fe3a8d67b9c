#include "stoker/blobs_queue.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <thread>

#include "stoker/random.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Queue : public ::testing::Test {
 public:
  void Make(int64_t max_batches, int64_t max_bytes = 1 << 20) {
    queue = Ok(BlobsQueue::Create(
        world.context, {"q", {"n", "minus"}, max_batches, max_bytes}));
  }
  absl::Status Put(int32_t n,
                   std::optional<absl::Duration> timeout = {}) const {
    const Tensor tensors[] = {Tensor::FromValues<int32_t>({1}, {n}),
                              Tensor::FromValues<int32_t>({1}, {-n})};
    return queue->Enqueue(tensors, timeout);
  }
  static int32_t Number(const absl::StatusOr<Batch>& batch) {
    const int32_t n = Ok(batch)["n"].Span<int32_t>()[0];
    EXPECT_EQ((*batch)["minus"].Span<int32_t>()[0], -n);
    return n;
  }

  FakeWorld world;
  std::shared_ptr<BlobsQueue> queue;
};

TEST_F(Queue, GivesBatchesThenEpochEndsThenTheEnd) {
  Make(4);
  ASSERT_OK(Put(1));
  ASSERT_OK(queue->EndEpoch());
  ASSERT_OK(Put(2));
  ASSERT_OK(queue->Close());
  EXPECT_EQ(queue->size(), 2);
  EXPECT_TRUE(FailsWith(Put(3), {"queue \"q\" is closed"}));
  EXPECT_EQ(Number(queue->DequeueInEpoch()), 1);
  EXPECT_TRUE(IsEndOfEpoch(queue->DequeueInEpoch().status()));
  EXPECT_EQ(Ok(queue->DequeueInEpoch()).info().epoch, 1);
  queue->Stop();
  EXPECT_TRUE(IsEndOfData(queue->Dequeue().status()));
}

TEST_F(Queue, AnErrorFollowsTheQueuedBatchesAndEndsALoopOnce) {
  Make(4);
  ASSERT_OK(Put(1));
  ASSERT_OK(queue->Close(absl::OutOfRangeError("broken")));
  std::vector<absl::Status> results;
  for (const absl::StatusOr<Batch>& batch : queue->Epoch()) {
    results.push_back(batch.status());
  }
  EXPECT_THAT(results,
              ElementsAre(absl::OkStatus(), absl::OutOfRangeError("broken")));
  EXPECT_TRUE(FailsWith(queue->Enqueue({}), {"0 tensors", "\"n\", \"minus\""}));
}

TEST_F(Queue, AConsumerIsReportedAndTimesOutButAProducerIsNotReported) {
  Make(1);
  auto taken = std::async(std::launch::async, [&] { return queue->Dequeue(); });
  world.clock->AwaitSleepers(1);
  world.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(world.log->AwaitLine(0),
              HasSubstr("waited 10.0 s for a batch from queue \"q\" (0 of 1"));
  world.clock->AwaitSleepers(1);
  world.clock->Advance(absl::Minutes(10));
  EXPECT_TRUE(IsTimeout(taken.get().status()));

  ASSERT_OK(Put(1));
  auto put = std::async(std::launch::async, [&] { return Put(2); });
  world.clock->AwaitSleepers(1);
  world.clock->Advance(absl::Minutes(10));
  EXPECT_TRUE(FailsWith(put.get(), {"full for 600.0 s"}));
  EXPECT_EQ(world.log->lines().size(), 1);
  EXPECT_EQ(Number(queue->Dequeue()), 1);
}

TEST_F(Queue, TheByteLimitHoldsProducersBackUnlessItIsEmpty) {
  Make(8, /*max_bytes=*/1);
  ASSERT_OK(Put(1));
  EXPECT_TRUE(IsTimeout(Put(2, absl::ZeroDuration())));
  ASSERT_OK(queue->Dequeue());
  EXPECT_OK(Put(2, absl::ZeroDuration()));
}

TEST_F(Queue, StopWakesBothSides) {
  for (const bool full : {false, true}) {
    Make(1);
    if (full) {
      ASSERT_OK(Put(1));
    }
    const auto wait = [&] { return full ? Put(2) : queue->Dequeue().status(); };
    auto first = std::async(std::launch::async, wait);
    auto second = std::async(std::launch::async, wait);
    world.clock->AwaitSleepers(2);
    queue->Stop();
    EXPECT_TRUE(IsStopped(first.get()));
    EXPECT_TRUE(IsStopped(second.get()));
    EXPECT_TRUE(IsStopped(queue->Dequeue().status()));
    EXPECT_EQ(queue->size(), 0);
  }
}

TEST_F(Queue, EachBatchReachesOneConsumerInItsProducersOrder) {
  constexpr int32_t kEach = 200;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Rng rng(seed);
    Make(static_cast<int64_t>(1 + rng.Below(5)));
    const auto producers = static_cast<int32_t>(1 + rng.Below(3));
    std::vector<std::vector<int32_t>> taken(1 + rng.Below(3));
    std::vector<std::jthread> consumers;
    consumers.reserve(taken.size());
    for (std::vector<int32_t>& own : taken) {
      consumers.emplace_back([this, &own] {
        for (const auto& batch : queue->Epoch()) own.push_back(Number(batch));
      });
    }
    {
      std::vector<std::jthread> threads(producers);
      for (int32_t id = 0; id < producers; ++id) {
        threads[id] = std::jthread([this, id] {
          for (int32_t i = 0; i < kEach; ++i) EXPECT_OK(Put(id * kEach + i));
        });
      }
    }
    ASSERT_OK(queue->Close());
    consumers.clear();

    std::vector<int32_t> all;
    for (const std::vector<int32_t>& own : taken) {
      std::vector<int32_t> latest(producers, -1);
      for (const int32_t n : own)
        ASSERT_LT(std::exchange(latest[n / kEach], n), n);
      all.insert(all.end(), own.begin(), own.end());
    }
    std::ranges::sort(all);
    std::vector<int32_t> expected(size_t{kEach} * producers);
    std::iota(expected.begin(), expected.end(), 0);
    ASSERT_EQ(all, expected) << "seed " << seed;
  }
}

TEST(WideBatchTest, FindsEachOfManyBlobsByName) {
  QueueOptions options = {.name = "wide"};
  std::vector<Tensor> tensors;
  for (int64_t i = 0; i < 100; ++i) {
    options.blobs.push_back("c" + std::to_string(i));
    tensors.push_back(Tensor::Zeros(DataType::kUint8, {1, i}));
  }
  const auto queue = Ok(BlobsQueue::Create(nullptr, options));
  ASSERT_OK(queue->Enqueue(tensors));
  const Batch batch = Ok(queue->Dequeue());
  for (int64_t i = 0; i < 100; ++i)
    EXPECT_EQ(batch[options.blobs[i]].dim(1), i);
  EXPECT_TRUE(FailsWith(batch.Find("c100"), {"no blob"}));
}

}  // namespace
}  // namespace stoker::test
