// Short busy waits, for when the other thread is running and nearly there. To
// sleep and be woken costs ten times as much as a small allreduce.

#ifndef STOKER_COLLECTIVES_ENGINE_SPIN_H_
#define STOKER_COLLECTIVES_ENGINE_SPIN_H_

#include <sched.h>

#include <atomic>
#include <chrono>
#include <mutex>

#include "stoker/mutex.h"
#include "workspace/base/spinner.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

// Decides whether to spin while waiting for another rank's thread. Safe for
// several threads.
class PeerSpinner {
 public:
  // Call it before any other method.
  void set_enabled(bool enabled) { enabled_ = enabled; }

  // Notes the core of the calling thread, which is the one that is waited for.
  // If the waiter is on the same core, its spinning only holds that thread up.
  void NoteAwaitedThread() {
    awaited_core_.store(sched_getcpu(), std::memory_order_relaxed);
  }
  bool is_worthwhile() const {
    return enabled_ &&
           awaited_core_.load(std::memory_order_relaxed) != sched_getcpu();
  }

  // Whether `done()` came to hold within some tens of microseconds.
  template <typename Done>
  static bool Until(const Done& done) {
    return SpinFor(std::chrono::microseconds(40), /*polls=*/8, done);
  }

 private:
  bool enabled_ = false;
  std::atomic<int> awaited_core_{-1};
};

// Takes a lock that is only ever held briefly, and so spins before it sleeps.
template <typename Lockable>
void SpinThenLock(Lockable& lockable) {
  for (int i = 0; i < 64; ++i) {
    if (lockable.try_lock()) return;
    CpuRelax();
  }
  lockable.lock();
}

// Like MutexLock, but the constructor takes the mutex by SpinThenLock.
class ABSL_SCOPED_LOCKABLE SpinningLock : public std::unique_lock<std::mutex> {
 public:
  explicit SpinningLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : unique_lock(mutex, std::defer_lock) {
    SpinThenLock(*this);
  }
  ~SpinningLock() ABSL_UNLOCK_FUNCTION() = default;

  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { unlock(); }
};

// Like MutexUnlock, but takes the mutex back by SpinThenLock.
class ABSL_SCOPED_LOCKABLE SpinningUnlock {
 public:
  explicit SpinningUnlock(Mutex& mutex) STOKER_RELEASES(mutex) : mutex_(mutex) {
    mutex_.unlock();
  }
  SpinningUnlock(const SpinningUnlock&) = delete;
  SpinningUnlock& operator=(const SpinningUnlock&) = delete;
  ~SpinningUnlock() ABSL_UNLOCK_FUNCTION() { SpinThenLock(mutex_); }

 private:
  std::mutex& mutex_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_SPIN_H_
