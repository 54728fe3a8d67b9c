// When a long wait is reported.

#ifndef STOKER_WORKSPACE_BASE_STALL_SCHEDULE_H_
#define STOKER_WORKSPACE_BASE_STALL_SCHEDULE_H_

#include <algorithm>

#include <absl/time/time.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Exported classes have this as a field.

// A wait is first reported after `first`, then each time that it has doubled in
// length, and once more when it reaches `timeout`. After that, reports are at
// least `first` apart, however short the timeout. All times count from the
// start of the wait.
class StallSchedule {
 public:
  explicit StallSchedule(absl::Duration first = absl::InfiniteDuration(),
                         absl::Duration timeout = absl::InfiniteDuration())
      : first_(first), timeout_(timeout), next_(std::min(first, timeout)) {}

  // How long the wait will have lasted at the next report.
  absl::Duration next() const { return next_; }

  // Whether a report is due after `waited`. If so, the schedule moves on.
  bool TakeReport(absl::Duration waited) {
    if (waited < next_) return false;
    next_ = waited + std::max(waited, first_);
    if (waited < timeout_) next_ = std::min(next_, timeout_);
    return true;
  }

 private:
  absl::Duration first_;
  absl::Duration timeout_;
  absl::Duration next_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_STALL_SCHEDULE_H_
