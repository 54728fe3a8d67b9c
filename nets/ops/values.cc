#include "nets/ops/values.h"

#include <algorithm>
#include <array>
#include <utility>

#include "nets/backend/element_functions.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/strided_loop.h"
#include "nets/ops/rules.h"
#include "nets/symbolic/polynomial.h"

namespace stoker::internal {
namespace {

bool TypeHolds(DataType type, const Expr& value) {
  const std::optional<int64_t> number = value.number();
  // Formulas describe sizes, which are assumed to fit int32 wherever a model
  // casts them to it.
  if (!number.has_value()) {
    if (value.Symbols().empty()) return false;  // Beyond 64 bits.
    return type == DataType::kInt64 || type == DataType::kInt32 ||
           type == DataType::kBool;
  }
  if (type == DataType::kUint64) return *number >= 0;
  int64_t stored = 0;
  int64_t loaded = 0;
  ConvertValues(&*number, DataType::kInt64, 1, &stored, type);
  ConvertValues(&stored, type, 1, &loaded, DataType::kInt64);
  return loaded == *number;
}

// `on_bools` says that a and b are 0 or 1.
std::optional<Expr> MapFormula(MapOp op, const std::array<Expr, 3>& operands,
                               bool on_bools) {
  const auto& [a, b, c] = operands;
  if (const auto n = NumbersOf(operands)) {
    return MapValue<int64_t>({op}, (*n)[0], (*n)[1], (*n)[2]);
  }
  const auto truncation_is_floor = [&] {
    return NeverNegative(operands[0]) && NeverNegative(operands[1]);
  };
  using enum MapOp;
  // clang-format off
  switch (op) {
    case kRelu: return Expr::Max(a, 0);
    case kNeg: return 0 - a;
    case kAbs: return Expr::Max(a, 0 - a);
    case kSign: return Expr::Less(0, a) - Expr::Less(a, 0);
    case kNot: return 1 - a;
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: if (truncation_is_floor()) return Expr::FloorDiv(a, b); break;
    case kFmod: if (!truncation_is_floor()) break; [[fallthrough]];
    case kMod: return a - b * Expr::FloorDiv(a, b);
    case kPow: if (b == 2) return a * a; break;
    case kMin: return Expr::Min(a, b);
    case kMax: return Expr::Max(a, b);
    case kEqual: return Expr::Equal(a, b);
    case kLess: return Expr::Less(a, b);
    case kLessOrEqual: return Expr::Less(a, b + 1);
    case kGreater: return Expr::Less(b, a);
    case kGreaterOrEqual: return Expr::Less(b, a + 1);
    case kWhere: return a == 1 ? b : a == 0 ? c : c + a * (b - c);
    case kClip: return Expr::Min(Expr::Max(a, b), c);
    case kBitAnd: if (on_bools) return a * b; break;
    case kBitOr: if (on_bools) return a + b - a * b; break;
    case kBitXor: if (on_bools) return a + b - 2 * a * b; break;
    default: break;
  }
  // clang-format on
  return std::nullopt;
}

}  // namespace

TensorSpec SpecWithValues(const Tensor& tensor) {
  TensorSpec spec = TensorSpec::Of(tensor);
  if (!SmallShape(spec) || tensor.is_ragged() || !tensor.device().is_cpu()) {
    return spec;
  }
  std::vector<int64_t> values(tensor.num_elements());
  ConvertValues(tensor.data(), tensor.type(), tensor.num_elements(),
                values.data(), DataType::kInt64);
  return WithValues(std::move(spec),
                    std::vector<Expr>(values.begin(), values.end()));
}

std::optional<Shape> SmallShape(const TensorSpec& spec) {
  if (!IsInteger(spec.type) && spec.type != DataType::kBool)
    return std::nullopt;
  Shape shape;
  int64_t bound = 1;
  for (const Expr& formula : spec.shape) {
    const int64_t size = formula.number().value_or(-1);
    if (size < 0 || size > kMostSymbolicValues / bound) return std::nullopt;
    bound *= std::max<int64_t>(size, 1);
    shape.push_back(size);
  }
  return shape;
}

TensorSpec WithValues(TensorSpec spec, SymbolicValues values) {
  const auto held = [&](const Expr& v) { return TypeHolds(spec.type, v); };
  if (!values || !SmallShape(spec) ||
      spec.num_elements() != std::ssize(*values) ||
      !std::ranges::all_of(*values, held)) {
    values.reset();
  }
  spec.values = std::move(values);
  return spec;
}

SymbolicValues InputValues(const ShapeContext& context, size_t index) {
  if (!context.has_input(index) || context.input(index).num_elements() == 0) {
    return std::vector<Expr>();
  }
  return context.input(index).values;
}

std::optional<std::vector<int64_t>> InputNumbers(const ShapeContext& context,
                                                 size_t index) {
  const SymbolicValues values = InputValues(context, index);
  return values ? NumbersOf(*values) : std::nullopt;
}

std::optional<std::vector<int64_t>> NumbersOf(std::span<const Expr> formulas) {
  std::vector<int64_t> numbers;
  for (const Expr& formula : formulas) {
    const std::optional<int64_t> number = formula.number();
    if (!number.has_value()) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

SymbolicValues BlockValues(const TensorSpec& x, const Shape& shape,
                           const StridedBlock& block) {
  if (!x.values.has_value()) return std::nullopt;
  const StridedLoop<1> loop(shape, {block.strides});
  std::vector<Expr> values(SizeFrom(shape, 0));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = x.values->at(block.offset + loop.OffsetsOf(i)[0]);
  }
  return values;
}

SymbolicValues BroadcastValues(const TensorSpec& x, const TensorSpec& to) {
  const std::optional<Shape> from = SmallShape(x);
  const std::optional<Shape> shape = SmallShape(to);
  if (!from || !shape) return std::nullopt;
  return BlockValues(x, *shape, {BroadcastStrides(*from, shape->size())});
}

SymbolicValues MappedValues(MapOp op, std::span<const TensorSpec> operands,
                            const TensorSpec& out) {
  std::vector<std::vector<Expr>> inputs;
  for (const TensorSpec& operand : operands) {
    SymbolicValues values = BroadcastValues(operand, out);
    if (!values.has_value()) return std::nullopt;
    inputs.push_back(*std::move(values));
  }
  std::vector<Expr> results;
  for (size_t i = 0; i < inputs[0].size(); ++i) {
    std::array<Expr, 3> element;
    for (size_t j = 0; j < inputs.size(); ++j) element.at(j) = inputs[j][i];
    try {
      std::optional<Expr> result =
          MapFormula(op, element, operands[0].type == DataType::kBool);
      if (!result.has_value()) return std::nullopt;
      results.push_back(*std::move(result));
    } catch (const Error&) {
      return std::nullopt;  // A formula divides by 0.
    }
  }
  return results;
}

}  // namespace stoker::internal
