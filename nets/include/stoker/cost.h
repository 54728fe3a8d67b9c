// What a net costs, as formulas in its named sizes, without running it.
//
//   CostReport cost = ValueOrThrow(AnalyzeCost(model));
//   Expr flops = ValueOrThrow(cost.Bind({{"batch", 32}})).totals.flops;

#ifndef STOKER_COST_H_
#define STOKER_COST_H_

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/expr.h"
#include "stoker/model.h"
#include "stoker/net_def.h"
#include "stoker/operator.h"

namespace stoker {
#pragma GCC visibility push(default)

struct Cost {
  Expr parameters;  // The elements of the trainable weights.
  Expr flops;       // By the conventions at OperatorCost.
  Expr matmul_conv_flops;
  Expr bytes_accessed;  // Read and written.
  Expr footprint;       // The bytes of all tensors, if none were ever freed.
};

struct BlobReport {
  std::string name;
  std::optional<TensorSpec> spec;
};

struct OperatorReport {
  std::string name;  // The operator's name, or else its first output's.
  std::string type;
  std::vector<BlobReport> inputs;
  std::vector<BlobReport> outputs;
  // The index in CostReport::operators of the Loop or If that contains it.
  std::optional<size_t> parent;
  Expr runs = 1;
  // The cost of all its runs, without the operators that it contains. A weight
  // counts for its first reader, and the footprint is that of the outputs.
  Cost cost;
  std::string problem;  // Why the cost is not known; empty if it is.
};

struct CostReport {
  Cost totals;
  // The most bytes that a Net holds at once: weights, inputs, outputs and the
  // tensors that are alive. It takes every symbol to be at least 1.
  Expr peak_footprint;
  Expr io_bytes;  // The bytes of the fed or dequeued blobs and of the outputs.
  std::vector<OperatorReport> operators;

  // Whether an operator has a problem, so that the totals lack its share.
  bool partial() const;
  std::vector<std::string> Symbols() const;  // Sorted.
  // Replaces symbols by numbers, other symbols or formulas. It is an error if
  // the report has no such symbol, or if a tensor gets a negative size.
  absl::StatusOr<CostReport> Bind(const Expr::Bindings& bindings) const;

  std::string ToText() const;  // For people.
  std::string ToJson() const;  // One object, on one line.
  std::string ToDot() const;   // A drawing, for Graphviz.
};

struct CostOptions {
  // Null: the standard operators.
  const OperatorRegistry* registry = nullptr;
  // Shapes for fed or dequeued blobs. Each size replaces the declared symbol
  // wherever that stands. A declared number stays, whatever symbol is given.
  std::map<std::string, SymbolicShape, std::less<>> shapes;
};

// Analyses one run of `model.forward`. An integer input with one element is a
// symbol of its own name. Operators that are unknown or wrong do not stop the
// analysis.
absl::StatusOr<CostReport> AnalyzeCost(const Model& model,
                                       const CostOptions& options = {});
// Analyses one training step: forward, backward and update.
absl::StatusOr<CostReport> AnalyzeCost(const TrainingNets& nets,
                                       const CostOptions& options = {});

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_COST_H_
