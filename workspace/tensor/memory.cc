#include "stoker/memory.h"

#include <sched.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "stoker/status.h"
#include "workspace/base/errors.h"
#include "workspace/base/process_limits.h"
#include "workspace/base/text.h"
#include "workspace/tensor/host_memory.h"

namespace stoker {
namespace {

constexpr size_t kLargestAllocation = size_t{1} << 46;

class HeapAllocator : public Allocator {
 public:
  Device device() const override { return {}; }
  void* Allocate(size_t bytes) override {
    return internal::AllocateOnHost(bytes);
  }
  void Free(void* data, size_t /*bytes*/) override { std::free(data); }
};

// There are four size classes for each doubling, so under a fifth of a large
// buffer is wasted.
struct SizeClass {
  size_t index;
  size_t bytes;
};

SizeClass SizeClassOf(size_t bytes) {
  const size_t lines = (std::max<size_t>(bytes, 1) - 1) / kAlignment;
  const size_t shift = std::max<size_t>(std::bit_width(lines), 3) - 3;
  const size_t steps = lines >> shift;
  return {4 * shift + steps, ((steps + 1) << shift) * kAlignment};
}

}  // namespace

std::string Device::ToString() const {
  return is_cpu() ? "cpu" : internal::Cat("cuda:", index);
}

Buffer Buffer::Wrap(void* data, size_t bytes, Device device,
                    std::function<void()> release) {
  return Buffer(new Block{.data = data,
                          .capacity = bytes,
                          .device = device,
                          .release = std::move(release)});
}

absl::StatusOr<Buffer> Buffer::FromHeap(size_t bytes) {
  Buffer buffer(new Block{.capacity = bytes, .is_unpooled = true});
  buffer.block_->data = internal::AllocateOnHost(bytes);
  if (buffer.data() != nullptr) return buffer;
  return absl::ResourceExhaustedError(
      internal::Cat("out of memory on cpu: ",
                    internal::FormatBytes(static_cast<double>(bytes)),
                    " were asked for", internal::MemoryLimitNote()));
}

void Buffer::Release() {
  if (block_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (const std::shared_ptr<MemoryPool> pool = std::move(block_->pool)) {
    pool->Recycle(block_);
    return;
  }
  const std::unique_ptr<Block> wrapped(block_);
  if (wrapped->is_unpooled) std::free(wrapped->data);
  if (wrapped->release) wrapped->release();
}

std::shared_ptr<MemoryPool> MemoryPool::Create() { return Create(Options()); }

std::shared_ptr<MemoryPool> MemoryPool::Create(Options options) {
  if (options.allocator == nullptr) {
    options.allocator = std::make_shared<HeapAllocator>();
  }
  return {new MemoryPool(std::move(options)),
          internal::DeleteUnlessInherited()};
}

MemoryPool::MemoryPool(Options options)
    : options_(std::move(options)),
      device_(options_.allocator->device()),
      free_lists_(SizeClassOf(kLargestAllocation).index + 1) {}

MemoryPool::~MemoryPool() { Trim(); }

absl::StatusOr<Buffer> MemoryPool::Allocate(size_t bytes) {
  STOKER_RETURN_IF_ERROR(origin_.Check("the MemoryPool"));
  if (bytes > kLargestAllocation) return OutOfMemory(bytes);
  const SizeClass size = SizeClassOf(bytes);
  const int core = sched_getcpu();
  internal::MutexLock lock(mutex_);
  // Prefer a block that was last used on this core, since it may still be in
  // the core's cache.
  constexpr int kMostCandidates = 4;
  Buffer::Block** best = &free_lists_[size.index];
  Buffer::Block** link = best;
  for (int i = 0; i < kMostCandidates && *link != nullptr;
       ++i, link = &(*link)->next_free) {
    if ((*link)->core != core) continue;
    best = link;
    break;
  }
  Buffer::Block* block = *best;
  if (block != nullptr) {
    *best = block->next_free;
    block->core = core;
  }
  return HandOut(block, size.bytes, /*exact=*/false, lock);
}

absl::StatusOr<Buffer> MemoryPool::AllocateExact(size_t bytes) {
  STOKER_RETURN_IF_ERROR(origin_.Check("the MemoryPool"));
  if (bytes > kLargestAllocation) return OutOfMemory(bytes);
  bytes =
      (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
  internal::MutexLock lock(mutex_);
  for (Buffer::Block** link = &free_exact_; *link != nullptr;
       link = &(*link)->next_free) {
    if ((*link)->capacity != bytes) continue;
    return HandOut(std::exchange(*link, (*link)->next_free), bytes,
                   /*exact=*/true, lock);
  }
  // Freeing may make a device wait, so cached blocks of other sizes are freed
  // only now that a new one is needed.
  while (free_exact_ != nullptr) {
    Buffer::Block* block = std::exchange(free_exact_, free_exact_->next_free);
    stats_.bytes_cached -= block->capacity;
    const internal::MutexUnlock unlock(mutex_);
    Free(block);
  }
  return HandOut(nullptr, bytes, /*exact=*/true, lock);
}

absl::StatusOr<Buffer> MemoryPool::HandOut(Buffer::Block* cached, size_t bytes,
                                           bool exact,
                                           internal::MutexLock& lock) {
  Buffer::Block* block = cached;
  if (block != nullptr) {
    stats_.bytes_cached -= bytes;
    block->references.store(1, std::memory_order_relaxed);
  } else {
    lock.unlock();
    try {
      block = NewBlock(bytes);
    } catch (const Error& error) {
      // The allocator has failed for another reason than a lack of memory.
      return error.status();
    }
    if (block == nullptr) return OutOfMemory(bytes);
    block->is_exact = exact;
    lock.lock();
    ++(block->is_overflow ? stats_.overflows : stats_.allocations);
  }
  stats_.bytes_in_use += bytes;
  stats_.peak_bytes_in_use =
      std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  block->pool = shared_from_this();
  return Buffer(block);
}

Buffer::Block* MemoryPool::NewBlock(size_t bytes) {
  auto block = std::make_unique<Buffer::Block>();
  block->capacity = bytes;
  block->device = device_;
  block->data = options_.allocator->Allocate(bytes);
  if (block->data == nullptr) {
    Trim();
    block->data = options_.allocator->Allocate(bytes);
  }
  if (block->data == nullptr && options_.overflow_to_heap && device_.is_cpu()) {
    block->data = HeapAllocator().Allocate(bytes);
    block->is_overflow = true;
  }
  return block->data != nullptr ? block.release() : nullptr;
}

absl::Status MemoryPool::OutOfMemory(size_t bytes) const {
  return absl::ResourceExhaustedError(internal::Cat(
      "out of memory on ", device_.ToString(), ": ",
      internal::FormatBytes(static_cast<double>(bytes)),
      " were asked for, with ",
      internal::FormatBytes(static_cast<double>(stats().bytes_in_use)),
      " in use", device_.is_cpu() ? internal::MemoryLimitNote() : ""));
}

void MemoryPool::Recycle(Buffer::Block* block) {
  if (origin_.inherited()) return;
  {
    const internal::MutexLock lock(mutex_);
    stats_.bytes_in_use -= block->capacity;
    if (!block->is_overflow &&
        stats_.bytes_cached + block->capacity <= options_.max_cached_bytes) {
      stats_.bytes_cached += block->capacity;
      block->next_free = std::exchange(
          block->is_exact ? free_exact_
                          : free_lists_[SizeClassOf(block->capacity).index],
          block);
      return;
    }
  }
  Free(block);
}

void MemoryPool::Trim() {
  if (origin_.inherited()) return;
  Buffer::Block* cached = nullptr;
  const auto take_all = [&](Buffer::Block*& head) {
    while (head != nullptr) {
      Buffer::Block* block = std::exchange(head, head->next_free);
      block->next_free = std::exchange(cached, block);
    }
  };
  {
    const internal::MutexLock lock(mutex_);
    for (Buffer::Block*& head : free_lists_) take_all(head);
    take_all(free_exact_);
    stats_.bytes_cached = 0;
  }
  // Blocks are freed without the lock, since a device's Free may wait for a
  // thread that is giving a buffer back.
  while (cached != nullptr) Free(std::exchange(cached, cached->next_free));
}

void MemoryPool::Free(Buffer::Block* block) const {
  if (block->is_overflow) {
    HeapAllocator().Free(block->data, block->capacity);
  } else {
    options_.allocator->Free(block->data, block->capacity);
  }
  delete block;
}

MemoryPool::Stats MemoryPool::stats() const {
  if (origin_.inherited()) return {};
  const internal::MutexLock lock(mutex_);
  return stats_;
}

}  // namespace stoker
