// Whole jobs of processes: ranks that die, freeze, dawdle or never come, two
// hosts, and other launchers.

#include <sys/stat.h>

#include <csignal>
#include <deque>

#include <absl/time/clock.h>

#include "tests/cli/process.h"
#include "tests/collectives/launch/two_hosts.h"
#include "tests/collectives/loopback.h"
#include "tests/collectives/ranks.h"
#include "workspace/base/threads.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

constexpr char kRankProgram[] = STOKER_RANK_PROGRAM;

std::vector<std::string> RankCommand(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), kRankProgram);
  return arguments;
}

void ExpectFailure(Process& rank, const std::string& words) {
  const Outcome outcome = rank.Wait();
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outcome.err, ::testing::ContainsRegex("failed: (.|\n)*" + words));
}

void ExpectSuccess(Process& rank, const std::string& words) {
  const Outcome outcome = rank.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr(words));
}

// Three ranks that meet in a folder or at a port, and one that meets trouble.
class JobTest : public ::testing::TestWithParam<std::tuple<bool, int>> {
 protected:
  static int victim() { return std::get<1>(GetParam()); }
  static std::string Victim() { return absl::StrCat("rank ", victim()); }

  void Start(int rank, const std::vector<std::string>& arguments) {
    const std::string rendezvous =
        std::get<0>(GetParam()) ? "file:" + folder_.path() : port_.rendezvous();
    ranks_[rank] = std::make_unique<Process>(
        RankCommand(arguments),
        ProcessOptions{RankEnvironment(rank, 3, rendezvous)});
  }
  void StartAll(const std::vector<std::string>& arguments, const char* until) {
    for (int rank = 0; rank < 3; ++rank) Start(rank, arguments);
    for (int rank = 0; rank < 3; ++rank) ranks_[rank]->AwaitStdout(until);
  }
  std::vector<Process*> Others() const {
    return {ranks_[(victim() + 1) % 3].get(), ranks_[(victim() + 2) % 3].get()};
  }

  const TempDir folder_;
  const LoopbackSocket port_ = LoopbackSocket::Reserve();
  std::unique_ptr<Process> ranks_[3];
};

std::string JobName(const ::testing::TestParamInfo<JobTest::ParamType>& info) {
  return absl::StrCat(std::get<0>(info.param) ? "Folder" : "Tcp", "Rank",
                      std::get<1>(info.param));
}

INSTANTIATE_TEST_SUITE_P(, JobTest,
                         ::testing::Combine(::testing::Bool(),
                                            ::testing::Values(0, 2)),
                         JobName);

// Large tensors, so that it mostly dies in the middle of a transfer.
TEST_P(JobTest, AKilledRankIsNamedByAllSurvivorsWithinFiveSeconds) {
  StartAll({"loop", "values=3000000"}, "sum 6");
  const absl::Time start = absl::Now();
  ranks_[victim()]->Signal(SIGKILL);
  for (Process* survivor : Others()) survivor->AwaitStderr("lost " + Victim());
  EXPECT_LT(absl::Now() - start, absl::Seconds(5));
  for (Process* survivor : Others())
    ExpectFailure(*survivor, "lost " + Victim());
}

TEST_P(JobTest, AForkedChildDoesNotHideItsRanksDeath) {
  StartAll({"fork"}, "sum 6");
  ranks_[victim()]->Signal(SIGKILL);
  for (Process* survivor : Others()) {
    EXPECT_THAT(survivor->AwaitStderr("lost " + Victim()),
                ::testing::Not(HasSubstr("heartbeat")));
  }
}

TEST_P(JobTest, SurvivorsThatAreBusyElsewhereNameAKilledRankToo) {
  for (int rank = 0; rank < 3; ++rank) {
    Start(rank, {rank == 1 ? "overlap" : "hold"});
  }
  for (const auto& rank : ranks_) rank->AwaitStdout("connected");
  ranks_[victim()]->Signal(SIGKILL);
  for (Process* survivor : Others()) {
    survivor->AwaitStderr("lost " + Victim());
    survivor->Signal(SIGUSR1);
    ExpectFailure(*survivor, "lost " + Victim());
  }
}

TEST_P(JobTest, AFrozenRankIsNamedAndEndsTheJobAtTheTimeout) {
  StartAll({"loop", "values=3000000", "warning=0.5", "silence=1.5"}, "sum 6");
  ranks_[victim()]->Signal(SIGSTOP);
  for (Process* survivor : Others()) {
    survivor->AwaitStderr("no heartbeat from " + Victim());
    ExpectFailure(*survivor, "lost " + Victim() + ".*frozen");
  }
  ranks_[victim()]->Signal(SIGCONT);
  ExpectFailure(*ranks_[victim()], "lost rank");
}

TEST_P(JobTest, ARankThatNeverArrivesIsNamed) {
  int impatient = (victim() + 1) % 3;
  int patient = (victim() + 2) % 3;
  // On a busy disk, rank 0 could spend all its patience on syncing its note.
  if (impatient == 0 && std::get<0>(GetParam())) std::swap(impatient, patient);
  const std::string words = "for " + Victim() + " to arrive";
  Start(patient, {"sum", "warning=0.05"});
  ranks_[patient]->AwaitStderr("to arrive");
  // Long enough for the two to meet on a loaded machine.
  Start(impatient, {"sum", "warning=0.05", "start=5"});
  ExpectFailure(*ranks_[impatient], words);
  ranks_[patient]->AwaitStderr(words);
  // Without rank 0, the others cannot hear of each other's timeouts.
  if (victim() != 0) ExpectFailure(*ranks_[patient], words);
}

class FolderJobTest : public JobTest {};
INSTANTIATE_TEST_SUITE_P(, FolderJobTest,
                         ::testing::Values(std::tuple(true, 0),
                                           std::tuple(true, 2)),
                         JobName);

TEST_P(FolderJobTest, ASlowRankIsNotTakenForDead) {
  for (int rank = 0; rank < 3; ++rank) {
    Start(rank,
          {rank == victim() ? "hold" : "sum", "warning=2", "silence=1.5"});
  }
  for (Process* other : Others()) {
    EXPECT_THAT(other->AwaitStderr("waits for " + Victim()),
                HasSubstr("allreduce \"gradient\""));
  }
  ranks_[victim()]->Signal(SIGUSR1);
  for (const auto& rank : ranks_) ExpectSuccess(*rank, "sum 6");
}

TEST_P(FolderJobTest, ARankThatThawsInTimeGoesOn) {
  StartAll({"hold", "warning=0.2"}, "connected");
  ranks_[victim()]->Signal(SIGSTOP);
  for (const auto& rank : ranks_) rank->Signal(SIGUSR1);
  for (Process* other : Others()) {
    other->AwaitStderr("no heartbeat from " + Victim());
  }
  ranks_[victim()]->Signal(SIGCONT);
  for (const auto& rank : ranks_) ExpectSuccess(*rank, "sum 6");
}

TEST(JobRemainsTest, AKilledRunsNoteDoesNoHarm) {
  const TempDir folder;
  const auto environment = [&](int rank) {
    return ProcessOptions{RankEnvironment(rank, 2, "file:" + folder.path())};
  };
  Process killed(RankCommand({"sum", "warning=0.05"}), environment(0));
  killed.AwaitStderr("to arrive");
  std::istringstream note(FileContents(folder.Path("stoker-rendezvous")));
  std::string host;
  int port = 0;
  ASSERT_TRUE(note >> host >> port);
  killed.Signal(SIGKILL);
  killed.Wait();
  const LoopbackSocket kept_free;
  ASSERT_TRUE(kept_free.Bind(port));

  Process second(RankCommand({"sum", "warning=0.05"}), environment(1));
  second.AwaitStderr("refused");
  Process first(RankCommand({"sum"}), environment(0));
  ExpectSuccess(first, "sum 3");
  ExpectSuccess(second, "sum 3");
}

class TwoHostsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    auto hosts = TwoHosts::Create();
    if (!hosts.ok()) GTEST_SKIP() << hosts.status().message();
    hosts_ = *std::move(hosts);
  }

  // Ranks 0 and 1 are on host 0, and rank 2 is on host 1.
  void StartJob(const std::vector<std::string>& arguments,
                const std::string& rendezvous, const std::string& address = "",
                const std::string& rendezvous_on_host_0 = "") {
    ranks_.clear();
    for (int rank = 0; rank < 3; ++rank) {
      ProcessOptions options = {RankEnvironment(
          rank, 3,
          rank < 2 && !rendezvous_on_host_0.empty() ? rendezvous_on_host_0
                                                    : rendezvous)};
      options.environment.push_back("STOKER_ADDRESS=" + address);
      ranks_.emplace_back(hosts_->On(rank / 2, RankCommand(arguments)),
                          options);
    }
  }

  std::unique_ptr<TwoHosts> hosts_;
  std::deque<Process> ranks_;
};

TEST_F(TwoHostsTest, MeetInAFolderAndFindTheirLocalRanks) {
  const TempDir folder;
  StartJob({"sum", "values=1000000"}, "file:" + folder.path(),
           TwoHosts::kInterface);
  ExpectSuccess(ranks_[0], "rank 0 of 3, local 0 of 2, sum 6");
  ExpectSuccess(ranks_[1], "rank 1 of 3, local 1 of 2, sum 6");
  ExpectSuccess(ranks_[2], "rank 2 of 3, local 0 of 1, sum 6");
}

// Debian gives a host's own name the address 127.0.1.1.
TEST_F(TwoHostsTest, MeetAtANameThatIsLoopbackOnItsOwnHost) {
  for (const char* address : {"0.0.0.0", TwoHosts::kInterface}) {
    SCOPED_TRACE(address);
    StartJob({"sum", "start=30"}, "tcp:" + TwoHosts::Address(0) + ":29400",
             address, "tcp:127.0.1.1:29400");
    for (Process& rank : ranks_) ExpectSuccess(rank, "sum 6");
  }
}

// A rank of two under torchrun's variables, with no token.
ProcessOptions WithoutToken(int rank, const TempDir& home) {
  return {{absl::StrCat("RANK=", rank), "WORLD_SIZE=2",
           "MASTER_ADDR=" + TwoHosts::Address(0), "MASTER_PORT=29400",
           "STOKER_JOB_TOKEN=", "HOME=" + home.path()}};
}

TEST_F(TwoHostsTest, WithoutATokenOnlyRanksWithTheUsersFileMeet) {
  const TempDir home;
  const TempDir other_home;
  const auto command = RankCommand({"sum", "warning=0.05"});
  Process first(hosts_->On(0, command), WithoutToken(0, home));
  Process foreign(hosts_->On(1, command), WithoutToken(1, other_home));
  foreign.AwaitStderr("the same STOKER_JOB_TOKEN");
  const std::string said = first.AwaitStderr("the job tokens differ");
  const std::string token = FileContents(home.Path(".stoker-job-token"));
  ASSERT_EQ(token.size(), 33);
  EXPECT_THAT(said, ::testing::Not(HasSubstr(token.substr(0, 8))));

  Process second(hosts_->On(1, command), WithoutToken(1, home));
  ExpectSuccess(first, "sum 3");
  ExpectSuccess(second, "sum 3");
}

TEST_F(TwoHostsTest, ARankOnLoopbackNeedsTheSecretIfRank0ListensBeyondIt) {
  const TempDir home;
  const TempDir other_home;
  const auto start = [&](int rank, const TempDir& its_home) {
    ProcessOptions options = WithoutToken(rank, its_home);
    options.environment.insert(
        options.environment.end(),
        {"STOKER_RENDEZVOUS=tcp:127.0.1.1:29400", "STOKER_ADDRESS=0.0.0.0"});
    return Process(hosts_->On(0, RankCommand({"sum", "warning=0.05"})),
                   options);
  };
  Process first = start(0, home);
  start(1, other_home).AwaitStderr("the job tokens differ");
  Process second = start(1, home);
  ExpectSuccess(first, "sum 3");
  ExpectSuccess(second, "sum 3");
}

TEST_F(TwoHostsTest, EachRankRefusesATokenThatOthersCanRead) {
  const TempDir home;
  chmod(home.Write(".stoker-job-token", "known").c_str(), 0644);
  for (const int rank : {0, 1}) {
    Process process(hosts_->On(rank, RankCommand({})),
                    WithoutToken(rank, home));
    ExpectFailure(process, "STOKER_JOB_TOKEN.*other users can read");
  }
}

TEST_F(TwoHostsTest, EachRankHasAllCoresOfItsOwnHost) {
  const TempDir folder;
  StartJob({"sum"}, "file:" + folder.path(), TwoHosts::kInterface);
  const int cores = internal::AvailableCores();
  ExpectSuccess(ranks_[0],
                absl::StrCat("cores ", std::max(cores / 2, 1), "\n"));
  ExpectSuccess(ranks_[2], absl::StrCat("cores ", cores, "\n"));
}

TEST_F(TwoHostsTest, ACutLinkIsAnErrorOnBothSides) {
  StartJob({"loop", "values=1000000", "silence=2"},
           "tcp:" + TwoHosts::Address(0) + ":29400");
  for (Process& rank : ranks_) rank.AwaitStdout("sum 6");
  ASSERT_OK(hosts_->CutLink());
  ExpectFailure(ranks_[0], "lost rank 2 .*host1.*cut off");
  ExpectFailure(ranks_[1], "lost rank 2 .*host1.*cut off");
  ExpectFailure(ranks_[2], "lost rank 0 .*host0.*cut off");
}

TEST(LauncherTest, MpirunOnOneHostNeedsNoSetUp) {
  if (Process({"sh", "-c", "command -v mpirun.openmpi"}).Wait().status != 0) {
    GTEST_SKIP() << "Open MPI's mpirun is not installed";
  }
  const TempDir folder;
  Process mpirun({"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe",
                  "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include",
                  "lo", "--mca", "plm", "isolated", "-n", "2", kRankProgram},
                 {{"TMPDIR=" + folder.path()}});
  const Outcome outcome = mpirun.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("rank 0 of 2, local 0 of 2, sum 3"));
  EXPECT_THAT(outcome.out, HasSubstr("rank 1 of 2, local 1 of 2, sum 3"));
}

TEST(LauncherTest, TorchrunsOwnStoreKeepsMasterPort) {
  LoopbackSocket next;
  LoopbackSocket master;
  do {
    next = LoopbackSocket::Reserve();
    master = {};
  } while (!master.Bind(next.port() - 1) || !master.Listen());

  const TempDir folder;
  // As if on two hosts, and then on one.
  for (const int local_size : {1, 2}) {
    std::deque<Process> ranks;
    for (int rank = 0; rank < 2; ++rank) {
      ranks.emplace_back(
          RankCommand({}),
          ProcessOptions{{absl::StrCat("RANK=", rank), "WORLD_SIZE=2",
                          absl::StrCat("LOCAL_RANK=", rank % local_size),
                          absl::StrCat("LOCAL_WORLD_SIZE=", local_size),
                          "MASTER_ADDR=127.0.0.1",
                          absl::StrCat("MASTER_PORT=", master.port()),
                          "TMPDIR=" + folder.path()}});
    }
    for (Process& rank : ranks) {
      ExpectSuccess(rank, absl::StrCat(" of ", local_size, ", sum 3"));
    }
  }
}

TEST(LauncherTest, HorovodrunOnOneHostNeedsNoSetUpAndNoHome) {
  const TempDir folder;
  const TempDir home;
  std::deque<Process> ranks;
  for (int rank = 0; rank < 2; ++rank) {
    ranks.emplace_back(
        RankCommand({}),
        ProcessOptions{{absl::StrCat("HOROVOD_RANK=", rank), "HOROVOD_SIZE=2",
                        absl::StrCat("HOROVOD_LOCAL_RANK=", rank),
                        "HOROVOD_LOCAL_SIZE=2",
                        "HOROVOD_GLOO_RENDEZVOUS_ADDR=127.0.0.1",
                        "HOROVOD_GLOO_RENDEZVOUS_PORT=4711",
                        "TMPDIR=" + folder.path(), "HOME=" + home.path()}});
  }
  for (Process& rank : ranks) ExpectSuccess(rank, " of 2, sum 3");
  EXPECT_TRUE(std::filesystem::is_empty(home.path()));
}

TEST(LauncherTest, RefusesADefaultFolderThatOthersCanWrite) {
  const TempDir folder;
  const std::string open = folder.Path(absl::StrCat("stoker-", geteuid()));
  std::filesystem::create_directory(open);
  chmod(open.c_str(), 0777);
  Process rank(RankCommand({}),
               {{"SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=2", "SLURM_JOB_ID=1",
                 "SLURM_STEP_NUM_NODES=1", "TMPDIR=" + folder.path()}});
  ExpectFailure(rank, "not a private folder");
}

}  // namespace
}  // namespace stoker::test
