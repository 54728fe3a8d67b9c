// Tests jsonl files in the forms in which people save them.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tests/readers/text_cases.h"
#include "workspace/base/text.h"

namespace stoker::test {
namespace {

TEST(JsonLines, TellsTypesFromTheFirstRecords) {
  const auto same = [](std::vector<std::string> lines) {
    std::string bytes;
    for (const std::string& line : lines) bytes += line + "\n";
    std::replace(bytes.begin(), bytes.end(), '\'', '"');
    return TextCase{"a.jsonl", bytes, {}, std::move(lines)};
  };
  const std::string two = "{\"a\":1}\r\n\r\n{\"a\":2}";
  const std::vector<std::string> ones = {"{'a':1}", "{'a':2}"};
  ExpectSamples({
      same({"{'a':1,'b':[],'c':true}", "{'a':2.5,'b':['x'],'c':false}"}),
      same({"{'a':18446744073709551615,'m':[[1,2],[3,4]]}",
            "{'a':1,'m':[[5,6],[7,8.5]]}"}),
      same({"{'a':'NaN','s':'NaN'}", "{'a':0.1,'s':'007'}"}),
      {"a.jsonl", "\xEF\xBB\xBF" + two, {}, ones},
      {"unnamed", "\xFF\xFE" + Widened(two, 2, false), {}, ones},
      {"a.jsonl",
       R"({"a":[NaN,-Infinity],"s":"a NaN"})",
       {},
       {"{'a':['NaN','-Infinity'],'s':'a NaN'}"}},
      {"a.jsonl", R"({"o":{"id": 7}})", {}, {R"({'o':'{\'id\':7}'})"}},
      {"a.jsonl",
       R"({"o":{"id":7},"n":"3","x":0})",
       {{"columns", "id=o.id,n:int8"}},
       {"{'id':7,'n':3}"}},
      {"a.jsonl",
       "{\"a\":null}\n{\"s\":\"x\",\"l\":[1],\"a\":2}\n{}\n",
       {{"missing", "-1"}},
       {"{'a':-1,'s':'','l':[]}", "{'a':2,'s':'x','l':[1]}",
        "{'a':-1,'s':'','l':[]}"}},
      {"a.jsonl",
       "{\"typo\":0}\n{\"a\":1}\n{\"a\":\"x\"}\n[\n{\"a\":2}\n",
       {{"on_error", "skip"}},
       ones},
  });
}

TEST(JsonLines, FaultsNameTheLineAndTheField) {
  const auto third = [](const std::string& line, std::vector<std::string> words,
                        const KeyValues& options = {}) {
    words.emplace_back("line 3");
    return TextCase{"a.jsonl", "{\"a\":1}\n{\"a\":2}\n" + line, options, words};
  };
  ExpectErrors({
      third("{\"a\":\"x\"}\n", {"field \"a\"", "a string", "int64"}),
      third("{\"a\":null}\n", {"field \"a\"", "missing="}),
      third("{}\n", {"field \"a\"", "missing="}),
      third("{\"a\":1,\"a\":2}\n", {"\"a\" comes twice"}),
      third("{\"a\":1,\"b\":2}\n", {"\"b\"", "columns"}),
      third("{\"a\":1.5}\n", {"field \"a\"", "1.5"}, {{"columns", "a:int64"}}),
      third("{\"a\":1}{\"a\":2}\n", {"one whole JSON object"}),
      {"a.jsonl",
       "{\"a\":2.5}\n{\"a\":9007199254740993}\n",
       {},
       {"line 2", "9007199254740993", "float64"}},
      {"a.jsonl", "{\"a\":true}\n{\"a\":1}\n", {}, {"line 2", "bool"}},
      third("[1]\n", {"one whole JSON object", "jq"}),
      third("{\"a\":\"caf\xe9\"}\n", {"encoding="}),
      third("{\"a\":" + std::string(200, '[') + std::string(200, ']') + "}\n",
            {"128 levels"}),
      third("{\"a\":", {"cut short"}, {{"on_error", "skip"}}),
  });
}

TEST(JsonDocuments, HoldRecordsInAListOrUnderAKey) {
  const std::vector<std::string> two = {R"({'a':1,'s':']},\\'})",
                                        R"({'a':2,'s':'\'['})"};
  const std::string first = R"({"a":1,"s":"]},\\"})";
  const std::string second = "{\r\n  \"a\": 2,\r\n  \"s\": \"\\\"[\"\r\n}";
  const std::string list = "[" + first + " ,\n" + second + "\n]";
  ExpectSamples({
      {"a.json", list, {}, two},
      {"unnamed", "\xEF\xBB\xBF\n" + list + "\n\n", {}, two},
      {"a.json", "\xFF\xFE" + Widened(list, 2, false), {}, two},
      {"a.json.gz", Gzipped(list), {}, two},
      {"a.json", "[" + first + "," + second + ",]", {}, two},
      {"a.json",
       "[" + first + ", null, 7, " + second + "]",
       {{"on_error", "skip"}},
       two},
      {"a.json", " [ ] ", {}, {}},
      {"a.json", "[{\"a\": NaN\n}]", {}, {"{'a':'NaN'}"}},
      {"a.json",
       R"({"n":2,"x":[{"data":"}"}],"data":)" + list + R"(,"z":{"y":"]"}})",
       {{"records", "data"}},
       two},
      {"a.json",
       R"({"r":{"d\u00e9":)" + list + "}}",
       {{"records", "r.d\u00e9"}},
       two},
      {"a.json", second + "\n" + second, {}, {two[1], two[1]}},
      {"a.json", "{\"a\": 1,\n \"b\": 2}", {}, {"{'a':1,'b':2}"}},
      {"a.json", R"({"d":[{}]})", {{"records", "."}}, {"{'d':'[{}]'}"}},
      {"a.json", R"({"d":[{}],"id":1})", {{"columns", "id"}}, {"{'id':1}"}},
      {"a.jsonl", R"({"d":[{}]})", {}, {"{'d':'[{}]'}"}},
      {"a.json",
       "{\"d\":[{}]}\n{\"d\":[{}]}",
       {},
       {"{'d':'[{}]'}", "{'d':'[{}]'}"}},
  });
}

TEST(JsonDocuments, FaultsNameTheirCause) {
  const KeyValues skip = {{"on_error", "skip"}};
  ExpectErrors({
      {"a.json", R"({"v":1,"data":[{"a":1}]})", {}, {"records=data"}},
      {"a.json",
       "{\n\"r\":{\"items\":[\n{\"a\":1}]}}\n",
       {{"columns", "a"}},
       {"records=r.items"}},
      {"a.json",
       R"({"a":{"0":1,"1":2},"b":{"0":3,"1":4}})",
       {},
       {"by columns", "records=."}},
      {"a.json", R"({"v":1,"data":["a","b"]})", {}, {"records=."}},
      {"a.json", R"({"v":1,"data":[[1,2],[3,4]]})", {}, {"records=."}},
      {"a.json", R"({"v":1,"data":{"q":{"a":1}}})", {}, {"records=."}},
      {"a.json",
       R"({"v":1,"data":[]})",
       {{"records", "rows"}},
       {"no key \"rows\"", "\"data\""}},
      {"a.json", R"({"v":1})", {{"records", "v"}}, {"another kind"}},
      {"a.json", "[{}]", {{"records", "v"}}, {"a list itself"}},
      {"a.json",
       "[\n{\"a\":1},\n{\"a\":1},\n{\"a\":\n\"x\"}]",
       {},
       {"line 4", "field \"a\""}},
      {"a.json",
       R"([{"a":1},{"a":1},{"a":"x"}])",
       {},
       {"offset 17", "field \"a\""}},
      {"a.json", "[1, 2]", {}, {"must be a JSON object"}},
      {"a.json", R"([{"a":1} {"a":2}])", skip, {"one comma"}},
      {"a.json", R"([{"a":1},,{"a":2}])", skip, {"one comma"}},
      {"a.json",
       R"([{"a":1},{"a":"2},{"a":"3},{"a":4}])",
       skip,
       {"not valid JSON"}},
      {"a.json", "[{\"a\":1}]\n[{\"a\":2}]\n", skip, {"more follows"}},
      {"a.json",
       "{\"d\":[{}]}\n{\"d\":[{}]}",
       {{"records", "d"}},
       {"more follows"}},
  });
}

TEST(JsonDocuments, NoCutIsAShortEpoch) {
  const std::string list = "[ {\"a\":1} ,\n {\"a\":2} ]";
  const TempDir folder;
  for (const auto& [text, key] :
       KeyValues{{list, "."}, {"{\"d\":" + list + ",\"z\":[1]}", "d"}}) {
    for (size_t size = 1; size < text.size(); ++size) {
      EXPECT_TRUE(
          FailsWith(ReadBothWays(folder.Write("a.json", text.substr(0, size)),
                                 {{"records", key}, {"on_error", "skip"}}),
                    {"cut short"}))
          << size;
    }
  }
}

// The limit on a record also bounds what is held of the file.
TEST(JsonDocuments, AreReadInPiecesAndResumed) {
  std::string list;
  std::string expected;
  for (int i = 0; i < 1500; ++i) {
    const std::string slashes(i % 200 * 2, '\\');
    list += internal::Cat(i == 0 ? "[" : ",", "{\"i\":", i, ",\"s\":\"",
                          slashes, "\\\"]\"}");
    expected += internal::Cat("{'i':", i, "}\n");
  }
  const TempDir folder;
  const std::string path =
      folder.Write("a.json", "{\"x\":" + list + "],\"d\":" + list +
                                 "],\"z\":" + list + "]}");
  KeyValues options = {{"columns", "i"}, {"max_record_bytes", "1000"}};
  EXPECT_TRUE(FailsWith(ReadBothWays(path, options), {"records=x"}));
  options["records"] = "d";
  for (const char* index : {"true", "false"}) {
    options["index"] = index;
    const ReadResult first = ReadFiles({{path}, "", options}, {.batches = 300});
    const ReadResult rest =
        ReadFiles({{path}, "", options}, {.sampling = {.resume = first.state}});
    EXPECT_OK(rest.status);
    EXPECT_TRUE(first.json + rest.json == expected);
  }
}

}  // namespace
}  // namespace stoker::test
