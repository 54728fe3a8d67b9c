// Which files of folders, globs and archives are read: all data, and each once.

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "data_workers/readers/records/scattered_members.h"
#include "tests/local_storage.h"
#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

constexpr char kLfsPointer[] =
    "version https://git-lfs.github.com/spec/v1\n"
    "oid sha256:"
    "0a2e08fe3a5110cb7d18bcf85695814097641806d99e762a0a111cc1460bf74b\n"
    "size 48211977\n";
constexpr char kAnnexPointer[] =
    "/annex/objects/SHA256E-s31390--f50d7ac4c6b9031379986bc362fcefb6.csv\n";
constexpr char kAnnexLink[] =
    "../.git/annex/objects/x7/Kp/MD5E-s9--f50d7ac4.csv/MD5E-s9--f50d7ac4.csv";
constexpr char kDvcFile[] =
    "outs:\n- md5: 22a1a2931c8370d3aeedd7183606fd7f\n  size: 9\n  path: "
    "b.csv\n";

// A folder of files, whose records have the one field "id".
class FileTree : public TempDir {
 public:
  explicit FileTree(const KeyValues& files) {
    for (const auto& [name, bytes] : files) {
      std::filesystem::create_directories(
          std::filesystem::path(Path(name)).parent_path());
      Write(name, bytes);
    }
  }

  // The digits of the samples that the paths give.
  absl::StatusOr<std::string> Ids(std::vector<std::string> paths = {""},
                                  const std::string& format = "") const {
    for (std::string& one : paths) one = Path(one);
    ReadResult read = ReadFiles({paths, format});
    if (!read.status.ok()) return read.status;
    std::erase_if(read.json, [](char c) { return c < '0' || c > '9'; });
    return read.json;
  }
};

std::string IdCsv(int id) { return internal::Cat("id\n", id, "\n"); }
std::string IdJson(int id) { return internal::Cat("{\"id\": ", id, "}\n"); }

TEST(DataFiles, AFileThatIsNamedLikeANoteIsDataAmongItsLike) {
  const FileTree docs({{"README.md", "# 9"},
                       {"LICENSE.txt", "9"},
                       {"code.jsonl", IdJson(1)},
                       {"features.json", "{\"size\": 9}"},
                       {"license.jsonl.gz", Gzipped(IdJson(2))},
                       {"readme.jsonl", IdJson(3)}});
  EXPECT_EQ(Ok(docs.Ids()), "123");
  EXPECT_EQ(Ok(docs.Ids({"*"})), "123");
  EXPECT_EQ(Ok(docs.Ids({"*.md"}, "text")), "9");
  EXPECT_EQ(Ok(FileTree(KeyValues{{"license.csv", IdCsv(1)}}).Ids()), "1");
  EXPECT_EQ(Ok(FileTree(KeyValues{{"a.txt", "1"}, {"README.txt", "9"}}).Ids()),
            "1");
  const FileTree text({{"a.txt", "1"}, {"readme.txt", "2"}});
  EXPECT_TRUE(FailsWith(text.Ids(), {"readme.txt", "*.txt"}));
  EXPECT_EQ(Ok(text.Ids({"*.txt"})), "12");
}

TEST(DataFiles, TheNotesOfTensorFlowDatasetsAreLeftOut) {
  const std::string shard =
      DataPath("tfrecord_examples/train.tfrecord-00000-of-00001");
  const FileTree tfds(
      {{"dataset_info.json", "{}"},
       {"features.json", "{}"},
       {"metadata.json", "{}"},
       {"nested.json", "{}"},
       {"image.image.json", "{}"},
       {"objects-label.labels.txt", "cat\n"},
       {"n-train.tfrecord-00000-of-00001", FileContents(shard)}});
  EXPECT_EQ(Ok(ReadBothWays(tfds.path())), Ok(ReadBothWays(shard)));
}

TEST(DataFiles, AJobsLeftoversAreLeftOutUnlessTheyAreAskedFor) {
  const FileTree spark({{"_SUCCESS", ""},
                        {"_committed_7", "{\"added\": 9}"},
                        {"_temporary/0/part-0.csv", IdCsv(9)},
                        {"_year=1/part-0.csv", IdCsv(1)},
                        {"part-0.csv", IdCsv(2)}});
  for (const char* path : {"", "*", "**/*.csv"}) {
    EXPECT_EQ(Ok(spark.Ids({path})), "12") << path;
  }
  EXPECT_EQ(Ok(spark.Ids({"_SUCCESS", "_temporary", "part-0.csv"})), "2");
  EXPECT_EQ(Ok(spark.Ids({"_temporary"})), "9");
}

TEST(DataFiles, ACopyOfAShardIsRefused) {
  for (const auto& [name, bytes] : KeyValues{{"a.csv.gz", Gzipped(IdCsv(1))},
                                             {"a.csv.zst", Zstded(IdCsv(1))},
                                             {"a (1).csv", IdCsv(1)},
                                             {"a - Copy.csv", IdCsv(1)},
                                             {"a.csv.1", IdCsv(1)}}) {
    const FileTree tree({{"a.csv", IdCsv(1)}, {name, bytes}});
    EXPECT_TRUE(FailsWith(tree.Ids(), {name, "twice"}));
    EXPECT_TRUE(FailsWith(tree.Ids({"a.csv", name}), {name, "twice"}));
  }
  const FileTree edited({{"a.csv", IdCsv(1)}, {"a.csv.gz", Gzipped(IdCsv(2))}});
  EXPECT_TRUE(FailsWith(edited.Ids(), {"a.csv.gz", "two versions"}));
  EXPECT_EQ(Ok(edited.Ids({"a.csv", "a.csv.gz"})), "12");
  EXPECT_EQ(
      Ok(FileTree(
             {{"a.csv", IdCsv(1)}, {"a.csv.1", IdCsv(2)}, {"b.csv", IdCsv(1)}})
             .Ids()),
      "121");
}

TEST(DataFiles, AFileIsReadTwiceOnlyIfItsPathIsWrittenTwice) {
  const FileTree tree({{"d/a.csv", IdCsv(1)}, {"d/b.csv", IdCsv(2)}});
  std::filesystem::create_directory_symlink("d", tree.Path("e"));
  std::filesystem::create_symlink("d/b.csv", tree.Path("latest.csv"));
  std::filesystem::create_symlink("d/b.csv", tree.Path("same.csv"));
  std::filesystem::create_hard_link(tree.Path("d/a.csv"), tree.Path("h.csv"));
  for (const char* other :
       {"d/a.csv", "d/*.csv", "./d", "d/../d/b.csv", "e", "latest.csv"}) {
    EXPECT_TRUE(FailsWith(tree.Ids({"d", other}), {"read twice"})) << other;
  }
  EXPECT_EQ(Ok(tree.Ids({"d", "d"})), "1212");
  EXPECT_EQ(Ok(tree.Ids({"d/a.csv", "h.csv", "latest.csv", "same.csv"})),
            "1122");
  EXPECT_TRUE(FailsWith(
      OpenReader({.paths = {"own://d", "own://d/./a.csv"},
                  .file_system = std::make_shared<FolderStorage>(tree.path())}),
      {"read twice"}));
}

TEST(DataFiles, ASeriesOfShardsMustBeWhole) {
  const auto shards = [](const std::vector<int>& numbers) {
    KeyValues files;
    for (const int n : numbers) {
      files[internal::Cat("t-0000", n, "-of-00004.csv")] = IdCsv(n);
    }
    return files;
  };
  EXPECT_EQ(Ok(FileTree(shards({0, 1, 2, 3})).Ids()), "0123");
  EXPECT_EQ(Ok(FileTree(shards({1, 2, 3, 4})).Ids()), "1234");
  for (const auto& [present, absent] :
       std::vector<std::pair<std::vector<int>, std::string>>{
           {{0, 1, 3}, "t-00002-of"},
           {{0, 1, 2}, "t-00003-of"},
           {{1, 2, 3}, "t-00000-of"},
           {{0}, "t-00001-of"}}) {
    for (const char* path : {"", "t-*"}) {
      EXPECT_TRUE(FailsWith(FileTree(shards(present)).Ids({path}),
                            {absent, "missing", "braces"}));
    }
  }
  const FileTree some(shards({0, 1, 3}));
  EXPECT_EQ(Ok(some.Ids({"t-{00000..00001}-of-00004.csv"})), "01");
  EXPECT_EQ(Ok(some.Ids({"t-0000[13]-*"})), "13");
  EXPECT_EQ(Ok(some.Ids({"t-{00000..00001}-*"})), "01");
  EXPECT_EQ(Ok(FileTree(KeyValues{{"top-10-of-50.csv", IdCsv(1)}}).Ids()), "1");
  EXPECT_EQ(Ok(FileTree({{"a/t-00-of-02.csv", IdCsv(1)},
                         {"b/t-01-of-02.csv", IdCsv(2)}})
                   .Ids()),
            "12");

  KeyValues rewritten = shards({0, 1, 2, 3});
  rewritten["t-00000-of-00001.csv"] = IdCsv(5);
  const FileTree two(rewritten);
  EXPECT_TRUE(FailsWith(two.Ids(), {"of-00001", "of-00004", "two series"}));
  EXPECT_EQ(Ok(two.Ids({"*-of-00004.csv", "*-of-00001.csv"})), "01235");
}

TEST(DataFiles, TheNumbersOfASeriesMayHaveAnyWidth) {
  KeyValues files;
  for (int n = 1; n <= 12; ++n) {
    files[internal::Cat("t_", n, "_of_12.csv")] = IdCsv(n % 10);
  }
  EXPECT_EQ(Ok(FileTree(files).Ids()), "123456789012");
  files.erase("t_3_of_12.csv");
  EXPECT_TRUE(FailsWith(FileTree(files).Ids(), {"t_3_of_12.csv is missing"}));
  const FileTree padded(
      {{"t-001-of-3.csv", IdCsv(1)}, {"t-003-of-3.csv", IdCsv(3)}});
  EXPECT_TRUE(FailsWith(padded.Ids(), {"t-002-of-3.csv is missing"}));
}

TEST(DataFiles, AYearIsNoCountOfShards) {
  const FileTree weeks({{"week-01-of-2023.csv", IdCsv(1)},
                        {"week-02-of-2024.csv", IdCsv(2)},
                        {"week-52-of-2024.csv", IdCsv(3)}});
  EXPECT_EQ(Ok(weeks.Ids()), "123");
  for (const auto& [first, second] :
       KeyValues{{"t-0000-of-2048.csv", "t-0001-of-2048.csv"},
                 {"t-1-of-2048.csv", "t-2047-of-2048.csv"}}) {
    const FileTree shards({{first, IdCsv(1)}, {second, IdCsv(2)}});
    EXPECT_TRUE(FailsWith(shards.Ids(), {"2-of-2048.csv is missing"}));
  }
}

TEST(DataFiles, TwoUploadsOfASeriesAreRefused) {
  const FileTree uploads({{"t-00-of-01-8d5b1e7c0a3f9b42.csv", IdCsv(1)},
                          {"t-00-of-01-f07c33a1d2e4b596.csv", IdCsv(2)}});
  EXPECT_TRUE(FailsWith(uploads.Ids(), {"8d5b", "f07c", "two series"}));
  EXPECT_EQ(Ok(uploads.Ids({"*-8d5b*", "*-f07c*"})), "12");
  const FileTree days({{"t-00-of-01-20240101.csv", IdCsv(1)},
                       {"t-00-of-01-20240102.csv", IdCsv(2)}});
  EXPECT_EQ(Ok(days.Ids()), "12");
}

TEST(DataFiles, AShardIsNotPassedOverForItsName) {
  for (const auto& [name, bytes] : KeyValues{{"p-1.csv.part", "id\n"},
                                             {"p-1.csv.crdownload", "id\n"},
                                             {"p-0.csv.aria2", "\1"},
                                             {"p-1.csv.6eF5b5da", IdCsv(2)},
                                             {"p-1.csv.dvc", kDvcFile},
                                             {"more.dvc", kDvcFile},
                                             {"more.csv.lzo", "packed"},
                                             {"p-1", "2\n"},
                                             {"more.gz", Gzipped(IdCsv(2))},
                                             {"more.txt", IdCsv(2)}}) {
    const FileTree tree({{"p-0.csv", IdCsv(1)}, {name, bytes}});
    EXPECT_TRUE(FailsWith(tree.Ids({""}, "csv"), {name}));
    EXPECT_EQ(Ok(tree.Ids({"*.csv"})), "1");
  }
  const FileTree text({{"a.txt", "1\n"}, {"b.txt.part", "2"}});
  EXPECT_TRUE(FailsWith(text.Ids({"*"}), {"b.txt.part", "half written"}));
  EXPECT_EQ(Ok(text.Ids({"*.part"}, "text")), "2");
}

TEST(DataFiles, TheCompanionsOfAShardArePassedOver) {
  for (const std::string shard : {"a.txt", "part-0"}) {
    const FileTree tree({{shard, "1\n"},
                         {shard + ".bak", "1\n"},
                         {shard + ".dvc", kDvcFile},
                         {shard + ".md5", "22a1a2931c\n"},
                         {shard + ".part", "1"}});
    EXPECT_EQ(Ok(tree.Ids({""}, "text")), "1");
    EXPECT_EQ(Ok(tree.Ids({"*"}, "text")), "1");
  }
  EXPECT_EQ(Ok(FileTree(KeyValues{{"a.csv", IdCsv(1)},
                                  {"a.csv.7z", "packed"},
                                  {"b.csv.old", IdCsv(2)},
                                  {"plot.py", "import csv\n"}})
                   .Ids()),
            "1");
}

TEST(DataFiles, AStandInIsRefusedWhereverItIs) {
  for (const auto& [pointer, kind] : KeyValues{{kLfsPointer, "Git LFS"},
                                               {kAnnexPointer, "git-annex"},
                                               {kAnnexLink, "git-annex"},
                                               {kDvcFile, "DVC"}}) {
    for (const char* name : {"b.csv", "b.txt", "b.jsonl.gz", "b.tar", "b.npy",
                             "b.tfrecord", "b.png", "b"}) {
      const FileTree tree({{"a.txt", "1\n"}, {name, pointer}});
      EXPECT_TRUE(FailsWith(tree.Ids({name}), {name, kind}));
      EXPECT_TRUE(FailsWith(tree.Ids({"a.txt", name}, "text"), {name, kind}));
      EXPECT_TRUE(FailsWith(
          OpenReader({{tree.Path("a.txt")}, "", {{"zip", tree.Path(name)}}}),
          {name, kind}));
      EXPECT_TRUE(FailsWith(
          OpenReader({{tree.Path("a.txt")}, "", {{"vocab", tree.Path(name)}}}),
          {name, kind}));
    }
  }
  const FileTree images({{"a/1.png", FileContents(DataPath("images/rgb8.png"))},
                         {"b/1.png", kLfsPointer}});
  EXPECT_TRUE(
      FailsWith(OpenReader({{images.path()}, "", {{"on_error", "skip"}}}),
                {"b/1.png", "git lfs pull"}));
  EXPECT_EQ(
      Ok(FileTree(
             KeyValues{
                 {"a.txt", "version https://example.org is out, at last\n7\n"}})
             .Ids()),
      "7");
}

std::string UntidyTar(const std::string& name) {
  return DataPath("kinds/" + name + ".tar.gz");
}

TEST(TarMembers, HiddenFoldersAreLeftOutUnlessTheyHoldTheWholeArchive) {
  EXPECT_EQ(Ok(ReadBothWays(UntidyTar("hidden_folders"))),
            "{'__key__':'./n/a','txt':'a'}\n{'__key__':'./n/b','txt':'b'}\n");
  EXPECT_EQ(Ok(ReadBothWays(UntidyTar("hidden_root"))),
            "{'__key__':'u/.cache/n/a','txt':'a'}\n"
            "{'__key__':'u/.cache/m/b','txt':'b'}\n");
}

TEST(TarMembers, ThoseThatLieApartGiveNoHalfSamples) {
  for (const char* name : {"apart", "apart_late", "only_{cls,txt}"}) {
    for (const KeyValues& options :
         std::vector<KeyValues>{{},
                                {{"missing", "0"}},
                                {{"columns", "cls"}, {"missing", "0"}},
                                {{"columns", "cls,txt"}, {"on_error", "skip"}},
                                {{"columns", "cls,txt"},
                                 {"missing", "0"},
                                 {"in_memory", "true"}}}) {
      const ReadResult read = ReadFiles({{UntidyTar(name)}, "", options});
      EXPECT_TRUE(FailsWith(read.status, {".tar", "sample \"a\"", "apart"}))
          << name;
      EXPECT_THAT(read.json, ::testing::Not(::testing::HasSubstr("''")));
    }
  }
}

TEST(TarMembers, FieldsInFoldersOfTheirOwnGiveNoHalfSamples) {
  const std::string path = UntidyTar("folder_a_field");
  const KeyValues filled = {{"columns", "cls,txt"}, {"missing", "0"}};
  for (const KeyValues& options : {KeyValues(), filled}) {
    const ReadResult read = ReadFiles({{path}, "", options});
    EXPECT_TRUE(FailsWith(read.status, {"labels/a", "several folders"}));
    EXPECT_EQ(read.json, "");
  }
  EXPECT_OK(ReadBothWays(path, {{"columns", "cls|txt"}}));
  EXPECT_OK(ReadBothWays(UntidyTar("folder_a_class"), filled));
}

TEST(TarMembers, ASidecarInEachFolderDoesNotJoinTheFields) {
  for (const char* columns : {"cls,txt", "cls,txt,log"}) {
    const ReadResult read =
        ReadFiles({{UntidyTar("folder_sidecars")},
                   "",
                   {{"columns", columns}, {"missing", "0"}}});
    EXPECT_TRUE(FailsWith(read.status, {"labels/a", "several folders"}));
    EXPECT_EQ(read.json, "");
  }
}

TEST(TarMembers, FieldsUnderNamesOfTheirOwnGiveNoHalfSamples) {
  const ReadResult read =
      ReadFiles({{UntidyTar("name_a_field")},
                 "",
                 {{"columns", "cls,txt"}, {"missing", "0"}}});
  EXPECT_TRUE(FailsWith(read.status, {"text_a", "label_a", "several names"}));
  EXPECT_EQ(read.json, "");
}

TEST(TarMembers, TheOptionDecimalReadsTheirNumbers) {
  const std::string path = UntidyTar("grouped_number");
  KeyValues options = {{"columns", "txt:float32"}};
  EXPECT_TRUE(FailsWith(ReadBothWays(path, options), {"decimal="}));
  options["decimal"] = ".";
  EXPECT_EQ(Ok(ReadBothWays(path, options)), "{'__key__':'a','txt':1234}\n");
}

TEST(TarMembers, TheScanOfHeadersCanBeStopped) {
  const std::string path = UntidyTar("apart_late");
  const internal::FileSet files({.file_system = LocalFileSystem()},
                                {{path, Ok(LocalFileSystem()->Stat(path))}});
  const internal::ScatteredMembers members(files);
  int polls = 0;
  EXPECT_TRUE(
      absl::IsCancelled(members.Check(0, "", [&] { return ++polls > 10; })));
  EXPECT_EQ(polls, 11);
  EXPECT_TRUE(FailsWith(members.Check(0, "", [] { return false; }), {"apart"}));
}

TEST(TarMembers, AFieldMayBeAbsentAndAKeyMayComeAgain) {
  const std::string once =
      "{'__key__':'a','cls':'a','txt':'a'}\n{'__key__':'b','cls':'','txt':'b'}"
      "\n"
      "{'__key__':'c','cls':'c','txt':'c'}\n";
  const std::string bytes = FileContents(UntidyTar("sparse_fields"));
  const TempDir folder;
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("a.tar.gz", bytes + bytes),
                            {{"missing", "0"}})),
            once + once);
}

}  // namespace
}  // namespace stoker::test
