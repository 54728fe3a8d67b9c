// The schema of an operator that is one call of Backend::Map.

#ifndef STOKER_NETS_OPS_ELEMENTWISE_H_
#define STOKER_NETS_OPS_ELEMENTWISE_H_

#include <cstdint>
#include <string>

#include "nets/ops/rules.h"

namespace stoker::internal {

// The inputs all have one type. The output has that type too, or is bool if
// `test` is set.
struct MapSignature {
  size_t inputs = 1;
  TypeKind kind = TypeKind::kFloats;
  bool test = false;
};

OperatorSchema MapSchema(std::string type, MapOp op, MapSignature signature,
                         int64_t flops, GradientRule gradient = nullptr);

// The shape that all inputs broadcast to.
SymbolicShape BroadcastInputs(const ShapeContext& context);
// Ends a shape rule: sets the output to `type` in the broadcast shape, with the
// values of `op` where the inputs' values are known.
absl::Status MappedOutput(ShapeContext& context, MapOp op, DataType type);
absl::Status MapShape(ShapeContext& context, MapOp op,
                      const MapSignature& signature);
// A kernel that calls Backend::Map on the operator's inputs, which replace the
// tensors in `args`.
Kernel MapKernel(MapArgs args);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_ELEMENTWISE_H_
