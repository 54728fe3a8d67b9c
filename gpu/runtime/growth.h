// Keeping the driver's allocations apart from collectives.

#ifndef STOKER_GPU_RUNTIME_GROWTH_H_
#define STOKER_GPU_RUNTIME_GROWTH_H_

#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "gpu/runtime/stream.h"
#include "stoker/context.h"

namespace stoker::internal::gpu {

// An allocation may wait for every kernel of the process while it blocks
// launches; between two ranks' launches of one collective, that is a deadlock.
//
// A rank takes a fence before it launches a collective, and drops it, on any
// thread, when all ranks of this process have launched it or it has ended. No
// memory is allocated from the driver or freed meanwhile, so a fence's holder
// must not do either, nor wait for a thread that may. Fences never wait for
// each other. The driver belongs to the process, and so does this state.
class GrowthFence {
 public:
  // Waits only for allocations that have begun.
  static absl::StatusOr<GrowthFence> Raise(Context& context,
                                           absl::Duration timeout);

  GrowthFence() = default;
  GrowthFence(GrowthFence&& other) noexcept
      : raised_(std::exchange(other.raised_, false)) {}
  GrowthFence& operator=(GrowthFence other) noexcept {
    std::swap(raised_, other.raised_);
    return *this;
  }
  ~GrowthFence();

 private:
  bool raised_ = false;
};

// Waits until no fence is up, and calls `grow` with the stream's device
// current. For all that takes memory from the driver or gives it back, and for
// a library's call that may load a kernel, which waits for the device too.
absl::Status Grow(const Stream& stream, absl::FunctionRef<absl::Status()> grow);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_GROWTH_H_
