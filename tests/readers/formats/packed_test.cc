// Tests xz, bzip2, lz4, npz and the members of a tar that need unpacking, on
// the files that data/make_packed.py writes.

#include <string>

#include "tests/readers/reading.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

std::string PackedPath(const std::string& name) {
  return DataPath("packed/" + name);
}

class OtherCompressions : public ::testing::TestWithParam<std::string> {
 protected:
  static std::string Bytes(const std::string& stem) {
    return FileContents(PackedPath(stem + ".csv." + GetParam()));
  }
  absl::Status StatusOf(const std::string& bytes) const {
    return ReadFiles(
               {{folder_.Write("a.csv", bytes)}, "", {{"on_error", "skip"}}})
        .status;
  }

  const TempDir folder_;
};

TEST_P(OtherCompressions, ReadStreamsEndToEnd) {
  const KeyValues typed = {{"columns", "id:int64,name"}};
  for (const std::string stem : {"whole", "joined"}) {
    EXPECT_EQ(Ok(ReadBothWays(PackedPath(stem + ".csv." + GetParam()), typed)),
              NumberedJson(0, 20));
  }
  EXPECT_EQ(Ok(ReadBothWays(folder_.Write("a.csv", Bytes("empty")), typed)),
            "");
  const absl::StatusOr<std::string> around_empty = ReadBothWays(
      folder_.Write("a.csv", Bytes("whole") + Bytes("empty") + Bytes("whole")),
      typed);
  // Some versions of libarchive stop at an empty lz4 frame, which must not lose
  // the rest in silence.
  if (GetParam() == "lz4" && !around_empty.ok()) {
    EXPECT_TRUE(FailsWith(around_empty, {"followed by other bytes"}));
  } else {
    EXPECT_EQ(Ok(around_empty), NumberedJson(0, 20) + NumberedJson(0, 20));
  }
}

TEST_P(OtherCompressions, NoCutIsAShortEpoch) {
  const std::string whole = Bytes("whole");
  const std::string twice = whole + whole;
  for (size_t size = 4; size < twice.size(); ++size) {
    if (size == whole.size()) continue;
    EXPECT_TRUE(
        FailsWith(StatusOf(twice.substr(0, size)), {"a.csv", "cut short"}))
        << size;
  }
  EXPECT_TRUE(
      FailsWith(StatusOf(whole + "some other bytes"), {"a.csv", "cut short"}));
}

INSTANTIATE_TEST_SUITE_P(ByLibarchive, OtherCompressions,
                         ::testing::Values("xz", "bz2", "lz4"));

TEST(Npz, EachArrayIsABlobHoweverItIsRead) {
  const std::string rows =
      "{'x':[0,1],'größe':7.5,'f':[0,1]}\n{'x':[2,3],'größe':8,'f':[2,3]}\n{'x'"
      ":[4,5],'größe':9,'f':[4,5]}\n";
  for (const char* name : {"stored.npz", "deflated.npz", "zip64.npz"}) {
    EXPECT_EQ(Ok(ReadBothWays(PackedPath(name))), rows) << name;
    for (const char* mmap : {"true", "false"}) {
      EXPECT_EQ(ReadFiles({{PackedPath(name)}, "", {{"mmap", mmap}}}).json,
                rows)
          << name;
    }
    EXPECT_EQ(Ok(ReadBothWays(PackedPath(name), {{"columns", "b=f,a=x,c=x"}}))
                  .substr(0, 32),
              "{'b':[0,1],'a':[0,1],'c':[0,1]}\n");
  }
  EXPECT_EQ(Ok(ReadBothWays(PackedPath("{stored,deflated}.npz"))), rows + rows);
}

TEST(Npz, AnArrayThatCannotBeReadMattersOnlyIfItIsWanted) {
  const std::string path = PackedPath("untidy.npz");
  EXPECT_EQ(Ok(ReadBothWays(path, {{"columns", "y"}})),
            "{'y':1}\n{'y':2}\n{'y':3}\n");
  EXPECT_TRUE(FailsWith(ReadBothWays(path), {"\"names\"", "<U3", "columns"}));
  EXPECT_TRUE(
      FailsWith(ReadBothWays(path, {{"columns", "objects"}}), {"pickled"}));
  EXPECT_TRUE(
      FailsWith(ReadBothWays(path, {{"columns", "y,test_y"}}), {"1 rows"}));
}

TEST(Npz, DamageIsAnError) {
  const TempDir folder;
  for (const char* name : {"stored.npz", "deflated.npz"}) {
    const std::string whole = FileContents(PackedPath(name));
    for (size_t size = 5; size < whole.size(); size += 7) {
      EXPECT_TRUE(FailsWith(
          ReadFiles({{folder.Write("a.npz", whole.substr(0, size))}}).status,
          {"a.npz"}))
          << size;
    }
    std::string flipped = whole;
    flipped[whole.find("PK\3\4", 1) - 3] ^=
        1;  // This is near the end of the first array.
    EXPECT_TRUE(FailsWith(ReadBothWays(folder.Write("a.npz", flipped)),
                          {"x.npy", "damaged"}));
  }
}

absl::StatusOr<std::string> ReadMembers(const std::string& columns) {
  return ReadBothWays(PackedPath("members.txz"),
                      {{"columns", "k=__key__," + columns}});
}

TEST(TarMembers, GiveTheKeysOfJson) {
  for (const std::string member : {"json", "meta.json.gz"}) {
    EXPECT_EQ(Ok(ReadMembers(internal::Cat("l=", member, ".Label,z=", member,
                                           ".z:float32,u=", member,
                                           ".user.id,b=", member, ".boxes"))),
              "{'k':'0','l':5,'z':0.5,'u':'u0','b':[]}\n{'k':'1','l':6,'z':0.5,"
              "'u':'u1','b':[[1,2]]}\n");
  }
  EXPECT_TRUE(FailsWith(ReadMembers("json.label:int64"),
                        {"did you mean \"json.Label\""}));
}

TEST(TarMembers, AreDecompressedUnlessTheirTypeIsBytes) {
  EXPECT_EQ(Ok(ReadMembers("t=txt.gz,c=cls.bz2:int8")),
            "{'k':'0','t':'one','c':0}\n{'k':'1','t':'two words','c':1}\n");
  EXPECT_THAT(Ok(ReadMembers("t=txt.gz:bytes")),
              ::testing::HasSubstr("{'base64':'H4sI"));
}

TEST(TarMembers, ThatAreArraysGetTheColumnsType) {
  for (const std::string type :
       {"float64[2][3]", "int8[2][3]", "float32[][3]"}) {
    EXPECT_EQ(Ok(ReadMembers("x=npy:" + type +
                             ",r=rows.npy.gz:float32[][2],n=one.npy:int16")),
              "{'k':'0','x':[[0,2,4],[1,3,5]],'r':[],'n':200}\n{'k':'1','x':[["
              "1,3,5],[2,4,6]],'r':[[1,1]],'n':300}\n");
  }
  EXPECT_TRUE(FailsWith(ReadMembers("npy:float64[3][2]"),
                        {"float64 [2, 3]", "float64[3][2]"}));
  EXPECT_TRUE(FailsWith(ReadMembers("one.npy:uint8"),
                        {"key \"1\"", "300 does not fit"}));
}

TEST(TarMembers, ThatAreDamagedOrTooLargeAreBadRecords) {
  const ReadResult result = ReadFiles({{PackedPath("faults.txz")},
                                       "",
                                       {{"columns", "a=json.gz.a"},
                                        {"on_error", "skip"},
                                        {"max_record_bytes", "9000"}}});
  EXPECT_OK(result.status);
  EXPECT_EQ(result.json, "{'__key__':'3','a':1}\n");
  using ::testing::HasSubstr;
  EXPECT_THAT(result.bad_records,
              ::testing::UnorderedElementsAre(HasSubstr("cut short"),
                                              HasSubstr("not valid JSON"),
                                              HasSubstr("max_record_bytes")));
}

}  // namespace
}  // namespace stoker::test
