// Turning Ctrl-C and SIGTERM into a request to stop.

#ifndef STOKER_CLI_STOP_SIGNALS_H_
#define STOKER_CLI_STOP_SIGNALS_H_

#include <atomic>
#include <functional>
#include <thread>

#include "workspace/base/mutex.h"

namespace stoker::cli {

// The first signal runs the action, on a thread of this object's. A second one
// ends the process at once. Make it before any other thread starts, since it
// blocks both signals in the threads that descend from the caller. Throws Error
// if its thread cannot start.
class StopSignals {
 public:
  explicit StopSignals(std::function<void()> action);
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  // Runs `action` now if the first signal has come. The earlier action is not
  // running once this returns. Null: do nothing.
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
