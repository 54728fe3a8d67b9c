// Caching pools for device and pinned memory.
//
// A device pool belongs to one stream. A buffer returns to the pool as soon as
// the host drops its last handle, even if work that uses it is still queued.
// That is safe because the next user comes later in the same stream. Work on
// any other stream must
//   1. wait for an event that was recorded on the pool's stream after the
//      buffer was allocated, and
//   2. hold a handle until it is done, or until the pool's stream has been told
//      to wait for it.
// The host's writes to pinned memory are not ordered by any stream, so a handle
// to a pinned buffer must be held until its copy is done.

#ifndef STOKER_GPU_RUNTIME_POOLS_H_
#define STOKER_GPU_RUNTIME_POOLS_H_

#include <memory>

#include "gpu/runtime/stream.h"
#include "stoker/memory.h"

namespace stoker::internal::gpu {

// Both kinds of pool keep their memory until they are trimmed, run out of
// memory or are destroyed. A pool keeps `stream` alive, and waits for it before
// freeing.
std::shared_ptr<MemoryPool> CreateDevicePool(std::shared_ptr<Stream> stream);
// Tensors from a pinned pool are on the host, and any device can copy them.
std::shared_ptr<MemoryPool> CreatePinnedPool(std::shared_ptr<Stream> stream);

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_RUNTIME_POOLS_H_
