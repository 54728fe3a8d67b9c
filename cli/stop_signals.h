// Turning signals into a request to stop, and that into an exit status.

#ifndef STOKER_CLI_STOP_SIGNALS_H_
#define STOKER_CLI_STOP_SIGNALS_H_

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

#include <absl/status/status.h>

#include "stoker/mutex.h"

namespace stoker::cli {

// Takes SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 and SIGXCPU, unless the
// process was started to ignore them. The first runs the action, on this
// object's own thread. A second SIGINT or SIGTERM ends the process at once.
//
// Construct it before any other thread starts, since it blocks the signals in
// the calling thread and the threads that inherit its mask. Throws Error if its
// thread cannot start.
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

  // The first signal, or 0 if none has come.
  int received() const { return received_.load(); }

 private:
  void Watch();

  const sigset_t signals_;
  internal::Mutex mutex_;  // Held while the action runs.
  std::function<void()> action_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int> received_{0};  // Written under `mutex_`.
  std::atomic<bool> closing_{false};
  std::thread thread_;
};

// Gives `status` the exit status of a command that `signal` has stopped.
absl::Status StoppedBy(int signal, absl::Status status);

}  // namespace stoker::cli

#endif  // STOKER_CLI_STOP_SIGNALS_H_
