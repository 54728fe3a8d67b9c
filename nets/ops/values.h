// The values of small integer and boolean tensors, as formulas, for shape
// rules. A value is either right for every size or not given.

#ifndef STOKER_NETS_OPS_VALUES_H_
#define STOKER_NETS_OPS_VALUES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stoker/operator.h"

namespace stoker::internal {

using SymbolicValues = std::optional<std::vector<Expr>>;

inline constexpr int64_t kMostSymbolicValues = 64;

// The spec of a tensor, with its values if it is small and on the host.
TensorSpec SpecWithValues(const Tensor& tensor);

// Returns the shape if the spec is of a small integer or boolean tensor with a
// numeric shape. Only the values of such tensors are tracked.
std::optional<Shape> SmallShape(const TensorSpec& spec);
// `spec` with these values, if it is small and its type holds them.
TensorSpec WithValues(TensorSpec spec, SymbolicValues values);

// Returns an input's values: an empty list if it is left out, and nullopt if
// they are unknown.
SymbolicValues InputValues(const ShapeContext& context, size_t index);
// Like InputValues, but also returns nullopt if a value has a symbol.
std::optional<std::vector<int64_t>> InputNumbers(const ShapeContext& context,
                                                 size_t index);
std::optional<std::vector<int64_t>> NumbersOf(std::span<const Expr> formulas);

// What Backend::CopyStrided would read from x.
SymbolicValues BlockValues(const TensorSpec& x, const Shape& shape,
                           const StridedBlock& block);
SymbolicValues BroadcastValues(const TensorSpec& x, const TensorSpec& to);
// The values that Backend::Map would give. `operands` has only as many entries
// as `op` takes.
SymbolicValues MappedValues(MapOp op, std::span<const TensorSpec> operands,
                            const TensorSpec& out);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_VALUES_H_
