// What all formats share: paths, options, storage and compression.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_split.h>

#include "tests/data_workers/fetchers.h"
#include "tests/readers/reading.h"
#include "workspace/text.h"

namespace stoker::test {
namespace {

const KeyValues& IdAndName() {
  static const KeyValues options = {{"columns", "id:int64,name"}};
  return options;
}

// One folder in memory, whose reads are short.
class MemoryStorage : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    if (path == "mem://b" || path == "mem://b/") return FileInfo{true};
    const auto file = files.find(path.substr(8));
    if (file == files.end()) return absl::NotFoundError("no such object");
    return FileInfo{false, std::ssize(file->second)};
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string&) const override {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const auto& [name, bytes] : files) names.push_back(name);
    return names;
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    if (on_open) on_open(path);
    return std::make_unique<Object>(*this, files.at(path.substr(8)));
  }

  KeyValues files;
  std::function<void(const std::string&)> on_open;
  mutable std::atomic<int> open = 0;
  mutable std::atomic<int> most_open = 0;

 private:
  class Object : public File {
   public:
    Object(const MemoryStorage& storage, const std::string& bytes)
        : storage_(storage), bytes_(bytes) {
      const int now = ++storage.open;
      for (int most = 0;
           most < now && !storage.most_open.compare_exchange_weak(most, now);) {
      }
    }
    ~Object() override { --storage_.open; }
    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      return bytes_.copy(out.data(), std::min<size_t>(out.size(), 7), offset);
    }

   private:
    const MemoryStorage& storage_;
    const std::string& bytes_;
  };
};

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

TEST(ReaderStorage, AUsersOwnWorksAndFewFilesAreOpen) {
  const auto storage = std::make_shared<MemoryStorage>();
  for (int i = 0; i < 40; ++i) {
    storage->files[internal::Cat(i, ".csv")] = NumberedCsv(2 * i, 2);
  }
  for (const std::string index : {"true", "false"}) {
    ReaderOptions reader{{"mem://b/*.csv"}, "", IdAndName()};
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
    storage->on_open = nullptr;
    const DataSource source =
        Ok(OpenReader({{"mem://b"},
                       "",
                       {{"index", index}, {"max_open_files", "1"}},
                       true,
                       storage}));
    Tally entered;
    Tally released;
    storage->on_open = [&](const std::string&) {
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

}  // namespace
}  // namespace stoker::test
