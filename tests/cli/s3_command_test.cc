// The command on a real MinIO.

#include <sys/wait.h>

#include <csignal>

#include "stoker/checkpoint.h"
#include "tests/cli/train_support.h"
#include "tests/readers/servers/minio_fixture.h"
#include "tests/readers/servers/relay.h"
#include "tests/training/image_job.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using S3Command = MinioFixture;

bool HasEnded(const Process& process) {
  siginfo_t info = {};
  waitid(P_PID, process.pid(), &info, WEXITED | WNOHANG | WNOWAIT);
  return info.si_pid != 0;
}

TEST_F(S3Command, AKilledRunResumesFromTheBucketWithTheSameBits) {
  const MadeUpJob files;
  minio_->PutFolder("data/job", files.path());
  std::vector<std::string> remote = {
      kEndless,
      "checkpoint_every=3",
      "checkpoint_dir=s3://data/run 1",
      "--resume",
      "train.data=s3://data/job/train-data.idx",
      "train.labels=s3://data/job/train-labels.idx"};
  int64_t step = 0;
  for (int kills = 0; kills < 2; ++kills) {
    Process run(TrainCommand(files.file(), remote));
    // Each listed checkpoint must be whole, unless it has been pruned by now.
    for (const int64_t wanted = step + 10; step < wanted;) {
      ASSERT_FALSE(HasEnded(run)) << run.Wait();
      const auto paths = ListCheckpoints("s3://data/run 1");
      if (absl::IsNotFound(paths.status()) || Ok(paths).empty()) continue;
      const auto newest = ReadCheckpoint(paths->back());
      if (!absl::IsNotFound(newest.status())) step = Ok(newest).step;
    }
    run.Signal(SIGKILL);
    ASSERT_EQ(run.Wait().status, 128 + SIGKILL);
  }
  step = Ok(ReadCheckpoint(Ok(ListCheckpoints("s3://data/run 1")).back())).step;

  Relay relay(minio_->port(),
              {.fail_one_in = 10,
               .faults = {Fault::kServerError, Fault::kThrottling,
                          Fault::kReset, Fault::kCutShort}});
  const std::string end = "max_steps=" + std::to_string(step + 20);
  remote.push_back(end);
  const Outcome resumed =
      Process(TrainCommand(files.file(), remote),
              {.environment = {"AWS_ENDPOINT_URL=" + relay.url()}})
          .Wait();
  EXPECT_THAT(resumed.err, HasSubstr("resuming at step "));
  EXPECT_EQ(
      TrainReport::Of(resumed).weights_digest,
      TrainReport::Of(RunTrain(files.file(), {kEndless, end})).weights_digest);
  EXPECT_EQ(Ok(ListCheckpoints("s3://data/run 1")).size(), 3);
}

TEST_F(S3Command, TrainsAndRunsAModelInTheBucket) {
  const ImageJob files("cnn_default");
  minio_->PutFolder("data/job", files.path());
  const Outcome remote = RunTrain(
      files.file(),
      {"model=s3://data/job/net.onnx", "checkpoint_dir=s3://open/run",
       "train.path=s3://data/job/train", "evaluation.path=s3://data/job/val"});
  EXPECT_EQ(TrainReport::Of(remote).weights_digest,
            TrainReport::Of(RunTrain(files.file())).weights_digest);

  const std::string model =
      STOKER_SOURCE_DIR "/tests/onnx/data/residual_cnn_new_exporter";
  minio_->PutFolder("data/model", model);
  for (const auto& [folder, outputs] :
       {std::pair<std::string, std::string>(model, files.Path("out")),
        {"s3://data/model", "s3://open/out"}}) {
    const Outcome run =
        RunStoker({"predict", folder + "/model.onnx", "--inputs",
                   folder + "/inputs.safetensors", "--outputs", outputs});
    ASSERT_EQ(run.status, 0) << run;
  }
  EXPECT_EQ(minio_->Get("open/out"), FileContents(files.Path("out")));
}

TEST_F(S3Command, AJobOnAStreamSaysWhatToSet) {
  std::string table = "x,label\n";
  for (int row = 0; row < 40; ++row) table += row % 2 == 0 ? "-1,0\n" : "1,1\n";
  minio_->Put("data/a.csv", table);
  const TempDir files;
  const std::string job = files.Write("job.toml", R"(
      input = "x"
      layers = [{ type = "fc", units = 2 }]
      optimizer.learning_rate = 0.1
      train = { path = "s3://data/a.csv", options.columns = "x:float32,label:int64" })");
  EXPECT_EQ(TrainReport::Of(RunTrain(job)).samples, 40);
  for (const char* needs_length :
       {"schedule.type=cosine", "evaluation.split=0.5"}) {
    const Outcome refused = RunTrain(job, {needs_length});
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("index = true"));
    EXPECT_GT(TrainReport::Of(
                  RunTrain(job, {needs_length, "train.options.index=true"}))
                  .samples,
              0);
  }
  for (const char* key : {"checkpoint_dir", "train.path"}) {
    const Outcome refused =
        RunTrain(job, {std::string(key) + "=s3://me:hunter2@data/a.csv"});
    EXPECT_THAT(refused.err, HasSubstr("takes no user"));
    EXPECT_THAT(refused.err, Not(HasSubstr("hunter2")));
  }
}

TEST_F(S3Command, ExitsCleanlyWithRequestsUnderWayOrStalled) {
  for (int i = 0; i < 20; ++i) {
    minio_->Put("data/" + std::to_string(i) + ".csv",
                "id\n" + std::to_string(i) + "\n");
  }
  Relay relay(minio_->port(), {.delay = std::chrono::milliseconds(20)});
  const Outcome early = RunStoker(
      {"cat", "s3://data/*.csv", "--batch-size", "1", "--batches", "1"},
      {.environment = {"AWS_ENDPOINT_URL=" + relay.url()}});
  EXPECT_EQ(early.status, 0);
  EXPECT_THAT(early.out, HasSubstr("\"id\""));
  EXPECT_EQ(early.err, "");

  relay.Set({.fail_one_in = 1, .faults = {Fault::kStall}});
  Process stalled({kStoker, "cat", "s3://data/1.csv"},
                  {.environment = {"AWS_ENDPOINT_URL=" + relay.url(),
                                   "STOKER_STORAGE_TIMEOUT=3600"}});
  relay.AwaitFaults(1);
  stalled.Signal(SIGTERM);
  EXPECT_EQ(stalled.Wait().status, 128 + SIGTERM);
}

}  // namespace
}  // namespace stoker::test
