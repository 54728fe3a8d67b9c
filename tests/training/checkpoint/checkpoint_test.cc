#include "stoker/checkpoint.h"

#include <numeric>

#include "stoker/safetensors.h"
#include "tests/training/made_up_job.h"
#include "tests/training/own_job.h"
#include "tests/workspace/file_size_limit.h"

namespace stoker::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Key;

class Checkpoints : public ::testing::Test {
 protected:
  // The made-up job with checkpoints, set to resume.
  TrainingJob Job(const std::vector<std::string>& overrides = {}) const {
    TrainingJob job = Ok(LoadJobFile(files_.file(), overrides));
    job.checkpoints.dir = files_.checkpoints();
    job.checkpoints.resume = true;
    return job;
  }

  std::string Newest() const {
    return Ok(ListCheckpoints(files_.checkpoints())).back();
  }

  std::map<std::string, std::string> Folder() const {
    std::map<std::string, std::string> contents;
    for (const auto& entry :
         std::filesystem::directory_iterator(files_.checkpoints())) {
      contents[entry.path().filename()] = FileContents(entry.path());
    }
    return contents;
  }

  const MadeUpJob files_;
};

TEST_F(Checkpoints, AResumedRunEndsWithTheSameBits) {
  for (const int ranks : {1, 3}) {
    for (const char* optimizer :
         {"optimizer.nesterov=true",
          "optimizer={type='adamw', learning_rate=0.01}"}) {
      std::filesystem::remove_all(files_.checkpoints());
      TrainingJob job = Job({kStatefulLayers, optimizer});
      TrainingJob undisturbed = job;
      undisturbed.checkpoints = {};
      const TrainingResult expected = Ok(Train(undisturbed, ranks));
      // Runs stop before the first step, inside an epoch, at its end, and at a
      // step that is already past.
      for (const int steps : {0, 3, 7, 8, 2}) {
        job.max_steps = steps;
        ASSERT_OK(Train(job, ranks));
      }
      job.max_steps.reset();
      for (const bool finished_before : {false, true}) {
        const TrainingResult result = Ok(Train(job, ranks));
        EXPECT_EQ(result.weights_digest, expected.weights_digest);
        EXPECT_EQ(result.steps, 21);
        EXPECT_EQ(result.samples, 300);
        EXPECT_EQ(result.evaluation->loss, expected.evaluation->loss);
        EXPECT_EQ(result.samples_per_s == 0, finished_before);
      }
    }
  }
}

TEST_F(Checkpoints, OtherRanksAndBatchSizesSeeEachRemainingSampleOnce) {
  TrainingJob job = PointsJob();
  job.shuffle = true;
  job.checkpoints = {.dir = files_.checkpoints(), .resume = true};
  std::mutex mutex;
  std::map<int64_t, std::vector<int64_t>> seen;  // By epoch.
  const TrainerCallbacks record = {.on_step = [&](const TrainingProgress& at) {
    const std::lock_guard lock(mutex);
    for (const int64_t id : at.batch["id"].Span<int64_t>()) {
      seen[at.epoch].push_back(id);
    }
    return absl::OkStatus();
  }};
  for (const auto& [ranks, batch_size, max_steps] :
       {std::tuple(2, 8, 3), {3, 8, 9}, {1, 5, 12}, {4, 11, 1000}}) {
    job.batch_size = batch_size;
    job.max_steps = max_steps;
    ASSERT_OK(Train(job, ranks, record));
  }
  std::vector<int64_t> all(50);
  std::iota(all.begin(), all.end(), 0);
  ASSERT_EQ(seen.size(), 3);
  for (auto& epoch : seen) {
    std::ranges::sort(epoch.second);
    EXPECT_EQ(epoch.second, all);
  }
  EXPECT_EQ(Ok(ReadCheckpoint(Newest())).samples, 150);
}

TEST_F(Checkpoints, TheScheduleEndsWithTheRunAfterAChangeOfBatchSize) {
  // The first epoch takes 7 steps, and the two others 4 or 50.
  for (const auto& [batch_size, total] : {std::pair(50, 11), {4, 57}}) {
    std::filesystem::remove_all(files_.checkpoints());
    TrainingJob job = Job({"schedule.type=linear", "max_steps=7"});
    ASSERT_OK(Train(job));
    job.batch_size = batch_size;
    const auto check_rate = [steps = total](const TrainingProgress& at) {
      EXPECT_NEAR(Ok(at.workspace.Fetch(kRateBlob)).Span<float>()[0],
                  0.05 * (1 - static_cast<double>(at.step - 1) / steps), 1e-7);
      return absl::OkStatus();
    };
    for (const int max_steps : {9, 1000}) {
      job.max_steps = max_steps;
      EXPECT_EQ(Ok(Train(job, 2, {.on_step = check_rate})).steps,
                std::min(max_steps, total));
    }
  }
}

TEST_F(Checkpoints, ResumingSaysWhatItDoes) {
  const auto log = std::make_shared<CapturedLog>();
  const auto steps = [&](const std::string& setting) {
    return Ok(Trainer(Job({setting}))
                  .RunOnThreads(
                      1, {.context = Context::Create({.log_sink = log})}))
        .steps;
  };
  EXPECT_EQ(steps("epochs=2"), 14);
  EXPECT_THAT(log->lines(), Contains(HasSubstr("starting afresh")));
  EXPECT_EQ(steps("epochs=1"), 14);
  EXPECT_EQ(steps("optimizer.learning_rate=0.01"), 21);
  EXPECT_EQ(steps("matrix_product=onednn"), 21);
  for (const char* line : {"resuming at step 14", "epochs was 2 and is now 3",
                           "learning_rate was 0.05 and is now 0.01",
                           "matrix_product was built_in and is now onednn"}) {
    EXPECT_THAT(log->lines(), Contains(HasSubstr(line)));
  }
}

TEST_F(Checkpoints, HoldTheWeightsUnderTheirOwnNames) {
  const TrainingResult result = Ok(Train(Job()));
  const Safetensors file = Ok(ReadSafetensors(Newest()));
  for (const char* name :
       {"fc1.weight", "fc1.bias", "fc2.weight", "fc2.bias"}) {
    EXPECT_EQ(LargestDifference({{name, file.tensors.at(name)}},
                                {{name, result.weights.at(name)}}),
              0);
  }
  EXPECT_EQ(file.tensors.at("fc1.weight").shape(), Shape({12, 36}));
  EXPECT_EQ(file.tensors.at("optimizer/step").Span<int64_t>()[0], 21);
}

TEST_F(Checkpoints, OldOnesAndLeftoversGoAndOtherFilesStay) {
  std::filesystem::create_directory(files_.checkpoints());
  files_.Write("checkpoints/.step-000000099.safetensors.1f2e.tmp", "half");
  const std::vector<std::string> others = {"best.safetensors", ".tmp",
                                           "step-1.safetensors",
                                           "step-000000001.safetensors.copy"};
  for (const std::string& name : others)
    files_.Write("checkpoints/" + name, "");
  ASSERT_OK(Train(Job({"checkpoint_every=4", "checkpoint_keep=2"})));
  auto folder = Folder();
  for (const std::string& name : others)
    EXPECT_EQ(folder.erase(name), 1) << name;
  EXPECT_THAT(folder,
              ::testing::ElementsAre(Key("step-000000020.safetensors"),
                                     Key("step-000000021.safetensors")));

  ASSERT_OK(
      Train(Job({"epochs=4", "checkpoint_every=1", "checkpoint_keep=0"})));
  EXPECT_EQ(Ok(ListCheckpoints(files_.checkpoints())).size(), 2 + 7);
}

TEST_F(Checkpoints, NoFlippedBitOrCutGoesUnnoticed) {
  TrainingJob job = PointsJob();
  job.checkpoints.dir = files_.checkpoints();
  ASSERT_OK(Train(job));
  const std::string whole = FileContents(Newest());
  const std::string path = files_.Path("damaged");
  Rng rng(1);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] = static_cast<char>(bytes[at] ^ (1 << rng.Below(8)));
    files_.Write("damaged", bytes);
    ASSERT_TRUE(FailsWith(ReadCheckpoint(path), {path})) << "byte " << at;
    if (at % 16 != 0) continue;
    files_.Write("damaged", whole.substr(0, at));
    ASSERT_TRUE(FailsWith(ReadCheckpoint(path), {path})) << "cut at " << at;
  }
}

TEST_F(Checkpoints, OtherVersionsAndPlainWeightsAreRefused) {
  ASSERT_OK(Train(Job({"max_steps=1"})));
  Safetensors file = Ok(ReadSafetensors(Newest()));
  file.metadata.at("stoker.checkpoint") = "2";
  ASSERT_OK(WriteSafetensors(Newest(), file));
  EXPECT_TRUE(FailsWith(Train(Job()), {Newest(), "version \"2\""}));
  file.metadata.clear();
  ASSERT_OK(WriteSafetensors(Newest(), file));
  EXPECT_TRUE(FailsWith(Train(Job()), {Newest(), "not a checkpoint"}));
}

TEST_F(Checkpoints, ADamagedOneIsNamedAndTheOneBeforeItServes) {
  const TrainingJob job = Job({"checkpoint_every=10"});
  const std::string digest = Ok(Train(job, 2)).weights_digest;
  std::string bytes = FileContents(Newest());
  bytes.back() ^= 1;
  std::ofstream(Newest(), std::ios::binary) << bytes;
  const auto before = Folder();
  EXPECT_TRUE(
      FailsWith(Train(job, 2), {Newest(), "damaged", "step-000000020"}));
  EXPECT_TRUE(Folder() == before);
  std::filesystem::remove(Newest());
  EXPECT_EQ(Ok(Train(job, 2)).weights_digest, digest);
}

TEST_F(Checkpoints, ThoseOfAnotherJobAreLeftAlone) {
  ASSERT_OK(Train(Job({"max_steps=5"})));
  const auto before = Folder();
  for (const auto& [change, expected] :
       std::vector<std::pair<std::string, std::string>>{
           {"layers[1].units=13", "float32 [12], not float32 [13]"},
           {"layers[1].bias=false", "\"fc1.bias\""},
           {"layers[2].type=tanh",
            R"(layers[2] was {type="relu"} and is now {type="tanh"})"},
           {"layers[0].mean=99", "{mean=100, std=60, type="},
           {"optimizer={type='adamw', learning_rate=1}", "another optimizer"},
           {"seed=6", "seed was 5 and is now 6"},
           {"shuffle=false", "shuffle was true"},
       }) {
    EXPECT_TRUE(FailsWith(Train(Job({change})), {Newest(), expected}));
  }
  TrainingJob afresh = Job();
  afresh.checkpoints.resume = false;
  EXPECT_TRUE(FailsWith(Train(afresh), {files_.checkpoints(), "--resume"}));
  files_.WriteSamples("train", 100, /*seed=*/7);
  EXPECT_TRUE(FailsWith(Train(Job()), {Newest(), "train_data was"}));
  EXPECT_TRUE(Folder() == before);
}

// A later release may build the same layers from other operators.
TEST_F(Checkpoints, TheSameJobResumesOnOtherOperators) {
  TrainingJob undisturbed = Job();
  undisturbed.checkpoints = {};
  ASSERT_OK(Train(Job({"max_steps=5"})));
  TrainingJob job = Job({"layers[0]={std=6e1, mean=100.0, type='normalize'}"});
  std::vector<OpDef>& ops = job.model.forward.ops;
  const auto relu = std::ranges::find(ops, "Relu", &OpDef::type);
  const std::string input = std::exchange(relu->inputs[0], "passed_on");
  ops.insert(relu, {"Identity", {input}, {"passed_on"}});
  EXPECT_EQ(Ok(Train(job)).weights_digest,
            Ok(Train(undisturbed)).weights_digest);
}

TEST_F(Checkpoints, ADefaultThatIsSpeltOutMakesNoOtherNet) {
  ASSERT_OK(
      Train(Job({kStatefulLayers, "layers[6].ratio=0.5", "max_steps=1"})));
  const std::string plain = "layers[6]={type='dropout'}";
  EXPECT_OK(Train(
      Job({kStatefulLayers, plain, "layers[2].stride=1", "layers[2].bias=true",
           "layers[3].epsilon=1e-5", "layers[5].stride=2", "max_steps=2"})));
  EXPECT_TRUE(
      FailsWith(Train(Job({kStatefulLayers})), {"layers[6] was", "ratio=0.2"}));
}

TEST_F(Checkpoints, TheDataIsKnownByItsFingerprintInAnyWords) {
  ASSERT_OK(Train(Job({"max_steps=1"})));
  Checkpoint reworded = Ok(ReadCheckpoint(Newest()));
  reworded.settings.at("train_data").insert(0, "about ");
  ASSERT_OK(WriteCheckpoint(Newest(), reworded));
  EXPECT_OK(Train(Job({"max_steps=2"})));
}

TEST_F(Checkpoints, AUsersSettingIsKeptOrRefused) {
  TrainingJob job = Job({"max_steps=1"});
  job.settings["user.epochs"] = "many";
  ASSERT_OK(Train(job));
  EXPECT_EQ(Ok(ReadCheckpoint(Newest())).settings.at("user.epochs"), "many");
  job.settings["epochs"] = "many";
  EXPECT_TRUE(FailsWith(Train(job), {"\"epochs\"", "user."}));
}

TEST_F(Checkpoints, AWeightThatNoneCanHoldIsReportedBeforeTraining) {
  EXPECT_TRUE(
      FailsWith(LoadJobFile(files_.file(), {"layers[1].name=optimizer/a"}),
                {"layers[1].name", "optimizer's state"}));
  for (const char* name : {"optimizer/a", "__metadata__", "\xff"}) {
    TrainingJob job = Job();
    job.model.parameters.emplace_back(name);
    EXPECT_TRUE(FailsWith(Train(job), {"checkpoint", "weight"}));
    EXPECT_FALSE(std::filesystem::exists(files_.checkpoints()));
  }
}

TEST_F(Checkpoints, AFolderThatCannotServeIsReportedBeforeTraining) {
  const TrainerCallbacks never = {.on_start = [](const TrainingProgress&) {
    return absl::InternalError("it started");
  }};
  TrainingJob job = Job();
  absl::Status unwritable;
  {
    const FileSizeLimit nothing(0);
    unwritable = Train(job, 1, never).status();
  }
  EXPECT_TRUE(FailsWith(unwritable, {"checkpoint_dir", files_.checkpoints()}));

  TrainingJob rival = job;
  rival.stop_patience = absl::Milliseconds(50);
  const auto start_rival = [&](const TrainingProgress&) {
    EXPECT_TRUE(FailsWith(Train(rival, 1, never), {"another run"}));
    return absl::OkStatus();
  };
  ASSERT_OK(Train(job, 1, {.on_start = start_rival}));

  job.checkpoints.dir = files_.Path("job.toml/below");
  EXPECT_TRUE(FailsWith(Train(job, 2, never), {"checkpoint_dir", "below"}));
}

TEST_F(Checkpoints, AFullDiskLeavesTheLastOneWhole) {
  ASSERT_OK(Train(Job({"max_steps=5"})));
  const auto before = Folder();
  const TrainingJob job = Job({"checkpoint_every=6", "checkpoint_keep=1"});
  absl::Status full;
  {
    const FileSizeLimit half(before.begin()->second.size() / 2);
    full = Train(job, 2).status();
  }
  EXPECT_TRUE(FailsWith(full, {"cannot write", "step-000000006"}));
  EXPECT_TRUE(Folder() == before);
  EXPECT_EQ(Ok(Train(job)).samples, 300);
}

TEST_F(Checkpoints, ARunThatDivergesKeepsTheGoodOne) {
  ASSERT_OK(Train(Job({"max_steps=5"})));
  const auto before = Folder();
  // The divergence shows at once in the weights, or first in the next step's
  // loss.
  for (const float value : {NAN, 3e38F}) {
    const TrainerCallbacks spoil = {.on_step = [&](const TrainingProgress& at) {
      for (const char* name : {"fc1.bias", "fc2.weight"}) {
        std::ranges::fill(
            Ok(at.workspace.Get<Tensor>(name))->MutableSpan<float>(), value);
      }
      return absl::OkStatus();
    }};
    EXPECT_TRUE(FailsWith(
        Train(Job({"checkpoint_every=1", "checkpoint_keep=1"}), 2, spoil),
        {"not finite", std::isnan(value) ? "after step 6" : "in step 7"}));
    EXPECT_EQ(Folder().at(before.begin()->first), before.begin()->second);
    EXPECT_EQ(Folder().size(), std::isnan(value) ? 1 : 2);
  }
}

}  // namespace
}  // namespace stoker::test
