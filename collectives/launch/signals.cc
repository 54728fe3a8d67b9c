#include "collectives/launch/signals.h"

#include <pthread.h>
#include <sys/signalfd.h>
#include <unistd.h>

namespace stoker::internal {

SignalInbox::SignalInbox(bool forward) {
  sigset_t taken;
  sigemptyset(&taken);
  sigaddset(&taken, SIGPIPE);
  sigaddset(&taken, SIGXFSZ);
  for (const int number :
       {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGTSTP}) {
    struct sigaction action = {};
    sigaction(number, nullptr, &action);
    if (forward && action.sa_handler != SIG_IGN) sigaddset(&taken, number);
  }
  pthread_sigmask(SIG_BLOCK, &taken, &previous_);
  inbox_.Reset(signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
}

SignalInbox::~SignalInbox() {
  while (Take() != 0) {
  }
  pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
}

int SignalInbox::Take() {
  signalfd_siginfo info;
  while (read(inbox_.get(), &info, sizeof(info)) > 0) {
    const auto number = static_cast<int>(info.ssi_signo);
    if (number != SIGPIPE && number != SIGXFSZ) return number;
  }
  return 0;
}

}  // namespace stoker::internal
