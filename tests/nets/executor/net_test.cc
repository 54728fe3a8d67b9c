// Creating and running nets, and feeding them from queues.

#include "stoker/net.h"

#include "stoker/timeline.h"
#include "tests/nets/support.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

std::shared_ptr<BlobsQueue> AddQueue(Workspace& ws, const std::string& name,
                                     std::vector<std::string> blobs) {
  auto queue = Ok(BlobsQueue::Create(ws.context(), {name, std::move(blobs)}));
  EXPECT_OK(ws.Add(name, queue));
  return queue;
}

TEST(DequeueTest, TwoNetsTakeTheirOwnBatchesIntoTheSameBlobsWithoutACopy) {
  Workspace ws;
  const std::vector<std::string> blobs = {"data", "extra"};
  const auto train = AddQueue(ws, "train", blobs);
  const auto test = AddQueue(ws, "test", {"extra", "unused", "data"});
  const auto create = [&](const char* queue) {
    return Ok(Net::Create({.ops = {{"Dequeue", {}, blobs, {{"queue", queue}}},
                                   {"Identity", {"extra"}, {"same"}}}},
                          ws));
  };
  const auto train_net = create("train");
  const auto test_net = create("test");
  const auto data = Ok(ws.Get<Tensor>("data"));
  for (int64_t i = 1; i <= 3; ++i) {
    const Tensor floats = RandomTensor({i, 2}, i);
    const Tensor numbers = Tensor::FromValues<int16_t>({1}, {7});
    const Tensor lists = Ok(Tensor::FromLists(numbers, Ints{1}));
    ASSERT_OK(
        train->Enqueue(std::vector{floats, Tensor::FromStrings({"text"})}));
    ASSERT_OK(test->Enqueue(std::vector{lists, floats, numbers}));
    ASSERT_OK(train_net->Run());
    EXPECT_EQ(data->data(), floats.data());
    EXPECT_TRUE(data->is_read_only());
    EXPECT_EQ(Ok(ws.Fetch("same")).String(0), "text");
    ASSERT_OK(test_net->Run());
    EXPECT_EQ(data->data(), numbers.data());
    EXPECT_TRUE(Ok(ws.Fetch("same")).is_ragged());
    EXPECT_EQ(train_net->last_batch().size(), i);
    EXPECT_EQ(train_net->last_batch().info().index, i - 1);
  }
}

TEST(DequeueTest, TheQueuesStatusKeepsItsMarks) {
  Workspace ws;
  const auto queue = AddQueue(ws, "q", {"x"});
  const auto create = [&](int in_epoch) {
    return Ok(Net::Create({.ops = {{"Dequeue",
                                    {},
                                    {"y"},
                                    {{"queue", "q"},
                                     {"blobs", std::vector<std::string>{"x"}},
                                     {"in_epoch", in_epoch},
                                     {"timeout_s", 0}}},
                                   {"Flatten", {"y"}, {"flat"}}}},
                          ws));
  };
  const auto stopping = create(1);
  const auto crossing = create(0);
  EXPECT_TRUE(IsTimeout(stopping->Run()));
  for (float epoch : {0.0F, 1.0F, 2.0F}) {
    ASSERT_OK(
        queue->Enqueue(std::vector{Tensor::FromValues<float>({1}, {epoch})}));
    ASSERT_OK(queue->EndEpoch());
  }
  ASSERT_OK(queue->Close());
  ASSERT_OK(stopping->Run());
  EXPECT_TRUE(IsEndOfEpoch(stopping->Run()));
  EXPECT_TRUE(stopping->last_batch().names().empty());
  EXPECT_EQ(ValuesOf(ws, "flat"), Values{0});
  ASSERT_OK(crossing->Run());
  ASSERT_OK(crossing->Run());
  EXPECT_EQ(ValuesOf(ws, "flat"), Values{2});
  EXPECT_TRUE(IsEndOfData(crossing->Run()));

  AddQueue(ws, "stopped", {"x"})->Stop();
  EXPECT_TRUE(IsStopped(Net::RunOnce(
      {.ops = {{"Dequeue", {}, {"x"}, {{"queue", "stopped"}}}}}, ws)));
}

Tensor OneSample(float value) {
  return Tensor::FromValues<float>({1}, {value});
}

OpDef DequeueAtOnce(const std::string& queue, const std::string& blob) {
  return {"Dequeue",
          {},
          {blob},
          {{"queue", queue}, {"in_epoch", 1}, {"timeout_s", 0}}};
}

TEST(DequeueTest, ABatchIsNotLostWhileALaterQueueHasNone) {
  Workspace ws;
  const auto left = AddQueue(ws, "left", {"x"});
  const auto right = AddQueue(ws, "right", {"y"});
  const auto net = Ok(Net::Create({.ops = {DequeueAtOnce("left", "x"),
                                           DequeueAtOnce("right", "y"),
                                           {"Add", {"x", "y"}, {"sum"}}}},
                                  ws));
  for (const float value : {1.0F, 2.0F}) {
    ASSERT_OK(left->Enqueue(std::vector{OneSample(value)}));
  }
  EXPECT_TRUE(IsTimeout(net->Run()));
  EXPECT_TRUE(net->last_batch().names().empty());
  ASSERT_OK(right->EndEpoch());
  EXPECT_TRUE(IsEndOfEpoch(net->Run()));
  ASSERT_OK(ws.Feed("x", OneSample(-1)));  // As another net might.
  for (const float value : {1.0F, 2.0F}) {
    ASSERT_OK(right->Enqueue(std::vector{OneSample(10 * value)}));
    ASSERT_OK(net->Run());
    EXPECT_EQ(ValuesOf(ws, "sum"), Values{11 * value});
  }
}

TEST(DequeueTest, TimeoutsChangeNoRandomNumber) {
  const auto noise_after = [](bool timeout) {
    Workspace ws;
    const auto queue = AddQueue(ws, "q", {"x"});
    const auto net = Ok(Net::Create(
        {.ops = {DequeueAtOnce("q", "x"), {"RandomNormal", {}, {"noise"}}}},
        ws));
    EXPECT_TRUE(!timeout || IsTimeout(net->Run()));
    EXPECT_OK(queue->Enqueue(std::vector{OneSample(0)}));
    EXPECT_OK(net->Run());
    return ValuesOf(ws, "noise");
  };
  EXPECT_EQ(noise_after(true), noise_after(false));
}

TEST(DequeueTest, EvaluationTakesTheBlobsOfSeveralQueuesFromOneBatch) {
  Workspace ws;
  const auto queue = AddQueue(ws, "test", {"x", "y"});
  OpDef renaming = DequeueAtOnce("right", "z");
  renaming.attributes["blobs"] = std::vector<std::string>{"y"};
  const Model model{.forward = {.ops = {DequeueAtOnce("left", "x"),
                                        renaming,
                                        {"Add", {"x", "z"}, {"sum"}}}}};
  const auto net = Ok(Net::Create(MakeEvaluationNet(model, "test"), ws));
  for (const float value : {1.0F, 2.0F}) {
    ASSERT_OK(
        queue->Enqueue(std::vector{OneSample(value), OneSample(10 * value)}));
  }
  ASSERT_OK(net->Run());
  EXPECT_EQ(ValuesOf(ws, "sum"), Values{11});
}

TEST(DequeueTest, ReportsWrongQueuesBlobsAndShapes) {
  Workspace ws;
  const auto queue = AddQueue(ws, "q", {"x"});
  NetDef def{.name = "n", .ops = {{"Dequeue", {}, {"z"}, {{"queue", "r"}}}}};
  EXPECT_TRUE(FailsWith(Net::Create(def, ws), {"Dequeue", "\"r\""}));
  def.ops[0].attributes["queue"] = "q";
  EXPECT_TRUE(FailsWith(Net::Create(def, ws), {"no blob \"z\"", "has \"x\""}));
  def.ops[0].outputs = {"x"};
  def.ops[0].attributes["timeout_s"] = std::nan("");
  EXPECT_TRUE(FailsWith(Net::Create(def, ws), {"timeout_s", "at least 0"}));
  def.ops[0].attributes.erase("timeout_s");
  def.declared["x"] = BatchOf(DataType::kFloat32, {3});
  const auto net = Ok(Net::Create(def, ws));
  ASSERT_OK(queue->Enqueue(std::vector{RandomTensor({5, 4}, 1)}));
  ASSERT_OK(queue->Enqueue(std::vector{RandomTensor({5, 3}, 1)}));
  EXPECT_TRUE(FailsWith(net->Run(), {"float32 [5, 4]", "float32 [batch, 3]"}));
  EXPECT_OK(net->Run());
}

TEST(NetTest, ErrorsNameTheOperatorAndTheCause) {
  const Blobs in = {
      {"x", RandomTensor({2, 3}, 1)},
      {"image", RandomTensor({1, 2, 3, 3}, 1)},
      {"ints", Tensor::FromValues<int64_t>({2}, {1, 5})},
      {"lists", Ok(Tensor::FromLists(RandomTensor({2}, 1), Ints{2}))}};
  const std::vector<std::pair<std::vector<OpDef>, std::string>> cases = {
      {{{"Rellu", {"x"}, {"y"}}}, "did you mean \"Relu\""},
      {{{"Relu", {"x", "x"}, {"y"}}}, "number of inputs is 2, but must be 1"},
      {{{"Add", {"x", ""}, {"y"}}}, "input 1 cannot be left out"},
      {{{"Relu", {"z"}, {"y"}}}, "reads \"z\""},
      {{{"Relu", {"x"}, {"x"}}}, "cannot write to its input"},
      {{{"Relu", {"x"}, {"y"}}, {"Tanh", {"x"}, {"y"}}},
       "already writes \"y\""},
      {{{"Relu", {"x"}, {"y"}}, {"Tanh", {"y"}, {"x"}}}, "already reads \"x\""},
      {{{"Tanh", {"ints"}, {"y"}}},
       "\"ints\" is int64 [2], but must be float32"},
      {{{"Relu", {"lists"}, {"y"}}}, "must be dense"},
      {{{"Softmax", {"x"}, {"y"}, {{"axes", 1}}}}, "no attribute \"axes\""},
      {{{"Softmax", {"x"}, {"y"}, {{"axis", "1"}}}}, "must be an integer"},
      {{{"Softmax", {"x"}, {"y"}, {{"axis", 2}}}}, "no axis 2"},
      {{{"Cast", {"x"}, {"y"}}}, "\"to\" is missing"},
      {{{"Gemm", {"x", "x"}, {"y"}}}, "inner sizes 3 and 2"},
      {{{"Add", {"x", "image"}, {"y"}}}, "do not broadcast"},
      {{{"Reshape", {"x", "ints"}, {"y"}}},
       "as many elements as float32 [1, 5]"},
      {{{"Transpose", {"x"}, {"y"}, {{"perm", Ints{1, 1}}}}}, "each axis once"},
      {{{"Conv", {"image", "image"}, {"y"}, {{"group", 0}}}}, "group is 0"},
      {{{"Conv", {"image", "image"}, {"y"}, {{"strides", Ints{0, 1}}}}},
       "strides has 0"},
      {{{"Conv", {"image", "image"}, {"y"}, {{"pads", Ints{1}}}}},
       "pads twice as many"},
      {{{"MaxPool", {"image"}, {"y"}, {{"kernel_shape", Ints{4, 4}}}}},
       "as large as the window"},
      {{{"SoftmaxCrossEntropyLoss", {"x", "ints"}, {"y"}}},
       "sample 1 of the batch has label 5"},
      {{{"Sgd", {"x", "ints", "", "x"}, {"x"}}},
       "each parameter with its gradient"},
      {{{"Allreduce", {"x"}, {"x"}}}, "no communicator"},
      {{{"BatchNormalizationGradient", {"x", "x", "x"}, {"y"}}},
       "needs the mean and the variance"},
  };
  for (const auto& [ops, message] : cases) {
    EXPECT_TRUE(FailsWith(RunOps(ops, in), {"net \"test\"", message}));
  }
}

TEST(NetTest, FollowsTheShapesAndValuesThatAreFed) {
  Workspace ws;
  const NetDef def{.ops = {{"Reshape", {"x", "sizes"}, {"y"}}},
                   .declared = {{"x", BatchOf(DataType::kFloat32, {6})},
                                {"sizes", {DataType::kInt64, {2}}}}};
  const auto net = Ok(Net::Create(def, ws));
  EXPECT_TRUE(FailsWith(net->Run(), {"\"x\"", "declared"}));
  for (int64_t i = 0; i < 700; ++i) {
    const int64_t rows = i * 7 % 300;
    const int64_t columns = 1 + i % 3;
    ASSERT_OK(ws.Feed("x", RandomTensor({rows, 6}, 1)));
    ASSERT_OK(
        ws.Feed("sizes", Tensor::FromValues<int64_t>({2}, {-1, columns})));
    ASSERT_OK(net->Run());
    ASSERT_EQ(Ok(ws.Fetch("y")).shape(), (Shape{rows * 6 / columns, columns}));
  }
}

// As exporters write x.view(x.size(0), -1), on a rank whose slice is empty.
TEST(NetTest, ReshapesAnEmptyBatchToItsOwnSize) {
  Workspace ws;
  ASSERT_OK(ws.Feed("x", RandomTensor({0, 2, 3}, 1)));
  ASSERT_OK(ws.Feed("sizes", Tensor::FromValues<int64_t>({2}, {0, -1})));
  const NetDef def{
      .ops = {{"Reshape", {"x", "sizes"}, {"y"}, {{"allowzero", 1}}}}};
  const auto net = Ok(Net::Create(def, ws));
  ASSERT_OK(net->Run());
  EXPECT_EQ(Ok(ws.Fetch("y")).shape(), (Shape{0, 6}));
  ASSERT_OK(ws.Feed("x", RandomTensor({1, 2, 3}, 1)));
  EXPECT_TRUE(FailsWith(net->Run(), {"both 0 and -1"}));
  const Workspace literal = Ok(
      RunOps(def.ops, {{"x", RandomTensor({0, 2, 3}, 1)},
                       {"sizes", Tensor::FromValues<int64_t>({2}, {0, 3})}}));
  EXPECT_EQ(Ok(literal.Fetch("y")).shape(), (Shape{0, 3}));
}

TEST(NetTest, ASubgraphInPlaceOfANumberIsNamed) {
  const Subgraph graph = std::make_shared<const NetDef>();
  EXPECT_TRUE(FailsWith(
      RunOps({{"Reshape", {"x", "sizes"}, {"y"}, {{"allowzero", graph}}}},
             {{"x", RandomTensor({2, 3}, 1)},
              {"sizes", Tensor::FromValues<int64_t>({1}, {6})}}),
      {"allowzero", "integer"}));
}

TEST(NetTest, UpdatingInPlaceLeavesTheFedTensorAlone) {
  const Tensor counter = Tensor::FromValues<int64_t>({}, {4});
  const Workspace ws = Ok(RunOps({{"Identity", {"n"}, {"before"}},
                                  {"Increment", {"n"}, {"n"}},
                                  {"Increment", {"n"}, {"next"}}},
                                 {{"n", counter}}));
  EXPECT_EQ(ValuesOf(counter), Values{4});
  EXPECT_EQ(StateOf(ws, {"before", "n", "next"}), (Values{4, 5, 6}));
}

OperatorSchema SquareSchema() {
  return {.type = "Square",
          .shape =
              [](ShapeContext& context) {
                context.outputs = {context.input(0)};
                return absl::OkStatus();
              },
          .gradient =
              [](GradientContext& g) {
                const std::string& x = g.op().inputs[0];
                g.Add({"Mul",
                       {g.OutputGradient(0), g.Apply("Add", {x, x})},
                       {g.InputGradient(0)}});
                return absl::OkStatus();
              },
          .kernel = [](const KernelSetup& /*setup*/) -> Kernel {
            return [](RunContext& run) {
              return run.backend().Map(
                  {MapOp::kMul, &run.input(0), &run.input(0)}, run.output(0));
            };
          }};
}

TEST(RegistryTest, AUsersOperatorRunsAndHasAGradientInItsOwnRegistryOnly) {
  OperatorRegistry registry = OperatorRegistry::Standard();
  ASSERT_OK(registry.Add(SquareSchema()));
  EXPECT_TRUE(FailsWith(registry.Add(SquareSchema()), {"already", "Square"}));
  EXPECT_TRUE(FailsWith(registry.Add({.type = "Bare"}), {"shape rule"}));
  NetDef def{.ops = {{"Square", {"x"}, {"y"}}}};
  ASSERT_OK(AddGradients(def, "y", {"x"}, registry));
  Workspace ws;
  ASSERT_OK(ws.Feed("x", Tensor::FromValues<float>({2}, {3, -4})));
  ASSERT_OK(Net::RunOnce(def, ws, {.registry = &registry}));
  EXPECT_EQ(StateOf(ws, {"y", "x_grad"}), (Values{9, 16, 6, -8}));
  EXPECT_TRUE(FailsWith(Net::Create(def, ws), {"no operator \"Square\""}));
}

TEST(RegistryTest, WorkLeftForLaterIsFinishedBeforeItIsReadOrTheRunEnds) {
  std::string events;
  OperatorRegistry registry;
  for (const std::string type : {"Late", "Now", "Throw", "Idle"}) {
    OperatorSchema schema = SquareSchema();
    schema.type = type;
    schema.kernel = [&events, type](const KernelSetup& setup) -> Kernel {
      return [&events, type, name = setup.op.outputs[0]](RunContext& run) {
        if (type == "Throw") throw std::runtime_error("a user's bug");
        events += name;
        if (type != "Idle") run.output(0);
        if (type == "Late") {
          run.FinishLater([&events, name] {
            events += "(" + name + ")";
            return absl::OkStatus();
          });
        }
        return absl::OkStatus();
      };
    };
    ASSERT_OK(registry.Add(schema));
  }
  Workspace ws;
  ASSERT_OK(ws.Feed("x", RandomTensor({1}, 1)));
  const auto run = [&](std::vector<OpDef> ops) {
    return Net::RunOnce({.ops = std::move(ops)}, ws, {.registry = &registry});
  };
  EXPECT_TRUE(FailsWith(run({{"Late", {"x"}, {"a"}},
                             {"Late", {"x"}, {"b"}},
                             {"Now", {"x"}, {"c"}},
                             {"Now", {"a"}, {"d"}},
                             {"Throw", {"x"}, {"e"}}}),
                        {"Throw(\"x\")", "a user's bug"}));
  EXPECT_EQ(events, "abc(a)d(b)");
  EXPECT_TRUE(
      FailsWith(run({{"Idle", {"x"}, {"y"}}}), {"did not write \"y\""}));
}

TEST(NetTest, EachOperatorIsASpanInTheTimeline) {
  const TempDir folder;
  Workspace ws;
  Timeline& timeline = ws.context()->timeline();
  ASSERT_OK(timeline.Start({.path = folder.Path("trace.json"), .rank = 0}));
  ASSERT_OK(ws.Feed("x", RandomTensor({2}, 1)));
  ASSERT_OK(Net::RunOnce(
      {"tiny", {{"Tanh", {"x"}, {"hidden"}}, {"Sigmoid", {"hidden"}, {"y"}}}},
      ws));
  ASSERT_OK(timeline.Stop());
  for (const char* text :
       {"\"tiny\"", "\"Tanh\"", "\"hidden\"", "\"Sigmoid\""}) {
    EXPECT_THAT(FileContents(folder.Path("trace.json")), HasSubstr(text));
  }
}

}  // namespace
}  // namespace stoker::test
