// How the threads of one rank sleep, and which of them is woken.

#ifndef STOKER_COLLECTIVES_ENGINE_WAKEUPS_H_
#define STOKER_COLLECTIVES_ENGINE_WAKEUPS_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "stoker/clock.h"

namespace stoker::internal {

// Two kinds of thread sleep in an engine: callers that wait for an operation,
// and the engine's background thread. When the cycle can take a step, a caller
// that is able to drive it is woken in preference to the background thread,
// which saves two context switches. The background thread sleeps with an alarm,
// and a new deadline wakes it only if that comes before the alarm.
//
// Not thread-safe: the engine's mutex guards it, and each `lock` holds that.
class EngineWakeups {
 public:
  using Lock = std::unique_lock<std::mutex>;

  explicit EngineWakeups(Clock& clock) : clock_(clock) {}

  // Counts a caller for as long as it waits for an operation. `drives` says
  // whether it takes the cycle's steps meanwhile.
  void AddCaller(bool drives) {
    ++callers_;
    driving_callers_ += drives ? 1 : 0;
  }
  void RemoveCaller(bool drives) {
    --callers_;
    driving_callers_ -= drives ? 1 : 0;
  }
  bool has_callers() const { return callers_ > 0; }

  // Sleeps until WakeCallers or `deadline`, and may return early. With
  // `spin_first`, a wake-up that comes within microseconds costs no sleep.
  void SleepAsCaller(Lock& lock, TimePoint deadline, bool spin_first);
  // Sleeps as a caller until `done()` holds, or for `limit` of real time.
  // Returns `done()`.
  template <typename Done>
  bool AwaitAsCaller(Lock& lock, std::chrono::seconds limit, const Done& done) {
    return callers_wakeup_.wait_for(lock, limit, done);
  }
  template <typename Done>
  void AwaitAsCaller(Lock& lock, const Done& done) {
    callers_wakeup_.wait(lock, done);
  }
  // Sleeps until the background thread is woken or `alarm` comes, and may
  // return early.
  void SleepAsThread(Lock& lock, TimePoint alarm);

  void WakeCallers();
  void WakeThread() { thread_wakeup_.notify_one(); }
  // Makes sure that the background thread does not sleep beyond `time`.
  void WakeThreadBy(TimePoint time) {
    if (time < thread_alarm_) WakeThread();
  }
  // Wakes a thread that will take the cycle's next step.
  void WakeDriver();

 private:
  Clock& clock_;

  std::condition_variable callers_wakeup_;
  // Counts the calls of WakeCallers. A spinning caller reads it with no lock.
  std::atomic<uint64_t> caller_wakeups_{0};
  int callers_ = 0;
  int driving_callers_ = 0;

  std::condition_variable thread_wakeup_;
  TimePoint thread_alarm_ = TimePoint::min();  // min() while it is awake.
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_WAKEUPS_H_
