// Fields that few records have, or none.

#include <string>

#include "tests/readers/reading.h"

namespace stoker::test {
namespace {

TEST(AbsentFields, OneThatNoRecordHasIsAnErrorWithTheNearName) {
  const TempDir folder;
  const std::string lines =
      folder.Write("a.jsonl", "{\"label\":1,\"user\":{\"name\":2}}\n{}\n");
  struct Case {
    std::string path, columns, near;
  };
  for (const Case& one :
       {Case{lines, "lable:int64", "label"}, Case{lines, "lable|y", "label"},
        Case{lines, "label,user.nmae", "user.name"},
        Case{folder.Write("a.csv", "x,label\n1,2\n"), "lable:int64", "label"},
        Case{DataPath("tfrecord_examples/train.*"), "scores:float32", "score"},
        Case{DataPath("kinds/mixed_pax.tar"), "clss:int64", "cls"}}) {
    const std::string suggestion = "did you mean \"" + one.near + "\"?";
    EXPECT_TRUE(FailsWith(
        ReadBothWays(one.path, {{"columns", one.columns}, {"missing", "0"}}),
        {suggestion}));
  }
  EXPECT_TRUE(FailsWith(ReadBothWays(lines, {{"columns", "lable"}}),
                        {"line 1", "did you mean \"label\"?"}));
  // An absent feature is an empty list even without `missing`.
  EXPECT_TRUE(FailsWith(ReadBothWays(DataPath("tfrecord_examples/train.*"),
                                     {{"columns", "idz:int64[]"}}),
                        {"no record has", "did you mean \"ids\"?"}));
}

TEST(AbsentFields, ARareOneIsFoundInAnyFile) {
  const TempDir folder;
  std::string without;
  for (int i = 0; i < 20000; ++i) without += "{\"label\":1}\n";
  folder.Write("0.jsonl", without);
  folder.Write("1.jsonl.gz", Gzipped(without + "{\"labels\":7}\n"));
  folder.Write("2.jsonl", "{\"label\":1}\n");
  EXPECT_THAT(
      Ok(ReadBothWays(folder.path(),
                      {{"columns", "labels:int8"}, {"missing", "-1"}})),
      ::testing::EndsWith("{'labels':-1}\n{'labels':7}\n{'labels':-1}\n"));
}

TEST(AbsentFields, OtherFaultsAreNotTakenForThem) {
  const TempDir folder;
  const KeyValues options = {{"columns", "x:int8,y:int8"}, {"missing", "0"}};
  EXPECT_TRUE(FailsWith(
      ReadBothWays(folder.Write("a.jsonl", "{\"x\":\"a\",\"y\":1}\n"), options),
      {"line 1", "field \"x\""}));
  EXPECT_TRUE(FailsWith(
      ReadBothWays(folder.Write("a.jsonl", "{\"x\":1}\n{\"y\":"), options),
      {"cut short"}));
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("a.jsonl", "{\"x\":1,\"y\":null}\n"),
                            options)),
            "{'x':1,'y':0}\n");
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("a.jsonl", ""), options)), "");
}

}  // namespace
}  // namespace stoker::test
