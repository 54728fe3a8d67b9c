// Threads read a stream's slow blocks between their calls.

#include <atomic>
#include <map>
#include <mutex>
#include <random>
#include <utility>

#include "tests/data_workers/sources.h"

namespace stoker::test {
namespace {

// It tells whether a reader runs between a worker's calls.
class WatchedStream : public MemoryStream {
 public:
  using MemoryStream::MemoryStream;

  absl::Status Parse(FetchContext& ctx, std::span<const RawRecord> records,
                     Chunk& out) const override {
    {
      const std::lock_guard lock(mutex_);
      last_parsed_[ctx.worker_id()] = {ctx.epoch(), ctx.index()};
    }
    return MemoryStream::Parse(ctx, records, out);
  }

  bool IsBetweenCalls(const FetchContext& ctx) const {
    const std::lock_guard lock(mutex_);
    const auto last = last_parsed_.find(ctx.worker_id());
    return last != last_parsed_.end() &&
           last->second == std::pair(ctx.epoch(), ctx.index());
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<int, std::pair<int64_t, int64_t>> last_parsed_;
};

TEST(ReadAhead, ChangesNeitherTheStreamNorThePlaceOfAnError) {
  std::atomic<int> read_between_calls = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) {
      return static_cast<int>(random() % limit);
    };
    Ids lengths(1 + below(12));
    for (int64_t& length : lengths) length = below(80);
    const int64_t failing = seed % 3 == 0 ? below(300) : -1;
    const int slow_every = 1 + below(6);
    const SamplingOptions sampling{.shuffle = below(2) == 0};
    const int64_t batch_size = 1 + below(9);
    const int64_t queued = 1 + below(4);

    const auto serve = [&](int threads) {
      FakeWorld world;
      const auto stream = std::make_shared<WatchedStream>(lengths);
      stream->before_record = [&](FetchContext& ctx, int64_t id) {
        if (stream->IsBetweenCalls(ctx)) ++read_between_calls;
        if (id % slow_every == 0) world.clock->Advance(absl::Milliseconds(1));
        return id == failing && ctx.epoch() == 1 ? absl::DataLossError("torn")
                                                 : absl::OkStatus();
      };
      Workspace ws(world.context);
      DataWorkers workers(ws);
      Coordinator* source =
          Ok(workers.AddSource({.name = "a",
                                .batch_size = batch_size,
                                .num_threads = threads,
                                .max_buffered_batches = queued,
                                .epochs = 3},
                               stream, sampling));
      EXPECT_OK(workers.Start());
      std::vector<std::pair<Ids, absl::StatusCode>> epochs;
      for (int epoch = 0; epoch < 3; ++epoch) {
        const EpochResult result = ReadEpoch(source);
        epochs.emplace_back(result.ids, result.status.code());
      }
      return epochs;
    };
    EXPECT_EQ(serve(2 + below(4)), serve(1));
  }
  EXPECT_GT(read_between_calls, 0);
}

// Each of its blocks is one record, and counts while its memory is held.
class CountedBlocks : public MemoryStream {
 public:
  CountedBlocks() : MemoryStream({1}) {}

  absl::StatusOr<std::unique_ptr<ShardReader>> Open(
      FetchContext& /*ctx*/, int /*shard*/,
      std::optional<ShardPosition> /*from*/) const override {
    return std::make_unique<BlockReader>(held_);
  }
  absl::Status Parse(FetchContext& /*ctx*/, std::span<const RawRecord> records,
                     Chunk& out) const override {
    most_held = std::max<int>(most_held, held_);
    return AddIds(out, 0, std::ssize(records));
  }

  mutable std::atomic<int> most_held = 0;

 private:
  class BlockReader : public ShardReader {
   public:
    explicit BlockReader(std::atomic<int>& held) : held_(held) {}
    absl::Status Next(FetchContext& /*ctx*/, RecordBlock& block) override {
      if (offset_ == 1000) return absl::OkStatus();
      ++held_;
      block.memory = Buffer::Wrap(&held_, 1, {}, [&held = held_] { --held; });
      block.records.push_back({.position = {offset_++}});
      return absl::OkStatus();
    }

   private:
    std::atomic<int>& held_;
    int64_t offset_ = 0;
  };

  mutable std::atomic<int> held_ = 0;
};

TEST(ReadAhead, ARankLetsGoOfTheBlocksOfOtherRanks) {
  const auto stream = std::make_shared<CountedBlocks>();
  Workspace ws;
  DataWorkers workers(ws);
  Coordinator* source = Ok(
      workers.AddSource({.name = "a", .batch_size = 4 * 32, .num_threads = 1},
                        stream, {.world_size = 32}));
  ASSERT_OK(workers.Start());
  EXPECT_EQ(Ok(source->queue().Dequeue()).size(), 4);
  EXPECT_EQ(stream->most_held, 4);
}

using StuckReadAhead = WorkersTest;

TEST_F(StuckReadAhead, IsNamedAndEndsWithStop) {
  const auto stream = std::make_shared<WatchedStream>(Ids{200, 200, 200});
  stream->before_record = [&](FetchContext& ctx, int64_t /*id*/) {
    world.clock->Advance(absl::Milliseconds(1));
    if (!stream->IsBetweenCalls(ctx)) return absl::OkStatus();
    entered.Raise();
    YieldUntil([&] { return ctx.cancelled(); });
    return absl::CancelledError("stopped");
  };
  Coordinator* source = Ok(workers.AddSource({.name = "a",
                                              .batch_size = 4,
                                              .num_threads = 2,
                                              .epochs = kEndlessEpochs},
                                             stream));
  ASSERT_OK(workers.Start());
  absl::Status status;
  YieldUntil([&] {
    const bool is_stuck = entered.count() > 0;
    status = source->queue().Dequeue(absl::ZeroDuration()).status();
    return is_stuck && !status.ok();
  });
  EXPECT_TRUE(IsTimeout(status));
  EXPECT_TRUE(FailsWith(status, {"in reading ahead (\"shard"}));
  EXPECT_OK(workers.Stop());
  // The last thread always makes calls.
  EXPECT_EQ(entered.count(), 1);
}

}  // namespace
}  // namespace stoker::test
