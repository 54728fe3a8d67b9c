#include "nets/analysis/cancellation.h"

#include <utility>

#include "stoker/status.h"

namespace stoker::internal {
namespace {

thread_local CancellationScope* innermost_scope = nullptr;

}  // namespace

CancellationScope::CancellationScope(const std::function<bool()>& cancelled)
    : cancelled_(cancelled), outer_(std::exchange(innermost_scope, this)) {}

CancellationScope::~CancellationScope() { innermost_scope = outer_; }

void CancellationScope::Poll() {
  constexpr int kPollsPerQuestion = 8192;
  for (CancellationScope* scope = innermost_scope; scope != nullptr;
       scope = scope->outer_) {
    if (scope->polls_ < kPollsPerQuestion) {
      ++scope->polls_;
    } else if (scope->cancelled_ && scope->cancelled_()) {
      throw Error(absl::CancelledError("stopped while preparing the net"));
    } else {
      scope->polls_ = 0;
    }
  }
}

}  // namespace stoker::internal
