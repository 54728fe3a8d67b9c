// A Predictor, alone and behind a RequestBatcher.

#include <atomic>
#include <thread>

#include "stoker/predictor.h"
#include "stoker/request_batcher.h"
#include "tests/onnx/onnx_support.h"

namespace stoker::test {
namespace {

Model ReferenceEncoder() {
  return Ok(LoadOnnx(ModelData("encoder/model.onnx")));
}

NamedTensors Tokens(Rng& rng, int64_t samples, int64_t length) {
  Ints tokens(samples * length);
  for (int64_t& token : tokens) token = static_cast<int64_t>(rng.Below(20));
  return {{"x", Tensor::FromValues({samples, length}, tokens)}};
}

BatcherOptions EncoderBatching() {
  return {.inputs = {{"x", DataType::kInt64, {kAnySize}}}, .max_batch_size = 6};
}

TEST(PredictorTest, GivesPyTorchsOutputsWithItsOwnOrOtherWeights) {
  const Model model = ReferenceEncoder();
  const NamedTensors inputs = ModelTensors("encoder/inputs");
  const Tensor expected = ModelTensors("encoder/outputs").at("logits");
  const auto predictor = Ok(Predictor::Create(model, {}, {.num_replicas = 2}));
  EXPECT_EQ(predictor->inputs().at("x").Describe(), "int64 [batch, length]");
  NamedTensors outputs;
  ASSERT_OK(predictor->Run(1, inputs, outputs));
  const Tensor first = outputs.at("logits");
  Rng rng(1);
  ASSERT_OK(predictor->Run(1, Tokens(rng, 5, 11), outputs));
  EXPECT_TRUE(SameTensor(first, expected));
  EXPECT_TRUE(FailsWith(predictor->Run(2, inputs, outputs), {"no replica 2"}));
  EXPECT_TRUE(FailsWith(predictor->Run(0, NamedTensors(), outputs),
                        {"\"x\" is missing"}));

  NamedTensors trained = ModelTensors("encoder/after_5_sgd_steps");
  ASSERT_OK(Ok(Predictor::Create(model, trained))->Run(0, inputs, outputs));
  Workspace ws;
  for (const auto& [name, tensor] : trained) ASSERT_OK(ws.Feed(name, tensor));
  EXPECT_TRUE(SameTensor(outputs.at("logits"),
                         Ok(Predict(model, inputs, ws)).at("logits")));
  EXPECT_FALSE(SameTensor(outputs.at("logits"), expected));
  trained[model.parameters[0]] = Tensor();
  EXPECT_TRUE(FailsWith(Predictor::Create(model, trained),
                        {model.parameters[0], "float32 [0]"}));
  trained.erase(model.parameters[0]);
  EXPECT_TRUE(FailsWith(Predictor::Create(model, trained),
                        {model.parameters[0], "missing"}));
}

TEST(PredictorTest, ServesATrainingModelsScoresFromOneCopyOfTheWeights) {
  const Model model =
      SmallModel({.batch_norm = true, .dropout = true, .width = 4096});
  const auto context = Context::Create();
  const auto predictor =
      Ok(Predictor::Create(model, {}, {.context = context, .num_replicas = 4}));
  EXPECT_LT(context->pool().stats().bytes_in_use,
            2 * 64 * 4096 * sizeof(float));
  EXPECT_EQ(predictor->inputs().size(), 1);
  NamedTensors outputs;
  ASSERT_OK(predictor->Run(
      3, {{"data", Tensor::Zeros(DataType::kUint8, {2, 8, 8})}}, outputs));
  const Values scores = ValuesOf(outputs.at("scores"));
  ASSERT_EQ(scores.size(), 6);
  EXPECT_EQ(Values(scores.begin(), scores.begin() + 3),
            Values(scores.begin() + 3, scores.end()));
  EXPECT_TRUE(FailsWith(Predictor::Create(model, {}, {.outputs = {"score"}}),
                        {"\"score\""}));
}

TEST(ServingTest, AfterWarmUpARunNeitherPlansNorAllocates) {
  const auto predictor = Ok(
      Predictor::Create(ReferenceEncoder(), {}, {.cpu = {.num_threads = 1}}));
  BatcherOptions options = EncoderBatching();
  options.context = FakeWorld().context;  // So that no other thread wakes.
  std::atomic<int64_t> allocations = 0;
  const auto batcher = Ok(RequestBatcher::Create(
      options, [&](int runner, const Batch& batch, NamedTensors& outputs) {
        const int64_t before = HeapAllocations();
        absl::Status status = predictor->Run(runner, batch, outputs);
        allocations += HeapAllocations() - before;
        return status;
      }));
  Rng rng(2);
  std::vector<NamedTensors> requests;
  for (const int64_t samples : {1, 6, 3}) {
    for (const int64_t length : {2, 11, 5})
      requests.push_back(Tokens(rng, samples, length));
  }
  const auto serve_all = [&] {
    std::ranges::shuffle(requests, rng);
    for (const NamedTensors& request : requests)
      ASSERT_OK(batcher->Submit(request).get());
  };
  serve_all();
  serve_all();
  EXPECT_GT(allocations.exchange(0), 0);
  const int64_t plans = predictor->plans_made();
  serve_all();
  serve_all();
  EXPECT_EQ(allocations, 0);
  EXPECT_EQ(predictor->plans_made(), plans);
}

// One of the soak's requests, with what each set of weights gives for it alone.
struct SoakCase {
  NamedTensors inputs;
  std::vector<Tensor> answers;  // None if the request is bad.
};

std::vector<SoakCase> SoakCases(const Model& model,
                                const NamedTensors& new_weights) {
  const std::shared_ptr<Predictor> alone[] = {
      Ok(Predictor::Create(model)), Ok(Predictor::Create(model, new_weights))};
  Rng rng(3);
  std::vector<SoakCase> cases = {
      {{{"x", Tensor::FromValues<int64_t>({1, 3}, {1, 1'000'000, 2})}}},
      {{{"x", Tensor::Zeros(DataType::kFloat32, {1, 3})}}}};
  for (int i = 0; i < 18; ++i) {
    SoakCase& added = cases.emplace_back(
        SoakCase{Tokens(rng, i == 0 ? 9 : 1 + i % 2, 2 + i % 3)});
    for (const auto& predictor : alone) {
      NamedTensors outputs;
      EXPECT_OK(predictor->Run(0, added.inputs, outputs));
      added.answers.push_back(outputs.at("logits"));
    }
  }
  return cases;
}

TEST(ServingTest, SixtyFourClientsGetTheirOwnAnswersOnceThroughAWeightSwap) {
  constexpr int kClients = 64;
  constexpr int kRequests = 12;
  const Model model = ReferenceEncoder();
  const NamedTensors new_weights = ModelTensors("encoder/after_5_sgd_steps");
  const std::vector<SoakCase> cases = SoakCases(model, new_weights);
  FakeWorld world;
  BatcherOptions options = EncoderBatching();
  options.context = world.context;
  options.num_runners = 2;
  const auto function = [&](const NamedTensors& weights) {
    return Ok(Predictor::Create(model, weights, {.num_replicas = 2}))
        ->AsFunction();
  };
  const auto batcher = Ok(RequestBatcher::Create(options, function({})));
  const BatchFunction swapped_in = function(new_weights);

  std::vector<std::atomic<int>> answers(kClients * kRequests);
  std::atomic<int> submitted = 0;
  std::atomic<int> by_weights[2] = {};
  const auto ask = [&](Rng& rng, int number) {
    const SoakCase& request = cases[rng.Below(cases.size())];
    const bool hurried = rng.Below(4) == 0;
    if (++submitted == kClients * kRequests / 2) {
      ASSERT_OK(batcher->SetFunction(swapped_in));
    }
    const auto promise = std::make_shared<std::promise<Response>>();
    const auto done = [&answers, promise, number](Response response) {
      if (++answers[number] == 1) promise->set_value(std::move(response));
    };
    const absl::Status accepted = batcher->Submit(
        request.inputs, absl::Milliseconds(hurried ? 8 * rng.Below(10) : 5000),
        done);
    if (!accepted.ok()) done(accepted);
    world.clock->Advance(absl::Milliseconds(1));
    const Response response = promise->get_future().get();
    if (hurried && IsTimeout(response.status())) return;
    ASSERT_EQ(response.ok(), !request.answers.empty()) << response.status();
    if (!response.ok()) return;
    const int weights =
        SameTensor(response->at("logits"), request.answers[0], 0, 1e-5) ? 0 : 1;
    EXPECT_TRUE(
        SameTensor(response->at("logits"), request.answers[weights], 0, 1e-5));
    ++by_weights[weights];
  };
  std::vector<std::thread> clients;
  clients.reserve(kClients);
  for (int client = 0; client < kClients; ++client) {
    clients.emplace_back([&, client] {
      Rng rng(client);
      for (int i = 0; i < kRequests; ++i) ask(rng, client * kRequests + i);
    });
  }
  for (std::thread& client : clients) client.join();
  ASSERT_OK(batcher->Stop());
  for (const std::atomic<int>& count : answers) ASSERT_EQ(count, 1);
  EXPECT_GT(by_weights[0], 100);
  EXPECT_GT(by_weights[1], 100);
  const BatcherMetrics metrics = batcher->metrics();
  EXPECT_GT(metrics.expired, 0);
  EXPECT_GT(metrics.failed, 0);
  EXPECT_GT(metrics.malformed, 0);
}

}  // namespace
}  // namespace stoker::test
