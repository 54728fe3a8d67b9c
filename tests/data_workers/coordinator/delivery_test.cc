// What a source delivers, and in which order.

#include <algorithm>
#include <atomic>
#include <set>

#include "tests/data_workers/fetchers.h"
#include "workspace/base/threads.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using Delivery = WorkersTest;

TEST_F(Delivery, TenThousandSamplesReachASlowConsumerOnceAndInOrder) {
  constexpr int64_t kSamples = 10000;
  Ids starts = {0};
  for (Rng rng(1); starts.back() < kSamples;) {
    starts.push_back(
        std::min<int64_t>(kSamples, starts.back() + 1 + rng.Below(64)));
  }
  SourceOptions options = IdOptions(32, 4);
  options.max_buffered_batches = 4;
  Coordinator* source =
      StartSource(options, [starts](FetchContext& ctx, Chunk& out) {
        const size_t call = ctx.index();
        if (call + 1 >= starts.size()) return ctx.EndOfData();
        return AddIds(out, starts[call], starts[call + 1] - starts[call]);
      });

  Ids seen;
  for (absl::StatusOr<Batch>& batch : source->Epoch()) {
    ASSERT_OK(batch);
    for (const int64_t id : IdsOf(*batch)) seen.push_back(id);
    // The consumer is as slow as can be: it goes on only once the fetchers have
    // had to stop.
    if (kSamples - std::ssize(seen) > 1000) AwaitRest(*source, *world.clock);
  }
  EXPECT_EQ(seen, Range(0, kSamples));
  EXPECT_THAT(source->metrics().epochs,
              ElementsAre(EpochCounts{.delivered = kSamples}));
}

TEST_F(Delivery, ASlowCallKeepsItsPlaceUnlessChunksGoAsReady) {
  for (const Order order : {Order::kByIndex, Order::kAsReady}) {
    const auto later_calls = std::make_shared<Tally>();
    SourceOptions options = IdOptions(1, 2);
    options.order = order;
    Coordinator* source =
        StartSource(options, [later_calls](FetchContext& ctx, Chunk& out) {
          // The other thread's fourth call shows that its third is collected.
          if (ctx.index() == 0) later_calls->Await(4);
          later_calls->Raise();
          return Counting(4, 1)(ctx, out);
        });
    EXPECT_EQ(ReadEpoch(source).ids,
              order == Order::kByIndex ? Ids({0, 1, 2, 3}) : Ids({1, 2, 3, 0}));
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Delivery, RoundRobinGoesOnAfterSomeWorkersHaveRunOut) {
  SourceOptions options = IdOptions(4, 3);
  options.order = Order::kRoundRobin;
  options.max_buffered_batches = 1;
  Coordinator* source = StartSource(options, [](FetchContext& ctx, Chunk& out) {
    EXPECT_EQ(ctx.index() % 3, ctx.worker_id());
    const int64_t lengths[] = {1, 5, 2};
    if (ctx.index() / 3 >= lengths[ctx.worker_id()]) return ctx.EndOfData();
    return AddIds(out, ctx.index(), 1);
  });
  EXPECT_THAT(ReadEpoch(source).ids, ElementsAre(0, 1, 2, 4, 5, 7, 10, 13));
}

TEST_F(Delivery, RoundRobinKeepsTheQueueFullForASlowConsumer) {
  SourceOptions options = IdOptions(1, 3);
  options.order = Order::kRoundRobin;
  options.max_buffered_batches = 4;
  Coordinator* source = StartSource(options, Counting(kForever, 1));
  for (int step = 0; step < 40; ++step) {
    YieldUntil([&] { return source->metrics().buffered_bytes >= 32; });
    AwaitRest(*source, *world.clock);
    // At the start, a worker may have got ahead while another was in a call.
    if (step >= 20) YieldUntil([&] { return source->queue().size() == 4; });
    EXPECT_THAT(IdsOf(Ok(source->queue().Dequeue())), ElementsAre(step));
  }
}

TEST_F(Delivery, ASharedCursorLosesNothingWhenAnEarlierCallSeesTheEnd) {
  const auto cursor = std::make_shared<std::atomic<int64_t>>(0);
  Coordinator* source =
      StartSource(IdOptions(4, 2), [=, this](FetchContext& ctx, Chunk& out) {
        if (ctx.index() == 0) released.Await();
        const int64_t next = (*cursor)++;
        if (next < 10) return AddIds(out, next, 1);
        released.Raise();
        return ctx.EndOfData();
      });
  EXPECT_EQ(ReadEpoch(source).ids, Range(0, 10));
}

TEST_F(Delivery, TheCallThatSeesTheEndMayBringATruncatedChunk) {
  Coordinator* source =
      StartSource(IdOptions(4, 1), [](FetchContext& ctx, Chunk& out) {
        EXPECT_OK(AddIds(out, ctx.index() * 4, 4));
        if (ctx.index() == 0) return absl::OkStatus();
        out.Truncate(3);
        return ctx.EndOfData();
      });
  EXPECT_EQ(ReadEpoch(source).ids, Range(0, 7));
}

TEST_F(Delivery, EpochsDoNotOverlapAndAnEmptyOneEndsTheSource) {
  SourceOptions options = IdOptions(4, 3);
  options.epochs = kEndlessEpochs;
  const auto latest_epoch = std::make_shared<std::atomic<int64_t>>(0);
  Coordinator* source =
      StartSource(options, [=](FetchContext& ctx, Chunk& out) {
        EXPECT_LE(latest_epoch->exchange(ctx.epoch()), ctx.epoch());
        if (ctx.epoch() == 3 || ctx.index() >= 5) return ctx.EndOfData();
        return AddIds(out, 100 * ctx.epoch() + ctx.index(), 1);
      });
  EXPECT_EQ(ReadEpoch(source).ids, Range(0, 5));
  // Dequeue crosses from one epoch to the next.
  for (const int64_t first : {100, 104, 200, 204}) {
    const Batch batch = Ok(source->queue().Dequeue());
    EXPECT_EQ(IdsOf(batch)[0], first);
    EXPECT_EQ(batch.info().epoch, first / 100);
    EXPECT_EQ(batch.info().position, first % 100);
  }
  EXPECT_TRUE(IsEndOfData(source->queue().Dequeue().status()));
}

TEST_F(Delivery, TheGeneratorDependsOnSeedSourceEpochAndNumberAlone) {
  const auto draws = [&](const std::string& name, uint64_t seed, int threads) {
    SourceOptions options = IdOptions(8, threads);
    options.name = name;
    options.seed = seed;
    options.epochs = 2;
    Coordinator* source =
        StartSource(options, [](FetchContext& ctx, Chunk& out) {
          if (ctx.index() >= 50) return ctx.EndOfData();
          return AddIds(out, static_cast<int64_t>(ctx.rng()() >> 2), 1);
        });
    Ids all = ReadEpoch(source).ids;
    for (const int64_t id : ReadEpoch(source).ids) all.push_back(id);
    EXPECT_OK(workers.Stop());
    return all;
  };
  const Ids first = draws("a", 1, 1);
  EXPECT_EQ(draws("a", 1, 5), first);
  std::set<int64_t> distinct(first.begin(), first.end());
  for (const Ids& other : {draws("b", 1, 1), draws("a", 2, 1)}) {
    distinct.insert(other.begin(), other.end());
  }
  EXPECT_EQ(distinct.size(), 300);
}

TEST_F(Delivery, AChunkOfOneBatchPassesWithoutACopyAndIsLetGoWithIt) {
  static constexpr int64_t kValues[] = {7, 8, 9};
  Coordinator* source = StartSource(IdOptions(3, 1), [this](FetchContext& ctx,
                                                            Chunk& out) {
    if (ctx.index() > 0) return ctx.EndOfData();
    out.AddTensor("id", Ok(Tensor::Wrap(std::span<const int64_t>(kValues), {3},
                                        [this] { released.Raise(); })));
    return absl::OkStatus();
  });
  Batch batch = Ok(source->queue().Dequeue());
  EXPECT_EQ(batch["id"].data(), kValues);
  EXPECT_EQ(released.count(), 0);
  batch = Batch();
  EXPECT_EQ(released.count(), 1);
}

TEST_F(Delivery, HeldBatchesAndTensorsNeverChangeAndOutliveTheirSource) {
  Batch held;
  Tensor held_tensor;
  {
    DataWorkers own{Workspace()};
    Coordinator* source = Ok(own.AddSource(IdOptions(4, 2), Counting(500, 4)));
    ASSERT_OK(own.Start());
    held = Ok(source->queue().Dequeue());
    held_tensor = Ok(source->queue().Dequeue())["id"];
    EXPECT_EQ(ReadEpoch(source).ids, Range(8, 2000));
  }
  EXPECT_EQ(IdsOf(held), Range(0, 4));
  EXPECT_EQ(held_tensor.Span<int64_t>()[3], 7);
  EXPECT_TRUE(FailsWith(held_tensor.TryMutableSpan<int64_t>(), {"read-only"}));
  EXPECT_TRUE(FailsWith(held.Find("idd"), {"\"idd\"", "\"id\""}));
  EXPECT_THROW(held["idd"], Error);
}

TEST_F(Delivery, TheBatchSizeChangesFromAGivenBatchOn) {
  SourceOptions options = IdOptions(4, 2);
  options.max_buffered_batches = 2;
  Coordinator* source = Ok(workers.AddSource(options, Counting(20, 3)));
  EXPECT_EQ(Ok(source->SetBatchSize(10, 3)), 3);
  ASSERT_OK(workers.Start());
  YieldUntil([&] { return source->queue().size() == 2; });
  EXPECT_TRUE(FailsWith(source->SetBatchSize(5, 1), {"under way", "batch 2"}));
  EXPECT_TRUE(FailsWith(source->SetBatchSize(0), {"batch_size"}));
  EXPECT_EQ(Ok(source->SetBatchSize(13, 5)), 5);
  const EpochResult epoch = ReadEpoch(source);
  EXPECT_THAT(epoch.sizes, ElementsAre(4, 4, 4, 10, 10, 13, 13, 2));
  EXPECT_EQ(epoch.ids, Range(0, 60));
}

TEST_F(Delivery, ReplicasTakeBatchesInTurnWhoeverAsksFirst) {
  SourceOptions options = IdOptions(2, 3);
  options.num_replicas = 3;
  options.max_buffered_batches = 1;
  Coordinator* source = StartSource(options, Counting(40, 5));
  EXPECT_THAT(ws.List(), ElementsAre("train/0", "train/1", "train/2"));
  std::vector<std::jthread> replicas;
  replicas.reserve(3);
  for (int replica = 0; replica < 3; ++replica) {
    replicas.emplace_back([=] {
      Ids expected = Range(0, 200);
      std::erase_if(expected,
                    [&](int64_t id) { return id / 2 % 3 != replica; });
      EXPECT_EQ(ReadEpoch(source, replica).ids, expected);
    });
  }
  EXPECT_THROW(source->queue(3), Error);
}

TEST_F(Delivery, BeyondTheLimitEachThreadHasOneCallAtMost) {
  SourceOptions options = IdOptions(2, 3);
  options.max_buffered_batches = 5;
  Coordinator* source =
      StartSource(options, [this](FetchContext& ctx, Chunk& out) {
        entered.Raise();
        return Counting(kForever, 2)(ctx, out);
      });
  for (int64_t taken = 0; taken < 20; ++taken) {
    YieldUntil([&] { return source->queue().size() == 5; });
    AwaitRest(*source, *world.clock);
    EXPECT_LE(entered.count(), taken + 5 + 3);
    ASSERT_OK(source->queue().Dequeue());
  }
}

TEST_F(Delivery, TheByteBudgetHoldsCallsBackButNeverTheOneThatIsNeeded) {
  for (const int64_t budget : {1, 2400}) {
    SourceOptions options = IdOptions(100, 1);  // 800 bytes a batch.
    options.max_buffered_batches = 50;
    options.max_buffered_bytes = budget;
    Coordinator* source = StartSource(options, Counting(kForever, 100));
    std::vector<Batch> held;  // These are outside the budget.
    for (int step = 0; step < 10; ++step) {
      const int64_t fits = std::max<int64_t>(budget / 800, 1);
      YieldUntil([&] { return source->queue().size() >= fits; });
      AwaitRest(*source, *world.clock);
      EXPECT_EQ(source->metrics().buffered_bytes, 800 * fits);
      held.push_back(Ok(source->queue().Dequeue()));
    }
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Delivery, TheByteBudgetBoundsMemoryWhenBatchesGrow) {
  constexpr int64_t kBudget = 1 << 20;
  SourceOptions options = IdOptions(1, 1);
  options.dont_rebatch = true;
  options.max_buffered_batches = 300;
  options.max_buffered_bytes = kBudget;
  Coordinator* source = StartSource(options, [](FetchContext& ctx, Chunk& out) {
    out.Add<int8_t>("id", {ctx.index() < 300 ? 1 : kBudget / 4});
    return absl::OkStatus();
  });
  YieldUntil([&] { return source->queue().size() == 300; });
  for (int step = 0; step < 900; ++step) ASSERT_OK(source->queue().Dequeue());
  EXPECT_LE(world.context->pool().stats().peak_bytes_in_use, 2 * kBudget);
}

TEST_F(Delivery, ChunksLargerThanTheQueueAreFetchedWhileOthersDrain) {
  Coordinator* source =
      StartSource(IdOptions(1, 3), [this](FetchContext& ctx, Chunk& out) {
        entered.Raise();
        return Counting(kForever, 50)(ctx, out);
      });
  for (int64_t id = 0; id < 300; ++id) {
    if (id % 50 == 0) entered.Await(id / 50 + 3);
    ASSERT_THAT(IdsOf(Ok(source->queue().Dequeue())), ElementsAre(id));
    ASSERT_LE(entered.count(), (id + 1 + 8) / 50 + 3);
  }
}

TEST_F(Delivery, EpochsShorterThanARoundOfReplicasHoldNobodyUp) {
  SourceOptions options = IdOptions(1, 2);
  options.num_replicas = 4;
  options.max_buffered_batches = 1;
  options.epochs = 20;
  Coordinator* source = StartSource(options, Counting(1, 1));
  int epoch_ends = 0;
  for (int turn = 0; turn < 20; ++turn) {
    absl::StatusOr<Batch> batch;
    while (IsEndOfEpoch(
        (batch = source->queue(turn % 4).DequeueInEpoch()).status())) {
      ++epoch_ends;
    }
    ASSERT_EQ(Ok(batch).info().epoch, turn);
  }
  EXPECT_EQ(epoch_ends, 16 + 17 + 18 + 19);
}

TEST_F(Delivery, ASteadyStreamTakesNoMoreMemory) {
  Coordinator* source = StartSource(IdOptions(32, 2), Counting(5000, 24));
  EXPECT_EQ(ReadEpoch(source).ids.size(), 5000 * 24);
  // The limit covers the queue, the chunks behind it, and the batch in hand.
  EXPECT_LE(world.context->pool().stats().allocations, 40);
  ASSERT_OK(workers.Stop());
  EXPECT_EQ(world.context->pool().stats().bytes_in_use, 0);
}

TEST_F(Delivery, AddZeroedClearsReusedMemory) {
  SourceOptions options = IdOptions(8, 1);
  options.max_buffered_batches = 1;
  Coordinator* source = StartSource(options, [](FetchContext& ctx, Chunk& out) {
    if (ctx.index() < 10) return AddIds(out, 1, 8);
    out.AddZeroed<int64_t>("id", {8});
    return ctx.EndOfData();
  });
  const Ids ids = ReadEpoch(source).ids;
  EXPECT_EQ(Ids(ids.begin() + 80, ids.end()), Ids(8, 0));
}

TEST_F(Delivery, TheDefaultThreadCountIsThatOfTheAvailableCores) {
  EXPECT_EQ(StartSource(IdOptions(1, 0), Counting(1, 1))->num_threads(),
            internal::AvailableCores());
}

}  // namespace
}  // namespace stoker::test
