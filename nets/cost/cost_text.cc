// A CostReport as a table and as JSON.

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>

#include "nets/cost/cost_fields.h"
#include "stoker/cost.h"
#include "workspace/base/json.h"
#include "workspace/base/text.h"
#include "workspace/base/text_table.h"

namespace stoker {
namespace {

using internal::BlobText;
using internal::Cat;
using internal::CostField;
using internal::JsonString;
using internal::kCostFields;

std::vector<std::pair<std::string_view, Expr>> NamedTotals(
    const CostReport& report) {
  std::vector<std::pair<std::string_view, Expr>> totals;
  totals.reserve(kCostFields.size() + 2);
  for (const CostField& field : kCostFields) {
    totals.emplace_back(field.name, report.totals.*field.member);
  }
  totals.emplace_back("peak_footprint", report.peak_footprint);
  totals.emplace_back("io_bytes", report.io_bytes);
  return totals;
}

std::string FormulaJson(std::string_view key, const Expr& formula) {
  const std::string text = formula.ToString();
  return Cat("\"", key, R"(":{"formula":)", JsonString(text), R"(,"value":)",
             formula.ToDouble().has_value() ? text : "null", "}");
}

std::string OperatorJson(const OperatorReport& op) {
  std::vector<std::string> members = {
      Cat(R"("name":)", JsonString(op.name)),
      Cat(R"("type":)", JsonString(op.type)),
      Cat(R"("parent":)", op.parent.has_value() ? Cat(*op.parent) : "null"),
      Cat(R"("problem":)",
          op.problem.empty() ? "null" : JsonString(op.problem)),
      FormulaJson("runs", op.runs)};
  for (const CostField& field : kCostFields) {
    members.push_back(FormulaJson(field.name, op.cost.*field.member));
  }
  return Cat("{", absl::StrJoin(members, ","), "}");
}

}  // namespace

std::string CostReport::ToText() const {
  internal::TextTable rows = {
      {"operator", "type", "output", "parameters", "flops", "bytes_accessed"}};
  internal::TextTable problems;
  std::vector<std::string> indents;
  for (const OperatorReport& op : operators) {
    indents.push_back(op.parent.has_value() ? indents[*op.parent] + "  " : "");
    const bool known = op.problem.empty();
    rows.push_back({indents.back() + op.name, op.type,
                    op.outputs.empty() ? "" : BlobText(op.outputs[0]),
                    op.cost.parameters.ToString(),
                    known ? op.cost.flops.ToString() : "?",
                    known ? op.cost.bytes_accessed.ToString() : "?"});
    if (!known) problems.push_back({"  " + op.name, op.type, op.problem});
  }
  internal::TextTable sums;
  for (const auto& [name, formula] : NamedTotals(*this)) {
    sums.push_back({std::string(name), formula.ToString()});
  }
  std::string text = internal::FormatTable(rows) + "\n";
  if (!problems.empty()) {
    absl::StrAppend(&text, "The totals are partial. They leave out:\n",
                    internal::FormatTable(problems), "\n");
  }
  return text + internal::FormatTable(sums);
}

std::string CostReport::ToJson() const {
  std::vector<std::string> members;
  for (const auto& [name, formula] : NamedTotals(*this)) {
    members.push_back(FormulaJson(name, formula));
  }
  members.push_back(Cat(R"("partial":)", partial() ? "true" : "false"));
  const auto list = [](const auto& items, auto format) {
    return Cat("[",
               absl::StrJoin(items, ",",
                             [&](std::string* out, const auto& item) {
                               *out += format(item);
                             }),
               "]");
  };
  members.push_back(Cat(R"("symbols":)", list(Symbols(), JsonString)));
  members.push_back(Cat(R"("operators":)", list(operators, OperatorJson)));
  return Cat("{", absl::StrJoin(members, ","), "}");
}

}  // namespace stoker
