// Pinned memory that is taken from the driver in slabs, and then shared out.

#ifndef STOKER_GPU_FEED_PINNED_ARENA_H_
#define STOKER_GPU_FEED_PINNED_ARENA_H_

#include <cstddef>
#include <map>
#include <memory>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/memory.h"
#include "workspace/base/mutex.h"

namespace stoker::internal::gpu {

// It adds a slab when a buffer finds no room, and keeps all slabs to its end.
// So it grows to what the batches in flight need, and from then on no fetcher
// thread calls the driver. A MemoryPool in front of it serves steady sizes.
class PinnedArena final : public Allocator {
 public:
  // The slabs come from `driver`, and have at most `most_bytes` together.
  PinnedArena(std::shared_ptr<MemoryPool> driver, size_t most_bytes);

  // Takes all that it may have as one slab. Call it before any Allocate.
  absl::Status TakeAllAtOnce();

  Device device() const override { return {}; }
  void* Allocate(size_t bytes) override;
  void Free(void* data, size_t bytes) override;

  bool Contains(const void* data) const;
  // Why the driver refused a slab, if it has. It is not asked again.
  absl::Status refusal() const;

 private:
  void* TakeFromGap(size_t bytes);
  // Keeps the slab's first `taken` bytes out of the gaps, and returns them.
  absl::StatusOr<void*> AddSlab(size_t bytes, size_t taken)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(growth_mutex_);

  const std::shared_ptr<MemoryPool> driver_;
  const size_t most_bytes_;

  // Lets one thread at a time add a slab. That is slow, so other threads may
  // allocate and free under `mutex_` meanwhile. It is locked before `mutex_`.
  Mutex growth_mutex_;
  size_t slab_bytes_ ABSL_GUARDED_BY(growth_mutex_) = 0;

  mutable Mutex mutex_;
  std::map<const char*, Buffer> slabs_ ABSL_GUARDED_BY(mutex_);
  // The start and length of each free range. Neighbours in a slab are merged.
  std::map<char*, size_t> gaps_ ABSL_GUARDED_BY(mutex_);
  absl::Status refusal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_FEED_PINNED_ARENA_H_
