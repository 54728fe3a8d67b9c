#include "nets/onnx/split_sequences.h"

#include <algorithm>
#include <utility>

#include "nets/onnx/rewrite.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Each part up to the last one that is read becomes a blob, so a small file
// could otherwise ask for any amount of memory.
constexpr int64_t kMostSequenceParts = 200'000;

// The int64 scalars that the file states, by blob.
std::map<std::string, int64_t> ConstantPositions(const FileModel& file) {
  std::map<std::string, int64_t> positions;
  const auto add = [&](const std::string& blob, const Tensor& value) {
    if (value.type() == DataType::kInt64 && value.shape().empty()) {
      positions[blob] = value.Span<int64_t>()[0];
    }
  };
  for (const Initializer& initializer : file.initializers) {
    if (initializer.tensor.values.has_value() &&
        !file.optional_inputs.contains(initializer.name)) {
      add(initializer.name, *initializer.tensor.values);
    }
  }
  VisitGraphs(file.graph, [&](const NetDef& net) {
    for (const OpDef& op : net.ops) {
      if (op.type != "Constant" || op.outputs.size() != 1 || !op.Has("value")) {
        continue;
      }
      const auto* value = std::get_if<Tensor>(&op.attributes.at("value"));
      if (value != nullptr) add(op.outputs[0], *value);
    }
  });
  return positions;
}

bool IsSplitBySizes(const OpDef& op) {
  // Runtimes disagree on what keepdims=0 means when sizes are given.
  return op.type == "SplitToSequence" && op.inputs.size() == 2 &&
         op.outputs.size() == 1 && !op.outputs[0].empty() &&
         op.Int("keepdims", 1) == 1;
}

// For each sequence that can be replaced, the number of its parts up to the
// last one that is read.
std::map<std::string, int64_t> LeadingParts(
    const NetDef& net, const std::map<std::string, int64_t>& positions) {
  std::map<std::string, int64_t> counts;
  for (const OpDef& op : net.ops) {
    if (op.type == "SequenceAt" && op.inputs.size() == 2 &&
        counts.contains(op.inputs[0]) && positions.contains(op.inputs[1])) {
      const int64_t position = positions.at(op.inputs[1]);
      if (position >= 0) {
        int64_t& count = counts.at(op.inputs[0]);
        count = std::max(count, std::min(position, kMostSequenceParts) + 1);
        continue;
      }
    }
    for (const std::string& blob : op.inputs) counts.erase(blob);
    if (IsSplitBySizes(op)) counts[op.outputs[0]] = 1;
  }
  for (const std::string& blob : net.outputs) counts.erase(blob);
  return counts;
}

}  // namespace

void ReplaceSplitSequences(FileModel& file) {
  const auto positions = ConstantPositions(file);
  int64_t total = 0;
  RewriteGraphs(file.graph, [&](NetDef& net) {
    const auto counts = LeadingParts(net, positions);
    std::map<std::string, std::vector<std::string>> parts;
    for (OpDef& op : net.ops) {
      if (IsSplitBySizes(op) && counts.contains(op.outputs[0])) {
        const std::string sequence = op.outputs[0];
        total += counts.at(sequence);
        if (total > kMostSequenceParts) {
          file.obstacles.Add(Cat("sequences with more than ",
                                 kMostSequenceParts, " parts in all"),
                             NameOfNode(op));
          continue;
        }
        // The first part takes the sequence's name, and so the exporter's note.
        for (int64_t i = 1; i <= counts.at(sequence); ++i) {
          op.outputs.push_back(ClaimName(Cat(sequence, ".", i), file.names));
        }
        parts[sequence] = op.outputs;
        op.type = "Split";
        op.attributes.erase("keepdims");
        op.attributes["with_rest"] = 1;
      } else if (!op.inputs.empty() && parts.contains(op.inputs[0])) {
        op.type = "Identity";
        op.inputs = {parts.at(op.inputs[0]).at(positions.at(op.inputs[1]))};
      }
    }
  });
}

}  // namespace stoker::internal
