#include "collectives/engine/board.h"

#include <utility>

#include "collectives/engine/spin.h"
#include "workspace/base/text.h"

namespace stoker::internal {

NegotiationBoard::NegotiationBoard(int first_rank, int members, int size,
                                   const CollectiveSettings& settings)
    : first_rank_(first_rank),
      members_(members),
      size_(size),
      negotiator_(first_rank, size, settings.fusion_threshold,
                  settings.context->timeline(), members),
      early_(size) {}

template <typename Change>
bool NegotiationBoard::Update(const Change& change) {
  if (std::exchange(torn_, true)) return false;
  change();
  torn_ = false;
  const State next = {.cycle = cycle_,
                      .begun = negotiator_.num_heard() > 0,
                      .has_leaver = negotiator_.has_heard_leaver(),
                      .concluded = negotiator_.has_heard_all(),
                      .failed = !protocol_error_.status.ok()};
  if (next == state()) return false;
  state_.store(next, std::memory_order_release);
  return true;
}

void NegotiationBoard::Take(int sender, std::string_view message) {
  if (!protocol_error_.status.ok()) return;
  absl::Status status;
  if (!negotiator_.has_heard(sender)) {
    status = negotiator_.Hear(sender, message);
    if (negotiator_.has_heard_all()) negotiator_.Conclude();
  } else if (EarlyMessage& early = early_[sender]; !early.present) {
    early.bytes = message;
    early.present = true;
  } else {
    status = absl::DataLossError(
        Cat("rank ", sender, " is out of step with rank ", first_rank_));
  }
  if (!status.ok()) protocol_error_ = {status, sender};
}

void NegotiationBoard::Post(int sender, std::string_view message) {
  const SpinningLock lock(mutex_);
  Update([&] {
    mutex_.AssertHeld();
    Take(sender, message);
  });
}

bool NegotiationBoard::ComposeAndPost(
    int member, std::span<CollectiveOperation* const> operations, bool leaving,
    std::string& message) {
  const SpinningLock lock(mutex_);
  return Update([&] {
    mutex_.AssertHeld();
    negotiator_.Compose(operations, leaving, message);
    Take(member, message);
  });
}

bool NegotiationBoard::Finish() {
  const SpinningLock lock(mutex_);
  if (++finished_ < members_) return false;
  finished_ = 0;
  Update([&] {
    mutex_.AssertHeld();
    negotiator_.NextCycle();
    ++cycle_;
    for (int sender = 0; sender < size_; ++sender) {
      if (std::exchange(early_[sender].present, false)) {
        Take(sender, early_[sender].bytes);
      }
    }
  });
  // That the cycle has begun matters only to those who have not sent.
  return negotiator_.num_heard() > 0 && negotiator_.num_heard() < size_ - 1;
}

NegotiationBoard::ProtocolError NegotiationBoard::protocol_error() const {
  const MutexLock lock(mutex_);
  return protocol_error_;
}

std::string NegotiationBoard::DescribeWaits() const {
  const MutexLock lock(mutex_);
  return torn_ ? "" : negotiator_.DescribeWaits();
}

std::vector<int> NegotiationBoard::Unheard(uint32_t cycle) const {
  const MutexLock lock(mutex_);
  std::vector<int> ranks;
  for (int rank = 0; rank < size_; ++rank) {
    const bool has_come =
        cycle == cycle_ ? negotiator_.has_heard(rank) : early_[rank].present;
    if (!has_come) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace stoker::internal
