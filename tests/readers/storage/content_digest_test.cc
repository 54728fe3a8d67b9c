// Saved states and ranks know their data by its content.

#include "data_workers/readers/storage/content_digest.h"

#include <filesystem>
#include <functional>
#include <latch>
#include <memory>
#include <string>
#include <vector>

#include "data_workers/readers/storage/file_set.h"
#include "stoker/transform.h"
#include "tests/readers/changing_files.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

// Expects that a state resumes before `change`, and is refused after it for its
// content alone.
void ExpectRefusalAfter(const std::function<DataSource()>& open,
                        const std::function<void()>& change) {
  ReadPlan plan{.batches = 1};
  plan.sampling.resume =
      Ok(DataState::Parse(ReadSource(open(), plan).state.Serialize()));
  EXPECT_OK(ReadSource(open(), plan).status);
  change();
  EXPECT_TRUE(FailsWith(ReadSource(open(), plan).status, {"their content"}));
  plan.sampling.resume = plan.sampling.resume->NextEpoch();
  EXPECT_TRUE(FailsWith(ReadSource(open(), plan).status, {"their content"}));

  // A state of release 1.0.0 has no digest, and those that follow it do.
  plan.sampling.resume->content_digest = 0;
  plan.sampling.resume->epoch = 0;
  const ReadResult resumed = ReadSource(open(), plan);
  EXPECT_OK(resumed.status);
  EXPECT_NE(resumed.state.content_digest, 0);
}

void SwapFiles(const std::string& one, const std::string& other) {
  std::filesystem::rename(one, one + "~");
  std::filesystem::rename(other, one);
  std::filesystem::rename(one + "~", other);
}

// The catalogue's check value of CRC-64/XZ. States hold these digests.
TEST(ContentDigest, NeverChanges) {
  const TempDir folder;
  const auto file = Ok(LocalFileSystem()->Open(folder.Write("a", "123456789")));
  EXPECT_EQ(Ok(internal::DigestOfFile(*file, 9, {})), 0x995dc9bbdf1939faU);
  internal::RunningDigest digest;
  ASSERT_OK(digest.Add(*file, 2, std::string_view("345")));
  ASSERT_OK(digest.Add(*file, 0, std::string_view("12")));
  ASSERT_OK(digest.Add(*file, 4, std::string_view("567")));
  ASSERT_OK(digest.ReadUpTo(*file, 9));
  EXPECT_EQ(digest.value(), 0x995dc9bbdf1939faU);

  const auto coverage = [](int64_t size, int64_t files) {
    const auto found = internal::AffordableCoverage(size, files, size * files);
    return std::pair(found.blocks, found.block_bytes);
  };
  EXPECT_EQ(coverage(64 << 20, 1), std::pair(0, 0));
  EXPECT_EQ(coverage(65 << 20, 1), std::pair(128, 16384));
  EXPECT_EQ(coverage(65 << 20, 16), std::pair(32, 16384));
  EXPECT_EQ(coverage(16384, 100'000), std::pair(0, 0));
  EXPECT_EQ(coverage(16385, 100'000), std::pair(3, 5461));
}

TEST(ContentDigest, OneLabelCountsHoweverTheFileIsRead) {
  const TempDir folder;
  std::string lines;
  for (int i = 0; i < 100'000; ++i) lines += "0\n";
  const std::string array = IdxHeaderOfBytes(100'000, 2) + lines;
  const std::vector<std::pair<std::string, KeyValues>> ways = {
      {"a.txt", {}},
      {"a.txt", {{"index", "false"}}},
      {"a.txt", {{"index_cache", folder.Path("cache")}}},
      {"a.idx", {}},
      {"a.idx", {{"mmap", "true"}}},
      {"a.idx", {{"index", "false"}}}};
  for (const auto& way : ways) {
    std::string bytes = way.first == "a.txt" ? lines : array;
    const std::string path = folder.Write(way.first, bytes);
    bytes[100'000] = '1';
    ExpectRefusalAfter(
        [&] {
          return Ok(OpenReader({{path}, "", way.second}));
        },
        [&] { RewriteKeepingTime(path, path, bytes); });
  }
}

TEST(ContentDigest, IsThatOfACopyAndOfAnyWayToIndex) {
  const TempDir folder;
  const auto digest = [&](const std::string& name, const KeyValues& options) {
    const std::string path = WriteSparseIdx(folder, name, 1 << 20, 1);
    return Ok(OpenReader({{path}, "", options})).dataset->content_digest();
  };
  EXPECT_EQ(digest("a.idx", {}), digest("b.idx", {{"mmap", "false"}}));
  EXPECT_EQ(digest("a.idx", {}), digest("c.idx", {{"in_memory", "true"}}));
}

TEST(ContentDigest, LargeFilesAreSampledAllOver) {
  const TempDir folder;
  const auto storage = std::make_shared<CountingStorage>();
  for (const std::string index : {"true", "false"}) {
    const std::string path = WriteSparseIdx(folder, "a.idx", 300 << 20, 1);
    ExpectRefusalAfter(
        [&] {
          storage->bytes = 0;
          DataSource source =
              Ok(OpenReader({{path}, "", {{"index", index}}, true, storage}));
          EXPECT_LT(storage->bytes, 3 << 20);
          return source;
        },
        [&] { PatchFile(path, 100 << 20, std::string(3 << 20, '\1')); });
  }
}

TEST(ContentDigest, AnyTwoShardsThatChangePlacesCount) {
  for (const std::string index : {"true", "false"}) {
    const TempDir folder;
    for (int i = 10; i < 50; ++i) {
      folder.Write(internal::Cat(i, ".txt.gz"),
                   Gzipped(internal::Cat(i, "\n")));
    }
    KeyValues options = {{"index", index}};
    if (index == "true") options["in_memory"] = "true";
    ExpectRefusalAfter(
        [&] {
          return Ok(OpenReader({{folder.path()}, "", options}));
        },
        [&] { SwapFiles(folder.Path("11.txt.gz"), folder.Path("12.txt.gz")); });
  }
}

TEST(ContentDigest, ImagesThatChangeClassesCount) {
  const TempDir folder;
  const std::string png = FileContents(DataPath("images/grey4.png"));
  for (const std::string name : {"cat", "dog"}) {
    std::filesystem::create_directory(folder.Path(name));
    folder.Write(name + "/a.png", png + name);
  }
  ExpectRefusalAfter(
      [&] { return Ok(OpenReader({{folder.path()}})); },
      [&] { SwapFiles(folder.Path("cat/a.png"), folder.Path("dog/a.png")); });
}

TEST(ContentDigest, OfAMillionImagesFewAreRead) {
  const TempDir folder;
  const std::string path = folder.Write("a", "x");
  const auto storage = std::make_shared<CountingStorage>();
  int64_t last = 0;
  ASSERT_OK(internal::DigestOfRecordFiles({storage}, 1'000'000, [&](int64_t i) {
    last = i;
    return internal::FoundFile{path, {.size = 1}};
  }));
  EXPECT_EQ(storage->opens, 4096);
  EXPECT_GT(last, 999'000);
}

TEST(ContentDigest, EveryImageOfASmallFolderCounts) {
  const TempDir folder;
  const std::string paths[] = {folder.Write("a", "x"), folder.Write("b", "y")};
  const auto digest = [&](int64_t odd_one) {
    return Ok(internal::DigestOfRecordFiles(
        {LocalFileSystem()}, 10'000, [&](int64_t i) {
          return internal::FoundFile{paths[i == odd_one], {.size = 1}};
        }));
  };
  // A sample of 4,096 has neither.
  EXPECT_NE(digest(1), digest(3));
}

TEST(ContentDigest, DoesNotDependOnWhereTheBytesAreCut) {
  const TempDir folder;
  std::string bytes;
  for (int i = 0; i < 700'000; ++i) bytes += std::to_string(i);
  const auto digest = [&](const std::string& content,
                          internal::Coverage coverage) {
    const auto file = Ok(LocalFileSystem()->Open(folder.Write("a", content)));
    return Ok(internal::DigestOfFile(*file, std::ssize(content), coverage));
  };
  const auto file = Ok(LocalFileSystem()->Open(folder.Write("b", bytes)));
  internal::RunningDigest whole;
  ASSERT_OK(whole.Add(*file, 0, bytes));
  EXPECT_EQ(digest(bytes, {}), whole.value());
  EXPECT_EQ(digest("", {}), 0);
  EXPECT_EQ(digest("123..456...789", {3, 3}), 0x995dc9bbdf1939faU);
}

// No read returns until all four have begun, so reading in turn would hang.
TEST(ContentDigest, SlowStorageIsAskedForSeveralFilesAtOnce) {
  const TempDir folder;
  const auto storage = std::make_shared<CountingStorage>();
  const auto found = [&](size_t size) {
    const std::string path =
        folder.Write(std::to_string(size), std::string(size, 'x'));
    return internal::FoundFile{path, Ok(storage->Stat(path))};
  };
  const internal::FoundFile small = found(1);
  const internal::FileSet shards({storage}, {small, small, small, small});
  const std::function<absl::StatusOr<uint64_t>()> digests[] = {
      [&] { return shards.ContentDigest(); },
      [&] {
        return internal::DigestOfRecordFiles(
            {storage}, 4, [&](int64_t) -> const auto& { return small; });
      }};
  for (const auto& digest : digests) {
    std::latch begun(4);
    storage->before_read = [&] { begun.arrive_and_wait(); };
    EXPECT_OK(digest());
  }
}

TEST(ContentDigest, PassesThroughWhatWrapsTheData) {
  const TempDir folder;
  const std::string path = folder.Path("a.idx");
  const std::string other = WriteSparseIdx(folder, "b.idx", 100'000, 1);
  const auto open = [&](const KeyValues& options = {}) {
    return Ok(OpenReader({{path}, "", options}));
  };
  const auto zipped = [&](const std::string& index) {
    return Ok(OpenReader(
        {{other},
         "",
         {{"zip", path}, {"zip.columns", "label=data"}, {"index", index}}}));
  };
  const std::function<DataSource()> wrappers[] = {
      [&] { return zipped("true"); }, [&] { return zipped("false"); },
      [&] { return Ok(SplitDataset(open().dataset, {})).train; },
      [&] {
        return Ok(
            Mix({{Ok(OpenReader({{other}}))}, {open({{"index", "false"}})}}));
      },
      [&] { return Ok(Filter(open(), [](Sample&) { return true; })); }};
  for (const auto& wrapped : wrappers) {
    WriteSparseIdx(folder, "a.idx", 100'000, 1);
    ExpectRefusalAfter(wrapped, [&] { PatchFile(path, 50'000, "\1"); });
  }
}

}  // namespace
}  // namespace stoker::test
