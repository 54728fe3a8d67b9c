#include "stoker/origin.h"

#include <pthread.h>

#include "workspace/base/errors.h"

namespace stoker::internal {

std::atomic<int> Origin::fork_count = 0;

Origin::Origin() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++fork_count; });
  forks_ = fork_count;
}

absl::Status Origin::InheritedError(std::string_view what) {
  return FailedPrecondition(
      what,
      " was made before this process was forked, and its threads stayed in the "
      "parent; make a new one in the child");
}

}  // namespace stoker::internal
