// Connects a call on remote storage to the thread that waits for its result.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_STORAGE_CALL_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_STORAGE_CALL_H_

#include <atomic>
#include <condition_variable>
#include <string>

#include <absl/time/time.h>

#include "stoker/clock.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// The waiting thread can cancel the call, and can read how its attempts go. It
// is safe for several threads.
class StorageCall {
 public:
  // Makes `call` the current one of this thread, while it lives.
  class Scope {
   public:
    explicit Scope(StorageCall& call);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    StorageCall* const outer_;
  };

  // Null outside a Scope.
  static StorageCall* Current();

  void Cancel();
  bool is_cancelled() const { return is_cancelled_; }
  // Returns false as soon as the call is cancelled.
  bool SleepFor(Clock& clock, absl::Duration duration);

  // The progress is text for stall reports, such as "attempt 2".
  void SetProgress(std::string progress);
  std::string progress() const;

 private:
  mutable Mutex mutex_;
  std::condition_variable cancelled_;
  std::atomic<bool> is_cancelled_ = false;  // It is set under the lock.
  std::string progress_ ABSL_GUARDED_BY(mutex_) = "not yet begun";
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_STORAGE_CALL_H_
