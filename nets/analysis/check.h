// Checking operators against their schemas, and inferring what they write.

#ifndef STOKER_NETS_ANALYSIS_CHECK_H_
#define STOKER_NETS_ANALYSIS_CHECK_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "stoker/operator.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

// Names an operator in errors, as in `net "mlp": Gemm("x", "w") -> "y"`.
std::string PlaceOf(const NetDef& net, const OpDef& op);

// For each output, whether it names an input, and so updates it.
std::vector<bool> InPlaceOutputs(const OpDef& op);

// Runs the shape rule, and leaves one entry for each of the operator's outputs.
absl::Status ApplyShapeRule(const OperatorSchema& schema,
                            ShapeContext& context);

// Checks the numbers of inputs and outputs, and the attributes' names.
absl::Status CheckSignature(const OpDef& op, const OperatorSchema& schema);

// Checks one operator, and adds what it can tell of the outputs to `specs`.
absl::Status CheckOperator(const OpDef& op, const OperatorRegistry& registry,
                           TensorSpecs& specs);

// The blobs that `net` reads and no earlier operator writes, in order. An error
// if a blob has two writers, or is read before its writer has run.
absl::StatusOr<std::vector<std::string>> ExternalInputs(const NetDef& net);

// The subgraphs among an operator's attributes.
std::vector<const NetDef*> SubgraphsOf(const OpDef& op);
// The blobs that a subgraph takes from the nets around it, in order.
std::vector<std::string> CapturesOf(const NetDef& graph);

// Checks what a subgraph's operators are, whatever shapes they will get.
absl::Status CheckSubgraph(const NetDef& graph,
                           const OperatorRegistry& registry);

// Every blob that `net` mentions.
std::set<std::string> BlobNames(const NetDef& net);
// Returns `wanted`, with a number appended if that name is in `taken`, and adds
// the result to `taken`.
std::string ClaimName(const std::string& wanted, std::set<std::string>& taken);
// The same, for a name that is wanted many times. `number` is the first number
// to try, which starts at 2, and which the caller keeps from call to call.
std::string ClaimName(const std::string& wanted, std::set<std::string>& taken,
                      int& number);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_NETS_ANALYSIS_CHECK_H_
