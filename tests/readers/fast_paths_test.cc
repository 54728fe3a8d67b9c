// The readers' vector code on every instruction set, and their use of the heap.

#include <absl/strings/str_split.h>
#include <hwy/targets.h>

#include "data_workers/readers/simd/plain_row.h"
#include "stoker/safetensors.h"
#include "tests/heap_counter.h"
#include "tests/readers/reading.h"
#include "workspace/text.h"

namespace stoker::test {
namespace {

template <typename Check>
void OnEveryInstructionSet(const Check& check) {
  const int64_t supported = hwy::SupportedTargets();
  for (const int64_t target :
       {HWY_AVX3, HWY_AVX2, HWY_SSE4, HWY_NEON, HWY_SCALAR}) {
    if ((supported & target) == 0) continue;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(PlainRow, SplitsAsAbseilDoesAtEveryLength) {
  OnEveryInstructionSet([] {
    Rng rng;
    std::vector<std::string_view> fields;
    for (size_t trial = 0; trial < 1200; ++trial) {
      const char delimiter = "\t,ab"[trial % 4];
      const char quote = "\"\0b"[trial % 3];
      // Exactly as long as the row, so that reading past it shows.
      std::vector<char> bytes(trial / 6, 'x');
      for (int i = 0; i < 4 && !bytes.empty(); ++i) {
        const char odd[] = {delimiter, delimiter, delimiter, quote, '\xc3'};
        bytes[rng.Below(bytes.size())] = odd[rng.Below(5)];
      }
      const std::string row(bytes.begin(), bytes.end());
      const internal::RowTraits traits = internal::SplitPlainRow(
          {bytes.data(), bytes.size()}, delimiter, quote, fields);
      const std::vector<std::string> wanted = absl::StrSplit(row, delimiter);
      ASSERT_EQ(std::vector<std::string>(fields.begin(), fields.end()), wanted);
      ASSERT_EQ(traits.is_ascii, row.find('\xc3') == std::string::npos) << row;
      ASSERT_EQ(traits.has_quote, row.find(quote) != std::string::npos) << row;
    }
  });
}

// Two rows of 37 bytes that count up from 200, and so wrap round.
std::string CountingNpy(bool fortran_order) {
  std::string header = internal::Cat(
      "{'descr': '|u1', 'fortran_order': ", fortran_order ? "True" : "False",
      ", 'shape': (2, 37)}");
  header.resize(117, ' ');
  std::string file = std::string("\x93NUMPY\1\0\x76\0", 10) + header + "\n";
  for (int i = 0; i < 74; ++i) {
    file += static_cast<char>(200 + (fortran_order ? i % 2 * 37 + i / 2 : i));
  }
  return file;
}

TEST(Standardize, GivesFloatsHoweverTheFileIsRead) {
  std::string wanted;
  for (int i = 0; i < 74; ++i) {
    absl::StrAppend(&wanted, i % 37 == 0 ? "{'data':[" : ",",
                    ((200 + i) % 256 - 100.5) / 0.25,
                    i % 37 == 36 ? "]}\n" : "");
  }
  const TempDir folder;
  OnEveryInstructionSet([&] {
    for (const bool fortran_order : {false, true}) {
      const std::string path =
          folder.Write("x.npy", CountingNpy(fortran_order));
      KeyValues options = {{"standardize", "100.5, 0.25"}};
      EXPECT_EQ(Ok(ReadBothWays(path, options)), wanted);
      options["mmap"] = "false";
      EXPECT_EQ(ReadFiles({{path}, "", options}).json, wanted);
    }
  });
}

TEST(Standardize, RefusesBadNumbersAndOtherArrays) {
  const TempDir folder;
  const std::string path = folder.Write("x.npy", CountingNpy(false));
  for (const char* numbers : {"", "1", "1,0", "1,-2", "nan,1", "a,b"}) {
    EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"standardize", numbers}}),
                          {"option standardize", "deviation above 0"}))
        << numbers;
  }
  EXPECT_TRUE(FailsWith(
      ReadBothWays(DataPath("kinds/half.npy"), {{"standardize", "0,1"}}),
      {"half.npy", "uint8", "float16"}));
}

TEST(Standardize, AmongSeveralArraysItTakesThoseThatItNames) {
  const TempDir folder;
  const std::string path = folder.Path("a.safetensors");
  const Tensor bytes = Tensor::FromValues<uint8_t>({1, 2}, {1, 4});
  ASSERT_OK(WriteSafetensors(path, {{{"image", bytes}, {"mask", bytes}}}));
  EXPECT_EQ(Ok(ReadBothWays(path, {{"standardize", "2,4,image"}})),
            "{'image':[-0.25,0.5],'mask':[1,4]}\n");
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"standardize", "2,4"}}),
                        {"which of", "image", "mask"}));
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"standardize", "2,4,img"}}),
                        {"no blob \"img\""}));
}

TEST(ReaderMemory, SteadyReadingNeedsNoHeap) {
  const TempDir folder;
  std::string rows = "id\tname\n";
  std::string bytes("\0\0\x08\x02\0\1\0\0\0\0\0\2", 12);
  for (int row = 0; row < 1 << 16; ++row) {
    rows += "17\ta name that is too long for a short string\n";
    bytes += "ab";
  }
  const std::string table = folder.Write("a.tsv", rows);
  const ReaderOptions readers[] = {
      {{table}, "", {{"columns", "id:int64,name"}, {"index", "true"}}},
      {{table, folder.Write("b.tsv", rows)}, "", {{"index", "false"}}},
      {{folder.Write("c.idx", bytes)}, "", {{"standardize", "1,2"}}}};
  for (const ReaderOptions& reader : readers) {
    DataWorkers workers{Workspace()};
    BlobsQueue& queue =
        Ok(workers.AddSource({"files", {}, 7, 2}, Ok(OpenReader(reader))))
            ->queue();
    ASSERT_OK(workers.Start());
    bool all_came = true;
    EXPECT_TRUE(StopsAllocating([&] { all_came &= queue.Dequeue().ok(); }))
        << reader.paths.back();
    EXPECT_TRUE(all_came);
  }
}

}  // namespace
}  // namespace stoker::test
