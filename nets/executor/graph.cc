#include "nets/executor/graph.h"

#include <algorithm>
#include <utility>

#include "nets/analysis/cancellation.h"
#include "nets/analysis/check.h"
#include "nets/executor/fuse.h"
#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Fuses the operators and drops the hints. Hints come unchecked from a file, so
// they must not decide the size of any allocation.
NetDef Executable(const NetDef& def) {
  NetDef net = Fused(def);
  net.hints.clear();
  return net;
}

}  // namespace

Graph::Graph(const NetDef& def, RunState& state)
    : def_(Executable(def)),
      kept_(KeptBlobs(def_)),
      updated_(UpdatedBlobs(def_)),
      state_(state) {}

absl::Status Graph::Load(Scope inputs, Workspace workspace) {
  scope_ = std::move(inputs);
  return AddSteps(std::move(workspace), /*publishes=*/true);
}

absl::StatusOr<Graph*> Graph::AddSubgraph(const NetDef& def,
                                          const Workspace& workspace) {
  STOKER_RETURN_IF_ERROR(CheckSubgraph(def, state_.registry));
  Graph& graph = subgraphs_.emplace_back(def, state_);
  for (const std::string& blob : def.inputs) {
    graph.parameters_.push_back(&graph.other_blobs_.emplace_back());
    graph.scope_[blob] = graph.parameters_.back();
  }
  // The operator lists its captures as inputs, so they are in this scope.
  for (const std::string& blob : CapturesOf(def)) {
    graph.scope_[blob] = scope_.at(blob);
  }
  STOKER_RETURN_IF_ERROR(graph.AddSteps(workspace, /*publishes=*/false));
  for (const std::string& blob : def.outputs) {
    graph.results_.push_back(graph.scope_.at(blob));
  }
  return &graph;
}

absl::Status Graph::AddSteps(Workspace workspace, bool publishes) {
  std::map<std::string, Node*> writers;
  for (size_t index = 0; index < def_.ops.size(); ++index) {
    CancellationScope::Poll();
    const OpDef& op = def_.ops[index];
    STOKER_RETURN_IF_ERROR(
        Annotate(AddStep(index, workspace, publishes), PlaceOf(def_, op)));
    Node& node = *nodes_.back();
    for (const std::string& blob : op.inputs) {
      if (writers.contains(blob)) node.writers.push_back(writers[blob]);
    }
    for (const std::string& blob : op.outputs) {
      if (!blob.empty()) writers[blob] = &node;
    }
  }
  return absl::OkStatus();
}

absl::Status Graph::AddStep(size_t index, Workspace& workspace,
                            bool publishes) {
  const OpDef& op = def_.ops[index];
  STOKER_ASSIGN_OR_RETURN(const auto schema, state_.registry.Find(op.type));
  std::vector<NetBlob*> inputs;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const std::string& name = op.inputs[i];
    inputs.push_back(name.empty() ? nullptr : scope_.at(name));
    if (written_.contains(name) &&
        std::ranges::count(schema->shape_inputs, i) == 0) {
      written_[name].last_reader = index;
    }
  }
  std::vector<NetBlob*> outputs;
  for (const std::string& name : op.outputs) {
    if (!name.empty() && !scope_.contains(name)) {
      OwnBlob& own = written_[name] = {.writer = index, .last_reader = index};
      scope_[name] = &own.blob;
      if (!kept_.contains(name)) {
        own.blob.kind = Lifetime::Kind::kTemporary;
      } else if (publishes) {
        own.blob.published = true;
        STOKER_ASSIGN_OR_RETURN(own.blob.tensor,
                                workspace.Create<Tensor>(name));
      }
    }
    outputs.push_back(name.empty() ? nullptr : scope_.at(name));
  }
  nodes_.push_back(std::make_unique<Node>(
      Node{Step(op, schema, *this, inputs, outputs), PlaceOf(def_, op)}));
  STOKER_RETURN_IF_ERROR(nodes_.back()->step.Bind(workspace, def_.declared));

  // A published constant lives on the net's device. Give later operators a copy
  // on the host, so that they need not read it back.
  if (op.type == "Constant" && outputs[0]->published &&
      op.TensorValue("value").num_elements() <= kMostHostElements &&
      !updated_.contains(op.outputs[0])) {
    NetBlob& host_copy = other_blobs_.emplace_back();
    STOKER_ASSIGN_OR_RETURN(*host_copy.tensor, op.TensorValue("value").Clone());
    host_copy.tensor->MakeReadOnly();
    host_copy.origin = ValueOrigin::kConstant;
    scope_[op.outputs[0]] = &host_copy;
  }
  return absl::OkStatus();
}

absl::Status Graph::Run() {
  found_no_batch_ = false;
  repeats_ =
      std::exchange(call_, state_.calls) == state_.calls ? repeats_ + 1 : 0;
  layouts_ = 0;
  absl::Status status = RunSteps();
  for (const std::unique_ptr<Node>& node : nodes_) {
    if (node->step.unfinished()) status.Update(Finish(*node));
    node->step.EndRun(found_no_batch_);
  }
  if (!found_no_batch_) ++runs_;
  if (std::exchange(layout_is_due_, false) && status.ok()) {
    // The run's results stand even if this fails. The next run then tries
    // again.
    CallCatching([&] { return LayOut(SpecsBefore(running_)); }).IgnoreError();
  }
  return status;
}

absl::Status Graph::RunSteps() {
  Backend& backend = *state_.options.backend;
  bool released = false;
  for (running_ = 0; running_ < nodes_.size(); ++running_) {
    Node& node = *nodes_[running_];
    if (node.step.folded()) continue;
    const OpDef& op = node.step.op();
    // Release the views only at the first operator with inputs, so that a run
    // whose Dequeue gets no batch changes no blob.
    if (!op.inputs.empty() && !std::exchange(released, true)) {
      for (const auto& other : nodes_) other->step.ReleaseViews();
    }
    for (Node* writer : node.writers) {
      if (writer->step.unfinished()) STOKER_RETURN_IF_ERROR(Finish(*writer));
    }
    TimelineSpan span(state_.context->timeline(), op.type);
    if (span.recording() && !op.outputs.empty()) {
      span.AddArg({"output", op.outputs[0]});
    }
    backend.BeginSpan(op.type);
    const absl::Status status = CallCatching([&] { return node.step.Run(); });
    backend.EndSpan();
    if (status.ok()) continue;
    found_no_batch_ = IsTimeout(status) || IsEndOfEpoch(status);
    return Annotate(status, node.place);
  }
  return absl::OkStatus();
}

absl::Status Graph::Finish(Node& node) {
  const TimelineSpan span(state_.context->timeline(), "wait",
                          {{"for", node.step.op().type}});
  return Annotate(node.step.Finish(), node.place);
}

}  // namespace stoker::internal
