// What a rank does at the end of its group follows from the EndCause alone,
// whatever the reason's code and message are.

#include <array>
#include <atomic>

#include "collectives/engine/engine.h"
#include "collectives/threads/thread_group.h"
#include "tests/collectives/ranks.h"

namespace stoker::test {
namespace {

using internal::CollectiveEngine;
using internal::EndCause;

// Three ranks that count their second-hand failures, which a launcher would
// pass over when it looks for the rank to blame.
class BlameTest : public ::testing::TestWithParam<absl::Status> {
 protected:
  static constexpr int kSize = 3;

  BlameTest() {
    auto settings = Ok(internal::CollectiveSettings::Resolve(
        {.context = Context::Create({.log_sink = log_})}));
    auto channels = internal::MakeThreadChannels(kSize);
    auto transports = internal::MakeThreadTransports(kSize);
    const auto board =
        std::make_shared<internal::NegotiationBoard>(0, kSize, kSize, settings);
    for (int rank = 0; rank < kSize; ++rank) {
      settings.on_second_hand_failure = [this, rank] { ++notes_[rank]; };
      ranks_.push_back(Ok(CollectiveEngine::Start(
          {rank, kSize, rank, kSize}, settings, board,
          std::move(channels[rank]), std::move(transports[rank]))));
    }
  }

  // Fails an operation on each rank, and returns each rank's count.
  std::vector<int> FailAndClose() {
    for (const auto& rank : ranks_) EXPECT_FALSE(rank->Barrier().ok());
    ranks_.clear();
    return {notes_.begin(), notes_.end()};
  }

  const std::shared_ptr<CapturedLog> log_ = std::make_shared<CapturedLog>();
  std::array<std::atomic<int>, kSize> notes_ = {};
  std::vector<std::unique_ptr<Communicator>> ranks_;
};

INSTANTIATE_TEST_SUITE_P(
    , BlameTest,
    ::testing::Values(
        absl::UnavailableError("lost rank 2: its connection closed"),
        absl::InternalError("rank 0 aborted: no reason given"),
        absl::AbortedError("rank 0 has left: it closed its communicator")),
    [](const auto& reason) {
      return absl::StatusCodeToString(reason.param.code());
    });

TEST_P(BlameTest, AnAbortBlamesItsCallerAndLogsNothing) {
  ranks_[1]->Abort(GetParam());
  EXPECT_THAT(FailAndClose(), ::testing::ElementsAre(1, 0, 1));
  EXPECT_THAT(log_->lines(), ::testing::IsEmpty());
}

TEST_P(BlameTest, AnUnattributedErrorBlamesNoRankAndLogsNothing) {
  CollectiveEngine::Of(*ranks_[1]).End(GetParam(), EndCause::Unattributed());
  EXPECT_THAT(FailAndClose(), ::testing::ElementsAre(1, 1, 1));
  EXPECT_THAT(log_->lines(), ::testing::IsEmpty());
}

TEST_P(BlameTest, ALossBlamesTheLostRankAndIsLoggedByRanksThatDoNotWait) {
  CollectiveEngine::Of(*ranks_[0]).End(GetParam(), EndCause::LossOf(2));
  EXPECT_THAT(FailAndClose(), ::testing::ElementsAre(1, 1, 0));
  EXPECT_EQ(log_->lines().size(), kSize);
}

}  // namespace
}  // namespace stoker::test
