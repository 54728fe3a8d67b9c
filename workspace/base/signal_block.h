// Keeps asynchronous signals away from the threads that Stoker starts.

#ifndef STOKER_WORKSPACE_BASE_SIGNAL_BLOCK_H_
#define STOKER_WORKSPACE_BASE_SIGNAL_BLOCK_H_

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace stoker::internal {

// New threads inherit the signal mask, so it is set around their start.
class ScopedSignalBlock {
 public:
  ScopedSignalBlock() {
    sigset_t blocked;
    sigfillset(&blocked);
    // Faults must reach the thread that caused them, and profilers sample every
    // thread with SIGPROF.
    for (const int kept :
         {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS, SIGPROF}) {
      sigdelset(&blocked, kept);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  ScopedSignalBlock(const ScopedSignalBlock&) = delete;
  ScopedSignalBlock& operator=(const ScopedSignalBlock&) = delete;
  ~ScopedSignalBlock() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_ = {};
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_SIGNAL_BLOCK_H_
