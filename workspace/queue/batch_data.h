// What a Batch points to, and how it gets back to its producer for reuse.

#ifndef STOKER_WORKSPACE_QUEUE_BATCH_DATA_H_
#define STOKER_WORKSPACE_QUEUE_BATCH_DATA_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "stoker/batch.h"
#include "stoker/memory.h"
#include "stoker/tensor.h"
#include "workspace/base/export.h"
#include "workspace/base/name_index.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Data that different threads write is kept this far apart.
inline constexpr size_t kCacheLine = 64;

// Prefetches a cache line for writing, taking it from any other core.
inline void PrefetchToWrite(const void* address) {
#if defined(__x86_64__)
  // The builtin prefetches only for reading, unless the whole file is compiled
  // for a processor with this instruction.
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, /*rw=*/1);
#endif
}

// What a source that is not indexed needs in order to resume after a batch. It
// describes the chunk in which the batch ends. A data set uses only
// `bad_records`, and counts that chunk in it too.
struct ResumeMark {
  Buffer cursor;  // The source's saved state from before the chunk.
  int64_t cursor_bytes = 0;
  int64_t call = 0;            // The number of the call that made the chunk.
  int64_t used = 0;            // The chunk's consumed samples and bad records.
  int64_t bad_records = 0;     // Records skipped in the epoch before the chunk.
  uint64_t bucket_digest = 0;  // A digest of the chunk's order in buckets.
};

struct MarkedInfo : BatchInfo {
  ResumeMark mark;
};

class BatchPool;

struct alignas(kCacheLine) STOKER_EXPORT BatchData {
  // A handle that takes over one reference to `data`.
  static Batch Adopt(BatchData* data) { return Batch(data); }
  // Returns null for a batch without blobs.
  static const BatchData* Of(const Batch& batch) { return batch.data_; }
  std::atomic<int32_t> references{1};
  // Set by the producer if MayKeepAll holds, so that the consumer need not
  // check the tensors when it returns the batch.
  bool keeps_tensors = false;
  BatchData* next_free = nullptr;
  int64_t size = 0;
  int64_t padding = 0;
  std::vector<Tensor> tensors;  // One for each of the blob names.
  std::shared_ptr<BatchPool> batch_pool;
  MarkedInfo info;

  int64_t CountBytes() const;
};

struct DropReference {
  void operator()(BatchData* data) const;
};

// One reference to a batch, through which its producer may write.
using OwnedBatch = std::unique_ptr<BatchData, DropReference>;

// Returns another reference to `data`.
inline OwnedBatch Share(BatchData& data) {
  data.references.fetch_add(1, std::memory_order_relaxed);
  return OwnedBatch(&data);
}

// A pool of used batches, which keep their small buffers, so that a fast stream
// neither allocates nor takes the memory pool's lock. The producer calls Take.
// Whichever thread drops a batch's last reference pushes it onto a lock-free
// list, and Take moves that whole list to its own spares when they run out.
class STOKER_EXPORT BatchPool : public std::enable_shared_from_this<BatchPool> {
 public:
  // Take allocates the first `stock` batches even if others have come back.
  // With that many spare, it seldom touches the shared list.
  BatchPool(std::vector<std::string> names, std::shared_ptr<MemoryPool> pool,
            int stock = 0);

  // Returns a batch with stale contents. The producer serialises Take and
  // Close.
  OwnedBatch Take();
  // Frees the pooled batches, and those that come back later. Batches keep this
  // object alive, so the producer must call this in the end.
  void Close();
  // Puts a batch back. Any thread may call this, without a lock.
  void Return(BatchData* data);

  // Whether all of `tensors` may stay with a batch while it is pooled.
  bool MayKeepAll(const std::vector<Tensor>& tensors) const;

  const std::vector<std::string>& names() const { return names_.names(); }
  // Returns names().size() if there is no such blob.
  size_t IndexOf(std::string_view name) const { return names_.Find(name); }

 private:
  bool MayKeep(const Tensor& tensor) const;

  const NameIndex names_;
  const std::shared_ptr<MemoryPool> pool_;
  alignas(kCacheLine) std::atomic<BatchData*> returned_{nullptr};
  alignas(kCacheLine) BatchData* spare_ = nullptr;
  int stock_to_make_;
  BatchData closed_mark_;  // Its address in `returned_` means closed.
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_QUEUE_BATCH_DATA_H_
