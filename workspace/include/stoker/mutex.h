// Stoker's own: it is installed only because public classes have such fields.
//
// The standard mutex and lock, with the marks that clang's thread-safety
// analysis needs. Fields name their mutex with ABSL_GUARDED_BY, and functions
// that expect it to be held say so with ABSL_EXCLUSIVE_LOCKS_REQUIRED.
// absl::Mutex is no choice here, since ThreadSanitizer gives false reports on
// it and a Clock waits on the standard types.

#ifndef STOKER_MUTEX_H_
#define STOKER_MUTEX_H_

#include <mutex>

#include <absl/base/thread_annotations.h>

// ABSL_UNLOCK_FUNCTION does not say that the hold was exclusive, which clang
// must know in order to take the mutex again at the end of a scope.
#ifdef __clang__
#define STOKER_RELEASES(mutex) __attribute__((release_capability(mutex)))
#else
#define STOKER_RELEASES(mutex)
#endif

namespace stoker::internal {
#pragma GCC visibility push(default)  // Exported classes have these as fields.

class ABSL_LOCKABLE Mutex : public std::mutex {
 public:
  // Tells the analysis that the mutex is held where it cannot see that, as in a
  // callback that runs under its caller's lock. It checks nothing at run time.
  void AssertHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}
};

// Holds a Mutex. It is a std::unique_lock, so a condition variable, a Clock and
// the StallWatch can wait with it.
class ABSL_SCOPED_LOCKABLE MutexLock : public std::unique_lock<std::mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : unique_lock(mutex) {}

  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { unlock(); }
};

// Releases a held Mutex until the end of a scope, also if that throws.
class ABSL_SCOPED_LOCKABLE MutexUnlock {
 public:
  explicit MutexUnlock(Mutex& mutex) STOKER_RELEASES(mutex) : mutex_(mutex) {
    mutex_.unlock();
  }
  MutexUnlock(const MutexUnlock&) = delete;
  MutexUnlock& operator=(const MutexUnlock&) = delete;
  // To clang, this mark on a destructor means "undoes the constructor".
  ~MutexUnlock() ABSL_UNLOCK_FUNCTION() { mutex_.lock(); }

 private:
  std::mutex& mutex_;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_MUTEX_H_
