// Which changes of a source's options a saved state refuses.

#include <filesystem>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "data_workers/readers/option_table.h"
#include "stoker/transform.h"
#include "tests/local_storage.h"
#include "tests/readers/reading.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

// Each change is made to `options` alone.
void ExpectOnResuming(const std::string& path, const KeyValues& options,
                      const std::vector<KeyValues>& refused,
                      const std::vector<KeyValues>& allowed) {
  ReadPlan plan{.source = {.name = "files", .batch_size = 1, .num_threads = 1},
                .batches = 1};
  const ReadResult first = ReadFiles({{path}, "", options}, plan);
  ASSERT_OK(first.status);
  plan.sampling.resume = first.state;
  const auto resume = [&](KeyValues changed) {
    changed.insert(options.begin(), options.end());
    return ReadFiles({{path}, "", changed}, plan).status;
  };
  for (const KeyValues& change : refused) {
    EXPECT_TRUE(FailsWith(resume(change), {"other data", "transforms"}))
        << ::testing::PrintToString(change);
  }
  for (const KeyValues& change : allowed) {
    EXPECT_OK(resume(change)) << ::testing::PrintToString(change);
  }
}

TEST(ChangedOptions, OfSequences) {
  const TempDir folder;
  for (const std::string index : {"true", "false"}) {
    for (const std::string pad_to : {"max_length", "longest"}) {
      ExpectOnResuming(
          folder.Write("a.txt", "a b\nb a\n"),
          {{"vocab", folder.Write("v", "a\nb\n")},
           {"max_length", "4"},
           {"pad_to", pad_to},
           {"pad_value", "0"},
           {"index", index}},
          {{{"vocab", folder.Write("swapped", "b\na\n")}},
           {{"vocab", folder.Write("longer", "a\nb\nc\n")}},
           {{"max_length", "5"}},
           {{"truncate", "front"}},
           {{"pad", "front"}},
           {{"pad_value", "-1"}}},
          {{{"vocab", folder.Write("same", R"({"b": 1, "a": 0})")}},
           {{"unknown_token", "a"}},
           {{"on_error", "skip"}}});
    }
  }
}

// Changes to some options, each made to `options` alone.
struct Changes {
  std::string path;
  KeyValues options;
  KeyValues each;
};

std::vector<Changes> ChangesOfEveryOption(const TempDir& folder) {
  const std::string table = folder.Write("a.csv", "a,b\nx y,1\ny,2\nx,3\n");
  const std::string lines = folder.Write("a.txt", "x y\ny\nx\n");
  const std::string vocab = folder.Write("vocab", "<pad>\nx\ny\n");
  const std::string pictures = DataPath("images/{420,422}.jpg");
  std::filesystem::create_directory(folder.Path("set"));
  for (const char* name : {"set/1.jpg", "set/2.jpg"}) {
    folder.Write(name, FileContents(DataPath("images/420.jpg")));
  }
  const std::string names =
      folder.Write("set/metadata.csv", "file_name\n1.jpg\n2.jpg\n");
  return {
      {folder.Path("set"), {}, {{"metadata", "false"}}},
      {names, {}, {{"image_paths", "file_name"}}},
      {names, {{"decode", "file_name"}}, {{"image_root", folder.Path("set")}}},
      {table,
       {{"index", "false"}},
       {{"index", "true"},
        {"columns", "b"},
        {"missing", "0"},
        {"encoding", "latin1"},
        {"header", "false"},
        {"delimiter", "comma"},
        {"quote", "false"},
        {"escape", "backslash"},
        {"decimal", "."},
        {"skip_rows", "0"},
        {"units_row", "skip"},
        {"totals_row", "skip"},
        {"on_error", "skip"},
        {"interleave", "2"},
        {"shuffle_buffer", "2"},
        {"shuffle_bytes", "2"},
        {"max_record_bytes", "99"},
        {"max_open_files", "1"}}},
      {table,
       {{"columns", "b:int8[]"}, {"on_error", "skip"}},
       {{"list_delimiter", "|"},
        {"max_bad_records", "3"},
        {"in_memory", "true"},
        {"index_cache", folder.Path("cache")},
        {"zip", lines}}},
      {table,
       {{"sequence", "a"}, {"max_length", "2"}, {"pad", "none"}},
       {{"sequence", "b"}}},
      {lines,
       {{"index", "false"},
        {"zip", folder.Write("z.txt", "n\nn\nn\n")},
        {"zip.columns", "n"}},
       {{"blank_lines", "skip"}, {"zip.format", "tsv"}}},
      {lines,
       {{"vocab", vocab}, {"max_length", "4"}, {"pad_to", "longest"}},
       {{"vocab", folder.Write("swapped", "<pad>\ny\nx\n")},
        {"split", "true"},
        {"max_length", "5"},
        {"truncate", "front"},
        {"unknown_token", "x"},
        {"unknown_id", "1"},
        {"pad", "front"},
        {"pad_to", "max_length"},
        {"pad_value", "1"},
        {"pad_token", "y"},
        {"pad_multiple", "2"},
        {"time_major", "true"},
        {"lengths", "n"}}},
      {lines,
       {{"vocab", folder.Write("accent", "x\ny\n\u00E9\n")}, {"split", "true"}},
       {{"vocab_encoding", "latin1"}}},
      {lines, {{"tokens", "x,y"}, {"split", "true"}}, {{"tokens", "y,x"}}},
      {table,
       {{"bucket_by", "a"}},
       {{"bucket_by", "b"},
        {"max_tokens", "3"},
        {"buckets", "2"},
        {"bucket_window", "2"}}},
      {pictures,
       {},
       {{"decode", "false"},
        {"resize", "4"},
        {"ragged", "true"},
        {"other_images", "skip"},
        {"classes", "x,images"}}},
      {pictures,
       {{"size", "4"}, {"crop", "random"}},
       {{"size", "5"},
        {"crop", "none"},
        {"crop_area", "0.5,1"},
        {"crop_ratio", "1"},
        {"filter", "bicubic"},
        {"flip", "true"},
        {"normalize", "unit"},
        {"mean", "0.1"},
        {"std", "0.5"},
        {"layout", "chw"},
        {"channels", "1"},
        {"ids", "true"},
        {"depth", "16"},
        {"exif", "false"},
        {"reduced_decode", "true"},
        {"max_pixels", "99999"}}},
      {folder.Write(
           "a.json",
           R"({"a": [{"n": 1}, {"n": 2}], "b": [{"n": 3}, {"n": 4}]})"),
       {{"records", "a"}, {"index", "false"}},
       {{"records", "b"}}},
      {"far://a.csv",
       {{"cache_dir", folder.Path("cache")}},
       {{"cache_dir", folder.Path("other")},
        {"cache_bytes", "99999"},
        {"prefetch_bytes", "1"}}},
#ifdef STOKER_HAVE_ARROW
      {DataPath("columnar/groups.parquet"), {}, {{"ignore_table_log", "true"}}},
#endif
      {DataPath("npy_float32/x.npy"), {}, {{"mmap", "false"}}},
      {DataPath("tfrecord_examples/train.*"), {}, {{"raw", "true"}}}};
}

// A new option fails here until it has a case, and a fingerprint if it needs
// one.
TEST(ChangedOptions, AStateRefusesJustThoseThatAreDeclaredSo) {
  const TempDir folder;
  const auto storage = FileSystemByScheme(
      {{"far", std::make_shared<FolderStorage>(folder.path())}});
  std::set<std::string_view> tried;
  for (const Changes& changes : ChangesOfEveryOption(folder)) {
    ReadPlan plan{
        .source = {.name = "files", .batch_size = 1, .num_threads = 1},
        .sampling = {.shuffle = true},
        .batches = 1};
    const ReadResult first =
        ReadFiles({{changes.path}, "", changes.options, true, storage}, plan);
    ASSERT_OK(first.status);
    plan.sampling.resume = first.state;
    for (const auto& [key, value] : changes.each) {
      KeyValues options = changes.options;
      options[key] = value;
      const internal::Option& option = *internal::FindOption(key);
      tried.insert(option.key);
      const absl::StatusOr<DataSource> source =
          OpenReader({{changes.path}, "", options, true, storage});
      ASSERT_OK(source) << key;
      DataWorkers workers{Workspace()};
      const absl::Status status =
          workers.AddSource(plan.source, *source, plan.sampling).status();
      EXPECT_EQ(status.ok(),
                option.effect != internal::OptionEffect::kChangesStream)
          << key << ": " << status;
    }
  }
#ifndef STOKER_HAVE_ARROW
  tried.insert("ignore_table_log");  // Only Parquet has it.
#endif
  for (const internal::Option* option : internal::AllOptions()) {
    EXPECT_TRUE(tried.contains(option->key)) << option->key << " has no case";
  }
}

// Ids 0 to 39, of which some have a gap in `n`; `n` also serves as a length.
std::string TableWithGaps() {
  std::string table = "id,n\n";
  for (int id = 0; id < 40; ++id) {
    const bool has_gap = id % 7 == 1 || (id >= 20 && id < 27);
    table += internal::Cat(id, ",", has_gap ? "NA" : internal::Cat(id % 5 + 1),
                           "\n");
  }
  return table;
}

const KeyValues kSkippingGaps = {
    {"columns", "id:int64,n:int64"}, {"index", "false"}, {"on_error", "skip"}};
const KeyValues kFillingGaps = {
    {"columns", "id:int64,n:int64"}, {"index", "false"}, {"missing", "0"}};

TEST(ChangedOptions, AStreamGoesOnAtItsRecordWhenOtherRecordsAreBad) {
  const TempDir folder;
  const std::string path = folder.Write("a.csv", TableWithGaps());
  for (const KeyValues& before : {kSkippingGaps, kFillingGaps}) {
    for (int batches = 1; batches < 6; ++batches) {
      const ReadResult first = ReadFiles(
          {{path}, "", before},
          {.source = {.name = "files", .batch_size = 5}, .batches = batches});
      ASSERT_OK(first.status);
      const int last_id =
          std::stoi(first.json.substr(first.json.rfind("'id':") + 5));
      for (const KeyValues& after : {kSkippingGaps, kFillingGaps}) {
        std::string expected;
        std::istringstream whole(ReadFiles({{path}, "", after}).json);
        for (std::string line; std::getline(whole, line);) {
          if (std::stoi(line.substr(6)) > last_id) expected += line + "\n";
        }
        for (const int64_t batch_size : {1, 5, 16}) {
          const ReadResult rest =
              ReadFiles({{path}, "", after},
                        {.source = {.name = "files", .batch_size = batch_size},
                         .sampling = {.resume = first.state}});
          EXPECT_OK(rest.status);
          EXPECT_EQ(rest.json, expected)
              << batches << " batches, then of " << batch_size;
        }
      }
    }
  }
}

TEST(ChangedOptions, BucketsRefuseAWindowThatHasChanged) {
  const TempDir folder;
  const std::string path = folder.Write("a.csv", TableWithGaps());
  const auto read = [&](KeyValues options, const ReadPlan& plan) {
    options.insert({{"bucket_by", "n"}, {"bucket_window", "16"}});
    return ReadFiles({{path}, "", options}, plan);
  };
  const ReadResult first = read(kSkippingGaps, {.batches = 2});
  ASSERT_OK(first.status);
  const ReadPlan resume{.sampling = {.resume = first.state}};
  EXPECT_EQ(first.json + read(kSkippingGaps, resume).json,
            read(kSkippingGaps, {}).json);
  const ReadResult changed = read(kFillingGaps, resume);
  EXPECT_TRUE(FailsWith(changed.status, {"window", "options as they were"}));
  EXPECT_EQ(changed.json, "");
}

TEST(ChangedOptions, OfImages) {
  ExpectOnResuming(
      DataPath("images/{420,422}.jpg"),
      {{"size", "4"}, {"crop", "random"}, {"normalize", "unit"}},
      {{{"size", "4x5"}},
       {{"crop", "center"}},
       {{"crop", "none"}},
       {{"crop_area", "0.5,1"}},
       {{"crop_ratio", "1"}},
       {{"filter", "bicubic"}},
       {{"flip", "true"}},
       {{"mean", "0,0,0.1"}},
       {{"std", "0.5"}},
       {{"layout", "hwc"}},
       {{"channels", "1"}},
       {{"exif", "false"}},
       {{"reduced_decode", "true"}}},
      {{{"layout", "chw"}, {"std", "1"}}, {{"max_pixels", "99999"}}});
}

TEST(ChangedOptions, OfArrays) {
  const TempDir folder;
  const std::string path =
      folder.Write("a.idx", std::string("\0\0\x08\1\0\0\0\2xy", 10));
  for (const std::string index : {"true", "false"}) {
    ExpectOnResuming(
        path, {{"normalize", "unit"}, {"index", index}},
        {{{"normalize", "none"}}, {{"mean", "0.5"}}, {{"std", "0.5"}}},
        {{{"mean", "0"}}});
  }
}

TEST(ChangedOptions, AMapsFingerprintLeavesItsRandomNumbersAlone) {
  const TempDir folder;
  const auto drawing = [&](uint64_t fingerprint) {
    return Ok(
        Map(Ok(OpenReader({{folder.Write("a.txt", "a\nb\n")}})),
            {.outputs = {{"n", DataType::kUint64}}, .fingerprint = fingerprint},
            [](Sample& in, SampleWriter& out) {
              out.Add<uint64_t>("n", in.rng()());
              return absl::OkStatus();
            }));
  };
  const ReadResult one = ReadSource(drawing(1));
  const ReadResult two = ReadSource(drawing(2));
  ASSERT_OK(one.status);
  EXPECT_EQ(one.json, two.json);
  EXPECT_NE(one.state.fingerprint, two.state.fingerprint);
}

}  // namespace
}  // namespace stoker::test
