#include "nets/ops/rules.h"

#include <algorithm>

namespace stoker::internal {

std::string InputText(const ShapeContext& context, size_t index) {
  return Cat(Quoted(context.op.inputs[index]), " is ",
             context.input(index).Describe());
}

void RequireInput(bool condition, const ShapeContext& context, size_t index,
                  std::string_view must) {
  if (condition) return;
  throw Error(InvalidArgument(InputText(context, index), ", but must ", must));
}

const TensorSpec& FloatInput(const ShapeContext& context, size_t index) {
  RequireInput(context.input(index).type == DataType::kFloat32, context, index,
               "be float32");
  return context.input(index);
}

const TensorSpec& NumberInput(const ShapeContext& context, size_t index) {
  RequireInput(context.input(index).type != DataType::kBytes, context, index,
               "hold numbers");
  return context.input(index);
}

const TensorSpec& TypedInput(const ShapeContext& context, size_t index,
                             TypeKind kind) {
  const DataType type = NumberInput(context, index).type;
  const auto require = [&](TypeKind when, bool holds, std::string_view must) {
    RequireInput(kind != when || holds, context, index, must);
  };
  require(TypeKind::kFloats, IsFloating(type), "be float32 or another float");
  require(TypeKind::kIntegers, IsInteger(type), "hold integers");
  require(TypeKind::kArithmetic, type != DataType::kBool,
          "hold floats or integers");
  require(TypeKind::kBools, type == DataType::kBool, "be bool");
  return context.input(index);
}

void RequireSameType(const ShapeContext& context, size_t index, size_t as) {
  const DataType type = context.input(as).type;
  if (context.input(index).type == type) return;
  RequireInput(false, context, index,
               Cat("be ", DataTypeName(type), ", as ", InputText(context, as)));
}

Expr ListLength(const ShapeContext& context, size_t index) {
  const TensorSpec& list = TypedInput(context, index, TypeKind::kIntegers);
  RequireInput(list.rank() <= 1, context, index, "be a list");
  return list.num_elements();
}

void RequireShape(const ShapeContext& context, size_t index,
                  const SymbolicShape& shape, DataType type) {
  if (!context.has_input(index)) return;
  const TensorSpec& spec = context.input(index);
  RequireInput(spec.type == type && MayEqual(spec.shape, shape), context, index,
               "be " + TensorSpec{type, shape}.Describe());
}

void RequireScalar(const ShapeContext& context, size_t index, DataType type) {
  if (!context.has_input(index)) return;
  const TensorSpec& spec = context.input(index);
  RequireInput(spec.type == type && MayEqual(spec.num_elements(), 1), context,
               index, Cat("be one ", DataTypeName(type)));
}

Expr ProductOf(const SymbolicShape& shape, size_t begin, size_t end) {
  Expr product = 1;
  for (size_t axis = begin; axis < end; ++axis) product = product * shape[axis];
  return product;
}

std::optional<SymbolicShape> Broadcast(const SymbolicShape& a,
                                       const SymbolicShape& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  SymbolicShape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Expr& size = shape[a.size() - b.size() + i];
    const Expr& other = b[i];
    if (size == other || other == 1) continue;
    if (size != 1 && size.number() && other.number()) return std::nullopt;
    if (size == 1 || other.number()) {
      size = other;
    } else if (!size.number()) {
      size = Expr::Max(size, other);
    }
  }
  return shape;
}

bool BroadcastsTo(const SymbolicShape& from, const SymbolicShape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](const Expr& size, const Expr& wanted) {
                      return MayEqual(size, wanted) || MayEqual(size, 1);
                    });
}

size_t AxisIn(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "there is no axis ", axis,
          " in a tensor of rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Shape AxesIn(std::span<const int64_t> axes, int rank) {
  Shape result;
  for (const int64_t axis : axes) {
    const auto place = static_cast<int64_t>(AxisIn(axis, rank));
    Require(std::ranges::count(result, place) == 0, "axis ", place,
            " is named twice");
    result.push_back(place);
  }
  return result;
}

TensorSpec Floats(SymbolicShape shape) {
  return {DataType::kFloat32, std::move(shape)};
}

absl::Status Outputs(ShapeContext& context,
                     std::initializer_list<TensorSpec> specs) {
  context.outputs.assign(specs.begin(), specs.end());
  return absl::OkStatus();
}

absl::Status UnknownOutput(ShapeContext& context, DataType type,
                           const Expr& rank) {
  constexpr int64_t kMostAxes = 64;
  const std::optional<int64_t> axes = rank.number();
  if (!axes.has_value()) return absl::OkStatus();
  Require(*axes >= 0 && *axes <= kMostAxes, "its output cannot have ", *axes,
          " axes");
  TensorSpec spec{type};
  for (int64_t axis = 0; axis < *axes; ++axis) {
    spec.shape.push_back(UnknownAxis(context, axis));
  }
  return Outputs(context, {spec});
}

Expr UnknownAxis(const ShapeContext& context, size_t axis) {
  return context.UnknownSize(Cat("size", axis));
}

absl::Status SameFloatShape(ShapeContext& context) {
  return Outputs(context, {FloatInput(context, 0)});
}

std::function<OperatorCost(const ShapeContext&)> PerOutput(int64_t flops) {
  return [flops](const ShapeContext& context) {
    return OperatorCost{context.output(0).num_elements() * flops};
  };
}

std::function<OperatorCost(const ShapeContext&)> PerInput(int64_t flops) {
  return [flops](const ShapeContext& context) {
    return OperatorCost{context.input(0).num_elements() * flops};
  };
}

std::function<absl::StatusOr<Kernel>(const KernelSetup&)> Plain(Kernel kernel) {
  return [kernel = std::move(kernel)](const KernelSetup&) { return kernel; };
}

int64_t CountOutputs(const OpDef& op, size_t begin, size_t end) {
  int64_t count = 0;
  for (size_t i = begin; i < std::min(end, op.outputs.size()); ++i) {
    if (!op.outputs[i].empty()) ++count;
  }
  return count;
}

bool HasFusedRelu(const OpDef& op) {
  const std::string activation = op.String("activation", "");
  Require(activation.empty() || activation == "Relu", "the activation is ",
          Quoted(activation), ", but only Relu can be fused");
  return !activation.empty();
}

Attributes Without(Attributes attributes, std::string_view name) {
  attributes.erase(std::string(name));
  return attributes;
}

Tensor View(const Tensor& tensor, const Shape& shape) {
  return ValueOrThrow(tensor.Reshaped(shape));
}

Tensor View(const Tensor& tensor, int64_t first, const Shape& shape) {
  const ptrdiff_t start = static_cast<const char*>(tensor.data()) -
                          static_cast<const char*>(tensor.buffer().data());
  Tensor view = ValueOrThrow(
      Tensor::FromBuffer(tensor.type(), shape, tensor.buffer(),
                         start + first * DataTypeSize(tensor.type())));
  if (tensor.is_read_only()) view.MakeReadOnly();
  return view;
}

StridedBlock DenseBlock(const Shape& shape) {
  return {BroadcastStrides(shape, shape.size())};
}

int64_t RealSamples(const RunContext& run, const Tensor& tensor) {
  const Batch& batch = run.batch();
  if (batch.padding() == 0) return tensor.dim(0);
  if (tensor.dim(0) == batch.size() + batch.padding()) return batch.size();
  throw Error(InvalidArgument(
      "the batch has ", batch.size(), " samples and ", batch.padding(),
      " of padding, which must lie along the first axis of ",
      tensor.Describe()));
}

}  // namespace stoker::internal
