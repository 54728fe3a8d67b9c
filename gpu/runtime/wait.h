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

// Calls `done` until it gives true or an error; so a wait is cancelled by an
// error from `done`. It spins briefly, then sleeps between calls. A long wait
// is logged as "`what()` for 10 s", and at `timeout` on the context's clock it
// ends with that text, as DeadlineExceeded. IsTimeout does not hold, since that
// would tell a net's caller to run it again.
absl::Status PollUntil(Context& context, absl::Duration timeout,
                       absl::FunctionRef<absl::StatusOr<bool>()> done,
                       absl::FunctionRef<std::string()> what);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_WAIT_H_
