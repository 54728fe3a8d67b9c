// Devices, and the pooled memory that tensors live in.

#ifndef STOKER_MEMORY_H_
#define STOKER_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/mutex.h"
#include "stoker/origin.h"

namespace stoker {
#pragma GCC visibility push(default)

enum class DeviceType : uint8_t { kCpu, kCuda };

struct Device {
  DeviceType type = DeviceType::kCpu;
  int index = 0;

  bool is_cpu() const { return type == DeviceType::kCpu; }
  std::string ToString() const;  // "cpu" or "cuda:0".
  friend bool operator==(const Device&, const Device&) = default;
};

// Pooled memory starts at a multiple of this many bytes.
inline constexpr size_t kAlignment = 64;

// Where a pool gets its memory. Called from several threads at once.
class Allocator {
 public:
  virtual ~Allocator() = default;
  virtual Device device() const = 0;
  // Memory aligned to kAlignment, or null if there is none. Other failures
  // throw Error.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* data, size_t bytes) = 0;
};

class MemoryPool;
namespace internal {
class BatchPool;
}  // namespace internal

// A shared handle to a run of bytes, which the last handle gives back. Copies
// may be used and dropped on different threads.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_ != nullptr) {
      block_->references.fetch_add(1, std::memory_order_relaxed);
    }
  }
  Buffer(Buffer&& other) noexcept
      : block_(std::exchange(other.block_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr) Release();
  }

  // Uninitialised memory that belongs to no pool.
  static absl::StatusOr<Buffer> FromHeap(size_t bytes);
  // The caller's memory. `release`, if set, runs when the last handle goes, on
  // that handle's thread; without it the memory must outlive all handles.
  static Buffer Wrap(void* data, size_t bytes, Device device = {},
                     std::function<void()> release = nullptr);

  void* data() const { return block_ != nullptr ? block_->data : nullptr; }
  size_t capacity() const { return block_ != nullptr ? block_->capacity : 0; }
  Device device() const {
    return block_ != nullptr ? block_->device : Device();
  }
  // Stoker's own. Whether this is the only handle, and to memory from `pool`.
  bool IsReusableIn(const MemoryPool& pool) const {
    return block_ != nullptr && block_->pool.get() == &pool &&
           block_->references.load(std::memory_order_acquire) == 1;
  }

 private:
  friend class MemoryPool;
  friend class internal::BatchPool;

  struct Block {
    std::atomic<int64_t> references{1};
    void* data = nullptr;
    size_t capacity = 0;
    Device device;
    std::shared_ptr<MemoryPool> pool;  // Null if wrapped, or while cached.
    std::function<void()> release;
    Block* next_free = nullptr;
    int core = -1;  // Where it was last handed out.
    bool is_overflow = false;
    bool is_exact = false;
    bool is_unpooled = false;  // From FromHeap.
  };

  explicit Buffer(Block* block) : block_(block) {}
  void Release();

  Block* block_ = nullptr;
};

// Keeps freed memory by size, so steady work takes none from the system. Safe
// for several threads. It lives as long as any of its buffers.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  struct Options {
    std::shared_ptr<Allocator> allocator;  // Null: the host's heap.
    // Freed memory beyond this goes back to the allocator.
    size_t max_cached_bytes = size_t{1} << 30;
    // When the allocator has nothing left, use the heap, without caching it.
    // For pools on the host.
    bool overflow_to_heap = false;
  };
  struct Stats {
    int64_t allocations = 0;  // Calls to the allocator so far.
    size_t bytes_in_use = 0;
    size_t peak_bytes_in_use = 0;
    size_t bytes_cached = 0;
    int64_t overflows = 0;  // Buffers that came from the heap instead.
  };

  static std::shared_ptr<MemoryPool> Create();
  static std::shared_ptr<MemoryPool> Create(Options options);
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  // At least `bytes` of uninitialised memory, or an error with the sizes.
  absl::StatusOr<Buffer> Allocate(size_t bytes);
  // The same for memory that lasts: it is not rounded up to a size class. Once
  // freed, it is kept only until such a call asks for another size.
  absl::StatusOr<Buffer> AllocateExact(size_t bytes);
  // Gives all cached memory back to the allocator.
  void Trim();

  Device device() const { return device_; }
  Stats stats() const;

 private:
  friend class Buffer;

  explicit MemoryPool(Options options);
  absl::StatusOr<Buffer> HandOut(Buffer::Block* cached, size_t bytes,
                                 bool exact, internal::MutexLock& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Buffer::Block* NewBlock(size_t bytes);
  absl::Status OutOfMemory(size_t bytes) const;
  void Recycle(Buffer::Block* block);
  void Free(Buffer::Block* block) const;

  const internal::Origin origin_;
  const Options options_;
  const Device device_;
  mutable internal::Mutex mutex_;
  std::vector<Buffer::Block*> free_lists_
      ABSL_GUARDED_BY(mutex_);  // By size class.
  Buffer::Block* free_exact_ ABSL_GUARDED_BY(mutex_) = nullptr;
  Stats stats_ ABSL_GUARDED_BY(mutex_);
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_MEMORY_H_
