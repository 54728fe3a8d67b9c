#include "nets/executor/arena.h"

#include <algorithm>
#include <functional>

#include "workspace/base/errors.h"

namespace stoker::internal {

// Places the largest blobs first, each in the lowest gap that is free during
// its whole lifetime.
absl::Status NetArena::LayOut(std::vector<LiveRange> live_ranges,
                              MemoryPool& pool) {
  std::ranges::stable_sort(
      live_ranges, std::greater(),
      [](const LiveRange& range) { return range.blob->capacity; });
  const auto offset_of = [](const LiveRange& range) {
    return range.blob->offset;
  };
  std::vector<LiveRange> placed;  // Sorted by offset.
  size_t size = 0;
  for (const LiveRange& range : live_ranges) {
    NetBlob& blob = *range.blob;
    blob.capacity = (blob.capacity + kAlignment - 1) / kAlignment * kAlignment;
    blob.offset = 0;
    for (const LiveRange& other : placed) {
      if (other.last < range.first || range.last < other.first) continue;
      if (blob.offset + blob.capacity <= other.blob->offset) break;
      blob.offset =
          std::max(blob.offset, other.blob->offset + other.blob->capacity);
    }
    placed.insert(std::ranges::upper_bound(placed, blob.offset, {}, offset_of),
                  range);
    size = std::max(size, blob.offset + blob.capacity);
  }
  buffer_ = Buffer();
  absl::StatusOr<Buffer> buffer = pool.AllocateExact(size);
  if (buffer.ok()) {
    buffer_ = *std::move(buffer);
    return absl::OkStatus();
  }
  // Forget the capacities, so that a later run with smaller shapes can succeed.
  for (const LiveRange& range : live_ranges) range.blob->capacity = 0;
  return buffer.status();
}

absl::Status NetArena::Place(NetBlob& blob, DataType type,
                             const Shape& shape) const {
  Tensor& tensor = *blob.tensor;
  if (tensor.data() != static_cast<char*>(buffer_.data()) + blob.offset ||
      tensor.type() != type || tensor.shape() != shape ||
      tensor.is_read_only()) {
    STOKER_ASSIGN_OR_RETURN(
        tensor, Tensor::FromBuffer(type, shape, buffer_, blob.offset));
  }
  return absl::OkStatus();
}

}  // namespace stoker::internal
