// The times at which a batcher's watcher thread has something to do.

#ifndef STOKER_DATA_WORKERS_SERVING_ALARMS_H_
#define STOKER_DATA_WORKERS_SERVING_ALARMS_H_

#include <algorithm>
#include <array>
#include <condition_variable>

#include "stoker/clock.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// One alarm for each of the watcher's duties. The watcher sleeps until the
// earliest, does that duty, and postpones the alarm. An alarm is
// not taken back when its cause goes away, so it may ring for nothing. Needs
// the scheduler's lock.
class Alarms {
 public:
  enum Duty { kExpiry, kStallCheck, kExport };

  bool IsSet(Duty duty) const { return times_[duty] != TimePoint::max(); }
  bool IsDue(Duty duty, TimePoint now) const { return now >= times_[duty]; }

  // Makes the alarm ring at `time`, unless it rings earlier.
  void RingBy(Duty duty, TimePoint time) {
    if (time >= times_[duty]) return;
    times_[duty] = time;
    changed_.notify_one();
  }
  // Moves the alarm to a later `time`, which needs no wake-up of the watcher.
  void Postpone(Duty duty, TimePoint time) { times_[duty] = time; }

  // Releases `lock` until an alarm is due or Interrupt is called. It may return
  // earlier.
  void Sleep(Clock& clock, MutexLock& lock) {
    clock.WaitUntil(changed_, lock, std::ranges::min(times_));
  }
  void Interrupt() { changed_.notify_all(); }

 private:
  std::array<TimePoint, 3> times_ = {TimePoint::max(), TimePoint::max(),
                                     TimePoint::max()};
  std::condition_variable changed_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_ALARMS_H_
