// What moves the bytes of operations that the ranks have agreed on.

#ifndef STOKER_COLLECTIVES_TRANSPORT_TRANSPORT_H_
#define STOKER_COLLECTIVES_TRANSPORT_TRANSPORT_H_

#include <cstddef>
#include <span>
#include <string_view>

#include <absl/status/status.h>

#include "stoker/communicator.h"
#include "stoker/data_type.h"
#include "stoker/memory.h"

namespace stoker::internal {

// Draws the steps of a transfer, such as "GLOO_ALLREDUCE", on the timeline rows
// of the tensors in it. Each step lasts until the next, or the transfer's end.
class TransferSteps {
 public:
  virtual void Begin(std::string_view step) = 0;

 protected:
  ~TransferSteps() = default;
};

struct TransferSegment {
  void* data;    // Null on a rank that has joined.
  size_t count;  // The number of values, which is not 0.
};

struct AllreduceTransfer {
  Device device;
  DataType type;
  ReduceOp op;
  // The ranks that have values, ascending. The others have joined: they make
  // the call too, but add nothing and need no result.
  std::span<const int> contributors;
  // These are reduced in place. Which tensors travel together depends on
  // timing, so a value's result must not depend on the other segments.
  std::span<const TransferSegment> segments;
};

struct BroadcastTransfer {
  Device device;
  void* data;    // Null on a rank that has joined, but never on the root.
  size_t bytes;  // Not 0.
  int root;
};

struct AllgatherTransfer {
  Device device;
  const void* input;
  void* output;                   // Null on a rank that has joined.
  std::span<const size_t> bytes;  // From each rank; not all 0.
};

// All ranks make the same calls in the same order, with sizes that agree, and
// each from one thread at a time. A call returns once no rank or device uses
// its memory any more, even if it fails. Any error ends the group.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual bool Reaches(Device device) const { return device.is_cpu(); }
  // Where results on `device` get their memory.
  virtual MemoryPool& PoolFor(Device /*device*/, MemoryPool& host_pool) {
    return host_pool;
  }
  // Whether a caller who waits for an operation may also run it, which saves
  // two switches of thread. If not, all calls come from the engine's background
  // thread.
  virtual bool RunsOnCallers() const { return false; }

  virtual absl::Status Allreduce(const AllreduceTransfer& transfer,
                                 TransferSteps& steps) = 0;
  virtual absl::Status Broadcast(const BroadcastTransfer& transfer,
                                 TransferSteps& steps) = 0;
  virtual absl::Status Allgather(const AllgatherTransfer& transfer,
                                 TransferSteps& steps) = 0;

  // Makes a call that waits for other ranks, now or later, return `reason`.
  // Any thread may call it, and it does not wait.
  virtual void Interrupt(const absl::Status& reason) = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_TRANSPORT_TRANSPORT_H_
