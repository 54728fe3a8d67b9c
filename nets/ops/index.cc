// Gathering and scattering by indices.

#include <algorithm>

#include "nets/ops/rules.h"
#include "nets/ops/temporaries.h"
#include "nets/ops/values.h"

namespace stoker::internal {
namespace {

// How an operator's indices, its second input, pick from its first.
class Indexing {
 public:
  explicit Indexing(const OpDef& op)
      : kind_(op.type.find("ND") != std::string::npos         ? kTuples
              : op.type.find("Elements") != std::string::npos ? kElements
                                                              : kSlices),
        axis_(op.Int(kind_ == kTuples ? "batch_dims" : "axis", 0)) {}

  // Checks the inputs, and returns the spec of the picked elements. Returns
  // nothing if the length of the index tuples is unknown.
  std::optional<TensorSpec> Picked(const ShapeContext& context) const {
    const TensorSpec& x = NumberInput(context, 0);
    const TensorSpec& indices = TypedInput(context, 1, TypeKind::kIntegers);
    TensorSpec y{x.type, indices.shape};
    if (kind_ == kTuples) {
      Require(axis_ >= 0 && axis_ < std::min(x.rank(), indices.rank()),
              "batch_dims is ", axis_, ", but ", InputText(context, 0), " and ",
              InputText(context, 1));
      for (int64_t axis = 0; axis < axis_; ++axis) {
        RequireInput(MayEqual(x.shape[axis], y.shape[axis]), context, 1,
                     "have the batch axes of " + x.Describe());
      }
      const std::optional<int64_t> k = y.shape.back().number();
      if (!k.has_value()) return std::nullopt;
      RequireInput(
          *k >= 1 && *k <= x.rank() - axis_, context, 1,
          Cat("end in an axis of 1 to ", x.rank() - axis_, " indices"));
      y.shape.pop_back();
      y.shape.insert(y.shape.end(), x.shape.begin() + axis_ + *k,
                     x.shape.end());
      return y;
    }
    const auto axis = static_cast<int>(AxisIn(axis_, x.rank()));
    if (kind_ == kSlices) {
      y.shape.insert(y.shape.begin(), x.shape.begin(), x.shape.begin() + axis);
      y.shape.insert(y.shape.end(), x.shape.begin() + axis + 1, x.shape.end());
      return WithValues(y, PickedValues(context, axis));
    }
    bool fits = y.rank() == x.rank();
    for (int other = 0; fits && other < x.rank(); ++other) {
      fits =
          other == axis || MayBePositive(x.shape[other] - y.shape[other] + 1);
    }
    RequireInput(fits, context, 1,
                 Cat("fit into ", x.Describe(), ", but for axis ", axis));
    return y;
  }

  void Gather(const Temporaries& t, const Tensor& x, const Tensor& indices,
              Tensor& y) const {
    const Tensor table = Cropped(t, x, indices);
    const Layout layout = LayoutOf(t, table.shape(), indices);
    ThrowIfError(t.backend().Gather({layout.indices, layout.table}, table, y));
  }

  void Scatter(const Temporaries& t, const Tensor& updates,
               const Tensor& indices, std::optional<MapOp> combine,
               Tensor& y) const {
    Tensor table = Cropped(t, y, indices);
    const Layout layout = LayoutOf(t, table.shape(), indices);
    ThrowIfError(t.backend().Scatter({layout.indices, layout.table}, updates,
                                     combine, table));
    if (table.shape() == y.shape()) return;
    ThrowIfError(t.backend().CopyStrided(table.shape(), table,
                                         DenseBlock(table.shape()), y,
                                         DenseBlock(y.shape())));
  }

 private:
  enum Kind { kSlices, kElements, kTuples };

  // The indices and the table's shape, in the form that IndexArgs takes.
  struct Layout {
    Tensor indices;
    Shape table;
  };

  static SymbolicValues PickedValues(const ShapeContext& context, size_t axis) {
    const TensorSpec& x = context.input(0);
    const std::optional<Shape> shape = SmallShape(x);
    const auto indices = InputNumbers(context, 1);
    if (!shape || !x.values || !indices) return std::nullopt;
    const Shape table = Around(*shape, axis);
    std::vector<Expr> values;
    for (int64_t outer = 0; outer < table[0]; ++outer) {
      for (const int64_t index : *indices) {
        if (index < -table[1] || index >= table[1]) return std::nullopt;
        const int64_t row = outer * table[1] + (index + table[1]) % table[1];
        const auto first = x.values->begin() + row * table[2];
        values.insert(values.end(), first, first + table[2]);
      }
    }
    return values;
  }

  // Returns the corner of x that the indices of GatherElements or
  // ScatterElements can reach. For the other operators it returns x.
  Tensor Cropped(const Temporaries& t, const Tensor& x,
                 const Tensor& indices) const {
    if (kind_ != kElements) return x;
    const size_t axis = AxisIn(axis_, x.rank());
    Shape shape = indices.shape();
    shape[axis] = x.shape()[axis];
    if (shape == x.shape()) return x;
    Tensor corner = t.New(x.type(), shape);
    ThrowIfError(t.backend().CopyStrided(shape, x, DenseBlock(x.shape()),
                                         corner, DenseBlock(shape)));
    return corner;
  }

  Layout LayoutOf(const Temporaries& t, const Shape& x,
                  const Tensor& given) const {
    const Tensor indices = t.As(DataType::kInt64, given);
    const Shape& shape = indices.shape();
    if (kind_ == kTuples) {
      const int64_t k = shape.back();
      Shape table = {SizeBetween(x, 0, axis_)};
      table.insert(table.end(), x.begin() + axis_, x.begin() + axis_ + k);
      table.push_back(SizeFrom(x, axis_ + k));
      const int64_t count = SizeBetween(shape, axis_, shape.size() - 1);
      return {View(indices, {table[0], count, 1, k}), table};
    }
    const size_t axis = AxisIn(axis_, static_cast<int>(x.size()));
    Shape rows = kind_ == kElements ? Around(shape, axis)
                                    : Shape{1, indices.num_elements(), 1};
    rows.push_back(1);
    return {View(indices, rows), Around(x, axis)};
  }

  Kind kind_;
  int64_t axis_;  // For tuples, the number of batch axes.
};

void AddGather(Schemas& schemas, std::string type, std::string attribute) {
  const OperatorSchema gather{
      .type = std::move(type),
      .inputs = {2},
      .attributes = {std::move(attribute)},
      .shape =
          [](ShapeContext& context) {
            const auto y = Indexing(context.op).Picked(context);
            return y ? Outputs(context, {*y}) : absl::OkStatus();
          },
      .gradient = AddGradientOperator,
      .kernel = [](const KernelSetup& setup) -> Kernel {
        return [indexing = Indexing(setup.op),
                first = FirstInput(setup.op)](RunContext& run) {
          const Temporaries t(run.backend());
          Tensor& out = run.output(0);
          if (first == 0) {
            indexing.Gather(t, run.input(0), run.input(1), out);
          } else {
            STOKER_RETURN_IF_ERROR(run.backend().Fill(0, out));
            indexing.Scatter(t, run.input(0), run.input(2), MapOp::kAdd, out);
          }
          return absl::OkStatus();
        };
      }};
  OperatorSchema backward = Float32GradientSchemaOf(gather);
  backward.cost = PerInput(1);
  schemas.insert(schemas.end(), {gather, backward});
}

std::optional<MapOp> ScatterReduction(const OpDef& op) {
  const std::string name = op.String("reduction", "none");
  if (name == "add") return MapOp::kAdd;
  if (name == "mul") return MapOp::kMul;
  if (name == "min") return MapOp::kMin;
  if (name == "max") return MapOp::kMax;
  Require(name == "none", "the reduction is ", Quoted(name),
          ", but must be none, add, mul, min or max");
  return std::nullopt;
}

absl::Status ScatterShape(ShapeContext& context) {
  if (ScatterReduction(context.op).has_value()) FloatInput(context, 0);
  const TensorSpec& x = context.input(0);
  if (const auto picked = Indexing(context.op).Picked(context)) {
    RequireShape(context, 2, picked->shape, x.type);
  }
  return Outputs(context, {{x.type, x.shape}});
}

absl::Status ScatterGradient(GradientContext& g) {
  const OpDef& op = g.op();
  const std::string dy = g.OutputGradient(0);
  const std::string& x = op.inputs[0];
  const std::string& updates = op.inputs[2];
  const auto gather = [&](const std::string& blob) {
    return g.Apply(op.type == "ScatterND" ? "GatherND" : "GatherElements",
                   {blob, op.inputs[1]}, Without(op.attributes, "reduction"));
  };
  const auto scatter = [&](const std::string& into, const std::string& blob,
                           const char* reduction) {
    Attributes attributes = op.attributes;
    attributes["reduction"] = reduction;
    return g.Apply(op.type, {into, op.inputs[1], blob}, attributes);
  };
  const std::optional<MapOp> combine = ScatterReduction(op);
  if (!combine.has_value() || combine == MapOp::kAdd) {
    if (g.Wants(0)) {
      GiveSummed(g, 0,
                 combine ? dy : scatter(dy, ZerosLike(g, updates), "none"));
    }
    if (g.Wants(2)) GiveSummed(g, 2, gather(dy));
  } else if (combine == MapOp::kMul) {
    if (g.Wants(0)) GiveSummed(g, 0, scatter(dy, updates, "mul"));
    if (!g.Wants(2)) return absl::OkStatus();
    // An update's gradient is the product of the other factors, which is 0 if
    // one of them is 0.
    const std::string zeros = ZeroMask(g, updates);
    const std::string factors = g.Apply("Add", {updates, zeros});
    const std::string all =
        gather(g.Apply("Mul", {dy, scatter(x, factors, "mul")}));
    GiveGradient(
        g, 2, "Mul",
        {g.Apply("Div", {all, factors}),
         EqualMask(g, zeros, gather(scatter(ZerosLike(g, x), zeros, "add")))});
  } else {
    // Equal extremes share the gradient.
    const std::string stays = EqualMask(g, x, op.outputs[0]);
    const std::string wins = EqualMask(g, updates, gather(op.outputs[0]));
    const std::string share = g.Apply("Div", {dy, scatter(stays, wins, "add")});
    GiveGradient(g, 0, "Mul", {share, stays});
    if (g.Wants(2)) GiveGradient(g, 2, "Mul", {gather(share), wins});
  }
  return absl::OkStatus();
}

OperatorSchema ScatterSchema(std::string type,
                             std::vector<std::string> attributes) {
  return {.type = std::move(type),
          .inputs = {3},
          .attributes = std::move(attributes),
          .shape = ScatterShape,
          .cost =
              [](const ShapeContext& context) {
                return OperatorCost{ScatterReduction(context.op)
                                        ? context.input(2).num_elements()
                                        : 0};
              },
          .gradient = ScatterGradient,
          .kernel = [](const KernelSetup& setup) -> Kernel {
            return [indexing = Indexing(setup.op),
                    combine = ScatterReduction(setup.op)](RunContext& run) {
              Tensor& y = run.output(0);
              STOKER_RETURN_IF_ERROR(run.backend().Copy(run.input(0), y));
              indexing.Scatter(Temporaries(run.backend()), run.input(2),
                               run.input(1), combine, y);
              return absl::OkStatus();
            };
          }};
}

}  // namespace

Schemas IndexOperators() {
  Schemas schemas = {ScatterSchema("ScatterElements", {"axis", "reduction"}),
                     ScatterSchema("ScatterND", {"reduction"})};
  AddGather(schemas, "Gather", "axis");
  AddGather(schemas, "GatherElements", "axis");
  AddGather(schemas, "GatherND", "batch_dims");
  return schemas;
}

}  // namespace stoker::internal
