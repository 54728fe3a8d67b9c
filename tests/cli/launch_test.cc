#include <csignal>
#include <thread>

#include <absl/strings/str_split.h>

#include "tests/cli/process.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

class LaunchCommandTest : public ::testing::Test {
 protected:
  // Two ranks run `script` in the test's folder, which is also their TMPDIR.
  Process Start(const std::string& script,
                std::vector<std::string> words = {}) const {
    // A shell may have started the tests with SIGINT ignored.
    words.insert(words.begin(), {"env", "--default-signal", kStoker, "launch"});
    words.insert(words.end(), {"-n", "2", "--", "sh", "-c", script});
    return Process(words, {.environment = {"TMPDIR=" + dir_.path()},
                           .folder = dir_.path()});
  }
  static void AwaitBoth(Process& job, const std::string& text) {
    job.AwaitStdout("[0] " + text + "\n");
    job.AwaitStdout("[1] " + text + "\n");
  }
  static std::vector<std::string> Lines(const std::string& text) {
    return absl::StrSplit(text, '\n', absl::SkipEmpty());
  }
  // 'T' if stopped; 'Z' if dead, whether or not it has been reaped.
  static char StateOf(const std::string& pid) {
    const std::string stat = FileContents("/proc/" + pid + "/stat");
    return stat.empty() ? 'Z' : stat.at(stat.rfind(')') + 2);
  }
  static void Await(const std::function<bool()>& done) {
    while (!done()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  static constexpr char kIdle[] = "; echo up; while :; do sleep 0.05; done";
  TempDir dir_;
};

TEST_F(LaunchCommandTest, PassesWordsUnchangedAndPrefixesBothStreams) {
  const Outcome outcome =
      RunStoker({"launch", "-n", "2", "--", "sh", "-c",
                 R"(echo "$0" "$1"; echo $STOKER_RANK >&2)", "[a,b]", "--help"},
                {.environment = {"STOKER_RANK=9"}});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(Lines(outcome.out),
              UnorderedElementsAre("[0] [a,b] --help", "[1] [a,b] --help"));
  EXPECT_THAT(Lines(outcome.err), UnorderedElementsAre("[0] 0", "[1] 1"));
}

TEST_F(LaunchCommandTest, OnlyTheFirstRankReadsStdin) {
  const Outcome outcome =
      Process({"sh", "-c", R"(seq 3 | "$0" launch -n 3 -- wc -l)", kStoker})
          .Wait();
  EXPECT_THAT(Lines(outcome.out),
              UnorderedElementsAre("[0] 3", "[1] 0", "[2] 0"));
}

TEST_F(LaunchCommandTest, AJobOverHostsTakesItsTokenFromTheEnvironment) {
  const std::vector<std::string> words = {"launch",
                                          "-n",
                                          "1",
                                          "--world-size",
                                          "4",
                                          "--first-rank",
                                          "3",
                                          "--no-prefix",
                                          "--rendezvous",
                                          "file:shared",
                                          "--",
                                          "printenv",
                                          "STOKER_RANK",
                                          "STOKER_JOB_TOKEN"};
  EXPECT_EQ(RunStoker(words, {.environment = {"STOKER_JOB_TOKEN=abc"}}).out,
            "3\nabc\n");
  // A random one would differ from the other hosts'.
  EXPECT_EQ(RunStoker(words, {.environment = {"STOKER_JOB_TOKEN="}}).out,
            "3\n\n");
}

TEST_F(LaunchCommandTest, ReportsFailuresAndWrongUsage) {
  Outcome outcome = RunStoker({"launch", "-n", "3", "--", "no-such-program"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.err,
            "stoker: cannot run \"no-such-program\": No such file or "
            "directory\n");
  outcome = Start("[ $STOKER_RANK = 1 ] && exit 4; exec sleep 1000",
                  {"--report-time", "0"})
                .Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.err,
            "stoker: rank 1 exited with status 4; 1 had to be stopped\n");
  EXPECT_EQ(RunStoker({"launch", "-n", "2"}).status, 2);
  EXPECT_EQ(RunStoker({"launch", "-n", "0", "--", "true"}).status, 2);
  EXPECT_EQ(RunStoker({"launch", "--", "true"}).status, 2);
}

TEST_F(LaunchCommandTest, ALowDescriptorLimitIsAClearError) {
  const Outcome outcome =
      Process(
          {"sh", "-c", R"(ulimit -n 32; "$0" launch -n 50 -- true)", kStoker})
          .Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("Too many open files"));
}

TEST_F(LaunchCommandTest, EachRankGetsACtrlCOnce) {
  Process job = Start(
      std::string("trap 'echo int' INT; trap 'echo usr; exit' USR1") + kIdle);
  AwaitBoth(job, "up");
  kill(-job.pid(), SIGINT);  // To the whole group, as a terminal does.
  AwaitBoth(job, "int");
  job.Signal(SIGUSR1);
  EXPECT_THAT(Lines(job.Wait().out),
              UnorderedElementsAre("[0] up", "[0] int", "[0] usr", "[1] up",
                                   "[1] int", "[1] usr"));
}

TEST_F(LaunchCommandTest, AnotherCtrlCKills) {
  Process job =
      Start(std::string("echo $$ > $STOKER_RANK; trap '' INT") + kIdle,
            {"--grace-time", "1000"});
  AwaitBoth(job, "up");
  const std::string rank = Lines(FileContents(dir_.Path("0"))).at(0);
  Await([&] {
    job.Signal(SIGINT);
    return StateOf(rank) == 'Z';
  });
  EXPECT_NE(job.Wait().status, 0);
}

TEST_F(LaunchCommandTest, RanksGetTimeForACheckpointEvenBehindAShell) {
  dir_.Write(
      "train.sh",
      std::string("trap 'echo saving; sleep 1.5; echo saved; exit' TERM") +
          kIdle);
  // The outer shells die of the signal at once.
  Process job = Start("sh train.sh; true");
  AwaitBoth(job, "up");
  job.Signal(SIGTERM);
  AwaitBoth(job, "saving");
  job.Signal(SIGTERM);
  const Outcome outcome = job.Wait();
  EXPECT_THAT(Lines(outcome.out),
              UnorderedElementsAre("[0] up", "[0] saving", "[0] saved",
                                   "[1] up", "[1] saving", "[1] saved"));
  EXPECT_THAT(outcome.err, HasSubstr("stopped by signal 15 (SIGTERM)"));
}

TEST_F(LaunchCommandTest, RanksThatSaveOnASignalGetTheirTimeAndNoBlame) {
  for (const int number : {SIGHUP, SIGINT, SIGUSR1, SIGTERM}) {
    SCOPED_TRACE(number);
    // Rank 1 goes on until rank 0 has been reaped, and would die of a SIGTERM.
    Process job = Start(
        absl::StrCat("echo $$ > pid$STOKER_RANK; trap '[ $STOKER_RANK = 0 ] || "
                     "{ while kill -0 $(cat pid0); do sleep 0.01; done; "
                     "sleep 0.2; echo saved; }; exit ",
                     128 + number, "' ", number, "; exec 2>&-", kIdle),
        {"--report-time", "0"});
    AwaitBoth(job, "up");
    job.Signal(number);
    const Outcome outcome = job.Wait();
    EXPECT_EQ(outcome.status, 128 + number);
    EXPECT_THAT(outcome.out, HasSubstr("[1] saved"));
    EXPECT_EQ(outcome.err,
              absl::StrCat("stoker: the job was stopped by signal ", number,
                           " (SIG", sigabbrev_np(number), ")\n"));
  }
}

TEST_F(LaunchCommandTest, RanksThatAllStopForAnotherHostsSignalGetNoBlame) {
  const Outcome outcome = Start("exit 143").Wait();
  EXPECT_EQ(outcome.status, 143);
  EXPECT_EQ(outcome.err,
            "stoker: the job was stopped by signal 15 (SIGTERM)\n");
  EXPECT_EQ(Start("exit $((143 * STOKER_RANK))").Wait().status, 1);
}

TEST_F(LaunchCommandTest, NoSigtermFollowsAnotherSignalBehindAShell) {
  dir_.Write("train.sh",
             std::string("trap 'sleep 1.5; echo saved; exit' USR1") + kIdle);
  Process job = Start("sh train.sh; true");
  AwaitBoth(job, "up");
  job.Signal(SIGUSR1);
  const Outcome outcome = job.Wait();
  EXPECT_EQ(outcome.status, 128 + SIGUSR1);
  EXPECT_THAT(Lines(outcome.out), UnorderedElementsAre("[0] up", "[0] saved",
                                                       "[1] up", "[1] saved"));
}

TEST_F(LaunchCommandTest, ARankThatFailsToSaveIsStillNamed) {
  Process job =
      Start(std::string("trap '[ $STOKER_RANK = 0 ] && exit 129; exit 3' HUP") +
            kIdle);
  AwaitBoth(job, "up");
  job.Signal(SIGHUP);
  const Outcome outcome = job.Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 exited with status 3"));
}

TEST_F(LaunchCommandTest, RanksThatEndWellOnSigtermGiveStatusZero) {
  Process job = Start(std::string("trap 'exit 0' TERM") + kIdle);
  AwaitBoth(job, "up");
  job.Signal(SIGTERM);
  EXPECT_EQ(job.Wait().status, 0);
}

TEST_F(LaunchCommandTest, ASignalEndsItWhileNobodyReadsItsOutput) {
  Process job = Start("trap '' TERM; echo up; exec yes", {"--grace-time", "0"});
  AwaitBoth(job, "up");
  job.Signal(SIGTERM);
  Await([&] { return StateOf(absl::StrCat(job.pid())) == 'Z'; });
  EXPECT_THAT(job.Wait().err, HasSubstr("killed by signal 9"));
}

TEST_F(LaunchCommandTest, CtrlZStopsTheRanksUntilItContinues) {
  Process job = Start("echo $$ > $STOKER_RANK; echo up; exec sleep 1000");
  AwaitBoth(job, "up");
  const std::string rank = Lines(FileContents(dir_.Path("1"))).at(0);
  job.Signal(SIGTSTP);
  Await([&] {
    return StateOf(rank) == 'T' && StateOf(absl::StrCat(job.pid())) == 'T';
  });
  job.Signal(SIGCONT);
  Await([&] { return StateOf(rank) == 'S'; });
  job.Signal(SIGHUP);
  EXPECT_THAT(job.Wait().err, HasSubstr("killed by signal 1 (SIGHUP)"));
}

TEST_F(LaunchCommandTest, NothingOutlivesALauncherThatIsKilled) {
  Process job = Start(R"(
      trap '' TERM HUP; touch ${STOKER_RENDEZVOUS#file:}/$STOKER_RANK
      echo ${STOKER_RENDEZVOUS#file:} > folder
      setsid sleep 1000 & printf '%s\n' $! $$ $PPID >> pids; echo up; wait)");
  AwaitBoth(job, "up");
  const std::string folder = Lines(FileContents(dir_.Path("folder"))).at(0);
  const std::vector<std::string> pids = Lines(FileContents(dir_.Path("pids")));
  ASSERT_EQ(pids.size(), 6);
  ASSERT_TRUE(std::filesystem::exists(folder));
  kill(-job.pid(), SIGKILL);
  for (const std::string& pid : pids) {
    Await([&] { return StateOf(pid) == 'Z'; });
  }
  EXPECT_FALSE(std::filesystem::exists(folder));
}

}  // namespace
}  // namespace stoker::test
