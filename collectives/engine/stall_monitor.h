// Reports and timeouts for operations that wait for other ranks.

#ifndef STOKER_COLLECTIVES_ENGINE_STALL_MONITOR_H_
#define STOKER_COLLECTIVES_ENGINE_STALL_MONITOR_H_

#include <optional>
#include <string>

#include <absl/time/time.h>

#include "collectives/engine/cycle.h"
#include "collectives/engine/operation.h"
#include "collectives/engine/operation_table.h"
#include "collectives/engine/settings.h"
#include "collectives/engine/wakeups.h"
#include "stoker/clock.h"

namespace stoker::internal {

// Decides when a rank's pending operations have waited long enough for a report
// or for the timeout, and words the report. It has no thread: whichever of the
// engine's threads finds that next_check() has come calls Check. The waiting
// callers do so too, since the background thread may be stuck in a transfer.
//
// Not thread-safe: the engine's mutex guards it.
class StallMonitor {
 public:
  struct Stall {
    std::string report;
    bool timed_out = false;
  };

  StallMonitor(int rank, const CollectiveSettings& settings,
               const OperationTable& operations, const NegotiationCycle& cycle,
               EngineWakeups& wakeups);

  // Starts the wait of a pending operation, or starts it anew.
  void Watch(CollectiveOperation& operation);

  TimePoint next_check() const { return next_check_; }
  // Returns a stall if a report is due, and moves next_check() on.
  std::optional<Stall> Check();

  // Says how long `operation` has waited, and which ranks hold up what.
  std::string Describe(const CollectiveOperation& operation,
                       TimePoint now) const;

 private:
  void CheckAgainBy(TimePoint time);

  const int rank_;
  const absl::Duration warning_;
  const absl::Duration timeout_;
  Clock& clock_;
  const OperationTable& operations_;
  const NegotiationCycle& cycle_;
  EngineWakeups& wakeups_;
  TimePoint next_check_ = TimePoint::max();
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_STALL_MONITOR_H_
