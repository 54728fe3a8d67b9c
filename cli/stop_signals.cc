#include "cli/stop_signals.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <utility>

#include "cli/output.h"
#include "stoker/status.h"
#include "workspace/base/text.h"
#include "workspace/base/threads.h"

namespace stoker::cli {
namespace {

constexpr int kStopSignals[] = {SIGINT,  SIGTERM, SIGHUP,
                                SIGUSR1, SIGUSR2, SIGXCPU};
// It wakes the thread so that it can end, and otherwise does nothing.
constexpr int kWakeSignal = SIGURG;
// A shell reports a signal as this plus its number.
constexpr int kSignalStatus = 128;

// One Ctrl-C can arrive twice: from the terminal, and from a launcher or from
// timeout(1).
constexpr std::chrono::milliseconds kDuplicateSignalTime{100};

sigset_t StopSignalSet() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, kWakeSignal);
  for (const int signal : kStopSignals) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

// Ends the process as if the signal had not been caught, so that the parent
// sees the cause.
[[noreturn]] void DieOf(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  std::raise(signal);
  // Reached in a container's first process, which the signal does not kill.
  std::_Exit(kSignalStatus + signal);
}

}  // namespace

StopSignals::StopSignals(std::function<void()> action)
    : signals_(StopSignalSet()), action_(std::move(action)) {
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  thread_ = ValueOrThrow(internal::StartThread("signals", [this] { Watch(); }));
}

StopSignals::~StopSignals() {
  closing_ = true;
  pthread_kill(thread_.native_handle(), kWakeSignal);
  thread_.join();
}

void StopSignals::SetAction(std::function<void()> action) {
  const internal::MutexLock lock(mutex_);
  action_ = std::move(action);
  if (received_ != 0 && action_) action_();
}

void StopSignals::Watch() {
  std::optional<std::chrono::steady_clock::time_point> asked_to_end;
  for (int signal = 0; sigwait(&signals_, &signal) == 0 && !closing_;) {
    if (signal == kWakeSignal) continue;
    // The other signals repeat by themselves, or warn of a SIGTERM to come.
    // Neither may cut the checkpoint short.
    if (signal == SIGINT || signal == SIGTERM) {
      const auto now = std::chrono::steady_clock::now();
      if (!asked_to_end) asked_to_end = now;
      if (now - *asked_to_end > kDuplicateSignalTime) DieOf(signal);
    }
    if (received_ != 0) continue;
    const internal::MutexLock lock(mutex_);
    received_ = signal;
    if (action_) action_();
  }
}

absl::Status StoppedBy(int signal, absl::Status status) {
  return WithExitStatus(std::move(status), kSignalStatus + signal);
}

}  // namespace stoker::cli
