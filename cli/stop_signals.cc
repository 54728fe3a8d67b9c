#include "cli/stop_signals.h"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "stoker/status.h"
#include "workspace/base/threads.h"

namespace stoker::cli {
namespace {

// One Ctrl-C can arrive twice: from the terminal, and from a launcher or from
// timeout(1).
constexpr std::chrono::milliseconds kDuplicateSignalTime{100};

sigset_t StopSignalSet() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

int AwaitStopSignal() {
  const sigset_t signals = StopSignalSet();
  int signal = 0;
  sigwait(&signals, &signal);
  return signal;
}

// Ends the process as if the signal had not been caught, so that the parent
// sees the cause.
[[noreturn]] void DieOf(int signal) {
  const sigset_t signals = StopSignalSet();
  std::signal(signal, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  std::raise(signal);
  // Reached in a container's first process, which the signal does not kill.
  std::_Exit(1);
}

}  // namespace

StopSignals::StopSignals(std::function<void()> action)
    : action_(std::move(action)) {
  const sigset_t signals = StopSignalSet();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = ValueOrThrow(internal::StartThread("signals", [this] { Watch(); }));
}

StopSignals::~StopSignals() {
  closing_ = true;
  pthread_kill(thread_.native_handle(), SIGINT);
  thread_.join();
}

void StopSignals::SetAction(std::function<void()> action) {
  const internal::MutexLock lock(mutex_);
  action_ = std::move(action);
  if (received_ && action_) action_();
}

void StopSignals::Watch() {
  AwaitStopSignal();
  if (closing_) return;
  const auto first = std::chrono::steady_clock::now();
  {
    const internal::MutexLock lock(mutex_);
    received_ = true;
    if (action_) action_();
  }
  for (;;) {
    const int signal = AwaitStopSignal();
    if (closing_) return;
    if (std::chrono::steady_clock::now() - first > kDuplicateSignalTime)
      DieOf(signal);
  }
}

}  // namespace stoker::cli
