// Waiting for a device. CUDA's own waits have no deadline, so ours poll.

#ifndef STOKER_GPU_RUNTIME_WAIT_H_
#define STOKER_GPU_RUNTIME_WAIT_H_

#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/context.h"

namespace stoker::internal::gpu {

// Calls `done` until it returns true or an error, so `done` can cancel the
// wait. It spins briefly, then sleeps between calls. A long wait is logged as
// "`what()` for 10 s". After `timeout` on the context's clock, the result is
// DeadlineExceeded with that text. IsTimeout is false for that error, since it
// would tell the caller of a net that running it again is safe.
absl::Status PollUntil(Context& context, absl::Duration timeout,
                       absl::FunctionRef<absl::StatusOr<bool>()> done,
                       absl::FunctionRef<std::string()> what);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_WAIT_H_
