// Job files for models as PyTorch exports them, and serving what they train.

#include <cmath>
#include <span>

#include <absl/strings/str_join.h>

#include "stoker/checkpoint.h"
#include "stoker/predictor.h"
#include "stoker/training_job.h"
#include "tests/training/image_job.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<std::string> WarningsOfJob(
    const std::string& path, const std::vector<std::string>& overrides = {}) {
  const auto log = std::make_shared<CapturedLog>();
  EXPECT_OK(LoadJobFile(path, overrides, Context::Create({.log_sink = log})));
  return log->lines();
}

TEST(ExportedModels, OneForASingleSampleTrainsLikeOneForAnyBatch) {
  const ImageJob fixed("cnn_default");
  const ImageJob free("cnn_any_batch");
  EXPECT_LT(
      LargestDifference(Ok(Train(Ok(LoadJobFile(fixed.file())), 2)).weights,
                        Ok(Train(Ok(LoadJobFile(free.file())))).weights),
      1e-5);
}

TEST(ExportedModels, WhatCannotWorkIsExplainedBeforeTraining) {
  const ImageJob files("cnn_default");
  for (const auto& [change, expected] :
       std::vector<std::pair<std::string, std::string>>{
           {"train.options={size=4}", R"(options layout = "chw")"},
           {"train.options={size=8}", R"(layout = "chw", size = "4x4")"},
           {"evaluation.options={size=4}", "takes no options from [train]"},
           {"batch_statistics=true", "optimize=False"},
           {"evaluation.options.classes=cat,bee", "not numbered like"},
           {"optimizer.lr=1", R"(mean "learning_rate")"},
           {"lr=1", R"(mean "optimizer.learning_rate")"}}) {
    EXPECT_TRUE(FailsWith(LoadJobFile(files.file(), {change}), {expected}));
  }
  EXPECT_TRUE(FailsWith(LoadJobFile(files.Path("net.onnx")), {"is a model"}));
  files.AddImage("val/dog", "1", "444.jpg");
  EXPECT_TRUE(FailsWith(LoadJobFile(files.file()),
                        {":6: evaluation.path", R"(class "dog" is not)"}));
  files.AddImage("train/dog", "1", "444.jpg");
  EXPECT_TRUE(FailsWith(LoadJobFile(files.file()),
                        {":5: train.path", "4 classes", "3 scores"}));
}

TEST(ExportedModels, TheRangeOfItsPixelsMustBeStated) {
  const ImageJob files("cnn_default");
  for (const char* unstated : {"inputs={}", "inputs.image={blob='image'}"}) {
    EXPECT_TRUE(FailsWith(LoadJobFile(files.file(), {unstated}),
                          {"0 to 255", "inputs.image.divide_by"}));
  }
  for (const char* raw :
       {"inputs.image={std=1}", "inputs.image={divide_by=1}"}) {
    EXPECT_THAT(WarningsOfJob(files.file(), {raw}), ElementsAre());
  }
}

TEST(ExportedModels, AFolderThatLacksAClassHasTheLabelsOfTheTrainingData) {
  const ImageJob files("cnn_default");
  std::vector<int64_t> labels;
  const auto note = [&](const TrainingProgress&, const Batch& batch,
                        const Workspace&) {
    for (const int64_t label : batch["label"].Span<int64_t>()) {
      labels.push_back(label);
    }
    return absl::OkStatus();
  };
  ASSERT_OK(
      Train(Ok(LoadJobFile(files.file())), 1, {.on_evaluation_batch = note}));
  EXPECT_THAT(labels, ElementsAre(1, 2));
}

TEST(ExportedModels, ColumnsAreJoinedIntoItsInput) {
  const TempDir files;
  files.Write("a.tsv", "p0\tp1\tp2\tlabel\n1\t5\t2\t0\n-3\t0\t7\t1\n");
  files.Write("a.jsonl", R"({"row": [1, 5, 2], "label": 0})"
                         "\n"
                         R"({"row": [-3, 0, 7], "label": 1})");
  const std::string job = files.Write(
      "job.toml", absl::StrCat("model = '", ExportedModel("mlp_softmax"), R"('
      input = "p{0..2}"
      optimizer.learning_rate = 1
      train.path = "a.tsv"
      train.options.columns = "p0:int8,p1:float64,p2:float32,label:int64")"));
  for (const char* scaling : {"inputs={}", "inputs.image={mean=1, std=2}",
                              "inputs.image={mean=[1, 2, 3]}"}) {
    const TrainingJob rows = Ok(LoadJobFile(
        job, {scaling, "input=row", "train.path=" + files.Path("a.jsonl"),
              "train.options.columns=row:float32[3],label:int64"}));
    EXPECT_EQ(Ok(Train(Ok(LoadJobFile(job, {scaling})))).weights_digest,
              Ok(Train(rows)).weights_digest);
  }
  for (const auto& [change, expected] :
       std::vector<std::pair<std::string, std::string>>{
           {"input=p{0..1}", "2 blobs of `input` make float32 [batch, 2]"},
           {"input=p{0..3}", R"(no blob "p3")"},
           {"input=p{0,1,0}", R"("p0" twice)"},
           {"model=" + ExportedModel("mlp_of_one_sample"), "dynamic_shapes"}}) {
    EXPECT_TRUE(FailsWith(LoadJobFile(job, {change}), {expected}));
  }
}

TEST(ExportedModels, AFinalSoftmaxIsNotAppliedTwice) {
  const TempDir files;
  files.Write("a.csv", "x,label\n1 5 2,0\n-3 0 7,1\n");
  const std::string job = files.Write(
      "job.toml", absl::StrCat("model = '", ExportedModel("mlp_softmax"), R"('
      input = "x"
      checkpoint_dir = "run"
      optimizer.learning_rate = 0.01
      train = { path = "a.csv", options.columns = "x:float32[3],label:int64" }
      evaluation.path = "a.csv"
      evaluation.options.columns = "x:float32[3],label:int64")"));
  const double loss = Ok(Train(Ok(LoadJobFile(job)))).evaluation->loss;
  const TrainedModel trained = Ok(LoadTrainedModel(job));
  NamedTensors outputs;
  ASSERT_OK(
      Ok(Predictor::Create(trained.model, trained.weights))
          ->Run(0,
                {{"x", Tensor::FromValues<float>({2, 3}, {1, 5, 2, -3, 0, 7})}},
                outputs));
  const Tensor& served = outputs.begin()->second;
  const std::span<const float> chances = served.Span<float>();
  EXPECT_NEAR(loss, -std::log(chances[0] * chances[served.dim(1) + 1]) / 2,
              1e-5);
}

TEST(ExportedModels, AnotherExportOfItResumesWithAMessage) {
  const ImageJob files("cnn_default");
  ASSERT_OK(Train(Ok(LoadJobFile(files.file(), {"max_steps=1"}))));
  TrainingJob job = Ok(
      LoadJobFile(files.file(), {"model=" + ExportedModel("cnn_any_batch")}));
  job.checkpoints.resume = true;
  const auto log = std::make_shared<CapturedLog>();
  EXPECT_OK(Trainer(job).RunOnThreads(
      1, {.context = Context::Create({.log_sink = log})}));
  EXPECT_THAT(log->lines(), ::testing::Contains(HasSubstr("model was a file")));
}

TEST(TrainedModels, NeedsNoDataAndGivesTheScoresOfTheEvaluation) {
  const MadeUpJob files;
  const std::vector<std::string> changes = {kStatefulLayers, "batch_size=50"};
  TrainingJob job = Ok(LoadJobFile(files.file(), changes));
  job.checkpoints.dir = files.checkpoints();
  Batch held_out;
  const auto keep = [&](const TrainingProgress&, const Batch& batch,
                        const Workspace&) {
    held_out = batch;
    return absl::OkStatus();
  };
  const double loss =
      Ok(Train(job, 1, {.on_evaluation_batch = keep})).evaluation->loss;
  for (const char* name : {"train-data.idx", "test-data.idx"}) {
    std::filesystem::remove(files.Path(name));
  }

  const TrainedModel trained =
      Ok(LoadTrainedModel(files.file(), files.checkpoints(), changes));
  NamedTensors outputs;
  ASSERT_OK(Ok(Predictor::Create(trained.model, trained.weights))
                ->Run(0, held_out, outputs));
  EXPECT_NEAR(CrossEntropyOf(outputs.begin()->second,
                             held_out["label"].Span<int64_t>()),
              loss, 1e-5);
}

TEST(TrainedModels, HasTheNamesOfItsClassesAndRefusesAnotherJob) {
  const ImageJob files("cnn_default");
  std::filesystem::create_directory(files.Path("run"));
  EXPECT_TRUE(FailsWith(LoadTrainedModel(files.file()), {"no checkpoint"}));
  TrainingJob job = Ok(LoadJobFile(files.file()));
  ASSERT_OK(Train(job));
  EXPECT_THAT(Ok(LoadTrainedModel(files.file())).classes,
              ElementsAre("ant", "bee", "cat"));
  const std::string path = Ok(ListCheckpoints(files.Path("run"))).back();
  EXPECT_TRUE(
      FailsWith(LoadTrainedModel(files.file(), path, {"inputs.image.std=6"}),
                {path, "inputs was {image={mean=120, std=60}} and is now"}));

  for (const auto& [key, value] :
       std::vector<std::pair<std::string, std::string>>{
           {"blob.image", "uint8"},
           {"blob.image", "uint8 batch -3"},
           {"blob.label", "number batch"},
           {"classes", "[1]"}}) {
    Checkpoint odd = Ok(ReadCheckpoint(path));
    odd.settings[key] = value;
    ASSERT_OK(WriteCheckpoint(files.Path("odd"), odd));
    EXPECT_TRUE(
        FailsWith(LoadTrainedModel(files.file(), files.Path("odd")), {key}));
  }
}

TEST(ImageJobs, NumbersForPixelsUpToOneNeedADivisor) {
  const ImageJob images("cnn_default");
  const MadeUpJob layers;
  EXPECT_TRUE(FailsWith(
      LoadJobFile(images.file(), {"inputs.image={mean=0.3, std=0.4}"}),
      {"inputs.image", "divide_by = 255"}));
  EXPECT_TRUE(FailsWith(LoadJobFile(layers.file(), {"layers[0].std=0.4"}),
                        {"layers[0]", "divide_by = 255"}));
  EXPECT_OK(LoadJobFile(layers.file(),
                        {"layers[0].std=0.4", "layers[0].divide_by=1"}));

  const auto weights = [](const std::string& keys) {
    const ImageJob files("cnn_default");
    return Ok(Train(Ok(LoadJobFile(files.file(), {"inputs.image=" + keys}))))
        .weights;
  };
  EXPECT_LT(LargestDifference(weights("{divide_by=255, mean=0.4, std=0.2}"),
                              weights("{mean=102, std=51}")),
            1e-6);
}

TEST(ImageJobs, PixelsNeedADivisorWhereverTheyAreNormalizedOrShaped) {
  const TempDir files;
  files.Write("a.csv",
              "x,label\n" + absl::StrJoin(std::vector(48, 200), " ") + ",0\n");
  const std::string job = files.Write("job.toml", R"(
      optimizer.learning_rate = 0.01
      train = { path = "a.csv", options.columns = "x:uint8[48],label:int64" })");
  const auto load = [&](const std::string& layers) {
    return LoadJobFile(job, {"layers=[" + layers + ", {type='fc', units=2}]"});
  };
  const std::string image = "{type='reshape', shape=[3, 4, 4]}, ";
  const std::string normalize = "{type='normalize', mean=0.1, std=0.3}";
  for (const std::string& layers :
       {image + normalize,
        absl::StrCat(normalize, ", ", image, "{type='relu'}"),
        absl::StrCat(image, "{type='max_pool', size=2}, {type='flatten'}, ",
                     normalize)}) {
    EXPECT_TRUE(FailsWith(load(layers), {"divide_by = 255"})) << layers;
  }
  EXPECT_OK(load(image + "{type='normalize', std=0.3, divide_by=255}"));
  EXPECT_OK(load(image + "{type='rescale', scale=0.004}, " + normalize));
  EXPECT_OK(load(normalize));

  const std::string model = "model=" + ExportedModel("cnn_any_batch");
  EXPECT_TRUE(FailsWith(LoadJobFile(job, {model}), {"0 to 255", "divide_by"}));
  EXPECT_OK(LoadJobFile(job, {model, "inputs.image.divide_by=255"}));
}

TEST(TrainedModels, RefusesWeightsThatTheNetLacks) {
  const ImageJob files("cnn_default");
  ASSERT_OK(Train(Ok(LoadJobFile(files.file()))));
  Checkpoint larger =
      Ok(ReadCheckpoint(Ok(ListCheckpoints(files.Path("run"))).back()));
  larger.weights["head.bias"] = Tensor::Zeros(DataType::kFloat32, {3});
  ASSERT_OK(WriteCheckpoint(files.Path("larger"), larger));
  EXPECT_TRUE(FailsWith(LoadTrainedModel(files.file(), files.Path("larger")),
                        {"another net's", "head.bias"}));
}

TEST(TrainedModels, ADefaultOfAnInputMakesNoOtherNet) {
  const ImageJob files("cnn_default");
  ASSERT_OK(Train(Ok(LoadJobFile(files.file(), {"inputs.image={std=60}"}))));
  EXPECT_OK(
      LoadTrainedModel(files.file(), "", {"inputs.image={mean=0, std=60}"}));
}

TEST(TrainedModels, AnotherSeedMakesNoOtherNet) {
  const MadeUpJob files;
  const std::string keep = "checkpoint_dir=" + files.checkpoints();
  ASSERT_OK(Train(Ok(LoadJobFile(
      files.file(), {kStatefulLayers, keep, "seed=77", "max_steps=1"}))));
  const FakeWorld world;
  ASSERT_OK(LoadTrainedModel(files.file(), "", {kStatefulLayers, keep},
                             world.context));
  EXPECT_THAT(world.log->lines(), testing::IsEmpty());
}

TEST(ImageJobs, ACommaInAClassIsNamedAsTheCause) {
  const ImageJob files("cnn_default");
  std::filesystem::rename(files.Path("train/ant"),
                          files.Path("train/ant, red"));
  EXPECT_TRUE(FailsWith(LoadJobFile(files.file()), {"\"ant, red\"", "comma"}));
  std::filesystem::create_directory(files.Path("val/ant, red"));
  EXPECT_OK(LoadJobFile(files.file()));
}

TEST(TrainedModels, RefusesOtherOperatorsWithTheSameWeights) {
  const ImageJob files("cnn_default");
  TrainingJob job = Ok(LoadJobFile(files.file()));
  ASSERT_OK(Train(job));
  const FakeWorld world;
  ASSERT_OK(LoadTrainedModel(files.file(), "", {}, world.context));
  EXPECT_THAT(world.log->lines(), testing::IsEmpty());

  for (OpDef& op : job.model.forward.ops) {
    if (op.type == "Relu") op.type = "Tanh";
  }
  job.checkpoints.dir = files.Path("tanh");
  ASSERT_OK(Train(job));
  EXPECT_TRUE(FailsWith(LoadTrainedModel(files.file(), files.Path("tanh")),
                        {"another net's"}));
}

}  // namespace
}  // namespace stoker::test
