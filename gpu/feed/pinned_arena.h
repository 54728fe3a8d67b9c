// Pinned memory that is taken from the driver in slabs, and then shared out.

#ifndef STOKER_GPU_FEED_PINNED_ARENA_H_
#define STOKER_GPU_FEED_PINNED_ARENA_H_

#include <cstddef>
#include <map>
#include <memory>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/memory.h"
#include "stoker/mutex.h"

namespace stoker::internal::gpu {

// The arena adds a slab when no gap fits a buffer, and keeps all slabs until it
// is destroyed. So it grows to what the batches in flight need, and from then
// on no fetcher thread calls the driver. The feed puts a MemoryPool in front of
// it, which caches the sizes that repeat.
class PinnedArena final : public Allocator {
 public:
  // The slabs come from `driver`, and have at most `most_bytes` together.
  PinnedArena(std::shared_ptr<MemoryPool> driver, size_t most_bytes);

  // Allocates all of `most_bytes` as one slab. Call it before any Allocate.
  absl::Status TakeAllAtOnce();

  Device device() const override { return {}; }
  void* Allocate(size_t bytes) override;
  void Free(void* data, size_t bytes) override;

  bool Contains(const void* data) const;
  // The error with which the driver refused a slab, or OK. After a refusal, the
  // arena stops growing.
  absl::Status refusal() const;

 private:
  void* TakeFromGap(size_t bytes);
  // Adds a slab of `bytes` and returns its start. The first `taken` bytes go to
  // the caller, and the rest becomes a gap.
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
