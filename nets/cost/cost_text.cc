// A CostReport as a table and as JSON.

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>

#include "nets/cost/cost_fields.h"
#include "stoker/cost.h"
#include "workspace/base/json_writer.h"
#include "workspace/base/text_table.h"

namespace stoker {
namespace {

using internal::BlobText;
using internal::CostField;
using internal::JsonWriter;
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

void WriteFormula(const Expr& formula, JsonWriter& json) {
  const std::string text = formula.ToString();
  json.BeginObject().Key("formula").String(text).Key("value");
  // Without symbols the text is an integer, which a double might round.
  formula.ToDouble().has_value() ? json.Raw(text) : json.Null();
  json.EndObject();
}

void WriteOperatorReport(const OperatorReport& op, JsonWriter& json) {
  json.BeginObject().Key("name").String(op.name).Key("type").String(op.type);
  json.Key("parent");
  op.parent.has_value() ? json.Number(*op.parent) : json.Null();
  json.Key("problem");
  op.problem.empty() ? json.Null() : json.String(op.problem);
  WriteFormula(op.runs, json.Key("runs"));
  for (const CostField& field : kCostFields) {
    WriteFormula(op.cost.*field.member, json.Key(field.name));
  }
  json.EndObject();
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
  JsonWriter json;
  json.BeginObject();
  for (const auto& [name, formula] : NamedTotals(*this)) {
    WriteFormula(formula, json.Key(name));
  }
  json.Key("partial").Bool(partial());
  json.Key("symbols").BeginArray();
  for (const std::string& symbol : Symbols()) json.String(symbol);
  json.EndArray();
  json.Key("operators").BeginArray();
  for (const OperatorReport& op : operators) WriteOperatorReport(op, json);
  return json.EndArray().EndObject().Take();
}

}  // namespace stoker
