// Pieces that the rules of many operators share. Checks throw Error, which a
// schema's caller turns into a Status that names the operator.

#ifndef STOKER_NETS_OPS_RULES_H_
#define STOKER_NETS_OPS_RULES_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nets/backend/shapes.h"
#include "nets/ops/families.h"
#include "nets/ops/gradient_rules.h"
#include "nets/symbolic/sizes.h"
#include "stoker/operator.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

template <typename... Pieces>
void Require(bool condition, const Pieces&... pieces) {
  if (!condition) throw Error(InvalidArgument(pieces...));
}

// The attribute `p` of an operator that takes a norm.
inline int64_t NormOrder(const OpDef& op) {
  const int64_t p = op.Int("p", 2);
  Require(p >= 1, "p is ", p, ", but must be at least 1");
  return p;
}

// Describes an input for an error, as in `"x" is float32 [8, 3]`.
std::string InputText(const ShapeContext& context, size_t index);
// Unless `condition`, fails with `"x" is float32 [8, 3], but must ...`.
void RequireInput(bool condition, const ShapeContext& context, size_t index,
                  std::string_view must);

const TensorSpec& FloatInput(const ShapeContext& context, size_t index);
// Returns an input, which may have any type but strings.
const TensorSpec& NumberInput(const ShapeContext& context, size_t index);
enum class TypeKind { kFloats, kIntegers, kArithmetic, kBools, kAny };
const TensorSpec& TypedInput(const ShapeContext& context, size_t index,
                             TypeKind kind);
void RequireSameType(const ShapeContext& context, size_t index, size_t as);
// Checks that an input is a list or a scalar of integers, such as axes, and
// returns its length.
Expr ListLength(const ShapeContext& context, size_t index);
// These two checks accept an input that is left out.
void RequireShape(const ShapeContext& context, size_t index,
                  const SymbolicShape& shape,
                  DataType type = DataType::kFloat32);
void RequireScalar(const ShapeContext& context, size_t index, DataType type);

Expr ProductOf(const SymbolicShape& shape, size_t begin, size_t end);
// Broadcasts two shapes by NumPy's rules. Returns nothing if they do not fit.
std::optional<SymbolicShape> Broadcast(const SymbolicShape& a,
                                       const SymbolicShape& b);
bool BroadcastsTo(const SymbolicShape& from, const SymbolicShape& to);
// Checks an axis, and returns it in the range from 0 to `rank` - 1. A negative
// axis counts from the end.
size_t AxisIn(int64_t axis, int rank);
// Applies AxisIn to each axis, and checks that none is repeated.
Shape AxesIn(std::span<const int64_t> axes, int rank);

TensorSpec Floats(SymbolicShape shape);
// Ends a shape rule: sets the outputs' specs, and returns OK.
absl::Status Outputs(ShapeContext& context,
                     std::initializer_list<TensorSpec> specs);
// Ends a shape rule with one output whose sizes depend on data. If its rank
// does too, the output gets no spec.
absl::Status UnknownOutput(ShapeContext& context, DataType type,
                           const Expr& rank);
Expr UnknownAxis(const ShapeContext& context, size_t axis);
// The rule of an operator that maps one float tensor to one of its shape.
absl::Status SameFloatShape(ShapeContext& context);
std::function<OperatorCost(const ShapeContext&)> PerOutput(int64_t flops);
std::function<OperatorCost(const ShapeContext&)> PerInput(int64_t flops);

// How many of outputs `begin` to `end` - 1 are not left out.
int64_t CountOutputs(const OpDef& op, size_t begin, size_t end);

// Wraps a kernel that needs no setup as a schema's `kernel` function.
std::function<absl::StatusOr<Kernel>(const KernelSetup&)> Plain(Kernel kernel);
// Reads the attribute `activation`, by which Gemm, Conv and MaxPoolGradient
// absorb a Relu.
bool HasFusedRelu(const OpDef& op);
Attributes Without(Attributes attributes, std::string_view name);
Tensor View(const Tensor& tensor, const Shape& shape);
// A view of some of a tensor's elements, from `first` on.
Tensor View(const Tensor& tensor, int64_t first, const Shape& shape);
StridedBlock DenseBlock(const Shape& shape);

// How many of `tensor`'s rows, along its first axis, are not padding.
int64_t RealSamples(const RunContext& run, const Tensor& tensor);

}  // namespace stoker::internal

#endif  // STOKER_NETS_OPS_RULES_H_
