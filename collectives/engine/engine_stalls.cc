// The engine's watch over operations that wait. The waiting callers keep it as
// well as the engine's thread, which may itself be stuck in a transfer.

#include <algorithm>
#include <chrono>

#include "collectives/engine/engine.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

// How long a rank that leaves waits for the others to take note, at least.
constexpr std::chrono::seconds kLeavePatience(5);

}  // namespace

void CollectiveEngine::StartWatching(CollectiveOperation& operation) {
  const TimePoint now = clock_.Now();
  operation.waiting_since = now;
  operation.next_report =
      After(now, std::min(settings_.stall_warning, settings_.timeout));
  next_stall_check_ = std::min(next_stall_check_, operation.next_report);
  WakeThreadBy(next_stall_check_);
}

void CollectiveEngine::CheckStalls(Lock& lock) {
  next_stall_check_ = TimePoint::max();
  CollectiveOperation* oldest = join_;
  for (const auto& [name, operation] : pending_) {
    if (oldest == nullptr || operation->waiting_since < oldest->waiting_since) {
      oldest = operation;
    }
  }
  if (oldest == nullptr || !ended_.ok()) return;

  // One report covers all operations, so the oldest sets the pace. The others
  // are looked at again in case it finishes.
  const TimePoint now = clock_.Now();
  const TimePoint deadline = After(oldest->waiting_since, settings_.timeout);
  const bool due = now >= oldest->next_report;
  if (due) {
    const absl::Duration age = absl::FromChrono(now - oldest->waiting_since);
    oldest->next_report = std::min(deadline, After(now, age));
  }
  if (now < deadline) {
    next_stall_check_ =
        std::min(oldest->next_report, After(now, settings_.stall_warning));
    WakeThreadBy(next_stall_check_);
  }
  if (!due) return;

  std::string report = DescribeStall(*oldest, now);
  lock.unlock();
  report += channel_->DescribeSilence();
  if (now < deadline) {
    context()->Log(LogLevel::kWarning, report);
  } else {
    End(absl::DeadlineExceededError("timed out: " + report),
        EndCause::Unattributed());
  }
  lock.lock();
}

// Over a network, a transfer can end here long before it does elsewhere, and to
// go would cut it short. So the wait goes on while all give signs of life.
void CollectiveEngine::AwaitLeave(Lock& lock) {
  absl::Duration waited;
  absl::Duration next_report = settings_.stall_warning;
  while (!waiters_wakeup_.wait_for(lock, kLeavePatience,
                                   [&] { return !ended_.ok(); })) {
    waited += absl::FromChrono(kLeavePatience);
    if (callers_drive_ || waited >= settings_.timeout) return;
    const std::string cycle = DescribeCycle();
    lock.unlock();
    const bool all_alive = channel_->DescribeSilence().empty();
    if (all_alive && waited >= next_report) {
      next_report = 2 * waited;
      context()->Log(LogLevel::kWarning,
                     Cat("rank ", place_.rank, " has waited ",
                         FormatSeconds(waited), " to leave", cycle));
    }
    lock.lock();
    if (!all_alive) return;
  }
}

std::string CollectiveEngine::DescribeStall(
    const CollectiveOperation& operation, TimePoint now) const {
  return Cat("rank ", place_.rank, " has waited ",
             FormatSeconds(absl::FromChrono(now - operation.waiting_since)),
             " for ", WordsFor(operation.kind).plain,
             &operation == join_ ? "" : " " + Quoted(operation.name),
             negotiator_.DescribeWaits(), DescribeCycle());
}

std::string CollectiveEngine::DescribeCycle() const {
  if (executing_) return "\n  the ranks have agreed, and are moving data";
  std::vector<int> unheard;
  for (int rank = 0; rank < place_.size; ++rank) {
    if (!negotiator_.has_heard(rank)) unheard.push_back(rank);
  }
  if (!negotiator_.has_heard(place_.rank) || unheard.empty()) return {};
  return Cat("\n  no answer yet from ", DescribeRanks(unheard));
}

}  // namespace stoker::internal
