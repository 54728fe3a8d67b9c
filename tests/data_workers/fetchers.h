// Small fetchers, and ways to hold and observe them.

#ifndef STOKER_TESTS_DATA_WORKERS_FETCHERS_H_
#define STOKER_TESTS_DATA_WORKERS_FETCHERS_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#include "stoker/data_workers.h"
#include "tests/test_support.h"

namespace stoker::test {

using Ids = std::vector<int64_t>;

inline Ids Range(int64_t begin, int64_t end) {
  Ids ids(end - begin);
  std::iota(ids.begin(), ids.end(), begin);
  return ids;
}

// Options for a source with the one blob "id".
inline SourceOptions IdOptions(int64_t batch_size, int threads) {
  return {.name = "train",
          .blobs = {"id"},
          .batch_size = batch_size,
          .num_threads = threads};
}

inline absl::Status AddIds(Chunk& out, int64_t first, int64_t count) {
  const std::span<int64_t> ids = out.Add<int64_t>("id", {count});
  std::iota(ids.begin(), ids.end(), first);
  return absl::OkStatus();
}

// `calls` chunks an epoch, of `size` consecutive ids each.
inline FetchFunction Counting(int64_t calls, int64_t size) {
  return [=](FetchContext& ctx, Chunk& out) {
    if (ctx.index() >= calls) return ctx.EndOfData();
    return AddIds(out, ctx.index() * size, size);
  };
}

inline constexpr int64_t kForever = int64_t{1} << 40;

inline Ids IdsOf(const Batch& batch) {
  const std::span<const int64_t> ids = batch["id"].Span<int64_t>();
  return {ids.begin(), ids.end()};
}

struct EpochResult {
  Ids ids;
  Ids sizes;
  absl::Status status;
};

inline EpochResult ReadEpoch(Coordinator* source, int replica = 0) {
  EpochResult result;
  for (absl::StatusOr<Batch>& batch : source->Epoch(replica)) {
    result.status = batch.status();
    if (!batch.ok()) continue;
    for (const int64_t id : IdsOf(*batch)) result.ids.push_back(id);
    result.sizes.push_back(batch->size());
  }
  return result;
}

// A count that threads raise and wait for.
class Tally {
 public:
  void Raise() {
    const std::lock_guard lock(mutex_);
    ++count_;
    raised_.notify_all();
  }
  void Await(int64_t count = 1) {
    std::unique_lock lock(mutex_);
    raised_.wait(lock, [&] { return count_ >= count; });
  }
  int64_t count() {
    const std::lock_guard lock(mutex_);
    return count_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable raised_;
  int64_t count_ = 0;
};

// Waits for a state that raises no event. The test's time limit catches a hang.
template <typename Condition>
void YieldUntil(Condition condition) {
  while (!condition()) std::this_thread::yield();
}

// Returns once every thread of `source` rests, which shows as blocked time that
// grows by the fake clock's step for each of them.
inline void AwaitRest(const Coordinator& source, FakeClock& clock) {
  YieldUntil([&] {
    const absl::Duration before = source.metrics().blocked_time;
    clock.Advance(absl::Nanoseconds(1));
    return source.metrics().blocked_time - before ==
           absl::Nanoseconds(source.num_threads());
  });
}

// A Workspace and its workers, on a fake clock.
class WorkersTest : public ::testing::Test {
 public:
  Coordinator* StartSource(const SourceOptions& options, FetchFunction fetch) {
    Coordinator* source = Ok(workers.AddSource(options, std::move(fetch)));
    EXPECT_OK(workers.Start());
    return source;
  }

  // These come before `workers`, so that they outlive its threads.
  Tally entered;
  Tally released;
  FakeWorld world;
  Workspace ws{world.context};
  DataWorkers workers{ws};
};

inline Ids Sorted(Ids ids) {
  std::sort(ids.begin(), ids.end());
  return ids;
}

}  // namespace stoker::test

#endif  // STOKER_TESTS_DATA_WORKERS_FETCHERS_H_
