#include "stoker/trainer.h"

#include <array>

#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"
#include "workspace/base/threads.h"

namespace stoker::test {
namespace {

// PointsJob by the textbook, in doubles.
class Regression {
 public:
  explicit Regression(const NamedTensors& weights) {
    for (const char* name : {"fc1.weight", "fc1.bias"}) {
      const std::span<const float> values = weights.at(name).Span<float>();
      weights_.insert(weights_.end(), values.begin(), values.end());
    }
    velocity_.resize(weights_.size());
  }

  std::array<double, Points::kClasses> Chances(int64_t record) const {
    std::array<double, Points::kClasses> chances;
    double total = 0;
    for (int c = 0; c < Points::kClasses; ++c) {
      double score = weights_[kBiases + c];
      for (int f = 0; f < Points::kFeatures; ++f) {
        score +=
            weights_[c * Points::kFeatures + f] * Points::Feature(record, f);
      }
      total += chances[c] = std::exp(score);
    }
    for (double& chance : chances) chance /= total;
    return chances;
  }

  void Step(int begin, int end) {
    for (double& speed : velocity_) speed *= 0.5;
    for (int record = begin; record < end; ++record) {
      const auto chances = Chances(record);
      for (int c = 0; c < Points::kClasses; ++c) {
        const double error =
            (chances[c] - (c == Points::Label(record) ? 1 : 0)) / (end - begin);
        velocity_[kBiases + c] += error;
        for (int f = 0; f < Points::kFeatures; ++f) {
          velocity_[c * Points::kFeatures + f] +=
              error * Points::Feature(record, f);
        }
      }
    }
    for (size_t i = 0; i < weights_.size(); ++i) {
      weights_[i] -= 0.1 * velocity_[i];
    }
  }

  const std::vector<double>& weights() const { return weights_; }

 private:
  static constexpr int kBiases = Points::kClasses * Points::kFeatures;
  std::vector<double> weights_;
  std::vector<double> velocity_;
};

TEST(Trainer, TrainsAndEvaluatesAsTheTextbookDoes) {
  TrainingJob untrained = PointsJob();
  untrained.max_steps = 0;
  Regression expected(Ok(Train(untrained)).weights);
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (int i = 0; i < 50; i += 8) expected.Step(i, std::min(i + 8, 50));
  }
  double loss = 0;
  double correct = 0;
  for (int record = 0; record < 67; ++record) {
    const auto chances = expected.Chances(record);
    loss -= std::log(chances[Points::Label(record)]);
    if (chances[Points::Label(record)] == std::ranges::max(chances)) ++correct;
  }

  // On 3 ranks a slice of each epoch's last batch is empty; on 9, of each
  // batch.
  for (const int ranks : {1, 2, 3, 9}) {
    SCOPED_TRACE(ranks);
    const TrainingResult result = Ok(Train(PointsJob(), ranks));
    EXPECT_THAT(
        Regression(result.weights).weights(),
        ::testing::Pointwise(::testing::DoubleNear(1e-5), expected.weights()));
    EXPECT_EQ(result.steps, 21);
    EXPECT_EQ(result.samples, 150);
    EXPECT_FALSE(result.stopped);
    EXPECT_EQ(result.evaluation->samples, 67);
    EXPECT_NEAR(result.evaluation->loss, loss / 67, 1e-5);
    EXPECT_EQ(result.evaluation->accuracy, correct / 67);
  }
}

TEST(Trainer, RanksAgreeOnTheMlpAndRepeatTheirBits) {
  const MadeUpJob files;
  const TrainingJob job = Ok(LoadJobFile(files.file(), {"max_steps=20"}));
  const TrainingResult one = Ok(Train(job));
  const TrainingResult three = Ok(Train(job, 3));
  EXPECT_GT(one.evaluation->accuracy, 0.9);
  EXPECT_LT(LargestDifference(one.weights, Ok(Train(job, 2)).weights), 1e-5);
  EXPECT_LT(LargestDifference(one.weights, three.weights), 1e-5);
  EXPECT_EQ(Ok(Train(job, 3)).weights_digest, three.weights_digest);
}

TEST(Trainer, TheDigestFollowsTheSeedAndNotTheThreads) {
  const MadeUpJob files;
  const auto digest = [&](const std::string& setting) {
    return Ok(Train(Ok(LoadJobFile(files.file(), {kStatefulLayers, setting}))))
        .weights_digest;
  };
  const std::string expected = digest("threads=1");
  EXPECT_EQ(digest("threads=4"), expected);
  EXPECT_EQ(digest("compute_threads=3"), expected);
  EXPECT_EQ(digest("evaluation.every=0"), expected);
  EXPECT_NE(digest("seed=6"), expected);
  EXPECT_NE(digest("shuffle=false"), expected);
}

TEST(Trainer, AnEmptySliceLeavesBatchNormalizationFinite) {
  const MadeUpJob files;
  // The last batch has one sample.
  const TrainingJob job =
      Ok(LoadJobFile(files.file(), {kStatefulLayers, "batch_size=11"}));
  std::atomic<int> empty_slices = 0;
  const Trainer trainer(job, {.on_step = [&](const TrainingProgress& progress) {
                          if (progress.batch.size() == 0) ++empty_slices;
                          return absl::OkStatus();
                        }});
  const auto results = RunEach({&trainer, &trainer, &trainer});
  EXPECT_EQ(empty_slices, 2 * 3);
  for (const auto& result : results) {
    ASSERT_OK(result);
    EXPECT_EQ(LargestDifference(result->weights, results[0]->weights), 0);
    EXPECT_GT(result->evaluation->accuracy, 0.6);
  }
}

TEST(Trainer, MaxStepsChangesNoSchedule) {
  TrainingJob job = PointsJob();
  job.optimizer.schedule.kind = ScheduleKind::kLinear;
  job.max_steps = 5;
  std::vector<float> rates;
  const auto note_rate = [&](const TrainingProgress& progress) {
    rates.push_back(Ok(progress.workspace.Fetch(kRateBlob)).Span<float>()[0]);
    return absl::OkStatus();
  };
  const TrainingResult result = Ok(Train(job, 1, {.on_step = note_rate}));
  EXPECT_EQ(result.steps, 5);
  EXPECT_EQ(result.samples, 40);
  ASSERT_EQ(rates.size(), 5);
  EXPECT_FLOAT_EQ(rates[4], 0.1 * (1 - 4.0 / 21));

  job.max_steps = 1000;
  EXPECT_EQ(Ok(Train(job)).steps, 21);
}

TEST(Trainer, ARunMayEndWithinItsWarmUp) {
  for (const ScheduleKind kind :
       {ScheduleKind::kCosine, ScheduleKind::kLinear}) {
    for (const int warmup_steps : {21, 50}) {
      TrainingJob job = PointsJob();
      job.optimizer.schedule.warmup_steps = warmup_steps;
      const std::string only_warming = Ok(Train(job)).weights_digest;
      job.optimizer.schedule.kind = kind;
      EXPECT_EQ(Ok(Train(job)).weights_digest, only_warming);
    }
  }
}

TEST(Trainer, RanksShareOutTheDefaultFetchers) {
  for (const int ranks : {1, 2}) {
    const auto check = [&](const TrainingProgress& progress) {
      EXPECT_EQ(progress.source->num_threads(),
                std::max(1, internal::AvailableCores() / ranks));
      return absl::OkStatus();
    };
    ASSERT_OK(Train(PointsJob(), ranks, {.on_start = check}));
  }
}

TEST(Trainer, CallsBackInOrder) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.batch_size = 30;
  job.evaluate_every = 2;
  job.checkpoints = {.dir = dir.path(), .every_steps = 3};
  std::vector<std::string> calls;
  const auto note = [&calls](const char* name) {
    return [&calls, name](const TrainingProgress& at, const auto&...) {
      calls.push_back(absl::StrCat(name, " ", at.step, "/", at.last_step, " e",
                                   at.epoch, at.epoch_ended ? "." : ""));
      return absl::OkStatus();
    };
  };
  ASSERT_OK(
      Train(job, 1, {note("start"), note("step"), note("eval"), note("save")}));
  EXPECT_THAT(calls,
              ::testing::ElementsAre(
                  "start 0/6 e0", "step 1/6 e0", "step 2/6 e0.", "step 3/6 e1",
                  "save 3/6 e1", "step 4/6 e1.", "eval 4/6 e1.", "step 5/6 e2",
                  "step 6/6 e2.", "save 6/6 e2.", "eval 6/6 e2."));
}

TEST(Trainer, TheRateCountsLoadingAndNotEvaluation) {
  const FakeWorld world;
  const auto taking = [&](absl::Duration time) {
    return [&world, time](FetchContext&, int64_t) {
      world.clock->Advance(time);
      return absl::OkStatus();
    };
  };
  TrainingJob job = PointsJob();
  job.epochs = 1;
  job.train = std::make_shared<Points>(50, taking(absl::Milliseconds(10)));
  job.evaluation = std::make_shared<Points>(5, taking(absl::Seconds(1)));
  job.num_threads = 1;
  const TrainingResult result =
      Ok(Trainer(job).RunOnThreads(1, {.context = world.context}));
  EXPECT_EQ(result.training_time, absl::Milliseconds(500));
  EXPECT_DOUBLE_EQ(result.samples_per_s, 100);
}

TEST(Trainer, RefusesAJobThatCannotRun) {
  const auto changed = [](const std::function<void(TrainingJob&)>& change) {
    TrainingJob job = PointsJob();
    change(job);
    return Train(job, 1, {.on_start = [](const TrainingProgress&) {
                   return absl::InternalError("it started");
                 }});
  };
  const DatasetPtr other = Ok(DatasetFromTensors(
      {{"z", Tensor::Zeros(DataType::kFloat32, {5, Points::kFeatures})}}));
  EXPECT_TRUE(FailsWith(changed([](auto& job) { job.train = {}; }),
                        {"no training data"}));
  EXPECT_TRUE(FailsWith(changed([](auto& job) { job.batch_size = 0; }),
                        {"batch_size"}));
  EXPECT_TRUE(
      FailsWith(changed([](auto& job) { job.model.loss = ""; }), {"loss"}));
  EXPECT_TRUE(FailsWith(changed([&](auto& job) { job.train = other; }),
                        {"\"x\"", "\"z\""}));
  EXPECT_TRUE(FailsWith(changed([&](auto& job) { job.evaluation = other; }),
                        {"evaluation", "\"x\""}));
  EXPECT_TRUE(
      FailsWith(changed([](auto& job) { job.checkpoints.dir = "tape://run"; }),
                {"no file system reads", "tape://run"}));
  EXPECT_TRUE(
      FailsWith(changed([](auto& job) { job.checkpoints.resume = true; }),
                {"checkpoint_dir"}));
  EXPECT_FALSE(Train(PointsJob(), 0).ok());
}

TEST(Trainer, RanksNameWhatDiffersInTheirJobs) {
  TrainingJob other = PointsJob();
  other.seed = 9;
  other.train = std::make_shared<Points>(51);
  other.max_steps = 4;
  other.model.forward.ops.pop_back();
  other.num_threads = 3;
  const Trainer usual(PointsJob());
  const Trainer odd(other);
  for (const auto& result : RunEach({&usual, &usual, &odd})) {
    EXPECT_TRUE(FailsWith(
        result, {"seed: rank 0 has 0; rank 2 has 9", "rank 2 has 51 records",
                 "max_steps: rank 0 has none; rank 2 has 4", "net: rank 0"}));
    EXPECT_FALSE(FailsWith(result, {"threads"}));
    EXPECT_FALSE(FailsWith(result, {"batch_size"}));
  }
}

}  // namespace
}  // namespace stoker::test
