// What pandas, Polars, Spark and Hugging Face leave in Parquet and Arrow files,
// and in their folders. The files are made by data/make_columnar.py.

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

void WriteBelow(const TempDir& folder, const std::string& name,
                const std::string& bytes) {
  std::filesystem::create_directories(
      std::filesystem::path(folder.Path(name)).parent_path());
  folder.Write(name, bytes);
}

TEST(MixedSplits, AreReadWithAWarningInOtherFormatsThanColumnarOnes) {
  const TempDir folder;
  WriteBelow(folder, "test/a.txt", "a\n");
  WriteBelow(folder, "train/a.txt", "b\n");
  const auto log = std::make_shared<CapturedLog>();
  ReaderOptions reader{{folder.path()}};
  reader.context = Context::Create({.log_sink = log});
  EXPECT_EQ(ReadFiles(reader).json, "{'text':'a'}\n{'text':'b'}\n");
  ASSERT_EQ(log->lines().size(), 1);
  EXPECT_NE(log->lines()[0].find(folder.Path("train/*")), std::string::npos);
}

#ifdef STOKER_HAVE_ARROW

std::string WrittenBytes(const std::string& name) {
  return FileContents(DataPath("columnar/" + name));
}

ReadResult ReadWritten(const std::string& name, const KeyValues& options = {},
                       const ReadPlan& plan = {}) {
  return ReadFiles({{DataPath("columnar/" + name)}, "", options}, plan);
}

TEST(MixedSplits, AreRefusedWithTheGlobOfOne) {
  struct Case {
    std::string file, train, test, glob;
  };
  for (const Case& one :
       std::vector<Case>{{"union.arrow", "train/data-00000-of-00001.arrow",
                          "test/data-00000-of-00001.arrow", "train/*"},
                         {"ms.parquet", "data/train-00000-of-00001.parquet",
                          "data/test-00000-of-00001.parquet", "data/train-*"},
                         {"ms.parquet", "en/train/0000.parquet",
                          "en/validation/0000.parquet", "en/train/*"}}) {
    const TempDir folder;
    WriteBelow(folder, one.train, WrittenBytes(one.file));
    WriteBelow(folder, one.test, WrittenBytes(one.file));
    EXPECT_TRUE(FailsWith(ReadFiles({{folder.path()}}).status,
                          {"splits", folder.Path(one.glob)}));
    const std::string rows = ReadWritten(one.file).json;
    ASSERT_NE(rows, "");
    EXPECT_EQ(ReadFiles({{folder.Path(one.glob)}}).json, rows);
    EXPECT_EQ(ReadFiles({{folder.Path("*")}}).json, rows + rows);
    EXPECT_EQ(ReadFiles({{folder.Path(one.train), folder.Path(one.test)}}).json,
              rows + rows);
  }
}

TEST(MixedSplits, AreNeitherPartitionsNorPartsOfOneSplit) {
  for (const auto& [first, second] :
       KeyValues{{"split=train", "split=test"}, {"train_1", "train_2"}}) {
    const TempDir folder;
    WriteBelow(folder, first + "/0.parquet", WrittenBytes("ms.parquet"));
    WriteBelow(folder, second + "/0.parquet", WrittenBytes("ms.parquet"));
    EXPECT_EQ(ReadFiles({{folder.path()}, "", {{"columns", "t"}}}).json,
              "{'t':1000}\n{'t':1000}\n");
  }
}

// The long rows take 1.5 GB, which one batch may not.
TEST(ColumnarWriters, EmptyRowsDoNotSizeTheBatchOfLongOnes) {
  for (const auto& [name, batches] :
       {std::pair{"few_empty.parquet", 1}, {"many_empty.parquet", 350}}) {
    const ReadResult result = ReadWritten(
        name, {},
        {.source = {.name = "files", .batch_size = 200, .num_threads = 1},
         .batches = batches});
    EXPECT_OK(result.status) << name;
    EXPECT_TRUE(result.json.ends_with(std::string(100'000, 'x') + "'}\n"));
  }
}

TEST(ColumnarWriters, ADictionaryMayHoldViews) {
  EXPECT_EQ(ReadWritten("coded_views.arrow", {{"missing", "0"}}).json,
            "{'kind':'more than twelve bytes'}\n{'kind':''}\n{'kind':'a'}\n");
}

TEST(ColumnarWriters, ADecimalBeyondInt64IsAFloatOrABadRecord) {
  const std::string name = "wide_decimal.parquet";
  EXPECT_TRUE(FailsWith(ReadWritten(name).status, {"row 1", "does not fit"}));
  EXPECT_EQ(ReadWritten(name, {{"on_error", "skip"}}).json,
            "{'d':1}\n{'d':3}\n");
  EXPECT_EQ(ReadWritten(name, {{"columns", "d:uint64"}}).json,
            "{'d':1}\n{'d':10000000000000000000}\n{'d':3}\n");
  const TempDir folder;
  const KeyValues as_float = {{"columns", "d:float64"}};
  EXPECT_EQ(
      ReadWritten(name, as_float).json,
      Ok(ReadBothWays(folder.Write("a.csv", "d\n1\n1e19\n3\n"), as_float)));
}

TEST(ColumnarWriters, APermutedTensorIsNotRead) {
  EXPECT_EQ(ReadWritten("tensors.parquet").json, "{'plain':[0,1,2,3,4,5]}\n");
  EXPECT_TRUE(FailsWith(
      ReadWritten("tensors.parquet", {{"columns", "turned:int64[3][2]"}})
          .status,
      {"turned", "permuted"}));
}

TEST(ColumnarWriters, TheSchemaOfAFileWithoutRowsCountsOnlyIfAllAreEmpty) {
  EXPECT_EQ(ReadWritten("{no_rows,ms}.parquet").json, "{'t':1000}\n");
  const DataSource empty =
      Ok(OpenReader({{DataPath("columnar/no_rows.parquet")}}));
  EXPECT_EQ(empty.blobs(), (std::vector<std::string>{"t", "s"}));
}

TEST(ColumnarWriters, ColumnsWithoutANameAreLeftOut) {
  EXPECT_EQ(ReadWritten("unnamed.parquet").json, "{'n':5}\n");
  EXPECT_EQ(
      ReadWritten("unnamed.parquet", {{"columns", "i=__index_level_0__"}}).json,
      "{'i':7}\n");
}

TEST(ColumnarWriters, SparksStreamsKeepATableLog) {
  const TempDir folder;
  WriteBelow(folder, "part-0.parquet", WrittenBytes("ms.parquet"));
  WriteBelow(folder, "_spark_metadata/0", "v1\n");
  EXPECT_TRUE(FailsWith(ReadFiles({{folder.path()}}).status,
                        {"_spark_metadata", "ignore_table_log"}));
  EXPECT_EQ(
      ReadFiles({{folder.path()}, "", {{"ignore_table_log", "true"}}}).json,
      "{'t':1000}\n");
}

TEST(ColumnarWriters, AnImageWithoutBytesIsAnErrorThatPointsToItsPath) {
  EXPECT_TRUE(FailsWith(ReadWritten("image_paths.parquet").status,
                        {"does not hold this file's bytes",
                         "put image=image.path in", "image_paths=image"}));
  EXPECT_TRUE(FailsWith(ReadWritten("image_paths.parquet",
                                    {{"columns", "x=image"}, {"decode", "x"}})
                            .status,
                        {"put x=image.path in", "image_paths=x"}));
}

TEST(ColumnarWriters, AnImageWithoutBytesIsReadFromItsPath) {
  const TempDir folder;
  folder.Write("a.jpg", FileContents(DataPath("images/420.jpg")));
  KeyValues options = {{"image_paths", "image"}, {"size", "1"}};
  const ReadResult expected =
      ReadFiles({{folder.Write("a.csv", "image\na.jpg\n")}, "", options});
  ASSERT_OK(expected.status);
  options["columns"] = "image=image.path";
  const std::string table =
      folder.Write("a.parquet", WrittenBytes("image_paths.parquet"));
  EXPECT_EQ(ReadFiles({{table}, "", options}).json, expected.json);
}

TEST(ColumnarWriters, AnIndexNeedsTheRowsInMemory) {
  EXPECT_TRUE(FailsWith(ReadWritten("ms.parquet", {{"index", "true"}}).status,
                        {"stored by columns", "in_memory=true"}));
}

#endif  // STOKER_HAVE_ARROW

}  // namespace
}  // namespace stoker::test
