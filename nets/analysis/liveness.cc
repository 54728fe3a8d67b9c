#include "nets/analysis/liveness.h"

#include <algorithm>
#include <map>

#include "nets/analysis/check.h"
#include "stoker/status.h"

namespace stoker::internal {
namespace {

using LifetimeKind = Lifetime::Kind;

std::optional<Expr> BytesOfSpec(const std::optional<TensorSpec>& spec) {
  if (!spec.has_value()) return std::nullopt;
  try {
    return SpecBytes(spec);
  } catch (const Error&) {
    return std::nullopt;  // Too large to count, which a run will report.
  }
}

bool ReadsElements(const OperatorSpecs& op, size_t input) {
  return op.schema == nullptr ||
         std::ranges::count(op.schema->shape_inputs, input) == 0;
}

}  // namespace

Expr SpecBytes(const std::optional<TensorSpec>& spec) {
  if (!spec.has_value()) return 0;
  return spec->num_elements() * static_cast<int64_t>(DataTypeSize(spec->type));
}

bool MayFold(const OpDef& op, const OperatorSchema& schema) {
  return !schema.stateful && SubgraphsOf(op).empty() &&
         (!op.inputs.empty() || op.type == "Constant" ||
          op.type == "ConstantFill");
}

std::set<std::string> UpdatedBlobs(const NetDef& net) {
  std::set<std::string> updated;
  for (const OpDef& op : net.ops) {
    const std::vector<bool> in_place = InPlaceOutputs(op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (in_place[i]) updated.insert(op.outputs[i]);
    }
  }
  return updated;
}

std::set<std::string> KeptBlobs(const NetDef& net) {
  std::set<std::string> kept = UpdatedBlobs(net);
  kept.insert(net.outputs.begin(), net.outputs.end());
  for (const OpDef& op : net.ops) {
    if (net.outputs.empty() || op.type == "Dequeue") {
      kept.insert(op.outputs.begin(), op.outputs.end());
    }
  }
  kept.erase("");
  return kept;
}

std::vector<Lifetime> Lifetimes(const NetDef& net, const NetSpecs& specs) {
  const std::set<std::string> kept = KeptBlobs(net);
  std::vector<Lifetime> lifetimes;
  // Maps each blob to the index of the lifetime that owns its memory.
  std::map<std::string, size_t> owners;
  for (size_t index = 0; index < net.ops.size(); ++index) {
    const OpDef& op = net.ops[index];
    const OperatorSpecs& known = specs.ops[index];
    bool constant = known.schema != nullptr && MayFold(op, *known.schema);
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (op.inputs[i].empty()) continue;
      const auto owner = owners.find(op.inputs[i]);
      Lifetime* read =
          owner != owners.end() ? &lifetimes[owner->second] : nullptr;
      if (read != nullptr && ReadsElements(known, i)) read->last = index;
      constant =
          constant && read != nullptr && read->kind == LifetimeKind::kConstant;
    }
    const std::vector<bool> in_place = InPlaceOutputs(op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const std::string& blob = op.outputs[i];
      if (blob.empty() || in_place[i]) continue;
      LifetimeKind kind = LifetimeKind::kTemporary;
      if (kept.contains(blob)) {
        kind = LifetimeKind::kKept;
      } else if (i == 0 && known.context.is_view && !op.inputs.empty()) {
        kind = LifetimeKind::kView;
      } else if (constant) {
        kind = LifetimeKind::kConstant;
      }
      if (kind != LifetimeKind::kView) {
        owners[blob] = lifetimes.size();
      } else if (owners.contains(op.inputs[0])) {
        owners[blob] = owners[op.inputs[0]];
      }
      lifetimes.push_back(
          {blob, kind, index, index, BytesOfSpec(known.context.outputs[i])});
    }
  }
  return lifetimes;
}

std::vector<Expr> LiveBytes(const std::vector<Lifetime>& lifetimes,
                            size_t operators) {
  std::vector<Expr> bytes(operators + 1);
  for (const Lifetime& lifetime : lifetimes) {
    if (lifetime.kind != LifetimeKind::kTemporary) continue;
    const Expr size = lifetime.bytes.value_or(0);
    bytes[lifetime.first] = bytes[lifetime.first] + size;
    bytes[lifetime.last + 1] = bytes[lifetime.last + 1] - size;
  }
  bytes.pop_back();
  for (size_t i = 1; i < operators; ++i) bytes[i] = bytes[i] + bytes[i - 1];
  return bytes;
}

}  // namespace stoker::internal
