// Tables that could be read in a wrong way without any error.

#include <string>
#include <utility>
#include <vector>

#include "tests/readers/text_cases.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

using internal::Cat;

std::string RepeatedText(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

// A table with the one cell `text`, in quotes.
TextCase OneCell(const std::string& text, const std::string& type,
                 std::vector<std::string> expected, KeyValues options = {}) {
  std::string quoted;
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  options["columns"] = "x:" + type;
  return {"a.csv", "x,y\n\"" + quoted + "\",1\n", options, std::move(expected)};
}

// Streams a column whose `first` and `last` values are `between` rows apart.
ReadResult ReadFarApart(char delimiter, const std::string& first, int between,
                        const std::string& last, KeyValues options = {}) {
  const TempDir folder;
  const auto row = [&](const std::string& value) {
    return Cat(std::string(100, 'a'), std::string(1, delimiter), value, "\n");
  };
  options.insert({{"columns", "x:float64"}, {"index", "false"}});
  return ReadFiles(
      {{folder.Write("a.csv", row("x") + row(first) +
                                  RepeatedText(row("5"), between) + row(last))},
       "",
       options},
      {.source = {.name = "files", .batch_size = 100, .num_threads = 2}});
}

TEST(DecimalMarks, ALaterRowDecidesHoweverLateItComes) {
  struct Case {
    char delimiter;
    std::string first, last, value;
  };
  for (const Case& one :
       std::vector<Case>{{';', "1,234", "1,234.5", "1234"},
                         {';', "1,234", "0,5", "1.234"},
                         {';', "1.234", "0.5", "1.234"},
                         {';', "-1.234", "0,5", "-1234"},
                         {',', "1.234", "\"1.234,5\"", "1234"},
                         {',', "\"1,234\"", "2.5", "1234"},
                         {'\t', "1.234", "1.234.567", "1234"},
                         {'\t', "1.234", "7", "1.234"}}) {
    for (const int between : {0, 300, 45000}) {
      const ReadResult read =
          ReadFarApart(one.delimiter, one.first, between, one.last);
      EXPECT_OK(read.status);
      EXPECT_EQ(read.json.substr(0, read.json.find('\n')),
                "{'x':" + one.value + "}")
          << one.first << " " << one.last << " " << between;
    }
  }
}

TEST(DecimalMarks, WithoutProofNothingIsDelivered) {
  for (const std::string first : {"1,234", "1.234"}) {
    const ReadResult read = ReadFarApart(';', first, 300, "7");
    EXPECT_TRUE(FailsWith(read.status, {"line 2", "decimal="}));
    EXPECT_EQ(read.json, "");
  }
  ExpectErrors({{"a.csv",
                 "x;y\n1,234|5;a\n",
                 {{"columns", "x:float32[]"}, {"list_delimiter", "|"}},
                 {"line 2", "decimal="}}});
}

TEST(DecimalMarks, AnotherColumnOrFileDoesNotHideTheProof) {
  const TempDir folder;
  const KeyValues options = {{"columns", "a:float32,b:float32"}};
  const std::string late =
      "a\tb\n0.5\t1.234\n" + RepeatedText("1\t2\n", 300) + "1\t2,5\n";
  EXPECT_THAT(Ok(ReadBothWays(folder.Write("late.tsv", late), options)),
              ::testing::StartsWith("{'a':0.5,'b':1234}"));
  folder.Write("0.tsv", "a\tb\n1\t1.234\n");
  folder.Write("1.tsv", "a\tb\n1\t1.234,5\n");
  EXPECT_TRUE(FailsWith(ReadBothWays(folder.Path("{0,1}.tsv"), options),
                        {"0.tsv, line 2", "decimal="}));
}

TEST(DecimalMarks, AColumnThatIsNotReadPutsAPointInDoubt) {
  const KeyValues a = {{"columns", "a:float64"}};
  ExpectErrors({{"a.tsv", "a\tb\n1.234\t0,5\n", a, {"line 2", "decimal="}}});
  ExpectSamples({{"a.tsv",
                  "a\tb\n1.234\tyes, 5\n-2.500\t1,234\n",
                  a,
                  {"{'a':1.234}", "{'a':-2.5}"}},
                 {"a.tsv",
                  "a\tb\n1.234\t3,5\n0.125\t7\n",
                  a,
                  {"{'a':1.234}", "{'a':0.125}"}}});
}

TEST(DecimalMarks, ListsAndAddressesPutNoPointInDoubt) {
  ExpectSamples(
      {{"a.tsv",
        "a\tb\n4.250\t3,17\n",
        {{"columns", "a:float64,b:int64[]"}, {"list_delimiter", "comma"}},
        {"{'a':4.25,'b':[3,17]}"}},
       {"a.tsv",
        "a\tb\n4.250\t192.168.100.200\n",
        {{"columns", "a:float64"}},
        {"{'a':4.25}"}}});
}

TEST(DecimalMarks, PointsBetweenThousandsAreNoticedInAColumnThatIsNotRead) {
  ExpectErrors({{"a.csv",
                 "p,q\n1.234,1.234.567\n2.345,2.345.678\n",
                 {{"columns", "p:float32"}},
                 {"decimal=,"}}});
}

TEST(DecimalMarks, PointsBetweenThousandsAreNoticedInListsAndJson) {
  for (TextCase one :
       std::vector<TextCase>{{"a.csv",
                              "x,y\n1.234,a\n1.234.567,b\n",
                              {{"columns", "x:float64[]"}},
                              {"{'x':[1234]}", "{'x':[1234567]}"}},
                             {"a.jsonl",
                              "{\"x\":\"1.234\"}\n{\"x\":\"1.234,5\"}\n",
                              {{"columns", "x:float64"}},
                              {"{'x':1234}", "{'x':1234.5}"}}}) {
    one.options["on_error"] = "skip";
    ExpectErrors({{one.name, one.bytes, one.options, {"decimal=,"}}});
    one.options["decimal"] = ",";
    ExpectSamples({one});
  }
}

TEST(DecimalMarks, EachColumnKeepsItsOwn) {
  const std::string row = "1.234\t1.234\n";
  const TempDir folder;
  const std::string path = folder.Write(
      "a.tsv", "a\tb\n" + RepeatedText(row, 300) + "0.5\t0,5\n" + row);
  const std::string sample = "{'a':1.234,'b':1234}\n";
  EXPECT_EQ(Ok(ReadBothWays(path, {{"columns", "a:float64,b:float64"}})),
            RepeatedText(sample, 300) + "{'a':0.5,'b':0.5}\n" + sample);
}

TEST(DecimalMarks, AContradictionIsNotSkipped) {
  const KeyValues skip = {{"on_error", "skip"}};
  EXPECT_TRUE(
      FailsWith(ReadFarApart('\t', "0.5\nb\t1.234", 300, "2,5", skip).status,
                {"line 304", "decimal="}));
  // No number here depends on the mark.
  EXPECT_OK(ReadFarApart('\t', "0.5", 300, "2,5").status);
}

TEST(TableNumbers, AnIntegerMayHaveAnExponentIfNoDigitWasLost) {
  ExpectSamples({OneCell("1.200000000000000000e+01", "int64", {"{'x':12}"}),
                 OneCell("-0.000000e+00", "uint8", {"{'x':0}"}),
                 OneCell("1.000000e+00", "bool", {"{'x':true}"}),
                 OneCell("1e+05", "int32", {"{'x':100000}"}),
                 OneCell("1.234567E+06", "int32", {"{'x':1234567}"})});
  for (const std::string text :
       {"1.23457e+06", "7.5e+00", "1.0000000000000000001e+00", "1e-400",
        "9.007199254740992000e+15"}) {
    ExpectErrors({OneCell(text, "int64", {"does not fit"})});
  }
  ExpectErrors({OneCell("3.000e+02", "uint8", {"does not fit"})});
}

TEST(TableLists, NumbersAreReadAsNumpyAndPythonPrintThem) {
  const std::string matrix = "{'x':[[1,2,3],[4,5,6]]}";
  ExpectSamples({OneCell("[  7 120\n  33]", "int64[]", {"{'x':[7,120,33]}"}),
                 OneCell("[1,\r\n 2]", "int64[]", {"{'x':[1,2]}"}),
                 OneCell("[1.e+00 2.e+03]", "int64[2]", {"{'x':[1,2000]}"}),
                 OneCell("[np.int64(7), np.float32(2.5)]", "float32[]",
                         {"{'x':[7,2.5]}"}),
                 OneCell("[ True False]", "bool[]", {"{'x':[true,false]}"}),
                 OneCell("[[1 2 3]\n [4 5 6]]", "int8[2][3]", {matrix}),
                 OneCell("[[1, 2, 3], [4, 5, 6]]", "float32[2][3]", {matrix})});
  ExpectErrors({OneCell("[[1 2]\n [3 4]\n [5 6]]", "int8[2][3]", {"not fit"}),
                OneCell("np.log(2)", "float32", {"not a value"}),
                OneCell("[0 1 2 ... 997 998 999]", "int64[]", {"tolist"})});
}

TEST(TableLists, BracketsAndQuotesAreNoPartOfStrings) {
  const std::vector<std::string> ab = {"{'x':['a b',',']}"};
  for (const std::string text :
       {"['a b', ',']", R"(["a b",","])", "['a b'\n ',']", "('a b', ',')",
        R"({"a b",","})", "[u'a b', b',']", "[np.str_('a b'), np.str_(',')]"}) {
    ExpectSamples({OneCell(text, "string[]", ab),
                   OneCell(text, "string[2]", ab, {{"list_delimiter", "|"}})});
  }
  ExpectSamples({
      OneCell("[]", "string[]", {"{'x':[]}"}),
      OneCell("['']", "string[]", {"{'x':['']}"}),
      OneCell(R"(['it\'s\n', "\xe9\u00e9\ud83d\ude00\U0001f600"])", "string[]",
              {"{'x':['it's\\n','\u00E9\u00E9\U0001F600\U0001F600']}"}),
      OneCell("[1, 20]", "string[]", {"{'x':['1','20']}"}),
      OneCell("[a, b]", "string[]", {"{'x':['a','b']}"},
              {{"list_delimiter", "comma"}}),
      OneCell("[a, b]", "string[]", {"{'x':['[a,','b]']}"},
              {{"list_delimiter", "space"}}),
      OneCell("[CLS] a [SEP]", "string[]", {"{'x':['[CLS]','a','[SEP]']}"}),
      OneCell("[UNK]", "string[]", {"{'x':['[UNK]']}"}),
  });
  ExpectErrors({OneCell("[a, b]", "string[]", {"list_delimiter=comma"}),
                OneCell("['a', None]", "string[]", {"\"None]\""}),
                OneCell("[['a'], ['b']]", "string[]", {"quoted strings"}),
                OneCell("['a' ... 'z']", "string[]", {"tolist"})});
}

TEST(TableLists, TextThatIsSplitGivesTheItemsOfAList) {
  const KeyValues ids = {{"tokens", "?,a,it's,[CLS],[SEP],7"},
                         {"unknown_token", "?"},
                         {"split", "true"}};
  ExpectSamples(
      {OneCell(R"(['a', 'it\'s', 'z'])", "string", {"{'x':[1,2,0]}"}, ids),
       OneCell("[]", "string", {"{'x':[]}"}, ids),
       OneCell("('z', 'a') ", "string", {"{'x':[0,1]}"}, ids),
       OneCell("[7, 8, 7]", "string", {"{'x':[5,0,5]}"}, ids),
       OneCell("['tis a [SEP]", "string", {"{'x':[0,1,4]}"}, ids),
       OneCell("[CLS] a [SEP]", "string", {"{'x':[3,1,4]}"}, ids),
       OneCell("[b, a z]", "string", {"{'x':[0,1,0]}"}, ids)});
  ExpectSamples({OneCell("[None a]", "string", {"{'x':[0,0]}"}, ids),
                 OneCell("[...]", "string", {"{'x':[0]}"}, ids)});
  ExpectErrors({OneCell("['a', None]", "string", {"gap None"}, ids),
                OneCell("['a',null,'b c']", "string", {"gap null"}, ids),
                OneCell("[1,null,2]", "string", {"gap null"}, ids),
                OneCell("[None]", "string", {"gap None"}, ids),
                OneCell("['a' None 'b']", "string", {"gap None"}, ids),
                OneCell("[ 1. nan  2.]", "string", {"gap nan"}, ids)});
  for (const char* list : {"[1 2 ... 9]", "[np.int64(1), np.int64(2)]"}) {
    ExpectErrors({OneCell(list, "string", {"tolist()"}, ids)});
  }
}

TEST(RowsOfGaps, AreSamplesWhereGapsAreFilled) {
  const auto with = [](const std::string& bytes,
                       std::vector<std::string> expected, KeyValues more = {}) {
    more.insert({{"columns", "a:int8,b:int8"}, {"missing", "-1"}});
    return TextCase{"a.csv", bytes, more, std::move(expected)};
  };
  const std::string one = "{'a':1,'b':2}";
  const std::string gaps = "{'a':-1,'b':-1}";
  const std::string unclear = "a,b\r\n1,2\r\n,\r\n";
  ExpectSamples({with("a,b\n,\n\n1,2\n,\n", {gaps, one, gaps}),
                 with("a\tb\r\n\t\r\n1\t2\r\n", {gaps, one}),
                 with("\uFEFFa,b\r\n,\r\n1,2\r\n,\r\n,\r\n", {gaps, one}),
                 with(unclear, {one, gaps}, {{"blank_lines", "keep"}}),
                 with(unclear, {one}, {{"blank_lines", "skip"}})});
  ExpectErrors({with(unclear, {"line 3", "blank_lines=keep"}),
                with("\uFEFFa,b\n1,2\n,\n", {"line 3", "blank_lines=keep"})});
}

TEST(RowsOfGaps, AreNotLostToACachedIndex) {
  const TempDir folder;
  ReaderOptions reader = {
      {folder.Write("a.csv", "a,b\n,\n1,2\n")},
      "",
      {{"columns", "a:int8"}, {"index_cache", folder.Path("cache")}}};
  EXPECT_EQ(ReadFiles(reader).json, "{'a':1}\n");
  reader.options["missing"] = "7";
  EXPECT_EQ(ReadFiles(reader).json, "{'a':7}\n{'a':1}\n");
}

TEST(JoinedTables, AHeaderInAnotherSpellingIsPassedOver) {
  for (const std::string header : {"CITY\tAge", "\"city\"\t\"age\"\t",
                                   "\uFEFFCity \t age", "ci_ty\tage"}) {
    ExpectSamples({{"a.tsv",
                    "city\tage\nx\t1\n" + header + "\ny\t2\n",
                    {},
                    {"{'city':'x','age':'1'}", "{'city':'y','age':'2'}"}}});
  }
  ExpectSamples({{"a.csv",
                  "\u00E9t\u00E9,b\nx,1\n\u00C9T\u00C9,B\n\u00E9\u00E9t,b\n",
                  {{"columns", "b"}},
                  {"{'b':'1'}", "{'b':'b'}"}}});
}

TEST(JoinedTables, AHeaderWithOtherColumnsEndsTheSource) {
  const KeyValues skip = {{"columns", "age:int64"}, {"on_error", "skip"}};
  for (const std::string header : {"pay,age", "Pay, AGE", "wage,age"}) {
    ExpectErrors({{"a.csv",
                   "age,pay\n30,5000\n" + header + "\n7000,41\n",
                   skip,
                   {"line 3", "another header"}}});
  }
  const std::string words = "from,to\nx,y\nto,from\n";
  ExpectErrors(
      {{"a.csv", words, {}, {"line 3", "header=false", "skip_rows=1"}}});
  ExpectSamples({{"a.csv",
                  words,
                  {{"columns", "a,_"}, {"header", "false"}, {"skip_rows", "1"}},
                  {"{'a':'x'}", "{'a':'to'}"}}});
}

TEST(JoinedTables, ASampleThatEqualsANumberedHeaderIsNotDropped) {
  ExpectErrors({{"a.csv", "0,1\n1,1\n0,1\n", {}, {"line 3", "header=false"}}});
  ExpectSamples({{"a.csv",
                  "0,1\n1,0\n0,-1\n",
                  {{"columns", "1"}},
                  {"{'1':'0'}", "{'1':'-1'}"}},
                 {"a.csv",
                  "0,1\n1,0.5\n0,1\n2,0.5\n",
                  {{"columns", "0"}},
                  {"{'0':'1'}", "{'0':'2'}"}}});
}

TEST(TsvQuotes, PlainlyQuotedFieldsNeedTheOption) {
  const TempDir folder;
  const std::string start = "n\ttext\n" + RepeatedText("1\tplain\n", 8189);
  for (const auto& [field, text] :
       std::vector<std::pair<std::string, std::string>>{
           {R"("27"" tv")", R"(27\' tv)"},
           {"\"cold soup\nslow\nstaff\"", "cold soup\\nslow\\nstaff"},
           {"\"a\tb\"", "a\\tb"}}) {
    const std::string path =
        folder.Write("a.tsv", Cat(start, "2\t", field, "\n"));
    const ReadResult read =
        ReadFiles({{path}, "", {{"on_error", "skip"}, {"index", "false"}}});
    EXPECT_TRUE(FailsWith(read.status, {"line 8191", "quote=true"}));
    EXPECT_EQ(read.json.find("'2'"), std::string::npos);
    EXPECT_THAT(Ok(ReadBothWays(path, {{"quote", "true"}})),
                ::testing::EndsWith("'text':'" + text + "'}\n"));
  }
  ExpectErrors(
      {{"a.tsv", "a\n\"x\ny\"\n", {}, {"line 2", "quote=true"}},
       {"a.tsv", "a\tb\t\n1\t\"x\"\"\"\t\n", {}, {"line 2", "quote=true"}},
       {"a.tsv",
        RepeatedText("1\t\"x\"\n", 3),
        {{"header", "false"}},
        {"line 1", "quote=true"}}});
}

TEST(TsvQuotes, StrayOnesAreText) {
  ExpectSamples({{"a.tsv",
                  "n\ta\n1\t\"Worst\n2\t27\"\n3\t\"Hi\"\n4\t\"a\" or \"b\"\n",
                  {{"columns", "a"}},
                  {R"({'a':'\'Worst'})", R"({'a':'27\''})", R"({'a':'\'Hi\''})",
                   R"({'a':'\'a\' or \'b\''})"}},
                 {"a.tsv",
                  "a\n\"x\"\"\"\n",
                  {{"quote", "false"}},
                  {R"({'a':'\'x\'\'\''})"}}});
}

TEST(TableTitles, WhatMayBeAHeaderOrDataIsNotPassedOver) {
  const KeyValues a = {{"columns", "a"}};
  ExpectErrors({
      {"a.csv", "tags\na,b\nx,y\n", {}, {"skip_rows=1", "delimiter=none"}},
      {"a.tsv", "name city\nAnn\tOslo\nBob\tRome\n", {}, {"header=false"}},
      {"a.csv", "name,\nAnn,Oslo\nBob,Rome\n", {}, {"header=false"}},
      {"a.csv", "v,w\na,b\nx,y\n", a, {"line 1", "skip_rows=1"}},
      {"a.csv", RepeatedText("1,2\n", 5) + "\na,b\n3,4\n", a, {"skip_rows=6"}},
      {"a.csv", "2019,Oslo\n2020,Rome\n", {}, {"header=false"}},
  });
  const std::vector<std::string> xy = {"{'a':'x','b':'y'}"};
  ExpectSamples({
      {"a.csv", "Report\n\na,b\nx,y\n", {}, xy},
      {"a.csv", "Sales report\na,b\nx,y\n", {}, xy},
      {"a.csv", "Report,,\na,b,c\nx,y,z\n", {}, {"{'a':'x','b':'y','c':'z'}"}},
      {"a.csv", "Sales report;\na;b\nx;y\n", {}, xy},
      {"a.csv", "Report\n\nBy Ann\nIn May\na,b\nx,y\n", {}, xy},
      {"a.csv", "Staff of 2024\na,b\nx,y\n", {}, xy},
      {"a.csv", "Report\na,b\nx,y\n", {{"columns", "a,b"}}, xy},
      {"a.csv",
       "v,w\na,b\nx,y\n",
       {{"columns", "a,b"}, {"skip_rows", "1"}},
       xy},
      {"a.csv", "v,w\na,b\n1,y\n", {{"columns", "a:int8"}}, {"{'a':1}"}},
      {"a.csv", "a,2019\nx,7\n", {}, {"{'a':'x','2019':'7'}"}},
  });
}

TEST(TableTitles, SamplesOfOneCellAreNotTakenForThem) {
  const std::string genres = "Movie genres\nWar\nAction|Drama\nComedy|Crime\n";
  const std::string notes = "Our text,\na b,\nc d,check\ne f,\n";
  const std::vector<std::string> unnamed = {"skip_rows=1 and header=false"};
  ExpectErrors({
      {"a.csv", genres, {}, {"line 1", "delimiter=none"}},
      {"a.csv", "Films\n\n" + genres, {}, {"delimiter=none and skip_rows=2"}},
      {"a.csv", "Text,\ngood,pos\nbad,neg\n", {}, unnamed},
      {"a.csv", "Our text,\ngood,pos\nbad,neg\nfine,pos\n", {}, unnamed},
      {"a.csv", notes, {}, unnamed},
      {"a.csv", "tags\n#a\n#b|#c\n#d|#e\n#f|#g\n", {}, {"delimiter=none"}},
      {"a.csv",
       "Genre list\nWar\n\nDrama\n\nWar|Drama\nComedy|Drama\nWar|Crime\n",
       {},
       {"line 1 is the header of a single column"}},
      {"a.csv", RepeatedText("A b,\n", 4) + "c,d\ne,f\n", {}, unnamed},
  });
  ExpectSamples(
      {{"a.tsv", "Full names\nLee,Ann\n", {}, {"{'Full names':'Lee,Ann'}"}},
       {"a.csv",
        genres,
        {{"delimiter", "none"}},
        {"{'Movie genres':'War'}", "{'Movie genres':'Action|Drama'}",
         "{'Movie genres':'Comedy|Crime'}"}},
       {"a.csv",
        notes,
        {{"skip_rows", "1"}, {"header", "false"}},
        {"{'column_1':'a b','column_2':''}",
         "{'column_1':'c d','column_2':'check'}",
         "{'column_1':'e f','column_2':''}"}}});
}

TEST(UnitsAndTotals, NeedAnOption) {
  const std::string units = "a,b\nname,kg\nx,1\ny,2\n";
  const std::vector<std::string> two = {"{'a':'x'}", "{'a':'y'}"};
  ExpectErrors(
      {{"a.csv", units, {}, {"line 2", "units_row=skip", "skip_rows=1"}}});
  const KeyValues no_units = {{"columns", "a"}, {"units_row", "skip"}};
  ExpectSamples({{"a.csv", units, no_units, two},
                 {"a.csv", "a,b\nx,1\ny,2\n", no_units, two},
                 {"a.csv",
                  units,
                  {{"columns", "a"}, {"units_row", "keep"}},
                  {"{'a':'name'}", two[0], two[1]}}});
  for (const std::string end :
       {"Total,3", "\"TOTAL:\",3\n\n", "Sum,3\nBy Ann\n"}) {
    ExpectErrors({{"a.csv",
                   "a,b\nx,1\ny,2\n" + end,
                   {{"columns", "a,b:int8"}, {"on_error", "skip"}},
                   {"line 4", "totals_row=skip"}}});
  }
  const std::string joined = "a,b\nx,1\nTotal,1\na,b\ny,2\nTotal,2\n";
  ExpectSamples(
      {{"a.csv", joined, {{"columns", "a"}, {"totals_row", "skip"}}, two},
       {"a.csv",
        "a,b\nTotal,1\n",
        {{"columns", "a"}, {"totals_row", "keep"}},
        {"{'a':'Total'}"}},
       {"a.csv",
        "a,b\ntotal,9\nsummer,1\n",
        {{"columns", "a"}},
        {"{'a':'total'}", "{'a':'summer'}"}}});
}

TEST(HugeRows, AreRefusedBeforeTheyAreSplit) {
  const std::string commas((1 << 20) + 5, ',');
  const TempDir folder;
  const auto read = [&](const std::string& name, const std::string& bytes,
                        const KeyValues& options = {}) {
    return ReadFiles({{folder.Write(name, Zstded(bytes))}, "", options}).status;
  };
  EXPECT_TRUE(FailsWith(read("a.csv", "a,b\n1" + commas + "\n"),
                        {"line 2", "more than 1048576 fields"}));
  EXPECT_TRUE(FailsWith(read("a.csv", commas + "x\n"),
                        {"line 1", "more than 1048576 fields"}));
  EXPECT_TRUE(FailsWith(read("a.csv", commas.substr(1 << 19) + "x\n"),
                        {"option columns"}));
  const std::string many = RepeatedText(commas, 16);
  EXPECT_TRUE(FailsWith(read("a.jsonl", "{\"a\":[" + many + "]}\n"),
                        {"line 1", "more than 16777216"}));
  EXPECT_TRUE(
      FailsWith(read("a.tsv", "a\n" + many + "\n",
                     {{"columns", "a:string[]"}, {"list_delimiter", ","}}),
                {"line 2", "more than 16777216"}));
  EXPECT_EQ(
      Ok(ReadBothWays(folder.Write("a.csv", "a,b\n \"" + commas + "\",2\n"),
                      {{"columns", "b"}})),
      "{'b':'2'}\n");
}

}  // namespace
}  // namespace stoker::test
