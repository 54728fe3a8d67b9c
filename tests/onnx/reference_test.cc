// Models that PyTorch exported, against its outputs, gradients and steps.
// data/README.md describes the files.

#include "tests/onnx/onnx_support.h"

namespace stoker::test {
namespace {

Model ReferenceModel(const std::string& name, const OnnxOptions& options = {}) {
  return Ok(LoadOnnx(ModelData(name + "/model.onnx"), options));
}

std::string NameOfParameter(const ::testing::TestParamInfo<const char*>& info) {
  return info.param;
}

class ReferenceOutputsTest : public ::testing::TestWithParam<const char*> {};

TEST_P(ReferenceOutputsTest, MatchPyTorch) {
  const std::string name = GetParam();
  const NamedTensors outputs =
      Ok(Predict(ReferenceModel(name), ModelTensors(name + "/inputs")));
  const NamedTensors expected = ModelTensors(name + "/outputs");
  ASSERT_EQ(outputs.size(), expected.size());
  for (const auto& [blob, tensor] : expected) {
    EXPECT_TRUE(SameTensor(outputs.at(blob), tensor)) << blob;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, ReferenceOutputsTest,
                         ::testing::Values("mlp", "residual_cnn",
                                           "residual_cnn_new_exporter",
                                           "encoder", "lstm", "dynamic_rnn"),
                         NameOfParameter);

class ReferenceTrainingTest : public ::testing::TestWithParam<const char*> {
 protected:
  // On the one batch, which comes through a queue.
  void Train(const OptimizerOptions& optimizer, int steps) {
    const auto queue =
        Ok(BlobsQueue::Create(ws_.context(), {"train", {"x", "label"}}));
    ASSERT_OK(ws_.Add("train", queue));
    nets_ = Ok(
        MakeTrainingNets(Ok(MakeTrainable(ReferenceModel(name_))), optimizer));
    ASSERT_OK(Net::RunOnce(nets_.init, ws_));
    const auto net = Ok(Net::Create(nets_.train, ws_));
    for (int step = 0; step < steps; ++step) {
      ASSERT_OK(queue->Enqueue(std::vector{
          ModelTensors(name_ + "/inputs").at("x"), gradients_.at("label")}));
      ASSERT_OK(net->Run());
    }
  }

  void ExpectWeights(const std::string& file) {
    const NamedTensors expected = ModelTensors(name_ + "/" + file);
    EXPECT_EQ(expected.size(), nets_.parameters.size());
    for (const auto& [blob, tensor] : expected) {
      EXPECT_TRUE(SameTensor(Ok(ws_.Fetch(blob)), tensor)) << blob;
    }
  }

  const std::string name_ = GetParam();
  const NamedTensors gradients_ = ModelTensors(name_ + "/gradients");
  Workspace ws_;
  TrainingNets nets_;
};

TEST_P(ReferenceTrainingTest, GradientsMatchPyTorch) {
  Train({}, 1);
  EXPECT_TRUE(Near(ValuesOf(ws_, kLossBlob), ValuesOf(gradients_.at("loss"))));
  EXPECT_EQ(nets_.gradients.size() + 2, gradients_.size());
  for (const Gradient& gradient : nets_.gradients) {
    EXPECT_TRUE(SameTensor(Ok(ws_.Fetch(gradient.blob)),
                           gradients_.at(gradient.of), 1e-4, 1e-6))
        << gradient.of;
  }
}

TEST_P(ReferenceTrainingTest, FiveSgdStepsMatchPyTorch) {
  Train({.schedule = {0.05}, .weight_decay = 0.01, .momentum = 0.9}, 5);
  ExpectWeights("after_5_sgd_steps");
}

TEST_P(ReferenceTrainingTest, FiveAdamWStepsMatchPyTorch) {
  Train({.kind = OptimizerKind::kAdamW,
         .schedule = {0.01},
         .weight_decay = 0.01,
         .epsilon = 1e-4},
        5);
  ExpectWeights("after_5_adamw_steps");
}

INSTANTIATE_TEST_SUITE_P(Models, ReferenceTrainingTest,
                         ::testing::Values("mlp", "residual_cnn", "encoder",
                                           "lstm"),
                         NameOfParameter);

TEST(ReferenceTest, SizesKeepTheirNamesAndStatisticsAreNoParameters) {
  const Model encoder = ReferenceModel("encoder");
  EXPECT_EQ(encoder.forward.inputs, std::vector<std::string>{"x"});
  EXPECT_EQ(encoder.forward.declared.at("x").Describe(),
            "int64 [batch, length]");
  EXPECT_EQ(Ok(InferSpecs(encoder.forward, Ok(InferSpecs(encoder.init))))
                .at("logits")
                .Describe(),
            "float32 [batch, 10]");
  const Model cnn = ReferenceModel("residual_cnn");
  EXPECT_EQ(cnn.parameters.size(), 13);
  EXPECT_EQ(cnn.statistics.size(), 6);
  EXPECT_THAT(cnn.statistics,
              ::testing::Each(::testing::HasSubstr("running_")));
}

TEST(ReferenceTest, ShapesAloneNeedNoExternalFile) {
  const TempDir folder;
  const std::string name = "residual_cnn_new_exporter";
  const std::string path =
      folder.Write("model.onnx", FileContents(ModelData(name + "/model.onnx")));
  EXPECT_TRUE(FailsWith(LoadOnnx(path), {"model.onnx.data", "No such file"}));
  const Model light = Ok(LoadOnnx(path, {.read_weights = false}));
  const Model whole = ReferenceModel(name);
  EXPECT_EQ(light.parameters, whole.parameters);
  const TensorSpecs specs = Ok(InferSpecs(light.init));
  for (const auto& [blob, spec] : Ok(InferSpecs(whole.init))) {
    EXPECT_EQ(specs.at(blob).Describe(), spec.Describe());
  }
}

TEST(ReferenceTest, AfterWarmUpNoShapeIsPlannedOrAllocatedFor) {
  const Model model = ReferenceModel("encoder");
  const Workspace weights;
  ASSERT_OK(Net::RunOnce(model.init, weights));
  Workspace replica = weights.Child();
  const auto net = Ok(Net::Create(model.forward, replica));
  const auto x = Ok(replica.Get<Tensor>("x"));
  const auto logits = Ok(replica.Get<Tensor>("logits"));
  std::vector<Tensor> batches;
  for (const int64_t size : {2, 1, 5}) {
    for (const int64_t length : {3, 12, 1}) {
      Ints ids;
      for (int64_t i = 0; i < size * length; ++i) ids.push_back(i * 7 % 50);
      batches.push_back(Tensor::FromValues({size, length}, ids));
    }
  }
  for (int pass = 0; pass < 2; ++pass) {
    for (const Tensor& batch : batches) {
      *x = batch;
      ASSERT_OK(net->Run());
    }
  }
  const int64_t plans = net->plans_made();
  for (size_t i = 0; i < batches.size(); ++i) {
    const Tensor& batch = batches[i * 4 % batches.size()];
    *x = batch;
    const int64_t before = HeapAllocations();
    const bool ok = net->Run().ok();
    EXPECT_EQ(HeapAllocations() - before, 0) << batch.Describe();
    ASSERT_TRUE(ok);
    EXPECT_TRUE(
        SameTensor(*logits, Ok(Predict(model, {{"x", batch}})).at("logits")));
  }
  EXPECT_EQ(net->plans_made(), plans);
}

TEST(PredictTest, SaysWhichInputIsMissingOrWrong) {
  const Model model = ReferenceModel("dynamic_rnn");
  const auto predict = [&](const Shape& state, const std::string& name) {
    return Predict(model, {{"a", RandomTensor({2, 3, 24}, 1)},
                           {name, RandomTensor(state, 2)}});
  };
  EXPECT_OK(predict({2, 24}, "init_state"));
  EXPECT_TRUE(
      FailsWith(predict({2, 24}, "state"),
                {"\"init_state\"", "[batch, 24]", "missing", "\"state\""}));
  EXPECT_TRUE(FailsWith(predict({2, 23}, "init_state"),
                        {"\"init_state\" is float32 [2, 23]", "[batch, 24]"}));
  EXPECT_TRUE(FailsWith(predict({3, 24}, "init_state"),
                        {"\"batch\" is 2", "3 in \"init_state\""}));
}

TEST(PredictTest, PrefersTheWeightsOfTheWorkspace) {
  Workspace ws;
  ASSERT_OK(ws.Feed("4.weight", Tensor::Zeros(DataType::kFloat32, {10, 17})));
  ASSERT_OK(ws.Feed("4.bias", RandomTensor({10}, 1)));
  const NamedTensors outputs =
      Ok(Predict(ReferenceModel("mlp"), {{"x", RandomTensor({1, 20}, 2)}}, ws));
  EXPECT_EQ(ValuesOf(outputs.at("logits")), ValuesOf(ws, "4.bias"));
  EXPECT_EQ(ws.List().size(), 2);
}

TEST(TrainableTest, ConvertsBatchesAndMovesTheModelsNamesAside) {
  const TempDir folder;
  const Model model = Ok(LoadOnnx(folder.Write("m.onnx", ModelBytes(15, R"(
      (float[n,2] step) => (float[n,2] loss)
      <float[2] s = {1, 1}, float[2] b = {0, 0}, float[2] m = {0, 0},
       float[2] label = {1, 1}>
      { loss = BatchNormalization<momentum = 0.5>(step, s, b, m, label) })"))));
  const Model trainable = Ok(MakeTrainable(
      model,
      {.inputs = {{"step", {"image", BatchOf(DataType::kUint8, {1, 2}), 2, 1}}},
       .batch_statistics = true}));
  Workspace ws;
  const auto queue =
      Ok(BlobsQueue::Create(ws.context(), {"train", {"image", "label"}}));
  ASSERT_OK(ws.Add("train", queue));
  ASSERT_OK(queue->Enqueue(
      std::vector{Tensor::FromValues<uint8_t>({2, 1, 2}, {0, 3, 2, 1}),
                  Tensor::FromValues<int32_t>({2}, {1, 0})}));
  const TrainingNets nets = Ok(MakeTrainingNets(trainable, {}));
  ASSERT_OK(Net::RunOnce(nets.init, ws));
  ASSERT_OK(Net::RunOnce(nets.train, ws));
  // The batch is {1, 7} and {5, 3}, which normalise to {-1, 1} and {1, -1}.
  EXPECT_TRUE(Near(StateOf(ws, nets.statistics), {1.5, 2.5, 4.5, 4.5}));
  EXPECT_TRUE(Near(StateOf(ws, {kLossBlob, kAccuracyBlob, kStepBlob}),
                   {std::log(1 + std::exp(-2)), 1, 1}));

  EXPECT_TRUE(FailsWith(MakeTrainable(model, {.inputs = {{"x", {}}}}),
                        {"no input \"x\"", "\"step\""}));
  EXPECT_TRUE(
      FailsWith(MakeTrainable(model, {.scores = "y"}), {"no output \"y\""}));
  EXPECT_TRUE(FailsWith(MakeTrainable(trainable), {"has a loss already"}));
}

TEST(TrainableTest, ALoopHasNoGradient) {
  const Model model = Ok(MakeTrainable(ReferenceModel("dynamic_rnn")));
  EXPECT_TRUE(FailsWith(MakeTrainingNets(model, {}), {"Loop", "no gradient"}));
}

}  // namespace
}  // namespace stoker::test
