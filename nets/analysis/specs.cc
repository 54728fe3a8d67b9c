#include "nets/analysis/specs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "nets/analysis/cancellation.h"
#include "nets/analysis/check.h"
#include "nets/backend/shapes.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

bool KnowsInputs(const ShapeContext& context) {
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    if (!context.op.inputs[i].empty() && !context.has_input(i)) return false;
  }
  return true;
}

absl::Status InferOperator(OperatorSpecs& specs) {
  ShapeContext& context = specs.context;
  STOKER_ASSIGN_OR_RETURN(specs.schema,
                          context.registry->Find(context.op.type));
  STOKER_RETURN_IF_ERROR(CheckSignature(context.op, *specs.schema));
  if (!KnowsInputs(context)) return absl::OkStatus();
  STOKER_RETURN_IF_ERROR(ApplyShapeRule(*specs.schema, context));
  specs.inferred = true;
  return absl::OkStatus();
}

// Replaces each size of carried value `index` that the loop's body changes with
// a symbol. Returns whether it replaced any.
bool Widen(const ShapeContext& context, size_t index, const TensorSpec& next,
           TensorSpec& carried) {
  bool widened = false;
  for (int axis = 0; next.rank() == carried.rank() && axis < next.rank();
       ++axis) {
    const Expr any = context.UnknownSize(Cat("carried", index, "_", axis));
    if (next.shape[axis] == carried.shape[axis] || carried.shape[axis] == any) {
      continue;
    }
    carried.shape[axis] = any;
    carried.values.reset();
    widened = true;
  }
  return widened;
}

}  // namespace

std::optional<TensorSpec> SpecIn(const TensorSpecs& specs,
                                 const std::string& blob) {
  const auto found = specs.find(blob);
  if (found == specs.end()) return std::nullopt;
  return found->second;
}

NetSpecs InferAll(const NetDef& net, TensorSpecs known,
                  const OperatorRegistry& registry) {
  std::set<std::string> given;
  for (const auto& entry : known) given.insert(entry.first);
  NetSpecs all{std::move(known)};
  all.blobs.insert(net.declared.begin(), net.declared.end());
  all.ops.reserve(net.ops.size());
  for (const OpDef& op : net.ops) {
    CancellationScope::Poll();
    OperatorSpecs& specs = all.ops.emplace_back(
        OperatorSpecs{.context = {.op = op, .registry = &registry}});
    ShapeContext& context = specs.context;
    for (const std::string& blob : op.inputs) {
      context.inputs.push_back(SpecIn(all.blobs, blob));
    }
    specs.status = CallCatching([&] { return InferOperator(specs); });
    if (!specs.inferred) context.outputs.assign(op.outputs.size(), {});
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const std::string& blob = op.outputs[i];
      if (blob.empty()) continue;
      std::optional<TensorSpec>& spec = context.outputs[i];
      if (!spec.has_value() || given.contains(blob)) {
        spec = SpecIn(all.blobs, blob);
      }
      if (!spec.has_value()) spec = SpecIn(net.hints, blob);
      if (spec.has_value()) all.blobs[blob] = *spec;
    }
  }
  return all;
}

NetSpecs InferSubgraph(const ShapeContext& context, std::string_view key,
                       TensorSpecs parameters) {
  const NetDef& graph = context.op.Graph(key);
  const std::vector<std::string>& inputs = context.op.inputs;
  std::vector<std::string> captures = CapturesOf(graph);
  std::ranges::sort(captures);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (context.has_input(i) &&
        std::ranges::binary_search(captures, inputs[i])) {
      parameters[inputs[i]] = context.input(i);
    }
  }
  return InferAll(graph, std::move(parameters), *context.registry);
}

NetSpecs InferLoopBody(const ShapeContext& context) {
  const NetDef& body = context.op.Graph("body");
  TensorSpecs parameters;
  parameters[body.inputs.at(0)] = {
      DataType::kInt64, {}, std::vector{context.UnknownSize("index")}};
  parameters[body.inputs.at(1)] = {DataType::kBool, {}, std::vector<Expr>{1}};
  for (size_t i = 2; i < body.inputs.size(); ++i) {
    if (!context.has_input(i)) continue;
    TensorSpec& spec = parameters[body.inputs[i]];
    spec = {context.input(i).type, context.input(i).shape};
    if (IsInteger(spec.type) && spec.num_elements() == 1) {
      spec.values = std::vector{context.UnknownSize(Cat("carried", i))};
    }
  }
  while (true) {
    NetSpecs specs = InferSubgraph(context, "body", parameters);
    bool widened = false;
    for (size_t i = 2; i < body.inputs.size(); ++i) {
      const auto next = specs.blobs.find(body.outputs.at(i - 1));
      if (next == specs.blobs.end() || !context.has_input(i)) continue;
      widened |= Widen(context, i, next->second, parameters[body.inputs[i]]);
    }
    if (!widened) return specs;
  }
}

}  // namespace stoker::internal
