// Loop and If, which run subgraphs.

#include <algorithm>
#include <array>
#include <memory>
#include <set>

#include "nets/analysis/check.h"
#include "nets/analysis/specs.h"
#include "nets/analysis/trip_count.h"
#include "nets/executor/control_flow_loop.h"
#include "nets/executor/graph.h"
#include "nets/ops/rules.h"

namespace stoker::internal {
namespace {

constexpr const char* kBranches[] = {"else_branch", "then_branch"};

void RequireCaptures(const OpDef& op, const NetDef& graph) {
  const std::set<std::string_view> inputs(op.inputs.begin(), op.inputs.end());
  for (const std::string& blob : CapturesOf(graph)) {
    Require(inputs.contains(blob), "its subgraph reads ", Quoted(blob),
            ", which is not among its inputs; see WithCaptures");
  }
}

void RequireLoopForm(const OpDef& op) {
  const NetDef& body = op.Graph("body");
  Require(
      body.inputs.size() >= 2 && body.outputs.size() + 1 >= body.inputs.size(),
      "its body must take the iteration, the condition and each carried ",
      "value, and give the condition and each of those values");
  Require(op.outputs.size() < body.outputs.size(), "it has ", op.outputs.size(),
          " outputs, but its body gives ", body.outputs.size() - 1);
  RequireCaptures(op, body);
  Require(op.inputs.size() >= body.inputs.size() &&
              std::count(op.inputs.begin() + 2, op.inputs.end(), "") == 0,
          "its body has ", body.inputs.size(),
          " parameters, and each needs an input");
  if (!op.Has(kFirstCondition)) return;
  const NetDef& first = op.Graph(kFirstCondition);
  Require(
      op.inputs[1].empty() && first.inputs.empty() && first.outputs.size() == 1,
      kFirstCondition, " must take nothing, and give input 1 in its place");
  RequireCaptures(op, first);
}

void RequireIfForm(const OpDef& op) {
  for (const char* key : kBranches) {
    const NetDef& branch = op.Graph(key);
    Require(branch.inputs.empty() && branch.outputs.size() == op.outputs.size(),
            "its ", key, " must take nothing and give ", op.outputs.size(),
            " outputs");
    RequireCaptures(op, branch);
  }
}

absl::Status FirstFailure(const NetDef& graph, const NetSpecs& specs) {
  for (const OperatorSpecs& op : specs.ops) {
    if (!op.status.ok()) {
      return Annotate(op.status, PlaceOf(graph, op.context.op));
    }
  }
  return absl::OkStatus();
}

absl::Status LoopShape(ShapeContext& context) {
  RequireLoopForm(context.op);
  RequireScalar(context, 0, DataType::kInt64);
  RequireScalar(context, 1, DataType::kBool);
  const NetDef& body = context.op.Graph("body");
  const NetSpecs specs = InferLoopBody(context);
  STOKER_RETURN_IF_ERROR(FirstFailure(body, specs));
  if (context.op.Has(kFirstCondition)) {
    STOKER_RETURN_IF_ERROR(
        FirstFailure(context.op.Graph(kFirstCondition),
                     InferSubgraph(context, kFirstCondition)));
  }
  if (const auto again = SpecIn(specs.blobs, body.outputs[0])) {
    Require(
        again->type == DataType::kBool && MayEqual(again->num_elements(), 1),
        "its condition ", Quoted(body.outputs[0]), " is ", again->Describe(),
        ", but must be one bool");
  }
  const Expr trips = TripCount(context, specs);
  for (size_t i = 1; i < body.outputs.size(); ++i) {
    std::optional<TensorSpec>& output = context.outputs.emplace_back();
    const std::optional<TensorSpec> next = SpecIn(specs.blobs, body.outputs[i]);
    if (!next.has_value()) continue;
    if (i + 1 >= body.inputs.size()) {
      output = {next->type, next->shape};
      output->shape.insert(output->shape.begin(), trips);
      continue;
    }
    const TensorSpec& carried = specs.blobs.at(body.inputs[i + 1]);
    Require(next->type == carried.type, "its body turns ",
            Quoted(body.inputs[i + 1]), " from ", carried.Describe(), " into ",
            next->Describe());
    if (next->rank() == carried.rank()) output = {carried.type, carried.shape};
  }
  return absl::OkStatus();
}

// Returns a spec for output `index` that covers both branches. Sizes that
// differ become symbols.
std::optional<TensorSpec> EitherSpec(const ShapeContext& context, size_t index,
                                     TensorSpec a, const TensorSpec& b) {
  Require(a.type == b.type, "its branches give ", b.Describe(), " and ",
          a.Describe(), " for ", Quoted(context.op.outputs[index]));
  if (a.rank() != b.rank()) return std::nullopt;
  if (a.values != b.values || a.shape != b.shape) a.values.reset();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] == b.shape[axis]) continue;
    a.shape[axis] = context.UnknownSize(Cat("size", index, "_", axis));
  }
  return a;
}

// One branch may be invalid for the very shapes under which the condition never
// takes it. So this fails only if every branch that can be taken is invalid.
absl::Status IfShape(ShapeContext& context) {
  RequireIfForm(context.op);
  RequireScalar(context, 0, DataType::kBool);
  const std::optional<std::vector<Expr>>& condition = context.input(0).values;
  const std::optional<int64_t> taken =
      condition.has_value() ? condition->at(0).number() : std::nullopt;
  absl::Status failure;
  bool is_first = true;
  for (const int64_t side : {0, 1}) {
    if (taken.has_value() && (*taken != 0) != (side != 0)) continue;
    const NetDef& branch = context.op.Graph(kBranches[side]);
    const NetSpecs specs = InferSubgraph(context, kBranches[side]);
    if (absl::Status status = FirstFailure(branch, specs); !status.ok()) {
      failure = std::move(status);
      continue;
    }
    context.outputs.resize(branch.outputs.size());
    for (size_t i = 0; i < branch.outputs.size(); ++i) {
      std::optional<TensorSpec> spec = SpecIn(specs.blobs, branch.outputs[i]);
      std::optional<TensorSpec>& output = context.outputs[i];
      if (is_first) {
        output = std::move(spec);
      } else if (output.has_value() && spec.has_value()) {
        output = EitherSpec(context, i, *output, *spec);
      } else {
        output.reset();
      }
    }
    is_first = false;
  }
  return is_first ? failure : absl::OkStatus();
}

Graph& AddSubgraphOf(const KernelSetup& setup, const char* key) {
  Require(setup.graph != nullptr, "it can only run inside a net");
  return *ValueOrThrow(
      setup.graph->AddSubgraph(setup.op.Graph(key), setup.workspace));
}

Kernel LoopKernel(const KernelSetup& setup) {
  RequireLoopForm(setup.op);
  Graph* first = setup.op.Has(kFirstCondition)
                     ? &AddSubgraphOf(setup, kFirstCondition)
                     : nullptr;
  return [loop = std::make_shared<LoopRunner>(
              setup.op, AddSubgraphOf(setup, "body"), first)](RunContext& run) {
    return loop->Run(static_cast<Step&>(run));
  };
}

Kernel IfKernel(const KernelSetup& setup) {
  RequireIfForm(setup.op);
  const std::array<Graph*, 2> branches = {&AddSubgraphOf(setup, kBranches[0]),
                                          &AddSubgraphOf(setup, kBranches[1])};
  return [branches, reader = IntegerReader()](RunContext& run) mutable {
    auto& step = static_cast<Step&>(run);
    STOKER_ASSIGN_OR_RETURN(
        const int64_t condition,
        reader.ReadOne(step.backend(), *step.input_blob(0)->tensor,
                       step.op().inputs[0]));
    Graph& branch = *branches[condition != 0 ? 1 : 0];
    STOKER_RETURN_IF_ERROR(branch.Run());
    for (size_t i = 0; i < branch.results().size(); ++i) {
      STOKER_RETURN_IF_ERROR(step.ForwardOutput(i, *branch.results()[i]));
    }
    return absl::OkStatus();
  };
}

}  // namespace

Schemas ControlFlowOperators() {
  return {{.type = "Loop",
           .inputs = {0, Arity::kAny},
           .outputs = {1, Arity::kAny},
           .attributes = {"body", kFirstCondition},
           .shape = LoopShape,
           .kernel = LoopKernel},
          {.type = "If",
           .inputs = {1, Arity::kAny},
           .outputs = {1, Arity::kAny},
           .attributes = {"then_branch", "else_branch"},
           .shape = IfShape,
           .kernel = IfKernel}};
}

}  // namespace stoker::internal
