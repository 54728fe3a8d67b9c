// Compares the cost analysis with real runs.

#include "examples/lstm/recall.h"
#include "examples/news/made_up_mind.h"
#include "examples/news/recommender.h"
#include "stoker/job_profile.h"
#include "stoker/trainer.h"
#include "tests/training/made_up_job.h"
#include "tests/training/profile/peak_footprint.h"

namespace stoker::test {
namespace {

TEST(PeakFootprintTest, IsWithinATenthForTheFashionExamples) {
  const MadeUpJob files;
  const std::string images =
      files.Write("images.idx", IdxOfBytes({1, 28, 28}, std::string(784, 0)));
  const std::string labels = files.Write("labels.idx", IdxOfBytes({1}, {9}));
  for (const std::string name : {"mlp", "cnn"}) {
    const TrainingJob job = Ok(LoadJobFile(
        STOKER_SOURCE_DIR "/tests/../examples/fashion_mnist/" + name + ".toml",
        {"train.path=" + images, "train.zip.path=" + labels,
         "evaluation.path=" + images, "evaluation.zip.path=" + labels}));
    EXPECT_TRUE(PredictsPeakFootprint(job.model, job.optimizer,
                                      {{"batch", job.batch_size}}))
        << name;
  }
}

TEST(PeakFootprintTest, IsWithinATenthForTheLstmAndNewsExamples) {
  const OptimizerOptions adamw = {.kind = OptimizerKind::kAdamW};
  EXPECT_TRUE(PredictsPeakFootprint(recall::MakeModel(), adamw,
                                    {{"batch", 32}, {"steps", 20}}));
  const TempDir folder;
  news::WriteMadeUpMind(folder.path(),
                        {.train_impressions = 20, .dev_impressions = 20});
  EXPECT_TRUE(PredictsPeakFootprint(
      news::MakeModel(news::ReadCatalogue(folder.Path("news.tsv"), {})), adamw,
      {{"batch", 64}, {"shown", 1 + news::kNegatives}}));
}

// A job whose time passes only in the operators that are slowed down.
class JobProfileTest : public ::testing::Test {
 public:
  // `pause` runs before each operator of this type.
  void SlowDown(const std::string& type,
                const std::function<void(Communicator&)>& pause) {
    const OperatorRegistry before =
        job.registry.value_or(OperatorRegistry::Standard());
    job.registry.emplace();
    for (const std::string& each : before.Types()) {
      OperatorSchema schema = *Ok(before.Find(each));
      if (each == type) {
        schema.kernel = [make = schema.kernel,
                         pause](const KernelSetup& setup) {
          return Kernel([kernel = Ok(make(setup)), ranks = setup.communicator,
                         pause](RunContext& run) {
            pause(*ranks);
            return kernel(run);
          });
        };
      }
      ASSERT_OK(job.registry->Add(std::move(schema)));
    }
  }
  void SlowDown(const std::string& type, absl::Duration time) {
    SlowDown(type, [this, time](Communicator&) { world.clock->Advance(time); });
  }
  JobProfile Profile(int ranks = 1) {
    return Ok(ProfileJob(
        job, {.steps = 4, .num_ranks = ranks, .context = world.context}));
  }

  FakeWorld world;
  MadeUpJob files;
  TrainingJob job =
      Ok(LoadJobFile(files.file(), {"batch_size=10",
                                    "checkpoint_dir=" + files.checkpoints()}));
};

TEST_F(JobProfileTest, TimesAGradientThatLeavesOutItsFirstOutput) {
  job = Ok(LoadJobFile(files.file(), {kStatefulLayers, "batch_size=10"}));
  SlowDown("ConvGradient", absl::Microseconds(3));
  const JobProfile profile = Profile();
  ASSERT_EQ(profile.operators.size(), 1);
  EXPECT_EQ(profile.operators[0].time, profile.compute_time);
}

TEST_F(JobProfileTest, SetsCostsBesideTimes) {
  SlowDown("Rescale", absl::Microseconds(1));
  const JobProfile profile = Profile();
  EXPECT_EQ(profile.limit(), "compute");
  EXPECT_EQ(profile.steps, 4);
  EXPECT_EQ(profile.step_time, absl::Microseconds(1));
  EXPECT_DOUBLE_EQ(profile.samples_per_s, 1e7);
  ASSERT_EQ(profile.operators.size(), 1);
  // 360 bytes become floats, at two FLOPs each.
  EXPECT_DOUBLE_EQ(profile.operators[0].gflops_per_s.value(), 0.72);
  EXPECT_DOUBLE_EQ(profile.operators[0].gb_per_s.value(), 1.8);
  EXPECT_FALSE(std::filesystem::exists(files.checkpoints()));
}

TEST(JobProfileJson, RoundsTimesAndRatesAndHasNullForAnUnknownRate) {
  JobProfile profile{.steps = 4, .num_ranks = 2};
  profile.step_time = profile.compute_time = absl::Nanoseconds(1500400);
  profile.samples_per_s = 12.34;
  profile.operators = {{"a\"", "Relu", absl::Microseconds(2), 0.716}};
  EXPECT_EQ(profile.ToJson(),
            R"({"limit":"compute","steps":4,"ranks":2,"step_ms":1.500,)"
            R"("input_ms":0.000,"compute_ms":1.500,"allreduce_ms":0.000,)"
            R"("samples_per_s":12.3,"source_samples_per_s":0.0,"operators":[)"
            R"({"name":"a\"","type":"Relu","ms":0.002,"gflops_per_s":0.72,)"
            R"("gb_per_s":null}]})");
}

TEST_F(JobProfileTest, BlamesTheInput) {
  SlowDown("Rescale", absl::Milliseconds(3));
  SlowDown("Dequeue", absl::Milliseconds(1));
  const JobProfile profile = Profile();
  EXPECT_EQ(profile.input_wait, absl::Milliseconds(1));
  EXPECT_EQ(profile.compute_time, absl::Milliseconds(3));
  EXPECT_THAT(profile.ToText(), ::testing::HasSubstr("limited by input."));
}

TEST_F(JobProfileTest, BlamesTheAllreduce) {
  SlowDown("Allreduce", [this](Communicator& ranks) {
    EXPECT_OK(ranks.Barrier("before"));
    if (ranks.rank() == 0) world.clock->Advance(absl::Milliseconds(1));
    EXPECT_OK(ranks.Barrier("after"));
  });
  const JobProfile profile = Profile(2);
  EXPECT_EQ(profile.limit(), "allreduce");
  EXPECT_EQ(profile.allreduce_wait, profile.step_time);
  EXPECT_GE(profile.step_time, absl::Milliseconds(1));
}

TEST_F(JobProfileTest, RefusesAJobOfOneStep) {
  job.epochs = 1;
  job.batch_size = 100;
  EXPECT_TRUE(FailsWith(ProfileJob(job), {"too few"}));
}

}  // namespace
}  // namespace stoker::test
