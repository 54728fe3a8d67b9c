// The deadline, the reports and the cancellation of a process's start-up.

#ifndef STOKER_COLLECTIVES_STORE_START_WATCH_H_
#define STOKER_COLLECTIVES_STORE_START_WATCH_H_

#include <chrono>
#include <functional>
#include <string>
#include <utility>

#include <absl/status/status.h>

#include "collectives/engine/settings.h"
#include "stoker/clock.h"
#include "workspace/base/errors.h"
#include "workspace/base/stall_schedule.h"

namespace stoker::internal {

// Sockets keep real time, whatever the context's clock says.
inline TimePoint RealNow() { return std::chrono::steady_clock::now(); }

// All waits of one rank's start-up share a StartWatch, and so share one
// deadline and one schedule of reports. For one thread at a time.
class StartWatch {
 public:
  // Waits call Check at least this often.
  static constexpr absl::Duration kPeriod = absl::Milliseconds(50);

  StartWatch(int rank, const CollectiveSettings& settings,
             std::function<bool()> cancelled)
      : rank_(rank),
        settings_(settings),
        cancelled_(std::move(cancelled)),
        reports_(settings.stall_warning) {}

  // Reports a long wait when that is due. Fails if the wait for `awaited`, such
  // as "rank 2 to arrive", must end.
  absl::Status Check(const std::string& awaited) {
    const absl::Duration waited = absl::FromChrono(RealNow() - start_);
    const std::string report = Cat("rank ", rank_, " has waited ",
                                   FormatSeconds(waited), " for ", awaited);
    STOKER_RETURN_IF_ERROR(CallCatching([&] {
      return cancelled_ && cancelled_()
                 ? absl::CancelledError("cancelled: " + report)
                 : absl::OkStatus();
    }));
    if (waited >= settings_.start_timeout) {
      return absl::DeadlineExceededError("timed out: " + report);
    }
    if (reports_.TakeReport(waited)) {
      settings_.context->Log(LogLevel::kWarning, report);
    }
    return absl::OkStatus();
  }

 private:
  const int rank_;
  const CollectiveSettings& settings_;
  const std::function<bool()> cancelled_;
  const TimePoint start_ = RealNow();
  StallSchedule reports_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_STORE_START_WATCH_H_
