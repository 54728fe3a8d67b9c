// Tests jsonl files in the forms in which people save them.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "tests/readers/text_cases.h"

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

}  // namespace
}  // namespace stoker::test
