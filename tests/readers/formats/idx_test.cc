
#include <string>

#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

class Idx : public ::testing::Test {
 public:
  absl::StatusOr<std::string> Read(const std::string& bytes) const {
    return ReadBothWays(folder.Write("file.idx", bytes));
  }

  TempDir folder;
  const std::string two_rows =
      "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\xff"s;
};

TEST_F(Idx, ReadsPlainAndGzippedFilesByTheirContent) {
  for (const std::string& bytes :
       {two_rows, Gzipped(two_rows),
        Gzipped(two_rows.substr(0, 7)) + Gzipped(two_rows.substr(7))}) {
    EXPECT_EQ(Ok(Read(bytes)), "{'data':[1,2,3]}\n{'data':[4,5,255]}\n");
  }
  EXPECT_EQ(
      Ok(ReadBothWays(folder.Path("file.idx"), {{"columns", "image=data"}})),
      "{'image':[1,2,3]}\n{'image':[4,5,255]}\n");
}

TEST_F(Idx, ReadsEachTypeAsBigEndian) {
  const auto one = [](char type, const std::string& value) {
    return "\0\0"s + type + "\1\0\0\0\1"s + value;
  };
  EXPECT_EQ(Ok(Read(one(0x09, "\xfe"))), "{'data':-2}\n");
  EXPECT_EQ(Ok(Read(one(0x0B, "\xff\0"s))), "{'data':-256}\n");
  EXPECT_EQ(Ok(Read(one(0x0C, "\0\1\0\2"s))), "{'data':65538}\n");
  EXPECT_EQ(Ok(Read(one(0x0D, "\x3f\xc0\0\0"s))), "{'data':1.5}\n");
  EXPECT_EQ(Ok(Read(one(0x0E, "\xc0\4\0\0\0\0\0\0"s))), "{'data':-2.5}\n");
  EXPECT_EQ(Ok(Read("\0\0\x08\2\0\0\0\0\0\0\1\0"s)), "");
}

TEST_F(Idx, AFileCutAnywhereIsAnErrorThatNamesIt) {
  for (const std::string& bytes : {two_rows, Gzipped(two_rows)}) {
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_TRUE(FailsWith(Read(bytes.substr(0, size)), {"file.idx"})) << size;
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
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Path("absent")),
                        {"absent", "No such file"}));
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("scalar", "\0\0\x08\0\7"s)),
                        {"scalar", "needs rows"}));
}

}  // namespace
}  // namespace stoker::test
