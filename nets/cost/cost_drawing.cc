// A CostReport as a drawing for Graphviz.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "nets/cost/cost_fields.h"
#include "stoker/cost.h"
#include "workspace/base/printable.h"
#include "workspace/base/text.h"
#include "workspace/base/utf8.h"

namespace stoker {
namespace internal {
namespace {

// Graphviz refuses a string of 16 KiB. Four shortened lines stay below that,
// however they are escaped.
std::string ShortenedForDot(const std::string& line) {
  const std::string_view start = Utf8Prefix(line, 500);
  return Cat(start, start.size() < line.size() ? "..." : "");
}

// Returns a label attribute that shows `lines` literally, with no escapes or
// HTML entities for Graphviz to expand.
std::string DotLabel(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    absl::StrAppend(
        &label, label.empty() ? "" : "\\n",
        absl::StrReplaceAll(Printable(ShortenedForDot(line)),
                            {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}}));
  }
  return Cat("label=\"", label, "\"");
}

class CostDrawing {
 public:
  explicit CostDrawing(const CostReport& report) : ops_(report.operators) {}

  std::string Draw() {
    text_ = "digraph cost {\n  node [shape=box];\n";
    DrawGraph(0, std::nullopt, nullptr);
    return Cat(text_, edges_, "}\n");
  }

 private:
  struct Writers {
    // For each blob, the node that last wrote it.
    std::map<std::string, std::string> nodes;
    const Writers* outer;  // Those of the graph around this one, or null.
  };

  // Draws the operators of `parent` from `place` on. Returns where they end.
  size_t DrawGraph(size_t place, std::optional<size_t> parent,
                   const Writers* outer) {
    Writers writers{{}, outer};
    while (place < ops_.size() && ops_[place].parent == parent) {
      const size_t own = place++;
      const std::string node = Cat("op", own);
      const bool has_subgraph =
          place < ops_.size() && ops_[place].parent == own;
      for (const BlobReport& blob : ops_[own].inputs) {
        DrawEdge(blob, node, writers);
      }
      if (has_subgraph)
        absl::StrAppend(&text_, "  subgraph cluster", own, " {\n");
      DrawOperator(ops_[own], node);
      if (has_subgraph) {
        place = DrawGraph(place, own, &writers);
        text_ += "  }\n";
      }
      for (const BlobReport& blob : ops_[own].outputs)
        writers.nodes[blob.name] = node;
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
    std::string& writer = writers.nodes[blob.name];
    for (const Writers* outer = writers.outer;
         writer.empty() && outer != nullptr; outer = outer->outer) {
      const auto found = outer->nodes.find(blob.name);
      if (found != outer->nodes.end()) writer = found->second;
    }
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
  // Edges are written last, since one inside a cluster would pull its nodes
  // into that cluster.
  std::string edges_;
  int inputs_ = 0;
};

}  // namespace
}  // namespace internal

std::string CostReport::ToDot() const {
  return internal::CostDrawing(*this).Draw();
}

}  // namespace stoker
