// Users' names stay text in messages, tables, JSON, drawings and metrics.

#include <string>
#include <vector>

#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "stoker/cost.h"
#include "stoker/request_batcher.h"
#include "tests/cli/process.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// A newline, ESC, the one-character CSI, a right-to-left override, a character
// that XML refuses, a byte that is not UTF-8, and one that may stay as it is.
constexpr char kOddName[] =
    "a\nb\033c\302\233d\342\200\256e\357\277\277f\377g\303\251";
constexpr char kOddNameShown[] =
    R"(a\nb\033c\302\233d\342\200\256e\357\277\277f\377g)"
    "\303\251";

CostReport ReportOfOperator(const std::string& name) {
  CostReport report;
  report.operators.push_back({.name = name,
                              .type = name,
                              .inputs = {{name}},
                              .cost = {.flops = Expr::Symbol(name)},
                              .problem = name});
  return report;
}

TEST(UserText, StaysTextInMessages) {
  const TempDir folder;
  const std::string name = kOddName;
  const std::string bad = folder.Write(name + ".jsonl", "{\"a\":1}\n{\n");
  const std::string odd_value = folder.Write("a.tsv", "a\n\033[2J\302\233\n");
  const std::vector<std::string> commands[] = {
      {name},
      {"cat", "--" + name},
      {"cat", name},
      {"cat", bad, "--option", "columns=a:int64"},
      {"cat", bad, "--option", name + "=1"},
      {"cat", odd_value, "--option", "columns=a:int64"},
      {"train", name},
      {"launch", "-n", "1", "--", name}};
  for (const std::vector<std::string>& words : commands) {
    const Outcome outcome = RunStoker(words);
    EXPECT_NE(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("\\033")) << outcome;
    for (const char* raw : {"\033", "\233", "\256", "\277", "\377"}) {
      EXPECT_THAT(outcome.err, Not(HasSubstr(raw))) << outcome;
    }
  }
  // A file's name cannot start a line of its own.
  EXPECT_THAT(RunStoker({"cat", name}).err, HasSubstr(kOddNameShown));
}

TEST(UserText, StaysTextInTablesAndJson) {
  const CostReport report = ReportOfOperator(kOddName);
  EXPECT_THAT(report.ToText(), HasSubstr(std::string("\n") + kOddNameShown));
  EXPECT_THAT(report.ToText(), Not(HasSubstr("\033")));
  EXPECT_EQ(nlohmann::json::parse(report.ToJson())["operators"][0]["name"],
            "a\nb\033c\302\233d\342\200\256e\357\277\277f\uFFFDg\303\251");
}

TEST(UserText, FitsWhatGraphvizReads) {
  EXPECT_THAT(ReportOfOperator("\"];<b>&\\N\357\277\277").ToDot(),
              HasSubstr(R"([label="\"];<b>&amp;\\N\\357\\277\\277", )"));
  for (const std::string piece : {"\377", "&", "\346\227\245"}) {
    std::string name;
    while (name.size() < 20000) name += piece;
    const std::string drawing = ReportOfOperator(name).ToDot();
    for (const absl::string_view line : absl::StrSplit(drawing, '\n')) {
      EXPECT_LT(line.size(), 16384);  // Its longest string.
    }
    EXPECT_THAT(drawing, Not(HasSubstr("\\346")));  // No character is cut.
  }
}

TEST(UserText, KeepsBatchersApartInMetrics) {
  const BatcherMetrics batchers[] = {{"a\nb"}, {"a\\nb"}, {"\"\r\377"}};
  const std::string text = PrometheusText(batchers);
  for (const std::string label : {R"(a\nb)", R"(a\\nb)", R"(\"\\r\\377)"}) {
    EXPECT_THAT(text, HasSubstr("\nstoker_requests_total{batcher=\"" + label +
                                "\",outcome=\"failed\"} 0\n"));
  }
}

}  // namespace
}  // namespace stoker::test
