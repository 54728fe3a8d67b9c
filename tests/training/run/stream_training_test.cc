// Training on data that is not indexed: streams, mixes, buckets and fetchers.

#include <map>
#include <mutex>
#include <numeric>

#include "stoker/checkpoint.h"
#include "stoker/reader.h"
#include "tests/training/own_job.h"

namespace stoker::test {
namespace {

constexpr int64_t kStreamedPoints = 41;

class StreamTraining : public ::testing::Test {
 protected:
  // Points from `first` on, in files of these sizes. Those in `bad` are torn.
  DataSource Streamed(int64_t first, const std::vector<int>& sizes,
                      const std::vector<int64_t>& bad = {}) {
    ReaderOptions reader = {
        .options = {{"columns", "x:float32[4],y:int32,id:int64"},
                    {"shuffle_buffer", "5"}}};
    if (!bad.empty()) reader.options["on_error"] = "skip";
    int64_t id = first;
    for (const int size : sizes) {
      std::string text = "x,y,id\n";
      for (const int64_t end = id + size; id < end; ++id) {
        for (int j = 0; j < Points::kFeatures; ++j) {
          absl::StrAppend(&text, j > 0 ? " " : "", Points::Feature(id, j));
        }
        absl::StrAppend(&text, ",", std::ranges::count(bad, id) > 0 ? "?" : "",
                        Points::Label(id), ",", id, "\n");
      }
      reader.paths.push_back(
          folder_.Write(absl::StrCat(files_++, ".csv"), text));
    }
    return Ok(OpenReader(reader));
  }

  // Rank r has 5 + 9r points.
  static DataSource UnevenFetcher(int ranks) {
    const auto fetch = [ranks](FetchContext& ctx, Chunk& out) {
      int64_t first = 0;
      for (int rank = 0; rank < ctx.rank(); ++rank) first += 5 + 9 * rank;
      const int64_t count = ctx.rank() + 1 == ranks ? kStreamedPoints - first
                                                    : 5 + 9 * ctx.rank();
      if (ctx.index() >= count) return ctx.EndOfData();
      const int64_t record[] = {first + ctx.index()};
      return Points(kStreamedPoints).Read(ctx, record, out);
    };
    return DataSource(Fetcher{{"x", "y", "id"}, fetch});
  }

  // Each source has the points from 0 to kStreamedPoints - 1.
  std::map<std::string, DataSource> EveryKind(int ranks) {
    DataSource bucketed = std::make_shared<Points>(kStreamedPoints);
    bucketed.buckets = {.blob = "id", .max_tokens = 120, .window = 9};
    return {{"stream", Streamed(0, {30, 0, 9, 2})},
            {"mix", Ok(Mix({{std::make_shared<Points>(11), 1},
                            {Streamed(11, {27, 3}), 2}}))},
            {"buckets", bucketed},
            {"fetcher", UnevenFetcher(ranks)}};
  }

  static TrainingJob JobOn(const DataSource& source) {
    TrainingJob job = PointsJob();
    job.train = source;
    job.evaluation = {};
    job.epochs = 2;
    job.batch_size = 12;
    job.shuffle = true;
    return job;
  }

  TempDir folder_;
  int files_ = 0;
};

TEST_F(StreamTraining, SeesEachRecordOnceAndEndsOnOneStep) {
  std::vector<int64_t> all(kStreamedPoints);
  std::iota(all.begin(), all.end(), 0);
  for (const int ranks : {1, 3}) {
    for (const auto& [kind, source] : EveryKind(ranks)) {
      SCOPED_TRACE(absl::StrCat(kind, " on ", ranks));
      TrainingJob job = JobOn(source);
      job.evaluation = source;
      std::mutex mutex;
      std::map<std::string, std::vector<int64_t>> seen;
      const auto note = [&](const char* what, const TrainingProgress& at,
                            const Batch& batch) {
        const std::lock_guard lock(mutex);
        std::ranges::copy(
            batch["id"].Span<int64_t>(),
            std::back_inserter(seen[absl::StrCat(what, at.epoch)]));
        return absl::OkStatus();
      };
      const Trainer trainer(
          job, {.on_step =
                    [&](const auto& at) { return note("train", at, at.batch); },
                .on_epoch_end =
                    [](const auto& at, const EpochCounts& counts) {
                      EXPECT_TRUE(at.epoch_ended);
                      EXPECT_EQ(counts.epoch, at.epoch);
                      EXPECT_EQ(counts.delivered, kStreamedPoints);
                      return absl::OkStatus();
                    },
                .on_evaluation_batch =
                    [&](const auto& at, const Batch& batch, const auto&) {
                      return note("evaluation", at, batch);
                    }});
      const auto results = RunEach(std::vector(ranks, &trainer));
      for (const auto& result : results) {
        ASSERT_OK(result);
        EXPECT_EQ(result->steps, results[0]->steps);
        EXPECT_EQ(result->weights_digest, results[0]->weights_digest);
        EXPECT_EQ(result->samples, 2 * kStreamedPoints);
        EXPECT_EQ(result->evaluation->samples, kStreamedPoints);
      }
      EXPECT_EQ(seen.size(), 4);
      for (auto& [pass, ids] : seen) {
        std::ranges::sort(ids);
        EXPECT_EQ(ids, all) << pass;
      }
    }
  }
}

TEST_F(StreamTraining, AStreamInOrderTrainsAsItsDataSetDoes) {
  TrainingJob job = JobOn(std::make_shared<Points>(kStreamedPoints));
  job.shuffle = false;
  const TrainingResult indexed = Ok(Train(job));
  job.train = UnevenFetcher(1);
  EXPECT_EQ(Ok(Train(job)).weights_digest, indexed.weights_digest);
}

TEST_F(StreamTraining, ResumingAtEveryStepGivesTheSameBits) {
  for (const auto& [kind, source] : EveryKind(2)) {
    SCOPED_TRACE(kind);
    TrainingJob job = JobOn(source);
    const TrainingResult whole = Ok(Train(job, 2));
    job.checkpoints = {.dir = folder_.Path(kind), .resume = true};
    TrainingResult part;
    for (int64_t step = 1; step <= whole.steps + 2; ++step) {
      job.max_steps = step;
      job.num_threads =
          step % 3 == 0 ? kAutoThreads : static_cast<int>(step % 3);
      part = Ok(Train(job, 2));
      EXPECT_EQ(part.steps, std::min(step, whole.steps));
    }
    EXPECT_EQ(part.samples, whole.samples);
    EXPECT_EQ(part.weights_digest, whole.weights_digest);
  }
}

TEST_F(StreamTraining, OtherRanksResumeOnlyBetweenEpochs) {
  TrainingJob job = JobOn(Streamed(0, {30, 11}));
  job.checkpoints = {
      .dir = folder_.Path("run"), .every_steps = 1, .resume = true};
  job.epochs = 1;
  job.max_steps = 2;
  ASSERT_OK(Train(job, 2));
  EXPECT_EQ(Ok(ReadCheckpoint(Ok(ListCheckpoints(job.checkpoints.dir)).back()))
                .data_state.cursors.size(),
            2);
  job.max_steps.reset();
  EXPECT_TRUE(FailsWith(Train(job, 3),
                        {"cannot resume", "saved on 2 ranks", "not on 3"}));
  ASSERT_OK(Train(job, 2));
  job.epochs = 2;
  EXPECT_EQ(Ok(Train(job, 3)).samples, 2 * kStreamedPoints);
}

TEST_F(StreamTraining, AStopSavesAPlaceToGoOnFrom) {
  TrainingJob job = JobOn(Streamed(0, {30, 11}));
  job.epochs = 12;
  const TrainingResult whole = Ok(Train(job, 2));
  job.checkpoints = {.dir = folder_.Path("run"), .resume = true};
  Trainer asked(job, {.on_step = [&](const TrainingProgress& /*at*/) {
                  asked.RequestStop();
                  return absl::OkStatus();
                }});
  EXPECT_TRUE(Ok(asked.RunOnThreads(2)).stopped);
  EXPECT_EQ(Ok(Train(job, 2)).weights_digest, whole.weights_digest);
}

TEST_F(StreamTraining, ReportsWhatItLeftOut) {
  const auto log = std::make_shared<CapturedLog>();
  const CommunicatorOptions options = {.context =
                                           Context::Create({.log_sink = log})};
  TrainingJob job = JobOn(Streamed(0, {30, 11}, {3, 20, 40}));
  job.evaluation = Streamed(0, {20}, {7});
  const TrainingResult skipping = Ok(Trainer(job).RunOnThreads(2, options));
  EXPECT_EQ(skipping.samples, 2 * 38);
  EXPECT_EQ(skipping.skipped, 2 * 3);
  EXPECT_EQ(skipping.evaluation->samples, 19);
  EXPECT_EQ(skipping.evaluation->skipped, 1);
  EXPECT_THAT(log->lines(),
              ::testing::Contains(
                  "epoch 2 left records out: 3 skipped as bad, 0 dropped"));

  // Rank 0 has 5 points, so each epoch has one step, of 5 and 6.
  job = JobOn(UnevenFetcher(2));
  job.surplus = Surplus::kDrop;
  const TrainingResult dropping = Ok(Trainer(job).RunOnThreads(2, options));
  EXPECT_EQ(dropping.steps, 2);
  EXPECT_EQ(dropping.samples, 2 * 11);
  EXPECT_EQ(dropping.dropped, 2 * 30);
}

TEST_F(StreamTraining, EveryRankIsToldTheCauseIfSeveralFail) {
  TrainingJob job = JobOn(std::make_shared<Points>(12));
  job.evaluation =
      DataSource(Fetcher{{"x", "y", "id"}, [](FetchContext& ctx, Chunk& out) {
                           if (ctx.rank() > 1)
                             return absl::DataLossError("torn page");
                           const int64_t record[] = {ctx.index()};
                           return Points(1000).Read(ctx, record, out);
                         }});
  const Trainer trainer(job);
  for (const auto& result : RunEach(std::vector(4, &trainer))) {
    EXPECT_TRUE(FailsWith(result, {"source \"evaluation\"", "torn page"}));
  }
}

TEST_F(StreamTraining, AnEmptyLaterEpochFailsAfterACheckpoint) {
  const auto fetch = [](FetchContext& ctx, Chunk& out) {
    if (ctx.epoch() > 0 || ctx.index() >= 16) return ctx.EndOfData();
    const int64_t record[] = {ctx.index()};
    return Points(16).Read(ctx, record, out);
  };
  for (const int ranks : {1, 2}) {
    TrainingJob job = JobOn(DataSource(Fetcher{{"x", "y", "id"}, fetch}));
    job.checkpoints.dir = folder_.Path(absl::StrCat("run", ranks));
    EXPECT_TRUE(FailsWith(Train(job, ranks),
                          {"no samples in epoch 2", "set epochs = 1"}));
    const auto saved = Ok(ListCheckpoints(job.checkpoints.dir));
    ASSERT_EQ(saved.size(), 1);
    EXPECT_EQ(Ok(ReadCheckpoint(saved[0])).samples, 16 * ranks);
  }
}

TEST_F(StreamTraining, RefusesWhatCannotWork) {
  TrainingJob job = JobOn(Streamed(0, {20}));
  job.optimizer.schedule.kind = ScheduleKind::kCosine;
  EXPECT_TRUE(FailsWith(Train(job), {"cosine", "set schedule.total_steps"}));
  job.optimizer.schedule.total_steps = 4;
  EXPECT_OK(Train(job));

  job.evaluation = Ok(Mix({{Streamed(0, {5})}}, RunOut::kRepeat));
  EXPECT_TRUE(FailsWith(Train(job), {"each record once"}));
  job.evaluation = Streamed(0, {0});
  for (const int ranks : {1, 2}) {
    EXPECT_TRUE(
        FailsWith(Train(job, ranks), {"\"evaluation\" has no samples"}));
    EXPECT_TRUE(FailsWith(Train(JobOn(job.evaluation), ranks),
                          {"\"train\" has no samples"}));
  }

  job = JobOn(UnevenFetcher(2));
  job.train.fetcher->save = [] { return std::string(); };
  job.train.fetcher->restore = [](std::string_view) {
    return absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(Train(job, 2), {"cannot share"}));
}

}  // namespace
}  // namespace stoker::test
