#include "collectives/engine/cycle.h"

#include <utility>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// How long a rank with no operation lets a cycle wait. It answers in the end so
// that the others can go on telling each other what they wait for.
constexpr absl::Duration kIdleAnswerDelay = absl::Milliseconds(50);

}  // namespace

NegotiationCycle::NegotiationCycle(int rank,
                                   std::shared_ptr<NegotiationBoard> board,
                                   Clock& clock, OperationTable& operations,
                                   EngineWakeups& wakeups)
    : rank_(rank),
      board_(std::move(board)),
      clock_(clock),
      operations_(operations),
      wakeups_(wakeups) {}

void NegotiationCycle::Receive(int sender, std::string_view message) {
  if (!board_->is_shared()) board_->Post(sender, message);
  Look();
}

void NegotiationCycle::Look() {
  const NegotiationBoard::State state = board_->state();
  if (state.cycle != number_) return;
  if (state.begun && !seen_.begun && !sent_) {
    answer_time_ = After(clock_.Now(), kIdleAnswerDelay);
    wakeups_.WakeThreadBy(answer_time_);
  }
  seen_ = state;
}

void NegotiationCycle::CheckAnswerTime(TimePoint now) {
  if (now < answer_time_) return;
  answer_due_ = true;
  answer_time_ = TimePoint::max();
}

NegotiationCycle::Step NegotiationCycle::NextStep() const {
  if (seen_.failed) return Step::kFail;
  if (seen_.concluded) return Step::kExecute;
  return ShouldSend() ? Step::kSend : Step::kNone;
}

bool NegotiationCycle::ShouldSend() const {
  if (sent_) return false;
  if (!operations_.unsent().empty() || leaving_) return true;
  return seen_.begun &&
         (answer_due_ || operations_.has_pending() || seen_.has_leaver);
}

std::optional<std::string_view> NegotiationCycle::Announce() {
  const bool is_news =
      board_->ComposeAndPost(rank_, operations_.unsent(), leaving_, message_);
  operations_.MarkAllSent();
  answer_time_ = TimePoint::max();
  answer_due_ = false;
  sent_ = true;
  Look();
  if (!board_->is_shared()) return message_;
  return is_news ? std::optional("") : std::nullopt;
}

std::span<const CollectiveTask> NegotiationCycle::BeginTransfers(
    const Negotiator::Conclusion& conclusion) {
  tasks_.clear();
  for (const Negotiation* negotiation : conclusion.ready) {
    const bool takes_part = negotiation->offers[rank_].request != nullptr;
    tasks_.push_back({negotiation, takes_part
                                       ? &operations_.Find(negotiation->name)
                                       : nullptr});
  }
  transferring_ = true;
  return tasks_;
}

std::optional<std::string_view> NegotiationCycle::Advance() {
  const bool is_news = board_->Finish();
  ++number_;
  seen_ = {};
  sent_ = false;
  Look();
  return is_news && board_->is_shared() ? std::optional("") : std::nullopt;
}

std::string NegotiationCycle::DescribeProgress() const {
  if (transferring_) return "\n  the ranks have agreed, and are moving data";
  if (!sent_) return {};
  const std::vector<int> unheard = board_->Unheard(number_);
  if (unheard.empty()) return {};
  return Cat("\n  no answer yet from ", DescribeRanks(unheard));
}

}  // namespace stoker::internal
