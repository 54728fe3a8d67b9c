#include "collectives/engine/wakeups.h"

#include "collectives/engine/spin.h"

namespace stoker::internal {

void EngineWakeups::SleepAsCaller(Lock& lock, TimePoint deadline,
                                  bool spin_first) {
  if (spin_first) {
    const uint64_t seen = caller_wakeups_.load(std::memory_order_relaxed);
    const auto is_woken = [&] {
      return caller_wakeups_.load(std::memory_order_relaxed) != seen;
    };
    lock.unlock();
    PeerSpinner::Until(is_woken);
    SpinThenLock(lock);
    if (is_woken()) return;
  }
  clock_.WaitUntil(callers_wakeup_, lock, deadline);
}

void EngineWakeups::SleepAsThread(Lock& lock, TimePoint alarm) {
  thread_alarm_ = alarm;
  clock_.WaitUntil(thread_wakeup_, lock, alarm);
  thread_alarm_ = TimePoint::min();
}

void EngineWakeups::WakeCallers() {
  caller_wakeups_.fetch_add(1, std::memory_order_relaxed);
  callers_wakeup_.notify_all();
}

void EngineWakeups::WakeDriver() {
  if (driving_callers_ > 0) {
    WakeCallers();
  } else {
    WakeThread();
  }
}

}  // namespace stoker::internal
