// Runs that a failure or a stop ends early.

#include <array>
#include <future>
#include <thread>

#include <absl/time/clock.h>

#include "stoker/trainer.h"
#include "tests/training/own_job.h"
#include "training/run/stop.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

// 50 points, of which one never arrives.
DatasetPtr SnaggedAt(int64_t held) {
  return std::make_shared<Points>(
      50, [held](FetchContext& ctx, int64_t record) {
        if (record != held) return absl::OkStatus();
        ctx.SetNote("snagged");
        while (!ctx.cancelled()) absl::SleepFor(absl::Milliseconds(1));
        return absl::CancelledError("no longer wanted");
      });
}

TEST(EarlyEnd, ARankThatFailsGivesTheOthersItsReason) {
  TrainingJob job = PointsJob();
  job.train = SnaggedAt(16);  // So rank 0 waits for data in step 3.
  const TrainerCallbacks callbacks = {
      .on_step = [](const TrainingProgress& at) {
        if (at.rank == 1 && at.step == 2)
          throw std::runtime_error("out of coal");
        return absl::OkStatus();
      }};
  const Trainer trainer(job, callbacks);
  for (const auto& result : RunEach({&trainer, &trainer, &trainer})) {
    EXPECT_TRUE(FailsWith(result, {"rank 1", "out of coal"}));
  }
  EXPECT_EQ(Train(PointsJob(), 3, callbacks).status().message(),
            "rank 1: on_step: threw: out of coal");
}

TEST(EarlyEnd, AnErrorThatQuotesTheGroupsReasonIsStillTheRanksOwn) {
  for (const bool passes_it_on : {false, true}) {
    const auto world = Ok(Communicator::ForThreads(2));
    const Trainer trainer(
        PointsJob(), {.on_step = [&](const TrainingProgress& at) {
          if (at.rank == 1) return absl::OkStatus();
          world[1]->Abort(absl::DataLossError("torn page"));
          const absl::Status ended = world[0]->status();
          return passes_it_on ? ended
                              : absl::Status(ended.code(), ended.message());
        }});
    const std::jthread other(
        [&] { EXPECT_FALSE(trainer.Run(*world[1]).ok()); });
    EXPECT_EQ(trainer.Run(*world[0]).status().message(),
              internal::Cat(passes_it_on ? "" : "rank 0: ",
                            "on_step: rank 1 aborted: torn page"));
  }
}

TEST(EarlyEnd, AFailingDatasetIsNamed) {
  const auto torn = std::make_shared<Points>(50, [](FetchContext&, int64_t id) {
    return id == 20 ? absl::DataLossError("torn page") : absl::OkStatus();
  });
  for (const int ranks : {1, 3}) {
    TrainingJob job = PointsJob();
    job.evaluation = torn;
    EXPECT_TRUE(
        FailsWith(Train(job, ranks), {"evaluation after step 7", "torn page"}));
    job.train = torn;
    // A lone rank first gets the records before it, as a short batch.
    EXPECT_TRUE(FailsWith(Train(job, ranks), {ranks == 1 ? "step 4" : "step 3",
                                              "\"train\"", "torn page"}));
  }
}

TEST(EarlyEnd, NoRecordIsLostToTheShortBatchBeforeAFailure) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.checkpoints = {.dir = dir.path(), .every_steps = 1, .resume = true};
  job.train = std::make_shared<Points>(50, [](FetchContext&, int64_t id) {
    return id == 20 ? absl::DataLossError("torn page") : absl::OkStatus();
  });
  ASSERT_FALSE(Train(job).ok());
  job.train = PointsJob().train;
  EXPECT_EQ(Ok(Train(job)).samples, 3 * 50);
}

TEST(EarlyEnd, DataThatNeverComesEndsTheRunAtTheTimeout) {
  TrainingJob job = PointsJob();
  job.train = SnaggedAt(0);
  job.timeout = absl::Seconds(1);
  EXPECT_TRUE(FailsWith(Train(job), {"\"train\""}));
}

TEST(EarlyEnd, ATimeoutJustAfterAnotherRanksFailureGivesThatReason) {
  const FakeWorld fake;
  const auto world = Ok(Communicator::ForThreads(2, {.context = fake.context}));
  TrainingJob job = PointsJob();
  job.train = SnaggedAt(24);  // So rank 0 waits for data in step 4.
  // It comes long before rank 0 next looks whether the others have failed.
  job.timeout = absl::Microseconds(1);
  std::promise<void> failed;
  const Trainer trainer(job, {.on_step = [&](const TrainingProgress& at) {
                          if (at.rank == 0 && at.step == 3) {
                            world[1]->Abort(absl::DataLossError("torn page"));
                            failed.set_value();
                          }
                          return absl::OkStatus();
                        }});
  const auto start = [&](int rank) {
    return std::async(std::launch::async,
                      [&, rank] { return trainer.Run(*world[rank]); });
  };
  std::array results = {start(0), start(1)};
  failed.get_future().wait();
  for (auto& result : results) {
    while (!IsReady(result)) {
      fake.clock->Advance(job.timeout);
      std::this_thread::yield();
    }
    EXPECT_TRUE(FailsWith(result.get(), {"rank 1", "torn page"}));
  }
}

TEST(EarlyEnd, AStopOnOneRankEndsAllOnTheSameStep) {
  TrainingJob job = PointsJob();
  job.epochs = 1000;
  job.evaluate_every = 0;
  for (const int64_t step : {1, 7, 30}) {
    const Trainer unaware(job);
    Trainer asked(job, {.on_step = [&](const TrainingProgress& progress) {
                    if (progress.step == step) asked.RequestStop();
                    return absl::OkStatus();
                  }});
    const auto results = RunEach({&unaware, &asked, &unaware});
    TrainingJob cut_short = job;
    cut_short.max_steps = Ok(results[0]).steps;
    EXPECT_GE(cut_short.max_steps, step);
    EXPECT_LE(cut_short.max_steps, step + 32);
    const std::string digest = Ok(Train(cut_short, 3)).weights_digest;
    for (const auto& result : results) {
      EXPECT_TRUE(Ok(result).stopped);
      EXPECT_EQ(result->steps, cut_short.max_steps);
      EXPECT_EQ(result->weights_digest, digest);
      EXPECT_FALSE(result->evaluation.has_value());
    }
  }
}

// Requests a stop once the run has reported that it waits for the snagged
// record.
absl::StatusOr<TrainingResult> StopWhenStalled(const TrainingJob& job,
                                               int ranks) {
  const auto log = std::make_shared<CapturedLog>();
  const auto context = Context::Create(
      {.log_sink = log, .stall_warning = absl::Milliseconds(50)});
  Trainer trainer(job);
  auto result = std::async(std::launch::async, [&] {
    return trainer.RunOnThreads(ranks, {.context = context});
  });
  size_t line = 0;
  while (log->AwaitLine(line).find("snagged") == std::string::npos) ++line;
  trainer.RequestStop();
  return result.get();
}

TEST(EarlyEnd, ALoneRankStopsAndSavesWhileItWaitsForData) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.train = SnaggedAt(16);
  job.num_threads = 1;
  job.checkpoints = {.dir = dir.path(), .resume = true};
  const TrainingResult stopped = Ok(StopWhenStalled(job, 1));
  EXPECT_TRUE(stopped.stopped);
  EXPECT_LE(stopped.steps, 2);
  EXPECT_FALSE(std::filesystem::is_empty(dir.path()));
  job.train = PointsJob().train;
  EXPECT_EQ(Ok(Train(job)).weights_digest,
            Ok(Train(PointsJob())).weights_digest);
}

TEST(EarlyEnd, AStopEndsAWaitForDataInEvaluation) {
  TrainingJob job = PointsJob();
  job.evaluation = SnaggedAt(16);
  const TrainingResult result = Ok(StopWhenStalled(job, 1));
  EXPECT_TRUE(result.stopped);
  EXPECT_EQ(result.steps, 7);
  EXPECT_FALSE(result.evaluation.has_value());
}

TEST(EarlyEnd, AStopGivesUpOnAStepThatCannotFinish) {
  const TempDir dir;
  TrainingJob job = PointsJob();
  job.train = SnaggedAt(0);
  job.checkpoints.dir = dir.path();
  job.stop_patience = absl::Milliseconds(300);
  const absl::Status status = StopWhenStalled(job, 2).status();
  EXPECT_TRUE(absl::IsCancelled(status)) << status;
  EXPECT_TRUE(FailsWith(status, {"without a new checkpoint"}));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(EarlyEnd, AShortBatchDoesNotShortenThePatienceOfAStop) {
  const auto world = Ok(Communicator::ForThreads(2));
  internal::StopRequest request;
  internal::RankWatch watch(request, *world[0], absl::ZeroDuration());
  ASSERT_OK(watch.Start());
  watch.NoteProgress(absl::Milliseconds(200));
  watch.NoteProgress(absl::Milliseconds(1));
  request.Set();
  while (!watch.interrupted()) absl::SleepFor(absl::Milliseconds(1));
  EXPECT_TRUE(FailsWith(
      world[0]->status(),
      {"after waiting " + internal::FormatSeconds(absl::Milliseconds(600))}));
}

}  // namespace
}  // namespace stoker::test
