// What the readers do for any storage that is not local. Many of these tests
// hold requests up until others have begun, and so hang if they come in turn.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <optional>

#include "data_workers/readers/storage/remote/secret_paths.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "data_workers/readers/storage/remote/storage_call.h"
#include "stoker/random.h"
#include "stoker/sequences.h"
#include "tests/readers/reading.h"
#include "tests/readers/storage/fake_bucket.h"

namespace stoker::test {
namespace {

using internal::Cat;
using ::testing::HasSubstr;
using ::testing::Not;

// Each wait on it ends at once, at its deadline.
class HastyClock : public Clock {
 public:
  TimePoint Now() const override { return now_.load(); }
  void WaitUntil(std::condition_variable& wakeup,
                 std::unique_lock<std::mutex>& lock,
                 TimePoint deadline) override {
    if (deadline == TimePoint::max()) return wakeup.wait(lock);
    for (TimePoint now = now_; now < deadline;) {
      if (now_.compare_exchange_weak(now, deadline)) break;
    }
  }

 private:
  std::atomic<TimePoint> now_{TimePoint()};
};

absl::Status HangUntilCancelled() {
  FakeClock never;
  internal::StorageCall::Current()->SleepFor(never, absl::Hours(1));
  return absl::CancelledError("");
}

class Remote : public ::testing::Test {
 protected:
  ReaderOptions Reader(const std::string& path, KeyValues options = {}) const {
    return {.paths = {path},
            .options = std::move(options),
            .file_system = bucket_,
            .context = context_};
  }

  // Each row has its number and a kilobyte of text.
  static std::string WideCsv(int first, int rows) {
    std::string text = "id,name\n";
    for (int row = first; row < first + rows; ++row) {
      text += Cat(row, ",", std::string(1000, 'a' + row % 26), "\n");
    }
    return text;
  }

  void PutTables(int count, int rows) {
    for (int i = 0; i < count; ++i) {
      bucket_->Put(Cat("mem://b/t/", i, ".csv"), NumberedCsv(i * rows, rows));
    }
  }

  void PutImages(int classes, int each) {
    const std::string png = FileContents(DataPath("images/grey16.png"));
    for (int i = 0; i < classes * each; ++i) {
      bucket_->Put(Cat("mem://b/i/c", i % classes, "/", i, ".png"), png);
    }
  }

  // No later request of this kind is served until `count` have begun.
  void HoldUntil(const std::string& verb, int count) {
    const int64_t total = bucket_->count(verb) + count;
    bucket_->SetHook([this, verb, total](const FakeBucket::Request& request) {
      if (request.verb == verb) bucket_->AwaitCount(verb, total);
      return absl::OkStatus();
    });
  }

  const std::shared_ptr<FakeBucket> bucket_ = std::make_shared<FakeBucket>();
  const std::shared_ptr<CapturedLog> log_ = std::make_shared<CapturedLog>();
  std::shared_ptr<Context> context_ =
      Context::Create({.clock = std::make_shared<HastyClock>(),
                       .log_sink = log_,
                       .stall_warning = absl::InfiniteDuration()});
  const KeyValues ids_ = {{"columns", "id:int64"}};
};

TEST_F(Remote, FilesAreStreamedAndOpeningReadsLittle) {
  for (int i = 0; i < 40; ++i) {
    bucket_->Put(Cat("mem://b/t/", i, ".csv"), WideCsv(i * 1000, 1000));
  }
  EXPECT_NE(Ok(OpenReader(Reader("mem://b/t"))).stream, nullptr);
  EXPECT_LT(bucket_->bytes_read(), 3 << 20);
  EXPECT_NE(Ok(OpenReader(Reader("mem://b/t", {{"index", "true"}}))).dataset,
            nullptr);
}

TEST_F(Remote, EachFolderIsListedOnceAndNoImageIsLookedUp) {
  PutImages(10, 30);
  EXPECT_EQ(Ok(OpenReader(Reader("mem://b/i"))).dataset->size(), 300);
  EXPECT_EQ(bucket_->count("list"), 11);
  EXPECT_LE(bucket_->count("stat"), 2);
  EXPECT_LE(bucket_->count("read"), 2);
}

TEST_F(Remote, FoldersAndNamesAreLookedUpTogether) {
  PutImages(10, 3);
  bucket_->lists_with_info = false;
  bucket_->SetHook([&](const FakeBucket::Request& request) {
    if (request.path.ends_with(".png")) {
      bucket_->AwaitCount("stat", 1 + 10 + 30);
    } else if (request.verb == "list" && request.path != "mem://b/i") {
      bucket_->AwaitCount("list", 11);
    }
    return absl::OkStatus();
  });
  EXPECT_EQ(Ok(OpenReader(Reader("mem://b/i"))).dataset->size(), 30);
}

TEST_F(Remote, DeepFoldersAreListedTogether) {
  for (int i = 0; i < 10; ++i) {
    bucket_->Put(Cat("mem://b/t/", i, "/x/a.csv"), NumberedCsv(2 * i, 2));
  }
  for (const char* path : {"mem://b/t", "mem://b/t/*/x/*.csv"}) {
    bucket_->SetHook([deep = std::make_shared<std::latch>(10)](auto& request) {
      if (request.verb == "list" &&
          request.path.find("/x") != std::string::npos) {
        deep->arrive_and_wait();
      }
      return absl::OkStatus();
    });
    EXPECT_EQ(ReadFiles(Reader(path, {{"columns", "id:int64,name"}})).json,
              NumberedJson(0, 20));
  }
}

TEST_F(Remote, TheFirstRecordsOfSmallFilesAreFetchedTogether) {
  for (int i = 0; i < 30; ++i) {
    bucket_->Put(Cat("mem://b/t/", i, ".jsonl"), Cat("{\"id\": ", i, "}\n"));
  }
  bucket_->SetHook([&](const FakeBucket::Request& request) {
    if (request.path.ends_with("/1.jsonl")) bucket_->AwaitCount("read", 20);
    return absl::OkStatus();
  });
  EXPECT_OK(OpenReader(Reader("mem://b/t")));
}

TEST_F(Remote, ShufflingSmallShardsTakesOneRequestForEach) {
  PutTables(100, 10);
  const DataSource source = Ok(OpenReader(Reader("mem://b/t")));
  const int64_t reads = bucket_->count("read");
  EXPECT_OK(ReadSource(source, {.sampling = {.shuffle = true}}).status);
  EXPECT_EQ(bucket_->count("read") - reads, 100);
}

TEST_F(Remote, ALongRangeOfNamesTakesOneListing) {
  PutTables(200, 20);
  EXPECT_OK(OpenReader(Reader("mem://b/t/{0..199}.csv")));
  EXPECT_EQ(bucket_->count("list"), 1);
  EXPECT_LE(bucket_->count("stat"), 1);
  EXPECT_TRUE(FailsWith(OpenReader(Reader("mem://b/t/{0..200}.csv")),
                        {"mem://b/t/200.csv", "no such object"}));
}

TEST_F(Remote, OneThreadKeepsManyRequestsInFlight) {
  PutTables(40, 10);
  PutImages(2, 20);
  bucket_->Put("mem://b/wide.csv", WideCsv(0, 2000));
  const DataSource images = Ok(OpenReader(Reader("mem://b/i")));
  const DataSource sources[] = {
      Ok(OpenReader(Reader("mem://b/t"))), images,
      Ok(OpenReader(Reader("mem://b/wide.csv", {{"index", "true"}}))),
      DataSource(Ok(SplitDataset(images.dataset, {0.1})).train),
      Ok(Mix({{images}, {images}}))};
  for (const DataSource& source : sources) {
    HoldUntil("read", 20);
    EXPECT_OK(
        ReadSource(source,
                   {.source = {.name = "a", .batch_size = 1, .num_threads = 1},
                    .sampling = {.shuffle = true},
                    .batches = 1})
            .status);
  }
}

TEST_F(Remote, EachByteIsFetchedOnceInLargeRequests) {
  const std::string text = WideCsv(0, 20'000);
  bucket_->Put("mem://b/a.csv", text);
  // The budget is less than the file, so its reader has to read ahead.
  const DataSource source =
      Ok(OpenReader(Reader("mem://b/a.csv", {{"columns", "id:int64"},
                                             {"prefetch_bytes", "16777216"}})));
  const int64_t reads = bucket_->count("read");
  const int64_t bytes = bucket_->bytes_read();
  EXPECT_OK(
      ReadSource(source, {.source = {.name = "a", .batch_size = 1000}}).status);
  EXPECT_LE(bucket_->count("read") - reads, 12);
  EXPECT_EQ(bucket_->bytes_read() - bytes, text.size());
}

TEST_F(Remote, OpeningAsksOnlyForBothEndsOfTheFilesThatItSamples) {
  for (int i = 0; i < 8; ++i) {
    bucket_->Put(Cat("mem://b/t/", i, ".csv"), WideCsv(0, 100));
  }
  bucket_->SetHook([file_bytes = std::ssize(WideCsv(0, 100))](
                       FakeBucket::Request& request) {
    if (request.offset > 0) {
      EXPECT_EQ(request.offset + static_cast<int64_t>(request.size), file_bytes)
          << request.path;
    }
    return absl::OkStatus();
  });
  EXPECT_OK(OpenReader(Reader("mem://b/t", ids_)));
  EXPECT_GE(bucket_->count("read"), 8);
}

TEST_F(Remote, WhatIsFetchedAheadStaysWithinTheBudget) {
  for (int i = 0; i < 40; ++i) {
    bucket_->Put(Cat("mem://b/t/", i, ".csv"), WideCsv(0, 100));
  }
  for (const bool by_option : {false, true}) {
    ReadPlan plan{.source = {.name = "a", .batch_size = 1, .num_threads = 1}};
    KeyValues options = ids_;
    if (by_option) {
      options["prefetch_bytes"] = "500000";
    } else {
      plan.source.max_buffered_bytes = 500'000;
    }
    const DataSource source = Ok(OpenReader(Reader("mem://b/t", options)));
    const int64_t bytes = bucket_->bytes_read();
    DataWorkers workers{Workspace()};
    Coordinator* coordinator = Ok(workers.AddSource(plan.source, source));
    ASSERT_OK(workers.Start());
    for (int i = 0; i < 50; ++i) ASSERT_OK(coordinator->queue().Dequeue());
    bucket_->AwaitCount("bytes", bytes + 500'000);
    // The file that is being read does not count.
    EXPECT_LE(bucket_->bytes_read() - bytes, 500'000 + WideCsv(0, 100).size());
  }
}

// The same files on disk are the oracle.
TEST_F(Remote, FaultsAndSettingsDoNotChangeTheSamples) {
  const TempDir folder;
  for (int i = 0; i < 6; ++i) {
    const std::string text = WideCsv(i * 1000, i == 2 ? 700 : 30 * i + 1);
    bucket_->Put(Cat("mem://b/t/", i, ".csv"), text);
    folder.Write(Cat(i, ".csv"), text);
  }
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Rng rng(seed);
    const auto draw = [&](int most) {
      return 1 + static_cast<int>(rng.Uniform() * most);
    };
    KeyValues options = {{"columns", "id:int64"},
                         {"index", seed % 2 == 0 ? "true" : "false"}};
    const ReadPlan plan = {
        .source = {.name = "a", .batch_size = draw(60), .num_threads = draw(4)},
        .sampling = {.shuffle = seed % 4 < 2}};
    const ReadResult local =
        ReadFiles({.paths = {folder.path()}, .options = options}, plan);
    ASSERT_OK(local.status);

    bucket_->SetHook([seed, calls = std::make_shared<std::atomic<uint64_t>>()](
                         FakeBucket::Request& request) {
      const uint64_t fault = CombineKeys({seed, ++*calls}) % 10;
      if (fault == 0) return absl::UnavailableError("503");
      if (fault == 1) return absl::DeadlineExceededError("silence");
      if (fault == 2) request.size = (request.size + 1) / 2;
      return absl::OkStatus();
    });
    options["prefetch_bytes"] = Cat(1 << draw(24));
    ReadPlan first = plan;
    first.batches = draw(8);
    const ReadResult before = ReadFiles(Reader("mem://b/t", options), first);
    ReadPlan rest = plan;
    rest.sampling.resume = before.state;
    const ReadResult after = ReadFiles(Reader("mem://b/t", options), rest);
    EXPECT_OK(after.status);
    EXPECT_EQ(before.json + after.json, local.json);
  }
}

TEST_F(Remote, StorageThatAllowsFewOpenFilesGetsFewerRequests) {
  PutTables(30, 2);
  const DataSource source =
      Ok(OpenReader(Reader("mem://b/t", {{"columns", "id:int64,name"}})));
  std::atomic<int> refusals = 3;
  bucket_->SetHook([&](const FakeBucket::Request& request) {
    return request.path.ends_with("/7.csv") && --refusals >= 0
               ? absl::ResourceExhaustedError("too many files")
               : absl::OkStatus();
  });
  EXPECT_EQ(ReadSource(source).json, NumberedJson(0, 60));
}

TEST_F(Remote, ALaterEpochOrRunReadsFromTheCacheUnlessTheObjectIsNew) {
  const TempDir cache;
  const KeyValues options = {{"columns", "id:int64"},
                             {"cache_dir", cache.path()}};
  const ReadPlan plan = {.source = {.name = "a", .batch_size = 100}};
  bucket_->Put("mem://b/t/a.csv", WideCsv(1000, 900));
  bucket_->Put("mem://b/t/b.csv", WideCsv(2000, 3));
  const std::string expected = ReadFiles(Reader("mem://b/t", ids_), plan).json;
  const DataSource source = Ok(OpenReader(Reader("mem://b/t", options)));
  EXPECT_EQ(ReadSource(source, plan).json, expected);
  const int64_t reads = bucket_->count("read");
  const int64_t stats = bucket_->count("stat");
  EXPECT_EQ(ReadSource(source, plan).json, expected);
  EXPECT_EQ(bucket_->count("stat"), stats);
  EXPECT_EQ(ReadFiles(Reader("mem://b/t", options), plan).json, expected);
  EXPECT_EQ(bucket_->count("read"), reads);

  bucket_->Put("mem://b/t/b.csv", WideCsv(3000, 3));
  EXPECT_THAT(ReadFiles(Reader("mem://b/t", options), plan).json,
              HasSubstr("{'id':3002}"));
}

TEST_F(Remote, ACallThatKeepsFailingIsLoggedAndGivenUp) {
  bucket_->SetHook([](auto&) { return absl::UnavailableError("503"); });
  EXPECT_TRUE(FailsWith(OpenReader(Reader("mem://b/a.csv")),
                        {"mem://b/a.csv", "503", "after 16 attempts"}));
  EXPECT_EQ(bucket_->count("stat"), 16);
  EXPECT_THAT(log_->AwaitLine(0), HasSubstr("mem://b/a.csv: attempt 9 of 16"));
}

TEST_F(Remote, AVocabularyIsRetriedAndKeepsItsSecret) {
  bucket_->Put("mem://b/words", "a\nb\n");
  int failures = 2;
  bucket_->SetHook([&](auto&) {
    return failures-- > 0 ? absl::UnavailableError("503") : absl::OkStatus();
  });
  EXPECT_EQ(Ok(Vocabulary::Load("mem://b/words", bucket_)).size(), 2);
  EXPECT_TRUE(FailsWith(Vocabulary::Load("mem://b/none?sig=S3CR", bucket_),
                        {"mem://b/none: there is no"}));
}

TEST_F(Remote, ARefusalIsNeitherRepeatedNorSkipped) {
  PutImages(2, 20);
  const DataSource source =
      Ok(OpenReader(Reader("mem://b/i", {{"on_error", "skip"}})));
  std::atomic<int> refusals = 0;
  bucket_->SetHook([&](const FakeBucket::Request& request) {
    if (!request.path.ends_with("/7.png")) return absl::OkStatus();
    if (request.verb == "read") ++refusals;
    return absl::PermissionDeniedError("the key has expired");
  });
  EXPECT_TRUE(FailsWith(ReadSource(source).status, {"7.png", "has expired"}));
  EXPECT_EQ(refusals, 1);
}

TEST_F(Remote, AnObjectThatIsReplacedWithinItsSecondIsAnError) {
  bucket_->Put("mem://b/t/a.csv", WideCsv(0, 9000));
  const DataSource source = Ok(OpenReader(Reader("mem://b/t", ids_)));
  bucket_->SetHook([&](const FakeBucket::Request& request) {
    if (request.offset > 0) bucket_->Put(request.path, WideCsv(0, 9000));
    return absl::OkStatus();
  });
  EXPECT_TRUE(FailsWith(ReadSource(source).status,
                        {"mem://b/t/a.csv", "it was replaced"}));
}

TEST_F(Remote, AStallNamesTheUrlAndTheAttemptAndStopEndsIt) {
  PutTables(1, 10);
  const DataSource source = Ok(OpenReader(Reader("mem://b/t/0.csv?sig=S3CR")));
  std::atomic<int> attempts = 0;
  bucket_->SetHook([&](auto&) {
    return ++attempts < 3 ? absl::UnavailableError("503")
                          : HangUntilCancelled();
  });
  DataWorkers workers{Workspace(Context::Create({.log_sink = log_}))};
  Coordinator* coordinator = Ok(workers.AddSource(
      {.name = "a", .batch_size = 1, .timeout = absl::Milliseconds(5)},
      source));
  ASSERT_OK(workers.Start());
  std::string report;
  while (report.find("mem://b/t/0.csv, attempt 3 of 16, after: 503") ==
         std::string::npos) {
    const absl::Status status = coordinator->queue().Dequeue().status();
    ASSERT_TRUE(IsTimeout(status)) << status;
    report = std::string(status.message());
    EXPECT_THAT(report, Not(HasSubstr("S3CR")));
  }
  EXPECT_OK(workers.Stop());
}

TEST_F(Remote, OpeningCanBeCancelledWhileACallHangs) {
  std::atomic<bool> hangs = false;
  bucket_->SetHook([&](auto&) {
    hangs = true;
    return HangUntilCancelled();
  });
  ReaderOptions reader = Reader("mem://me:S3CR@b/a.csv");
  reader.cancelled = [&] { return hangs.load(); };
  const absl::Status status = OpenReader(reader).status();
  EXPECT_TRUE(FailsWith(status, {"mem://b/a.csv", "was cancelled"}));
}

TEST_F(Remote, SecretsReachTheStorageAndNothingElse) {
  PutTables(3, 2);
  bucket_->SetHook([](const FakeBucket::Request& request) {
    return request.path.ends_with("?sig=S3CR")
               ? absl::OkStatus()
               : absl::PermissionDeniedError("it is not signed");
  });
  for (const char* name : {"t", "t/", "t/*.csv", "*/?.csv", "t/{0..2}.csv"}) {
    const DataSource source = Ok(OpenReader(Reader(
        Cat("mem://b/", name, "?sig=S3CR"), {{"columns", "id:int64,name"}})));
    EXPECT_EQ(source.stream->shards()[2].name, "mem://b/t/2.csv");
    EXPECT_EQ(ReadSource(source).json, NumberedJson(0, 6));
  }
}

TEST(Secrets, AreFoundInEachKindOfUrl) {
  for (const auto& [url, shown] :
       KeyValues{{"https://me:pw@host/a?X-Amz-Signature=1", "https://host/a"},
                 {"https://token@host/a@b?c", "https://host/a@b"},
                 {"s3://key:se/cret@bucket/a?.csv", "s3://bucket/a?.csv"},
                 {"https://me:p/w@host/a", "https://host/a"},
                 {"http://host:80/a@b", "http://host:80/a@b"},
                 {"s3://b/y=202?/m=1/a", "s3://b/y=202?/m=1/a"},
                 {"abfs://box@account/a?sv=1&sig=2", "abfs://box@account/a"},
                 {"hf://datasets/a/b@main/c", "hf://datasets/a/b@main/c"},
                 {"me:pw@a?b=c", "me:pw@a?b=c"}}) {
    EXPECT_EQ(internal::WithoutSecrets(url), shown);
  }
}

TEST(Secrets, UrlsThatDifferOnlyInThemStayApart) {
  internal::SecretPaths paths(nullptr);
  const std::vector<std::string> urls = {
      "https://h/a.csv?id=1", "https://h/a.csv?id=2", "https://h/a.csv",
      "https://h/a.csv/b"};
  for (const bool is_reversed : {false, true}) {
    std::vector<std::string> given = urls;
    if (is_reversed) std::ranges::reverse(given);
    const std::vector<std::string> names = Ok(paths.Add(given));
    for (size_t i = 0; i < given.size(); ++i) {
      EXPECT_THAT(names[i], Not(HasSubstr("id=")));
      EXPECT_EQ(paths.Restore(names[i]), given[i]);
    }
  }
}

TEST_F(Remote, ItsOptionsAreRefusedForLocalFiles) {
  const TempDir folder;
  EXPECT_TRUE(
      FailsWith(OpenReader({.paths = {folder.Write("a.csv", NumberedCsv(0, 2))},
                            .options = {{"prefetch_bytes", "1"}}}),
                {"prefetch_bytes", "not on this host"}));
}

// The child lacks the threads that dropping a source waits for.
TEST_F(Remote, AForkedChildCanDropTheSource) {
  PutTables(2, 2);
  std::optional<DataSource> source = Ok(OpenReader(Reader("mem://b/t")));
  const pid_t child = fork();
  if (child == 0) {
    source.reset();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace stoker::test
