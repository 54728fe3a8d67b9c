// Gives a Communicator its transport between GPUs.

#ifndef STOKER_GPU_NCCL_ATTACH_H_
#define STOKER_GPU_NCCL_ATTACH_H_

#include <absl/status/status.h>

#include "gpu/runtime/user_stream.h"
#include "stoker/communicator.h"

namespace stoker::internal::gpu {

// Implements AcceleratorDevice::Attach. A failure on one rank aborts `world`.
absl::Status AttachNccl(Communicator& world, UserStream user);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_NCCL_ATTACH_H_
