// Infers the types and shapes of a net or a subgraph as far as possible, also
// if some of its operators are unknown or invalid.

#ifndef STOKER_NETS_ANALYSIS_SPECS_H_
#define STOKER_NETS_ANALYSIS_SPECS_H_

#include <memory>
#include <optional>
#include <vector>

#include "stoker/operator.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

struct OperatorSpecs {
  std::shared_ptr<const OperatorSchema> schema;  // Null if it is unknown.
  // The operator's inputs and outputs, as far as they are known. If `inferred`,
  // the shape rule has run on this context, and the cost rule may be given it.
  ShapeContext context;
  bool inferred = false;
  // Why the operator cannot run. Inputs with unknown specs are not an error.
  absl::Status status;
};

struct NetSpecs {
  TensorSpecs blobs;
  std::vector<OperatorSpecs> ops;  // One for each operator of the net.
};

std::optional<TensorSpec> SpecIn(const TensorSpecs& specs,
                                 const std::string& blob);

// Runs the shape rule of every operator, and continues past those that are
// unknown or fail. Outputs that no rule gives get the net's hints. `known`
// overrides declarations and rules. The result refers to `net` and `registry`.
// It throws Error only if a CancellationScope is cancelled.
NetSpecs InferAll(const NetDef& net, TensorSpecs known,
                  const OperatorRegistry& registry);

// Runs InferAll on the subgraph in the attribute `key` of the context's
// operator, given the specs of its parameters. The specs of its captures come
// from the context.
NetSpecs InferSubgraph(const ShapeContext& context, std::string_view key,
                       TensorSpecs parameters = {});

// Infers specs for a Loop's body that hold in every iteration. Parameter 0, the
// iteration's number, has the value context.UnknownSize("index"), and parameter
// 1, the condition, is true. If parameter i is a single carried integer, it has
// the value context.UnknownSize("carried<i>"). Carried sizes that change
// between iterations are symbols too.
NetSpecs InferLoopBody(const ShapeContext& context);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_SPECS_H_
