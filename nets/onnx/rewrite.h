// Passes over a net and all its subgraphs.

#ifndef STOKER_NETS_ONNX_REWRITE_H_
#define STOKER_NETS_ONNX_REWRITE_H_

#include <memory>
#include <utility>

#include <absl/functional/function_ref.h>

#include "nets/analysis/check.h"

namespace stoker::internal {

// VisitGraphs and RewriteGraphs both handle a subgraph before the net that
// contains it.
inline void VisitGraphs(const NetDef& net,
                        absl::FunctionRef<void(const NetDef&)> visit) {
  for (const OpDef& op : net.ops) {
    for (const NetDef* graph : SubgraphsOf(op)) VisitGraphs(*graph, visit);
  }
  visit(net);
}

inline void RewriteGraphs(NetDef& net,
                          absl::FunctionRef<void(NetDef&)> rewrite) {
  for (OpDef& op : net.ops) {
    for (auto& attribute : op.attributes) {
      Subgraph* graph = std::get_if<Subgraph>(&attribute.second);
      if (graph == nullptr || *graph == nullptr) continue;
      NetDef copy = **graph;
      RewriteGraphs(copy, rewrite);
      *graph = std::make_shared<const NetDef>(std::move(copy));
    }
    op = WithCaptures(std::move(op));
  }
  rewrite(net);
}

}  // namespace stoker::internal

#endif  // STOKER_NETS_ONNX_REWRITE_H_
