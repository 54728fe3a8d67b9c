#include "gpu/feed/pinned_arena.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

#include "workspace/base/errors.h"

namespace stoker::internal::gpu {

PinnedArena::PinnedArena(std::shared_ptr<MemoryPool> driver, size_t most_bytes)
    : driver_(std::move(driver)), most_bytes_(most_bytes) {}

absl::Status PinnedArena::TakeAllAtOnce() {
  const MutexLock growing(growth_mutex_);
  return most_bytes_ > 0 ? AddSlab(most_bytes_, 0).status() : absl::OkStatus();
}

void* PinnedArena::Allocate(size_t bytes) {
  if (void* data = TakeFromGap(bytes)) return data;
  const MutexLock growing(growth_mutex_);
  // Another thread may have added a slab meanwhile.
  if (void* data = TakeFromGap(bytes)) return data;
  const size_t room = most_bytes_ - slab_bytes_;
  if (bytes > room || !refusal().ok()) return nullptr;
  // Pinning is slow, so each slab grows the arena by about a quarter. Its size
  // is a whole number of buffers of the requested size.
  constexpr size_t kSmallSlabBytes = size_t{16} << 20;
  const size_t wanted =
      std::clamp(std::max(kSmallSlabBytes, slab_bytes_ / 4), bytes, room);
  return AddSlab(wanted / bytes * bytes, bytes).value_or(nullptr);
}

// A pool asks for multiples of kAlignment, so all gaps stay aligned.
void* PinnedArena::TakeFromGap(size_t bytes) {
  const MutexLock lock(mutex_);
  const auto gap = std::ranges::find_if(
      gaps_, [&](const auto& entry) { return entry.second >= bytes; });
  if (gap == gaps_.end()) return nullptr;
  const auto [start, length] = *gap;
  gaps_.erase(gap);
  if (length > bytes) gaps_[start + bytes] = length - bytes;
  return start;
}

absl::StatusOr<void*> PinnedArena::AddSlab(size_t bytes, size_t taken) {
  absl::StatusOr<Buffer> slab = driver_->AllocateExact(bytes);
  const MutexLock lock(mutex_);
  if (!slab.ok()) {
    refusal_ = Annotate(slab.status(), "pinning memory for batches");
    return refusal_;
  }
  auto* start = static_cast<char*>(slab->data());
  slabs_[start] = *std::move(slab);
  slab_bytes_ += bytes;
  if (bytes > taken) gaps_[start + taken] = bytes - taken;
  return start;
}

void PinnedArena::Free(void* data, size_t bytes) {
  const MutexLock lock(mutex_);
  const auto absorb_next = [&](auto gap) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto next = std::next(gap);
    // Slabs may lie side by side, but no copy may cross from one to the next.
    if (next == gaps_.end() || gap->first + gap->second != next->first ||
        slabs_.contains(next->first)) {
      return;
    }
    gap->second += next->second;
    gaps_.erase(next);
  };
  const auto freed = gaps_.emplace(static_cast<char*>(data), bytes).first;
  absorb_next(freed);
  if (freed != gaps_.begin()) absorb_next(std::prev(freed));
}

bool PinnedArena::Contains(const void* data) const {
  const MutexLock lock(mutex_);
  const auto above = slabs_.upper_bound(static_cast<const char*>(data));
  if (above == slabs_.begin()) return false;
  const Buffer& slab = std::prev(above)->second;
  return reinterpret_cast<uintptr_t>(data) -
             reinterpret_cast<uintptr_t>(slab.data()) <
         slab.capacity();
}

absl::Status PinnedArena::refusal() const {
  const MutexLock lock(mutex_);
  return refusal_;
}

}  // namespace stoker::internal::gpu
