#include "stoker/cost.h"

#include "tests/nets/support.h"
#include "workspace/base/json.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Carried = NetBuilder::Names;

Expr Size(const char* name) { return Expr::Symbol(name); }

// Catamount's RNN of width 24, on the input "a".
class CostRnn {
 public:
  explicit CostRnn(const SymbolicShape& input) {
    net.Declare("a", {DataType::kFloat32, input});
    net.Declare("start", {DataType::kFloat32, {input[0], 24}});
    net.Parameter("w", {48, 24}, -1, 1);
    net.Parameter("b", {24}, -1, 1);
  }

  std::string Cell(const std::string& t, const std::string& state) {
    const std::string x = net.Apply("Gather", {"a", t}, {{"axis", 1}});
    const std::string both = net.Apply("Concat", {x, state}, {{"axis", 1}});
    return net.Tanh(net.Apply("Add", {net.Apply("MatMul", {both, "w"}), "b"}));
  }

  // The loop has two counters, and compares each with `limit`.
  Model Looping(const std::string& limit) {
    const std::string zero = IntegerConstant(net, 0);
    const std::string one = IntegerConstant(net, 1);
    const Carried last = net.While(
        {zero, zero, "start"},
        [&](const Carried& v) {
          return net.Apply("And", {net.Apply("Less", {v[0], limit}),
                                   net.Apply("Less", {v[1], limit})});
        },
        [&](const Carried& v) -> Carried {
          return {net.Apply("Add", {v[0], one}), net.Apply("Add", {v[1], one}),
                  Cell(v[1], v[2])};
        },
        {.name = "rnn"});
    net.Keep(last[2]);
    return Ok(net.Build());
  }

  NetBuilder net;
};

TEST(CostTest, ADynamicRnnCostsItsTripsTimesItsBody) {
  CostRnn rnn({Size("batch"), Size("length"), 24});
  const CostReport cost = Ok(AnalyzeCost(
      rnn.Looping(rnn.net.Declare("iters", {DataType::kInt64, {}}))));
  EXPECT_EQ(cost.totals.flops, Size("iters") * (2472 * Size("batch") + 5));
  EXPECT_EQ(cost.totals.matmul_conv_flops.ToString(), "2304*batch*iters");
  EXPECT_EQ(cost.totals.parameters, 1176);
  EXPECT_FALSE(cost.partial());
}

TEST(CostTest, TheRnnsInputCanBeBoundToSymbols) {
  for (const Expr& width : {Expr(24), Size("width")}) {
    CostRnn rnn({Size("batch"), Size("length"), width});
    const Model model =
        rnn.Looping(rnn.net.Apply("Gather", {rnn.net.Apply("Shape", {"a"}),
                                             IntegerConstant(rnn.net, 1)}));
    const CostReport cost = Ok(
        AnalyzeCost(model, {.shapes = {{"a",
                                        {Size("batch_size"), Size("seq_length"),
                                         Size("hidden_dim")}}}}));
    const Expr::Bindings known = {{"hidden_dim", 24}};
    EXPECT_EQ(Ok(cost.totals.flops.Substitute(known)),
              Size("seq_length") * (2472 * Size("batch_size") + 5));
    EXPECT_TRUE(FailsWith(AnalyzeCost(model, {.shapes = {{"start", {2, 25}}}}),
                          {"\"start\" is float32 [batch, 24]", "[2, 25]"}));
    EXPECT_TRUE(FailsWith(AnalyzeCost(model, {.shapes = {{"z", {}}}}),
                          {"no input \"z\""}));
  }
}

TEST(CostTest, TheRnnUnrolledFiveTimes) {
  CostRnn rnn({Size("batch"), 5, 24});
  std::string state = "start";
  for (int t = 0; t < 5; ++t)
    state = rnn.Cell(IntegerConstant(rnn.net, t), state);
  const CostReport cost = Ok(AnalyzeCost(Ok(rnn.net.Build())));
  EXPECT_EQ(cost.totals.flops.ToString(), "12360*batch");
  EXPECT_EQ(cost.totals.parameters, 1176);
}

// for (i = first; compare(i, n); i += step), whose body does one Relu and
// collects its results.
Model CountingLoop(int64_t first, const std::string& compare, int64_t step,
                   std::optional<int64_t> most) {
  NetBuilder net;
  net.Declare("n", {DataType::kInt64, {}});
  net.Declare("x", {DataType::kFloat32, {}});
  net.Keep(net.While(
      {IntegerConstant(net, first)},
      [&](const Carried& v) {
        return net.Apply(compare, {v[0], "n"});
      },
      [&](const Carried& v) -> Carried {
        return {net.Apply("Add", {v[0], IntegerConstant(net, step)}),
                net.Relu("x")};
      },
      {.name = "loop", .max_iterations = most})[1]);
  return Ok(net.Build());
}

Expr ReluRuns(const CostReport& cost) {
  return std::ranges::find(cost.operators, "Relu", &OperatorReport::type)->runs;
}

TEST(CostTest, TripCountsAreThoseOfRealRuns) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Rng rng(seed);
    const char* comparisons[] = {"Less", "LessOrEqual", "Greater",
                                 "GreaterOrEqual"};
    const auto first = static_cast<int64_t>(rng.Below(16)) - 4;
    const auto step =
        static_cast<int64_t>(1 + rng.Below(3)) * (seed % 4 < 2 ? 1 : -1);
    const Model model =
        CountingLoop(first, comparisons[seed % 4], step,
                     rng.Below(2) == 0 ? std::optional(3) : std::nullopt);
    const Expr trips = ReluRuns(Ok(AnalyzeCost(model)));
    for (const int64_t n : {0, 1, 4, 9}) {
      Workspace ws;
      ASSERT_OK(ws.Feed("n", Tensor::FromValues<int64_t>({}, {n})));
      ASSERT_OK(ws.Feed("x", Tensor::Zeros(DataType::kFloat32, {})));
      ASSERT_OK(Net::RunOnce(model.forward, ws));
      ASSERT_EQ(Ok(trips.Evaluate({{"n", n}})), Ok(ws.Fetch("loop.1")).dim(0))
          << "seed " << seed << ", n = " << n << ": " << trips.ToString();
    }
  }
}

TEST(CostTest, ALoopThatDataEndsGetsASymbol) {
  EXPECT_EQ(ReluRuns(Ok(AnalyzeCost(CountingLoop(0, "Less", 1, {})))),
            Size("n"));
  EXPECT_EQ(ReluRuns(Ok(AnalyzeCost(CountingLoop(0, "Less", -1, {})))),
            Size("loop_0_iters"));
  NetBuilder net;
  net.Declare("x", {DataType::kFloat32, {}});
  net.While(
      {"x"},
      [&](const Carried& v) {
        return net.Apply("Less", {"x", v[0]});
      },
      [&](const Carried& v) -> Carried { return {net.Relu(v[0])}; },
      {.name = "solver"});
  EXPECT_EQ(Ok(AnalyzeCost(Ok(net.Build()))).totals.flops.ToString(),
            "2*solver_0_iters");
}

TEST(CostTest, AnIfCostsTheBranchThatRunsOrTheDearerOne) {
  for (const bool by_data : {false, true}) {
    NetBuilder net;
    net.Declare("x", {DataType::kFloat32, {Size("n")}});
    net.If(
        by_data ? net.Declare("flag", {DataType::kBool, {}})
                : net.Apply("Less", {IntegerConstant(net, 0),
                                     net.Declare("seq_length",
                                                 {DataType::kInt64, {}})}),
        [&] { return Carried{net.Relu("x")}; },
        [&] { return Carried{net.Tanh("x")}; });
    const Expr flops = Ok(AnalyzeCost(Ok(net.Build()))).totals.flops;
    EXPECT_EQ(Ok(flops.Evaluate({{"n", 10}, {"seq_length", 0}})),
              by_data ? 60 : 61);
    EXPECT_EQ(Ok(flops.Evaluate({{"n", 10}, {"seq_length", 3}})),
              by_data ? 60 : 11);
  }
}

// A ResNet as torchvision builds it, with `blocks` in each stage.
Model ResNet(const std::vector<int>& blocks, bool bottleneck,
             const Expr& side) {
  NetBuilder net;
  const auto conv = [&](const std::string& x, int64_t filters, int64_t size,
                        int64_t stride) {
    return net.BatchNorm(
        net.Conv(x, filters, size,
                 {.stride = stride, .padding = size / 2, .bias = false}));
  };
  std::string x = net.Declare(
      "image", {DataType::kFloat32, {Size("batch"), 3, side, side}});
  x = net.MaxPool(net.Relu(conv(x, 64, 7, 2)), 3, {.stride = 2, .padding = 1});
  for (int stage = 0; stage < 4; ++stage) {
    for (int block = 0; block < blocks[stage]; ++block) {
      const int64_t width = 64 << stage;
      const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      const std::string y =
          bottleneck ? conv(net.Relu(conv(net.Relu(conv(x, width, 1, 1)), width,
                                          3, stride)),
                            4 * width, 1, 1)
                     : conv(net.Relu(conv(x, width, 3, stride)), width, 3, 1);
      if (block == 0 && (stage > 0 || bottleneck))
        x = conv(x, bottleneck ? 4 * width : width, 1, stride);
      x = net.Relu(net.Apply("Add", {x, y}));
    }
  }
  net.Keep(net.FC(net.GlobalAveragePool(x), 1000));
  return Ok(net.Build());
}

TEST(CostTest, ResNetsHaveTheirKnownCosts) {
  const CostReport small = Ok(AnalyzeCost(ResNet({2, 2, 2, 2}, false, 224)));
  EXPECT_EQ(small.totals.parameters, 11'689'512);
  EXPECT_EQ(small.totals.matmul_conv_flops, 3'628'146'688 * Size("batch"));
  const CostReport large = Ok(AnalyzeCost(ResNet({3, 4, 6, 3}, true, 224)));
  EXPECT_EQ(large.totals.parameters, 25'557'032);
  EXPECT_EQ(large.totals.matmul_conv_flops, 8'178'368'512 * Size("batch"));
  EXPECT_EQ(Ok(large.Bind({{"batch", 1'000'000'000'000}}))
                .totals.matmul_conv_flops.ToString(),
            "8178368512000000000000");

  const CostReport any_size =
      Ok(AnalyzeCost(ResNet({2, 2, 2, 2}, false, Size("side"))));
  const CostReport bound = Ok(any_size.Bind({{"side", 224}, {"batch", 2}}));
  const CostReport same = Ok(small.Bind({{"batch", 2}}));
  EXPECT_EQ(bound.totals.flops, same.totals.flops);
  EXPECT_EQ(bound.peak_footprint, same.peak_footprint);
}

// x [batch, 4] -> FC 8 -> Tanh -> FC 2.
Model TinyPerceptron() {
  NetBuilder net;
  net.Keep(net.FC(
      net.Tanh(net.FC(net.Declare("x", BatchOf(DataType::kFloat32, {4})), 8)),
      2));
  return Ok(net.Build());
}

TEST(CostTest, CountsBytes) {
  const CostReport cost = Ok(AnalyzeCost(TinyPerceptron()));
  const Expr batch = Size("batch");
  constexpr int64_t kWeights = 4 * 8 + 8 + 8 * 2 + 2;
  EXPECT_EQ(cost.totals.parameters, kWeights);
  EXPECT_EQ(cost.totals.flops, batch * (64 + 8 + 48 + 32 + 2));
  EXPECT_EQ(cost.totals.bytes_accessed,
            4 * (kWeights + batch * (4 + 8 + 8 + 8 + 8 + 2)));
  EXPECT_EQ(cost.totals.footprint, 4 * (kWeights + batch * (4 + 8 + 8 + 2)));
  EXPECT_EQ(cost.io_bytes, 4 * batch * (4 + 2));
}

TEST(CostTest, ATrainingStepAddsTheBackwardProductsAndTheState) {
  const Model model = SmallModel({.batch_norm = true});
  const CostReport forward = Ok(AnalyzeCost(model));
  const auto step = [&](const OptimizerOptions& optimizer) {
    return Ok(AnalyzeCost(Ok(MakeTrainingNets(model, optimizer))));
  };
  const CostReport sgd = step({});
  ASSERT_FALSE(sgd.partial()) << sgd.ToText();
  // 64 -> 16 -> 3, and the first layer's input needs no gradient.
  EXPECT_EQ(forward.totals.matmul_conv_flops,
            2 * (64 * 16 + 16 * 3) * Size("batch"));
  EXPECT_EQ(sgd.totals.matmul_conv_flops,
            2 * (2 * 64 * 16 + 3 * 16 * 3) * Size("batch"));
  EXPECT_EQ(sgd.totals.parameters, 64 * 16 + 2 * 16 + 17 * 3);
  EXPECT_EQ(step({.kind = OptimizerKind::kAdamW}).totals.footprint -
                sgd.totals.footprint,
            2 * 4 * sgd.totals.parameters);
  // The learning rate is one more input.
  EXPECT_EQ(sgd.io_bytes, forward.io_bytes + 4);
}

TEST(CostTest, BindsInPartAndRenames) {
  NetBuilder net;
  net.Conv(
      net.Declare("x", {DataType::kFloat32, {Size("n"), 1, Size("length")}}), 1,
      5, {.bias = false});
  const CostReport cost = Ok(AnalyzeCost(Ok(net.Build())));
  EXPECT_THAT(cost.Symbols(), ElementsAre("length", "n"));
  const CostReport bound = Ok(cost.Bind({{"length", 6}, {"n", Size("rows")}}));
  EXPECT_EQ(bound.totals.flops.ToString(), "20*rows");
  EXPECT_THAT(bound.Symbols(), ElementsAre("rows"));
  EXPECT_TRUE(FailsWith(cost.Bind({{"lenght", 6}}),
                        {"\"lenght\"", "\"length\", \"n\""}));
  EXPECT_TRUE(
      FailsWith(cost.Bind({{"length", 1}}), {"\"conv1\"", "[n, 1, -3]"}));
}

TEST(CostTest, AnUnknownOperatorMakesTheTotalsPartial) {
  Model model = TinyPerceptron();
  OpDef& middle = *std::ranges::find(model.forward.ops, "Tanh", &OpDef::type);
  middle.type = "Mystery";
  middle.name = "a\"b\\\n&lt;\xff";
  const CostReport blind = Ok(AnalyzeCost(model));
  EXPECT_EQ(blind.totals.flops, 72 * Size("batch"));
  EXPECT_THAT(blind.operators.back().problem, HasSubstr("is not known"));

  model.forward.hints[middle.outputs[0]] = BatchOf(DataType::kFloat32, {8});
  const CostReport cost = Ok(AnalyzeCost(model));
  EXPECT_TRUE(cost.partial());
  EXPECT_EQ(cost.totals.flops, (72 + 34) * Size("batch"));
  EXPECT_THAT(
      cost.ToText(),
      HasSubstr("partial. They leave out:\n"
                R"(  a"b\\n&lt;\377  Mystery  the operator is unknown)"));
  EXPECT_THAT(cost.ToDot(),
              HasSubstr(R"(label="Mystery\na\"b\\\\n&amp;lt;\\377\n)"));
  const std::string json = cost.ToJson();
  const auto parsed = Ok(internal::JsonView::Parse(json));
  EXPECT_EQ(parsed.Member("partial").text(), "true");
  EXPECT_EQ(parsed.Member("flops").text(),
            R"({"formula":"106*batch","value":null})");
  EXPECT_EQ(parsed.Member("parameters").text(),
            R"({"formula":"58","value":58})");
}

}  // namespace
}  // namespace stoker::test
