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
  std::unique_lock own(mutex_);
  if (Now() >= deadline) return;
  const auto sleeper =
      sleepers_.insert(sleepers_.end(), {&wakeup, lock.mutex(), deadline});
  changed_.notify_all();
  own.unlock();

  wakeup.wait(lock);

  // Advance may be about to lock the caller's mutex, so that is released until
  // no call of Advance uses this sleeper.
  lock.unlock();
  own.lock();
  changed_.wait(own, [&] { return sleeper->wakers == 0; });
  sleepers_.erase(sleeper);
  own.unlock();
  lock.lock();
}

void FakeClock::Advance(absl::Duration duration) {
  std::unique_lock own(mutex_);
  now_ = After(Now(), duration);
  for (Sleeper& sleeper : sleepers_) {
    if (sleeper.deadline > Now()) continue;
    ++sleeper.wakers;
    own.unlock();
    {
      // Locking the sleeper's mutex ensures that it is either waiting or
      // already awake, so the notification is not lost.
      const std::lock_guard theirs(*sleeper.mutex);
      sleeper.wakeup->notify_all();
    }
    own.lock();
    --sleeper.wakers;
    changed_.notify_all();
  }
}

void FakeClock::AwaitSleepers(int count) {
  const auto is_pending = [this](const Sleeper& sleeper) {
    return sleeper.deadline > Now() && sleeper.deadline != TimePoint::max();
  };
  std::unique_lock own(mutex_);
  changed_.wait(own, [&] {
    return std::count_if(sleepers_.begin(), sleepers_.end(), is_pending) >=
           count;
  });
}

}  // namespace stoker
