// The decoders of Parquet's pages that are Stoker's own: Snappy against
// Google's library, and numbers against what pyarrow wrote by
// data/make_columnar.py.

#ifdef STOKER_HAVE_ARROW

#include <snappy.h>

#include <algorithm>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "data_workers/readers/arrow_module/parquet/number_runs.h"
#include "data_workers/readers/arrow_module/parquet/snappy.h"
#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

// The buffers are exact, so that AddressSanitizer sees any step past an end.
std::optional<std::string> OwnSnappy(const std::string& compressed) {
  const std::vector<char> exact(compressed.begin(), compressed.end());
  const std::string_view in(exact.data(), exact.size());
  const std::optional<size_t> size = internal::SnappySize(in);
  std::vector<char> out(size.value_or(0));
  if (!size || !internal::DecompressSnappy(in, out)) return std::nullopt;
  return std::string(out.begin(), out.end());
}

std::optional<std::string> GooglesSnappy(const std::string& compressed) {
  std::string out;
  if (!snappy::IsValidCompressedBuffer(compressed.data(), compressed.size()) ||
      !snappy::Uncompress(compressed.data(), compressed.size(), &out)) {
    return std::nullopt;
  }
  return out;
}

// Random bytes, and repeats of any length from any distance.
std::string CompressibleBytes(std::mt19937& random, size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const size_t length = 1 + random() % (2U << random() % 9);
    const size_t distance = 1 + random() % (2U << random() % 16);
    const bool repeats = random() % 3 > 0 && distance <= bytes.size();
    for (size_t i = 0; i < length; ++i) {
      bytes += repeats ? bytes[bytes.size() - distance]
                       : static_cast<char>(random());
    }
  }
  return bytes.substr(0, size);
}

TEST(Snappy, AgreesWithGooglesOnSoundAndDamagedData) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const std::string bytes =
        CompressibleBytes(random, round < 297 ? round * 7 : 200'000);
    std::string compressed;
    snappy::Compress(bytes.data(), bytes.size(), &compressed);
    ASSERT_TRUE(OwnSnappy(compressed) == bytes);
    for (int change = 0; change < 30; ++change) {
      std::string damaged = compressed;
      const size_t at = random() % damaged.size();
      damaged[at] = static_cast<char>(random());
      if (change % 10 == 0) damaged.resize(at);
      const std::optional<std::string> own = OwnSnappy(damaged);
      ASSERT_TRUE(own == GooglesSnappy(damaged)) << change;
      refused += own ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 1000);
}

// Google's compressor writes neither of these elements.
TEST(Snappy, TakesLengthsAndOffsetsOfFourBytes) {
  const std::string compressed("\x08\xfc\x02\0\0\0abc\x13\x03\0\0\0", 14);
  EXPECT_EQ(GooglesSnappy(compressed), "abcabcab");
  EXPECT_EQ(OwnSnappy(compressed), "abcabcab");
}

TEST(Snappy, RefusesASizeThatItsBytesCannotHold) {
  EXPECT_EQ(internal::SnappySize("\xff\xff\xff\xff\x07xyz"), std::nullopt);
}

TEST(NumberRuns, LookUpIndicesOfEveryWidthFromAnyRow) {
  constexpr int kCount = 43;
  std::mt19937 random(1);
  std::vector<uint64_t> values(5000);
  for (uint64_t& value : values) value = uint64_t{random()} << 20;
  const std::string_view dictionary(
      reinterpret_cast<const char*>(values.data()), values.size() * 8);
  for (int bits = 0; bits <= 32; ++bits) {
    SCOPED_TRACE(bits);
    std::vector<char> packed((kCount * bits + 7) / 8 +
                             internal::NumberRuns::kPadding);
    const auto set_bit = [&](int bit) { packed[bit / 8] |= 1 << bit % 8; };
    std::vector<uint64_t> expected;
    for (int i = 0; i < kCount; ++i) {
      const uint64_t index =
          random() % std::min<uint64_t>(uint64_t{1} << bits, values.size());
      for (int bit = 0; bit < bits; ++bit) {
        if ((index >> bit & 1) != 0) set_bit(i * bits + bit);
      }
      expected.push_back(values[index]);
    }
    internal::NumberRuns runs(8);
    runs.AddPacked(dictionary, packed.data(), bits, 0, 3);
    runs.AddPacked(dictionary, packed.data(), bits, 3, kCount - 3);
    for (int begin = 0; begin < kCount; ++begin) {
      const int end = begin + 1 + static_cast<int>(random() % (kCount - begin));
      std::vector<uint64_t> out(end - begin);
      ASSERT_OK(runs.Decode(begin, end, reinterpret_cast<char*>(out.data())));
      ASSERT_TRUE(std::equal(out.begin(), out.end(), &expected[begin]));
    }
    if (bits < 14) continue;
    set_bit(21 * bits - 1);  // The highest of index 20.
    EXPECT_FALSE(
        runs.Decode(0, kCount, reinterpret_cast<char*>(expected.data())).ok());
  }
}

std::string PagedRowsAsCsv() {
  std::string csv = "same,runs,many,wide,late_gaps,gaps,delta,text,required\n";
  for (int64_t i = 0; i < 700; ++i) {
    absl::StrAppend(&csv, "7,", i % 100 < 50 ? i / 100 : i % 5, ",",
                    i * 7919 % 1009, ",", i % 37 - (int64_t{1} << 40), ",",
                    i > 300 && i % 3 == 0 ? -1 : i % 9, ",", i % 4 > 1 ? -1 : i,
                    ",", i * 3, ",row ", i % 200, ",", i % 11, "\n");
  }
  return csv;
}

TEST(ParquetPages, OfEveryKindGiveWhatWasWritten) {
  const TempDir folder;
  const std::string csv = folder.Write("rows.csv", PagedRowsAsCsv());
  for (const std::string columns :
       {"same:int32,runs:uint32,many:float32,wide:int64,late_gaps:float64,"
        "gaps:int32,delta:int64,text,required:int64",
        "a=many:float32,b=many:float32,required:uint8,runs:float64",
        "wide:int64"}) {
    const std::string expected = Ok(ReadBothWays(csv, {{"columns", columns}}));
    for (const std::string kind :
         {"1_snappy", "2_snappy", "1_zstd", "2_none"}) {
      for (const std::string in_memory : {"false", "true"}) {
        const ReadResult result = ReadFiles(
            {{DataPath("columnar/pages_" + kind + ".parquet")},
             "",
             {{"columns", columns},
              {"missing", "-1"},
              {"in_memory", in_memory}}},
            {.source = {.name = "files", .batch_size = 61, .num_threads = 2}});
        EXPECT_OK(result.status);
        EXPECT_TRUE(result.json == expected) << kind << " " << columns;
      }
    }
  }
}

TEST(ParquetPages, AnIndexBeyondTheDictionaryEndsTheSource) {
  std::string bytes = FileContents(DataPath("columnar/three.parquet"));
  // Indices of two bits, packed in one group: 0, 1, 2 and 2.
  const size_t indices = bytes.find("\x02\x03\xa4");
  ASSERT_NE(indices, std::string::npos);
  bytes[indices + 2] = '\xe4';
  const TempDir folder;
  const ReaderOptions reader{
      {folder.Write("a.parquet", bytes)}, "", {{"on_error", "skip"}}};
  for (const bool shuffle : {false, true}) {
    EXPECT_TRUE(FailsWith(ReadFiles(reader, {.sampling = {shuffle}}).status,
                          {"a.parquet", "field \"n\"", "dictionary lacks"}));
  }
}

// Twice their size would be more than a row group may take.
TEST(ParquetPages, ThatAreHugeAreHeldOnce) {
  const ReadResult result =
      ReadFiles({{DataPath("columnar/huge_pages.parquet")}},
                {.source = {.name = "files", .batch_size = 1, .num_threads = 1},
                 .batches = 1});
  EXPECT_OK(result.status);
  EXPECT_TRUE(result.json.ends_with("'n7':0}\n"));
}

// Without checksums a changed value cannot be seen, but a lost row can.
TEST(ParquetPages, DamageGivesAnErrorOrAllRows) {
  std::mt19937 random(1);
  const TempDir folder;
  int refused = 0;
  for (const std::string kind : {"1_snappy", "2_none"}) {
    const std::string sound =
        FileContents(DataPath("columnar/pages_" + kind + ".parquet"));
    const size_t pages_end = sound.find("schema") - 20;
    for (int round = 0; round < 100; ++round) {
      std::string bytes = sound;
      bytes[4 + random() % pages_end] = static_cast<char>(random());
      const ReadResult result = ReadFiles(
          {{folder.Write("a.parquet", bytes)}, "", {{"missing", "0"}}},
          {.source = {.name = "files", .batch_size = 700, .num_threads = 1}});
      if (result.status.ok()) {
        EXPECT_EQ(std::ranges::count(result.json, '\n'), 700) << round;
      } else {
        EXPECT_TRUE(FailsWith(result.status, {"a.parquet"}));
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 20);
}

}  // namespace
}  // namespace stoker::test

#endif  // STOKER_HAVE_ARROW
