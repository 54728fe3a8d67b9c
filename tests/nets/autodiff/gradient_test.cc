// Every gradient rule, against finite differences.

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "nets/ops/gradient_rules.h"
#include "tests/nets/operator_cases.h"

namespace stoker::test {
namespace {

// The loss is y's dot product with random weights.
void CheckGradients(OperatorCase c, const OperatorRegistry& registry) {
  Workspace ws;
  for (auto& [name, tensor] : c.inputs) {
    tensor = Ok(tensor.Clone());
    ASSERT_OK(ws.Feed(name, tensor));
  }
  const NetOptions options{.registry = &registry};
  NetDef def{.name = "case", .ops = c.ops};
  const auto forward = Ok(Net::Create(def, ws, options));
  ASSERT_OK(forward->Run());
  ASSERT_OK(
      ws.Feed("weights", RandomTensor(Ok(ws.Fetch("y")).shape(), 9, 0.5, 2)));
  const Values weights = ValuesOf(ws, "weights");
  const auto loss_with = [&](float& value, float nudged) {
    const float saved = std::exchange(value, nudged);
    EXPECT_OK(forward->Run());
    const Values y = ValuesOf(ws, "y");
    value = saved;
    return std::inner_product(y.begin(), y.end(), weights.begin(), 0.0);
  };

  def.ops.push_back({"Mul", {"y", "weights"}, {"loss"}});
  const std::vector<Gradient> gradients =
      Ok(AddGradients(def, "loss", c.parameters, registry));
  ASSERT_EQ(gradients.size(), c.parameters.size());
  const Workspace results = ws.Child();
  ASSERT_OK(Net::RunOnce(def, results, options));
  for (const Gradient& gradient : gradients) {
    Tensor& parameter = c.inputs.at(gradient.of);
    Values slopes;
    for (float& value : parameter.MutableSpan<float>()) {
      const double above = loss_with(value, value + kGradientNudge);
      slopes.push_back((above - loss_with(value, value - kGradientNudge)) /
                       (2 * kGradientNudge));
    }
    EXPECT_EQ(Ok(results.Fetch(gradient.blob)).shape(), parameter.shape());
    EXPECT_TRUE(Near(ValuesOf(results, gradient.blob), slopes, 1e-3))
        << gradient.of;
  }
}

TEST(GradientTest, AgreesWithFiniteDifferences) {
  const OperatorRegistry registry = OperatorRegistry::Standard();
  for (const OperatorCase& c : GradientCases()) {
    SCOPED_TRACE(c.Describe());
    EXPECT_NO_THROW(CheckGradients(c, registry));
  }
}

TEST(GradientTest, EveryRuleHasACase) {
  std::set<std::string> covered;
  for (const OperatorCase& c : GradientCases()) {
    for (const OpDef& op : c.ops) covered.insert(op.type);
  }
  const OperatorRegistry registry = OperatorRegistry::Standard();
  for (const std::string& type : registry.Types()) {
    const auto schema = Ok(registry.Find(type));
    if (schema->gradient == nullptr || internal::StopsGradients(*schema))
      continue;
    EXPECT_TRUE(covered.contains(type)) << type;
  }
}

TEST(GradientTest, ComputesNoneForTheInputAndListsThemAsTheyBecomeReady) {
  Model model = SmallModel({.conv = true});
  const std::vector<Gradient> gradients =
      Ok(AddGradients(model.forward, model.loss, model.parameters));
  EXPECT_EQ(gradients.front().blob, "scores.weight_grad");
  EXPECT_THAT(
      model.forward.ops.back().outputs,
      ::testing::ElementsAre("", "conv1.weight_grad", "conv1.bias_grad"));
}

TEST(GradientTest, NoneFlowsThroughIntegers) {
  for (const OpDef& cast : {OpDef{"Cast", {"x"}, {"whole"}, {{"to", "int64"}}},
                            OpDef{"CastLike", {"x", "n"}, {"whole"}}}) {
    NetDef net{.ops = {cast,
                       {"Rescale", {"whole"}, {"steps"}, {{"scale", 3}}},
                       {"Add", {"steps", "x"}, {"y"}}}};
    ASSERT_OK(AddGradients(net, "y", {"x"}));
    const Workspace ws =
        Ok(RunOps(net.ops, {{"x", RandomTensor({2}, 1)},
                            {"n", Tensor::Zeros(DataType::kInt64, {})}}));
    EXPECT_EQ(ValuesOf(ws, "x_grad"), (Values{1, 1})) << cast.type;
  }
}

TEST(GradientTest, NoneFlowsThroughShapesMasksOrSteps) {
  NetDef net{.ops = {{"Shape", {"x"}, {"shape"}},
                     {"CastLike", {"shape", "x"}, {"size"}},
                     {"Floor", {"x"}, {"floor"}},
                     {"Less", {"floor", "x"}, {"mask"}},
                     {"And", {"mask", "mask"}, {"both"}},
                     {"Where", {"both", "size", "floor"}, {"factor"}},
                     {"Mul", {"x", "factor"}, {"y"}}}};
  ASSERT_OK(AddGradients(net, "y", {"x"}));
  const Workspace ws =
      Ok(RunOps(net.ops, {{"x", Tensor::FromValues<float>({2}, {0.5, 7})}}));
  EXPECT_EQ(ValuesOf(ws, "x_grad"), (Values{2, 7}));
}

// Finite differences cannot tell these, so they are PyTorch's choices.
TEST(GradientTest, IsFiniteAtKinksAndSharedAmongTies) {
  const std::vector<std::tuple<OpDef, std::vector<float>, Values>> cases = {
      {{"ReduceMax", {"x"}, {"y"}}, {2, 1, 2}, {0.5, 0, 0.5}},
      {{"Max", {"x", "zero"}, {"y"}}, {-1, 0, 1}, {0, 0.5, 1}},
      {{"Clip", {"x", "zero"}, {"y"}}, {-1, 0, 1}, {0, 1, 1}},
      {{"Abs", {"x"}, {"y"}}, {-1, 0, 1}, {-1, 0, 1}},
      {{"ReduceL2", {"x"}, {"y"}}, {0, 0, 0}, {0, 0, 0}},
      {{"Pow", {"zero", "x"}, {"y"}}, {0, 1, 2}, {0, 0, 0}}};
  for (const auto& [op, x, expected] : cases) {
    NetDef net{.ops = {op}};
    ASSERT_OK(AddGradients(net, "y", {"x"}));
    const Workspace ws =
        Ok(RunOps(net.ops, {{"x", Tensor::FromValues<float>({3}, x)},
                            {"zero", Tensor::Zeros(DataType::kFloat32, {})}}));
    EXPECT_EQ(ValuesOf(ws, "x_grad"), expected) << op.type;
  }
}

TEST(GradientTest, LeftOutBlobsJoinNoOperators) {
  NetDef net{
      .ops = {
          {"Dropout", {"w"}, {"kept", ""}},
          {"Dropout", {"weights", ""}, {"fixed"}},
          {"SoftmaxCrossEntropyLoss", {"kept", "label", "fixed"}, {"loss"}}}};
  EXPECT_OK(AddGradients(net, "loss", {"w"}));
}

TEST(GradientTest, RefusesToReadWhatALaterOperatorHasUpdated) {
  NetDef net{.ops = {{"Dropout", {"x", "", "on", "n"}, {"y"}},
                     {"Increment", {"n"}, {"n"}}}};
  EXPECT_TRUE(FailsWith(AddGradients(net, "y", {"x"}),
                        {"Dropout", "\"n\"", "in place"}));
  std::swap(net.ops[0], net.ops[1]);
  EXPECT_OK(AddGradients(net, "y", {"x"}));

  // In training mode the gradient needs no running statistic.
  const auto norm = [](const char* from, const char* to) {
    return OpDef{"BatchNormalization",
                 {from, "w", "b", "mean", "var"},
                 {to, "mean", "var"},
                 {{"training_mode", 1}}};
  };
  NetDef shared{.ops = {norm("x", "once"), norm("once", "y")}};
  EXPECT_OK(AddGradients(shared, "y", {"w"}));
}

TEST(GradientTest, RefusesWhatItCannotDerive) {
  NetDef net{
      .name = "n",
      .ops = {{"SoftmaxCrossEntropyLoss", {"x", "label"}, {"loss", "log_p"}},
              {"Accuracy", {"x", "label"}, {"share"}}}};
  const uint64_t before = net.Fingerprint();
  EXPECT_TRUE(FailsWith(AddGradients(net, "share", {"x"}),
                        {"Accuracy", "no gradient"}));
  EXPECT_TRUE(FailsWith(AddGradients(net, "log_p", {"x"}),
                        {"\"log_p\"", "no gradient"}));
  EXPECT_TRUE(FailsWith(AddGradients(net, "los", {"x"}), {"loss \"los\""}));
  EXPECT_TRUE(FailsWith(AddGradients(net, "loss", {"w"}), {"parameter \"w\""}));
  EXPECT_EQ(net.Fingerprint(), before);
}

}  // namespace
}  // namespace stoker::test
