#include "collectives/engine/stall_monitor.h"

#include <algorithm>

#include "workspace/base/stall_schedule.h"
#include "workspace/base/text.h"

namespace stoker::internal {

// The durations are rounded up to the clock's tick. Otherwise a check could
// come a fraction of a tick before its report is due, and repeat at once.
StallMonitor::StallMonitor(int rank, const CollectiveSettings& settings,
                           const OperationTable& operations,
                           const NegotiationCycle& cycle,
                           EngineWakeups& wakeups)
    : rank_(rank),
      warning_(absl::Ceil(settings.stall_warning, absl::Nanoseconds(1))),
      timeout_(absl::Ceil(settings.timeout, absl::Nanoseconds(1))),
      clock_(settings.context->clock()),
      operations_(operations),
      cycle_(cycle),
      wakeups_(wakeups) {}

void StallMonitor::Watch(CollectiveOperation& operation) {
  operation.waiting_since = clock_.Now();
  operation.reports = StallSchedule(warning_, timeout_);
  CheckAgainBy(After(operation.waiting_since, operation.reports.next()));
}

std::optional<StallMonitor::Stall> StallMonitor::Check() {
  next_check_ = TimePoint::max();
  // One report covers all operations, so the oldest sets the pace.
  CollectiveOperation* oldest = operations_.Oldest();
  if (oldest == nullptr) return std::nullopt;

  const TimePoint now = clock_.Now();
  const absl::Duration waited = absl::FromChrono(now - oldest->waiting_since);
  const bool is_due = oldest->reports.TakeReport(waited);
  const bool timed_out = waited >= timeout_;
  if (!timed_out) {
    // The oldest may finish before its next report, and another take its place.
    CheckAgainBy(std::min(After(oldest->waiting_since, oldest->reports.next()),
                          After(now, warning_)));
  }
  if (!is_due) return std::nullopt;
  return Stall{Describe(*oldest, now), timed_out};
}

void StallMonitor::CheckAgainBy(TimePoint time) {
  next_check_ = std::min(next_check_, time);
  wakeups_.WakeThreadBy(next_check_);
}

std::string StallMonitor::Describe(const CollectiveOperation& operation,
                                   TimePoint now) const {
  const bool has_name = operation.kind != CollectiveKind::kJoin;
  return Cat("rank ", rank_, " has waited ",
             FormatSeconds(absl::FromChrono(now - operation.waiting_since)),
             " for ", WordsFor(operation.kind).plain,
             has_name ? " " + Quoted(operation.name) : "",
             cycle_.DescribeWaits(), cycle_.DescribeProgress());
}

}  // namespace stoker::internal
