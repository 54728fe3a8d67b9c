// What the operators' shape and cost rules tell before a run.

#include <algorithm>
#include <limits>

#include "nets/ops/values.h"
#include "tests/nets/operator_cases.h"

namespace stoker::test {
namespace {

const OperatorRegistry& StandardOperators() {
  static const auto* const kRegistry =
      new OperatorRegistry(OperatorRegistry::Standard());
  return *kRegistry;
}

TensorSpecs SpecsOf(const std::vector<OpDef>& ops, const TensorSpecs& known) {
  return Ok(InferSpecs({.ops = ops}, known, StandardOperators()));
}

OpDef IntsNamed(const char* blob, const Ints& values) {
  return {
      "Constant",
      {},
      {blob},
      {{"value", Tensor::FromValues<int64_t>({std::ssize(values)}, values)}}};
}

// What a formula comes to must be right, unless it has a size of data.
void ExpectAgrees(const TensorSpec& spec, const Tensor& expected,
                  const Expr::Bindings& bindings) {
  const auto agree = [&](const Expr& formula, const Expr& number) {
    const Expr bound = Ok(formula.Substitute(bindings));
    return !bound.Symbols().empty() || bound == number;
  };
  EXPECT_EQ(spec.type, expected.type());
  EXPECT_TRUE(std::ranges::equal(spec.shape, expected.shape(), agree))
      << spec.Describe();
  if (!spec.values.has_value()) return;
  EXPECT_TRUE(std::ranges::equal(
      *spec.values,
      internal::SpecWithValues(expected).values.value_or(SymbolicShape()),
      agree));
}

enum class Knowledge { kAll, kNoValues, kSymbolicSizes, kSymbolicValues };

TensorSpecs KnownInputs(const Blobs& inputs, Knowledge knowledge,
                        Expr::Bindings& bindings) {
  // Equal numbers share a symbol, as equal sizes do in a model.
  const auto hide = [&](std::vector<Expr>& numbers) {
    for (Expr& number : numbers) {
      if (number.number().value_or(0) < 2) continue;
      const std::string name = "n" + number.ToString();
      bindings[name] = std::exchange(number, Expr::Symbol(name));
    }
  };
  TensorSpecs known;
  for (const auto& [name, tensor] : inputs) {
    TensorSpec& spec = known[name] = internal::SpecWithValues(tensor);
    if (knowledge == Knowledge::kNoValues) spec.values.reset();
    if (knowledge == Knowledge::kSymbolicSizes && !spec.values)
      hide(spec.shape);
    if (knowledge == Knowledge::kSymbolicValues && spec.values &&
        spec.type == DataType::kInt64) {
      hide(*spec.values);
    }
  }
  return known;
}

TEST(SymbolicTest, RulesAgreeWithTheReferenceWhateverTheyAreTold) {
  using enum Knowledge;
  for (const OperatorCase& c : ForwardCases()) {
    SCOPED_TRACE(c.Describe());
    for (const Knowledge knowledge :
         {kAll, kNoValues, kSymbolicSizes, kSymbolicValues}) {
      SCOPED_TRACE(static_cast<int>(knowledge));
      Expr::Bindings bindings;
      const absl::StatusOr<TensorSpecs> specs =
          InferSpecs({.ops = c.ops}, KnownInputs(c.inputs, knowledge, bindings),
                     StandardOperators());
      ASSERT_OK(specs);
      for (const auto& [blob, expected] : c.expected) {
        // Only the rank of a Squeeze without axes depends on sizes.
        if (c.ops[0].type == "Squeeze" && !specs->contains(blob)) continue;
        ASSERT_TRUE(specs->contains(blob));
        ExpectAgrees(specs->at(blob), expected, bindings);
      }
    }
  }
}

TEST(SymbolicTest, AComparisonOfSizesIsAValueLikeAnyOther) {
  const Expr length = Expr::Symbol("seq_length");
  const TensorSpecs specs =
      SpecsOf({IntsNamed("zero", {0}),
               IntsNamed("one", {1}),
               {"Shape", {"x"}, {"shape"}},
               {"Gather", {"shape", "one"}, {"length"}},
               {"Less", {"zero", "length"}, {"any"}},
               {"And", {"any", "any"}, {"both"}},
               {"Not", {"both"}, {"none"}},
               {"Where", {"none", "one", "length"}, {"count"}},
               {"Cast", {"count"}, {"narrow"}, {{"to", "int32"}}},
               {"ReduceProd", {"shape"}, {"size"}}},
              {{"x", {DataType::kFloat32, {4, length}}}});
  EXPECT_EQ(specs.at("both").values, std::vector{Expr::Less(0, length)});
  EXPECT_EQ(specs.at("size").values, std::vector{4 * length});
  const Expr count = specs.at("narrow").values.value_or(SymbolicShape(1))[0];
  EXPECT_EQ(Ok(count.Evaluate({{"seq_length", 0}})), 1);
  EXPECT_EQ(Ok(count.Evaluate({{"seq_length", 9}})), 9);
}

TEST(SymbolicTest, AnEncodersShapesStayExact) {
  const Expr batch = Expr::Symbol("batch");
  const Expr length = Expr::Symbol("length");
  const TensorSpecs specs =
      SpecsOf({IntsNamed("zero", {0}),
               IntsNamed("one", {1}),
               IntsNamed("open", {-1}),
               IntsNamed("end", {std::numeric_limits<int64_t>::max()}),
               IntsNamed("heads", {2, -1}),
               {"Shape", {"ids"}, {"shape"}},
               {"Slice", {"shape", "one", "end"}, {"length"}},
               {"Slice", {"positions", "zero", "length", "one"}, {"used"}},
               // PyTorch's expand(batch, -1).
               {"Slice", {"shape", "zero", "one"}, {"batch"}},
               {"Concat", {"batch", "open"}, {"wanted"}, {{"axis", 0}}},
               {"Equal", {"wanted", "open"}, {"kept"}},
               {"Where", {"kept", "one", "wanted"}, {"sizes"}},
               {"Expand", {"used", "sizes"}, {"places"}},
               {"Gather", {"table", "places"}, {"where"}},
               {"Gather", {"table", "ids"}, {"what"}},
               {"Add", {"where", "what"}, {"sum"}},
               {"Slice", {"sum", "zero", "end", "one"}, {"all"}},
               {"Concat", {"shape", "heads"}, {"split"}, {{"axis", 0}}},
               {"Reshape", {"all", "split"}, {"y"}},
               {"Range", {"zero", "length", "one"}, {"range"}}},
              {{"ids", {DataType::kInt64, {batch, length}}},
               {"positions", {DataType::kInt64, {1, 512}}},
               {"table", {DataType::kFloat32, {512, 8}}}});
  EXPECT_EQ(specs.at("y").Describe(), "float32 [batch, length, 2, 4]");
  EXPECT_EQ(specs.at("range").Describe(), "int64 [length]");
}

TEST(SymbolicTest, SizesThatDependOnDataAreSymbols) {
  const TensorSpecs specs = SpecsOf(
      {{"NonZero", {"x"}, {"found"}}, {"Reshape", {"x", "sizes"}, {"y"}}},
      {{"x", {DataType::kFloat32, {2, 3}}},
       {"sizes", {DataType::kInt64, {1}}}});
  EXPECT_EQ(specs.at("found").Describe(), "int64 [2, found_count]");
  EXPECT_EQ(specs.at("y").Describe(), "float32 [y_size0]");
}

// ONNX's definition, one place at a time.
Values PlacesInSlice(int64_t size, int64_t start, int64_t end, int64_t step) {
  Values places;
  if (size == 0) return places;
  const int64_t back = step < 0 ? 1 : 0;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - back);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, -back, size - back);
  for (int64_t i = start; step > 0 ? i < end : i > end; i += step) {
    places.push_back(static_cast<double>(i));
  }
  return places;
}

TEST(SymbolicTest, RandomSlicesHaveTheRightFormulaAndValues) {
  Rng rng(7);
  const Ints bounds = {
      std::numeric_limits<int64_t>::min(), -9, -3, -1, 0, 1, 2, 4, 9,
      std::numeric_limits<int64_t>::max()};
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t start = bounds[rng.Below(bounds.size())];
    const int64_t end = bounds[rng.Below(bounds.size())];
    const int64_t step = Ints{-3, -1, 1, 2}[rng.Below(4)];
    const auto size = static_cast<int64_t>(rng.Below(6));
    const std::vector<OpDef> ops = {
        IntsNamed("start", {start}),
        IntsNamed("end", {end}),
        IntsNamed("step", {step}),
        {"Slice", {"x", "start", "end", "", "step"}, {"y"}}};
    SCOPED_TRACE(::testing::PrintToString(Ints{size, start, end, step}));
    const Values expected = PlacesInSlice(size, start, end, step);
    const Expr n = Expr::Symbol("n");
    // A size that is nested already gets another form.
    for (const Expr& given : {n, Expr::Min(Expr::Max(n, 2 * n - 9), 9)}) {
      const Expr formula =
          SpecsOf(ops, {{"x", {DataType::kInt64, {given}}}}).at("y").shape[0];
      EXPECT_EQ(Ok(formula.Evaluate({{"n", size}})), std::ssize(expected));
    }
    const Values all = PlacesInSlice(size, 0, size, 1);
    const Tensor x =
        Tensor::FromValues<int64_t>({size}, {all.begin(), all.end()});
    EXPECT_EQ(ValuesOf(Ok(RunOps(ops, {{"x", x}})), "y"), expected);
  }
}

TEST(SymbolicTest, SlicesOfSlicesAndManyPartsStayExact) {
  const Expr n = Expr::Symbol("n");
  std::vector<OpDef> ops = {
      IntsNamed("zero", {0}),
      IntsNamed("one", {1}),
      IntsNamed("last", {-1}),
      IntsNamed("end", {INT64_MAX}),
      {"Slice", {"x0", "zero", "one"}, {"head"}},
      {"Slice", {"x0", "one", "end"}, {"tail"}},
      {"Concat", {"tail", "head"}, {"rolled"}, {{"axis", 0}}}};
  OpDef split{"Split", {"x0"}};
  for (int i = 0; i < 30; ++i) {
    ops.push_back({"Slice",
                   {"x" + std::to_string(i), "one", "last"},
                   {"x" + std::to_string(i + 1)}});
    split.outputs.push_back("part" + std::to_string(i));
  }
  ops.push_back(split);
  const TensorSpecs specs = SpecsOf(ops, {{"x0", {DataType::kFloat32, {n}}}});
  const auto length = [&](const char* blob, int64_t whole) {
    return Ok(specs.at(blob).shape[0].Evaluate({{"n", whole}}));
  };
  EXPECT_EQ(specs.at("rolled").shape[0], n);
  EXPECT_EQ(length("x30", 67), 7);
  EXPECT_EQ(length("x30", 59), 0);
  EXPECT_EQ(length("part21", 67), 3);
  EXPECT_EQ(length("part22", 67), 1);
  EXPECT_EQ(length("part29", 67), 0);
}

TEST(SymbolicTest, AFormulaThatKeepsDoublingBecomesUnknown) {
  const Expr n = Expr::Symbol("n");
  std::vector<OpDef> ops = {{"Shape", {"x"}, {"v0"}},
                            {"Shape", {"other"}, {"m"}},
                            IntsNamed("back", {-1}),
                            IntsNamed("front", {INT64_MIN}),
                            {"Relu", {"x"}, {"x0"}}};
  for (int i = 0; i < 12; ++i) {
    const auto at = [&](const char* name, int ahead = 0) {
      return name + std::to_string(i + ahead);
    };
    ops.insert(ops.end(),
               {{"Add", {at("v"), "m"}, {at("sum")}},
                {"Mul", {at("v"), "m"}, {at("product")}},
                {"Min", {at("sum"), at("product")}, {at("v", 1)}},
                {"Slice", {at("x"), "m", "front", "", "back"}, {at("cut")}},
                {"Concat", {at("x"), at("cut")}, {at("x", 1)}, {{"axis", 0}}}});
  }
  const TensorSpecs specs =
      SpecsOf(ops, {{"x", {DataType::kFloat32, {n}}},
                    {"other", {DataType::kFloat32, {Expr::Symbol("m")}}}});
  EXPECT_TRUE(specs.at("v3").values.has_value());
  EXPECT_FALSE(specs.at("v12").values.has_value());
  EXPECT_EQ(Ok(specs.at("x2").shape[0].Evaluate({{"n", 9}, {"m", 1}})), 13);
  EXPECT_THAT(specs.at("x12").Describe(), ::testing::HasSubstr("_size0_0"));
}

TEST(SymbolicTest, CostsFollowTheConventions) {
  const Expr n = Expr::Symbol("n");
  const TensorSpecs known = {{"x", {DataType::kFloat32, {n, 4}}},
                             {"w", {DataType::kFloat32, {4}}},
                             {"i", {DataType::kInt64, {n, 4}}},
                             {"b", {DataType::kBool, {n, 4}}}};
  // FLOPs for each element of x.
  const std::vector<std::pair<OpDef, int>> cases = {
      {{"Add", {"i", "i"}}, 1},
      {{"Less", {"i", "i"}}, 1},
      {{"And", {"b", "b"}}, 1},
      {{"Relu", {"x"}}, 1},
      {{"Softmax", {"x"}}, 3},
      {{"Sigmoid", {"x"}}, 4},
      {{"Tanh", {"x"}}, 6},
      {{"Sum", {"x", "w", "x"}}, 2},
      {{"ReduceMax", {"x"}}, 1},
      {{"LayerNormalization", {"x", "w", "w"}}, 7},
      {{"Where", {"b", "x", "w"}}, 0},
      {{"Gather", {"w", "i"}}, 0},
      {{"CastLike", {"i", "x"}}, 0},
      {{"Shape", {"x"}}, 0},
      {{"Concat", {"x", "x"}, {}, {{"axis", 0}}}, 0}};
  for (auto [op, flops] : cases) {
    op.outputs = {"y"};
    ShapeContext context{op};
    for (const std::string& blob : op.inputs)
      context.inputs.emplace_back(known.at(blob));
    const auto schema = Ok(StandardOperators().Find(op.type));
    ASSERT_OK(schema->shape(context));
    EXPECT_EQ(schema->cost ? schema->cost(context).flops : 0, 4 * n * flops)
        << op.type;
  }
}

}  // namespace
}  // namespace stoker::test
