// Turning Ctrl-C and SIGTERM into a request to stop.

#ifndef STOKER_CLI_STOP_SIGNALS_H_
#define STOKER_CLI_STOP_SIGNALS_H_

#include <atomic>
#include <functional>
#include <thread>

#include "stoker/mutex.h"

namespace stoker::cli {

// The first signal runs the action, on this object's own thread. A second one
// ends the process at once. Construct it before any other thread starts, since
// it blocks both signals in the calling thread and the threads that inherit its
// mask. Throws Error if its thread cannot start.
class StopSignals {
 public:
  explicit StopSignals(std::function<void()> action);
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // Replaces the action, and runs the new one at once if the first signal has
  // already come. The earlier action is not running once this returns. A null
  // action does nothing.
  void SetAction(std::function<void()> action);

 private:
  void Watch();

  internal::Mutex mutex_;  // Held while the action runs.
  std::function<void()> action_ ABSL_GUARDED_BY(mutex_);
  bool received_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> closing_{false};
  std::thread thread_;
};

}  // namespace stoker::cli

#endif  // STOKER_CLI_STOP_SIGNALS_H_
