// One buffer for a net's temporaries, which share it over time.

#ifndef STOKER_NETS_EXECUTOR_ARENA_H_
#define STOKER_NETS_EXECUTOR_ARENA_H_

#include <cstddef>
#include <vector>

#include "nets/executor/net_blob.h"

namespace stoker::internal {

class NetArena {
 public:
  struct Tenant {
    NetBlob* blob;
    size_t first, last;  // The operators between which it is alive.
  };

  // Gives each blob an offset for its capacity, in a new buffer. The old one is
  // never written again, and lasts as long as tensors in it do.
  absl::Status LayOut(std::vector<Tenant> tenants, MemoryPool& pool);
  // Makes the blob's tensor one in its place, where it must fit.
  absl::Status Place(NetBlob& blob, DataType type, const Shape& shape) const;

  bool Holds(const Tensor& tensor) const {
    return buffer_.data() != nullptr &&
           tensor.buffer().data() == buffer_.data();
  }
  const Buffer& buffer() const { return buffer_; }

 private:
  Buffer buffer_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_ARENA_H_
