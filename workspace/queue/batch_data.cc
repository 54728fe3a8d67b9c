#include "workspace/queue/batch_data.h"

#include <algorithm>
#include <span>
#include <utility>

namespace stoker::internal {

int64_t BatchData::CountBytes() const {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    bytes += tensor.num_bytes();
    if (tensor.is_ragged() || tensor.type() == DataType::kBytes) {
      bytes += tensor.list_offsets().size_bytes() +
               tensor.string_offsets().size_bytes();
    }
  }
  return static_cast<int64_t>(bytes);
}

void DropReference::operator()(BatchData* data) const {
  if (data->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    data->batch_pool->Return(data);
  }
}

BatchPool::BatchPool(std::vector<std::string> names,
                     std::shared_ptr<MemoryPool> pool, int stock)
    : names_(std::move(names)), pool_(std::move(pool)), stock_to_make_(stock) {}

OwnedBatch BatchPool::Take() {
  if (stock_to_make_ > 0) {
    --stock_to_make_;
  } else if (spare_ == nullptr &&
             returned_.load(std::memory_order_relaxed) != &closed_mark_) {
    spare_ = returned_.exchange(nullptr, std::memory_order_acquire);
  }
  if (spare_ == nullptr) {
    auto fresh = std::make_unique<BatchData>();
    fresh->tensors.resize(names().size());
    fresh->batch_pool = shared_from_this();
    return OwnedBatch(fresh.release());
  }
  BatchData* data = std::exchange(spare_, spare_->next_free);
  data->references.store(1, std::memory_order_relaxed);
  data->keeps_tensors = false;
  // The next spare batches were last used on a consumer's core. Prefetch them
  // while this one is filled.
  if (spare_ != nullptr) {
    PrefetchToWrite(spare_->next_free);
    PrefetchToWrite(&spare_->info);
    const auto handles = std::as_bytes(std::span(spare_->tensors));
    for (size_t at = 0; at < handles.size(); at += kCacheLine)
      PrefetchToWrite(&handles[at]);
  }
  return OwnedBatch(data);
}

bool BatchPool::MayKeep(const Tensor& tensor) const {
  // A larger buffer goes back to the memory pool, where it can serve any batch
  // and counts against the limit. The pool's lock costs little beside filling
  // it.
  constexpr size_t kLargestKept = 8 << 10;
  const Buffer::Block* block = tensor.buffer().block_;
  // Wrapped memory and that of another pool are never kept, since their owner
  // may be waiting for them.
  return block == nullptr || (block->capacity <= kLargestKept &&
                              (block->is_unpooled || block->pool == pool_));
}

bool BatchPool::MayKeepAll(const std::vector<Tensor>& tensors) const {
  return std::ranges::all_of(
      tensors, [this](const Tensor& tensor) { return MayKeep(tensor); });
}

void BatchPool::Return(BatchData* data) {
  if (!data->keeps_tensors) {
    for (Tensor& tensor : data->tensors) {
      if (!MayKeep(tensor) || !tensor.buffer().IsReusableIn(*pool_))
        tensor = Tensor();
    }
  }
  data->next_free = returned_.load(std::memory_order_relaxed);
  while (data->next_free != &closed_mark_) {
    if (returned_.compare_exchange_weak(data->next_free, data,
                                        std::memory_order_release,
                                        std::memory_order_relaxed)) {
      return;
    }
  }
  delete data;  // The batch may hold the last reference to this object.
}

void BatchPool::Close() {
  for (BatchData* list :
       {std::exchange(spare_, nullptr),
        returned_.exchange(&closed_mark_, std::memory_order_acquire)}) {
    while (list != nullptr && list != &closed_mark_) {
      delete std::exchange(list, list->next_free);
    }
  }
}

}  // namespace stoker::internal
