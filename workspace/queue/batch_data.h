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

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Data that different threads write is kept this far apart.
inline constexpr size_t kCacheLine = 64;

// Starts to take over a line that another core has.
inline void PrefetchToWrite(const void* address) {
#if defined(__x86_64__)
  // The builtin asks only to read, unless the whole file is compiled for this.
  asm("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, /*rw=*/1);
#endif
}

// What a source that is not indexed needs to go on after a batch.
struct ResumeMark {
  Buffer cursor;  // Its state before the chunk in which the batch ends.
  int64_t cursor_bytes = 0;
  int64_t call = 0;            // That chunk's number.
  int64_t used = 0;            // Its samples and bad records that are done.
  int64_t bad_records = 0;     // Skipped in the epoch, before that chunk.
  uint64_t bucket_digest = 0;  // Of how buckets order that chunk.
};

struct MarkedInfo : BatchInfo {
  ResumeMark mark;
};

class BatchShelf;

struct alignas(kCacheLine) STOKER_EXPORT BatchData {
  // A handle that takes over one reference to `data`.
  static Batch Adopt(BatchData* data) { return Batch(data); }
  // Null for a batch without blobs.
  static const BatchData* Of(const Batch& batch) { return batch.data_; }
  std::atomic<int32_t> references{1};
  // The producer has found MayKeepAll, which spares the consumer the look.
  bool keeps_tensors = false;
  BatchData* next_free = nullptr;
  int64_t size = 0;
  int64_t padding = 0;
  std::vector<Tensor> tensors;  // One for each of the shelf's names.
  std::shared_ptr<BatchShelf> shelf;
  MarkedInfo info;

  int64_t CountBytes() const;
};

struct DropReference {
  void operator()(BatchData* data) const;
};

// One reference to a batch, as its producer holds it: writable.
using OwnedBatch = std::unique_ptr<BatchData, DropReference>;

// One more reference.
inline OwnedBatch Share(BatchData& data) {
  data.references.fetch_add(1, std::memory_order_relaxed);
  return OwnedBatch(&data);
}

// Holds used batches together with their small buffers, so that a fast stream
// neither allocates nor takes the pool's lock.
class STOKER_EXPORT BatchShelf
    : public std::enable_shared_from_this<BatchShelf> {
 public:
  // The first `stock` batches are new. With that many to spare, the producer
  // collects those that came back seldom, and many at a time.
  BatchShelf(std::vector<std::string> names, std::shared_ptr<MemoryPool> pool,
             int stock = 0);

  // A batch with stale contents. The producer serialises Take and Close.
  OwnedBatch Take();
  // Frees the shelved batches, and those that come back later. Batches keep
  // their shelf alive, so the producer must call this in the end.
  void Close();
  // From any thread, without a lock.
  void Return(BatchData* data);

  bool MayKeepAll(const std::vector<Tensor>& tensors) const;

  const std::vector<std::string>& names() const { return names_; }

 private:
  bool MayKeep(const Tensor& tensor) const;

  const std::vector<std::string> names_;
  const std::shared_ptr<MemoryPool> pool_;
  alignas(kCacheLine) std::atomic<BatchData*> returned_{nullptr};
  alignas(kCacheLine) BatchData* spare_ = nullptr;
  int stock_to_make_;
  BatchData closed_mark_;  // Its address in `returned_` means closed.
};

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_QUEUE_BATCH_DATA_H_
