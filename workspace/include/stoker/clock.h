// The time behind every deadline and metric, replaceable in tests.

#ifndef STOKER_CLOCK_H_
#define STOKER_CLOCK_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

#include <absl/time/time.h>

#include "stoker/mutex.h"

namespace stoker {
#pragma GCC visibility push(default)

using TimePoint = std::chrono::steady_clock::time_point;

// `start + duration`; TimePoint::max(), which never comes, if that overflows.
TimePoint After(TimePoint start, absl::Duration duration);

// Safe for several threads.
class Clock {
 public:
  // The system's monotonic clock.
  static std::shared_ptr<Clock> Steady();

  virtual ~Clock() = default;
  virtual TimePoint Now() const = 0;
  // Like `wakeup.wait_until(lock, deadline)`, and like it may return early.
  virtual void WaitUntil(std::condition_variable& wakeup,
                         std::unique_lock<std::mutex>& lock,
                         TimePoint deadline) = 0;

  absl::Duration Since(TimePoint start) const {
    return absl::FromChrono(Now() - start);
  }
};

// A clock that moves only when told to.
class FakeClock : public Clock {
 public:
  TimePoint Now() const override { return now_.load(); }
  void WaitUntil(std::condition_variable& wakeup,
                 std::unique_lock<std::mutex>& lock,
                 TimePoint deadline) override;

  // Moves the time on, and wakes the threads whose deadlines have come.
  void Advance(absl::Duration duration);
  // Blocks until `count` threads wait for a finite deadline that is still
  // ahead.
  void AwaitSleepers(int count);

 private:
  struct Sleeper {
    std::condition_variable* wakeup;
    std::mutex* mutex;
    TimePoint deadline;
    int wakers = 0;  // Calls of Advance that are using the pointers.
  };

  std::atomic<TimePoint> now_{TimePoint()};
  internal::Mutex mutex_;  // It also serialises writes to `now_`.
  std::condition_variable changed_;
  std::list<Sleeper> sleepers_ ABSL_GUARDED_BY(mutex_);
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_CLOCK_H_
