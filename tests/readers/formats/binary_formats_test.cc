// Tests files that the formats' usual writers made; see data/make_kinds.py.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "stoker/safetensors.h"
#include "tests/readers/reading.h"
#include "workspace/base/json.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

using internal::JsonView;

// Rewrites JSON so that equal values compare equal as text: keys are sorted,
// and fractions are rounded to float.
std::string CanonicalJson(JsonView value) {
  if (const auto text = value.AsString()) return internal::JsonString(*text);
  if (!value.is_array() && !value.is_object()) {
    const std::string_view text = value.text();
    if (text.find('.') == std::string_view::npos) return std::string(text);
    return internal::Cat(static_cast<float>(*value.AsNumber()));
  }
  std::vector<std::string> items;
  EXPECT_OK(value.ForEach([&](const std::string& key, JsonView item) {
    items.push_back(key + ":" + CanonicalJson(item));
    return absl::OkStatus();
  }));
  if (value.is_object()) std::sort(items.begin(), items.end());
  return "(" + absl::StrJoin(items, ",") + ")";
}

std::vector<std::string> CanonicalLines(std::string text) {
  std::replace(text.begin(), text.end(), '\'', '"');
  std::vector<std::string> lines =
      absl::StrSplit(text, '\n', absl::SkipEmpty());
  for (std::string& line : lines)
    line = CanonicalJson(Ok(JsonView::Parse(line)));
  return lines;
}

std::string KindPath(const std::string& name) {
  return DataPath("kinds/" + name);
}

TEST(WritersFiles, ReadAsTheirWritersReadThem) {
  const KeyValues behaviors = {
      {"header", "false"},
      {"columns", "id:int64,user,time,history:string[],shown:string[]"}};
  const std::vector<std::pair<std::string, KeyValues>> cases = {
      {"csv_from_a_spreadsheet/items.csv",
       {{"columns", "zip,note,price:float32"}}},
      {"jsonl_ragged/d.jsonl", {}},
      {"npy_float32/x.npy", {}},
      {"npy_fortran_order/x.npy", {}},
      {"npy_fortran_order/x.npy", {{"mmap", "false"}}},
      {"tar_from_a_mac/s-000.tar", {}},
      {"tfrecord_examples/train.tfrecord-*", {}},
      {"tfrecord_gzip_unmarked/d.tfrecord", {}},
      {"tsv_gzip_two_members/log.tsv.gz", behaviors},
      {"tsv_stray_quotes/news.tsv", {}},
      {"tsv_uneven_shards/behaviors_*.tsv", behaviors}};
  for (const auto& [path, options] : cases) {
    const std::string expected =
        DataPath(path.substr(0, path.find('/')) + "/expected.jsonl");
    EXPECT_EQ(CanonicalLines(Ok(ReadBothWays(DataPath(path), options))),
              CanonicalLines(FileContents(expected)))
        << path;
  }
  EXPECT_TRUE(FailsWith(ReadBothWays(DataPath("tsv_gzip_cut_short"), behaviors),
                        {"log.tsv.gz", "gzip data is cut short"}));
}

TEST(Npy, ReadsAnyOrderAndByteOrder) {
  const std::string counting =
      "{'data':[[0,1],[2,3],[4,5]]}\n{'data':[[6,7],[8,9],[10,11]]}\n";
  const TempDir folder;
  for (const std::string name :
       {"big_endian", "big_endian_fortran", "half", "version_2"}) {
    const std::string path = KindPath(name + ".npy");
    EXPECT_EQ(Ok(ReadBothWays(path)), counting) << name;
    EXPECT_EQ(ReadFiles({{path}, "", {{"mmap", "false"}}}).json, counting);
    EXPECT_EQ(Ok(ReadBothWays(folder.Write("x", Zstded(FileContents(path))))),
              counting);
  }
  EXPECT_EQ(
      Ok(ReadBothWays(KindPath("{no_rows,big_endian,no_rows,big_endian}.npy"))),
      counting + counting);
  EXPECT_EQ(Ok(ReadBothWays(KindPath("bool.npy"))),
            "{'data':true}\n{'data':false}\n");
}

TEST(Npy, RefusesWhatIsNoTensor) {
  for (const auto& [name, cause] :
       KeyValues{{"../npy_pickled/x.npy", "pickled"},
                 {"complex.npy", "<c8"},
                 {"structured.npy", "structured array"},
                 {"scalar.npy", "needs rows"},
                 {"no_columns.npy", "rows have no values"},
                 {"{half,big_endian}.npy", "unlike"}}) {
    EXPECT_TRUE(FailsWith(ReadBothWays(KindPath(name)), {".npy", cause}));
  }
  const TempDir folder;
  const std::string whole = FileContents(KindPath("half.npy"));
  // A row is 12 bytes, so the last two files end exactly between rows.
  for (const std::string& bytes :
       {whole.substr(0, 5), whole.substr(0, 60),
        whole.substr(0, whole.size() - 1), whole.substr(0, whole.size() - 12),
        whole + std::string(12, 'x')}) {
    EXPECT_TRUE(
        FailsWith(ReadBothWays(folder.Write("x.npy", bytes)), {"x.npy"}));
  }
}

TEST(SafetensorsFiles, EachTensorIsABlob) {
  const TempDir folder;
  const std::string path = folder.Path("a.safetensors");
  ASSERT_OK(WriteSafetensors(
      path, {.tensors = {{"x", Tensor::FromValues<float>({2, 2}, {1, 2, 3, 4})},
                         {"y", Tensor::FromValues<int8_t>({2}, {-1, 5})},
                         {"z", Tensor::FromValues<int8_t>({1}, {9})}}}));
  const KeyValues picked = {{"columns", "label=y,x"}};
  const std::string expected =
      "{'label':-1,'x':[1,2]}\n{'label':5,'x':[3,4]}\n";
  EXPECT_EQ(Ok(ReadBothWays(path, picked)), expected);
  const std::string bytes = FileContents(path);
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("packed", Gzipped(bytes)), picked)),
            expected);
  EXPECT_TRUE(FailsWith(ReadBothWays(path), {"\"z\" has 1 rows", "columns"}));
  EXPECT_TRUE(
      FailsWith(ReadBothWays(path, {{"columns", "w"}}), {"no array \"w\""}));
  EXPECT_TRUE(FailsWith(
      ReadBothWays(folder.Write("cut", bytes.substr(0, bytes.size() - 1))),
      {"cut"}));
}

TEST(Tar, ColumnsPickTypeAndMerge) {
  const std::string expected =
      "{'__key__':'a','cls':3,'jpg':'one'}\n{'__key__':'" +
      std::string(120, 'n') +
      "','cls':4,'jpg':'two'}\n{'__key__':'c','cls':5,'jpg':''}\n";
  const KeyValues columns = {{"columns", "cls:int64,jpg|jpeg|png"}};
  const TempDir folder;
  const std::string gnu = FileContents(KindPath("mixed_gnu.tar"));
  const std::string pax = FileContents(KindPath("mixed_pax.tar"));
  for (const std::string& bytes : {gnu, pax, Gzipped(pax)}) {
    EXPECT_EQ(Ok(ReadBothWays(folder.Write("shard", bytes), columns)),
              expected);
  }
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("joined.tar", gnu + pax), columns)),
            expected + expected);
  EXPECT_TRUE(FailsWith(ReadBothWays(KindPath("mixed_pax.tar")),
                        {"offset 0", "key \"a\"", "\"jpg\"", "columns"}));
}

TEST(Tar, BadMembersAreBadRecords) {
  const ReadResult result = ReadFiles(
      {{KindPath("faults.tar")},
       "",
       {{"columns", "cls:int64,mask=seg.png"}, {"on_error", "skip"}}});
  EXPECT_EQ(result.json, "{'__key__':'d','cls':1,'mask':'x'}\n");
  EXPECT_THAT(
      result.bad_records,
      ::testing::UnorderedElementsAre(
          ::testing::ContainsRegex("offset 0: key .a.: field .cls.: .cat."),
          ::testing::ContainsRegex("offset 1024: key .b.: .*link"),
          ::testing::ContainsRegex("key .c.: field .cls.: .*no value")));
}

TEST(Tar, AnArchiveCutOrDamagedAnywhereIsAnError) {
  const KeyValues options = {{"columns", "cls"}, {"on_error", "skip"}};
  const TempDir folder;
  std::string bytes = FileContents(KindPath("mixed_pax.tar"));
  for (size_t size = 256; size <= bytes.size() - 1024; size += 256) {
    EXPECT_TRUE(FailsWith(
        ReadBothWays(folder.Write("a.tar", bytes.substr(0, size)), options),
        {"a.tar", "cut short"}))
        << size;
  }
  bytes[1024 + 2] ^= 1;
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("a.tar", bytes), options),
                        {"a.tar", "damaged"}));
}

TEST(TfRecord, ColumnsGiveTypesAndShapes) {
  const std::string path =
      DataPath("tfrecord_examples/train.tfrecord-00000-of-00001");
  EXPECT_THAT(
      Ok(ReadBothWays(path, {{"columns", "s=score:float32,blob:bytes,ids"}})),
      ::testing::StartsWith(
          "{'s':0.9377953,'blob':{'base64':'/wAA'},'ids':[]}\n"));
  EXPECT_THAT(Ok(ReadBothWays(path, {{"raw", "true"}})),
              ::testing::StartsWith("{'data':"));
  EXPECT_TRUE(FailsWith(
      ReadBothWays(path, {{"columns", "ids:int64"}, {"missing", "0"}}),
      {"offset", "field \"ids\"", "a list of 2"}));
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"columns", "ids:int32[]"}}),
                        {"field \"ids\"", "does not fit int32"}));
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"columns", "scores"}}),
                        {"mean \"score\""}));
}

std::string WithMaskedCrc(std::string bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit)
      crc = (crc >> 1) ^ (0x82f63b78U * (crc & 1));
  }
  crc = (~crc >> 15 | ~crc << 17) + 0xa282ead8U;
  return bytes.append(reinterpret_cast<const char*>(&crc), sizeof(crc));
}

// Protocol buffers merge when their bytes are joined.
TEST(TfRecord, OfTwoFeaturesWithOneNameTheLaterCounts) {
  const auto example = [](char name, char value) {
    return std::string{0x0a, 12, 0x0a, 10, 0x0a, 1, name,
                       0x12, 5,  0x1a, 3,  0x0a, 1, value};
  };
  const std::string data = example('a', 1) + example('b', 2) + example('a', 3);
  std::string length(8, '\0');
  length[0] = static_cast<char>(data.size());
  const TempDir folder;
  const std::string path =
      folder.Write("a.tfrecord", WithMaskedCrc(length) + WithMaskedCrc(data));
  EXPECT_EQ(Ok(ReadBothWays(path)), "{'a':[3],'b':[2]}\n");
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"columns", "a|b"}}),
                        {"\"a|b\" comes twice"}));
}

TEST(Tar, NamesKeepTheirBytesInEveryFormat) {
  for (const std::string kind : {"gnu", "pax", "ustar"}) {
    EXPECT_EQ(Ok(ReadBothWays(KindPath("names_" + kind + ".tar.gz"))),
              "{'__key__':'./é.d/"
              "日本','txt':'hi'}\n{'__key__':{'base64':'Zf8='},'txt':'hi'}\n");
  }
}

TEST(TfRecord, EveryFlippedBitAndCutShows) {
  const std::string flipped = DataPath("tfrecord_flipped_bit/d.tfrecord");
  EXPECT_TRUE(
      FailsWith(ReadBothWays(flipped), {"d.tfrecord, offset", "checksum"}));
  EXPECT_EQ(
      ReadFiles({{flipped}, "", {{"on_error", "skip"}}}).bad_records.size(), 1);

  const TempDir folder;
  const std::string whole =
      FileContents(DataPath("tfrecord_examples/train.tfrecord-00000-of-00001"));
  const size_t first_record = 16 + static_cast<uint8_t>(whole[0]);
  for (size_t at = 1; at < first_record; at += 3) {
    std::string bytes = whole;
    bytes[first_record + at] ^= 0x10;
    EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("a.tfrecord", bytes)),
                          {"checksum"}))
        << at;
    EXPECT_TRUE(FailsWith(
        ReadBothWays(
            folder.Write("a.tfrecord", whole.substr(0, first_record + at)),
            {{"on_error", "skip"}}),
        {"cut short"}))
        << at;
  }
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("a.tfrecord", whole),
                                     {{"max_record_bytes", "20"}}),
                        {"offset 0", "max_record_bytes"}));
}

}  // namespace
}  // namespace stoker::test
