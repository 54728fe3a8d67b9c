// What each operation computes, alike between threads and between processes.

#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "stoker/random.h"
#include "tests/collectives/ranks.h"

namespace stoker::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class OperationsTest : public ::testing::TestWithParam<GroupKind> {
 protected:
  static int size() { return GetParam().size; }
  static int RankSum() { return size() * (size() + 1) / 2; }
};

INSTANTIATE_TEST_SUITE_P(, OperationsTest,
                         ::testing::Values(GroupKind{RankKind::kThreads, 1},
                                           GroupKind{RankKind::kThreads, 2},
                                           GroupKind{RankKind::kThreads, 5},
                                           GroupKind{RankKind::kProcesses, 2},
                                           GroupKind{RankKind::kProcesses, 3}),
                         ::testing::PrintToStringParamName());

// Small whole numbers, which every type holds exactly, and their sums too.
template <typename T>
void CheckAllOpsOn(Communicator& world) {
  SCOPED_TRACE(DataTypeName(DataTypeOf<T>()));
  const int size = world.size();
  const auto value = [&](int rank, int i) {
    return (i * 7 + rank * 3) % 11 - (std::is_unsigned_v<T> ? 0 : 5);
  };
  const auto as_float = [](T number) { return static_cast<float>(number); };
  for (const ReduceOp op :
       {ReduceOp::kSum, ReduceOp::kAverage, ReduceOp::kMin, ReduceOp::kMax}) {
    std::vector<T> own(1100);
    for (int i = 0; i < 1100; ++i) {
      own[i] = static_cast<T>(static_cast<float>(value(world.rank(), i)));
    }
    const Tensor tensor = Tensor::FromValues({11, 100}, own);
    ASSERT_OK(world.Allreduce("values", tensor, op));
    for (int i = 0; i < 1100; ++i) {
      std::vector<int> all(size);
      for (int rank = 0; rank < size; ++rank) all[rank] = value(rank, i);
      std::sort(all.begin(), all.end());
      const double sum = std::accumulate(all.begin(), all.end(), 0);
      const double expected[] = {sum, sum / size, 1.0 * all[0],
                                 1.0 * all.back()};
      ASSERT_EQ(as_float(tensor.Span<T>()[i]),
                as_float(static_cast<T>(expected[static_cast<int>(op)])))
          << "op " << static_cast<int>(op) << " at " << i;
    }
  }
}

template <typename... Types>
void CheckAllOps(Communicator& world) {
  (CheckAllOpsOn<Types>(world), ...);
}

TEST_P(OperationsTest, AllreducesEveryTypeWithEveryOp) {
  RunRanks(GetParam(), [](Communicator& world) {
    EXPECT_EQ(world.size(), size());
    EXPECT_EQ(world.local_size(), size());
    EXPECT_EQ(world.local_rank(), world.rank());
    CheckAllOps<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t,
                uint64_t, Float16, Bfloat16, float, double>(world);
  });
}

TEST_P(OperationsTest, HandlesTheEdgesOfNumbers) {
  RunRanks(GetParam(), [](Communicator& world) {
    constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
    const std::vector<Tensor> large = {
        Tensor::FromValues<int64_t>({2}, {kMost, -kMost - 1}),
        Tensor::FromValues<uint8_t>({}, {255}),
        Tensor::FromValues<Float16>({1}, {Float16(60000)}),
        Tensor::Zeros(DataType::kFloat32, {3, 0})};
    ASSERT_OK(world.GroupedAllreduce("large", large, ReduceOp::kAverage));
    EXPECT_THAT(ValuesOf<int64_t>(large[0]), ElementsAre(kMost, -kMost - 1));
    EXPECT_THAT(ValuesOf<uint8_t>(large[1]), ElementsAre(255));
    EXPECT_EQ(static_cast<float>(large[2].Span<Float16>()[0]), 60000);

    ASSERT_OK(world.Allreduce("wraps", large[1]));
    EXPECT_THAT(ValuesOf<uint8_t>(large[1]), ElementsAre(256 - size()));
    ASSERT_OK(world.GroupedAllreduce("nothing", {}));

    for (const ReduceOp op : {ReduceOp::kMin, ReduceOp::kMax}) {
      Tensor tensor = Filled({size()}, 1);
      tensor.MutableSpan<float>()[world.rank()] = std::nanf("");
      ASSERT_OK(world.Allreduce("nan", tensor, op));
      EXPECT_THAT(ValuesOf<float>(tensor), Each(::testing::IsNan()));
    }
  });
}

// The values differ so much in magnitude that the order of additions shows.
std::vector<float> UnevenValues(uint64_t key, size_t count) {
  Rng rng(key);
  std::vector<float> values(count);
  for (float& value : values) {
    const uint64_t bits = rng();
    value = std::ldexp(static_cast<float>(static_cast<int32_t>(bits)),
                       -static_cast<int>(bits >> 60));
  }
  return values;
}

bool HasBitsOfSumInRankOrder(const Tensor& tensor, uint64_t key, int size) {
  std::vector<float> sum = UnevenValues(CombineKeys({key, 0}), tensor.dim(0));
  for (uint64_t rank = 1; rank < static_cast<uint64_t>(size); ++rank) {
    const auto more = UnevenValues(CombineKeys({key, rank}), sum.size());
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i];
  }
  return sum.empty() ||
         std::memcmp(sum.data(), tensor.data(), tensor.num_bytes()) == 0;
}

Tensor UnevenTensor(uint64_t key, int rank, int64_t count) {
  return Tensor::FromValues(
      {count},
      UnevenValues(CombineKeys({key, static_cast<uint64_t>(rank)}), count));
}

// Each rank has its own order and its own pauses, so what is fused varies.
TEST_P(OperationsTest, AnyOrderAndTimingGivesTheBitsOfASumInRankOrder) {
  RunRanks(GetParam(), [](Communicator& world) {
    constexpr int kTensors = 24;
    for (uint64_t seed = 0; seed < 6; ++seed) {
      Rng shared(seed);
      Rng own(CombineKeys({seed, static_cast<uint64_t>(world.rank())}));
      std::vector<Tensor> tensors;
      std::vector<int> order;
      for (int i = 0; i < kTensors; ++i) {
        const int64_t count = shared.Below(i % 8 == 0 ? 40000 : 300);
        tensors.push_back(UnevenTensor(seed * 100 + i, world.rank(), count));
        order.insert(order.begin() + own.Below(i + 1), i);
      }
      std::vector<PendingCollective> pending;
      for (const int i : order) {
        pending.push_back(world.AllreduceAsync(absl::StrCat(i), tensors[i]));
        if (own.Below(4) == 0) {
          pending.back().Wait(absl::Microseconds(own.Below(300))).IgnoreError();
        }
      }
      for (PendingCollective& one : pending) ASSERT_OK(one.Wait());
      for (int i = 0; i < kTensors; ++i) {
        EXPECT_TRUE(HasBitsOfSumInRankOrder(tensors[i], seed * 100 + i, size()))
            << "seed " << seed << ", tensor " << i;
      }
    }
  });
}

TEST_P(OperationsTest, LargeTensorsGiveTheSameBitsAloneAndInAGroup) {
  RunRanks(GetParam(), [](Communicator& world) {
    // On three processes, the second count leaves one value for the last round.
    for (const int64_t count : {800001, (3 << 18) + 1}) {
      const Tensor alone = UnevenTensor(1, world.rank(), count);
      ASSERT_OK(world.Allreduce("alone", alone));
      EXPECT_TRUE(HasBitsOfSumInRankOrder(alone, 1, size())) << count;
    }

    const std::vector<Tensor> group = {UnevenTensor(0, world.rank(), 7),
                                       UnevenTensor(1, world.rank(), 300000),
                                       UnevenTensor(2, world.rank(), 50001)};
    ASSERT_OK(world.GroupedAllreduce("group", group));
    for (int i = 0; i < 3; ++i) {
      EXPECT_TRUE(HasBitsOfSumInRankOrder(group[i], i, size())) << i;
    }
  });
}

TEST_P(OperationsTest, TheCallersFloatingPointModeChangesNoBit) {
  RunRanks(GetParam(), [](Communicator& world) {
    for (int step = 0; step < 10; ++step) {
      const Tensor tensor = UnevenTensor(step, world.rank(), 1000);
      std::fesetround(FE_UPWARD);
      const absl::Status status = world.Allreduce("w", tensor);
      const int mode = std::fegetround();
      std::fesetround(FE_TONEAREST);
      ASSERT_OK(status);
      EXPECT_EQ(mode, FE_UPWARD);
      EXPECT_TRUE(HasBitsOfSumInRankOrder(tensor, step, size()));
    }
  });
}

TEST_P(OperationsTest, BroadcastsFromEachRoot) {
  RunRanks(GetParam(), [](Communicator& world) {
    for (int root = 0; root < size(); ++root) {
      Tensor tensor = Filled({3, 1000}, world.rank());
      if (root == world.rank()) tensor.MakeReadOnly();
      ASSERT_OK(world.Broadcast("weights", tensor, root));
      EXPECT_THAT(ValuesOf<float>(tensor), Each(root));
    }
    const Tensor flag = Tensor::FromValues<bool>({}, {world.rank() == 0});
    ASSERT_OK(world.BroadcastAsync("flag", flag).Wait());
    EXPECT_TRUE(flag.Span<bool>()[0]);
  });
}

TEST_P(OperationsTest, GathersDifferentNumbersOfRows) {
  RunRanks(GetParam(), [](Communicator& world) {
    for (int shift = 0; shift < 3; ++shift) {
      const auto rows = [&](int rank) { return (rank + shift) % 3; };
      std::vector<float> expected;
      for (int rank = 0; rank < size(); ++rank) {
        expected.insert(expected.end(), 2 * rows(rank), rank);
      }
      const Tensor all = Ok(world.Allgather(
          "rows", Filled({rows(world.rank()), 2}, world.rank())));
      EXPECT_THAT(all.shape(), ElementsAre(expected.size() / 2, 2));
      EXPECT_EQ(ValuesOf<float>(all), expected);
    }
    EXPECT_EQ(world.stats().cache_hits, 2);

    PendingCollective scalars = world.AllgatherAsync(
        "scalars", Tensor::FromValues<int32_t>({}, {world.rank()}));
    ASSERT_OK(scalars.Wait());
    std::vector<int32_t> ranks(size());
    std::iota(ranks.begin(), ranks.end(), 0);
    EXPECT_EQ(ValuesOf<int32_t>(scalars.result()), ranks);
  });
}

TEST_P(OperationsTest, BarrierWaitsForTheLastRank) {
  RunRanks(GetParam(), [](Communicator& world) {
    if (world.rank() == size() - 1) {
      ASSERT_OK(world.Barrier("checked"));
      ASSERT_OK(world.Barrier());
      return;
    }
    PendingCollective barrier = world.BarrierAsync();
    const absl::Status early = barrier.Wait(absl::Milliseconds(20));
    EXPECT_TRUE(IsTimeout(early)) << early;
    EXPECT_FALSE(barrier.done());
    ASSERT_OK(world.Barrier("checked"));
    EXPECT_OK(barrier.Wait());
  });
}

// Rank r has r + 1 batches.
TEST_P(OperationsTest, RanksThatRunOutJoinAndTheOthersFinish) {
  RunRanks(GetParam(), [](Communicator& world) {
    const int last = size() - 1;
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (int step = 0; step <= world.rank(); ++step) {
        const float own = world.rank() + 1;
        const std::vector<Tensor> sums = {Filled({40000}, own),
                                          Filled({3}, own)};
        ASSERT_OK(world.GroupedAllreduce("sums", sums));
        const int sum = RankSum() - step * (step + 1) / 2;
        EXPECT_EQ(ValuesOf<float>(sums[0]), std::vector<float>(40000, sum));
        EXPECT_THAT(ValuesOf<float>(sums[1]), Each(sum));

        const Tensor mean = Filled({2}, own);
        ASSERT_OK(world.Allreduce("mean", mean, ReduceOp::kAverage));
        EXPECT_THAT(ValuesOf<float>(mean), Each((step + 1 + size()) / 2.0));
        const Tensor least = Filled({2}, own);
        ASSERT_OK(world.Allreduce("least", least, ReduceOp::kMin));
        EXPECT_THAT(ValuesOf<float>(least), Each(step + 1));

        const Tensor all = Ok(world.Allgather("all", Filled({1}, own)));
        EXPECT_EQ(all.dim(0), size() - step);
        EXPECT_EQ(all.Span<float>()[0], step + 1);
        const Tensor news = Filled({2}, own);
        ASSERT_OK(world.Broadcast("news", news, last));
        EXPECT_THAT(ValuesOf<float>(news), Each(size()));
        if (step > 0) {
          EXPECT_TRUE(FailsWith(world.Broadcast("gone", news, 0),
                                {"rank 0, has joined"}));
        }
        ASSERT_OK(world.Barrier());
      }
      EXPECT_EQ(Ok(world.Join()), last);
    }
  });
}

TEST_P(OperationsTest, ASteadyStepTakesOneCycleAndNoNewAgreement) {
  CommunicatorOptions options;
  options.context = FakeWorld().context;  // So that no idle rank answers early.
  const auto body = [](Communicator& world) {
    for (int step = 0; step < 50; ++step) {
      const Tensor tensor = Filled({4}, world.rank() + 1);
      ASSERT_OK(world.Allreduce("gradient", tensor));
      ASSERT_THAT(ValuesOf<float>(tensor), Each(RankSum()));
    }
    const Communicator::Stats stats = world.stats();
    EXPECT_EQ(stats.operations, 50);
    EXPECT_EQ(stats.cache_hits, 49);
    // There is one more cycle if another rank has already left.
    EXPECT_THAT(stats.cycles, ::testing::AnyOf(50, 51));
  };
  RunRanks(GetParam(), body, options);
}

TEST_P(OperationsTest, SeveralThreadsShareOneRank) {
  RunRanks(GetParam(), [](Communicator& world) {
    std::vector<std::jthread> users;
    for (int user = 1; user <= 3; ++user) {
      users.emplace_back([&world, user] {
        for (int step = 0; step < 30; ++step) {
          const Tensor tensor = Filled({50}, (world.rank() + 1) * user * step);
          const std::string name = absl::StrCat("user ", user);
          ASSERT_OK(step % 2 == 0 ? world.Allreduce(name, tensor)
                                  : world.AllreduceAsync(name, tensor).Wait());
          ASSERT_THAT(ValuesOf<float>(tensor), Each(RankSum() * user * step));
        }
      });
    }
  });
}

}  // namespace
}  // namespace stoker::test
