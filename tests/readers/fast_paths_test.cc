// The readers' vector code on every instruction set, and their use of the heap.

#include <absl/strings/str_split.h>

#include "data_workers/readers/formats/table/simd/plain_row.h"
#include "stoker/safetensors.h"
#include "tests/heap_counter.h"
#include "tests/readers/instruction_sets.h"
#include "tests/readers/served_source.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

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

TEST(NormalizedArrays, AreFloatsHoweverTheFileIsRead) {
  const TempDir folder;
  const std::vector<KeyValues> ways = {
      {}, {{"mmap", "false"}}, {{"index", "false"}}};
  OnEveryInstructionSet([&] {
    for (const bool fortran_order : {false, true}) {
      for (KeyValues options : ways) {
        options.insert({{"mean", "0.25"}, {"std", "0.5"}});
        const ServedSource served = Ok(ServeSource(
            OpenReader({{folder.Write("x.npy", CountingNpy(fortran_order))},
                        "",
                        options})));
        const std::span<const float> values =
            served.batches.at(0)["data"].Span<float>();
        ASSERT_EQ(values.size(), 74);
        for (int i = 0; i < 74; ++i) {
          ASSERT_NEAR(values[i], ((200 + i) % 256 / 255.0 - 0.25) / 0.5, 1e-6)
              << i;
        }
      }
    }
  });
}

TEST(NormalizedArrays, BadNumbersAndOtherArraysAreRefused) {
  const TempDir folder;
  const std::string path = folder.Write("x.npy", CountingNpy(false));
  const std::pair<KeyValues, std::string> cases[] = {
      {{{"mean", "127.5"}}, "from 0 to 1"},
      {{{"mean", "nan"}}, "option mean"},
      {{{"mean", "0.5,0.4,0.3"}}, "option mean"},
      {{{"std", "0"}}, "option std"},
      {{{"normalize", "imagenet"}}, "option normalize"},
      {{{"normalize", "none"}, {"std", "1"}}, "no effect"},
      {{{"mean", "0.5"}, {"zip", DataPath("images/{420,422}.jpg")}},
       "for the array or for the images"}};
  for (const auto& [options, cause] : cases) {
    EXPECT_TRUE(FailsWith(OpenReader({{path}, "", options}), {cause}));
  }
  EXPECT_TRUE(FailsWith(
      ReadBothWays(DataPath("kinds/half.npy"), {{"normalize", "unit"}}),
      {"half.npy", "uint8", "float16"}));
}

TEST(NormalizedArrays, AmongSeveralEachIsNamed) {
  const TempDir folder;
  const std::string path = folder.Path("a.safetensors");
  const Tensor bytes = Tensor::FromValues<uint8_t>({1, 2}, {0, 255});
  ASSERT_OK(WriteSafetensors(path, {{{"image", bytes}, {"mask", bytes}}}));
  EXPECT_EQ(Ok(ReadBothWays(path, {{"image.normalize", "unit"}})),
            "{'image':[0,1],'mask':[0,255]}\n");
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"mean", "0.5"}}),
                        {"must name one", "image.mean", "mask"}));
  EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"img.mean", "0.5"}}),
                        {"mean \"image.mean\""}));
}

// Runs of neighbours, single rows and repeats, within a file and across two.
TEST(ArrayRows, ComeInAnyOrder) {
  const TempDir folder;
  for (const char file : {'\0', '\x08'}) {
    std::string bytes("\0\0\x0b\1\0\0\0\x08", 8);
    for (char row = 0; row < 8; ++row)
      bytes += {'\0', static_cast<char>(file + row)};
    folder.Write(internal::Cat(int{file}, ".idx"), bytes);
  }
  const std::vector<int64_t> rows = {3, 4, 5, 0, 7, 8, 9, 15, 14, 14, 1, 2};
  std::string wanted;
  for (const int64_t row : rows)
    wanted += internal::Cat("{'data':", row, "}\n");
  for (const std::string maps : {"true", "false"}) {
    const DataSource all =
        Ok(OpenReader({{folder.path()}, "", {{"mmap", maps}}}));
    const DataSource picked(
        Fetcher{{"data"}, [&](FetchContext& ctx, Chunk& out) {
                  return ctx.index() > 0 ? ctx.EndOfData()
                                         : all.dataset->Read(ctx, rows, out);
                }});
    EXPECT_EQ(ReadSource(picked).json, wanted);
  }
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
      {{folder.Write("c.idx", bytes)}, "", {{"normalize", "unit"}}}};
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
