// A job from start to end, by the command alone.

#include <csignal>

#include "stoker/checkpoint.h"
#include "stoker/data_workers.h"
#include "stoker/reader.h"
#include "stoker/safetensors.h"
#include "tests/cli/train_support.h"
#include "tests/training/image_job.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

// The job's evaluation images, as a file for `stoker predict`.
void WriteImagesToPredict(const ImageJob& files, const std::string& name) {
  DataWorkers workers{Workspace()};
  Coordinator* source = Ok(workers.AddSource(
      {.name = "images", .batch_size = 2},
      Ok(OpenReader({.paths = {files.Path("val")},
                     .options = {{"size", "4"}, {"layout", "chw"}}}))));
  ASSERT_OK(workers.Start());
  const Batch batch = Ok(source->queue().Dequeue());
  ASSERT_OK(WriteSafetensors(files.Path(name), {{{"image", batch["image"]}}}));
}

TEST(WholeJob, TrainsIsKilledResumesOnMoreRanksAndPredicts) {
  const ImageJob files("cnn_with_norm");
  files.Write("job.toml", std::string("batch_statistics = true\n") + kImageJob);
  const ProcessOptions here = {.folder = files.path()};
  {
    // Two of three checkpoints fall within an epoch.
    Process first(
        TrainCommand("job.toml", {"--ranks=2", kEndless, "checkpoint_every=4"}),
        here);
    first.AwaitStderr("epoch 2/");
    first.Signal(SIGKILL);
    ASSERT_EQ(first.Wait().status, 128 + SIGKILL);
  }
  const int64_t saved =
      Ok(ReadCheckpoint(Ok(ListCheckpoints(files.Path("run"))).back())).step;
  const int64_t epochs = saved / 3 + 2;
  const Outcome resumed = RunStoker(
      {"launch", "-n", "3", "--", kStoker, "train", files.file(), "--resume",
       "--json", "--set", absl::StrCat("epochs=", epochs)},
      {.environment = {"STOKER_TIMELINE=" + files.Path("t.json")}});
  EXPECT_THAT(resumed.err, HasSubstr(absl::StrCat("at step ", saved, " ")));
  const TrainReport report = TrainReport::Of(resumed);
  EXPECT_EQ(report.samples, 12 * epochs);
  EXPECT_EQ(report.ranks, 3);

  EXPECT_EQ(RunStoker({"timeline", "merge", "t.json", "t.rank1.json",
                       "t.rank2.json", "-o", "all.json"},
                      here)
                .status,
            0);
  EXPECT_THAT(FileContents(files.Path("all.json")), HasSubstr("rank 2"));
  EXPECT_THAT(RunStoker({"cost", "job.toml", "--steps", "1"}, here).out,
              ::testing::ContainsRegex("BatchNormalization.*is limited by"));

  WriteImagesToPredict(files, "in.safetensors");
  std::filesystem::remove_all(files.Path("train"));
  std::filesystem::remove_all(files.Path("val"));
  const Outcome predicted =
      RunStoker({"predict", "job.toml", "--inputs", "in.safetensors",
                 "--outputs", "out.safetensors"},
                here);
  ASSERT_EQ(predicted.status, 0) << predicted;
  EXPECT_THAT(predicted.err, HasSubstr(R"("ant", "bee", "cat")"));
  EXPECT_THAT(
      RunStoker({"predict", "job.toml", "--inputs", ".", "--outputs", "none"},
                here)
          .err,
      HasSubstr(R"(safetensors file with "image", uint8)"));
  EXPECT_THAT(RunStoker({"profile", "job.toml"}, here).err,
              HasSubstr("not a job file"));
  const Safetensors out = Ok(ReadSafetensors(files.Path("out.safetensors")));
  EXPECT_NEAR(
      CrossEntropyOf(out.tensors.begin()->second, std::vector<int64_t>{1, 2}),
      *report.eval_loss, 1e-4);
}

}  // namespace
}  // namespace stoker::test
