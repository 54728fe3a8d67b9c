// Handles, fusion, the cache, the stall watch and the costs of a step, with
// ranks that one thread drives through asynchronous calls.

#include <pthread.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <future>
#include <new>

#include "collectives/engine/negotiator.h"
#include "stoker/random.h"
#include "tests/collectives/ranks.h"

namespace {
std::atomic<int64_t> heap_allocations{0};
// The allocation on an engine's own thread that brings this to 0 fails.
std::atomic<int64_t> engine_allocations_left{0};

bool EngineAllocationFails() {
  std::array<char, 16> thread = {};
  return engine_allocations_left > 0 &&
         pthread_getname_np(pthread_self(), thread.data(), thread.size()) ==
             0 &&
         std::string_view(thread.data()).starts_with("collectives ") &&
         --engine_allocations_left == 0;
}
}  // namespace

void* operator new(size_t bytes) {
  heap_allocations.fetch_add(1, std::memory_order_relaxed);
  if (EngineAllocationFails()) throw std::bad_alloc();
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace stoker::test {
namespace {

TEST(EngineTest, ANameIsTakenUntilItsOperationIsDone) {
  const auto ranks = Ok(Communicator::ForThreads(2));
  const Tensor tensor = Filled({1}, 1);
  PendingCollective first = ranks[0]->AllreduceAsync("w", tensor);
  EXPECT_TRUE(FailsWith(ranks[0]->Barrier("w"), {"\"w\"", "still under way"}));
  ASSERT_OK(ranks[1]->Allreduce("w", Filled({1}, 2)));
  ASSERT_OK(first.Wait());
  EXPECT_EQ(tensor.Span<float>()[0], 3);
}

TEST(EngineTest, ADroppedHandlesOperationRunsAndLetsGoOfItsTensor) {
  const auto ranks = Ok(Communicator::ForThreads(2));
  std::vector<float> values = {1};
  std::promise<void> released;
  static_cast<void>(ranks[0]->AllreduceAsync(
      "w",
      Ok(Tensor::Wrap<float>(values, {1}, [&] { released.set_value(); }))));
  ASSERT_OK(ranks[1]->Allreduce("w", Filled({1}, 2)));
  released.get_future().wait();
  EXPECT_EQ(values[0], 3);
}

TEST(EngineTest, AHandleOutlivesItsCommunicator) {
  auto ranks = Ok(Communicator::ForThreads(2));
  PendingCollective pending = ranks[1]->BarrierAsync();
  ranks[1].reset();
  ranks.clear();
  EXPECT_TRUE(FailsWith(pending.Wait(), {"rank 1 has left"}));
  pending = {};
  EXPECT_OK(pending.Wait());
}

// The transfers that a hundred tensors of 400 bytes take, if they are ready at
// once.
int64_t TransfersWithThreshold(size_t threshold) {
  const FakeWorld fake;
  const auto ranks = Ok(Communicator::ForThreads(
      3, {.context = fake.context, .fusion_threshold = threshold}));
  // No cycle can end until rank 2 joins, since the clock stands still.
  std::vector<PendingCollective> pending;
  std::vector<Tensor> tensors;
  const auto submit_all = [&](Communicator& world) {
    for (int i = 0; i < 100; ++i) {
      tensors.push_back(Filled({100}, i));
      pending.push_back(world.AllreduceAsync(absl::StrCat(i), tensors.back()));
    }
  };
  submit_all(*ranks[0]);
  submit_all(*ranks[1]);
  std::jthread joiner([&] { EXPECT_OK(ranks[2]->Join()); });
  for (PendingCollective& one : pending) EXPECT_OK(one.Wait());
  for (size_t i = 0; i < tensors.size(); ++i) {
    EXPECT_THAT(ValuesOf<float>(tensors[i]), ::testing::Each(i % 100 * 2));
  }
  std::jthread other([&] { EXPECT_OK(ranks[1]->Join()); });
  EXPECT_OK(ranks[0]->Join());
  return ranks[0]->stats().transfers;
}

// There may be two cycles, as the first message can go out early.
TEST(EngineTest, FusesUpToTheThreshold) {
  EXPECT_LE(TransfersWithThreshold(1 << 20), 2);
  EXPECT_THAT(TransfersWithThreshold(4000), ::testing::AnyOf(10, 11));
  EXPECT_EQ(TransfersWithThreshold(0), 100);
}

TEST(EngineTest, StaysRightWhenNamesOverflowTheCache) {
  constexpr int kNames = internal::Negotiator::kCacheCapacity + 500;
  RunRanks({RankKind::kThreads, 2}, [](Communicator& world) {
    for (int pass = 0; pass < 2; ++pass) {
      std::vector<Tensor> tensors;
      std::vector<PendingCollective> pending;
      for (int i = 0; i < kNames; ++i) {
        const int id = world.rank() == pass ? i : kNames - 1 - i;
        tensors.push_back(Filled({1 + id % 3}, id));
        pending.push_back(world.AllreduceAsync(absl::StrCat(id), tensors[i]));
      }
      for (int i = 0; i < kNames; ++i) {
        const int id = world.rank() == pass ? i : kNames - 1 - i;
        ASSERT_OK(pending[i].Wait());
        ASSERT_EQ(tensors[i].Span<float>()[0], 2 * id);
      }
    }
  });
}

TEST(EngineTest, AStallIsReportedEachTimeItsAgeDoubles) {
  const FakeWorld fake;
  const auto ranks = Ok(Communicator::ForThreads(2, {.context = fake.context}));
  PendingCollective pending = ranks[0]->AllreduceAsync("a\"b", Filled({1}, 1));
  fake.clock->AwaitSleepers(2);  // For the stall, and for the idle answer.
  fake.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(
      fake.log->AwaitLine(0),
      ::testing::StartsWith(
          "rank 0 has waited 10.0 s for allreduce \"a\\\"b\"\n  allreduce "
          "\"a\\\"b\" is ready on rank 0 and waits for rank 1"));
  fake.clock->Advance(absl::Seconds(10));
  EXPECT_THAT(fake.log->AwaitLine(1), ::testing::HasSubstr("20.0 s"));
  fake.clock->Advance(absl::Seconds(19));
  fake.clock->AwaitSleepers(1);
  fake.clock->Advance(absl::Seconds(1));
  EXPECT_THAT(fake.log->AwaitLine(2), ::testing::HasSubstr("40.0 s"));
}

TEST(EngineTest, AJoinIsNoStallWhileTheOthersWork) {
  const FakeWorld fake;
  const auto ranks = Ok(Communicator::ForThreads(
      2, {.context = fake.context, .timeout = absl::Minutes(1)}));
  std::jthread joiner([&] { EXPECT_EQ(Ok(ranks[1]->Join()), 0); });
  for (int step = 0; step < 10; ++step) {
    // The second barrier shows that the joined rank has taken in the first.
    ASSERT_OK(ranks[0]->Barrier());
    ASSERT_OK(ranks[0]->Barrier());
    fake.clock->Advance(absl::Seconds(25));
  }
  EXPECT_TRUE(FailsWith(ranks[1]->Barrier(), {"while it waits in a join"}));
  EXPECT_OK(ranks[0]->Join());
}

TEST(EngineTest, ASteadyStepAllocatesNothing) {
  const auto ranks = Ok(Communicator::ForThreads(2));
  const std::string name(100, 'n');
  const std::vector<Tensor> left = {Filled({9}, 0), Filled({70}, 0)};
  const std::vector<Tensor> right = {Filled({9}, 0), Filled({70}, 0)};
  const auto steps = [&] {
    for (int step = 0; step < 200; ++step) {
      PendingCollective pending = ranks[0]->GroupedAllreduceAsync(name, left);
      ASSERT_OK(ranks[1]->GroupedAllreduce(name, right));
      ASSERT_OK(pending.Wait());
    }
  };
  steps();
  const int64_t before = heap_allocations;
  ASSERT_GT(before, 0);
  steps();
  EXPECT_EQ(heap_allocations - before, 0);
}

// Counts the allocations for operations whose agreement is not cached.
int64_t AllocationsPerRank(int size) {
  const auto ranks = Ok(Communicator::ForThreads(size));
  const int64_t before = heap_allocations;
  for (const char* name : {"a", "b", "c"}) {
    std::vector<Tensor> tensors;
    std::vector<PendingCollective> pending;
    for (const auto& rank : ranks) {
      tensors.push_back(Filled({40}, 1));
      pending.push_back(rank->AllreduceAsync(name, tensors.back()));
    }
    for (PendingCollective& one : pending) EXPECT_OK(one.Wait());
    EXPECT_THAT(ValuesOf<float>(tensors.back()), ::testing::Each(size));
  }
  return (heap_allocations - before) / size;
}

TEST(EngineTest, TheWorkOfARankDoesNotGrowWithTheNumberOfThreads) {
  EXPECT_LE(AllocationsPerRank(120), AllocationsPerRank(12) * 3 / 2);
}

TEST(EngineTest, LackOfMemoryOnItsThreadIsAnErrorOnEveryRank) {
  int64_t errors = 0;
  for (int64_t allocation = 1;; ++allocation) {
    const auto ranks = Ok(Communicator::ForThreads(
        2, {.context = Context::Create(
                {.log_sink = std::make_shared<CapturedLog>()})}));
    engine_allocations_left = allocation;
    PendingCollective sums[] = {ranks[0]->AllreduceAsync("w", Filled({3}, 1)),
                                ranks[1]->AllreduceAsync("w", Filled({3}, 2))};
    for (PendingCollective& sum : sums) {
      // With a timeout, a caller leaves the work to the engine's thread.
      const absl::Status status = sum.Wait(absl::Minutes(1));
      if (status.ok()) continue;
      ++errors;
      EXPECT_TRUE(FailsWith(status, {"rank ", "out of memory"})) << allocation;
    }
    // The loop ends once the operation needs fewer allocations than this.
    if (engine_allocations_left.exchange(0) > 0) break;
  }
  EXPECT_GT(errors, 10);
}

// How often the engines' threads have gone to sleep.
int64_t EngineSleeps() {
  int64_t sleeps = 0;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/self/task")) {
    if (!FileContents(task.path() / "comm").starts_with("collectives "))
      continue;
    std::ifstream status(task.path() / "status");
    for (std::string word; status >> word;) {
      int64_t count = 0;
      if (word == "voluntary_ctxt_switches:" && status >> count)
        sleeps += count;
    }
  }
  return sleeps;
}

TEST(EngineTest, IdleRanksSleep) {
  const auto ranks = Ok(Communicator::ForThreads(2));
  PendingCollective first = ranks[0]->BarrierAsync();
  ASSERT_OK(ranks[1]->BarrierAsync().Wait(absl::Minutes(1)));
  const int64_t before = EngineSleeps();
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LE(EngineSleeps() - before, 8);
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 10);
}

TEST(NegotiatorTest, SurvivesDamagedMessages) {
  const auto context = Context::Create();
  const std::vector<Tensor> tensors = {Filled({2, 3}, 0), Filled({4}, 0)};
  internal::CollectiveOperation operation;
  operation.name = "w";
  internal::EncodeRequest({internal::CollectiveKind::kAllreduce, "w", tensors},
                          "", operation.request);
  int refused = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    internal::Negotiator negotiator(0, 2, 100, context->timeline());
    std::string message;
    negotiator.Compose(std::vector{&operation}, false, message);
    ASSERT_OK(negotiator.Hear(0, message));
    Rng rng(seed);
    message[rng.Below(message.size())] = static_cast<char>(rng());
    if (rng.Below(4) == 0) message.resize(rng.Below(message.size()));
    if (const absl::Status status = negotiator.Hear(1, message); !status.ok()) {
      EXPECT_TRUE(FailsWith(status, {"a message from rank 1"}));
      ++refused;
      continue;
    }
    for (const internal::Negotiation* ready : negotiator.Conclude().ready) {
      EXPECT_EQ(ready->verdict.ok(),
                ready->offers[1].request->encoded == operation.request);
    }
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace stoker::test
