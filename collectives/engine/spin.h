// Short busy waits, for when the other thread is running and nearly there. To
// sleep and be woken costs ten times as much as a small allreduce.

#ifndef STOKER_COLLECTIVES_ENGINE_SPIN_H_
#define STOKER_COLLECTIVES_ENGINE_SPIN_H_

#include <sched.h>

#include <atomic>
#include <chrono>
#include <mutex>

#include "workspace/base/spinner.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

// Safe for several threads.
class PeerSpinner {
 public:
  // Before any other call.
  void set_enabled(bool enabled) { enabled_ = enabled; }

  // Called on a thread that is waited for. While that one shares the waiter's
  // core, spinning would only hold it up.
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
    return SpinFor(std::chrono::microseconds(40), /*looks=*/8, done);
  }

 private:
  bool enabled_ = false;
  std::atomic<int> awaited_core_{-1};
};

// Takes a lock that is only ever held briefly.
inline void LockSoon(std::unique_lock<std::mutex>& lock) {
  for (int i = 0; i < 64; ++i) {
    if (lock.try_lock()) return;
    CpuRelax();
  }
  lock.lock();
}

inline std::unique_lock<std::mutex> LockSoon(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  LockSoon(lock);
  return lock;
}

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_SPIN_H_
