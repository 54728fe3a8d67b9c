// Commands that end before their data does.

#include <csignal>
#include <string>
#include <vector>

#include "stoker/checkpoint.h"
#include "tests/cli/train_support.h"

namespace stoker::test {
namespace {

class StoppedTraining : public ::testing::Test {
 protected:
  // An endless run with checkpoints, behind the words of `prefix`.
  std::vector<std::string> Command(std::vector<std::string> prefix = {}) const {
    for (const std::string& word : TrainCommand(
             files_.file(), {kEndless, "checkpoint_every=0", "--resume",
                             "checkpoint_dir=" + files_.checkpoints()})) {
      prefix.push_back(word);
    }
    return prefix;
  }
  int64_t SavedStep() const {
    return Ok(ReadCheckpoint(Ok(ListCheckpoints(files_.checkpoints())).back()))
        .step;
  }

  const MadeUpJob files_;
};

TEST_F(StoppedTraining, EachSignalKeepsTheWorkAndShowsInTheStatus) {
  for (const int signal : {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    Process train(Command());
    train.AwaitStderr("samples/s");
    train.Signal(signal);
    const TrainReport report = TrainReport::Of(train.Wait(), 128 + signal);
    EXPECT_TRUE(report.stopped);
    EXPECT_EQ(SavedStep(), report.steps);
  }
}

TEST_F(StoppedTraining, AnIgnoredSignalStaysIgnored) {
  Process train(Command({"sh", "-c", R"(trap '' HUP; exec "$@")", "sh"}));
  train.AwaitStderr("samples/s");
  train.Signal(SIGHUP);
  train.Signal(SIGTERM);  // Of two pending signals, the lower would come first.
  EXPECT_EQ(train.Wait().status, 128 + SIGTERM);
}

TEST_F(StoppedTraining, OutputThatFailsChangesNeitherCheckpointNorStatus) {
  for (const char* script : {R"(exec "$@")", R"(exec "$@" >/dev/full)"}) {
    std::filesystem::remove_all(files_.checkpoints());
    Process train(Command({"sh", "-c", script, "sh"}),
                  {.stdout_reader_gone = true});
    train.AwaitStderr("samples/s");
    train.Signal(SIGHUP);
    EXPECT_EQ(train.Wait().status, 128 + SIGHUP);
    EXPECT_GT(SavedStep(), 0);
  }
}

TEST_F(StoppedTraining, TheLauncherPassesTheStatusOn) {
  for (const int signal : {SIGHUP, SIGUSR1, SIGXCPU}) {
    Process job(Command({kStoker, "launch", "-n", "2", "--"}));
    job.AwaitStderr("samples/s");
    job.Signal(signal);
    const TrainReport report = TrainReport::Of(job.Wait(), 128 + signal);
    EXPECT_EQ(SavedStep(), report.steps);
  }
}

TEST_F(StoppedTraining, ItSaysWhenNothingKeepsTheWeights) {
  Process train(TrainCommand(files_.file(), {kEndless}));
  train.AwaitStderr("no checkpoint_dir");
  train.Signal(SIGTERM);
  const Outcome outcome = train.Wait();
  EXPECT_EQ(outcome.status, 128 + SIGTERM);
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("the weights are lost"));
}

TEST(StoppedCat, CountsTheBadRecordsAmongThoseThatItHasPassed) {
  const TempDir dir;
  dir.Write("a.csv", "n\n1\nx\n2\n3\nx\nx\n4\n5\nx\n");
  const auto cat = [&](std::vector<std::string> more) {
    more.insert(more.begin(),
                {"cat", "a.csv", "--option=columns=n:int64", "--batch-size=2",
                 "--option=on_error=skip", "--option=index=false"});
    return RunStoker(more, {.folder = dir.path()}).err;
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(cat({"--batches=1", "--save-state=s"}),
              HasSubstr("skipped 1 bad record\n"));
  EXPECT_THAT(cat({"--batches=1", "--load-state=s"}),
              HasSubstr("skipped 2 bad records\n"));
  EXPECT_THAT(cat({"--load-state=s"}), HasSubstr("skipped 3 bad records\n"));
  EXPECT_THAT(cat({"--epochs=3", "--batches=4"}),
              HasSubstr("skipped 5 bad records\n"));
}

}  // namespace
}  // namespace stoker::test
