// Keeps the CUDA driver's allocations from overlapping the launch of a
// collective. "Growth" is any call that takes memory from the driver, returns
// it, or loads a kernel.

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

// A driver allocation may block new launches while it waits for every running
// kernel of the process. If that happens after one rank has launched a
// collective and before another has, the process deadlocks.
//
// So a rank raises a fence before it launches a collective, and destroys it, on
// any thread, when all ranks of this process have launched the collective or it
// has ended. Grow waits while any fence is raised, so a fence's holder must not
// allocate or free driver memory, nor wait for a thread that may. Fences never
// wait for each other. The state is global, because the whole process shares
// the driver.
class GrowthFence {
 public:
  // Raises a fence. Waits only for calls of Grow that are already running.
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

// Waits until no fence is raised, and calls `grow` with the stream's device
// current. Use it for every call that allocates or frees driver memory, and for
// a library call that may load a kernel, since loading waits for the device
// too.
absl::Status Grow(const Stream& stream, absl::FunctionRef<absl::Status()> grow);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_GROWTH_H_
