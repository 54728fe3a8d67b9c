// Indexes, and resuming through real files.

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include <absl/strings/str_split.h>

#include "tests/readers/changing_files.h"
#include "tests/readers/reading.h"
#include "workspace/base/files.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;

class IndexCache : public ::testing::Test {
 public:
  static constexpr int kLines = 500;

  IndexCache() {
    for (int i = 0; i < kLines; ++i) text += std::string(8000, 'x') + "\n";
    folder.Write("a.txt", text);
  }

  DatasetPtr Open(const std::string& name = "a.txt") const {
    return Ok(OpenReader({{folder.Path(name)},
                          "",
                          {{"index_cache", folder.Path("cache")}},
                          true,
                          storage,
                          world.context}))
        .dataset;
  }
  // How many times the file has been read through since the last call.
  int64_t Passes() const {
    return storage->bytes.exchange(0) / std::ssize(text);
  }
  std::string IndexPath() const {
    for (const auto& entry :
         std::filesystem::directory_iterator(folder.Path("cache"))) {
      if (entry.path().extension() == ".stoker-index") return entry.path();
    }
    return "";
  }

  TempDir folder;
  std::string text;
  FakeWorld world;
  std::shared_ptr<CountingStorage> storage =
      std::make_shared<CountingStorage>();
};

TEST_F(IndexCache, IsBuiltOnceForAllRanks) {
  std::vector<std::thread> ranks;
  ranks.reserve(3);
  for (int rank = 0; rank < 3; ++rank) {
    ranks.emplace_back([&] { EXPECT_EQ(Open()->size(), kLines); });
  }
  for (std::thread& rank : ranks) rank.join();
  EXPECT_EQ(Passes(), 1);
  EXPECT_EQ(Open()->fingerprint(),
            Ok(OpenReader({{folder.Path("a.txt")}})).fingerprint());
  EXPECT_EQ(Passes(), 0);
  EXPECT_LT(std::filesystem::file_size(IndexPath()), 8 * kLines + 100);
}

TEST_F(IndexCache, SurvivesAMoveOfTheFolder) {
  std::filesystem::create_directory(folder.Path("first"));
  folder.Write("first/a.txt", text);
  const uint64_t digest = Open("first/a.txt")->content_digest();
  EXPECT_EQ(Passes(), 1);
  std::filesystem::rename(folder.Path("first"), folder.Path("moved"));
  EXPECT_EQ(Open("moved/a.txt")->content_digest(), digest);
  EXPECT_EQ(Passes(), 0);
}

TEST_F(IndexCache, EachCopyWithTheSameTimeIsReadOnce) {
  std::filesystem::create_directory(folder.Path("copy"));
  RewriteKeepingTime(folder.Path("a.txt"), folder.Path("copy/a.txt"), text);
  for (const int passes : {2, 0}) {
    EXPECT_EQ(Open()->content_digest(), Open("copy/a.txt")->content_digest());
    EXPECT_EQ(Passes(), passes);
  }
  EXPECT_THAT(world.log->lines(), ::testing::IsEmpty());
}

TEST_F(IndexCache, AnEditThatKeepsSizeAndTimeIsNoticed) {
  std::filesystem::create_directory(folder.Path("copy"));
  RewriteKeepingTime(folder.Path("a.txt"), folder.Path("copy/a.txt"), text);
  Open();
  Open("copy/a.txt");
  text[text.size() / 2 + 10] = '\n';
  RewriteKeepingTime(folder.Path("a.txt"), folder.Path("a.txt"), text);
  EXPECT_EQ(Open()->size(), kLines + 1);
  EXPECT_EQ(Open("copy/a.txt")->size(), kLines);
}

// Release 1.0.0 wrote no trailer.
TEST_F(IndexCache, OneWithoutATrailerGetsOneQuietly) {
  Open();
  const std::string sound = FileContents(IndexPath());
  std::filesystem::resize_file(IndexPath(), sound.size() - 4 * 8);
  Passes();
  for (const int passes : {1, 0}) {
    EXPECT_EQ(Open()->size(), kLines);
    EXPECT_EQ(Passes(), passes);
  }
  EXPECT_EQ(FileContents(IndexPath()), sound);
  EXPECT_THAT(world.log->lines(), ::testing::IsEmpty());
}

TEST_F(IndexCache, TheWaitForAnotherRankCanBeCancelled) {
  Open();
  const internal::FileDescriptor lock(
      open((IndexPath() + ".lock").c_str(), O_RDWR));
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  std::filesystem::remove(IndexPath());
  // Calls on the storage read something in between, and the wait does not.
  int64_t read = -1;
  int idle_polls = 0;
  const auto cancelled = [&] {
    const int64_t now = storage->bytes;
    idle_polls = std::exchange(read, now) == now ? idle_polls + 1 : 0;
    return idle_polls > 8;
  };
  EXPECT_TRUE(
      IsStopped(OpenReader({.paths = {folder.Path("a.txt")},
                            .options = {{"index_cache", folder.Path("cache")}},
                            .file_system = storage,
                            .cancelled = cancelled})
                    .status()));
}

TEST_F(IndexCache, CopiesWithOtherTimesKeepOneEach) {
  std::filesystem::create_directory(folder.Path("copy"));
  std::filesystem::last_write_time(
      folder.Write("copy/a.txt", text),
      std::filesystem::last_write_time(folder.Path("a.txt")) +
          std::chrono::seconds(1));
  for (const int passes : {2, 0}) {
    Open();
    Open("copy/a.txt");
    EXPECT_EQ(Passes(), passes);
  }
  EXPECT_THAT(world.log->lines(), ::testing::IsEmpty());
}

TEST_F(IndexCache, OneThatIsStaleDamagedOrNewerIsBuiltAgain) {
  const uint64_t before = Open()->fingerprint();
  const std::string stale = IndexPath();
  const auto time = std::filesystem::last_write_time(folder.Path("a.txt"));
  text[text.size() / 2 + 10] = '\n';
  std::filesystem::last_write_time(folder.Write("a.txt", text),
                                   time + std::chrono::seconds(1));
  EXPECT_EQ(Open()->size(), kLines + 1);
  EXPECT_NE(Open()->fingerprint(), before);
  EXPECT_EQ(Passes(), 2);
  std::filesystem::remove(stale);

  const std::string sound = FileContents(IndexPath());
  // The version, the count of records, and an offset.
  for (const size_t at : {8, 38, 200}) {
    std::string damaged = sound;
    damaged[at] ^= 2;
    std::ofstream(IndexPath(), std::ios::binary) << damaged;
    EXPECT_EQ(Open()->size(), kLines + 1);
    EXPECT_EQ(FileContents(IndexPath()), sound);
  }
  EXPECT_THAT(world.log->lines(),
              ::testing::AllOf(::testing::SizeIs(3),
                               ::testing::Each(HasSubstr("damaged"))));
}

TEST_F(IndexCache, OffsetsAreCheckedEvenIfTheChecksumFits) {
  Open();
  const std::string sound = FileContents(IndexPath());
  const auto set_last_offset = [&](int64_t offset) {
    std::string bytes = sound;
    std::memcpy(&bytes[8 * (4 + kLines)], &offset, 8);
    uint64_t checksum = 0;
    size_t at = 0;
    for (const size_t words : {4, 1, kLines, 2}) {
      checksum =
          HashBytes(std::string_view(bytes).substr(at, 8 * words), checksum);
      at += 8 * words;
    }
    std::memcpy(&bytes[at], &checksum, 8);
    std::ofstream(IndexPath(), std::ios::binary) << bytes;
  };
  for (const int64_t offset : {int64_t{-1}, int64_t{7}, INT64_MAX}) {
    set_last_offset(offset);
    Open();
    EXPECT_EQ(FileContents(IndexPath()), sound) << offset;
  }
  set_last_offset(std::ssize(text));
  EXPECT_TRUE(FailsWith(OpenReader({{folder.Path("a.txt")},
                                    "",
                                    {{"index_cache", folder.Path("cache")}}}),
                        {"a.txt", "past its end", "index_cache"}));
}

TEST_F(IndexCache, ResumingLateReadsNoMoreThanEarly) {
  const DatasetPtr dataset = Open();
  ReadPlan plan{.source = {.name = "files", .batch_size = 10, .num_threads = 1},
                .sampling = {.shuffle = true},
                .batches = 0};
  plan.sampling.resume = ReadSource(dataset, plan).state;
  plan.sampling.resume->position = kLines - 10;
  plan.batches = 1;
  storage->bytes = 0;
  EXPECT_OK(ReadSource(dataset, plan).status);
  EXPECT_EQ(storage->bytes, 10 * 8001);
}

TEST(IndexedFiles, BadRecordsAreListedByTheirLineWithinTheBudget) {
  const TempDir folder;
  const std::string path = folder.Write(
      "a.csv",
      NumberedCsv(0, 300) + "\n300,\"two\nlines\"\nbad,x\n301,y\nworse,z\n");
  for (const std::string index : {"true", "false"}) {
    ReaderOptions reader{
        {path}, "", {{"columns", "id:int64"}, {"index", index}}};
    const ReadResult failed =
        ReadFiles(reader, {.source = {.name = "files", .batch_size = 7}});
    EXPECT_TRUE(FailsWith(failed.status, {"a.csv, line 305: field \"id\""}));
    EXPECT_THAT(failed.json, ::testing::EndsWith("{'id':300}\n"));
    reader.options["on_error"] = "skip";
    const ReadResult skipped = ReadFiles(reader);
    EXPECT_THAT(skipped.json, ::testing::EndsWith("{'id':300}\n{'id':301}\n"));
    EXPECT_THAT(
        skipped.bad_records,
        ::testing::ElementsAre(HasSubstr("line 305"), HasSubstr("line 307")));
    reader.options["max_bad_records"] = "1";
    EXPECT_TRUE(FailsWith(ReadFiles(reader).status, {"line 307"}));
  }
}

TEST(IndexedFiles, CompressedOnesAreStreamedUnlessHeld) {
  const TempDir folder;
  const std::string packed =
      folder.Write("a.csv.gz", Gzipped(NumberedCsv(0, 9)));
  EXPECT_FALSE(Ok(OpenReader({{packed}})).is_indexed());
  EXPECT_TRUE(FailsWith(OpenReader({{packed}, "", {{"index", "true"}}}),
                        {"a.csv.gz", "in_memory=true"}));
  const ReadPlan shuffled{.sampling = {.shuffle = true}};
  EXPECT_EQ(
      ReadFiles({{packed}, "", {{"in_memory", "true"}}}, shuffled).json,
      ReadFiles({{folder.Write("a.csv", NumberedCsv(0, 9))}}, shuffled).json);
}

class FileResume : public ::testing::Test {
 public:
  // Uneven shards, one empty, and a bad record.
  ReaderOptions Shards(std::string (*pack)(const std::string&)) const {
    folder.Write("0.csv", pack(NumberedCsv(0, 17) + "bad,x\n"));
    folder.Write("1.csv", pack(""));
    folder.Write("2.csv", pack("name;id\r\nn17;17\r\n"));
    folder.Write("3.csv", pack(NumberedCsv(18, 7)));
    return {{folder.path()},
            "",
            {{"columns", "id:int64,name"}, {"on_error", "skip"}}};
  }

  static ReadPlan Plan(int rank, int ranks, int threads) {
    return {.source = {.name = "files",
                       .batch_size = 6,
                       .num_threads = threads,
                       .epochs = 3,
                       .seed = 9},
            .sampling = {.shuffle = true, .rank = rank, .world_size = ranks}};
  }

  // Opens the files anew for each step, and passes the state on as text.
  static std::string OneStepAtATime(const ReaderOptions& reader,
                                    bool change_ranks, int rank = 0,
                                    int ranks = 1) {
    std::string json;
    std::optional<DataState> state;
    for (int step = 0;; ++step) {
      if (change_ranks) ranks = 1 + step % 3;
      ReadResult result;
      for (int i = change_ranks ? 0 : rank;
           i < (change_ranks ? ranks : rank + 1); ++i) {
        ReadPlan plan = Plan(i, ranks, 1 + step % 4);
        plan.sampling.resume = state;
        plan.batches = 1;
        result = ReadFiles(reader, plan);
        EXPECT_OK(result.status);
        json += result.json;
      }
      if (!result.status.ok() || result.state == state) return json;
      state = Ok(DataState::Parse(result.state.Serialize()));
    }
  }

  static std::vector<std::string> Sorted(const std::string& json) {
    std::vector<std::string> lines = absl::StrSplit(json, '\n');
    std::sort(lines.begin(), lines.end());
    return lines;
  }

  TempDir folder;
  const std::string three_epochs =
      NumberedJson(0, 25) + NumberedJson(0, 25) + NumberedJson(0, 25);
};

TEST_F(FileResume, IndexedFilesResumeAtEveryStepOnOtherRanksAndThreads) {
  const ReaderOptions reader =
      Shards([](const std::string& text) { return text; });
  const std::string whole = ReadFiles(reader, Plan(0, 1, 2)).json;
  EXPECT_NE(whole, three_epochs);
  EXPECT_EQ(Sorted(whole), Sorted(three_epochs));
  EXPECT_EQ(OneStepAtATime(reader, true), whole);
}

TEST_F(FileResume, CompressedFilesResumeAtEveryStepOnOtherThreads) {
  for (const auto& [pack, ranks] :
       {std::pair(&Gzipped, 1), std::pair(&Zstded, 2)}) {
    ReaderOptions reader = Shards(pack);
    reader.options["shuffle_buffer"] = "5";
    std::string all;
    for (int rank = 0; rank < ranks; ++rank) {
      const std::string whole = ReadFiles(reader, Plan(rank, ranks, 2)).json;
      EXPECT_EQ(OneStepAtATime(reader, false, rank, ranks), whole);
      all += whole;
    }
    EXPECT_NE(all, three_epochs);
    EXPECT_EQ(Sorted(all), Sorted(three_epochs));
  }
}

TEST_F(FileResume, EveryOtherFormatResumesAtEveryStep) {
  for (const std::string name :
       {"tar_from_a_mac/s-000.tar", "tfrecord_examples/train*",
        "jsonl_ragged/d.jsonl", "npy_float32/x.npy",
        "npy_fortran_order/x.npy"}) {
    for (const std::string index : {"true", "false"}) {
      const ReaderOptions reader{{DataPath(name)}, "", {{"index", index}}};
      const ReadResult whole = ReadFiles(reader, Plan(0, 1, 2));
      EXPECT_NE(whole.json, "");
      EXPECT_EQ(OneStepAtATime(reader, index == "true"), whole.json) << name;
    }
  }
}

}  // namespace
}  // namespace stoker::test
