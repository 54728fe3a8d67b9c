#include "nets/executor/arena.h"

#include <algorithm>
#include <functional>

#include "nets/analysis/cancellation.h"
#include "nets/executor/first_fit.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

// Places the largest blobs first, each in the lowest gap that is free during
// its whole lifetime.
size_t NetArena::AssignOffsets(std::vector<LiveRange>& live_ranges) {
  std::ranges::stable_sort(
      live_ranges, std::greater(),
      [](const LiveRange& range) { return range.blob->capacity; });
  size_t total = 0;
  for (const LiveRange& range : live_ranges) {
    size_t& capacity = range.blob->capacity;
    capacity = (capacity + kAlignment - 1) / kAlignment * kAlignment;
    total += capacity / kAlignment;
  }
  FirstFit packer(total);
  size_t size = 0;
  for (const auto& [blob, first, last] : live_ranges) {
    CancellationScope::Poll();
    blob->offset =
        packer.Place(blob->capacity / kAlignment, first, last) * kAlignment;
    size = std::max(size, blob->offset + blob->capacity);
  }
  return size;
}

absl::Status NetArena::LayOut(std::vector<LiveRange> live_ranges,
                              MemoryPool& pool) {
  buffer_ = Buffer();
  absl::Status status = CallCatching([&] {
    STOKER_ASSIGN_OR_RETURN(buffer_,
                            pool.AllocateExact(AssignOffsets(live_ranges)));
    return absl::OkStatus();
  });
  if (status.ok()) return status;
  // Forget the capacities, so that a later run with smaller shapes can succeed.
  for (const LiveRange& range : live_ranges) range.blob->capacity = 0;
  return status;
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
