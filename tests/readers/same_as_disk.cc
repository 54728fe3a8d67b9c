#include "tests/readers/same_as_disk.h"

#include <filesystem>
#include <fstream>
#include <vector>

#include "stoker/random.h"
#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

struct FormatSample {
  std::string format;
  std::string pattern;
  KeyValues options;
  bool needs_listing = false;
};

std::vector<FormatSample> FormatSamples() {
  return {
      {"csv", "day=1/a b+c.csv"},
      {"csv", "day=1/part-{0..2}.csv.gz"},
      {"csv", "day=*/part-?.csv.gz", {}, true},
      {"tsv", "tsv_uneven_shards/behaviors_{0..3}.tsv", {{"header", "false"}}},
      {"text", "long.txt"},
      {"text", "short.txt.zst"},
      {"jsonl", "jsonl_ragged/d.jsonl"},
      {"tar", "tar_from_a_mac/s-000.tar"},
      {"tar", "names.tar.gz"},
      {"tfrecord", "tfrecord_examples/train.tfrecord-00000-of-00001"},
      {"npy", "npy_float32/x.npy"},
      {"npz", "packed/{stored,deflated}.npz"},
      {"csv", "packed/joined.csv.xz"},
      {"jsonl", "list.json"},
      {"idx", "rows.idx"},
      {"safetensors", "rows.safetensors"},
      {"images", "photos", {{"size", "8"}}, true},
#ifdef STOKER_HAVE_ARROW
      {"parquet", "columnar/types.parquet"},
      {"parquet", "sales", {}, true},
      {"arrow", "columnar/types.feather"},
      {"arrow", "columnar/types.arrow"},
#endif
  };
}

}  // namespace

void WriteEveryFormat(const std::string& folder) {
  const auto write = [&](const std::string& name, const std::string& bytes) {
    const std::filesystem::path path = folder + "/" + name;
    create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << bytes;
  };
  for (const char* name :
       {"jsonl_ragged", "npy_float32", "packed", "tar_from_a_mac",
        "tfrecord_examples", "tsv_uneven_shards"}) {
    std::filesystem::create_directories(folder + "/" + name);
    std::filesystem::copy(DataPath(name), folder + "/" + name);
  }
  write("day=1/a b+c.csv", NumberedCsv(0, 20));
  for (int part = 0; part < 3; ++part) {
    write("day=1/part-" + std::to_string(part) + ".csv.gz",
          Gzipped(NumberedCsv(part * 10, 10)));
  }
  for (const std::string name :
       {"types.parquet", "types.feather", "types.arrow"}) {
    write("columnar/" + name, FileContents(DataPath("columnar/" + name)));
  }
  for (const char* name : {"sales/y=1/a.parquet", "sales/y=2/a.parquet"}) {
    write(name, FileContents(DataPath("columnar/groups.parquet")));
  }
  std::string lines;  // They span several of the blocks that are fetched.
  for (Rng rng; lines.size() < (5 << 19); lines += '\n') {
    for (int i = 0; i < 1000; ++i) lines += std::to_string(rng());
  }
  write("long.txt", lines);
  write("list.json", R"([{"a": 1}, {"a": 2}])");
  write("short.txt.zst", Zstded("one\ntwo\n"));
  write("names.tar.gz", FileContents(DataPath("kinds/names_pax.tar.gz")));
  write("rows.idx", std::string("\0\0\x08\2\0\0\0\2\0\0\0\3abcdef", 18));
  const std::string tensors =
      R"({"x":{"dtype":"U8","shape":[2,3],"data_offsets":[0,6]}})";
  write("rows.safetensors", static_cast<char>(tensors.size()) +
                                std::string(7, '\0') + tensors + "abcdef");
  write("photos/a cat/1+1=2.jpg", FileContents(DataPath("images/420.jpg")));
  write("photos/a cat/2.png", FileContents(DataPath("images/rgb8.png")));
  write("photos/dog/1.jpg", FileContents(DataPath("images/444.jpg")));
}

void ExpectSameAsFromDisk(const std::string& folder, const std::string& url,
                          bool can_list) {
#ifdef STOKER_HAVE_ARROW
  for (const std::string& format : ReaderFormats()) {
    EXPECT_THAT(FormatSamples(), testing::Contains(testing::Field(
                                     &FormatSample::format, format)));
  }
#endif
  for (const FormatSample& sample : FormatSamples()) {
    if (sample.needs_listing && !can_list) continue;
    const auto read = [&](const std::string& root, const char* index) {
      ReaderOptions reader = {.paths = {root + "/" + sample.pattern},
                              .options = sample.options};
      reader.options["index"] = index;
      return ReadFiles(reader);
    };
    int ways = 0;
    for (const char* index : {"false", "true"}) {
      SCOPED_TRACE(sample.pattern + " with index=" + index);
      const ReadResult local = read(folder, index);
      if (!local.status.ok()) continue;  // Not every file is read both ways.
      ++ways;
      const ReadResult remote = read(url, index);
      EXPECT_OK(remote.status);
      EXPECT_NE(local.json, "");
      EXPECT_TRUE(remote.json == local.json) << remote.json.substr(0, 500);
    }
    EXPECT_GT(ways, 0) << read(folder, "false").status;
  }
}

}  // namespace stoker::test
