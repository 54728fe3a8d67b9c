#include "nets/cost/peak_footprint.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "nets/analysis/liveness.h"
#include "nets/analysis/specs.h"
#include "nets/executor/fuse.h"
#include "nets/symbolic/fold.h"
#include "nets/symbolic/polynomial.h"
#include "stoker/status.h"

namespace stoker::internal {
namespace {

struct PeakCandidate {
  Expr size;
  Expr from_one;   // The size with each symbol s replaced by s + 1.
  int64_t at_one;  // Its value where all symbols are 1.
};

// Whether `middle` never exceeds the weighted mean of the other two that equals
// it where all symbols are 1. The three must be in the order of `at_one`.
bool LiesUnderChord(const PeakCandidate& low, const PeakCandidate& middle,
                    const PeakCandidate& high) {
  const Expr below = Expr(middle.at_one) - low.at_one;
  const Expr above = Expr(high.at_one) - middle.at_one;
  return low.at_one != high.at_one &&
         NeverNegative(above * low.from_one + below * high.from_one -
                       (above + below) * middle.from_one);
}

// Where activations die as gradients pile up, each operator has a size that no
// single other one reaches. This keeps only the corners of their convex hull.
void KeepCorners(std::vector<PeakCandidate>& candidates) {
  std::ranges::stable_sort(candidates, {}, &PeakCandidate::at_one);
  std::vector<PeakCandidate> corners;
  for (PeakCandidate& next : candidates) {
    while (corners.size() >= 2 &&
           LiesUnderChord(corners[corners.size() - 2], corners.back(), next)) {
      corners.pop_back();
    }
    corners.push_back(std::move(next));
  }
  candidates = std::move(corners);
}

// The maximum of `sizes` as a formula. To keep it short, a size is left out if
// another is never smaller while all symbols are at least 1.
Expr LargestOf(const std::vector<Expr>& sizes) {
  constexpr size_t kFewCandidates = 8;
  constexpr ptrdiff_t kMostCompared = 16;
  size_t most_candidates = kFewCandidates;
  std::vector<PeakCandidate> candidates;
  for (const Expr& size : sizes) {
    Expr::Bindings shift;
    Expr::Bindings ones;
    for (const std::string& name : size.Symbols()) {
      shift[name] = Expr::Symbol(name) + 1;
      ones[name] = 1;
    }
    PeakCandidate added{size, ValueOrThrow(size.Substitute(shift)),
                        size.Evaluate(ones).value_or(0)};
    const auto reaches_it = [&](const PeakCandidate& other) {
      return NeverNegative(other.from_one - added.from_one);
    };
    const auto recent =
        candidates.end() - std::min(kMostCompared, std::ssize(candidates));
    if (std::any_of(recent, candidates.end(), reaches_it)) continue;
    const auto is_reached = [&](const PeakCandidate& other) {
      return NeverNegative(added.from_one - other.from_one);
    };
    candidates.erase(std::remove_if(recent, candidates.end(), is_reached),
                     candidates.end());
    candidates.push_back(std::move(added));
    if (candidates.size() > most_candidates) {
      KeepCorners(candidates);
      most_candidates = std::max(kFewCandidates, 2 * candidates.size());
    }
  }
  std::vector<Expr> largest;
  largest.reserve(candidates.size());
  for (const PeakCandidate& each : candidates) largest.push_back(each.size);
  return FoldInHalves(largest, Expr::Max);
}

Expr PeakOfGraph(const NetDef& net, const NetSpecs& specs) {
  const std::vector<Lifetime> lifetimes = Lifetimes(net, specs);
  std::vector<Expr> lasting;
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.kind == Lifetime::Kind::kKept ||
        lifetime.kind == Lifetime::Kind::kConstant) {
      lasting.push_back(lifetime.bytes.value_or(0));
    }
  }
  // A subgraph keeps memory of its own from one run to the next.
  for (const OperatorSpecs& known : specs.ops) {
    const ShapeContext& context = known.context;
    if (!known.inferred) continue;
    if (context.op.type == "Loop") {
      const NetDef& body = context.op.Graph("body");
      lasting.push_back(PeakOfGraph(body, InferLoopBody(context)));
      // A Loop holds a second copy of its carried and its collected outputs.
      for (const auto& output : context.outputs) {
        lasting.push_back(SpecBytes(output));
      }
    } else if (context.op.type == "If") {
      for (const char* key : {"then_branch", "else_branch"}) {
        lasting.push_back(
            PeakOfGraph(context.op.Graph(key), InferSubgraph(context, key)));
      }
    }
  }
  return SumOf(lasting) + LargestOf(LiveBytes(lifetimes, net.ops.size()));
}

}  // namespace

Expr PeakFootprint(const NetDef& net, const TensorSpecs& known,
                   const OperatorRegistry& registry) {
  const NetDef fused = Fused(net);
  return PeakOfGraph(fused, InferAll(fused, known, registry));
}

}  // namespace stoker::internal
