// Fetchers that fail, hang or give the wrong thing, and wrong options.

#include <future>
#include <stdexcept>

#include "tests/data_workers/fetchers.h"

namespace stoker::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using Failure = WorkersTest;

TEST_F(Failure, AThrowArrivesAfterAllEarlierSamplesWithItsPlace) {
  Coordinator* source =
      StartSource(IdOptions(4, 3), [](FetchContext& ctx, Chunk& out) {
        ctx.SetNote(absl::StrCat("shard-", ctx.index()));
        if (ctx.index() == 3) throw std::runtime_error("bad record");
        return Counting(kForever, 3)(ctx, out);
      });
  const EpochResult epoch = ReadEpoch(source);
  EXPECT_EQ(epoch.ids, Range(0, 9));
  EXPECT_THAT(epoch.sizes, ElementsAre(4, 4, 1));
  EXPECT_TRUE(FailsWith(epoch.status, {"source \"train\", worker ", "call 3",
                                       "shard-3", "bad record"}));
  EXPECT_EQ(ReadEpoch(source).status, epoch.status);
  EXPECT_OK(workers.Stop());
}

TEST_F(Failure, AnErrorNeverPassesForAnEndATimeoutOrAStop) {
  const auto other = Ok(BlobsQueue::Create(nullptr, {.blobs = {"x"}}));
  const absl::Status timeout = other->Dequeue(absl::ZeroDuration()).status();
  ASSERT_OK(other->Close());
  for (const absl::Status& error :
       {timeout, other->Dequeue().status(), absl::OutOfRangeError("end"),
        absl::CancelledError("stop")}) {
    Coordinator* source = StartSource(
        IdOptions(1, 1), [error](FetchContext&, Chunk&) { return error; });
    const absl::Status got = ReadEpoch(source).status;
    EXPECT_EQ(got.code(), error.code());
    EXPECT_FALSE(IsEndOfData(got) || IsEndOfEpoch(got) || IsTimeout(got) ||
                 IsStopped(got));
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Failure, AnErrorWaitsForEarlierCallsAndCancelsLaterOnes) {
  for (const Order order : {Order::kByIndex, Order::kAsReady}) {
    SourceOptions options = IdOptions(1, 3);
    options.order = order;
    const auto steps = std::make_shared<Tally>();
    Coordinator* source =
        StartSource(options, [steps](FetchContext& ctx, Chunk& out) {
          if (ctx.index() == 2) {
            steps->Raise();
            YieldUntil([&] { return ctx.cancelled(); });
            steps->Raise();
          }
          steps->Await(ctx.index() == 1 ? 1 : 2);
          if (ctx.index() == 1) return absl::InternalError("broken");
          EXPECT_EQ(ctx.cancelled(), ctx.index() == 2);
          return AddIds(out, ctx.index(), 1);
        });
    const EpochResult epoch = ReadEpoch(source);
    EXPECT_THAT(epoch.ids, ElementsAre(0));
    EXPECT_TRUE(FailsWith(epoch.status, {"call 1", "broken"}));
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Failure, WrongBlobsAndShapesAreNamed) {
  using Fill = std::function<void(Chunk&)>;
  const auto both = [](const Shape& x, const Shape& y) -> Fill {
    return [=](Chunk& out) {
      out.AddZeroed<float>("x", x);
      out.AddZeroed<int32_t>("y", y);
    };
  };
  const std::vector<std::pair<Fill, std::vector<std::string>>> cases = {
      {[](Chunk& out) { out.Add<float>("z", {2}); },
       {"no blob \"z\"", "\"x\", \"y\""}},
      {[](Chunk& out) {
         out.Add<float>("x", {2, 3});
       },
       {"\"y\" is missing"}},
      {[](Chunk& out) {
         out.Add<float>("x", {2, 3});
         out.Add<float>("x", {2, 3});
       },
       {"\"x\" was added twice"}},
      {both({2, 3}, {5}), {"float32 [2, 3]", "int32 [5]"}},
      {both({2, 4}, {2}),
       {"\"x\" is float32 [2, 4]", "[2, 3]", "dont_rebatch"}},
      {both({2, 3}, {}), {"\"y\" is int32 []", "axis 0"}},
      {both({-2, 3}, {2}), {"\"x\"", "[-2, 3]"}},
      {both({1 << 30, 1 << 20}, {2}), {"\"x\"", "out of memory"}},
      {[](Chunk& out) {
         out.Add<double>("x", {2, 3});
         out.Add<int32_t>("y", {2});
       },
       {"float64 [2, 3]", "float32 [2, 3]"}},
      {[](Chunk& out) {
         out.Add<float>("x", {2, 3});
         Ok(out.TryAllocate("y", {DataType::kInt32, {2}, true, 5}));
       },
       {"offsets of blob \"y\""}},
      {[&](Chunk& out) {
         both({2, 3}, {2})(out);
         out.Truncate(3);
       },
       {"truncated to 3"}},
      {[](Chunk&) { throw 42; }, {"not a std::exception"}},  // NOLINT
  };
  for (const auto& one : cases) {
    SourceOptions options = IdOptions(2, 2);
    options.blobs = {"x", "y"};
    Coordinator* source =
        StartSource(options, [&](FetchContext& ctx, Chunk& out) {
          (ctx.index() == 1 ? one.first : both({2, 3}, {2}))(out);
          return absl::OkStatus();
        });
    EXPECT_OK(source->queue().Dequeue());
    const absl::Status error = source->queue().Dequeue().status();
    EXPECT_TRUE(FailsWith(error, {"source \"train\"", "worker ", "call 1"}));
    EXPECT_TRUE(FailsWith(error, one.second));
    ASSERT_OK(workers.Stop());
  }
}

TEST_F(Failure, LackOfMemoryWhileRebatchingIsAnErrorAtThatBatch) {
  SourceOptions options = IdOptions(2, 2);
  options.last_batch = LastBatch::kPad;
  Coordinator* source =
      Ok(workers.AddSource(options, [](FetchContext& ctx, Chunk& out) {
        if (ctx.index() >= 3) return ctx.EndOfData();
        out.AddZeroed<int64_t>("id", {1, 1 << 14});
        return absl::OkStatus();
      }));
  ASSERT_OK(source->SetBatchSize(int64_t{1} << 31, 1));
  ASSERT_OK(workers.Start());
  const EpochResult epoch = ReadEpoch(source);
  EXPECT_THAT(epoch.sizes, ElementsAre(2));
  EXPECT_TRUE(FailsWith(epoch.status, {"\"train\", batch 1", "out of memory"}));
}

TEST_F(Failure, NoDataEndsEvenAnEndlessSource) {
  SourceOptions options = IdOptions(4, 3);
  options.epochs = kEndlessEpochs;
  Coordinator* source = StartSource(options, Counting(0, 1));
  const absl::Status end = source->queue().Dequeue().status();
  EXPECT_TRUE(IsEndOfData(end));
  EXPECT_TRUE(FailsWith(end, {"source \"train\" has no more data"}));
}

TEST_F(Failure, AFetcherThatGivesNothingForEverIsReported) {
  Coordinator* source = StartSource(IdOptions(4, 1), [this](auto&, auto&) {
    entered.Raise();
    return absl::OkStatus();
  });
  entered.Await(2);
  EXPECT_TRUE(FailsWith(source->queue().Dequeue(absl::ZeroDuration()),
                        {"gave neither samples nor EndOfData"}));
}

TEST_F(Failure, AStuckFetcherIsReportedAndTheConsumerMayGoOn) {
  SourceOptions options = IdOptions(1, 2);
  options.timeout = absl::Seconds(30);
  options.max_buffered_batches = 4;
  options.order = Order::kRoundRobin;
  Coordinator* source =
      StartSource(options, [this](FetchContext& ctx, Chunk& out) {
        if (ctx.index() == 1) {
          ctx.SetNote("slow.tar");
          entered.Raise();
          released.Await();
        }
        return Counting(50, 1)(ctx, out);
      });
  entered.Await();
  // Worker 0 has filled the room behind the stuck call.
  ASSERT_OK(source->queue().Dequeue());
  YieldUntil([&] { return source->metrics().buffered_bytes == 4 * 8; });

  auto first = std::async(std::launch::async, ReadEpoch, source, 0);
  world.clock->AwaitSleepers(1);
  world.clock->Advance(absl::Seconds(10));
  const auto says = [](const std::string& time) {
    return AllOf(HasSubstr("has waited " + time), HasSubstr("source \"train\""),
                 HasSubstr("0 of 4 batches"), Not(HasSubstr("worker 0")),
                 HasSubstr("worker 1 has spent " + time +
                           " in call 1 of epoch 0 (\"slow.tar\")"));
  };
  EXPECT_THAT(world.log->AwaitLine(0), says("10.0 s"));
  world.clock->AwaitSleepers(1);
  world.clock->Advance(absl::Seconds(20));
  const absl::Status timeout = first.get().status;
  EXPECT_TRUE(IsTimeout(timeout));
  EXPECT_THAT(std::string(timeout.message()), says("30.0 s"));

  released.Raise();
  EXPECT_EQ(ReadEpoch(source).ids, Range(1, 50));
  EXPECT_EQ(source->metrics().consumer_wait, absl::Seconds(30));
}

TEST_F(Failure, FetchersRestingOnAFullQueueAreNoStall) {
  Coordinator* source = StartSource(IdOptions(1, 3), Counting(100, 1));
  AwaitRest(*source, *world.clock);
  world.clock->Advance(absl::Hours(1));
  EXPECT_EQ(ReadEpoch(source).ids, Range(0, 100));
  EXPECT_TRUE(world.log->lines().empty());
}

TEST_F(Failure, AReportNamesAMissingStartAndAReplicaThatFallsBehind) {
  SourceOptions options = IdOptions(1, 1);
  options.num_replicas = 2;
  options.max_buffered_batches = 1;
  Coordinator* source = Ok(workers.AddSource(options, Counting(100, 1)));
  EXPECT_TRUE(FailsWith(source->queue().Dequeue(absl::ZeroDuration()),
                        {"Start has not been called"}));
  ASSERT_OK(workers.Start());
  ASSERT_OK(source->queue().Dequeue());
  ASSERT_OK(source->queue().Dequeue());
  EXPECT_TRUE(FailsWith(source->queue().Dequeue(absl::ZeroDuration()),
                        {"replica 0 of source", "replica 1 is full"}));
}

TEST_F(Failure, WrongOptionsAreRefused) {
  using Change = std::function<void(SourceOptions&)>;
  ASSERT_OK(ws.Feed("taken", Tensor()));
  const std::vector<std::pair<Change, std::string>> cases = {
      {[](auto& o) { o.name = ""; }, "`name` is empty"},
      {[](auto& o) { o.name = "taken"; }, "holds a Tensor"},
      {[](auto& o) { o.blobs = {}; }, "names no blob"},
      {[](auto& o) {
         o.blobs = {"a", "a"};
       },
       "\"a\" twice"},
      {[](auto& o) { o.batch_size = 0; }, "batch_size"},
      {[](auto& o) { o.num_threads = -2; }, "num_threads"},
      {[](auto& o) { o.max_buffered_batches = 0; }, "limit in batches"},
      {[](auto& o) { o.max_buffered_bytes = 0; }, "limit in bytes"},
      {[](auto& o) { o.epochs = 0; }, "epochs"},
      {[](auto& o) { o.num_replicas = 0; }, "num_replicas"},
      {[](auto& o) { o.batch_axes["di"] = 1; }, "names \"di\""},
      {[](auto& o) { o.batch_axes["id"] = -1; }, "axes count from 0"},
      {[](auto& o) { o.order = Order::kRoundRobin; }, "needs `num_threads`"},
      {[](auto& o) {
         o.dont_rebatch = true;
         o.last_batch = LastBatch::kPad;
       },
       "last_batch"},
  };
  for (const auto& [change, words] : cases) {
    SourceOptions options = IdOptions(1, 0);
    change(options);
    EXPECT_TRUE(FailsWith(workers.AddSource(options, Counting(1, 1)),
                          {"source \"", words}));
  }
  EXPECT_TRUE(
      FailsWith(workers.AddSource(IdOptions(1, 1), nullptr), {"empty"}));
  EXPECT_THAT(ws.List(), ElementsAre("taken"));
}

}  // namespace
}  // namespace stoker::test
