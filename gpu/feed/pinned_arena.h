// Pinned memory that is taken from the driver in slabs, and then shared out.

#ifndef STOKER_GPU_FEED_PINNED_ARENA_H_
#define STOKER_GPU_FEED_PINNED_ARENA_H_

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/memory.h"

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
  absl::StatusOr<void*> AddSlab(size_t bytes, size_t taken);

  const std::shared_ptr<MemoryPool> driver_;
  const size_t most_bytes_;

  // One thread grows it at a time, while others may take and free buffers.
  std::mutex growth_mutex_;
  size_t slab_bytes_ = 0;

  mutable std::mutex mutex_;
  std::map<const char*, Buffer> slabs_;
  std::map<char*, size_t> gaps_;  // No two touch within a slab.
  absl::Status refusal_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_FEED_PINNED_ARENA_H_
