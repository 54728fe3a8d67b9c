#include "stoker/origin.h"

#include <pthread.h>

#include "workspace/base/errors.h"

namespace stoker::internal {

Origin::Origin() {
  static std::atomic<int> fork_count = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
  fork_count_ = &fork_count;
  forks_ = fork_count;
}

absl::Status Origin::InheritedError(std::string_view what) {
  return FailedPrecondition(
      what,
      " was made before this process was forked, and works only in the parent; "
      "make a new one in the child");
}

}  // namespace stoker::internal
