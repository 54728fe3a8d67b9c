// `stoker train` with ranks that are processes.

#include <csignal>
#include <deque>

#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

#include "stoker/checkpoint.h"
#include "tests/cli/train_support.h"
#include "tests/collectives/launch/two_hosts.h"

namespace stoker::test {
namespace {

class TrainProcesses : public ::testing::Test {
 protected:
  using Words = std::vector<std::string>;

  static ProcessOptions Place(int rank, int size,
                              const std::string& rendezvous) {
    return {.environment = {absl::StrCat("STOKER_RANK=", rank),
                            absl::StrCat("STOKER_WORLD_SIZE=", size),
                            "STOKER_RENDEZVOUS=" + rendezvous,
                            "STOKER_JOB_TOKEN=test job"}};
  }

  void StartRank(int rank, int size, const Words& more) {
    ranks_.emplace_back(TrainCommand(files_.file(), more),
                        Place(rank, size, "file:" + meeting_.path()));
  }
  void Start(int size, const Words& more) {
    ranks_.clear();
    for (int rank = 0; rank < size; ++rank) StartRank(rank, size, more);
  }

  // Rank 0's report. The others must give the same status, and none.
  TrainReport Finish(int status = 0) {
    TrainReport report = TrainReport::Of(ranks_[0].Wait(), status);
    for (size_t rank = 1; rank < ranks_.size(); ++rank) {
      const Outcome outcome = ranks_[rank].Wait();
      EXPECT_EQ(outcome.status, status) << outcome;
      EXPECT_EQ(outcome.out, "");
    }
    return report;
  }
  TrainReport Run(int size, const Words& more) {
    Start(size, more);
    return Finish();
  }

  void ExpectFailure(int rank, const std::string& pattern, int status = 1) {
    const Outcome outcome = ranks_[rank].Wait();
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex(pattern));
  }

  std::string DigestOnThreads(int size, Words more) const {
    more.push_back(absl::StrCat("--ranks=", size));
    return TrainReport::Of(RunTrain(files_.file(), more)).weights_digest;
  }

  std::string Dir(const std::string& name) const {
    return "checkpoint_dir=" + files_.Path(name);
  }
  Checkpoint Newest(const std::string& name) const {
    return Ok(ReadCheckpoint(Ok(ListCheckpoints(files_.Path(name))).back()));
  }

  const MadeUpJob files_;
  const TempDir meeting_;
  std::deque<Process> ranks_;
};

TEST_F(TrainProcesses, AStreamEndsAndResumesAsOnThreads) {
  const auto streamed = [](const std::string& name) {
    return absl::StrCat(
        name,
        "={path='@-data.idx', options.index=false, "
        "zip={path='@-labels.idx', options.columns='label=data'}}");
  };
  Words job = {"schedule.total_steps=21", "threads=auto"};
  for (const auto& [table, prefix] :
       {std::pair("train", "train"), std::pair("evaluation", "test")}) {
    job.push_back(
        absl::StrReplaceAll(streamed(table), {{"@", files_.Path(prefix)}}));
  }
  const std::string digest = DigestOnThreads(3, job);
  job.insert(job.end(), {Dir("run"), "--resume", "max_steps=10"});
  EXPECT_EQ(Run(3, job).steps, 10);
  job.pop_back();
  Start(2, job);
  for (const int rank : {0, 1}) ExpectFailure(rank, "saved on 3 ranks");
  const TrainReport report = Run(3, job);
  EXPECT_EQ(report.samples, 300);
  EXPECT_EQ(report.eval_samples, 50);
  EXPECT_EQ(report.weights_digest, digest);
  EXPECT_THAT(ranks_[0].Wait().err,
              ::testing::ContainsRegex("epoch 3/3  step [0-9]+  mean loss"));
}

TEST_F(TrainProcesses, OneTwoAndThreeAgreeOnTheMlp) {
  for (const int size : {1, 2, 3}) {
    const std::string name = absl::StrCat(size);
    const TrainReport report = Run(size, {"max_steps=20", Dir(name)});
    EXPECT_EQ(report.ranks, size);
    EXPECT_EQ(report.samples, 2 * 100 + 6 * 16);
    EXPECT_EQ(report.eval_samples, 50);
    EXPECT_LT(LargestDifference(Newest("1").weights, Newest(name).weights),
              1e-5);
  }
}

TEST_F(TrainProcesses, ThreeRepeatTheirBitsWithEmptySlicesAndBatchNorm) {
  const Words job = {kStatefulLayers, "batch_size=11"};
  const TrainReport report = Run(3, job);
  EXPECT_GT(report.eval_accuracy, 0.6);
  EXPECT_EQ(Run(3, job).weights_digest, report.weights_digest);
  EXPECT_EQ(DigestOnThreads(3, job), report.weights_digest);
}

TEST_F(TrainProcesses, KillsAtRandomMomentsChangeNoBit) {
  Rng rng(7);
  for (const int size : {1, 2}) {
    const std::string name = absl::StrCat(size);
    // Most of such a run is spent on writing checkpoints.
    Words job = {kStatefulLayers, kEndless, "checkpoint_every=2", Dir(name),
                 "--resume"};
    for (int kill = 0; kill < 6; ++kill) {
      Start(size, job);
      // Half of the kills may come while the ranks start up.
      if (kill % 2 == 0) ranks_[0].AwaitStderr("samples/s");
      absl::SleepFor(absl::Microseconds(rng.Below(30000)));
      if (kill % 2 == 0) {
        ranks_[rng.Below(size)].Signal(SIGKILL);
      } else {
        for (const Process& rank : ranks_) rank.Signal(SIGKILL);
      }
      for (Process& rank : ranks_) EXPECT_NE(rank.Wait().status, 0);
    }
    const int64_t reached = Newest(name).step;
    ASSERT_GE(reached, 6);
    job.push_back(absl::StrCat("max_steps=", reached + 10));
    EXPECT_EQ(Run(size, job).weights_digest,
              DigestOnThreads(size, {kStatefulLayers, kEndless, job.back()}));
  }
}

TEST_F(TrainProcesses, ResumeOnAnotherNumberOfRanks) {
  Run(2, {"max_steps=5", Dir("moved")});
  const TrainReport report = Run(3, {Dir("moved"), "--resume"});
  EXPECT_EQ(report.steps, 21);
  EXPECT_EQ(report.samples, 300);
  // A sample that was lost or repeated would show in the weights.
  Run(1, {Dir("stayed")});
  EXPECT_LT(
      LargestDifference(Newest("moved").weights, Newest("stayed").weights),
      1e-5);
}

TEST_F(TrainProcesses, RanksWithOtherJobsRefuseToStart) {
  StartRank(0, 2, {});
  StartRank(1, 2, {"seed=6"});
  for (const int rank : {0, 1}) {
    ExpectFailure(rank, "seed: rank 0 has 5; rank 1 has 6");
  }
}

TEST_F(TrainProcesses, AllHearWhyOneCannotLoadItsJob) {
  StartRank(0, 2, {});
  StartRank(1, 2, {"train.data=absent.idx"});
  ExpectFailure(0, "rank 1.*absent.idx");
  ExpectFailure(1, "absent.idx");
}

TEST_F(TrainProcesses, AKilledRankIsNamed) {
  Start(3, {kEndless});
  ranks_[0].AwaitStderr("samples/s");
  ranks_[1].Signal(SIGKILL);
  for (const int rank : {0, 2}) ExpectFailure(rank, "rank 1");
}

TEST_F(TrainProcesses, SigtermToOneStopsAllWithACheckpoint) {
  Start(3, {kEndless, Dir("saved")});
  ranks_[0].AwaitStderr("samples/s");
  ranks_[2].Signal(SIGTERM);
  const TrainReport report = Finish(128 + SIGTERM);
  EXPECT_TRUE(report.stopped);
  EXPECT_EQ(Newest("saved").step, report.steps);
}

TEST_F(TrainProcesses, CtrlCEndsAWaitForAFrozenRankAndASecondDoesSoAtOnce) {
  for (const bool twice : {false, true}) {
    Start(2, {kEndless});
    ranks_[0].AwaitStderr("samples/s");
    ranks_[1].Freeze();
    ranks_[0].Signal(SIGINT);
    ranks_[0].AwaitStderr("a second Ctrl-C");
    if (twice) {
      absl::SleepFor(absl::Milliseconds(150));  // Or it counts as the first.
      ranks_[0].Signal(SIGINT);
      EXPECT_EQ(ranks_[0].Wait().status, 128 + SIGINT);
    } else {
      ExpectFailure(0, "stopped without a new checkpoint", 128 + SIGINT);
    }
  }
}

TEST_F(TrainProcesses, CtrlCEndsAWaitForRanksToArrive) {
  StartRank(0, 2, {});
  while (std::filesystem::is_empty(meeting_.path())) {
    absl::SleepFor(absl::Milliseconds(2));
  }
  ranks_[0].Signal(SIGINT);
  ExpectFailure(0, "stoker: ", 128 + SIGINT);
}

TEST_F(TrainProcesses, ThreadRanksUnderALauncherAreWrongUsage) {
  StartRank(0, 2, {"--ranks=2"});
  EXPECT_EQ(ranks_[0].Wait().status, 2);
}

class TrainLaunched : public TrainProcesses {
 protected:
  void ExpectTwoRanks(Words launcher) const {
    for (const std::string& word : TrainCommand(files_.file(), {})) {
      launcher.push_back(word);
    }
    const TrainReport report = TrainReport::Of(
        Process(launcher, {.environment = {"TMPDIR=" + meeting_.path()}})
            .Wait());
    EXPECT_EQ(report.ranks, 2);
    EXPECT_EQ(report.weights_digest, DigestOnThreads(2, {}));
  }
};

TEST_F(TrainLaunched, ByStokerLaunch) {
  ExpectTwoRanks({kStoker, "launch", "-n", "2", "--"});
}

TEST_F(TrainLaunched, ByMpirun) {
  if (Process({"sh", "-c", "command -v mpirun.openmpi"}).Wait().status != 0) {
    GTEST_SKIP() << "Open MPI's mpirun is not installed";
  }
  ExpectTwoRanks({"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe",
                  "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include",
                  "lo", "--mca", "plm", "isolated", "-n", "2"});
}

TEST_F(TrainProcesses, TwoHostsTrainTogetherUntilTheLinkIsCut) {
  const auto hosts = TwoHosts::Create();
  if (!hosts.ok()) GTEST_SKIP() << hosts.status().message();
  const auto start = [&](const Words& more, const std::string& timeout) {
    ranks_.clear();
    for (const int host : {0, 1}) {
      ProcessOptions place =
          Place(host, 2, "tcp:" + TwoHosts::Address(0) + ":29500");
      place.environment.push_back("HOROVOD_STALL_SHUTDOWN_TIME_SECONDS=" +
                                  timeout);
      ranks_.emplace_back((*hosts)->On(host, TrainCommand(files_.file(), more)),
                          place);
    }
  };
  start({}, "100");
  EXPECT_EQ(Finish().weights_digest, DigestOnThreads(2, {}));

  start({kEndless}, "4");
  ranks_[0].AwaitStderr("samples/s");
  ASSERT_OK((*hosts)->CutLink());
  ExpectFailure(0, "rank 1");
  ExpectFailure(1, "rank 0");
}

}  // namespace
}  // namespace stoker::test
