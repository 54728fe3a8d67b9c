#include "data_workers/readers/formats/idx.h"

#include <string>

#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

using ::testing::ElementsAre;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

class Idx : public ::testing::Test {
 public:
  absl::StatusOr<Tensor> Read(const std::string& bytes) const {
    return internal::ReadIdx(folder.Write("file.idx", bytes));
  }
  template <typename T>
  std::vector<T> Values(const std::string& bytes) const {
    const Tensor tensor = Ok(Read(bytes));
    return {tensor.Span<T>().begin(), tensor.Span<T>().end()};
  }

  TempDir folder;
  const std::string two_rows =
      "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\xff"s;
};

TEST_F(Idx, ReadsPlainAndGzippedFilesByTheirContent) {
  for (const std::string& bytes :
       {two_rows, Gzipped(two_rows),
        Gzipped(two_rows.substr(0, 7)) + Gzipped(two_rows.substr(7))}) {
    EXPECT_EQ(Ok(Read(bytes)).shape(), Shape({2, 3}));
    EXPECT_THAT(Values<uint8_t>(bytes), ElementsAre(1, 2, 3, 4, 5, 255));
  }
  EXPECT_EQ(
      Ok(ReadBothWays(folder.Path("file.idx"), {{"columns", "image=data"}})),
      "{'image':[1,2,3]}\n{'image':[4,5,255]}\n");
}

TEST_F(Idx, ReadsEachTypeAsBigEndian) {
  const auto one = [](char type, const std::string& value) {
    return "\0\0"s + type + "\1\0\0\0\1"s + value;
  };
  EXPECT_THAT(Values<int8_t>(one(0x09, "\xfe")), ElementsAre(-2));
  EXPECT_THAT(Values<int16_t>(one(0x0B, "\xff\0"s)), ElementsAre(-256));
  EXPECT_THAT(Values<int32_t>(one(0x0C, "\0\1\0\2"s)), ElementsAre(65538));
  EXPECT_THAT(Values<float>(one(0x0D, "\x3f\xc0\0\0"s)), ElementsAre(1.5));
  EXPECT_THAT(Values<double>(one(0x0E, "\xc0\4\0\0\0\0\0\0"s)),
              ElementsAre(-2.5));
  EXPECT_EQ(Ok(Read("\0\0\x08\2\0\0\0\0\0\0\1\0"s)).shape(), Shape({0, 256}));
}

TEST_F(Idx, AFileCutAnywhereIsAnErrorThatNamesIt) {
  for (const std::string& bytes : {two_rows, Gzipped(two_rows)}) {
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_TRUE(FailsWith(Read(bytes.substr(0, size)), {"file.idx"})) << size;
      EXPECT_TRUE(
          FailsWith(ReadBothWays(folder.Path("file.idx")), {"file.idx"}))
          << size;
    }
    EXPECT_TRUE(
        FailsWith(Read(bytes.substr(0, bytes.size() - 1)), {"cut short"}));
  }
}

TEST_F(Idx, OtherFaultsAreNamed) {
  std::string bad_checksum = Gzipped(two_rows);
  bad_checksum[bad_checksum.size() - 6] ^= 1;
  EXPECT_TRUE(FailsWith(Read(bad_checksum), {"gzip data is damaged"}));
  EXPECT_TRUE(FailsWith(Read(two_rows + "x"), {"uint8 [2, 3]", "more bytes"}));
  EXPECT_TRUE(FailsWith(Read("<html>"), {"not an IDX file", "<htm"}));
  const std::string huge = "\0\0\x0E\3"s + std::string(12, '\xff');
  EXPECT_TRUE(FailsWith(Read(Gzipped(huge)), {"cut short", "4294967295"}));
  EXPECT_TRUE(FailsWith(internal::ReadIdx(folder.Path("absent")),
                        {"absent", "No such file"}));
  EXPECT_TRUE(FailsWith(internal::ReadIdx(folder.path()), {folder.path()}));
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("scalar", "\0\0\x08\0\7"s)),
                        {"scalar", "needs rows"}));
}

}  // namespace
}  // namespace stoker::test
