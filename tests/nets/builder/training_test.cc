// Training steps. The literal numbers are those of PyTorch.

#include <array>

#include "tests/nets/cpu_variants.h"

namespace stoker::test {
namespace {

using ::testing::Each;
using TrainingTest = CpuVariantTest;

constexpr ModelParts kAllLayers = {
    .conv = true, .batch_norm = true, .dropout = true};
constexpr OptimizerOptions kMomentum = {.schedule = {0.05}, .momentum = 0.9};
constexpr OptimizerOptions kAdam = {
    .kind = OptimizerKind::kAdamW,
    .schedule = {0.01, ScheduleKind::kCosine, 2, 40},
    .weight_decay = 0.01};

struct Session {
  Session(const Model& model, const OptimizerOptions& optimizer,
          CpuOptions cpu = {})
      : nets(Ok(MakeTrainingNets(model, optimizer))),
        backend(Ok(CreateCpuBackend(ws.context(), cpu))) {
    EXPECT_OK(Net::RunOnce(nets.init, ws, {backend}));
    net = Ok(Net::Create(nets.train, ws, {backend}));
  }

  void Step(int64_t first, int64_t size, int64_t padding = 0) {
    queue.Push(first, size, padding);
    EXPECT_OK(net->Run());
  }
  Values State() const { return StateOf(ws, nets.State()); }

  Workspace ws;
  SampleQueue queue{ws, "train"};
  TrainingNets nets;
  std::shared_ptr<Backend> backend;
  std::unique_ptr<Net> net;
};

TEST_P(TrainingTest, OptimizersStepAsPyTorchs) {
  constexpr OptimizerKind kAdamW = OptimizerKind::kAdamW;
  const std::vector<std::pair<OptimizerOptions, Values>> cases = {
      {{.schedule = {0.1}}, {0.4642388, -0.840061, 2.135986}},
      {{.schedule = {0.1}, .weight_decay = 0.05, .momentum = 0.9},
       {-0.3155302, 0.7787209, 4.48973}},
      {{.schedule = {0.1},
        .weight_decay = 0.01,
        .momentum = 0.8,
        .nesterov = true},
       {-0.1684043, 0.4495736, 4.918297}},
      {{.kind = kAdamW, .schedule = {0.1}, .weight_decay = 0.1},
       {0.4635278, -1.411285, 0.9676412}},
      {{.kind = kAdamW,
        .schedule = {0.05},
        .beta1 = 0.7,
        .beta2 = 0.9,
        .epsilon = 0.01},
       {0.7528303, -1.750818, 0.7514133}}};
  // Two parameters, one of them long enough for several tasks.
  const std::map<std::string, int64_t> rows = {{"small", 1}, {"large", 7001}};
  NetBuilder builder;
  const std::string factors =
      builder.Constant(Tensor::FromValues<float>({3}, {1, 2, -3}));
  std::vector<std::string> sums;
  for (const auto& [name, count] : rows) {
    const std::string w = builder.Parameter(name, {count, 3}, 0, 0);
    const std::string terms = builder.Apply("Mul", {builder.Tanh(w), w});
    sums.push_back(
        builder.Apply("ReduceSum", {builder.Apply("Mul", {terms, factors})}));
  }
  builder.SetLoss(builder.Apply("Add", sums));
  for (const auto& [optimizer, expected] : cases) {
    Session session(Ok(builder.Build()), optimizer, Cpu());
    std::map<std::string, Values> repeated;
    for (const auto& [name, count] : rows) {
      std::vector<float> start;
      for (int64_t i = 0; i < 3 * count; ++i) {
        start.push_back(std::array{1.0F, -2.0F, 0.5F}[i % 3]);
        repeated[name].push_back(expected[i % 3]);
      }
      ASSERT_OK(session.ws.Feed(name, Tensor::FromValues({count, 3}, start)));
    }
    for (int step = 0; step < 5; ++step) ASSERT_OK(session.net->Run());
    for (const auto& [name, values] : repeated) {
      EXPECT_TRUE(Near(ValuesOf(session.ws, name), values)) << expected[0];
    }
  }
}

TEST_P(TrainingTest, BatchNormKeepsStatisticsAsPyTorchs) {
  NetBuilder builder;
  builder.BatchNorm(builder.Declare("x", BatchOf(DataType::kFloat32, {2, 2})),
                    {"bn"});
  const Model model = Ok(builder.Build());
  Workspace ws;
  ASSERT_OK(Net::RunOnce(model.init, ws));
  const auto run = [&](const NetDef& net, float scale, float shift) {
    std::vector<float> x = {1, 2, 3, 5, -1, 0, 4, 4, 2, 7, -3, 1};
    for (float& value : x) value = value * scale + shift;
    EXPECT_OK(ws.Feed("x", Tensor::FromValues({3, 2, 2}, x)));
    EXPECT_OK(Net::RunOnce(net, ws));
    return ValuesOf(ws, "bn");
  };
  EXPECT_TRUE(Near(
      run(model.forward, 1, 0),
      {-0.3275607, 0.06551212, 0.2480693, 0.9922773, -1.113706, -0.7206334,
       0.6201733, 0.6201733, 0.06551212, 2.030876, -1.984554, -0.4961386}));
  run(model.forward, 2, 1);
  EXPECT_TRUE(
      Near(run(MakeEvaluationNet(model, ""), 1, 0),
           {0.1714444, 0.6369044, 0.9887171, 1.878118, -0.7594754, -0.2940155,
            1.433417, 1.433417, 0.6369044, 2.964204, -1.679485, 0.09931642}));
  EXPECT_TRUE(Near(StateOf(ws, model.statistics),
                   {0.6316667, 0.7766666, 4.615667, 5.056666}));
}

TEST_P(TrainingTest, AnyNumberOfThreadsGivesTheSameBits) {
  const auto train = [](int threads) {
    Session session(SmallModel({true, true, true, 150}), kAdam, Cpu(threads));
    for (int64_t step = 0; step < 3; ++step)
      session.Step(step * 300, 300 - step * 100);
    return session.State();
  };
  const Values alone = train(1);
  for (const int threads : {2, 5})
    EXPECT_TRUE(Near(train(threads), alone, 0)) << threads;
}

STOKER_ON_ALL_CPU_VARIANTS(TrainingTest);

TEST(ScheduleTest, RatesFollowPyTorchsSchedulers) {
  using enum ScheduleKind;
  const std::vector<std::pair<RateSchedule, Values>> cases = {
      {{1, kConstant, 4}, {0.25, 0.5, 0.75, 1, 1, 1}},
      {{.rate = 1, .kind = kStep, .step_size = 2, .gamma = 0.5},
       {1, 1, 0.5, 0.5, 0.25, 0.25}},
      {{1, kCosine, 0, 5, 0.1},
       {1, 0.9140577, 0.6890576, 0.4109423, 0.1859424, 0.1}},
      {{1, kLinear, 0, 4, 0.2}, {1, 0.8, 0.6, 0.4, 0.2, 0.2}},
      {{1, kCosine, 3, 6}, {0.3333333, 0.6666667, 1, 1, 0.75, 0.25}}};
  for (const auto& [schedule, expected] : cases) {
    Session session(SmallModel({}), {.schedule = schedule});
    Values rates;
    for (int step = 0; step < 6; ++step) {
      session.Step(0, 1);
      rates.push_back(ValuesOf(session.ws, kRateBlob)[0]);
    }
    EXPECT_TRUE(Near(rates, expected));
    EXPECT_EQ(ValuesOf(session.ws, kStepBlob), Values{6});
  }
}

TEST(ScheduleTest, BadSettingsAreRefused) {
  for (const auto& [optimizer, message] :
       std::vector<std::pair<OptimizerOptions, std::string>>{
           {{.schedule = {-1}}, "rate is -1"},
           {{.schedule = {1, ScheduleKind::kStep}}, "step_size is 0"},
           {{.schedule = {1, ScheduleKind::kCosine, 5, 5}}, "total_steps is 5"},
           {{.nesterov = true}, "needs a momentum"},
           {{.beta2 = 1}, "beta2 is 1"}}) {
    EXPECT_TRUE(
        FailsWith(MakeTrainingNets(SmallModel({}), optimizer), {message}));
  }
  EXPECT_TRUE(FailsWith(MakeTrainingNets({}, {}), {"no loss"}));
}

TEST(StepTest, AModelLearnsAndItsEvaluationTotalsExactly) {
  const Model model = SmallModel(kAllLayers);
  Session session(model, kMomentum);
  for (int64_t step = 0; step < 60; ++step) session.Step(step * 32, 32);
  const Values trained = session.State();
  SampleQueue test(session.ws, "test");
  const auto eval =
      Ok(Net::Create(MakeEvaluationNet(model, "test"), session.ws));
  const auto totals = [&] {
    test.EndEpoch();
    Values sums = {0, 0};
    absl::Status status;
    while ((status = eval->Run()).ok()) {
      sums[0] += ValuesOf(session.ws, kLossSumBlob)[0];
      sums[1] += ValuesOf(session.ws, kCorrectBlob)[0];
    }
    EXPECT_TRUE(IsEndOfEpoch(status)) << status;
    return sums;
  };
  test.Push(5000, 200);
  const Values whole = totals();
  EXPECT_GT(whole[1], 180);
  test.Push(5000, 1);
  test.Push(5001, 0);
  test.Push(5001, 150);
  test.Push(5151, 49, 15);
  EXPECT_TRUE(Near(totals(), whole));
  EXPECT_EQ(session.State(), trained);
}

TEST(StepTest, PaddingChangesNothing) {
  Session plain(SmallModel(kAllLayers), kMomentum);
  Session padded(SmallModel(kAllLayers), kMomentum);
  for (int64_t step = 0; step < 3; ++step) {
    plain.Step(step * 11, 11);
    padded.Step(step * 11, 11, 5);
    const std::vector<std::string> metrics = {kLossBlob, kLossSumBlob,
                                              kAccuracyBlob, kCorrectBlob};
    EXPECT_TRUE(Near(StateOf(padded.ws, metrics), StateOf(plain.ws, metrics)));
  }
  EXPECT_TRUE(Near(padded.State(), plain.State()));
}

TEST(StepTest, ABatchWithoutSamplesHasNoLossGradientOrStatistics) {
  for (const int64_t padding : {0, 4}) {
    Session session(SmallModel(kAllLayers), kAdam);
    session.Step(0, 8);
    const Values statistics = StateOf(session.ws, session.nets.statistics);
    session.Step(8, 0, padding);
    EXPECT_THAT(StateOf(session.ws, {kLossBlob, kAccuracyBlob}), Each(0));
    for (const Gradient& gradient : session.nets.gradients) {
      EXPECT_THAT(ValuesOf(session.ws, gradient.blob), Each(0))
          << gradient.blob;
    }
    EXPECT_EQ(StateOf(session.ws, session.nets.statistics), statistics);
    session.Step(8, 1, padding);
    for (const double value : session.State())
      ASSERT_TRUE(std::isfinite(value));
  }
}

TEST(StepTest, TheListedStateIsEnoughToResume) {
  for (const OptimizerOptions& optimizer : {kMomentum, kAdam}) {
    Session first(SmallModel(kAllLayers), optimizer);
    Session second(SmallModel(kAllLayers), optimizer);
    for (int64_t step = 0; step < 3; ++step) first.Step(step * 8, 8);
    for (const std::string& blob : first.nets.State()) {
      Tensor saved = Ok(first.ws.Fetch(blob));
      saved.MakeReadOnly();
      ASSERT_OK(second.ws.Feed(blob, saved));
    }
    for (int64_t step = 3; step < 6; ++step) {
      first.Step(step * 8, 8);
      second.Step(step * 8, 8);
    }
    EXPECT_EQ(second.State(), first.State());
  }
}

TEST(StepTest, FusingRemovesBlobsAndChangesNoBit) {
  Model model = SmallModel({.conv = true});
  Session fused(model, kMomentum);
  model.forward.outputs = {"fc1"};
  Session one_kept(model, kMomentum);
  model.forward.outputs.clear();
  Session unfused(model, kMomentum);
  for (Session* session : {&fused, &one_kept, &unfused}) session->Step(0, 20);
  EXPECT_EQ(fused.State(), unfused.State());
  for (const char* blob : {"conv1", "fc1", "relu1_grad"}) {
    EXPECT_TRUE(unfused.ws.Has(blob)) << blob;
    EXPECT_FALSE(fused.ws.Has(blob)) << blob;
  }
  EXPECT_EQ(ValuesOf(one_kept.ws, "fc1"), ValuesOf(unfused.ws, "fc1"));
}

TEST(StepTest, ASteadyStepAllocatesNothing) {
  for (const OptimizerOptions& optimizer : {kMomentum, kAdam}) {
    Session session(SmallModel({true, true, true, 150}), optimizer,
                    {.num_threads = 2});
    const auto allocations_in = [&](int steps) {
      for (int i = 0; i < steps; ++i)
        session.queue.Push(0, i % 3 == 2 ? 9 : 128);
      const int64_t before = HeapAllocations();
      bool ok = true;
      for (int i = 0; i < steps; ++i) ok = ok && session.net->Run().ok();
      const int64_t count = HeapAllocations() - before;
      EXPECT_TRUE(ok);
      return count;
    };
    EXPECT_GT(allocations_in(6), 0);
    EXPECT_EQ(allocations_in(9), 0);
  }
}

}  // namespace
}  // namespace stoker::test
