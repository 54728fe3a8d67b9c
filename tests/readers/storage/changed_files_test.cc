// Files that change while a source is open.

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/readers/changing_files.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

using FileChanges =
    std::map<std::string, std::function<void(const std::string& path)>>;

// Each puts other bytes at the path, near the start of a file of any size.
FileChanges ChangesOfContent() {
  return {{"overwritten", [](const auto& path) { PatchFile(path, 13, "77"); }},
          {"overwritten, and the time set back",
           [](const auto& path) {
             const auto time = std::filesystem::last_write_time(path);
             PatchFile(path, 13, "77");
             std::filesystem::last_write_time(path, time);
           }},
          {"truncated",
           [](const auto& path) { std::filesystem::resize_file(path, 13); }},
          {"appended to", [](const auto& path) {
             std::ofstream(path, std::ios::app) << "7\n";
           }}};
}

FileChanges ChangesOfAttributes() {
  return {{"chmod",
           [](const auto& path) {
             std::filesystem::permissions(path,
                                          std::filesystem::perms::owner_read);
           }},
          {"linked", [](const auto& path) {
             std::filesystem::create_hard_link(path, path + ".link");
           }}};
}

FileChanges ChangesOfPath() {
  return {{"unlinked", [](const auto& path) { std::filesystem::remove(path); }},
          {"renamed",
           [](const auto& path) { std::filesystem::rename(path, path + "~"); }},
          {"replaced", [](const auto& path) {
             std::ofstream(path + "~") << "7\n";
             std::filesystem::rename(path + "~", path);
           }}};
}

// Writes a file into the folder, and returns how to read it.
using MakeReader = std::function<ReaderOptions(const TempDir&)>;

// Each reads its file after it is opened. The first path is that of the file.
std::vector<MakeReader> ReadersOfOpenFiles() {
  std::vector<MakeReader> readers;
  const auto add = [&](const std::string& name, const std::string& bytes,
                       const KeyValues& options) {
    readers.emplace_back([=](const TempDir& folder) {
      return ReaderOptions{{folder.Write(name, bytes)}, "", options};
    });
  };
  for (const std::string index : {"true", "false"}) {
    const KeyValues options = {{"index", index}, {"on_error", "skip"}};
    add("a.csv", NumberedCsv(0, 9), options);
    add("a.txt", NumberedCsv(0, 9), options);
    add("a.jsonl", "{\"a\":1}\n{\"a\":222}\n", options);
    add("a.tar", FileContents(DataPath("images/shard.tar")), options);
    add("a.tfrecord", FileContents(DataPath("images/shard.tfrecord")), options);
    // These are too large for a digest of all their bytes.
    readers.emplace_back([=](const TempDir& folder) {
      return ReaderOptions{
          {WriteSparseIdx(folder, "large.idx", 100 << 20, 3)}, "", options};
    });
  }
  const std::string array = IdxHeaderOfBytes(4, 2) + "abcdefgh";
  add("a.csv.gz", Gzipped(NumberedCsv(0, 9)), {});
  add("a.idx.zst", Zstded(array), {{"index", "false"}});
  add("a.idx", array, {{"mmap", "false"}});
  return readers;
}

const ReadPlan kTwoBatches = {.batches = 2};

TEST(ChangedFiles, GiveAnErrorAndNoSample) {
  for (const MakeReader& make : ReadersOfOpenFiles()) {
    for (const auto& [name, change] : ChangesOfContent()) {
      const TempDir folder;
      const ReaderOptions reader = make(folder);
      const std::string& path = reader.paths[0];
      const DataSource source = Ok(OpenReader(reader));
      change(path);
      const ReadResult result = ReadSource(source, kTwoBatches);
      EXPECT_TRUE(FailsWith(result.status, {path, "changed"})) << path << name;
      EXPECT_EQ(result.json, "") << path << name;
    }
  }
}

TEST(ChangedFiles, OtherChangesToAnOpenFileDoNoHarm) {
  FileChanges changes = ChangesOfAttributes();
  changes.merge(ChangesOfPath());
  for (const MakeReader& make : ReadersOfOpenFiles()) {
    for (const auto& [name, change] : changes) {
      const TempDir folder;
      const ReaderOptions reader = make(folder);
      const DataSource source = Ok(OpenReader(reader));
      const std::string before = ReadSource(source, kTwoBatches).json;
      change(reader.paths[0]);
      const ReadResult after = ReadSource(source, kTwoBatches);
      EXPECT_OK(after.status) << name;
      EXPECT_EQ(after.json, before) << reader.paths[0] << name;
    }
  }
}

TEST(ChangedFiles, ATouchDoesNoHarmWhereAllTheContentIsKnown) {
  const TempDir folder;
  const std::string path = folder.Write("a.csv", NumberedCsv(0, 9));
  for (const std::string index : {"true", "false"}) {
    const DataSource source = Ok(OpenReader(
        {{path}, "", {{"columns", "id:int64,name"}, {"index", index}}}));
    PatchFile(path, 0, "id");
    EXPECT_EQ(ReadSource(source).json, NumberedJson(0, 9));
  }
}

TEST(ChangedFiles, AChmodHidesNoEdit) {
  const TempDir folder;
  for (const std::string& path :
       {folder.Write("a.csv", NumberedCsv(0, 9)),
        WriteSparseIdx(folder, "large.idx", 100 << 20, 3)}) {
    const DataSource source = Ok(OpenReader({{path}}));
    ChangesOfContent()["overwritten, and the time set back"](path);
    ChangesOfAttributes()["chmod"](path);
    EXPECT_TRUE(FailsWith(ReadSource(source, kTwoBatches).status, {"changed"}));
  }
}

TEST(ChangedFiles, AClosedFileIsJudgedByItsContent) {
  for (const std::string index : {"true", "false"}) {
    for (const int first : {0, 1}) {
      const TempDir folder;
      const std::string path = folder.Write("a.csv", NumberedCsv(0, 3));
      folder.Write("b.csv", NumberedCsv(3, 3));
      const DataSource source = Ok(OpenReader({{folder.path()},
                                               "",
                                               {{"columns", "id:int64,name"},
                                                {"index", index},
                                                {"max_open_files", "1"}}}));
      RewriteKeepingTime(path, folder.Path("new"), NumberedCsv(first, 3));
      std::filesystem::rename(folder.Path("new"), path);
      const ReadResult result = ReadSource(source);
      EXPECT_EQ(result.json, first == 0 ? NumberedJson(0, 6) : "");
      EXPECT_EQ(result.status.ok(), first == 0) << result.status;
    }
  }
}

TEST(ChangedFiles, BytesOfAnEditThatWasUndoneAreReadAgain) {
  const TempDir folder;
  const auto storage = std::make_shared<CountingStorage>();
  for (const std::string index : {"true", "false"}) {
    const std::string path = folder.Write("a.txt", "old\n");
    const DataSource source =
        Ok(OpenReader({{path}, "", {{"index", index}}, true, storage}));
    ASSERT_OK(ReadSource(source).status);
    // A stream first probes for a compression.
    const int target = index == "true" ? 1 : 2;
    int reads = 0;
    storage->before_read = [&] {
      if (++reads == target) PatchFile(path, 0, "new");
    };
    storage->after_read = [&] {
      if (reads == target) PatchFile(path, 0, "old");
    };
    EXPECT_EQ(
        ReadSource(source, {.source = {.name = "files", .num_threads = 1}})
            .json,
        "{'text':'old'}\n");
    EXPECT_GT(reads, target);
    storage->before_read = storage->after_read = nullptr;
  }
}

TEST(ChangedFiles, ASmallArrayKeepsItsOldRows) {
  for (const auto& [name, change] : ChangesOfContent()) {
    const TempDir folder;
    const std::string path =
        folder.Write("a.idx", IdxHeaderOfBytes(2, 2) + "\1\2\3\4");
    const DataSource source = Ok(OpenReader({{path}}));
    change(path);
    EXPECT_EQ(ReadSource(source).json, "{'data':[1,2]}\n{'data':[3,4]}\n");
  }
}

TEST(ChangedFiles, ALargeArrayThatLosesItsPagesEndsNoProcess) {
  const TempDir folder;
  const std::string path = WriteSparseIdx(folder, "a.idx", 100 << 20, 3);
  const DataSource source = Ok(OpenReader({{path}}));
  std::filesystem::resize_file(path, 0);
  EXPECT_TRUE(
      FailsWith(ReadSource(source, {.sampling = {.shuffle = true}}).status,
                {"a.idx", "changed", "shrank"}));
}

TEST(ChangedFiles, AnImageIsNeverSkippedForAChange) {
  FileChanges harmful = ChangesOfContent();
  harmful.merge(ChangesOfPath());
  for (const bool is_harmful : {true, false}) {
    for (const auto& [name, change] :
         is_harmful ? harmful : ChangesOfAttributes()) {
      const TempDir folder;
      const std::string path =
          folder.Write("a.png", FileContents(DataPath("images/grey4.png")));
      const DataSource source =
          Ok(OpenReader({{path}, "", {{"on_error", "skip"}}}));
      change(path);
      const ReadResult result = ReadSource(source);
      EXPECT_EQ(result.json.empty(), is_harmful) << name;
      EXPECT_EQ(!!FailsWith(result.status, {path, "changed"}), is_harmful)
          << name << ": " << result.status;
    }
  }
}

TEST(ChangedFiles, EachFileIsCheckedOnceACall) {
  const TempDir folder;
  for (int i = 0; i < 4; ++i) {
    folder.Write(internal::Cat(i, ".csv"), NumberedCsv(100 * i, 100));
  }
  const auto storage = std::make_shared<CountingStorage>();
  const DataSource source =
      Ok(OpenReader({{folder.path()}, "", {}, true, storage}));
  storage->checks = 0;
  ASSERT_OK(ReadSource(source, {.source = {.name = "files", .batch_size = 200},
                                .sampling = {.shuffle = true}})
                .status);
  EXPECT_EQ(storage->checks, 2 * 4);
}

TEST(ChangedFiles, EveryFileOfACallIsCheckedAmongMany) {
  const TempDir folder;
  for (int i = 0; i < 70; ++i) folder.Write(internal::Cat(i, ".txt"), "old\n");
  const DataSource source =
      Ok(OpenReader({{folder.path()}, "", {{"max_open_files", "70"}}}));
  PatchFile(folder.Path("1.txt"), 0, "new");
  const ReadResult result =
      ReadSource(source, {.source = {.name = "files", .batch_size = 70}});
  EXPECT_TRUE(FailsWith(result.status, {"/1.txt", "changed"}));
  EXPECT_THAT(result.json, ::testing::Not(::testing::HasSubstr("new")));
}

// Its open files are local ones, whose versions are not those of its paths.
class OwnVersionStorage : public LocalStorage {
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return FileInfo{.size = Ok(LocalStorage::Stat(path)).size, .version = 7};
  }
};

TEST(ChangedFiles, StorageMayWrapLocalFilesWithVersionsOfItsOwn) {
  for (const std::string name : {"images/grey4.png", "jsonl_ragged/d.jsonl"}) {
    EXPECT_OK(ReadFiles({.paths = {DataPath(name)},
                         .file_system = std::make_shared<OwnVersionStorage>()})
                  .status);
  }
}

}  // namespace
}  // namespace stoker::test
