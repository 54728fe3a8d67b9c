// Takes signals for the launcher's poll loop, without setting any handler.

#ifndef STOKER_COLLECTIVES_LAUNCH_SIGNALS_H_
#define STOKER_COLLECTIVES_LAUNCH_SIGNALS_H_

#include <csignal>

#include "workspace/base/files.h"

namespace stoker::internal {

// While it lives, its thread blocks the signals that a failed write raises and,
// with `forward`, those meant for the ranks, unless they are being ignored.
class SignalInbox {
 public:
  explicit SignalInbox(bool forward);
  SignalInbox(const SignalInbox&) = delete;
  SignalInbox& operator=(const SignalInbox&) = delete;
  ~SignalInbox();

  // The descriptor is readable when there is a signal. It is negative, with
  // errno set, if the constructor failed.
  int descriptor() const { return inbox_.get(); }
  // Returns the next signal for the ranks, or 0.
  int Take();

 private:
  sigset_t previous_ = {};
  FileDescriptor inbox_;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_LAUNCH_SIGNALS_H_
