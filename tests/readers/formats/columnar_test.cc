// Parquet and Arrow files, against what pyarrow wrote and read back. The files
// are made by data/make_columnar.py.

#ifdef STOKER_HAVE_ARROW

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "tests/local_storage.h"
#include "tests/readers/reading.h"
#include "tests/readers/storage/fake_bucket.h"

namespace stoker::test {
namespace {

std::string Columnar(const std::string& name) {
  return DataPath("columnar/" + name);
}

std::vector<std::string> SortedRows(const std::string& json) {
  std::vector<std::string> rows = absl::StrSplit(json, '\n', absl::SkipEmpty());
  std::ranges::sort(rows);
  return rows;
}

// Rows are copied in runs when they are read in order, and are packed one by
// one otherwise. It expects the same of both.
ReadResult ReadColumnar(const std::string& path, KeyValues options = {}) {
  // An error names its thread.
  const ReadPlan plan{
      .source = {.name = "files", .batch_size = 4, .num_threads = 1}};
  ReadResult in_runs = ReadFiles({{path}, "", options}, plan);
  options["in_memory"] = "true";
  const ReadResult packed = ReadFiles({{path}, "", options}, plan);
  EXPECT_EQ(packed.status, in_runs.status);
  EXPECT_EQ(packed.json, in_runs.json);
  EXPECT_EQ(packed.bad_records, in_runs.bad_records);
  return in_runs;
}

std::string RowsOf(const std::string& path, const KeyValues& options = {}) {
  const ReadResult result = ReadColumnar(path, options);
  EXPECT_OK(result.status);
  return result.json;
}

absl::Status ColumnarError(const std::string& path,
                           const KeyValues& options = {}) {
  return ReadColumnar(path, options).status;
}

// Copies a test file to `name` in the folder, and returns its path.
std::string PlaceColumnar(const TempDir& folder, const std::string& file,
                          const std::string& name) {
  std::filesystem::create_directories(
      std::filesystem::path(folder.Path(name)).parent_path());
  return folder.Write(name, FileContents(Columnar(file)));
}

std::vector<nlohmann::json> ParsedRows(std::string json) {
  std::ranges::replace(json, '\'', '"');
  std::vector<nlohmann::json> rows;
  for (const auto line : absl::StrSplit(json, '\n', absl::SkipEmpty())) {
    rows.push_back(nlohmann::json::parse(std::string(line)));
  }
  return rows;
}

TEST(Columnar, GivesEveryTypeAsPyarrowDoes) {
  const auto expected = ParsedRows(FileContents(Columnar("types.jsonl")));
  ASSERT_EQ(expected.size(), 7);
  const TempDir folder;
  for (const char* name : {"types.parquet", "types.feather", "types.arrow"}) {
    SCOPED_TRACE(name);
    // Without an extension, the content tells the format.
    EXPECT_EQ(ParsedRows(RowsOf(PlaceColumnar(folder, name, "plain"))),
              expected);
    const auto some = ParsedRows(
        RowsOf(Columnar(name), {{"columns", "c=user.home.city,tags.value"}}));
    ASSERT_EQ(some.size(), 7);
    EXPECT_EQ(some[6], nlohmann::json({{"c", expected[6]["user.home.city"]},
                                       {"tags.value", {0, 1}}}));
  }
}

// CTest runs each test in a process of its own, so this one loads the module.
TEST(Columnar, MayBeOpenedOnAThreadThatEnds) {
  absl::StatusOr<DataSource> source;
  std::thread([&] {
    source = OpenReader({{Columnar("groups.parquet")}});
  }).join();
  EXPECT_EQ(ReadSource(Ok(source)).json, NumberedJson(0, 240));
}

TEST(Columnar, ANullIsAGap) {
  const std::string path = Columnar("gaps.parquet");
  for (const char* field : {"n", "text", "ids", "user.id", "nothing"}) {
    EXPECT_TRUE(FailsWith(ColumnarError(path, {{"columns", field}}),
                          {"gaps.parquet, row ", field, "set missing"}));
  }
  EXPECT_EQ(RowsOf(path, {{"missing", "-1"}}),
            "{'n':1,'text':'a','ids':[],'user.id':1}\n"
            "{'n':-1,'text':'b','ids':[1,-1],'user.id':-1}\n"
            "{'n':3,'text':'','ids':[2,3],'user.id':3}\n");
  EXPECT_EQ(RowsOf(path, {{"missing", "9"},
                          {"columns",
                           "n:int8[],ids:int8[2],grid:string[1][2],"
                           "nothing:int8"}}),
            "{'n':[1],'ids':[9,9],'grid':[['1','2']],'nothing':9}\n"
            "{'n':[],'ids':[1,9],'grid':[['','']],'nothing':9}\n"
            "{'n':[3],'ids':[2,3],'grid':[['3','4']],'nothing':9}\n");
  EXPECT_TRUE(FailsWith(
      ColumnarError(path, {{"missing", "-1"}, {"columns", "n:uint8"}}),
      {"row 1", "option missing", "uint8"}));
  const ReadResult skipped =
      ReadColumnar(path, {{"columns", "n,ids"}, {"on_error", "skip"}});
  EXPECT_EQ(skipped.json, "{'n':3,'ids':[2,3]}\n");
  EXPECT_EQ(skipped.bad_records.size(), 2);
}

TEST(Columnar, AValueThatDoesNotFitItsTypeIsABadRecord) {
  const std::string path = Columnar("casts.parquet");
  const auto expect = [&](const std::string& column, const std::string& rows,
                          const std::vector<std::string>& fault) {
    EXPECT_TRUE(FailsWith(ColumnarError(path, {{"columns", column}}), fault));
    EXPECT_EQ(RowsOf(path, {{"columns", column}, {"on_error", "skip"}}), rows);
  };
  expect("n:uint8", "{'n':1}\n{'n':3}\n", {"row 1", "300 does not fit uint8"});
  expect("n:int8", "{'n':1}\n{'n':3}\n", {"row 1", "300 does not fit int8"});
  expect("x:int64", "{'x':1}\n{'x':2}\n", {"row 2", "2.5 does not fit"});
  expect("digits:int32", "{'digits':7}\n{'digits':8}\n", {"row 2", "nine"});
  expect("boxes:int8[][2]", "{'boxes':[[1,2],[3,4]]}\n{'boxes':[]}\n",
         {"row 2", "an inner list has 1 items"});
  expect("boxes:int8[2][2]", "{'boxes':[[1,2],[3,4]]}\n", {"row 1", "needs 4"});
  EXPECT_TRUE(FailsWith(
      ColumnarError(path, {{"columns", "digits"}, {"max_record_bytes", "6"}}),
      {"row 2", "max_record_bytes"}));
  EXPECT_THAT(RowsOf(path, {{"columns", "day:string,n:string,x:float32"}}),
              testing::EndsWith("{'day':'2024-02-29','n':'3','x':2.5}\n"));
  EXPECT_EQ(RowsOf(Columnar("int96.parquet")), "{'t':253370764800000000}\n");
}

TEST(Columnar, AFieldThatMakesNoBlobIsAnErrorOnlyIfAskedFor) {
  const std::string path = Columnar("union.arrow");
  const FakeWorld world;
  EXPECT_EQ(ReadFiles({.paths = {path}, .context = world.context}).json,
            "{'n':5}\n{'n':6}\n");
  EXPECT_THAT(world.log->lines(),
              testing::ElementsAre(testing::HasSubstr("left out \"either\"")));
  EXPECT_TRUE(FailsWith(ColumnarError(path, {{"columns", "either"}}),
                        {"union.arrow", "either", "sparse_union"}));
  const std::string casts = Columnar("casts.parquet");
  EXPECT_TRUE(FailsWith(ColumnarError(casts, {{"columns", "boxes"}}),
                        {"int64[][]", "need a size"}));
  EXPECT_TRUE(FailsWith(ColumnarError(casts, {{"columns", "boxes:int8[]"}}),
                        {"not nested as int8[]"}));
  EXPECT_TRUE(FailsWith(ColumnarError(casts, {{"columns", "digit"}}),
                        {"no field", "mean \"digits\""}));
}

TEST(Columnar, DecodesTheImageStructsOfHuggingFace) {
  const std::string path = Columnar("images.parquet");
  EXPECT_EQ(RowsOf(path, {{"decode", "image"}}), "{'image':[[[1,2,3]]]}\n");
  EXPECT_EQ(RowsOf(path, {{"columns", "image,image.path"}, {"size", "1"}}),
            "{'image':[[[1,2,3]]],'image.path':'a.png'}\n");
}

TEST(Columnar, MatchesTheFieldsOfFilesByName) {
  const std::string both = Columnar("{a,b}.parquet");
  EXPECT_EQ(RowsOf(both, {{"columns", "n,x:float32,old"}, {"missing", "0"}}),
            "{'n':1,'x':1,'old':'o'}\n"
            "{'n':1099511627776,'x':2.5,'old':''}\n");
  EXPECT_TRUE(FailsWith(ColumnarError(both, {{"columns", "x"}}),
                        {"b.parquet", "double", "int64 in", "a.parquet"}));
  EXPECT_TRUE(FailsWith(ColumnarError(both, {{"columns", "old"}}),
                        {"b.parquet: it lacks", "a.parquet", "missing"}));
  EXPECT_TRUE(FailsWith(
      ColumnarError(Columnar("{ms,us}.parquet"), {{"columns", "t:int64"}}),
      {"timestamp[us]", "timestamp[ms]"}));
}

TEST(Columnar, PartitionFoldersAreColumns) {
  const TempDir folder;
  PlaceColumnar(folder, "ms.parquet", "year=2024/zip=007/0.parquet");
  PlaceColumnar(folder, "ms.parquet", "year=2025/zip=a%2Fb/0.parquet");
  PlaceColumnar(folder, "ms.parquet", "_common_metadata");
  EXPECT_EQ(RowsOf(folder.path()),
            "{'t':1000,'year':2024,'zip':'007'}\n"
            "{'t':1000,'year':2025,'zip':'a/b'}\n");
  PlaceColumnar(folder, "ms.parquet",
                "year=__HIVE_DEFAULT_PARTITION__/0.parquet");
  EXPECT_EQ(RowsOf(folder.path(), {{"columns", "year"}, {"missing", "-1"}}),
            "{'year':2024}\n{'year':2025}\n{'year':-1}\n");
}

TEST(Columnar, RefusesATableWhoseLogSaysWhichRowsCount) {
  for (const auto& [log, kind] :
       KeyValues{{"data/_delta_log/0.json", "Delta"},
                 {"metadata/v1.metadata.json", "Iceberg"},
                 {"data/.hoodie/a", "Hudi"}}) {
    const TempDir folder;
    PlaceColumnar(folder, "ms.parquet", "data/p=1/0.parquet");
    PlaceColumnar(folder, "types.jsonl", log);
    const std::string data = folder.Path("data");
    EXPECT_TRUE(FailsWith(ColumnarError(data), {kind, "ignore_table_log"}));
    EXPECT_EQ(RowsOf(data, {{"ignore_table_log", "true"}}),
              "{'t':1000,'p':1}\n");
  }
}

TEST(Columnar, ReadsAFolderThatHuggingFaceSaved) {
  const TempDir folder;
  const std::string data =
      PlaceColumnar(folder, "types.arrow", "data-00000-of-00001.arrow");
  folder.Write("state.json", "{}");
  folder.Write("dataset_info.json", "{}");
  EXPECT_EQ(RowsOf(folder.path()), RowsOf(data));
  PlaceColumnar(folder, "types.arrow", "cache-0123456789abcdef.arrow");
  EXPECT_TRUE(FailsWith(ColumnarError(folder.path()), {"cache-", "repeat"}));
}

TEST(Columnar, RefusesFilesThatAreDamagedOrCutShort) {
  const TempDir folder;
  for (const std::string name :
       {"types.parquet", "types.feather", "types.arrow"}) {
    const std::string bytes = FileContents(Columnar(name));
    for (const size_t size : {size_t{0}, size_t{100}, bytes.size() - 20}) {
      const std::string path = folder.Write(name, bytes.substr(0, size));
      EXPECT_TRUE(FailsWith(ReadFiles({{path}}).status, {name, "cut short"}));
    }
  }
  const std::string stream = FileContents(Columnar("types.arrow"));
  EXPECT_TRUE(FailsWith(
      ReadFiles({{folder.Write("two.arrow", stream + stream)}}).status,
      {"more bytes follow"}));

  std::string bytes = FileContents(Columnar("groups.parquet"));
  bytes[bytes.find("n105")] = 'm';
  const std::string path = folder.Write("flipped.parquet", bytes);
  const ReadResult result =
      ReadFiles({{path}, "", {{"on_error", "skip"}}},
                {.source = {.name = "files", .batch_size = 10}});
  EXPECT_TRUE(FailsWith(result.status, {"flipped.parquet", "CRC"}));
  EXPECT_EQ(result.json, NumberedJson(0, 100));
}

TEST(Columnar, DecodesLongRepeatedStringsAFewAtATime) {
  const ReadResult result =
      ReadFiles({{Columnar("repeats.parquet")}},
                {.source = {.name = "files", .batch_size = 1, .num_threads = 1},
                 .batches = 1});
  EXPECT_OK(result.status);
  EXPECT_TRUE(result.json == "{'text':'" + std::string(1 << 20, 'x') + "'}\n");
}

TEST(Columnar, RanksShareOneFileAndResumeExactly) {
  const ReaderOptions reader{{Columnar("groups.parquet")}};
  for (const bool shuffle : {false, true}) {
    std::string all;
    for (int rank = 0; rank < 5; ++rank) {
      ReadPlan plan{.source = {.name = "files", .batch_size = 25},
                    .sampling = {shuffle, rank, 5}};
      const std::string whole = ReadFiles(reader, plan).json;
      EXPECT_NEAR(SortedRows(whole).size(), 48, 2);
      all += whole;
      plan.batches = 5;
      const ReadResult first = ReadFiles(reader, plan);
      plan.batches = INT64_MAX;
      plan.sampling.resume = first.state;
      EXPECT_EQ(first.json + ReadFiles(reader, plan).json, whole);
    }
    // In order, only the row groups at the ranks' borders are dealt out.
    EXPECT_EQ(all.starts_with(NumberedJson(0, 40)), !shuffle);
    EXPECT_EQ(SortedRows(all), SortedRows(NumberedJson(0, 240)));
  }
}

TEST(Columnar, ResumesDeepInALargeRowGroup) {
  const ReaderOptions reader{{Columnar("one_group.parquet")}};
  DataWorkers workers{Workspace()};
  Coordinator* source = Ok(workers.AddSource(
      {.name = "files", .batch_size = 69'999}, Ok(OpenReader(reader))));
  ASSERT_OK(workers.Start());
  Ok(source->queue().Dequeue());
  const Batch second = Ok(source->queue().Dequeue());
  EXPECT_EQ(ReadFiles(reader,
                      {.sampling = {.resume = Ok(source->StateAfter(second))}})
                .json,
            "{'id':139998,'twice':279996}\n{'id':139999,'twice':279998}\n");
}

TEST(Columnar, IsZippedFileByFile) {
  const TempDir folder;
  const ReadResult result =
      ReadFiles({{Columnar("groups.parquet")},
                 "",
                 {{"columns", "id"},
                  {"zip", folder.Write("a.csv", NumberedCsv(0, 240))},
                  {"zip.columns", "name"}}});
  EXPECT_OK(result.status);
  EXPECT_EQ(result.json, NumberedJson(0, 240));
}

// Counts the bytes that are read, and can make the reads fail.
class ColumnarStorage : public LocalStorage {
 public:
  explicit ColumnarStorage(bool is_local) : is_local_(is_local) {}

  bool IsLocal(const std::string& /*path*/) const override { return is_local_; }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return std::make_unique<CountedFile>(Ok(LocalStorage::Open(path)), *this);
  }

  mutable std::atomic<int64_t> bytes = 0;
  std::atomic<bool> refuses = false;

 private:
  class CountedFile : public File {
   public:
    CountedFile(std::unique_ptr<File> file, const ColumnarStorage& storage)
        : file_(std::move(file)), storage_(storage) {}

    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      if (storage_.refuses) return absl::PermissionDeniedError("no entry");
      storage_.bytes += std::ssize(out);
      return file_->Read(offset, out);
    }

   private:
    const std::unique_ptr<File> file_;
    const ColumnarStorage& storage_;
  };

  const bool is_local_;
};

TEST(Columnar, ARankReadsOnlyItsRowGroupsAndTheChosenColumns) {
  const auto storage = std::make_shared<ColumnarStorage>(true);
  const DataSource source =
      Ok(OpenReader({.paths = {Columnar("groups.parquet")},
                     .options = {{"columns", "id"}},
                     .file_system = storage}));
  storage->bytes = 0;
  const ReadResult result = ReadSource(source, {.sampling = {false, 1, 3}});
  EXPECT_EQ(SortedRows(result.json).size(), 80);
  // Each value takes 8 bytes, and each page has a header.
  EXPECT_GE(storage->bytes, 80 * 8);
  EXPECT_LE(storage->bytes, 80 * 8 + 4 * 50);
}

TEST(Columnar, FetchesTheColumnsOfARemoteRowGroupInOneRequest) {
  const auto bucket = std::make_shared<FakeBucket>();
  bucket->Put("mem://b/a.parquet", FileContents(Columnar("groups.parquet")));
  const DataSource source =
      Ok(OpenReader({.paths = {"mem://b/a.parquet"}, .file_system = bucket}));
  const int64_t before = bucket->count("read");
  EXPECT_EQ(ReadSource(source).json, NumberedJson(0, 240));
  EXPECT_EQ(bucket->count("read") - before, 12);

  // Zipping makes one shard of the file, whose small groups share a request.
  const TempDir folder;
  const DataSource zipped = Ok(OpenReader(
      {.paths = {"mem://b/a.parquet"},
       .options = {{"zip", folder.Write("a.txt", NumberedJson(0, 240))}},
       .file_system = FileSystemByScheme({{"mem", bucket}})}));
  const int64_t before_zipped = bucket->count("read");
  EXPECT_EQ(SortedRows(ReadSource(zipped).json).size(), 240);
  EXPECT_EQ(bucket->count("read") - before_zipped, 1);
}

TEST(Columnar, ReadsTheSameFromRemoteStorageAndPassesOnItsErrors) {
  for (const char* name : {"types.parquet", "types.feather", "types.arrow"}) {
    const auto storage = std::make_shared<ColumnarStorage>(false);
    const DataSource source =
        Ok(OpenReader({.paths = {Columnar(name)}, .file_system = storage}));
    EXPECT_EQ(ReadSource(source).json, RowsOf(Columnar(name)));
    storage->refuses = true;
    const absl::Status error = ReadSource(source).status;
    EXPECT_TRUE(absl::IsPermissionDenied(error)) << error;
    EXPECT_TRUE(FailsWith(error, {name, "no entry"}));
  }
}

}  // namespace
}  // namespace stoker::test

#endif  // STOKER_HAVE_ARROW
