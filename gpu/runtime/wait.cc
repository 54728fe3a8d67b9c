#include "gpu/runtime/wait.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "workspace/base/errors.h"
#include "workspace/base/stall_schedule.h"

namespace stoker::internal::gpu {
namespace {

// Yields at first, and then sleeps for an eighth of the wait so far, which
// bounds the latency that polling adds.
void PauseAfter(std::chrono::nanoseconds waited) {
  constexpr std::chrono::microseconds kSpin(200);
  constexpr std::chrono::nanoseconds kLongestSleep =
      std::chrono::milliseconds(2);
  if (waited < kSpin) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::min(waited / 8, kLongestSleep));
  }
}

}  // namespace

absl::Status PollUntil(Context& context, absl::Duration timeout,
                       absl::FunctionRef<absl::StatusOr<bool>()> done,
                       absl::FunctionRef<std::string()> what) {
  // The pauses use real time, because a device ignores a fake clock.
  const auto real_start = std::chrono::steady_clock::now();
  const TimePoint start = context.clock().Now();
  StallSchedule schedule(context.stall_watch().warning(), timeout);
  for (;;) {
    const absl::Duration waited = context.clock().Since(start);
    STOKER_ASSIGN_OR_RETURN(const bool finished, done());
    if (finished) return absl::OkStatus();
    if (schedule.TakeReport(waited)) {
      const std::string text = Cat(what(), " for ", FormatSeconds(waited));
      if (waited >= timeout) {
        return absl::DeadlineExceededError("timed out: " + text);
      }
      context.Log(LogLevel::kWarning, text);
    }
    PauseAfter(std::chrono::steady_clock::now() - real_start);
  }
}

}  // namespace stoker::internal::gpu
