// What all formats share: paths, options and compression.

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_split.h>

#include "tests/readers/reading.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

const KeyValues& IdAndName() {
  static const KeyValues options = {{"columns", "id:int64,name"}};
  return options;
}

TEST(ReaderPaths, FoldersGlobsAndRangesComeInNaturalOrder) {
  const TempDir folder;
  std::filesystem::create_directories(folder.Path("d/sub"));
  folder.Write("d/p-08.csv", NumberedCsv(0, 1));
  folder.Write("d/p-09.csv", NumberedCsv(1, 2));
  folder.Write("d/p-10.csv", "");
  folder.Write("d/p-100.csv", NumberedCsv(3, 1));
  folder.Write("d/p-11.csv.gz", Gzipped("id,name\n"));
  folder.Write("d/sub/q{1,2}[x].csv", NumberedCsv(4, 1));
  for (const char* stray :
       {"d/._p-08.csv", "d/README.txt", "d/_SUCCESS", "d/x.md5"}) {
    folder.Write(stray, "stray");
  }
  for (const auto& [pattern, expected] : KeyValues{
           {"d", NumberedJson(0, 5)},
           {"d/**/*.csv", NumberedJson(0, 5)},
           {"*/p-*", NumberedJson(0, 4)},
           {"d/p-{08..10}.csv", NumberedJson(0, 3)},
           {"d/p-{100,0[8]}.csv", NumberedJson(3, 1) + NumberedJson(0, 1)},
           {"d/sub/q{1,2}[x].csv", NumberedJson(4, 1)}}) {
    EXPECT_EQ(Ok(ReadBothWays(folder.Path(pattern), IdAndName())), expected)
        << pattern;
  }
  const FakeWorld world;
  EXPECT_OK(
      OpenReader({.paths = {folder.Path("d")}, .context = world.context}));
  EXPECT_THAT(world.log->lines(),
              ::testing::ElementsAre(
                  ::testing::ContainsRegex("passed over 1 .*x.md5")));

  std::filesystem::create_directory(folder.Path("empty"));
  folder.Write("d/other.jsonl", "{}");
  std::filesystem::create_symlink("gone", folder.Path("link.csv"));
  for (const auto& [pattern, cause] :
       KeyValues{{"dev_*.tsv", "dev_*.tsv: no file matches"},
                 {"d/p-{08..11}.csv", "p-11.csv: cannot open it"},
                 {"p{0..999}{0..1000}", "more than 1000000 names"},
                 {"l*.csv", "link.csv: cannot open it"},
                 {"empty", "no data file"},
                 {"d", "other.jsonl is jsonl"}}) {
    EXPECT_TRUE(FailsWith(ReadBothWays(folder.Path(pattern)), {cause}));
  }
}

TEST(ReaderOptionChecks, NoOptionGoesUnheard) {
  const TempDir folder;
  const std::string path = folder.Write("a.csv", NumberedCsv(0, 1));
  const std::vector<std::pair<KeyValues, std::string>> cases = {
      {{{"colums", "id"}}, "did you mean \"columns\""},
      {{{"raw", "true"}}, "unknown for format csv"},
      {{{"header", "maybe"}}, "true or false"},
      {{{"columns", "id:float"}}, "did you mean \"float32\""},
      {{{"columns", "id,id"}}, "twice"},
      {{{"columns", "id,"}}, "no name"},
      {{{"delimiter", "::"}}, "one ASCII character"},
      {{{"interleave", "1025"}}, "from 1 to 1024"},
      {{{"list_delimiter", "|"}}, "needs a list"},
      {{{"columns", "id:int8[]"}, {"list_delimiter", ","}, {"decimal", ","}},
       "decimal mark"},
      {{{"encoding", "klingon"}}, "unknown"},
      {{{"max_bad_records", "1"}}, "needs on_error=skip"},
      {{{"index", "true"}, {"shuffle_buffer", "9"}}, "streamed"},
      {{{"index", "false"}, {"index_cache", "x"}}, "indexed"},
      {{{"zip", path}, {"zip.columns", "k=id"}, {"zip.heder", "1"}},
       "\"zip.header\""},
      {{{"zip", path}}, "zip.columns"}};
  for (const auto& [options, cause] : cases) {
    EXPECT_TRUE(FailsWith(OpenReader({{path}, "", options}), {cause}));
  }
  EXPECT_EQ(
      Ok(OpenReader({{path}, "", {{"columns", "Name"}, {"bucket_by", "Name"}}}))
          .buckets->blob,
      "Name");
  EXPECT_TRUE(FailsWith(OpenReader({{path}, "cvs"}), {"no format \"cvs\""}));
}

TEST(ReaderShuffleBuffer, KeepsRecordsOfVeryDifferentSizesWhole) {
  const size_t sizes[] = {0, 3, 70, 900, 2040, 2050, 9000};
  Rng rng(1);
  std::string text;
  for (int i = 0; i < 600; ++i) {
    text += std::string(sizes[rng.Below(std::size(sizes))],
                        static_cast<char>('a' + i % 26)) +
            (i % 5 == 0 ? "" : std::to_string(i)) + "\n";
  }
  const TempDir folder;
  const ReaderOptions reader{
      {folder.Write("a.txt", text)},
      "",
      {{"shuffle_buffer", "20"}, {"blank_lines", "keep"}}};
  const auto lines = [&](bool shuffle) -> std::vector<std::string> {
    const ReadResult read =
        ReadFiles(reader, {.sampling = {.shuffle = shuffle}});
    EXPECT_OK(read.status);
    return absl::StrSplit(read.json, '\n', absl::SkipEmpty());
  };
  std::vector<std::string> plain = lines(false);
  std::vector<std::string> shuffled = lines(true);
  EXPECT_EQ(plain.size(), 600);
  EXPECT_FALSE(shuffled == plain);
  std::ranges::sort(plain);
  std::ranges::sort(shuffled);
  EXPECT_TRUE(shuffled == plain);
}

TEST(ReaderCompression, IsToldByContentAndNoCutIsAShortEpoch) {
  const TempDir folder;
  const std::string text = NumberedCsv(0, 20);
  KeyValues options = IdAndName();
  options["on_error"] = "skip";
  for (const auto pack : {Gzipped, Zlibbed, Zstded}) {
    const std::string whole = pack(text);
    for (const std::string& bytes :
         {whole, pack(text.substr(0, 21)) + pack("") + pack(text.substr(21))}) {
      EXPECT_EQ(Ok(ReadBothWays(folder.Write("a.csv", bytes), options)),
                NumberedJson(0, 20));
    }
    for (size_t size = 4; size < whole.size(); ++size) {
      EXPECT_TRUE(FailsWith(
          ReadFiles(
              {{folder.Write("a.csv", whole.substr(0, size))}, "", options})
              .status,
          {"a.csv"}))
          << size;
    }
    EXPECT_TRUE(
        FailsWith(ReadBothWays(folder.Write("a.csv", whole + "junk"), options),
                  {"a.csv"}));
  }
}

TEST(ReaderCompression, AGzipHeaderMayHaveAnyOfItsOptionalParts) {
  std::string json;
  for (int flags = 0; flags < 32; ++flags)
    json += internal::Cat("{'text':'", flags, "'}\n");
  EXPECT_EQ(Ok(ReadBothWays(DataPath("kinds/headers.txt.gz"))), json);
}

TEST(ReaderCompression, TooLargeAZstdWindowNamesTheFlag) {
  const TempDir folder;
  // A window of 2 GiB, and one raw block.
  const std::string frame("\x28\xb5\x2f\xfd\0\xa8\x09\0\0x", 10);
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("a.txt", frame)),
                        {"a.txt", "--long=27"}));
}

TEST(ReaderCompression, MembersMayEndAnywhereInALargeFile) {
  Rng rng(3);
  std::string packed;
  std::string streams;
  std::string json;
  for (int member = 0; member < 40; ++member) {
    std::string line(1 + rng.Below(30000), 'x');
    for (char& letter : line) letter = static_cast<char>('0' + rng.Below(43));
    packed += Gzipped(line + "\n");
    streams += Zlibbed(line + "\n");
    json += internal::Cat("{'text':'", line, "'}\n");
  }
  const TempDir folder;
  EXPECT_TRUE(ReadFiles({{folder.Write("a.txt", streams)}}).json == json);
  EXPECT_TRUE(
      ReadFiles({{folder.Write("a.txt", packed + std::string(9, '\0'))}})
          .json == json);
}

TEST(ReaderZip, JoinsSourcesOfEqualLength) {
  const TempDir folder;
  const std::string names = folder.Write("a.csv", NumberedCsv(0, 2));
  KeyValues options = {{"columns", "name"},
                       {"zip", DataPath("kinds/bool.npy")},
                       {"zip.columns", "flag=data"},
                       {"zip.zip", folder.Write("y", Gzipped("x\n7\n"))},
                       {"zip.zip.format", "text"},
                       {"zip.zip.columns", "y:int8"},
                       {"on_error", "skip"}};
  const std::string expected = "{'name':'n1','flag':false,'y':7}\n";
  EXPECT_EQ(Ok(ReadBothWays(names, options)), expected);
  options["zip.zip.in_memory"] = "true";
  const DataSource indexed = Ok(OpenReader({{names}, "", options}));
  EXPECT_TRUE(indexed.is_indexed());
  EXPECT_EQ(ReadSource(indexed).json, expected);
  EXPECT_TRUE(FailsWith(
      ReadBothWays(names, {{"zip", folder.Write("z.txt", "1\n2\n3\n")}}),
      {"a.csv", "z.txt"}));
}

TEST(ReaderZip, BlankLinesOfTextKeepTheirPlaces) {
  const TempDir folder;
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("en.txt", "one\n\nthree\n"),
                            {{"zip", folder.Write("de.txt", "eins\nzwei\n\n")},
                             {"zip.columns", "de"}})),
            "{'text':'one','de':'eins'}\n{'text':'','de':'zwei'}\n{'text':'"
            "three','de':''}\n");
}

TEST(ReaderZip, ErrorsNameTheOptionThatHelps) {
  const TempDir folder;
  for (const char* index : {"true", "false"}) {
    ReaderOptions reader{{folder.Write("a.txt", "a\n")},
                         "",
                         {{"zip", folder.Write("n.txt", "1\n \n")},
                          {"zip.columns", "n"},
                          {"index", index}}};
    EXPECT_TRUE(FailsWith(ReadFiles(reader).status, {"blank_lines=skip"}));
    reader.options["zip.blank_lines"] = "skip";
    EXPECT_EQ(ReadFiles(reader).json, "{'text':'a','n':'1'}\n");
  }
  const ReaderOptions packed{
      {folder.Path("a.txt")},
      "",
      {{"zip", folder.Write("n.gz", Gzipped("1\n"))}, {"index", "true"}}};
  EXPECT_TRUE(FailsWith(ReadFiles(packed).status, {"set zip.in_memory=true"}));
}

TEST(ReaderZip, StreamsOfUnlikeShardsAskForAnIndex) {
  const TempDir folder;
  folder.Write("a0.txt", Gzipped("a\n"));
  folder.Write("a1.txt", Gzipped("b\n"));
  ReaderOptions reader{
      {folder.Path("a?.txt")},
      "",
      {{"zip", folder.Write("n.txt", "1\n2\n")}, {"zip.columns", "n"}}};
  EXPECT_TRUE(FailsWith(ReadFiles(reader).status, {"in_memory=true"}));
  reader.options["in_memory"] = "true";
  EXPECT_EQ(ReadFiles(reader).json,
            "{'text':'a','n':'1'}\n{'text':'b','n':'2'}\n");
}

TEST(ReaderFormat, AShardThatHoldsNothingDoesNotDecideIt) {
  for (const std::string& nothing : {std::string(), Gzipped(""), Zstded("\n"),
                                     std::string("\xef\xbb\xbf\r\n")}) {
    const TempDir folder;
    folder.Write("part-0", nothing);
    folder.Write("part-1", Gzipped("{\"id\": 1}\n"));
    EXPECT_EQ(Ok(ReadBothWays(folder.path())), "{'id':1}\n");
  }
}

}  // namespace
}  // namespace stoker::test
