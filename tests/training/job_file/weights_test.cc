// Which weights of a job are trained, against PyTorch's own training.
// data/weights/make_cases.py has the modules.

#include <filesystem>

#include "stoker/checkpoint.h"
#include "stoker/predictor.h"
#include "stoker/safetensors.h"
#include "stoker/training_job.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

class JobWeightsTest : public ::testing::Test {
 protected:
  using Words = std::vector<std::string>;

  static std::string Case(const std::string& file) {
    return STOKER_SOURCE_DIR "/tests/training/data/weights/" + file;
  }

  static NamedTensors Tensors(const std::string& name) {
    return Ok(ReadSafetensors(Case(name + ".safetensors"))).tensors;
  }

  Words Overrides(const std::string& model, Words more = {}) const {
    more.push_back("model=" + Case(model + ".onnx"));
    more.push_back("checkpoint_dir=" + folder_.Path("run"));
    return more;
  }

  absl::StatusOr<TrainingResult> Run(const std::string& model,
                                     const Words& more = {}, int ranks = 1) {
    absl::StatusOr<TrainingJob> job =
        LoadJobFile(Case("job.toml"), Overrides(model, more), world_.context);
    if (!job.ok()) return job.status();
    job->checkpoints.resume = true;
    return Train(*job, ranks);
  }

  NamedTensors Saved() const {
    return Ok(ReadCheckpoint(Ok(ListCheckpoints(folder_.Path("run"))).back()))
        .weights;
  }

  // `lacks` are the names in the state_dict that the file has no trace of.
  void ExpectStateDict(const std::string& name, const Words& lacks = {}) const {
    NamedTensors expected = Tensors(name);
    for (const std::string& key : lacks) expected.erase(key);
    const NamedTensors saved = Saved();
    EXPECT_EQ(saved.size(), expected.size());
    for (const auto& [key, tensor] : expected) {
      ASSERT_TRUE(saved.contains(key)) << key;
      ASSERT_EQ(saved.at(key).Describe(), tensor.Describe()) << key;
      if (tensor.type() != DataType::kFloat32) continue;
      EXPECT_THAT(
          Floats(saved.at(key)),
          ::testing::Pointwise(::testing::FloatNear(2e-5), Floats(tensor)))
          << key;
    }
  }

  static std::vector<float> Floats(const Tensor& tensor) {
    return {tensor.Span<float>().begin(), tensor.Span<float>().end()};
  }

  // Compares the served scores with those that an evaluation sees.
  void ExpectServed(const std::string& model, const Words& of_training = {}) {
    Words evaluated = of_training;
    evaluated.push_back("evaluation.path=" + Case("data.safetensors"));
    const double loss = Ok(Run(model, evaluated)).evaluation->loss;
    const TrainedModel trained =
        Ok(LoadTrainedModel(Case("job.toml"), "", Overrides(model)));
    const NamedTensors data = Tensors("data");
    NamedTensors outputs;
    ASSERT_OK(Ok(Predictor::Create(trained.model, trained.weights))
                  ->Run(0, data, outputs));
    EXPECT_NEAR(
        CrossEntropyOf(outputs.at("scores"), data.at("label").Span<int64_t>()),
        loss, 1e-5);
  }

  // Puts the first checkpoint of a run of release 1.0.0 in the folder.
  void BeginWithRelease(const std::string& model) const {
    std::filesystem::remove_all(folder_.Path("run"));
    std::filesystem::create_directory(folder_.Path("run"));
    std::filesystem::copy(
        Case("1.0.0/" + model + "/step-000000002.safetensors"),
        folder_.Path("run"));
  }

  const TempDir folder_;
  FakeWorld world_;
};

TEST_F(JobWeightsTest, TheRecommendedExportEndsWithPyTorchsStateDict) {
  const TrainingResult result = Ok(Run("recommended"));
  ExpectStateDict("recommended");
  EXPECT_THAT(result.frozen, ::testing::ElementsAre("std", "floor", "order"));
  EXPECT_THAT(result.trained, ::testing::Contains("scale"));
  ExpectServed("recommended");
}

TEST_F(JobWeightsTest, WhatTheOptimizerMergedOrDroppedIsRestored) {
  ASSERT_OK(Run("optimized", {}, /*ranks=*/2));
  ExpectStateDict("optimized", {"order"});
}

TEST_F(JobWeightsTest, UnmarkedWeightsAreRefusedUntilTheJobSettlesThem) {
  EXPECT_TRUE(FailsWith(Run("older"), {R"("scale", "std", "floor")", "`freeze`",
                                       "`trainable`", "dynamo=True"}));
  const std::string freeze = "freeze=['std', 'floor']";
  EXPECT_TRUE(FailsWith(Run("older", {freeze}), {R"("scale": )"}));
  ASSERT_OK(Run("older", {freeze, "trainable=scale"}));
  ExpectStateDict("older", {"tied.weight", "head.weight"});
  ExpectServed("older", {freeze, "trainable=scale"});
}

TEST_F(JobWeightsTest, WhatAnExporterMayHaveLostIsRefused) {
  const Words settled = {"freeze=['std', 'floor']", "trainable=scale"};
  EXPECT_TRUE(FailsWith(Run("older_padded", settled),
                        {"\"embed.weight\"", "padding_idx"}));
  EXPECT_TRUE(
      FailsWith(Run("older_folded", settled), {"onnx::MatMul", "cut a tie"}));
  EXPECT_TRUE(FailsWith(Run("optimized_folded"),
                        {R"("permute", "exp")", "optimize=False"}));
  EXPECT_THAT(
      Ok(Run("optimized_folded", {"freeze=['permute', 'exp']"})).trained,
      ::testing::UnorderedElementsAre("embed.weight", "groups1.weight",
                                      "groups1.bias", "groups2.weight",
                                      "groups2.bias"));
}

TEST_F(JobWeightsTest, ABatchNormInTrainingModeMustNotBeFolded) {
  EXPECT_TRUE(FailsWith(Run("optimized_norm"),
                        {R"("conv.weight")", "batch normalisation in training",
                         "optimize=False"}));
}

TEST_F(JobWeightsTest, EachCallOfABatchNormUpdatesItsStatistics) {
  for (const char* model : {"recommended_twice", "optimized_twice",
                            "older_twice", "optimized_siamese",
                            "recommended_functional", "optimized_functional"}) {
    SCOPED_TRACE(model);
    std::filesystem::remove_all(folder_.Path("run"));
    ASSERT_OK(Run(model));
    ExpectStateDict(model);
    ExpectServed(model);
  }
}

TEST_F(JobWeightsTest, AParameterThatTheOptimizerRemovedIsRefused) {
  EXPECT_TRUE(
      FailsWith(Run("optimized_scalars"),
                {R"("bias", "scale": )", "optimize=False", "`freeze`"}));
  EXPECT_TRUE(
      FailsWith(Run("optimized_scalars", {"freeze=bias", "trainable=scale"}),
                {R"("scale": )"}));
  EXPECT_TRUE(FailsWith(Run("optimized_scalars", {"freeze=['bias', 'sc*']"}),
                        {R"("scale": )", "in full"}));
  ASSERT_OK(Run("optimized_scalars", {"freeze=['bias', 'scale']"}));
  ExpectStateDict("optimized_scalars", {"bias", "scale"});
  ExpectServed("optimized_scalars", {"freeze=['bias', 'scale']"});
}

TEST_F(JobWeightsTest, TheRecommendedExportTrainsAFactorOfOne) {
  ASSERT_OK(Run("recommended_scalars"));
  ExpectStateDict("recommended_scalars");
}

TEST_F(JobWeightsTest, CrossAttentionsKeepTheirOwnBiases) {
  ASSERT_OK(Run("optimized_attention"));
  ExpectStateDict("optimized_attention");
}

TEST_F(JobWeightsTest, TheRecommendedExportMaySplitTensors) {
  ASSERT_OK(Run("recommended_splits", {}, /*ranks=*/2));
  ExpectStateDict("recommended_splits");
  ExpectServed("recommended_splits");
}

TEST_F(JobWeightsTest, ALayerThatIsNeverCalledIsNotMissed) {
  ASSERT_OK(Run("optimized_spare"));
  ExpectStateDict("optimized_spare", {"spare.weight", "spare.bias"});
}

TEST_F(JobWeightsTest, AFoldedWeightTrainsOnlyIfItIsARearrangement) {
  EXPECT_TRUE(FailsWith(
      Run("optimized_computed"),
      {R"("mul_4", "add_7", "div", "view_1", "squeeze": )", "optimize=False"}));
  const std::string freeze =
      "freeze=['mul_4', 'add_7', 'div', 'view_1', 'squeeze']";
  EXPECT_THAT(Ok(Run("optimized_computed", {freeze})).trained,
              ::testing::UnorderedElementsAre("embed.weight", "permute_1"));
}

TEST_F(JobWeightsTest, ARearrangedSoftmaxIsNotAppliedTwice) {
  ASSERT_OK(Run("probabilities"));
  ExpectStateDict("probabilities");
}

TEST_F(JobWeightsTest, OtherResultsOfASoftmaxAreRefusedAsScores) {
  for (const auto& [output, cause] :
       {std::pair("output=averaged", R"(through "ReduceMean")"),
        std::pair("output=clamped", R"(through "Clip")"),
        std::pair("output=across", "over 3 values, but has 6 classes")}) {
    EXPECT_TRUE(FailsWith(Run("probabilities", {output}), {cause, "logits"}));
  }
}

TEST_F(JobWeightsTest, RanksMustFreezeTheSameWeights) {
  const auto job = [&](const std::string& freeze) {
    return Ok(
        LoadJobFile(Case("job.toml"), Overrides("recommended", {freeze})));
  };
  const Trainer first(job("freeze='norm1.bias'"));
  const Trainer second(job("freeze='norm2.bias'"));
  for (const auto& result : RunEach({&first, &second})) {
    EXPECT_TRUE(FailsWith(result, {"jobs differ", "trained_weights"}));
  }
}

TEST_F(JobWeightsTest, FrozenWeightsAreKeptResumedAndServed) {
  // The file knows the tied "embed.weight" as "head.weight".
  Words words = {"freeze=['embed.*', 'norm1.*', 'batch_norm.*']",
                 "trainable='norm1.b*'", "max_steps=2"};
  ASSERT_OK(Run("recommended", words));
  words.pop_back();
  ExpectServed("recommended", words);
  ExpectStateDict("frozen");
}

TEST_F(JobWeightsTest, AWeightMayBeFrozenOnResuming) {
  const NamedTensors before = Ok(Run("recommended", {"max_steps=2"})).weights;
  const NamedTensors after = Ok(Run("recommended", {"freeze=scale"})).weights;
  EXPECT_EQ(Floats(after.at("scale")), Floats(before.at("scale")));
  EXPECT_NE(Floats(after.at("head.bias")), Floats(before.at("head.bias")));
}

TEST_F(JobWeightsTest, ABufferIsTrainedOnlyIfItIsNamedInFull) {
  const auto trained = [&](const std::string& pattern) {
    return Ok(Run("recommended", {"max_steps=0", "freeze=['*']",
                                  "trainable='" + pattern + "'"}))
        .trained;
  };
  EXPECT_THAT(trained("s*"), ::testing::ElementsAre("scale"));
  std::filesystem::remove_all(folder_.Path("run"));
  EXPECT_THAT(trained("std"), ::testing::ElementsAre("std"));
}

TEST_F(JobWeightsTest, AChoiceThatCannotBeMeantIsExplained) {
  for (const auto& [words, expected] :
       std::vector<std::pair<Words, std::string>>{
           {{"freeze=norm1"}, R"(did you mean "norm1.*")"},
           {{"trainable='nrom1.*'"}, R"("nrom1.*" matches no weight)"},
           {{"freeze='*'"}, "no weight to train"},
           {{"freeze=scale", "trainable=scale"}, "equally well"},
           {{"trainable=order"}, "only float32"},
           {{"freeze='*.running_var'"}, "both or neither"}}) {
    EXPECT_TRUE(FailsWith(Run("recommended", words), {expected}));
  }
  ASSERT_OK(Run("recommended", {"trainable='head.*'", "freeze=[]"}));
  EXPECT_THAT(world_.log->lines(),
              ::testing::Contains(::testing::HasSubstr("changes nothing")));
}

TEST_F(JobWeightsTest, LayersCanBeFrozenToo) {
  const MadeUpJob files;
  const auto run = [&](const std::string& steps) {
    return Ok(Train(Ok(LoadJobFile(files.file(), {"freeze='fc1.*'", steps}))));
  };
  const TrainingResult first = run("max_steps=0");
  const TrainingResult last = run("max_steps=3");
  EXPECT_THAT(last.frozen, ::testing::ElementsAre("fc1.weight", "fc1.bias"));
  for (const auto& [name, tensor] : last.weights) {
    EXPECT_EQ(Floats(tensor) == Floats(first.weights.at(name)),
              name.starts_with("fc1."))
        << name;
  }
}

TEST_F(JobWeightsTest, ARunOfRelease100GoesOnByItsRules) {
  for (const std::string model : {"optimized", "older"}) {
    BeginWithRelease(model);
    ASSERT_OK(Run(model, {"max_steps=3"}));
    ExpectServed(model);
    const Checkpoint ended = Ok(
        ReadCheckpoint(Case("1.0.0/" + model + "/step-000000004.safetensors")));
    EXPECT_LT(LargestDifference(Saved(), ended.weights), 1e-5) << model;
  }
  BeginWithRelease("older");
  const std::vector<float> before = Floats(Saved().at("std"));
  EXPECT_EQ(Floats(Ok(Run("older", {"freeze=std"})).weights.at("std")), before);
}

}  // namespace
}  // namespace stoker::test
