// Ends the work on a large net early. Checking, differentiating and planning
// reach each other through shape rules, so the request travels with the thread.

#ifndef STOKER_NETS_ANALYSIS_CANCELLATION_H_
#define STOKER_NETS_ANALYSIS_CANCELLATION_H_

#include <functional>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// While it lives, this thread's work on nets fails as Cancelled once
// `cancelled` returns true. That is asked only after every several thousand
// operators, so the work on a small net always finishes. Scopes nest.
class CancellationScope {
 public:
  // `cancelled` may be empty, and must outlive the scope.
  explicit CancellationScope(const std::function<bool()>& cancelled);
  explicit CancellationScope(std::function<bool()>&& cancelled) = delete;
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope();

  // Counts one operator's worth of work. Throws Error if a scope is cancelled,
  // and then does so at each later call.
  static void Poll();

 private:
  const std::function<bool()>& cancelled_;
  CancellationScope* const outer_;
  int polls_ = 0;
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_CANCELLATION_H_
