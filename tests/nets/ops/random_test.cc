// Random operators: their distributions, and their keys across steps and ranks.

#include <algorithm>
#include <limits>
#include <numeric>

#include "stoker/communicator.h"
#include "tests/nets/noisy_training.h"

namespace stoker::test {
namespace {

double MeanOfDraws(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

TEST(RandomOperatorTest, AResumedRunDrawsTheSameNumbers) {
  const auto context = Context::Create();
  const auto cpu = Ok(CreateCpuBackend(context));
  const auto whole = NoisySteps(context, cpu, /*resume=*/false);
  EXPECT_EQ(NoisySteps(context, cpu, /*resume=*/true), whole);
  ASSERT_EQ(whole[0].size(), 3 * 16 + 1);
  for (const auto& [blob, values] : whole[1]) {
    EXPECT_NE(values, whole[0].at(blob)) << blob;
    // For a Loop, the halves are its two iterations.
    const auto middle = values.begin() + std::ssize(values) / 2;
    EXPECT_NE(Values(values.begin(), middle), Values(middle, values.end()))
        << blob;
  }
}

// So a checkpoint of release 1.0.0 goes on as its run would have.
TEST(RandomOperatorTest, TheKeyIsTheSeedAndTheStep) {
  Workspace ws;
  ASSERT_OK(ws.Feed(kStepBlob, Tensor::FromValues<int64_t>({}, {41})));
  ASSERT_OK(Net::RunOnce({.ops = {{"RandomUniform", {}, {"u"}, {{"seed", 7}}},
                                  {"Increment", {kStepBlob}, {kStepBlob}}}},
                         ws));
  EXPECT_EQ(ValuesOf(ws, "u"),
            Values{static_cast<float>(Rng(CombineKeys({7, 41})).Uniform())});
}

TEST(RandomOperatorTest, RanksShareTheNoiseOfSamplesAndDrawTheirOwnOtherwise) {
  const NetDef def{
      .ops = {{"Dequeue", {}, {"data", "label"}, {{"queue", "train"}}},
              {"RandomNormalLike", {"data"}, {"normal"}, {{"dtype", 1}}},
              {"RandomUniformLike", {"data"}, {"uniform"}, {{"dtype", 1}}},
              {"RandomNormal", {}, {"fixed"}, {{"shape", Ints{7}}}}}};
  const auto slice = [&](int64_t first, int64_t size, Communicator* world) {
    Workspace ws;
    SampleQueue queue(ws, "train");
    queue.Push(first, size);
    EXPECT_OK(Net::RunOnce(def, ws, {.communicator = world}));
    return ws;
  };
  const auto ranks = Ok(Communicator::ForThreads(2));
  const Workspace alone = slice(0, 5, nullptr);
  const Workspace low = slice(0, 3, ranks[0].get());
  const Workspace high = slice(3, 2, ranks[1].get());
  for (const char* blob : {"normal", "uniform"}) {
    Values both = ValuesOf(low, blob);
    std::ranges::copy(ValuesOf(high, blob), std::back_inserter(both));
    EXPECT_EQ(both, ValuesOf(alone, blob));
  }
  EXPECT_NE(ValuesOf(low, "fixed"), ValuesOf(high, "fixed"));
  // A queue that the program fills has the same positions on all ranks.
  EXPECT_NE(ValuesOf(slice(0, 3, ranks[1].get()), "normal"),
            ValuesOf(low, "normal"));

  const auto first_weights = [](Communicator* world) {
    Workspace ws;
    EXPECT_OK(Net::RunOnce(NoisyModel().init, ws, {.communicator = world}));
    return ValuesOf(ws, "w");
  };
  EXPECT_EQ(first_weights(ranks[1].get()), first_weights(nullptr));
}

TEST(RandomOperatorTest, EvaluationHasNoDropoutInLoopsAndBranches) {
  const Model model = NoisyModel();
  Workspace ws;
  ASSERT_OK(Net::RunOnce(model.init, ws));
  ASSERT_OK(Net::RunOnce(MakeEvaluationNet(model, ""), ws));
  // The first Dropout by itself, in the If and in the Loop.
  for (const char* blob : {"noise3", "noise19", "noise35"}) {
    EXPECT_THAT(ValuesOf(ws, blob), ::testing::Each(0.5)) << blob;
  }
}

TEST(EvaluationNetTest, UsesStoredStatisticsInBranches) {
  NetBuilder net;
  const auto constant = [&](const Shape& shape, const std::vector<float>& all) {
    return net.Constant(Tensor::FromValues(shape, all));
  };
  const NetBuilder::Names inputs = {constant({2, 1}, {5, 9}),
                                    constant({1}, {1}), constant({1}, {0}),
                                    constant({1}, {1}), constant({1}, {4})};
  int count = 0;
  const auto normalize = [&] {
    const std::string name = "norm" + std::to_string(count++);
    NetBuilder::Names outputs = {name, name + ".mean", name + ".var"};
    net.Add({"BatchNormalization",
             inputs,
             outputs,
             {{"training_mode", 1}, {"epsilon", 0.0}}});
    return outputs;
  };
  const NetBuilder::Names results = net.If(
      net.Constant(Tensor::FromValues<bool>({}, {true})), normalize, normalize);
  Workspace ws;
  ASSERT_OK(Net::RunOnce(MakeEvaluationNet(Ok(net.Build()), ""), ws));
  EXPECT_EQ(ValuesOf(ws, results[0]), (Values{2, 4}));
  EXPECT_EQ(ValuesOf(ws, results[1]), Values{1});
  EXPECT_EQ(ValuesOf(ws, results[2]), Values{4});
}

TEST(RandomOperatorTest, BernoulliHasItsChances) {
  for (const float chance : {0.0F, 0.2F, 1.0F}) {
    const Tensor p = Tensor::FromValues({10000}, std::vector(10000, chance));
    EXPECT_NEAR(
        MeanOfDraws(ValuesOf(RunOp({"Bernoulli", {"p"}, {"y"}}, {{"p", p}}))),
        chance, 0.06 * std::sqrt(chance * (1 - chance)));
  }
}

TEST(RandomOperatorTest, MultinomialFollowsTheSoftmax) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  const Tensor scores = Tensor::FromValues<float>(
      {2, 3}, {5, kNever, 5 + std::log(3.0F), kNever, 0, kNever});
  const Values picks = ValuesOf(RunOp(
      {"Multinomial", {"x"}, {"y"}, {{"sample_size", 10000}, {"dtype", 7}}},
      {{"x", scores}}));
  const auto second = picks.begin() + 10000;
  EXPECT_NEAR(std::count(picks.begin(), second, 2), 7500, 200);
  EXPECT_EQ(std::count(picks.begin(), second, 1), 0);
  EXPECT_EQ(std::count(second, picks.end(), 1), 10000);
}

TEST(RandomOperatorTest, TheLikeFormsTakeTheirInputsTypeAndShape) {
  const Blobs x = {{"x", Tensor::Zeros(DataType::kFloat64, {2, 3})}};
  EXPECT_EQ(RunOp({"RandomNormalLike", {"x"}, {"y"}}, x).Describe(),
            x.at("x").Describe());
  EXPECT_TRUE(FailsWith(RunOps({{"RandomUniformLike", {"x"}, {"y"}}},
                               {{"x", Tensor::Zeros(DataType::kInt64, {2})}}),
                        {"dtype", "int64"}));
}

}  // namespace
}  // namespace stoker::test
