// When each blob of a net needs memory. The executor lays out its arena from
// these lifetimes, and the cost analysis predicts the peak memory from them.

#ifndef STOKER_NETS_ANALYSIS_LIVENESS_H_
#define STOKER_NETS_ANALYSIS_LIVENESS_H_

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "nets/analysis/specs.h"

namespace stoker::internal {

// The size of a tensor in bytes, or 0 if its spec is not known.
Expr SpecBytes(const std::optional<TensorSpec>& spec);

// Whether an operator whose inputs are constants gives constants.
bool MayFold(const OpDef& op, const OperatorSchema& schema);

// The blobs that a net's operators update in place.
std::set<std::string> UpdatedBlobs(const NetDef& net);

// The blobs that a net's operators write and its caller may read: its outputs,
// or all if it lists none; what it updates in place; and what it dequeues.
std::set<std::string> KeptBlobs(const NetDef& net);

struct Lifetime {
  enum class Kind {
    kKept,       // It has memory of its own, during and between runs.
    kConstant,   // It has memory of its own too, since it is computed once.
    kView,       // It shares another blob's memory, and keeps that alive.
    kTemporary,  // It has memory from operator `first` to operator `last`.
  };

  std::string blob;
  Kind kind = Kind::kTemporary;
  size_t first = 0;
  size_t last = 0;
  std::optional<Expr> bytes;  // Empty if the blob's spec is not known.
};

// Returns a lifetime for each blob that `net` creates, in order; inputs and
// weights are not among them. `specs` is from InferAll. To match the executor,
// pass Fused(net). Each subgraph has memory of its own.
std::vector<Lifetime> Lifetimes(const NetDef& net, const NetSpecs& specs);

// For each of `operators` operators, the bytes of the temporaries that are
// alive while it runs. The largest is the least that they can be packed into.
std::vector<Expr> LiveBytes(const std::vector<Lifetime>& lifetimes,
                            size_t operators);

}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_LIVENESS_H_
