// The numbers that a run reports, and the steps that would learn nothing.

#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>

#include "stoker/reader.h"
#include "tests/training/image_job.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

// Sequences of 1 to 5 ids, with a label for each. The untrained tagger takes
// each id for its own label.
class TaggedPositions : public ::testing::Test {
 protected:
  TaggedPositions() {
    Rng rng(4);
    std::string text = "ids,label\n";
    for (int row = 0; row < 23; ++row) {
      std::vector<int64_t> ids;
      std::vector<int64_t> labels;
      for (int i = 0; i <= row % 5; ++i) {
        const int64_t id = ids.emplace_back(rng.Below(4));
        const uint64_t kind = rng.Below(4);
        labels.push_back(kind == 0 ? -100 : kind == 1 ? (id + 1) % 4 : id);
        wrong_ += kind == 1 ? 1 : 0;
        right_ += kind > 1 ? 1 : 0;
      }
      absl::StrAppend(&text, absl::StrJoin(ids, " "), ",",
                      absl::StrJoin(labels, " "), "\n");
    }
    files_.Write("rows.csv", text);
  }

  absl::StatusOr<TrainingJob> Job(
      const std::string& padding,
      const std::vector<std::string>& overrides = {}) const {
    const std::string data = absl::StrCat(
        "{path = 'rows.csv', options = {columns = 'ids:int64[],label:int32[]', "
        "sequence = 'ids,label', pad_value = 0, ",
        padding, "}}\n");
    return LoadJobFile(
        files_.Write("job.toml",
                     absl::StrCat("model = '", ExportedModel("tagger"),
                                  "'\nbatch_size = 7\ninput = 'ids'\n"
                                  "optimizer.learning_rate = 0.5\ntrain = ",
                                  data, "evaluation = ", data)),
        overrides);
  }

  const TempDir files_;
  double right_ = 0;
  double wrong_ = 0;
};

TEST_F(TaggedPositions, TheEvaluationIsAMeanOverTheRealLabels) {
  for (const char* padding :
       {"max_length = 6", "pad = 'back'", "pad = 'front'"}) {
    for (const int ranks : {1, 3}) {
      SCOPED_TRACE(absl::StrCat(padding, " on ", ranks));
      const Evaluation result =
          *Ok(Train(Ok(Job(padding, {"max_steps=0"})), ranks)).evaluation;
      const double accuracy = right_ / (right_ + wrong_);
      EXPECT_EQ(result.samples, 23);
      EXPECT_DOUBLE_EQ(*result.accuracy, accuracy);
      EXPECT_NEAR(result.loss, std::log(std::exp(2) + 3) - 2 * accuracy, 1e-6);
    }
  }
}

TEST_F(TaggedPositions, NeitherPaddingNorRanksChangeTheWeights) {
  const NamedTensors alone = Ok(Train(Ok(Job("max_length = 6")))).weights;
  for (const char* padding : {"max_length = 9", "pad = 'front'"}) {
    EXPECT_LT(LargestDifference(alone, Ok(Train(Ok(Job(padding)), 3)).weights),
              1e-6);
  }
}

TEST_F(TaggedPositions, TheCheckpointServes) {
  ASSERT_OK(
      Train(Ok(Job("pad = 'back'", {"checkpoint_dir=" + files_.Path("run")}))));
  EXPECT_OK(LoadTrainedModel(files_.Path("job.toml"), files_.Path("run")));
}

TEST_F(TaggedPositions, AllDataMustBePaddedOnOneSide) {
  EXPECT_TRUE(FailsWith(Job("pad = 'back'", {"evaluation.options.pad=front"}),
                        {"evaluation", "`pad`"}));
}

TEST(ClassWeights, WeighTheLossOverAllBatchesAndRanks) {
  const std::vector<float> weights = {1, 5, 0.25};
  NetBuilder net;
  net.Declare("x", BatchOf(DataType::kFloat32, {Points::kFeatures}));
  net.Dequeue(kTrainQueue, {"x", "y"});
  net.Add({"SoftmaxCrossEntropyLoss",
           {net.Apply("Mul", {"x", net.Parameter("scale", {1}, 1, 1)}), "y",
            net.Constant(Tensor::FromValues<float>({4}, {1, 5, 0.25, 0}))},
           {kLossBlob}});
  net.SetLoss(kLossBlob);
  TrainingJob job = PointsJob();
  job.model = Ok(net.Build());
  EXPECT_LT(
      LargestDifference(Ok(Train(job)).weights, Ok(Train(job, 3)).weights),
      1e-5);

  double sum = 0;
  double total = 0;
  for (int64_t record = 0; record < 67; ++record) {
    const int32_t label = Points::Label(record);
    double exps = 0;
    for (int i = 0; i < 4; ++i) exps += std::exp(Points::Feature(record, i));
    sum += weights[label] * (std::log(exps) - Points::Feature(record, label));
    total += weights[label];
  }
  job.max_steps = 0;
  EXPECT_NEAR(Ok(Train(job, 3)).evaluation->loss, sum / total, 1e-6);
}

TrainingJob NormalisedPointsJob(const Shape& sample) {
  NetBuilder net({.seed = 3});
  net.Declare("x", BatchOf(DataType::kFloat32, {Points::kFeatures}));
  net.Dequeue(kTrainQueue, {"x", "y"});
  const std::string x = net.BatchNorm(net.Reshape(net.FC("x", 6), sample));
  net.SoftmaxCrossEntropy(net.FC(x, Points::kClasses), "y");
  TrainingJob job = PointsJob();
  job.model = Ok(net.Build());
  job.optimizer.momentum = 0;
  return job;
}

TEST(BatchNormOfOneValue, IsRefusedInFullSteps) {
  TrainingJob job = NormalisedPointsJob({6});
  EXPECT_OK(Train(job, 4));
  EXPECT_TRUE(FailsWith(Train(job, 5), {"batch_size", "at least 10"}));
  EXPECT_TRUE(FailsWith(Train(NormalisedPointsJob({6, 1, 1}), 8), {"16"}));
  EXPECT_OK(Train(NormalisedPointsJob({3, 2}), 8));
  job.batch_size = 1;
  EXPECT_TRUE(FailsWith(Train(job), {"batch normalisation"}));
}

TEST(BatchNormOfOneValue, UsesTheRunningStatisticsInAShortLastStep) {
  TrainingJob job = NormalisedPointsJob({6});
  job.batch_size = 7;
  job.evaluation = {};
  job.max_steps = 7;
  const NamedTensors before = Ok(Train(job)).weights;
  job.max_steps = 8;  // It has the last of the 50 points.
  const NamedTensors after = Ok(Train(job)).weights;
  const auto change = [&](const char* name) {
    return LargestDifference({{name, before.at(name)}},
                             {{name, after.at(name)}});
  };
  EXPECT_GT(change("fc1.weight"), 1e-4);
  EXPECT_EQ(change("bn1.running_mean"), 0);
  EXPECT_EQ(change("bn1.running_var"), 0);
}

TEST(SkippedRecords, AreThoseAmongTheStepsTakenAndAddUpOverResumes) {
  const TempDir dir;
  std::string text = "x,y\n";
  for (int row = 0; row < 42; ++row) {
    text += row % 4 == 1 ? "?,0\n" : "1 2 3 4,0\n";
  }
  for (const char* index : {"true", "false"}) {
    for (const int ranks : {1, 2}) {
      SCOPED_TRACE(absl::StrCat(index, " on ", ranks));
      TrainingJob job = PointsJob();
      job.train =
          Ok(OpenReader({.paths = {dir.Write("rows.csv", text)},
                         .options = {{"columns", "x:float32[4],y:int32"},
                                     {"index", index},
                                     {"on_error", "skip"}}}));
      job.evaluation = {};
      job.epochs = 2;
      job.batch_size = 4;
      job.checkpoints = {.dir = dir.Path(absl::StrCat(index, ranks)),
                         .resume = true};
      int64_t skipped = 0;
      for (int steps = 0; steps < 30; ++steps) {
        job.max_steps = steps;
        skipped += Ok(Train(job, ranks)).skipped;
        if (ranks > 1 || steps > 7) continue;
        // A data set's step has 4 records, and a stream's has 4 good ones.
        const int records = job.train.is_indexed() ? 4 * steps
                            : steps == 0           ? 0
                                         : 4 * steps + (4 * steps + 1) / 3;
        EXPECT_EQ(skipped, (records + 2) / 4) << "after step " << steps;
      }
      EXPECT_EQ(skipped, 2 * 11);
    }
  }
}

}  // namespace
}  // namespace stoker::test
