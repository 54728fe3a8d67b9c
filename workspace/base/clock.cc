#include "stoker/clock.h"

#include <algorithm>

namespace stoker {
namespace {

class SteadyClock : public Clock {
 public:
  TimePoint Now() const override { return std::chrono::steady_clock::now(); }

  void WaitUntil(std::condition_variable& wakeup,
                 std::unique_lock<std::mutex>& lock,
                 TimePoint deadline) override {
    if (deadline == TimePoint::max()) {
      wakeup.wait(lock);
    } else {
      wakeup.wait_until(lock, deadline);
    }
  }
};

}  // namespace

TimePoint After(TimePoint start, absl::Duration duration) {
  if (duration >= absl::FromChrono(TimePoint::max() - start)) {
    return TimePoint::max();
  }
  return start +
         absl::ToChronoNanoseconds(std::max(duration, absl::ZeroDuration()));
}

std::shared_ptr<Clock> Clock::Steady() {
  return std::make_shared<SteadyClock>();
}

void FakeClock::WaitUntil(std::condition_variable& wakeup,
                          std::unique_lock<std::mutex>& lock,
                          TimePoint deadline) {
  internal::MutexLock own(mutex_);
  if (Now() >= deadline) return;
  const auto sleeper =
      sleepers_.insert(sleepers_.end(), {&wakeup, lock.mutex(), deadline});
  changed_.notify_all();
  own.Unlock();

  wakeup.wait(lock);

  // Advance may be about to lock the caller's mutex, so that is released until
  // no call of Advance uses this sleeper.
  lock.unlock();
  own.Lock();
  changed_.wait(own, [&] { return sleeper->wakers == 0; });
  sleepers_.erase(sleeper);
  own.Unlock();
  lock.lock();
}

void FakeClock::Advance(absl::Duration duration) {
  internal::MutexLock own(mutex_);
  now_ = After(Now(), duration);
  for (Sleeper& sleeper : sleepers_) {
    if (sleeper.deadline > Now()) continue;
    ++sleeper.wakers;
    own.Unlock();
    {
      // Locking the sleeper's mutex ensures that it is either waiting or
      // already awake, so the notification is not lost.
      const std::lock_guard theirs(*sleeper.mutex);
      sleeper.wakeup->notify_all();
    }
    own.Lock();
    --sleeper.wakers;
    changed_.notify_all();
  }
}

void FakeClock::AwaitSleepers(int count) {
  const auto is_pending = [this](const Sleeper& sleeper) {
    return sleeper.deadline > Now() && sleeper.deadline != TimePoint::max();
  };
  internal::MutexLock own(mutex_);
  changed_.wait(own, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::count_if(sleepers_.begin(), sleepers_.end(), is_pending) >=
           count;
  });
}

}  // namespace stoker
