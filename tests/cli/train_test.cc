// `stoker train` as one process.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <set>

#include "stoker/checkpoint.h"
#include "tests/cli/train_support.h"
#include "tests/workspace/timeline/timeline_support.h"
#include "workspace/base/files.h"

namespace stoker::test {
namespace {

using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kExamples[] = STOKER_SOURCE_DIR "/examples/fashion_mnist/";

TEST(Train, PutsTheResultOnStdoutAndProgressOnStderr) {
  const MadeUpJob files;
  const Outcome outcome = RunTrain(files.file());
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex("\\{[^\n]*\\}\n"));
  const TrainReport report = TrainReport::Of(outcome);
  EXPECT_EQ(report.steps, 21);
  EXPECT_EQ(report.samples, 300);
  EXPECT_NEAR(report.samples_per_s * report.training_s, 300, 3);
  EXPECT_EQ(report.eval_samples, 50);
  EXPECT_GT(report.eval_accuracy, 0.9);
  EXPECT_GT(report.eval_loss, 0);
  EXPECT_FALSE(report.stopped);
  EXPECT_THAT(outcome.err,
              ContainsRegex("epoch 2/3  step 14/21  mean loss [0-9.]+  [0-9]+ "
                            "samples/s  data wait [0-9]+%\n"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("\r")));

  // From another folder, and for a reader.
  const Outcome plain =
      RunStoker({"train", "job.toml"}, {.folder = files.path()});
  EXPECT_EQ(plain.status, 0) << plain;
  EXPECT_THAT(plain.out, HasSubstr(report.weights_digest));
  EXPECT_THAT(plain.out, HasSubstr("over 50 samples"));
  EXPECT_THAT(plain.out, HasSubstr("trained     \"fc1.weight\", "));
  EXPECT_THAT(outcome.out, HasSubstr(R"("trained": ["fc1.weight", )"));
}

TEST(Train, DrawsABarOnATerminal) {
  const internal::FileDescriptor terminal(posix_openpt(O_RDWR | O_NOCTTY));
  char name[64];
  if (!terminal.is_open() || unlockpt(terminal.get()) != 0 ||
      ptsname_r(terminal.get(), name, sizeof name) != 0) {
    GTEST_SKIP() << "there are no pseudo-terminals";
  }
  const MadeUpJob files;
  Process train({"sh", "-c", R"(exec "$0" train "$1" 2>"$2")", kStoker,
                 files.file(), name},
                {.environment = {"TERM=xterm"}});
  std::string screen;
  for (char byte = 0; read(terminal.get(), &byte, 1) == 1;) screen += byte;
  EXPECT_EQ(train.Wait().status, 0);
  EXPECT_THAT(screen, ContainsRegex("epoch 2/3 \\[#+\\.+\\] +[0-9]+%  loss"));
  EXPECT_THAT(screen, ::testing::EndsWith("\r\x1b[K"));
}

TEST(Train, TellsWrongUsageFromFailure) {
  const MadeUpJob files;
  struct Case {
    std::vector<std::string> words;
    int status;
    std::string message;
  };
  for (const Case& bad : std::vector<Case>{
           {{"train"}, 2, "JOB is required"},
           {{"trian", "job.toml"}, 2, "did you mean \"train\""},
           {{"train", "job.toml", "other.toml"}, 2, "other.toml"},
           {{"train", "job.toml", "-n", "0"}, 2, " --ranks must be at least 1"},
           {{"train", "job.toml", "--epochs", "2"}, 2, "--set epochs=3"},
           {{"launch", "-n", "2", "stoker", "--json"}, 2, "Put -- before"},
           {{"cost", "job.toml", "--set", "epochs"}, 2, "KEY=VALUE"},
           {{"train", "job.toml", "--ranks", "two"}, 2, "whole number"},
           {{"train", "job.toml", "--device", "tpu"}, 2, "\"cuda\""},
           {{"train", "job.toml", "--set", "epochs"}, 2, "KEY=VALUE"},
           {{"train", "job.toml", "--set", "epocs=1"}, 1, "mean \"epochs\""},
           {{"train", "job.toml", "--resume"}, 1, "checkpoint_dir"},
           {{"train", "--", "-none.toml"}, 1, "\"-none.toml\""},
       }) {
    const Outcome outcome = RunStoker(bad.words, {.folder = files.path()});
    EXPECT_EQ(outcome.status, bad.status) << outcome;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(bad.message));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome;
  }
}

TEST(Train, ALossThatRunsAwayIsAFailure) {
  const MadeUpJob files;
  const Outcome outcome =
      RunTrain(files.file(), {"optimizer.learning_rate=1e30"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("the loss is not finite"));
}

TEST(Train, AWarningDoesNotLookLikeAnError) {
  const MadeUpJob files;
  const Outcome outcome =
      RunTrain(files.file(), {"trainable=fc1.bias", "max_steps=1"});
  EXPECT_THAT(outcome.err,
              testing::ContainsRegex("stoker: warning: [^\n]*changes nothing"))
      << outcome;
}

TEST(Train, ASignalStopsItWithACheckpointToResumeFrom) {
  for (const auto& [signal, ranks] :
       {std::pair(SIGINT, "--ranks=1"), {SIGTERM, "--ranks=3"}}) {
    const MadeUpJob files;
    const std::string dir = "checkpoint_dir=" + files.checkpoints();
    Process train(TrainCommand(files.file(),
                               {kEndless, ranks, dir, "checkpoint_every=0"}));
    train.AwaitStderr("epoch 2/");
    train.Signal(signal);
    const TrainReport stopped = TrainReport::Of(train.Wait(), 128 + signal);
    EXPECT_TRUE(stopped.stopped);
    EXPECT_EQ(stopped.eval_accuracy, std::nullopt);
    EXPECT_EQ(
        Ok(ReadCheckpoint(Ok(ListCheckpoints(files.checkpoints())).at(0))).step,
        stopped.steps);

    const std::string end = absl::StrCat("max_steps=", stopped.steps + 5);
    const Outcome resumed =
        RunTrain(files.file(), {kEndless, ranks, end, dir, "--resume"});
    EXPECT_THAT(resumed.err, HasSubstr("5 steps to go"));
    EXPECT_EQ(TrainReport::Of(resumed).weights_digest,
              TrainReport::Of(RunTrain(files.file(), {kEndless, ranks, end}))
                  .weights_digest);
  }
}

TEST(Train, AWaitForAFileIsReportedAndCtrlCEndsIt) {
  const TempDir dir;
  const std::string pipe = dir.Path("job.toml");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  Process train(TrainCommand(pipe, {}));
  const std::ofstream silent_writer(pipe);  // Opens once the command has.
  train.AwaitStderr("job.toml\" and its data");
  train.Signal(SIGINT);
  const Outcome outcome = train.Wait();
  EXPECT_EQ(outcome.status, 128 + SIGINT);
  EXPECT_THAT(outcome.err, HasSubstr("stopped before training began"));
}

TEST(Train, OneTimelineCoversDataNetsAndCollectives) {
  const MadeUpJob files;
  const std::string path = files.Path("trace.json");
  TrainReport::Of(Process(TrainCommand(files.file(), {"--ranks=2"}),
                          {.environment = {"STOKER_TIMELINE=" + path}})
                      .Wait());
  const std::vector<std::string> lines = Trace(path).Show({"row", "name"});
  const std::set<std::string> events(lines.begin(), lines.end());
  for (const char* pattern :
       {"^train.* FETCH$", "^rank 1 WAIT_FOR_BATCH$", "QUEUE_FILL train",
        "^rank 1 step$", "^rank 1 .*Gemm", "^rank 1 evaluation$",
        "^allreduce\\..* NEGOTIATE_ALLREDUCE$", "^allreduce\\..* ALLREDUCE$"}) {
    EXPECT_THAT(events, Contains(ContainsRegex(pattern)));
  }
}

class FashionMnist : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) {
      GTEST_SKIP() << "the package dataset-fashion-mnist is not installed";
    }
#ifndef NDEBUG
    GTEST_SKIP() << "this takes too long outside a release build";
#endif
  }

  static TrainReport Train(const std::string& example,
                           const std::vector<std::string>& more) {
    return TrainReport::Of(RunTrain(kExamples + example, more));
  }
};

TEST_F(FashionMnist, TheMlpLearnsTheSameOnAnyNumberOfFetchers) {
  const TrainReport report = Train("mlp.toml", {"threads=1"});
  EXPECT_EQ(report.steps, 3 * 469);
  EXPECT_EQ(report.samples, 3 * 60000);
  EXPECT_EQ(report.eval_samples, 10000);
  EXPECT_GE(report.eval_accuracy, 0.86);
  for (const char* threads : {"threads=2", "threads=4"}) {
    EXPECT_EQ(Train("mlp.toml", {threads}).weights_digest,
              report.weights_digest);
  }
}

TEST_F(FashionMnist, TheCnnLearns) {
  const TrainReport report = Train("cnn.toml", {});
  EXPECT_EQ(report.steps, 3 * 469);
  EXPECT_EQ(report.eval_samples, 10000);
  EXPECT_GE(report.eval_accuracy, 0.88);
}

TEST_F(FashionMnist, RanksAgreeOnTheMlp) {
  const TempDir dir;
  const auto weights = [&](const std::string& ranks) {
    Train("mlp.toml", {"max_steps=20", "--ranks=" + ranks,
                       "checkpoint_dir=" + dir.Path(ranks)});
    return Ok(ReadCheckpoint(Ok(ListCheckpoints(dir.Path(ranks))).at(0)))
        .weights;
  };
  const auto one = weights("1");
  EXPECT_LT(LargestDifference(one, weights("2")), 1e-5);
  EXPECT_LT(LargestDifference(one, weights("3")), 1e-5);
}

}  // namespace
}  // namespace stoker::test
