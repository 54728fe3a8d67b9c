// Loop and If, mostly as the builder makes them.

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

using LoopValues = NetBuilder::Names;

constexpr int64_t kCellWidth = 24;

// Keeps the last state, and then all states. With `unrolled` steps it has no
// loop, and keeps the last state alone.
Model TanhRnn(int64_t unrolled = -1) {
  NetBuilder net({.seed = 3});
  const Expr batch = Expr::Symbol("batch");
  net.Declare(
      "a", {DataType::kFloat32, {batch, Expr::Symbol("length"), kCellWidth}});
  net.Declare("start", BatchOf(DataType::kFloat32, {kCellWidth}));
  net.Parameter("w", {2 * kCellWidth, kCellWidth}, -0.3, 0.3);
  net.Parameter("b", {kCellWidth}, -1, 1);
  const auto cell = [&](const std::string& t, const std::string& state) {
    const std::string x = net.Apply("Gather", {"a", t}, {{"axis", 1}});
    const std::string both = net.Apply("Concat", {x, state}, {{"axis", 1}});
    return net.Tanh(net.Apply("Add", {net.Apply("MatMul", {both, "w"}), "b"}));
  };
  if (unrolled >= 0) {
    std::string state = "start";
    for (int64_t t = 0; t < unrolled; ++t)
      state = cell(IntegerConstant(net, t), state);
    net.Keep(state);
    return Ok(net.Build());
  }
  const std::string one = IntegerConstant(net, 1);
  const std::string length =
      net.Apply("Gather", {net.Apply("Shape", {"a"}), one});
  const LoopValues last = net.While(
      {IntegerConstant(net, 0), "start"},
      [&](const LoopValues& v) {
        return net.Apply("Less", {v[0], length});
      },
      [&](const LoopValues& v) -> LoopValues {
        const std::string state = cell(v[0], v[1]);
        return {net.Apply("Add", {v[0], one}), state, state};
      },
      {.name = "rnn"});
  net.Keep(last[1]);
  net.Keep(last[2]);
  return Ok(net.Build());
}

TEST(WhileTest, ADynamicRnnMatchesTheUnrolledOne) {
  const Model model = TanhRnn();
  Workspace ws;
  ASSERT_OK(Net::RunOnce(model.init, ws));
  const auto net = Ok(Net::Create(model.forward, ws));
  for (const int64_t length : {3, 0, 6, 1}) {
    const int64_t batch = 5 - length % 2;
    ASSERT_OK(ws.Feed("a", RandomTensor({batch, length, kCellWidth}, 1)));
    ASSERT_OK(ws.Feed("start", RandomTensor({batch, kCellWidth}, 2)));
    ASSERT_OK(net->Run());
    Values last, all;
    for (int64_t steps = 0; steps <= length; ++steps) {
      const NetDef unrolled = TanhRnn(steps).forward;
      ASSERT_OK(Net::RunOnce(unrolled, ws));
      last = ValuesOf(ws, unrolled.outputs[0]);
      if (steps > 0) all.insert(all.end(), last.begin(), last.end());
    }
    EXPECT_EQ(ValuesOf(ws, "rnn.1"), last);
    EXPECT_EQ(ValuesOf(ws, "rnn.2"), all);
    EXPECT_EQ(Ok(ws.Fetch("rnn.2")).shape(),
              (Shape{length, batch, kCellWidth}));
  }
}

TEST(WhileTest, ASteadyLoopNeitherPlansNorAllocates) {
  const Model model = TanhRnn();
  Workspace ws;
  ASSERT_OK(Net::RunOnce(model.init, ws));
  const auto net = Ok(Net::Create(model.forward, ws, {.max_plans = 4}));
  ASSERT_OK(ws.Feed("a", RandomTensor({4, 20, kCellWidth}, 1)));
  ASSERT_OK(ws.Feed("start", RandomTensor({4, kCellWidth}, 2)));
  for (int run = 0; run < 3; ++run) ASSERT_OK(net->Run());
  const int64_t before = HeapAllocations();
  const bool ok = net->Run().ok();
  EXPECT_EQ(HeapAllocations() - before, 0);
  EXPECT_TRUE(ok);
}

TEST(WhileTest, CarriedValuesMaySwapAndGrow) {
  NetBuilder net;
  net.Declare("p", {DataType::kFloat32, {1}});
  net.Declare("q", {DataType::kFloat32, {1}});
  const LoopValues last = net.While(
      {"p", "q", "q"},
      [&](const LoopValues& v) {
        return net.Apply("Less",
                         {net.Apply("Size", {v[2]}), IntegerConstant(net, 5)});
      },
      [&](const LoopValues& v) -> LoopValues {
        return {v[1], v[0], net.Apply("Concat", {v[2], v[0]}, {{"axis", 0}})};
      },
      {.max_iterations = 3});
  EXPECT_EQ(net.Spec(last[0])->Describe(), "float32 [1]");
  EXPECT_FALSE(net.Spec(last[2])->shape[0].number().has_value());
  Workspace ws;
  ASSERT_OK(ws.Feed("p", Tensor::FromValues<float>({1}, {1})));
  ASSERT_OK(ws.Feed("q", Tensor::FromValues<float>({1}, {2})));
  ASSERT_OK(Net::RunOnce(Ok(net.Build()).forward, ws));
  EXPECT_EQ(StateOf(ws, last), (Values{2, 1, 2, 1, 2, 1}));
}

TEST(WhileTest, AnEndlessLoopWarnsAndThenTimesOutOrIsCancelled) {
  NetBuilder builder;
  builder.While(
      {IntegerConstant(builder, 0)},
      [&](const LoopValues& v) {
        return builder.Apply("Equal", {v[0], v[0]});
      },
      [](const LoopValues& v) { return v; }, {.name = "forever"});
  const FakeWorld world;
  bool cancel = false;
  const auto net =
      Ok(Net::Create(Ok(builder.Build()).forward, Workspace(world.context),
                     {.loop_timeout = absl::Seconds(30), .cancelled = [&] {
                        world.clock->Advance(absl::Seconds(1));
                        return cancel;
                      }}));
  const absl::Status late = net->Run();
  EXPECT_TRUE(absl::IsDeadlineExceeded(late));
  EXPECT_FALSE(IsTimeout(late));  // That would invite the caller to go on.
  EXPECT_TRUE(FailsWith(late, {"\"forever\"", "29 iterations"}));
  ASSERT_EQ(world.log->lines().size(), 2);
  EXPECT_THAT(world.log->lines()[0], ::testing::HasSubstr("\"forever\""));
  cancel = true;
  EXPECT_TRUE(absl::IsCancelled(net->Run()));
}

TEST(IfTest, RunsOnlyTheBranchThatTheNetChooses) {
  NetBuilder net;
  net.Declare("x", BatchOf(DataType::kFloat32, {}));
  const std::string doubled = net.Apply("Add", {"x", "x"});
  const LoopValues chosen = net.If(
      net.Apply("Equal", {net.Apply("Size", {"x"}), IntegerConstant(net, 100)}),
      [&]() -> LoopValues {
        const Tensor square = Tensor::FromValues<int64_t>({2}, {10, 10});
        return {net.Apply("Reshape",
                          {net.Apply("Neg", {"x"}), net.Constant(square)})};
      },
      [&] { return LoopValues{doubled}; });
  // These take the memory that `doubled` had.
  net.Keep(net.Tanh(net.Tanh(net.Tanh("x"))));
  const std::string y = net.Apply("Neg", {chosen[0]});
  Workspace ws;
  const auto run = Ok(Net::Create(Ok(net.Build()).forward, ws));
  for (const int64_t size : {100, 99, 100, 99}) {
    ASSERT_OK(
        ws.Feed("x", Tensor::FromValues({size}, std::vector(size, 1.0F))));
    ASSERT_OK(run->Run());
    EXPECT_EQ(ValuesOf(ws, y), Values(size, size == 100 ? 1 : -2));
  }
}

TEST(ControlFlowTest, TheBuilderNamesEachMisuse) {
  using Body = std::function<LoopValues(NetBuilder&, const std::string&)>;
  std::string inner;
  const std::pair<Body, std::string> cases[] = {
      {[](NetBuilder&, const std::string&) { return LoopValues{}; },
       "gets 1 values, but returns 0"},
      {[](NetBuilder& n, const std::string& v) {
         return LoopValues{n.Apply("Cast", {v}, {{"to", "float32"}})};
       },
       "from int64 [] into float32 []"},
      {[](NetBuilder& n, const std::string& v) {
         n.Add({"Increment", {kStepBlob}, {kStepBlob}});
         return LoopValues{v};
       },
       "update a blob in place"},
      {[&](NetBuilder& n, const std::string& v) {
         return LoopValues{inner = n.Apply("Identity", {v})};
       },
       "only inside a loop"},
  };
  for (const auto& misuse : cases) {
    NetBuilder net;
    net.While(
        {IntegerConstant(net, 0)},
        [&](const LoopValues& v) {
          return net.Apply("Less", {v[0], v[0]});
        },
        [&](const LoopValues& v) { return misuse.first(net, v[0]); });
    net.Apply("Identity", {inner});
    EXPECT_TRUE(FailsWith(net.Build(), {misuse.second}));
  }
}

TEST(ControlFlowTest, CapturesAreInputsAndSubgraphsAreFingerprinted) {
  const auto choice = [](const std::string& type) -> OpDef {
    const auto branch = std::make_shared<const NetDef>(
        NetDef{.ops = {{type, {"x"}, {"inner"}}}, .outputs = {"inner"}});
    return {
        "If", {"c"}, {"y"}, {{"then_branch", branch}, {"else_branch", branch}}};
  };
  const Blobs in = {{"c", Tensor::FromValues<bool>({}, {true})},
                    {"x", Tensor::FromValues<float>({}, {2})}};
  EXPECT_TRUE(
      FailsWith(RunOps({choice("Neg")}, in), {"reads \"x\"", "WithCaptures"}));
  EXPECT_EQ(ValuesOf(RunOp(WithCaptures(choice("Neg")), in)), Values{-2});
  EXPECT_NE(NetDef{.ops = {choice("Neg")}}.Fingerprint(),
            NetDef{.ops = {choice("Exp")}}.Fingerprint());
}

}  // namespace
}  // namespace stoker::test
