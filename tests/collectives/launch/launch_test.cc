// The launcher as a library. Signals are tested through the command.

#include "stoker/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include <absl/strings/str_split.h>

#include "tests/test_support.h"
#include "workspace/base/files.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

class LaunchTest : public ::testing::Test {
 protected:
  // Runs `script` in the test's folder. Ranks order their steps by files, with
  // `await CONDITION...`.
  absl::StatusOr<LaunchResult> RunScript(int num_ranks,
                                         const std::string& script) {
    options_.num_ranks = num_ranks;
    options_.command = {
        "sh", "-c",
        R"(cd "$0"; R=$STOKER_RANK; await() { until "$@"; do sleep 0.01; done; }
           gone() { test -s $1 && ! kill -0 $(cat $1) 2>/dev/null; }
           )" +
            script,
        dir_.path()};
    return Launch(options_);
  }
  internal::FileDescriptor Create(const std::string& name) const {
    return internal::FileDescriptor(
        open(dir_.Path(name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  }
  std::vector<std::string> Lines(const std::string& name) const {
    return absl::StrSplit(FileContents(dir_.Path(name)), '\n',
                          absl::SkipEmpty());
  }

  TempDir dir_;
  const internal::FileDescriptor out_ = Create("out");
  const internal::FileDescriptor err_ = Create("err");
  LaunchOptions options_ = {.stdout_descriptor = out_.get(),
                            .stderr_descriptor = err_.get(),
                            .report_time = absl::Minutes(4)};
};

TEST_F(LaunchTest, GivesEachRankItsPlaceInTheJob) {
  options_.world_size = 5;
  options_.first_rank = 3;
  options_.rendezvous = "tcp:127.0.0.1:29500";
  options_.job_token = "secret";
  const LaunchResult result = Ok(RunScript(2, R"(
      echo $R $STOKER_WORLD_SIZE $STOKER_LOCAL_RANK $STOKER_LOCAL_SIZE
      echo $STOKER_RENDEZVOUS $STOKER_JOB_TOKEN >&2)"));
  EXPECT_OK(result.status);
  EXPECT_EQ(result.exits.size(), 2);
  EXPECT_THAT(Lines("out"), UnorderedElementsAre("[3] 3 5 0 2", "[4] 4 5 1 2"));
  EXPECT_THAT(Lines("err"),
              UnorderedElementsAre("[3] tcp:127.0.0.1:29500 secret",
                                   "[4] tcp:127.0.0.1:29500 secret"));
}

TEST_F(LaunchTest, EachJobHasAPrivateFolderAndATokenOfItsOwn) {
  for (int job = 0; job < 2; ++job) {
    ASSERT_OK(Ok(RunScript(2, R"(
        F=${STOKER_RENDEZVOUS#file:}; mkdir $F/$R; touch $F/$R/x $F/$R.file
        stat -c %a $F >> modes; echo $F >> folders
        echo $STOKER_JOB_TOKEN >> tokens)"))
                  .status);
  }
  EXPECT_THAT(Lines("modes"), ElementsAre("700", "700", "700", "700"));
  for (const char* name : {"folders", "tokens"}) {
    const std::vector<std::string> lines = Lines(name);
    EXPECT_THAT(lines, ElementsAre(lines[1], lines[0], lines[3], lines[2]));
    EXPECT_NE(lines[0], lines[2]);
  }
  EXPECT_EQ(Lines("tokens")[0].size(), 32);
  EXPECT_FALSE(std::filesystem::exists(Lines("folders")[0]));
}

TEST_F(LaunchTest, LinesStayWholeAndInOrder) {
  ASSERT_OK(Ok(RunScript(3, "seq 20000; printf last")).status);
  std::map<char, int> counts;
  for (const std::string& line : Lines("out")) {
    const int number = ++counts[line.at(1)];
    ASSERT_EQ(line.substr(4), number > 20000 ? "last" : absl::StrCat(number));
  }
  EXPECT_EQ(counts,
            (std::map<char, int>{{'0', 20001}, {'1', 20001}, {'2', 20001}}));
  EXPECT_TRUE(FileContents(dir_.Path("out")).ends_with("last\n"));
}

TEST_F(LaunchTest, VeryLongLinesLoseNothingAndNeverMix) {
  ASSERT_OK(
      Ok(RunScript(2, R"(head -c 9000000 /dev/zero | tr '\0' $R)")).status);
  std::map<char, size_t> sizes;
  for (const std::string& line : Lines("out")) {
    ASSERT_EQ(line.find_first_not_of(line.at(1), 4), std::string::npos);
    sizes[line.at(1)] += line.size() - 4;
  }
  EXPECT_EQ(sizes, (std::map<char, size_t>{{'0', 9000000}, {'1', 9000000}}));
}

TEST_F(LaunchTest, AnUnfinishedLineIsShownAndYieldsToOthers) {
  ASSERT_OK(Ok(RunScript(2, R"(
      if [ $R = 0 ]; then printf loading; await grep -q other out; echo done
      else await grep -q loading out; echo other; fi)"))
                .status);
  EXPECT_EQ(FileContents(dir_.Path("out")),
            "[0] loading\n[1] other\n[0] done\n");
}

TEST_F(LaunchTest, WithoutAPrefixNoByteIsAdded) {
  options_.prefix_output = false;
  ASSERT_OK(Ok(RunScript(1, R"(printf 'a\n\n\0b')")).status);
  EXPECT_EQ(FileContents(dir_.Path("out")), std::string("a\n\n\0b", 5));
}

TEST_F(LaunchTest, RanksFindAClosedStdoutClosedAndTheHostSurvives) {
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
  close(ends[0]);
  const internal::FileDescriptor broken(ends[1]);
  options_.stdout_descriptor = broken.get();
  EXPECT_OK(Ok(RunScript(1, "yes; echo $? >&2")).status);
  EXPECT_THAT(Lines("err"), ElementsAre("[0] 141"));
}

TEST_F(LaunchTest, AFullDiskLosesOutputButNotTheJob) {
  const internal::FileDescriptor full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  options_.stdout_descriptor = full.get();
  const LaunchResult result = Ok(RunScript(1, "seq 100000"));
  EXPECT_TRUE(result.exits.at(0).ok());
  EXPECT_TRUE(FailsWith(result.status, {"stdout", "No space left"}));
}

TEST_F(LaunchTest, NamesTheFirstFailureAndLetsTheOthersReport) {
  const LaunchResult result = Ok(RunScript(3, R"(
      if [ $R = 2 ]; then echo $$ > pid; exit 3; fi
      await gone pid; echo lost a peer >&2; [ $R = 0 ] || kill -PIPE $$)"));
  EXPECT_EQ(result.status.message(),
            "rank 2 exited with status 3; then 1 more failed");
  EXPECT_THAT(Lines("err"),
              UnorderedElementsAre("[0] lost a peer", "[1] lost a peer"));
}

TEST_F(LaunchTest, BlamesAKilledRankEvenIfASurvivorIsSeenToFailFirst) {
  // With the keeper held until both have ended, it finds rank 0 first.
  const LaunchResult result = Ok(RunScript(3, R"sh(
      dead() { test -s $1 && grep -q '^State:.Z' /proc/$(cat $1)/status; }
      case $R in
        2) kill -STOP $PPID; await grep -q '^State:.T' /proc/$PPID/status
           touch held; await dead pid0; kill -CONT $PPID;;
        1) await test -e held; echo $$ > pid1; kill -KILL $$;;
        0) await dead pid1; echo $$ > pid0; exit 1;;
      esac)sh"));
  EXPECT_EQ(result.exits.at(0).rank, 0);
  EXPECT_EQ(result.status.message(),
            "rank 1 was killed by signal 9 (SIGKILL); then 1 more failed");
}

TEST_F(LaunchTest, BlamesTheRankThatEndedTheGroupEvenIfItExitsLast) {
  const LaunchResult result = Ok(RunScript(3, "P='" STOKER_RANK_PROGRAM R"('
      if [ $R != 1 ]; then echo $$ > pid$R; exec "$P" loop; fi
      "$P" sum; await gone pid0; await gone pid2; exit 3)"));
  EXPECT_EQ(result.exits.at(2).rank, 1);
  EXPECT_EQ(result.status.message(),
            "rank 1 exited with status 3; then 2 more failed");
}

TEST_F(LaunchTest, EndsTheOthersEvenIfTheyAreFrozenOrDeaf) {
  options_.report_time = absl::ZeroDuration();
  options_.grace_time = absl::Seconds(1);
  const LaunchResult result = Ok(RunScript(3, R"(
      case $R in
        0) await test -e deaf; await test -e frozen; exit 7;;
        1) trap '' TERM; touch deaf; exec sleep 1000;;
        2) touch frozen; kill -STOP $$; exec sleep 1000;;
      esac)"));
  EXPECT_EQ(result.status.message(),
            "rank 0 exited with status 7; 2 had to be stopped");
  std::map<int, int> signals;
  for (const RankExit& exit : result.exits) signals[exit.rank] = exit.signal;
  EXPECT_EQ(signals, (std::map<int, int>{{0, 0}, {1, SIGKILL}, {2, SIGTERM}}));
}

TEST_F(LaunchTest, LeavesNoDescendantBehind) {
  options_.grace_time = absl::Milliseconds(100);
  EXPECT_OK(Ok(RunScript(1, R"(
      sleep 1000 & echo $! >> pids
      setsid sh -c 'trap "" TERM; setsid sleep 1000 & echo $! $$ > deep; wait' &
      await test -s deep; tr ' ' '\n' < deep >> pids)"))
                .status);
  ASSERT_EQ(Lines("pids").size(), 3);
  for (const std::string& pid : Lines("pids")) {
    EXPECT_FALSE(std::filesystem::exists("/proc/" + pid)) << pid;
  }
}

TEST_F(LaunchTest, SaysSoIfItsKeeperIsKilled) {
  EXPECT_TRUE(FailsWith(RunScript(1, "kill -KILL $PPID; exec sleep 1000"),
                        {"lost track"}));
}

TEST_F(LaunchTest, LeavesTheHostsSignalsAsTheyWere) {
  const auto blocked = [] {
    sigset_t set;
    pthread_sigmask(SIG_BLOCK, nullptr, &set);
    return sigismember(&set, SIGINT) + sigismember(&set, SIGPIPE);
  };
  const int before = blocked();
  options_.forward_signals = true;
  // A host that ignores SIGCHLD cannot wait for children itself.
  const auto previous = std::signal(SIGCHLD, SIG_IGN);
  const absl::StatusOr<LaunchResult> result =
      RunScript(1, "exec grep -c 'SigBlk:.0*$' /proc/self/status no-file");
  EXPECT_EQ(std::signal(SIGCHLD, previous), SIG_IGN);
  EXPECT_EQ(Ok(result).exits.at(0).exit_status, 2);
  EXPECT_THAT(Lines("out"), ElementsAre("[0] /proc/self/status:1"));
  EXPECT_EQ(blocked(), before);
}

TEST_F(LaunchTest, ACommandThatCannotRunIsOneError) {
  options_.num_ranks = 4;
  options_.command = {"no-such-program"};
  EXPECT_EQ(Launch(options_).status().message(),
            "cannot run \"no-such-program\": No such file or directory");
  options_.command = {dir_.Write("plain", "")};
  EXPECT_TRUE(FailsWith(Launch(options_), {"plain", "Permission denied"}));
  EXPECT_EQ(FileContents(dir_.Path("err")), "");
}

TEST_F(LaunchTest, RefusesBadOptions) {
  const std::vector<std::string> command = {"true"};
  const std::vector<std::pair<LaunchOptions, std::string>> cases = {
      {{}, "no command"},
      {{.command = {std::string(1, '\0')}}, "zero byte"},
      {{.command = command, .num_ranks = 0}, "0 ranks"},
      {{.command = command, .first_rank = 1}, "world size of 1"},
      {{.command = command, .first_rank = -1}, "ranks -1"},
      {{.command = command, .world_size = 2}, "needs a rendezvous"},
      {{.command = command, .rendezvous = "file:"}, "not file:FOLDER"},
      {{.command = command, .rendezvous = "tcp:29500"}, "not file:FOLDER"},
      {{.command = command, .rendezvous = "tcp:localhost:65536"},
       "not file:FOLDER"},
      {{.command = command, .stdout_descriptor = -1}, "not open"},
      {{.command = command, .grace_time = absl::Seconds(-1)}, "negative"}};
  for (const auto& [options, cause] : cases) {
    EXPECT_TRUE(FailsWith(Launch(options), {cause}));
  }
}

}  // namespace
}  // namespace stoker::test
