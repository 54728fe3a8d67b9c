// A CostReport as a table, as JSON and as a drawing.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "nets/cost_fields.h"
#include "stoker/cost.h"
#include "workspace/json.h"
#include "workspace/printable.h"
#include "workspace/text.h"
#include "workspace/text_table.h"

namespace stoker {
namespace {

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

std::string BlobText(const BlobReport& blob) {
  return blob.spec.has_value() ? blob.spec->Describe() : "?";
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

// Graphviz refuses a string of 16 KiB. Four of these fit, however escaped.
std::string ShortenedForDot(const std::string& line) {
  size_t size = 500;
  if (line.size() <= size) return line;
  while (size > 0 && (line[size] & 0xC0) == 0x80)
    --size;  // Within a character.
  return line.substr(0, size) + "...";
}

// A label in which Graphviz finds no escape and no entity.
std::string DotLabel(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    absl::StrAppend(
        &label, label.empty() ? "" : "\\n",
        absl::StrReplaceAll(internal::Printable(ShortenedForDot(line)),
                            {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}));
  }
  return Cat("label=\"", label, "\"");
}

class CostDrawing {
 public:
  explicit CostDrawing(const CostReport& report) : ops_(report.operators) {}

  std::string Draw() {
    text_ = "digraph cost {\n  node [shape=box];\n";
    DrawGraph(0, std::nullopt, {});
    return Cat(text_, edges_, "}\n");
  }

 private:
  using Writers = std::map<std::string, std::string>;  // Blobs' nodes.

  // Draws the operators of `parent` from `place` on. Returns where they end.
  size_t DrawGraph(size_t place, std::optional<size_t> parent,
                   Writers writers) {
    while (place < ops_.size() && ops_[place].parent == parent) {
      const size_t own = place++;
      const std::string node = Cat("op", own);
      const bool holds = place < ops_.size() && ops_[place].parent == own;
      for (const BlobReport& blob : ops_[own].inputs) {
        DrawEdge(blob, node, writers);
      }
      if (holds) absl::StrAppend(&text_, "  subgraph cluster", own, " {\n");
      DrawOperator(ops_[own], node);
      if (holds) {
        place = DrawGraph(place, own, writers);
        text_ += "  }\n";
      }
      for (const BlobReport& blob : ops_[own].outputs)
        writers[blob.name] = node;
    }
    return place;
  }

  void DrawOperator(const OperatorReport& op, const std::string& node) {
    const bool known = op.problem.empty();
    std::vector<std::string> lines = {op.type, op.name};
    if (!known) lines.push_back(op.problem);
    if (op.cost.flops != 0)
      lines.push_back(op.cost.flops.ToString() + " FLOPs");
    absl::StrAppend(&text_, "  ", node, " [", DotLabel(lines),
                    known ? "" : ", color=red", "];\n");
  }

  void DrawEdge(const BlobReport& blob, const std::string& reader,
                Writers& writers) {
    std::string& writer = writers[blob.name];
    if (writer.empty()) {
      writer = Cat("input", inputs_++);
      absl::StrAppend(&text_, "  ", writer, " [", DotLabel({blob.name}),
                      ", shape=ellipse];\n");
    }
    absl::StrAppend(&edges_, "  ", writer, " -> ", reader, " [",
                    DotLabel({BlobText(blob)}), "];\n");
  }

  const std::vector<OperatorReport>& ops_;
  std::string text_;
  std::string edges_;  // Last, since an edge would pull nodes into a cluster.
  int inputs_ = 0;
};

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

std::string CostReport::ToDot() const { return CostDrawing(*this).Draw(); }

}  // namespace stoker
