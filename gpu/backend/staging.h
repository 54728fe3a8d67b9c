// Copies between pageable memory and a device.

#ifndef STOKER_GPU_BACKEND_STAGING_H_
#define STOKER_GPU_BACKEND_STAGING_H_

#include <array>
#include <cstddef>
#include <mutex>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "gpu/runtime/stream.h"
#include "stoker/memory.h"

namespace stoker::internal::gpu {

// The driver would stage such a copy itself, but block without a deadline. Here
// it goes through a ring of pinned pages, so the host fills or empties one
// while the device copies another. Safe for several threads, which take turns.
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
  // Room for at most a page, which no queued copy uses.
  absl::StatusOr<std::byte*> Take(size_t bytes);

  Stream& stream_;
  std::mutex mutex_;
  Buffer memory_;
  std::array<Event, kPages> last_use_;  // Of the pages that have been left.
  size_t page_ = 0;
  size_t used_ = 0;  // Of that page.
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_BACKEND_STAGING_H_
