// Tests csv, tsv and text files in the forms in which people save them.

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/str_replace.h>

#include "data_workers/readers/formats/table/dialect.h"
#include "stoker/random.h"
#include "tests/readers/reading.h"
#include "tests/readers/text_cases.h"
#include "workspace/base/json.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

TEST(Delimited, SavedFormsReadLikeTheCleanOne) {
  const std::string clean = "name,unit price\ntea,1.5\ncake,-20\n";
  std::vector<TextCase> cases;
  for (const std::string& bytes : std::vector<std::string>{
           clean, "\xEF\xBB\xBF" + clean, "\xFF\xFE" + Widened(clean, 2, false),
           "\xFE\xFF" + Widened(clean, 2, true),
           "\xFF\xFE" + std::string(2, 0) + Widened(clean, 4, false),
           std::string(2, 0) + "\xFE\xFF" + Widened(clean, 4, true),
           Gzipped("\xFF\xFE" + Widened(clean, 2, false)),
           "name,unit price\r\ntea,1.5\r\ncake,-20",
           "name,unit price\rtea,1.5\rcake,-20\r",
           "name,unit price\r\r\ntea,1.5\r\r\ncake,-2e1\r\r\n\x1a",
           "name;unit price\ntea;1,5\ncake;-20,00\n",
           "name\tunit price\ntea\t1.5\ncake\t-20\n",
           "sep=|\nname|unit price\ntea|1.5\ncake|-20\n",
           "\n\nname,unit price\n,\ntea,1.5\n  \n\"\",\"\"\ncake,-20\n,\n\n",
           "Prices, March\n\nname,unit price\ntea,1.5\ncake,-20\n",
           "Prices;\nby Ann;2024\n;\nname;unit price\ntea;1,5\ncake;-20\n",
           " NAME,Unit_Price \ntea, 1.5\ncake,−20\n",
           "name, unit price\n tea, \"1.5\"\ncake, -20\n",
           "unit price,x,name\n+1.5,,tea\n-20,,cake\n",
           "name,unit price,\ntea,1.5,\ncake,-20,,\n",
           // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): it is one text.
           "\xEF\xBB\xBF\"name\",\"unit "
           "price\"\n\"tea\",\"1,5\"\n\"cake\",-20\n",
           "name,unit price\ntea,1.5\n\xEF\xBB\xBFname,unit "
           "price\ncake,-20\n"}) {
    cases.push_back(
        {"a.csv",
         bytes,
         {{"columns", "name,price=unit price:float32"}},
         {"{'name':'tea','price':1.5}", "{'name':'cake','price':-20}"}});
  }
  ExpectSamples(cases);
}

TEST(Delimited, TellsTheLayoutWithoutColumns) {
  const std::vector<std::string> ab = {"{'a':'01','b':'x'}",
                                       "{'a':'2','b':''}"};
  ExpectSamples({
      {"a.csv", "a,b\n01,x\n2,\n", {}, ab},
      {"a.csv", "a;b\n01;x\n2;\n", {}, ab},
      {"a.csv", "Report,\n,\na,b\n01,x\n2,\n", {}, ab},
      {"a.csv", "Report, May\na;b\n01;x\n2;\n", {}, ab},
      {"a.csv", "x,y\nz,w\na,b\n01,x\n2,\n", {{"skip_rows", "2"}}, ab},
      {"a.tsv", "a;b\n\"01\";x\n2;\n", {}, ab},
      {"a.tsv", "a\nx, y\nz, w\n", {}, {"{'a':'x, y'}", "{'a':'z, w'}"}},
      {"a.tsv", "Report\na\tb\n01\tx\n2\t\n", {}, ab},
      {"a.tsv", "\"a\"\t\"b\"\n\"01\"\t\"x\"\n2\t\"\"\n", {}, ab},
      {"a.txt", "a\tb\n01\tx\n2\t\n", {{"columns", "a,b"}}, ab},
      {"unnamed", "a\tb\n01\tx\n2\t\n", {}, ab},
      {"a.csv",
       "a b\n'01' x\n2 \n",
       {{"delimiter", "space"}, {"quote", "'"}},
       ab},
      {"a.csv",
       "01,-,x\n2,-,\n",
       {{"header", "false"}, {"columns", "a,_,b"}},
       ab},
      {"a.csv",
       "a,b\n1,x|y\n2,z|w\n",
       {},
       {"{'a':'1','b':'x|y'}", "{'a':'2','b':'z|w'}"}},
      {"a.csv", ",0,1\n0,x,y\n", {}, {"{'column_1':'0','0':'x','1':'y'}"}},
      {"a.csv",
       "1;2,5\n",
       {{"header", "false"}},
       {"{'column_1':'1','column_2':'2,5'}"}},
      {"a.csv", "a\n\"\"\nNA\n", {}, {"{'a':''}", "{'a':'NA'}"}},
      {"a.csv", "ÉTÉ,b\n1,2\n", {{"columns", "été"}}, {"{'été':'1'}"}},
      {"a.csv",
       "b\ncaf\xe9\n",
       {{"encoding", "windows-1252"}},
       {"{'b':'café'}"}},
      {"a.csv",
       "a,b\n27\" wide,\"x\r\n\"\"y\"\"\"\n",
       {},
       {R"({'a':'27\' wide','b':'x\r\n\'y\''})"}},
      // This encoding holds a letter back, in case an accent follows.
      {"a.txt", "xyz", {{"encoding", "windows-1258"}}, {"{'text':'xyz'}"}},
      {"a.csv",
       "p08,p09,p10\n1,2,3\n",
       {{"columns", "p{09..10}:int8"}, {"quote", "True"}},
       {"{'p09':2,'p10':3}"}},
      {"a.csv", "", {}, {}},
      {"a.csv", "a,b\n", {}, {}},
      {"a.txt",
       "x^2, \"y\"\r\n\n\tz ",
       {},
       {R"({'text':'x^2, \'y\''})", R"({'text':'\tz '})"}},
      {"a.txt",
       "x\n\ny\n",
       {{"blank_lines", "keep"}},
       {"{'text':'x'}", "{'text':''}", "{'text':'y'}"}},
      {"a.txt",
       "\xff\n",
       {{"encoding", "binary"}},
       {"{'text':{'base64':'/w=='}}"}},
  });
}

TEST(Delimited, ReadsNumbersAsTheyAreWritten) {
  const auto one = [](const std::string& text, const std::string& type,
                      const std::string& json, KeyValues options = {}) {
    options["columns"] = "x:" + type;
    return TextCase{
        "a.tsv", "x\ty\n" + text + "\ty\n", options, {"{'x':" + json + "}"}};
  };
  ExpectSamples({
      one("9007199254740993", "int64", "9007199254740993"),
      one("18446744073709551615", "uint64", "18446744073709551615"),
      one(" 3.0 ", "int8", "3"),
      one("1,234,567", "int64", "1234567"),
      one("1 234", "int32", "1234"),
      one("1.234", "float64", "1.234"),
      one("0,125", "float64", "0.125"),
      one("1.234,5", "float64", "1234.5"),
      one("1,234.5", "float64", "1234.5"),
      one("1,234", "float64", "1234", {{"decimal", "."}}),
      one("1,234", "float64", "1.234", {{"decimal", ","}}),
      one("1.234", "int64", "1234", {{"decimal", ","}}),
      one("TRUE", "bool", "true"),
      one("-inf", "float32", "'-Infinity'"),
      one("NA", "int64", "-1", {{"missing", "-1"}}),
      one("", "float16", "'NaN'", {{"missing", "nan"}}),
      one(" 1  2 ", "int64[]", "[1,2]"),
      one("", "string[]", "[]"),
      one("1e-60", "float32", "0"),
      one("[1,2]", "float32[]", "[1,2]"),
      one("[1.5, 234]", "float32[2]", "[1.5,234]"),
      one("[ 1.  2.5]", "float32[]", "[1,2.5]"),
      one("[]", "int64[]", "[]"),
      one("1,2", "float32[]", "[1,2]", {{"list_delimiter", "comma"}}),
      one("1,5 2", "float32[]", "[1.5,2]", {{"decimal", ","}}),
      one("1,5;2", "float32[]", "[1.5,2]", {{"list_delimiter", ";"}}),
      one("Film Noir| War", "string[]", "['Film Noir','War']",
          {{"list_delimiter", "|"}}),
      one("", "string[]", "[]", {{"list_delimiter", "|"}}),
      // The options apply to the whole table, so a list in brackets need not
      // follow them.
      one("[101,202,303]", "int64[]", "[101,202,303]",
          {{"list_delimiter", "|"}}),
      one("[1,2]", "float32[]", "[1,2]",
          {{"list_delimiter", "|"}, {"decimal", "."}}),
      one("[1.5,2.5]", "float32[]", "[1.5,2.5]", {{"list_delimiter", "|"}}),
      one("[1, 2]", "float32[]", "[1,2]", {{"decimal", ","}}),
      one("3,000", "int64[]", "[3000]",
          {{"list_delimiter", "|"}, {"decimal", "."}}),
      one("[1, 2]", "float32[]", "[1,2]", {{"list_delimiter", "space"}}),
      one("[5,0]", "int64[]", "[5,0]", {{"decimal", ","}}),
      one("[1,2]", "int64[]", "[1,2]",
          {{"decimal", ","}, {"list_delimiter", "|"}}),
      one("[7,25]", "float32[]", "[7.25]",
          {{"decimal", ","}, {"list_delimiter", "|"}}),
      {"a.csv",
       "x;y\n1,5;0,25\n2,5;0,75\n",
       {{"columns", "x:float32[]"}, {"list_delimiter", "|"}},
       {"{'x':[1.5]}", "{'x':[2.5]}"}},
      one("1 2 3 4", "uint8[2][2]", "[[1,2],[3,4]]"),
  });
  const auto unclear = [](const std::string& text, const std::string& type,
                          KeyValues options) {
    options["columns"] = "x:" + type;
    return TextCase{
        "a.tsv", "x\ty\n" + text + "\ta\n", options, {"line 2", "ambiguous"}};
  };
  const auto bad = [](const std::string& text, const std::string& type,
                      const std::string& cause) {
    return TextCase{"a.tsv",
                    "x\ty\n\n" + text + "\ty\n",
                    {{"columns", "x:" + type}},
                    {"line 3", "field \"x\"", cause}};
  };
  ExpectErrors({
      bad("cheap", "float32", "\"cheap\""),
      bad("1,234", "float32", "decimal=,"),
      bad("1,234", "int64", "ambiguous"),
      bad("2.000", "int64", "ambiguous"),
      {"a.csv", "x;y\n2,000;a\n", {{"columns", "x:int64"}}, {"decimal="}},
      bad("1.5", "int64", "does not fit"),
      bad("1.23E+15", "int64", "does not fit"),
      bad("256", "uint8", "does not fit"),
      bad("-1", "uint64", "does not fit"),
      bad("2", "bool", "does not fit"),
      bad("1e39", "float32", "1e39"),
      bad("70000", "float16", "does not fit"),
      bad("12%", "float32", "12%"),
      bad("1,2,3", "float32", "1,2,3"),
      bad("", "float32", "missing="),
      bad("1 x", "int64[]", "\"x\""),
      bad("1,2", "float32[]", "list_delimiter=comma"),
      bad("1,0", "int64[]", "list_delimiter=comma"),
      bad("1,2 3", "float32[2]", "decimal=,"),
      bad("[1,,2]", "int64[]", "not a value"),
      {"a.csv",
       "x,y\n\"1,2\",a\n",
       {{"columns", "x:float32[]"}},
       {"line 2", "ambiguous"}},
      {"a.csv",
       "x,y\n\"1,234\",a\n",
       {{"columns", "x:int64[]"}, {"decimal", "."}},
       {"line 2", "ambiguous"}},
      // The comma in the list says nothing about the other column's decimal
      // mark.
      {"a.tsv",
       "x\ty\n1,2\t1,234\n",
       {{"columns", "x:int8[],y:float32"}, {"list_delimiter", ","}},
       {"field \"y\"", "ambiguous"}},
      bad("[1,5 200,5]", "float32[]", "ambiguous"),
      unclear("[1,234.5]", "float32[]", {{"list_delimiter", "|"}}),
      unclear("[3,5]", "float32[]", {{"list_delimiter", "|"}}),
      unclear("[ 3,5 ]", "float32[]", {{"list_delimiter", "space"}}),
      unclear("[3,000]", "int64[]",
              {{"list_delimiter", "|"}, {"decimal", "."}}),
      unclear("[1,5, 2,5]", "float32[]", {{"decimal", ","}}),
      unclear("101 202 303", "int64[]", {{"list_delimiter", "|"}}),
      unclear("101,202,303", "int64[]", {{"list_delimiter", "|"}}),
      {"a.csv",
       "x;y\n[3,5];a|b\n",
       {{"columns", "x:float32[]"}, {"list_delimiter", "|"}},
       {"line 2", "ambiguous"}},
      {"a.tsv",
       "x\ty\n[7,25]\ta\n",
       {{"columns", "x:float32[]"}, {"decimal", ","}},
       {"line 2", "list_delimiter"}},
      bad("1 2", "int64[3]", "needs 3"),
      {"a.csv",
       "x;y\n1.234;a\n",
       {{"columns", "x:float32"}},
       {"line 2", "decimal="}},
  });
}

TEST(Delimited, FaultsAndAmbiguitiesNameTheCauseAndTheOption) {
  ExpectErrors({
      {"a.csv", "a,b\n\"x\ny\",1\n2\n", {}, {"line 4", "\"b\" is missing"}},
      {"a.csv", "a,b\n1,2,3\n4,5,6\n", {}, {"line 2", "3 fields"}},
      {"a.csv", "a,b\n1,2\n3", {{"on_error", "skip"}}, {"line 3", "cut short"}},
      {"a.csv",
       "a,b\n1,\"x\n2,y\n",
       {{"on_error", "skip"}},
       {"line 2", "quote=false"}},
      {"a.csv",
       "a,b\n1,\"x\"y\n",
       {},
       {"line 2", "field \"b\"", "closing quote"}},
      {"a.csv", "a,b;c\nx,y;z\n", {}, {"commas", "semicolons", "delimiter"}},
      {"a.csv", "1.5,x\n2.5,y\n", {}, {"line 1", "header=false"}},
      {"a.csv", "who\nLee, A\nRoy, B\n", {}, {"skip_rows=1", "delimiter=none"}},
      {"a.csv", "Words\n\nword\ntea\n", {}, {"title", "skip_rows=1"}},
      {"a.csv", "a\nx\ny,\n", {}, {"line 3", "2 fields"}},
      {"a.csv", "a,a\nx,y\n", {}, {"2 columns named \"a\""}},
      {"a.csv",
       "id,prise\n1,2\n",
       {{"columns", "price"}},
       {"\"price\"", "mean \"prise\""}},
      {"a.csv",
       "a,b\n1,2\n",
       {{"header", "false"}, {"columns", "a,b"}},
       {"header=true"}},
      {"a.csv", "a\nx\ncaf\xe9\n", {}, {"line 3", "encoding="}},
      {"a.csv",
       "\xFF\xFE" + Widened("a\nx\n", 2, false) + "y",
       {},
       {"cut short"}},
      {"a.csv", "PK\3\4....", {}, {".xlsx"}},
      {"a.csv",
       "a\nx\n" + std::string(200000, 'x'),
       {{"max_record_bytes", "1000"}},
       {"line 3", "max_record_bytes"}},
      {"unnamed", "One, two.\nThree.\n", {}, {"--format"}},
  });
}

TEST(Delimited, HeaderNamesMatchInAnyCaseAndScript) {
  ExpectSamples(
      {{"a.csv",
        "\u00C9T\u00C9,\u1F08\u0394\u0397\u03A3,Cafe\u0301\u00A0Nr\nx,y,z\n",
        {{"columns",
          "a=\u00E9t\u00E9,b=\u1F00\u03B4\u03B7\u03C2,c=caf\u00E9_nr"}},
        {"{'a':'x','b':'y','c':'z'}"}},
       {"a.csv", "m\u00B2,m2\nx,y\n", {{"columns", "M2"}}, {"{'M2':'y'}"}}});
}

TEST(Delimited, ShardsAreMatchedByName) {
  const TempDir folder;
  folder.Write("0.csv", "");
  folder.Write("1.csv", "a,b\n1,2\n");
  folder.Write("2.csv", "Part 2\r\nB;A\r\n4;3\r\n");
  const std::string both = "{'a':'1','b':'2'}\n{'a':'3','b':'4'}\n";
  EXPECT_EQ(Ok(ReadBothWays(folder.path())), both);
  folder.Write("3.csv", "a,b,c\n");
  EXPECT_TRUE(
      FailsWith(ReadBothWays(folder.path()), {"3.csv", "\"c\"", "1.csv"}));
  EXPECT_EQ(Ok(ReadBothWays(folder.path(), {{"columns", "a,b"}})), both);
  folder.Write("3.csv", "a,c\n5,6\n");
  EXPECT_TRUE(
      FailsWith(ReadBothWays(folder.path()), {"3.csv", "no column \"b\""}));
}

TEST(Delimited, AStrayQuoteCostsOneRow) {
  ExpectSamples({{"a.csv",
                  "a,b\n1,\"open\n2,x\n3,\"y\"\n",
                  {{"on_error", "skip"}},
                  {"{'a':'2','b':'x'}", "{'a':'3','b':'y'}"}}});
}

// Fields cross the ends of blocks, and one is longer than a block.
TEST(Delimited, RandomQuotedFieldsComeBackAsTheyWereWritten) {
  Rng rng(5);
  std::string csv = "id,text\r\n";
  std::string json;
  for (int row = 0; row < 120; ++row) {
    std::string text(row == 70 ? 300000 : rng.Below(5000), 'x');
    for (int i = 0; i < 12 && !text.empty(); ++i) {
      text[rng.Below(std::min<size_t>(text.size(), i < 6 ? 6 : SIZE_MAX))] =
          "\",\n\r ;"[rng.Below(6)];
    }
    csv += internal::Cat(row, ",\"",
                         absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"\r\n");
    json += internal::Cat("{'id':'", row,
                          "','text':", internal::JsonString(text), "}\n");
  }
  std::replace(json.begin(), json.end(), '"', '\'');
  const TempDir folder;
  EXPECT_TRUE(Ok(ReadBothWays(folder.Write("a.csv", csv))) == json);
}

TEST(Dialect, SplitsWhatWasWrittenWithAnyQuotingAndPadding) {
  Rng rng(11);
  internal::ByteArena arena;
  std::vector<std::string_view> fields;
  for (int trial = 0; trial < 2000; ++trial) {
    const internal::Dialect dialect{.delimiter = trial % 5 == 0 ? '\0' : ',',
                                    .quote = '"',
                                    .padded = trial % 2 == 0};
    std::vector<std::string> wanted(dialect.delimiter == 0 ? 1
                                                           : 1 + rng.Below(9));
    std::string row;
    for (std::string& text : wanted) {
      const bool quoted = rng.Below(2) == 0;
      const std::string_view letters = quoted ? std::string_view("x,\" \n\0", 6)
                                              : std::string_view("xy\0", 3);
      text.resize(rng.Below(4) * rng.Below(8));
      for (char& letter : text) letter = letters[rng.Below(letters.size())];
      const std::string spaces(quoted || dialect.padded ? rng.Below(3) : 0,
                               ' ');
      row += internal::Cat(
          spaces,
          quoted ? '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"'
                 : text,
          spaces, ",");
    }
    row.pop_back();
    ASSERT_OK(dialect.Split(row, arena, fields)) << row;
    ASSERT_EQ(std::vector<std::string>(fields.begin(), fields.end()), wanted)
        << row;
  }
}

TEST(TableTitles, OneWithTheTablesWidthIsNotTakenForTheHeader) {
  ExpectErrors({
      {"a.csv", "Sales, March\nid,n\n1,a\n", {}, {"line 1", "skip_rows=1"}},
      {"a.csv", "Sales;March\n\nid;n\n1;a\n", {}, {"line 1", "skip_rows=1"}},
      {"a.csv",
       "Staff, March\nname,city\nAnn,Oslo\n",
       {},
       {"line 1", "skip_rows=1"}},
      {"a.tsv",
       "Staff\tMarch\n\nname\tcity\nAnn\tOslo\n",
       {},
       {"line 1", "skip_rows=1"}},
  });
  const std::vector<std::string> two = {"{'a':'w','b':'x'}",
                                        "{'a':'y','b':'z'}"};
  ExpectSamples({
      {"a.csv", "a, b\nw, \"x\"\ny, z\n", {}, two},
      {"a.csv", "a,b\n\nw,x\n\ny,z\n", {}, two},
      {"a.csv", "a,b\n\nw,x\ny,z\n", {{"skip_rows", "0"}}, two},
  });
  const TempDir folder;
  EXPECT_EQ(Ok(ReadBothWays(folder.Write("a.csv", "id, n\n\n1,a\n2,b\n"))),
            "{'id':'1','n':'a'}\n{'id':'2','n':'b'}\n");
}

}  // namespace
}  // namespace stoker::test
