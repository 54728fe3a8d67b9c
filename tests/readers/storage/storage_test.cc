// Storage that is a user's own, slow, scarce or changing.

#include <algorithm>
#include <atomic>
#include <climits>
#include <filesystem>
#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "data_workers/readers/storage/file_set.h"
#include "tests/data_workers/fetchers.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

// One folder in memory, whose reads are short.
class MemoryStorage : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    Note("looking up", path);
    if (path == "mem://b" || path == "mem://b/") return FileInfo{true};
    const auto file = files.find(path.substr(8));
    if (file == files.end()) return absl::NotFoundError("no such object");
    return FileInfo{false, std::ssize(file->second)};
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    Note("listing", folder);
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const auto& [name, bytes] : files) names.push_back(name);
    return names;
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    Note("opening", path);
    if (open >= may_open) return absl::Status(refusal, "too many files");
    return std::make_unique<Object>(*this, path);
  }
  bool IsLocal(const std::string& /*path*/) const override { return is_local; }

  bool is_local = true;
  KeyValues files;
  // Is given the like of `listing "mem://b"`.
  std::function<void(const std::string&)> on_call;
  int may_open = INT_MAX;
  absl::StatusCode refusal = absl::StatusCode::kResourceExhausted;
  mutable std::atomic<int> open = 0;
  mutable std::atomic<int> most_open = 0;

 private:
  class Object : public File {
   public:
    Object(const MemoryStorage& storage, const std::string& path)
        : storage_(storage),
          path_(path),
          bytes_(storage.files.at(path.substr(8))) {
      const int now = ++storage.open;
      for (int most = 0;
           most < now && !storage.most_open.compare_exchange_weak(most, now);) {
      }
    }
    ~Object() override { --storage_.open; }
    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      storage_.Note("reading", path_);
      return bytes_.copy(out.data(), std::min<size_t>(out.size(), 7), offset);
    }

   private:
    const MemoryStorage& storage_;
    const std::string path_;
    const std::string& bytes_;
  };

  void Note(std::string_view verb, const std::string& path) const {
    if (on_call) on_call(internal::Cat(verb, " \"", path, "\""));
  }
};

TEST(ReaderStorage, AUsersOwnWorksAndFewFilesAreOpen) {
  const auto storage = std::make_shared<MemoryStorage>();
  for (int i = 0; i < 40; ++i) {
    storage->files[internal::Cat(i, ".csv")] = NumberedCsv(2 * i, 2);
  }
  for (const int mode : {0, 1, 2, 3}) {
    const std::string index = mode % 2 == 0 ? "true" : "false";
    storage->is_local = mode < 2;
    ReaderOptions reader{{"mem://b/*.csv"}, "", {{"columns", "id:int64,name"}}};
    reader.options.insert({{"index", index}, {"max_open_files", "3"}});
    reader.file_system = storage;
    // Indexing takes a thread a core.
    const DataSource source = Ok(OpenReader(reader));
    storage->most_open = 0;
    EXPECT_EQ(ReadSource(source).json, NumberedJson(0, 80));
    EXPECT_EQ(ReadSource(source, {.sampling = {.shuffle = true}}).json.size(),
              NumberedJson(0, 80).size());
    // Each of two threads may hold one that it opens and one that it closes.
    EXPECT_LE(storage->most_open, 3 + 4);
  }
  EXPECT_EQ(storage->open, 0);
}

TEST(ReaderStorage, AStallReportNamesTheFile) {
  const auto storage = std::make_shared<MemoryStorage>();
  storage->files = {{"a.csv", NumberedCsv(0, 2)}, {"b.csv", NumberedCsv(2, 2)}};
  for (const std::string index : {"true", "false"}) {
    storage->on_call = nullptr;
    const DataSource source =
        Ok(OpenReader({{"mem://b"},
                       "",
                       {{"index", index}, {"max_open_files", "1"}},
                       true,
                       storage}));
    Tally entered;
    Tally released;
    storage->on_call = [&](const std::string&) {
      entered.Raise();
      released.Await();
    };
    DataWorkers workers{Workspace(FakeWorld().context)};
    Coordinator* files =
        Ok(workers.AddSource({.name = "files", .num_threads = 1}, source));
    ASSERT_OK(workers.Start());
    entered.Await();
    EXPECT_TRUE(FailsWith(files->queue().Dequeue(absl::ZeroDuration()),
                          {"mem://b/a.csv"}));
    released.Raise();
  }
}

TEST(ReaderStorage, AFileThatShrinksOrIsReplacedIsAnError) {
  const TempDir folder;
  const std::string npy = FileContents(DataPath("kinds/half.npy"));
  const std::vector<std::pair<std::string, KeyValues>> cases = {
      {NumberedCsv(0, 9), {{"index", "true"}, {"on_error", "skip"}}},
      {NumberedCsv(0, 9), {{"index", "false"}, {"on_error", "skip"}}},
      {npy, {{"mmap", "false"}}}};
  for (const auto& [bytes, options] : cases) {
    const std::string path = folder.Write("a", bytes);
    const DataSource source = Ok(OpenReader({{path}, "", options}));
    std::filesystem::resize_file(path, bytes.size() - 5);
    EXPECT_TRUE(FailsWith(ReadSource(source).status, {path, "shrank"}));
  }
  folder.Write("b.csv", NumberedCsv(0, 3));
  folder.Write("c.csv", NumberedCsv(0, 3));
  const DataSource source =
      Ok(OpenReader({{folder.Path("*.csv")}, "", {{"max_open_files", "1"}}}));
  folder.Write("b.csv", NumberedCsv(0, 4));
  EXPECT_TRUE(FailsWith(ReadSource(source).status, {"b.csv", "changed"}));
}

// The storage has no File::Stat, so the path is looked up.
TEST(ReaderStorage, AChangeIsNoticedOnAUsersOwn) {
  const auto storage = std::make_shared<MemoryStorage>();
  for (const std::string index : {"true", "false"}) {
    storage->files = {{"a.csv", NumberedCsv(0, 2)}};
    const DataSource source =
        Ok(OpenReader({{"mem://b"}, "", {{"index", index}}, true, storage}));
    storage->files["a.csv"] = NumberedCsv(1, 3);
    const ReadResult result = ReadSource(source);
    EXPECT_TRUE(FailsWith(result.status, {"a.csv", "changed"}));
    EXPECT_EQ(result.json, "");
  }
}

TEST(ReaderStorage, ALackOfDescriptorsMakesItHoldFewerFiles) {
  const auto storage = std::make_shared<MemoryStorage>();
  for (int i = 0; i < 20; ++i) {
    storage->files[internal::Cat(i, ".csv")] = NumberedCsv(i, 1);
  }
  storage->may_open = 6;
  EXPECT_EQ(
      ReadFiles(
          {{"mem://b"}, "", {{"columns", "id:int64,name"}}, false, storage},
          {.source = {.name = "files", .num_threads = 1}})
          .json,
      NumberedJson(0, 20));
}

TEST(ReaderStorage, OnePassingRefusalDoesNotLeaveItWithOneFile) {
  const auto storage = std::make_shared<MemoryStorage>();
  std::vector<internal::FoundFile> found;
  for (const std::string name : {"a", "b", "c"}) {
    storage->files[name] = "x";
    found.push_back({"mem://b/" + name, {false, 1}});
  }
  const internal::FileSet files({.file_system = storage}, found, 8);
  ASSERT_OK(files.Open(0));
  storage->may_open = 1;
  ASSERT_OK(files.Open(1));
  storage->may_open = INT_MAX;
  for (int file = 0; file < 3; ++file) ASSERT_OK(files.Open(file));
  EXPECT_EQ(storage->open, 3);
}

TEST(ReaderStorage, NoRecordIsSkippedForAFaultOfTheHost) {
  const auto storage = std::make_shared<MemoryStorage>();
  storage->files["a.png"] = FileContents(DataPath("images/grey4.png"));
  const DataSource source =
      Ok(OpenReader({{"mem://b"}, "", {{"on_error", "skip"}}, true, storage}));
  storage->may_open = 0;
  using Code = absl::StatusCode;
  for (const Code code : {Code::kResourceExhausted, Code::kUnauthenticated,
                          Code::kAborted, Code::kUnknown}) {
    storage->refusal = code;
    EXPECT_TRUE(
        FailsWith(ReadSource(source).status, {"a.png", "too many files"}));
  }
}

TEST(ReaderOpening, AStuckCallIsReportedWithItsPathAndThenTimesOut) {
  for (const std::string stuck :
       {R"(listing "mem://b")", R"(looking up "mem://b/b.csv")",
        R"(opening "mem://b/a.csv")", R"(reading "mem://b/a.csv")"}) {
    const auto storage = std::make_shared<MemoryStorage>();
    storage->files = {{"a.csv", NumberedCsv(0, 2)},
                      {"b.csv", NumberedCsv(2, 2)}};
    Tally entered;
    Tally released;
    storage->on_call = [&](const std::string& call) {
      if (call != stuck) return;
      entered.Raise();
      released.Await();
    };
    const FakeWorld world;
    absl::Status status;
    std::thread opener([&] {
      status = OpenReader({.paths = {"mem://b"},
                           .file_system = storage,
                           .context = world.context,
                           .timeout = absl::Minutes(1)})
                   .status();
    });
    entered.Await();
    for (const size_t line : {0, 1}) {
      world.clock->AwaitSleepers(1);
      world.clock->Advance(absl::Seconds(35));
      const std::string report = world.log->AwaitLine(line);
      EXPECT_THAT(report, ::testing::EndsWith(stuck));
      EXPECT_EQ(report.starts_with("timed out"), line == 1);
    }
    released.Raise();
    opener.join();
    EXPECT_TRUE(IsTimeout(status)) << status;
  }
}

TEST(ReaderOpening, CanBeCancelledBeforeAnyCallButNotOnceItIsOver) {
  const auto storage = std::make_shared<MemoryStorage>();
  storage->files = {{"a", NumberedCsv(0, 2)}};
  std::atomic<int> calls = 0;
  storage->on_call = [&](const std::string&) { ++calls; };
  for (int allowed = 0;; ++allowed) {
    calls = 0;
    const absl::StatusOr<DataSource> source =
        OpenReader({.paths = {"mem://b/*"},
                    .options = {{"columns", "id:int64,name"}},
                    .file_system = storage,
                    .cancelled = [&] { return calls >= allowed; }});
    ASSERT_EQ(calls, allowed);
    if (!source.ok()) {
      ASSERT_TRUE(IsStopped(source.status())) << source.status();
      continue;
    }
    EXPECT_GT(allowed, 10);
    EXPECT_EQ(ReadSource(*source).json, NumberedJson(0, 2));
    break;
  }
}

}  // namespace
}  // namespace stoker::test
