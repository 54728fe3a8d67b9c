// When a long wait is reported.

#ifndef STOKER_WORKSPACE_BASE_STALL_SCHEDULE_H_
#define STOKER_WORKSPACE_BASE_STALL_SCHEDULE_H_

#include <algorithm>

#include <absl/time/time.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Exported classes have this as a field.

// A wait is first reported after `first`, then each time that it has doubled in
// length, and once more when it reaches `timeout`. All times count from the
// start of the wait.
class StallSchedule {
 public:
  explicit StallSchedule(absl::Duration first = absl::InfiniteDuration(),
                         absl::Duration timeout = absl::InfiniteDuration())
      : timeout_(timeout), next_(std::min(first, timeout)) {}

  // How long the wait will have lasted at the next report.
  absl::Duration next() const { return next_; }

  // Whether a report is due after `waited`. If so, the schedule moves on.
  bool TakeReport(absl::Duration waited) {
    if (waited < next_) return false;
    next_ = waited < timeout_ ? std::min(2 * waited, timeout_) : 2 * waited;
    return true;
  }

 private:
  absl::Duration timeout_;
  absl::Duration next_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_STALL_SCHEDULE_H_
