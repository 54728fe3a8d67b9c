// Stoker's own: it is installed only because public classes have such fields.
//
// A forked child inherits objects without their threads, and maybe with locked
// mutexes. An object that has either keeps an Origin, fails its calls in a
// child, and leaves its state alone when the child destroys it.

#ifndef STOKER_ORIGIN_H_
#define STOKER_ORIGIN_H_

#include <atomic>
#include <memory>
#include <string_view>
#include <utility>

#include <absl/status/status.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Exported classes have these as fields.

// The process in which an object was made.
class Origin {
 public:
  Origin();

  // Whether this process is a fork of that one.
  bool inherited() const {
    return forks_ != fork_count_->load(std::memory_order_relaxed);
  }

  // Returns FailedPrecondition in a child. `what` is the object, as in "the
  // communicator".
  absl::Status Check(std::string_view what) const {
    return inherited() ? InheritedError(what) : absl::OkStatus();
  }

 private:
  static absl::Status InheritedError(std::string_view what);

  // Counts the forks that led to this process. A module that has a copy of this
  // library has a counter of its own, so the object remembers which it read.
  const std::atomic<int>* fork_count_;
  int forks_;
};

// Deletes an object, unless the process is a fork of the one that made it.
struct DeleteUnlessInherited {
  template <typename T>
  void operator()(T* object) const {
    if (!origin.inherited()) delete object;
  }

  Origin origin;
};

// Like std::make_shared, for an object whose destructor must not run in a
// child.
template <typename T, typename... Args>
std::shared_ptr<T> MakeSharedInProcess(Args&&... args) {
  return {new T(std::forward<Args>(args)...), DeleteUnlessInherited()};
}

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_ORIGIN_H_
