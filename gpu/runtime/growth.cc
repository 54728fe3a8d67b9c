#include "gpu/runtime/growth.h"

#include <atomic>

#include <absl/cleanup/cleanup.h>

#include "gpu/runtime/runtime.h"
#include "gpu/runtime/wait.h"

namespace stoker::internal::gpu {
namespace {

// If positive, the number of raised fences. If negative, minus the number of
// threads inside Grow. The two sides exclude each other.
std::atomic<int> fence_balance{0};

constexpr int kFenceSide = 1;
constexpr int kGrowthSide = -1;

bool TryToJoin(int side) {
  int balance = fence_balance.load();
  while (balance * side >= 0) {
    if (fence_balance.compare_exchange_weak(balance, balance + side)) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<GrowthFence> GrowthFence::Raise(Context& context,
                                               absl::Duration timeout) {
  STOKER_RETURN_IF_ERROR(PollUntil(
      context, timeout, [] { return TryToJoin(kFenceSide); },
      [] { return "a collective has waited for a CUDA allocation to end"; }));
  GrowthFence fence;
  fence.raised_ = true;
  return fence;
}

GrowthFence::~GrowthFence() {
  if (raised_) fence_balance -= kFenceSide;
}

absl::Status Grow(const Stream& stream,
                  absl::FunctionRef<absl::Status()> grow) {
  STOKER_RETURN_IF_ERROR(PollUntil(
      *stream.context(), stream.timeout(),
      [] { return TryToJoin(kGrowthSide); },
      [&] {
        return Cat("an allocation for ", Quoted(stream.name()),
                   " has waited for all ranks to launch a collective");
      }));
  const absl::Cleanup leave = [] { fence_balance -= kGrowthSide; };
  const DeviceGuard guard(stream.device().index);
  STOKER_RETURN_IF_ERROR(guard.status());
  return grow();
}

}  // namespace stoker::internal::gpu
