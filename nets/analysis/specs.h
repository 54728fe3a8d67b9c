// All that shape rules tell of a net or a subgraph, whatever is wrong with it.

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
  // Its inputs and outputs, as far as they are known. If `inferred`, this is
  // what the shape rule saw and said, and the cost rule may be given it.
  ShapeContext context;
  bool inferred = false;
  // Why the operator cannot run. It is OK if only some inputs are not known.
  absl::Status status;
};

struct NetSpecs {
  TensorSpecs blobs;
  std::vector<OperatorSpecs> ops;  // One for each of the net's.
};

std::optional<TensorSpec> SpecIn(const TensorSpecs& specs,
                                 const std::string& blob);

// Goes on past operators that are unknown or fail, with the net's hints for the
// outputs that no rule gives. `known` stands above declarations and rules. The
// result refers to `net` and `registry`.
NetSpecs InferAll(const NetDef& net, TensorSpecs known,
                  const OperatorRegistry& registry);

// The same for the subgraph in the attribute `key` of the context's operator,
// given the specs of its parameters. It gets its captures from the context.
NetSpecs InferSubgraph(const ShapeContext& context, std::string_view key,
                       TensorSpecs parameters = {});

// A Loop's body in any iteration. Its parameter 0, the iteration's number, has
// the value context.UnknownSize("index"), and parameter 1, the condition, is
// true. A carried integer, if it is single and parameter i, has the value
// context.UnknownSize("carried<i>"). Carried sizes that change are symbols too.
NetSpecs InferLoopBody(const ShapeContext& context);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_SPECS_H_
