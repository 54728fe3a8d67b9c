#include "collectives/engine/cycle.h"

#include <utility>

#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// How long a rank with no operation lets a cycle wait. It answers in the end so
// that the others can go on telling each other what they wait for.
constexpr absl::Duration kIdleAnswerDelay = absl::Milliseconds(50);

}  // namespace

NegotiationCycle::NegotiationCycle(const RankPlace& place,
                                   const CollectiveSettings& settings,
                                   OperationTable& operations,
                                   EngineWakeups& wakeups)
    : place_(place),
      clock_(settings.context->clock()),
      operations_(operations),
      wakeups_(wakeups),
      negotiator_(place.rank, place.size, settings.fusion_threshold,
                  settings.context->timeline()),
      early_(place.size) {}

void NegotiationCycle::Receive(int sender, std::string_view message) {
  if (!negotiator_.has_heard(sender)) {
    Hear(sender, message);
  } else if (EarlyMessage& early = early_[sender]; !early.present) {
    early.present = true;
    early.bytes = message;
  } else {
    NoteProtocolError(sender, absl::DataLossError(Cat(
                                  "rank ", sender, " is out of step with rank ",
                                  place_.rank)));
  }
}

void NegotiationCycle::Hear(int sender, std::string_view message) {
  if (!negotiator_.has_heard_any() && sender != place_.rank) {
    answer_time_ = After(clock_.Now(), kIdleAnswerDelay);
    wakeups_.WakeThreadBy(answer_time_);
  }
  NoteProtocolError(sender, negotiator_.Hear(sender, message));
}

void NegotiationCycle::NoteProtocolError(int sender,
                                         const absl::Status& status) {
  if (!status.ok() && protocol_error_.status.ok()) {
    protocol_error_ = {status, sender};
  }
}

void NegotiationCycle::CheckAnswerTime(TimePoint now) {
  if (now < answer_time_) return;
  answer_due_ = true;
  answer_time_ = TimePoint::max();
}

NegotiationCycle::Step NegotiationCycle::NextStep() const {
  if (!protocol_error_.status.ok()) return Step::kFail;
  if (negotiator_.has_heard_all()) return Step::kExecute;
  return ShouldSend() ? Step::kSend : Step::kNone;
}

bool NegotiationCycle::ShouldSend() const {
  if (negotiator_.has_heard(place_.rank)) return false;
  if (!operations_.unsent().empty() || leaving_) return true;
  return negotiator_.has_heard_any() &&
         (answer_due_ || operations_.has_pending() ||
          negotiator_.has_heard_leaver());
}

std::string_view NegotiationCycle::ComposeMessage() {
  negotiator_.Compose(operations_.unsent(), leaving_, message_);
  operations_.MarkAllSent();
  answer_time_ = TimePoint::max();
  answer_due_ = false;
  Hear(place_.rank, message_);
  return message_;
}

std::span<const CollectiveTask> NegotiationCycle::BeginTransfers(
    const Negotiator::Conclusion& conclusion) {
  tasks_.clear();
  for (const Negotiation* negotiation : conclusion.ready) {
    const bool takes_part = negotiation->offers[place_.rank].request != nullptr;
    tasks_.push_back({negotiation, takes_part
                                       ? &operations_.Find(negotiation->name)
                                       : nullptr});
  }
  transferring_ = true;
  return tasks_;
}

void NegotiationCycle::Advance() {
  negotiator_.NextCycle();
  for (int sender = 0; sender < place_.size; ++sender) {
    if (std::exchange(early_[sender].present, false)) {
      Hear(sender, early_[sender].bytes);
    }
  }
}

std::string NegotiationCycle::DescribeProgress() const {
  if (transferring_) return "\n  the ranks have agreed, and are moving data";
  std::vector<int> unheard;
  for (int rank = 0; rank < place_.size; ++rank) {
    if (!negotiator_.has_heard(rank)) unheard.push_back(rank);
  }
  if (!negotiator_.has_heard(place_.rank) || unheard.empty()) return {};
  return Cat("\n  no answer yet from ", DescribeRanks(unheard));
}

}  // namespace stoker::internal
