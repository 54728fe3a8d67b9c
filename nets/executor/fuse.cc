#include "nets/executor/fuse.h"

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace stoker::internal {
namespace {

bool CanAbsorb(const OpDef& first, const OpDef& second) {
  if (first.Has("activation")) return false;
  if (second.type == "Relu")
    return first.type == "Gemm" || first.type == "Conv";
  return second.type == "ReluGradient" && first.type == "MaxPoolGradient" &&
         second.inputs[1] == first.inputs[1];
}

}  // namespace

NetDef Fused(NetDef net) {
  if (net.outputs.empty()) return net;
  std::map<std::string, int> readers;
  for (const std::string& blob : net.outputs) ++readers[blob];
  for (const OpDef& op : net.ops) {
    for (const std::string& blob : op.inputs) ++readers[blob];
  }
  std::vector<OpDef> ops;
  // The index in `ops` of each blob's writer.
  std::map<std::string, size_t> writers;
  for (OpDef& op : net.ops) {
    const auto writer =
        op.inputs.empty() ? writers.end() : writers.find(op.inputs[0]);
    if (writer != writers.end() && readers[op.inputs[0]] == 1 &&
        CanAbsorb(ops[writer->second], op)) {
      ops[writer->second].attributes["activation"] = "Relu";
      ops[writer->second].outputs = op.outputs;
      continue;
    }
    for (const std::string& blob : op.outputs) writers[blob] = ops.size();
    ops.push_back(std::move(op));
  }
  net.ops = std::move(ops);
  return net;
}

}  // namespace stoker::internal
