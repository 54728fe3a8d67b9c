// Tests tables in which a backslash escapes a quote, as Spark writes them.

#include <string>
#include <vector>

#include "tests/readers/text_cases.h"

namespace stoker::test {
namespace {

// Cells as they are written, and as their values print.
const KeyValues kEscapedValues = {{R"("say \"hi\"")", R"(say \'hi\')"},
                                  {R"("5\"")", R"(5\')"},
                                  {R"("a\",b")", R"(a\',b)"},
                                  {R"("\"")", R"(\')"},
                                  {R"("c:\\d\\\" \e")", R"(c:\\d\\\' \\e)"},
                                  {"\"a\\\"\nb\"", R"(a\'\nb)"}};

TEST(EscapedQuotes, AreFoundInTheFirstRows) {
  for (const auto& [cell, value] : kEscapedValues) {
    const std::vector<std::string> rows = {"{'n':'1','s':'" + value + "'}",
                                           R"({'n':'2','s':'\\\\x\\'})",
                                           "{'n':'3','s':''}"};
    const std::string table = "n,s\n1," + cell + "\n2,\\\\x\\\n3,\"\"\n";
    ExpectSamples({{"a.csv", table, {}, rows},
                   {"a.csv",
                    table.substr(4),
                    {{"header", "false"}, {"columns", "n,s"}},
                    rows},
                   {"a.tsv",
                    "n\ts\n1\t" + cell + "\n",
                    {{"escape", "backslash"}},
                    {rows[0]}}});
    ExpectErrors(
        {{"a.tsv", "n\ts\n1\t" + cell + "\n2\tx\n", {}, {"quote=true"}}});
  }
}

TEST(EscapedQuotes, InALaterRowNameTheOptionAndAreNotSkipped) {
  const TempDir folder;
  for (const auto& [cell, value] : kEscapedValues) {
    const std::string path = folder.Write(
        "a.csv", NumberedCsv(0, 300) + "300," + cell + "\n301,x\n");
    EXPECT_TRUE(FailsWith(ReadBothWays(path, {{"on_error", "skip"}}),
                          {"line 302", "Spark", "escape=backslash"}));
    EXPECT_EQ(Ok(ReadBothWays(path, {{"columns", "id:int64,name"},
                                     {"escape", "backslash"}})),
              NumberedJson(0, 300) + "{'id':300,'name':'" + value +
                  "'}\n{'id':301,'name':'x'}\n");
  }
}

TEST(EscapedQuotes, AreInDoubtInAShardOfSparksThatShowsNeitherKind) {
  const std::string name = "part-00000-1f3a-c000.csv";
  const std::string table = "n,s\n1,\\\\x\n2,\"a\\\\b,\"\n";
  const std::string first = R"({'n':'1','s':'\\\\x'})";
  ExpectErrors({{name, table, {}, {"line 3", "escape=backslash"}}});
  ExpectSamples({
      {name,
       table,
       {{"escape", "backslash"}},
       {first, R"({'n':'2','s':'a\\b,'})"}},
      {name,
       table + "3,\"a\"\"\"\n4,\"b\\\"\"\nc\"\n",
       {},
       {first, R"({'n':'2','s':'a\\\\b,'})", R"({'n':'3','s':'a\''})",
        R"({'n':'4','s':'b\\\'\nc'})"}},
  });
}

TEST(EscapedQuotes, LeaveTheBackslashesOfOtherTablesAlone) {
  ExpectSamples({
      {"a.csv",
       "n,s\n1,\"c:\\d\\\"\n2,\"\\\\e\\\"\n3,\"\"\n",
       {},
       {R"({'n':'1','s':'c:\\d\\'})", R"({'n':'2','s':'\\\\e\\'})",
        "{'n':'3','s':''}"}},
      {"a.csv",
       "n,s\n1,\"\"\"a\\\"\"b\"\"\"\n",
       {},
       {R"({'n':'1','s':'\'a\\\'b\''})"}},
      {"a.csv", "n,s\n1,a\\\"b\n", {}, {R"({'n':'1','s':'a\\\'b'})"}},
      {"a.csv",
       "n,s\n1,a\\\"b\n",
       {{"escape", "backslash"}},
       {R"({'n':'1','s':'a\'b'})"}},
      {"a.csv",
       "n,s\n1,\"a\\\"\n2,5\"\n",
       {{"escape", "double"}},
       {R"({'n':'1','s':'a\\'})", R"({'n':'2','s':'5\''})"}},
  });
  ExpectErrors({{"a.csv",
                 "n,s\n1,\"a\\\"\n2,5\"\n",
                 {},
                 {"escape=backslash", "escape=double"}}});
}

}  // namespace
}  // namespace stoker::test
