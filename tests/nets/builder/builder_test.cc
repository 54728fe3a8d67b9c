// The builder, and what can be told of a net without running it.

#include <algorithm>
#include <numeric>

#include "tests/nets/support.h"

namespace stoker::test {
namespace {

TensorSpecs SpecsOf(const NetDef& init, const NetDef& net) {
  return Ok(InferSpecs(net, Ok(InferSpecs(init))));
}

// The costs of all operators together.
OperatorCost CostOf(const NetDef& net, const TensorSpecs& specs) {
  const OperatorRegistry registry = OperatorRegistry::Standard();
  OperatorCost total;
  for (const OpDef& op : net.ops) {
    const auto schema = Ok(registry.Find(op.type));
    if (!schema->cost) continue;
    ShapeContext context{op};
    for (const std::string& blob : op.inputs) {
      context.inputs.push_back(blob.empty() ? std::nullopt
                                            : std::optional(specs.at(blob)));
    }
    EXPECT_OK(schema->shape(context));
    const OperatorCost cost = schema->cost(context);
    total = {total.flops + cost.flops,
             total.matmul_conv_flops + cost.matmul_conv_flops};
  }
  return total;
}

TEST(SymbolicTest, ShapesAreFormulas) {
  NetBuilder net;
  net.Declare(
      "x", {DataType::kFloat32, {Expr::Symbol("n"), 3, Expr::Symbol("h"), 32}});
  const std::string y = net.Conv("x", 8, 3, {.stride = 2, .padding = 1});
  EXPECT_EQ(net.Spec(y)->Describe(), "float32 [n, 8, floordiv(h + 1, 2), 16]");
  const std::string lines = net.Reshape(y, {-1, 4});
  EXPECT_EQ(net.Spec(lines)->Describe(),
            "float32 [n, 32*floordiv(h + 1, 2), 4]");
  EXPECT_EQ(net.Spec(net.Flatten(net.GlobalAveragePool(y)))->Describe(),
            "float32 [n, 8]");
}

TEST(SymbolicTest, ARecurrentCellCostsWhatTheConventionsSay) {
  NetBuilder net;
  net.Declare("x", BatchOf(DataType::kFloat32, {48}));
  const std::string product =
      net.Apply("MatMul", {"x", net.Parameter("w", {48, 24}, -1, 1)});
  net.Tanh(net.Apply("Add", {product, net.Parameter("b", {24}, 0, 0)}));
  const Model model = Ok(net.Build());
  const OperatorCost cost =
      CostOf(model.forward, SpecsOf(model.init, model.forward));
  EXPECT_EQ(cost.flops.ToString(), "2472*batch");
  EXPECT_EQ(cost.matmul_conv_flops.ToString(), "2304*batch");
}

TEST(SymbolicTest, TrainingCostsThreeProductsALayerButTwoForTheFirst) {
  Model model = SmallModel({.conv = true, .batch_norm = true, .dropout = true});
  model.forward.declared["label"] = BatchOf(DataType::kUint8, {});
  const TrainingNets nets = Ok(MakeTrainingNets(model, {}));
  const TensorSpecs specs = SpecsOf(nets.init, nets.train);
  constexpr int64_t kFirst = int64_t{2} * 4 * 64 * 9;
  constexpr int64_t kOthers = int64_t{2} * (6 * 16 * 4 * 9 + 96 * 16 + 16 * 3);
  const auto products = [&](const NetDef& net) {
    return Ok(CostOf(net, specs).matmul_conv_flops.Evaluate({{"batch", 10}}));
  };
  EXPECT_EQ(products(model.forward), 10 * (kFirst + kOthers));
  EXPECT_EQ(products(nets.train), 10 * (2 * kFirst + 3 * kOthers));
}

Values InitialValues(uint64_t seed, bool with_other_layer,
                     const std::string& blob) {
  NetBuilder net({.seed = seed});
  net.Declare("x", BatchOf(DataType::kFloat32, {4, 5, 5}));
  if (with_other_layer) net.FC("x", 3);
  net.BatchNorm(net.Conv("x", 50, 5, {.name = "wide"}));
  const Workspace ws;
  EXPECT_OK(Net::RunOnce(Ok(net.Build()).init, ws));
  return ValuesOf(ws, blob);
}

TEST(BuilderTest, InitialisesAsPyTorchDoesFromTheSeedAndTheName) {
  const Values weights = InitialValues(1, false, "wide.weight");
  ASSERT_EQ(weights.size(), 5000);
  EXPECT_NEAR(*std::max_element(weights.begin(), weights.end()), 0.1, 1e-3);
  EXPECT_NEAR(*std::min_element(weights.begin(), weights.end()), -0.1, 1e-3);
  EXPECT_NEAR(
      std::inner_product(weights.begin(), weights.end(), weights.begin(), 0.0) /
          5000,
      0.01 / 3, 2e-4);
  EXPECT_EQ(InitialValues(1, true, "wide.weight"), weights);
  EXPECT_NE(InitialValues(2, false, "wide.weight"), weights);
  EXPECT_NE(InitialValues(1, false, "wide.bias")[0], weights[0]);
  EXPECT_EQ(InitialValues(1, false, "bn1.weight"), Values(50, 1));
  EXPECT_EQ(InitialValues(1, false, "bn1.bias"), Values(50, 0));
}

TEST(BuilderTest, KeepsTheFirstError) {
  const std::vector<std::pair<std::function<void(NetBuilder&)>, std::string>>
      cases = {
          {[](NetBuilder& n) { n.FC("label", 2); },
           "\"label\" has no known shape"},
          {[](NetBuilder& n) { n.Relu("y"); },
           "\"y\" is neither declared nor written"},
          {[](NetBuilder& n) { n.FC("x", 0); }, "weights of shape [0, 75]"},
          {[](NetBuilder& n) { n.Conv("x", 4, 7); }, "as large as the window"},
          {[](NetBuilder& n) { n.Conv("x", 4, 3, {.groups = 2}); },
           "group is 2"},
          {[](NetBuilder& n) { n.MaxPool(n.Flatten("x"), 2); }, "[N, C, H, W]"},
          {[](NetBuilder& n) {
             n.Reshape("x", {-1, 2});
           },
           "as many elements"},
          {[](NetBuilder& n) { n.Reshape("x", {70}); }, "as many elements"},
          {[](NetBuilder& n) { n.MaxPool("x", 2, {.padding = 2}); },
           "at most half"},
          {[](NetBuilder& n) { n.AveragePool("x", 3, {.padding = 2}); },
           "at most half"},
          {[](NetBuilder& n) { n.Dropout("x", 1); }, "below 1"},
          {[](NetBuilder& n) { n.BatchNorm("x", {.momentum = 2}); },
           "from 0 to 1"},
          {[](NetBuilder& n) { n.FC(n.FC("x", 2, {"a"}), 2, {"a"}); },
           "is taken"},
          {[](NetBuilder& n) { n.Declare("label", {}); },
           "before it is written"},
          {[](NetBuilder& n) { n.SetLoss("los"); }, "no blob \"los\""},
      };
  for (const auto& [misuse, message] : cases) {
    NetBuilder net;
    net.Declare("x", BatchOf(DataType::kFloat32, {3, 5, 5}));
    net.Dequeue("train", {"x", "label"});
    misuse(net);
    net.FC("another mistake", 1);
    EXPECT_TRUE(FailsWith(net.Build(), {message}));
  }
}

TEST(NetDefTest, TheFingerprintCoversAllButTheName) {
  const NetDef net = SmallModel({.dropout = true}).forward;
  const auto changed = [&](const std::function<void(NetDef&)>& change) {
    NetDef copy = net;
    change(copy);
    return copy.Fingerprint() != net.Fingerprint();
  };
  EXPECT_FALSE(
      changed([](NetDef& n) { n = SmallModel({.dropout = true}).forward; }));
  EXPECT_FALSE(changed([](NetDef& n) { n.name = "other"; }));
  EXPECT_TRUE(changed(
      [](NetDef& n) { n.ops[1].attributes["scale"] = 1 / 64.0 + 1e-15; }));
  EXPECT_TRUE(changed([](NetDef& n) { n.ops[1].inputs[0] = "label"; }));
  EXPECT_TRUE(changed([](NetDef& n) { n.declared["data"].shape[1] = 9; }));
  EXPECT_TRUE(changed([](NetDef& n) {
    const auto ratio =
        std::find_if(n.ops.begin(), n.ops.end(),
                     [](const OpDef& op) { return op.type == "Constant"; });
    ratio->attributes["value"] = Tensor::FromValues<float>({}, {0.5});
  }));
}

}  // namespace
}  // namespace stoker::test
