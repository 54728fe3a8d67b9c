// The recommender in examples/news.

#include <future>
#include <numeric>
#include <thread>

#include "examples/news/made_up_mind.h"
#include "examples/news/recommender.h"
#include "tests/local_storage.h"
#include "tests/test_support.h"
#include "workspace/base/threads.h"

namespace stoker::test {
namespace {

constexpr news::MindSize kSmallMind = {
    .articles = 60, .train_impressions = 400, .dev_impressions = 150};

class NewsExample : public ::testing::Test {
 protected:
  NewsExample() { news::WriteMadeUpMind(folder_.path(), kSmallMind); }

  // Counted from the files' text.
  int64_t ClicksWithNegatives() const {
    int64_t clicks = 0;
    for (const char* shard : {"0", "1", "2", "3"}) {
      std::ifstream file(folder_.Path("train/behaviors_") + shard + ".tsv");
      for (std::string line; std::getline(file, line);) {
        if (line.find("-0") == std::string::npos) continue;
        for (size_t at = 0; (at = line.find("-1", at)) != std::string::npos;
             ++at) {
          ++clicks;
        }
      }
    }
    return clicks;
  }

  void ExpectAllRanksAreTold(int ranks, const std::vector<std::string>& words) {
    for (const auto& report : news::TrainAndScoreOnThreads(
             settings_, ranks,
             {.context = Context::Create({.log_sink = log_})})) {
      EXPECT_TRUE(FailsWith(report, words)) << ranks << " ranks";
      EXPECT_TRUE(FailsWith(report, {"source \"evaluation\""}));
    }
  }

  TempDir folder_;
  news::Settings settings_ = {.folder = folder_.path(), .learning_rate = 0.05};
  std::shared_ptr<CapturedLog> log_ = std::make_shared<CapturedLog>();
};

// Calls `trap` where a fetcher reads the second evaluation shard. The threads
// that open the sources do not meet it.
class TrappedStorage : public LocalStorage {
 public:
  explicit TrappedStorage(std::function<void()> trap)
      : trap_(std::move(trap)) {}

  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    std::unique_ptr<File> file = Ok(LocalStorage::Open(path));
    if (!path.ends_with("dev/behaviors_1.tsv")) return file;
    return std::make_unique<TrappedFile>(std::move(file), trap_);
  }

 private:
  struct TrappedFile : File {
    TrappedFile(std::unique_ptr<File> real, std::function<void()> on_read)
        : file(std::move(real)), trap(std::move(on_read)) {}
    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      if (internal::CurrentThreadName().starts_with("evaluation worker"))
        trap();
      return file->Read(offset, out);
    }

    std::unique_ptr<File> file;
    std::function<void()> trap;
  };

  const std::function<void()> trap_;
};

TEST_F(NewsExample, LearnsAndEndsByItselfOnAnyRanks) {
  std::vector<int64_t> rows(kSmallMind.dev_impressions);
  std::iota(rows.begin(), rows.end(), 1);
  for (const int ranks : {1, 2, 4, 5}) {
    for (const auto& report : news::TrainAndScoreOnThreads(settings_, ranks)) {
      ASSERT_OK(report);
      EXPECT_GE(report->auc, 0.7) << ranks << " ranks";
      EXPECT_EQ(report->samples, settings_.epochs * ClicksWithNegatives());
      std::vector<int64_t> scored = report->impressions;
      std::ranges::sort(scored);
      EXPECT_EQ(scored, rows) << ranks << " ranks";
    }
  }
}

TEST_F(NewsExample, RanksNoBetterThanChanceUntrained) {
  settings_.learning_rate = 0;
  settings_.epochs = 1;
  EXPECT_NEAR(Ok(news::TrainAndScoreOnThreads(settings_, 1)[0]).auc, 0.5, 0.1);
}

TEST_F(NewsExample, AucCountsPairs) {
  const float scores[] = {3, 1, 2, 2, 0};
  const int64_t clicks[] = {0, 1, 1, 0, 0};
  EXPECT_EQ(news::Auc(scores, clicks), 2.5 / 6);
  EXPECT_EQ(news::Auc(std::span(scores, 1), std::span(clicks, 1)),
            std::nullopt);
}

TEST_F(NewsExample, AnEvaluationSourceThatThrowsIsNamed) {
  settings_.epochs = 1;
  settings_.file_system = std::make_shared<TrappedStorage>(
      [] { throw std::runtime_error("the share is gone"); });
  for (const int ranks : {1, 4}) {
    ExpectAllRanksAreTold(ranks, {"behaviors_1.tsv", "the share is gone"});
  }
}

TEST_F(NewsExample, AnEvaluationSourceThatBlocksIsNamed) {
  settings_.epochs = 1;
  // Real time, since a fake clock would also end the healthy ranks' waits.
  settings_.timeout = absl::Seconds(5);
  for (const int ranks : {1, 4}) {
    const auto context = Context::Create({.log_sink = log_});
    const auto world =
        Ok(Communicator::ForThreads(ranks, {.context = context}));
    std::promise<void> release;
    settings_.file_system = std::make_shared<TrappedStorage>(
        [released = release.get_future().share()] { released.wait(); });
    const std::weak_ptr<const FileSystem> storage = settings_.file_system;
    std::vector<std::future<absl::StatusOr<news::Report>>> reports;
    reports.reserve(ranks);
    for (const auto& rank : world) {
      reports.push_back(std::async(std::launch::async, [&, own = rank.get()] {
        return news::TrainAndScore(settings_, *own);
      }));
    }
    // The read returns only once a rank has ended.
    reports[0].wait();
    release.set_value();
    for (auto& report : reports) {
      EXPECT_TRUE(FailsWith(report.get(), {"source \"evaluation\"", "timed out",
                                           "dev/behaviors_1.tsv"}))
          << ranks << " ranks";
    }
    // Until the fetchers that were left behind have ended.
    settings_.file_system = nullptr;
    while (!storage.expired()) std::this_thread::yield();
  }
}

TEST_F(NewsExample, AnEvaluationSourceThatMatchesNoFileIsNamed) {
  settings_.evaluation = "dev/behaviours_*.tsv";
  for (const int ranks : {1, 4}) {
    ExpectAllRanksAreTold(ranks, {"behaviours_*.tsv", "no file matches"});
  }
}

TEST_F(NewsExample, AnUnknownArticleIsGivenWithItsLine) {
  settings_.epochs = 1;
  folder_.Write("dev/behaviors_2.tsv", "151\tU1\tnow\tN1\tN2-1 N999-0\n");
  ExpectAllRanksAreTold(4, {"behaviors_2.tsv", "line 1", "N999-0"});
}

}  // namespace
}  // namespace stoker::test
