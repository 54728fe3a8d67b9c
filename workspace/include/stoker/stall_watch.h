// Makes long waits say who is waiting for what.

#ifndef STOKER_STALL_WATCH_H_
#define STOKER_STALL_WATCH_H_

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/time/time.h>

#include "stoker/clock.h"
#include "stoker/mutex.h"

namespace stoker {
#pragma GCC visibility push(default)

class Context;
class TimeoutGuard;

// Part of a Context. Safe for several threads.
class StallWatch {
 public:
  // Given the time waited so far, says who waits for what.
  using Report = absl::FunctionRef<std::string(absl::Duration waited)>;

  StallWatch(const StallWatch&) = delete;
  StallWatch& operator=(const StallWatch&) = delete;
  ~StallWatch();

  // Waits on `wakeup` until `done()`, which is called with `lock` held. A long
  // wait logs `report`, and after `timeout` returns it as an error for which
  // IsTimeout holds. `report` and the log sink run with `lock` released.
  absl::Status Wait(std::condition_variable& wakeup,
                    std::unique_lock<std::mutex>& lock, absl::Duration timeout,
                    absl::FunctionRef<bool()> done, Report report) const;

  // How long a wait may last before it is first reported.
  absl::Duration warning() const { return warning_; }

 private:
  friend class Context;
  friend class TimeoutGuard;
  struct Watched;  // A guard, and the schedule of its reports.

  StallWatch(const Context& context, absl::Duration warning);
  void Add(TimeoutGuard* guard);
  void Remove(TimeoutGuard* guard);
  void WatchGuards();

  const Context& context_;
  const absl::Duration warning_;

  internal::Mutex mutex_;
  std::condition_variable changed_;
  std::list<Watched> guards_ ABSL_GUARDED_BY(mutex_);
  const TimeoutGuard* reporting_ ABSL_GUARDED_BY(mutex_) =
      nullptr;  // Remove waits for its report.
  TimePoint next_check_ ABSL_GUARDED_BY(mutex_) =
      TimePoint::max();  // When the thread next wakes.
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;  // Started for the first guard, under the mutex.
};

// Watches the scope that it lives in, as the library's own waits are watched:
// a warning when it takes long, and an error in the log at its timeout.
//
//   TimeoutGuard guard(ws.context(), "saving the model", absl::Minutes(5));
class TimeoutGuard {
 public:
  struct Options {
    // More for the report. Called on another thread while the guard lives.
    std::function<std::string()> details;
    // End the process with status 1 at the timeout, running no destructors.
    bool exit_process = false;
  };

  TimeoutGuard(std::shared_ptr<Context> context, std::string activity,
               absl::Duration timeout);
  TimeoutGuard(std::shared_ptr<Context> context, std::string activity,
               absl::Duration timeout, Options options);
  TimeoutGuard(const TimeoutGuard&) = delete;
  TimeoutGuard& operator=(const TimeoutGuard&) = delete;
  ~TimeoutGuard();

  // OK before the timeout; then the report, as an error for which IsTimeout
  // holds.
  absl::Status status() const;

 private:
  friend class StallWatch;

  std::string Describe() const;

  const std::shared_ptr<Context> context_;
  const std::string activity_;
  const Options options_;
  const TimePoint start_;
  const TimePoint deadline_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_STALL_WATCH_H_
