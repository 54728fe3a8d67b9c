// Mistakes and aborts, alike between threads and between processes.

#include <future>

#include "collectives/transport/end_cause.h"
#include "tests/collectives/ranks.h"

namespace stoker::test {
namespace {

using internal::EndCause;
using internal::EndCauseOf;
using internal::WithEndCause;

class CollectiveErrorsTest : public ::testing::TestWithParam<GroupKind> {};

INSTANTIATE_TEST_SUITE_P(, CollectiveErrorsTest,
                         ::testing::Values(GroupKind{RankKind::kThreads, 3},
                                           GroupKind{RankKind::kProcesses, 3}),
                         ::testing::PrintToStringParamName());

void ExpectAllreduceWorks(Communicator& world) {
  const Tensor tensor = Filled({2, 3}, world.rank() + 1);
  ASSERT_OK(world.Allreduce("w", tensor));
  EXPECT_THAT(ValuesOf<float>(tensor), ::testing::Each(6));
}

TEST_P(CollectiveErrorsTest, AMismatchFailsOnAllRanksAndTheNextOperationWorks) {
  RunRanks(GetParam(), [](Communicator& world) {
    const bool odd = world.rank() == 1;
    const Tensor usual = Filled({2, 3}, 1);
    const Tensor turned = Filled({3, 2}, 1);
    const Tensor wide = Tensor::Zeros(DataType::kFloat64, {2, 3});
    const auto expect = [&](const absl::Status& status,
                            const std::vector<std::string>& words) {
      EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
      EXPECT_TRUE(FailsWith(status, words));
      EXPECT_THAT(ValuesOf<float>(usual), ::testing::Each(1));
      // This caches "w", so all but the first mismatch meet a cached agreement.
      ExpectAllreduceWorks(world);
    };
    for (int time = 0; time < 2; ++time) {
      expect(world.Allreduce("w", odd ? turned : usual),
             {"\"w\"", "float32 [2, 3] on ranks 0, 2", "[3, 2] on rank 1"});
    }
    expect(world.Allreduce("w", odd ? wide : usual),
           {"float32 [2, 3] on ranks 0, 2", "float64 [2, 3] on rank 1"});
    expect(world.Allreduce("w", usual, odd ? ReduceOp::kMax : ReduceOp::kSum),
           {"(sum)", "(max)"});
    expect(odd ? world.Broadcast("w", usual) : world.Allreduce("w", usual),
           {"allreduce (sum)", "broadcast (root 0)"});
    expect(world.Broadcast("w", usual, odd ? 1 : 0), {"(root 0)", "(root 1)"});
    expect(world.Allgather("w", odd ? turned : usual).status(),
           {"[2, 3]", "[3, 2]"});
    const std::vector<Tensor> group = {wide, odd ? turned : usual};
    expect(world.GroupedAllreduce("w", group),
           {"[2, 3] at index 1", "[3, 2] at index 1 on rank 1"});
    expect(world.GroupedAllreduce("w", std::span(group).first(odd ? 0 : 2)),
           {"2 tensors", "0 tensors on rank 1"});
  });
}

TEST_P(CollectiveErrorsTest, OneRanksBadArgumentIsToldToAll) {
  RunRanks(GetParam(), [](Communicator& world) {
    const bool odd = world.rank() == 2;
    const Tensor usual = Filled({2}, 1);
    Tensor fixed = Filled({2}, 1);
    fixed.MakeReadOnly();
    float unused[2] = {};
    const Tensor remote = Ok(Tensor::FromBuffer(
        DataType::kFloat32, {2},
        Buffer::Wrap(unused, sizeof(unused), {DeviceType::kCuda, 0})));
    const std::vector<std::pair<Tensor, std::string>> cases = {
        {fixed, "read-only"},
        {Tensor::FromStrings({"a", "b"}), "dense numbers"},
        {Tensor::Zeros(DataType::kBool, {2}), "dense numbers"},
        {remote, "cuda:0"}};
    for (const auto& [tensor, word] : cases) {
      EXPECT_TRUE(FailsWith(world.Allreduce("w", odd ? tensor : usual),
                            {"allreduce \"w\" on rank 2", word}));
    }
    EXPECT_TRUE(FailsWith(world.Broadcast("w", usual, odd ? 3 : 0),
                          {"on rank 2", "the root is 3"}));
    EXPECT_TRUE(FailsWith(world.Broadcast("w", usual, -1), {"the root is -1"}));
    EXPECT_TRUE(FailsWith(world.Allreduce("", usual), {"needs a name"}));
    ExpectAllreduceWorks(world);
  });
}

TEST_P(CollectiveErrorsTest, AStallNamesBothTensorsAndTheRanks) {
  const auto log = std::make_shared<CapturedLog>();
  const CommunicatorOptions options = {
      .context = Context::Create({.log_sink = log}),
      .stall_warning = absl::Milliseconds(100)};
  const auto body = [&](Communicator& world) {
    const bool out_of_data = world.rank() == 1;
    PendingCollective own =
        world.AllreduceAsync(out_of_data ? "metric" : "grad", Filled({2}, 1));
    const ::testing::Matcher<std::string> is_report = ::testing::AllOf(
        ::testing::StartsWith(
            absl::StrCat("rank ", world.rank(), " has waited")),
        ::testing::HasSubstr("allreduce \"grad\" is ready on ranks 0, 2 and "
                             "waits for rank 1"),
        ::testing::HasSubstr("allreduce \"metric\" is ready on rank 1 and "
                             "waits for ranks 0, 2"));
    for (size_t line = 0; !is_report.Matches(log->AwaitLine(line));) ++line;

    // A warning ends nothing.
    ASSERT_OK(world.Barrier());
    EXPECT_OK(world.Allreduce(out_of_data ? "grad" : "metric", Filled({2}, 1)));
    EXPECT_OK(own.Wait());
  };
  RunRanks(GetParam(), body, options);
}

TEST_P(CollectiveErrorsTest, TheTimeoutEndsAllRanksWithTheReport) {
  const FakeWorld fake;
  const auto body = [&](Communicator& world) {
    PendingCollective own = world.AllreduceAsync(
        world.rank() == 1 ? "metric" : "grad", Filled({2}, 1));
    // A rank that has passed the first barrier has heard of both tensors, and
    // the second barrier shows that all ranks have passed the first.
    world.Barrier().IgnoreError();
    world.Barrier().IgnoreError();
    if (world.rank() == 0) fake.clock->Advance(absl::Minutes(30));
    const absl::Status status = own.Wait();
    EXPECT_TRUE(absl::IsDeadlineExceeded(status)) << status;
    EXPECT_FALSE(IsTimeout(status));
    EXPECT_EQ(EndCauseOf(status), EndCause::Unattributed());
    EXPECT_TRUE(FailsWith(status, {"\"grad\" is ready on ranks 0, 2",
                                   "\"metric\" is ready on rank 1"}));
    EXPECT_EQ(world.Barrier(), status);
  };
  RunRanks(GetParam(), body, {.context = fake.context});
}

TEST_P(CollectiveErrorsTest, AbortTellsEveryRankWhy) {
  RunRanks(GetParam(), [](Communicator& world) {
    const absl::Status expected =
        WithEndCause(absl::DataLossError("rank 1 aborted: shard 7 is damaged"),
                     EndCause::FailureOf(1));
    if (world.rank() == 1) {
      world.Abort(absl::DataLossError("shard 7 is damaged"));
    } else if (world.rank() == 0) {
      EXPECT_EQ(world.Allreduce("w", Filled({2}, 1)), expected);
    } else {
      EXPECT_EQ(world.Join().status(), expected);
    }
    world.Abort(absl::InternalError("too late to count"));
    EXPECT_EQ(world.status(), expected);
    EXPECT_EQ(world.Barrier(), expected);
  });
}

// The tensors are freed as soon as the call returns, so a sanitizer would see
// any rank that still used them.
TEST_P(CollectiveErrorsTest, AnotherThreadCancelsTransfersUnderWay) {
  RunRanks(GetParam(), [](Communicator& world) {
    std::promise<void> running;
    std::jthread canceller([&] {
      running.get_future().wait();
      if (world.rank() == 2) world.Abort(absl::CancelledError("Ctrl-C"));
    });
    const auto step = [&] {
      std::vector<float> values(200000);
      return world.Allreduce("w", Ok(Tensor::Wrap<float>(values, {200000})));
    };
    absl::Status status = step();
    running.set_value();
    while (status.ok()) status = step();
    EXPECT_EQ(status,
              WithEndCause(absl::CancelledError("rank 2 aborted: Ctrl-C"),
                           EndCause::FailureOf(2)));
  });
}

TEST_P(CollectiveErrorsTest, ARankThatLeavesIsNamed) {
  RunRanks(GetParam(), [](Communicator& world) {
    ExpectAllreduceWorks(world);
    if (world.rank() == 1) return;
    EXPECT_TRUE(FailsWith(world.Barrier(), {"rank 1 has left"}));
    EXPECT_EQ(EndCauseOf(world.status()), EndCause::LeaveOf(1));
  });
}

// The reason has the code, the text and the payload of a real leave.
TEST_P(CollectiveErrorsTest, AnAbortWithAnotherGroupsReasonIsStillAnAbort) {
  RunRanks(GetParam(), [](Communicator& world) {
    if (world.rank() == 1) {
      auto other_group = Ok(Communicator::ForThreads(2));
      other_group[0].reset();
      world.Abort(other_group[1]->Barrier());
    }
    const absl::Status status = world.Barrier();
    EXPECT_TRUE(FailsWith(status, {"rank 1 aborted: rank 0 has left"}));
    EXPECT_EQ(EndCauseOf(status), EndCause::FailureOf(1));
  });
}

}  // namespace
}  // namespace stoker::test
