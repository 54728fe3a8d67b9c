// Caching pools for device and pinned memory.
//
// A device pool belongs to one stream. A buffer goes back to it as soon as the
// host lets go, though work that uses it may still be in that stream; whatever
// uses it next comes later in the same stream. Work on any other stream must
//   1. wait for an event that was recorded on the pool's stream after the
//      buffer was allocated, and
//   2. hold a handle until it is done, or until the pool's stream has been told
//      to wait for it.
// The host writes pinned memory at once, so there a handle must be held until
// the copy is done.

#ifndef STOKER_GPU_RUNTIME_POOLS_H_
#define STOKER_GPU_RUNTIME_POOLS_H_

#include <memory>

#include "gpu/runtime/stream.h"
#include "stoker/memory.h"

namespace stoker::internal::gpu {

// Neither gives memory back to the driver until it is trimmed, runs out or is
// destroyed. Each keeps `stream` alive, and waits for it before it frees.
std::shared_ptr<MemoryPool> CreateDevicePool(std::shared_ptr<Stream> stream);
// Its tensors are on the host, and any device can copy them.
std::shared_ptr<MemoryPool> CreatePinnedPool(std::shared_ptr<Stream> stream);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_POOLS_H_
