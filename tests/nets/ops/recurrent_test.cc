// RNN, GRU and LSTM, against the oracle of recurrent_cases.h.

#include <limits>
#include <numeric>

#include "tests/nets/recurrent_cases.h"

namespace stoker::test {
namespace {

RecurrentCase DrawRecurrentCase(const std::string& type, uint64_t seed) {
  Rng rng(seed);
  const auto below = [&](uint64_t n) {
    return static_cast<int64_t>(rng.Below(n));
  };
  RecurrentCase c{type, {{"layout", below(2)}}, "", ""};
  const char* const directions[] = {"forward", "reverse", "bidirectional"};
  c.attributes["direction"] = directions[seed % 3];
  c.steps = 1 + below(4);
  c.batch = 1 + below(3);
  c.features = 1 + below(3);
  c.units = 1 + below(3);
  for (const char input : {'b', 'h', 'c', 'p'}) {
    if (below(3) > 0) c.inputs += input;
  }
  const char* const outputs[] = {"Y", "H", "YH", "HC", "YC", "YHC"};
  c.outputs = outputs[below(6)];
  if (below(2) == 0) {
    c.lengths = Ints(c.batch);
    for (int64_t& length : *c.lengths) length = below(c.steps + 1);
  }
  if (type == "GRU") c.attributes["linear_before_reset"] = below(2);
  if (type == "LSTM") c.attributes["input_forget"] = below(4) / 3;
  if (below(3) == 0) c.attributes["clip"] = 0.7;
  if (below(3) == 0) {
    const char* const names[] = {"Relu", "Tanh", "Sigmoid"};
    std::vector<std::string> one(type == "LSTM" ? 3 : type == "GRU" ? 2 : 1);
    for (std::string& name : one) name = names[below(3)];
    std::vector<std::string> all = one;
    if (seed % 3 == 2) all.insert(all.end(), one.begin(), one.end());
    c.attributes["activations"] = all;
  }
  return c;
}

// A net for the gradients of the sum of y * "weights".
NetDef RecurrentTrainingNet(OperatorCase& made) {
  made.inputs["weights"] = RandomTensor(made.expected.at("y").shape(), 99);
  NetDef net{.ops = made.ops, .outputs = {"y"}};
  net.ops.push_back({"Mul", {"y", "weights"}, {"loss"}});
  EXPECT_OK(AddGradients(net, "loss", made.parameters));
  return net;
}

// In double precision a nudge can be so small that kinks do not matter.
void ExpectOracleResults(const RecurrentCase& given, OperatorCase made) {
  SCOPED_TRACE(made.Describe());
  NamedValues inputs = ValuesOfEach(made.inputs);
  const Values expected = RecurrentOracle(given, inputs);
  EXPECT_TRUE(Near(ValuesOf(Ok(RunOps(made.ops, made.inputs)), "y"), expected));
  const NetDef net = RecurrentTrainingNet(made);
  const Workspace ws = Ok(RunOps(net.ops, made.inputs));
  EXPECT_TRUE(Near(ValuesOf(ws, "y"), expected));
  const Values weights = ValuesOf(ws, "weights");
  const double base = std::inner_product(expected.begin(), expected.end(),
                                         weights.begin(), 0.0);
  for (const std::string& parameter : made.parameters) {
    constexpr double kNudge = 1e-8;
    Values slopes;
    for (double& value : inputs.at(parameter)) {
      const double saved = std::exchange(value, value + kNudge);
      const Values y = RecurrentOracle(given, inputs);
      value = saved;
      slopes.push_back(
          std::inner_product(y.begin(), y.end(), weights.begin(), -base) /
          kNudge);
    }
    EXPECT_TRUE(Near(ValuesOf(ws, parameter + "_grad"), slopes, 1e-4))
        << parameter;
  }
}

class RecurrentTest : public ::testing::TestWithParam<const char*> {};

TEST_P(RecurrentTest, OutputsAndGradientsMatchTheOracle) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const RecurrentCase given = DrawRecurrentCase(GetParam(), seed);
    ExpectOracleResults(given, MakeRecurrentCase(given, seed));
  }
}

TEST_P(RecurrentTest, TakesNoStepsOrNoSamples) {
  for (const RecurrentCase& given : std::vector<RecurrentCase>{
           {.type = GetParam(), .steps = 0},
           {.type = GetParam(), .lengths = Ints{0, 0}, .steps = 0},
           {.type = GetParam(),
           .attributes = {{"direction", "bidirectional"}},
           .lengths = Ints{},
           .batch = 0}}) {
    ExpectOracleResults(given, MakeRecurrentCase(given));
  }
}

TEST_P(RecurrentTest, NothingInThePaddingMatters) {
  const RecurrentCase given{.type = GetParam(),
                            .attributes = {{"direction", "bidirectional"}},
                            .lengths = Ints{3, 2}};
  OperatorCase made = MakeRecurrentCase(given);
  made.inputs.at("x").MutableSpan<float>().back() =
      std::numeric_limits<float>::quiet_NaN();
  ExpectOracleResults(given, made);
}

TEST_P(RecurrentTest, ASteadyStepAllocatesNothing) {
  OperatorCase made =
      MakeRecurrentCase({.type = GetParam(),
                         .attributes = {{"direction", "bidirectional"}},
                         .lengths = Ints{3, 2}});
  const NetDef def = RecurrentTrainingNet(made);
  Workspace ws;
  for (const auto& [name, tensor] : made.inputs)
    ASSERT_OK(ws.Feed(name, tensor));
  const auto net = Ok(Net::Create(def, ws));
  for (int run = 0; run < 3; ++run) ASSERT_OK(net->Run());
  const int64_t before = HeapAllocations();
  const bool ok = net->Run().ok();
  EXPECT_EQ(HeapAllocations() - before, 0);
  EXPECT_TRUE(ok);
}

INSTANTIATE_TEST_SUITE_P(Types, RecurrentTest,
                         ::testing::Values("RNN", "GRU", "LSTM"),
                         [](const auto& test) { return test.param; });

TEST(RecurrentRulesTest, SaysWhatIsWrong) {
  const auto run = [](const Attributes& attributes, const Blobs& changed = {}) {
    OperatorCase made =
        MakeRecurrentCase({.type = "GRU",
                           .attributes = {{"direction", "bidirectional"}},
                           .lengths = Ints{1, 1}});
    for (const auto& [key, value] : attributes)
      made.ops[0].attributes[key] = value;
    for (const auto& [name, tensor] : changed) made.inputs[name] = tensor;
    return RunOps(made.ops, made.inputs);
  };
  using Names = std::vector<std::string>;
  const auto lengths = [](int32_t second) {
    return Blobs{{"lengths", Tensor::FromValues<int32_t>({2}, {1, second})}};
  };
  EXPECT_OK(run({{"hidden_size", 2}}, lengths(3)));
  EXPECT_TRUE(FailsWith(run({}, lengths(4)), {"sequence 1 is 4", "0 to 3"}));
  EXPECT_TRUE(FailsWith(run({}, lengths(-1)), {"sequence 1 is -1"}));
  EXPECT_TRUE(FailsWith(run({{"hidden_size", 5}}), {"\"w\"", "[2, 15, 3]"}));
  EXPECT_TRUE(FailsWith(run({{"direction", "up"}}), {"\"up\"", "reverse"}));
  EXPECT_TRUE(FailsWith(run({{"layout", 2}}), {"layout is 2"}));
  EXPECT_TRUE(FailsWith(run({{"clip", -1.0}}), {"clip is -1"}));
  EXPECT_TRUE(FailsWith(run({{"activations", Names{"Tanh"}}}), {"needs 4"}));
  EXPECT_TRUE(FailsWith(run({{"activations", Names(4, "Elu")}}), {"\"Elu\""}));
  EXPECT_TRUE(
      FailsWith(run({{"activations", Names{"Tanh", "Tanh", "Tanh", "Relu"}}}),
                {"same activations"}));
  EXPECT_TRUE(FailsWith(run({}, {{"h", RandomTensor({2, 3, 2}, 1)}}),
                        {"\"h\"", "must be float32 [2, 2, 2]"}));
  EXPECT_TRUE(
      FailsWith(run({}, {{"x", RandomTensor({3, 2}, 1)}}), {"three axes"}));
}

TEST(RecurrentRulesTest, ShapesAndCostsAreFormulas) {
  const Expr steps = Expr::Symbol("steps");
  const Expr batch = Expr::Symbol("batch");
  const OperatorRegistry registry = OperatorRegistry::Standard();
  const auto expect = [&](const char* type, int64_t gates, int64_t others) {
    const OpDef op{type, {"x", "w", "r", "b"}, {"y"}};
    ShapeContext context{op};
    for (const SymbolicShape& shape :
         std::vector<SymbolicShape>{{steps, batch, 24},
                                    {1, gates * 24, 24},
                                    {1, gates * 24, 24},
                                    {1, gates * 48}}) {
      context.inputs.emplace_back(TensorSpec{DataType::kFloat32, shape});
    }
    const auto schema = Ok(registry.Find(type));
    ASSERT_OK(schema->shape(context));
    EXPECT_EQ(context.output(0).Describe(), "float32 [steps, 1, batch, 24]");
    const OperatorCost cost = schema->cost(context);
    EXPECT_EQ(cost.matmul_conv_flops, steps * batch * gates * 2304) << type;
    EXPECT_EQ(cost.flops, cost.matmul_conv_flops + steps * batch * 24 * others)
        << type;
  };
  // Biases, sigmoids, tanhs, and the arithmetic that combines the gates.
  expect("RNN", 1, 1 + 6);
  expect("GRU", 3, 3 + 2 * 4 + 6 + 4);
  expect("LSTM", 4, 4 + 3 * 4 + 2 * 6 + 4);
}

}  // namespace
}  // namespace stoker::test
