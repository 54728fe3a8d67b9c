// What a rank asks of the others, and whether two ranks ask for the same.

#ifndef STOKER_COLLECTIVES_ENGINE_REQUEST_H_
#define STOKER_COLLECTIVES_ENGINE_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "collectives/transport/channel.h"
#include "stoker/communicator.h"
#include "stoker/tensor.h"

namespace stoker::internal {

enum class CollectiveKind : uint8_t {
  kAllreduce,
  kBroadcast,
  kAllgather,
  kBarrier,
  kJoin,
};

// The names of a kind in messages and on the timeline, such as "allreduce",
// "ALLREDUCE" and "NEGOTIATE_ALLREDUCE".
struct CollectiveWords {
  std::string_view plain;
  std::string_view span;
  std::string_view negotiation;
};
const CollectiveWords& WordsFor(CollectiveKind kind);

// The arguments of a call to a Communicator.
struct CollectiveCall {
  CollectiveKind kind = CollectiveKind::kBarrier;
  std::string_view name;
  std::span<const Tensor> tensors;
  ReduceOp op = ReduceOp::kSum;
  int root = 0;
};

// Says what is wrong with the arguments of `call`, or returns an empty text.
// `reaches` tells whether the rank has a transport for a device.
std::string FindRefusal(const CollectiveCall& call, const RankPlace& place,
                        absl::FunctionRef<bool(Device)> reaches);

// Encodes, for sending, all of a call that must be alike on all ranks. It
// includes `refusal`, so that a bad argument on one rank fails the call on all.
void EncodeRequest(const CollectiveCall& call, std::string_view refusal,
                   std::string& out);

// Returns an allgather's first dimension, or else 0. It may differ between
// ranks, so it is not part of the request.
int64_t RowsOf(const CollectiveCall& call);

// A decoded request. Each of its parts describes one tensor.
struct CollectiveRequest {
  struct Part {
    DataType type;
    Shape shape;   // For an allgather, the shape of one row.
    size_t count;  // The values in `shape`.
  };

  // Returns null unless `encoded` is from EncodeRequest.
  static std::shared_ptr<const CollectiveRequest> Decode(
      std::string_view encoded);

  // For example, `allreduce "loss"`.
  std::string Title() const;
  // For example, "allreduce (sum) of float32 [2, 3]". For several tensors, it
  // gives the first in which this request differs from `other`.
  std::string Describe(int64_t rows, const CollectiveRequest& other) const;

  std::string encoded;
  std::string name;
  std::string row;  // On the timeline: "allreduce.loss".
  std::string refusal;
  CollectiveKind kind;
  ReduceOp op;
  int root;
  DeviceType device;
  std::vector<Part> parts;
  size_t bytes = 0;  // In all parts.
};

// Returns "rank 2" or "ranks 0, 3-7", from ascending numbers.
std::string DescribeRanks(std::span<const int> ranks);

}  // namespace stoker::internal

#endif  // STOKER_COLLECTIVES_ENGINE_REQUEST_H_
