// The blobs of some samples, which travel together.

#ifndef STOKER_BATCH_H_
#define STOKER_BATCH_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "stoker/tensor.h"

namespace stoker {

namespace internal {
struct BatchData;
}  // namespace internal
#pragma GCC visibility push(default)

// Where a batch stands in its source's stream.
struct BatchInfo {
  int64_t index = 0;  // Batches before this one since the source started.
  int64_t epoch = 0;
  // Samples before this batch in the epoch, on all ranks, so it can key
  // randomness by sample. For a data set it counts records. Ranks of a stream
  // that do not agree count every batch as full.
  int64_t position = 0;
  // The samples of this step on all ranks together span these positions.
  int64_t global_begin = 0;
  int64_t global_end = 0;
  // This rank's EpochCounts::skipped up to the end of this batch, without what
  // the source has read ahead.
  int64_t skipped = 0;
};

// A shared, read-only handle. A batch never changes while anyone holds it or
// one of its tensors, and may outlive its source. A default-made or moved-from
// batch has no blobs. Copies may be used and dropped on different threads.
class Batch {
 public:
  Batch() = default;

  Batch(const Batch& other);
  Batch(Batch&& other) noexcept : data_(std::exchange(other.data_, nullptr)) {}
  Batch& operator=(Batch other) noexcept {
    std::swap(data_, other.data_);
    return *this;
  }
  ~Batch() {
    if (data_ != nullptr) Release();
  }

  // The number of real samples. It is 0 for a rank's empty slice of a data set.
  int64_t size() const;
  // Zeroed samples that follow the real ones, if the source pads.
  int64_t padding() const;
  const BatchInfo& info() const;

  // The blobs and their names, in the source's order. These, and spans of their
  // values, are valid while this batch is held; a loop over an epoch holds each
  // for one turn.
  std::span<const std::string> names() const;
  std::span<const Tensor> tensors() const;

  // Throws Error if there is no such blob.
  const Tensor& operator[](std::string_view name) const;
  absl::StatusOr<const Tensor*> Find(std::string_view name) const;

 private:
  friend struct internal::BatchData;

  explicit Batch(internal::BatchData* adopted) : data_(adopted) {}
  void Release();

  internal::BatchData* data_ = nullptr;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_BATCH_H_
