// One buffer for a net's temporaries, which share it over time.

#ifndef STOKER_NETS_EXECUTOR_ARENA_H_
#define STOKER_NETS_EXECUTOR_ARENA_H_

#include <cstddef>
#include <vector>

#include "nets/executor/net_blob.h"

namespace stoker::internal {

class NetArena {
 public:
  struct LiveRange {
    NetBlob* blob;
    size_t first, last;  // The first and last operator that use the blob.
  };

  // Allocates a new buffer, and gives each blob an offset in it with room for
  // its capacity. The old buffer is never written again, and lasts as long as
  // tensors refer to it.
  absl::Status LayOut(std::vector<LiveRange> live_ranges, MemoryPool& pool);
  // Points the blob's tensor at its offset in the buffer. The tensor must fit
  // the blob's capacity.
  absl::Status Place(NetBlob& blob, DataType type, const Shape& shape) const;

  bool Holds(const Tensor& tensor) const {
    return buffer_.data() != nullptr &&
           tensor.buffer().data() == buffer_.data();
  }
  const Buffer& buffer() const { return buffer_; }

 private:
  // Returns the size that the blobs take together.
  static size_t AssignOffsets(std::vector<LiveRange>& live_ranges);

  Buffer buffer_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_ARENA_H_
