// Copies between pageable memory and a device.

#ifndef STOKER_GPU_BACKEND_STAGING_H_
#define STOKER_GPU_BACKEND_STAGING_H_

#include <array>
#include <cstddef>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "gpu/runtime/stream.h"
#include "stoker/memory.h"
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

// The driver would stage a copy of pageable memory itself, but would block
// without a deadline. This class stages it through a ring of pinned pages, so
// the host fills or empties one page while the device copies another. Safe for
// several threads, which take turns.
class StagingRing {
 public:
  static constexpr size_t kPageBytes = size_t{1} << 20;
  static constexpr size_t kPages = 4;

  explicit StagingRing(Stream& stream) : stream_(stream) {}
  absl::Status Start(MemoryPool& pinned_pool);

  // `from` may change once this returns. It waits only if the ring is full.
  absl::Status Upload(void* to, const void* from, size_t bytes);
  // Waits for the copy, and so for all earlier work.
  absl::Status Download(void* to, const void* from, size_t bytes);

 private:
  // Returns space for `bytes`, at most a page, that no queued copy uses.
  absl::StatusOr<std::byte*> Take(size_t bytes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Stream& stream_;
  Buffer memory_;  // Set by Start.

  Mutex mutex_;  // Also guards the bytes in `memory_`.
  // For each page, the event that was recorded when the ring last moved off it.
  std::array<Event, kPages> last_use_ ABSL_GUARDED_BY(mutex_);
  // The current page, and how many of its bytes are taken.
  size_t page_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t used_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_STAGING_H_
