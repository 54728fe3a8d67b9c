#include "nets/cost/peak_footprint.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "nets/analysis/liveness.h"
#include "nets/analysis/specs.h"
#include "nets/executor/fuse.h"
#include "nets/symbolic/polynomial.h"
#include "stoker/status.h"

namespace stoker::internal {
namespace {

// The maximum of `sizes` as a formula. To keep it short, a size is left out if
// another is never smaller while all symbols are at least 1.
Expr LargestOf(const std::vector<Expr>& sizes) {
  struct Candidate {
    Expr size;
    Expr from_one;  // The size with each symbol s replaced by s + 1.
  };
  std::vector<Candidate> candidates;
  for (const Expr& size : sizes) {
    Expr::Bindings shift;
    for (const std::string& name : size.Symbols()) {
      shift[name] = Expr::Symbol(name) + 1;
    }
    Candidate added{size, ValueOrThrow(size.Substitute(shift))};
    const auto reaches_it = [&](const Candidate& other) {
      return NeverNegative(other.from_one - added.from_one);
    };
    if (std::ranges::any_of(candidates, reaches_it)) continue;
    std::erase_if(candidates, [&](const Candidate& other) {
      return NeverNegative(added.from_one - other.from_one);
    });
    candidates.push_back(std::move(added));
  }
  Expr largest = candidates.empty() ? 0 : candidates.front().size;
  for (const Candidate& candidate : candidates) {
    largest = Expr::Max(largest, candidate.size);
  }
  return largest;
}

Expr PeakOfGraph(const NetDef& net, const NetSpecs& specs) {
  const std::vector<Lifetime> lifetimes = Lifetimes(net, specs);
  Expr lasting;
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.kind == Lifetime::Kind::kKept ||
        lifetime.kind == Lifetime::Kind::kConstant) {
      lasting = lasting + lifetime.bytes.value_or(0);
    }
  }
  // A subgraph keeps memory of its own from one run to the next.
  for (const OperatorSpecs& known : specs.ops) {
    const ShapeContext& context = known.context;
    if (!known.inferred) continue;
    if (context.op.type == "Loop") {
      const NetDef& body = context.op.Graph("body");
      lasting = lasting + PeakOfGraph(body, InferLoopBody(context));
      // A Loop holds a second copy of its carried and its collected outputs.
      for (const auto& output : context.outputs) {
        lasting = lasting + SpecBytes(output);
      }
    } else if (context.op.type == "If") {
      for (const char* key : {"then_branch", "else_branch"}) {
        lasting = lasting + PeakOfGraph(context.op.Graph(key),
                                        InferSubgraph(context, key));
      }
    }
  }
  return lasting + LargestOf(LiveBytes(lifetimes, net.ops.size()));
}

}  // namespace

Expr PeakFootprint(const NetDef& net, const TensorSpecs& known,
                   const OperatorRegistry& registry) {
  const NetDef fused = Fused(net);
  return PeakOfGraph(fused, InferAll(fused, known, registry));
}

}  // namespace stoker::internal
