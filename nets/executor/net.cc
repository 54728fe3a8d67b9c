#include "stoker/net.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "nets/analysis/cancellation.h"
#include "nets/analysis/check.h"
#include "nets/executor/graph.h"
#include "stoker/model.h"
#include "stoker/origin.h"
#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

bool CountsSteps(const OpDef& op) {
  return op.type == "Increment" && op.inputs[0] == kStepBlob &&
         op.outputs[0] == kStepBlob;
}

// Implements Net. It binds the graph's inputs to the blobs of a Workspace,
// checks the declared inputs before each run, and polls the device for errors
// after it.
class Executor final : public Net {
 public:
  Executor(const NetDef& def, RunState state)
      : name_(def.name), state_(std::move(state)) {}

  absl::Status Load(const NetDef& def, Workspace& workspace) {
    STOKER_ASSIGN_OR_RETURN(const auto names, ExternalInputs(def));
    const CancellationScope cancellation(state_.options.cancelled);
    const std::set<std::string> updated = UpdatedBlobs(def);
    Graph::Scope scope;
    TensorSpecs known;
    for (const std::string& name : names) {
      Input& input = inputs_.emplace_back(Input{name, {.published = true}});
      if (const auto spec = def.declared.find(name);
          spec != def.declared.end()) {
        input.declared = spec->second;
      }
      input.is_updated = updated.contains(name);
      STOKER_RETURN_IF_ERROR(Find(input, workspace));
      if (!input.declared.has_value() && input.blob.tensor->data() != nullptr) {
        known[name] = TensorSpec::Of(*input.blob.tensor);
      }
      scope[name] = &input.blob;
    }
    STOKER_RETURN_IF_ERROR(
        InferSpecs(def, std::move(known), state_.registry).status());
    if (scope.contains(kStepBlob) &&
        std::ranges::any_of(def.ops, CountsSteps)) {
      state_.step_blob = scope[kStepBlob];
    }
    graph_ = std::make_unique<Graph>(def, state_);
    return graph_->Load(std::move(scope), workspace);
  }

  absl::Status Run() override {
    const TimelineSpan span(state_.context->timeline(), name_,
                            {{"run", graph_->runs()}});
    const CancellationScope cancellation(state_.options.cancelled);
    ++state_.calls;
    state_.step.reset();
    state_.batch = Batch();
    for (Input& input : inputs_) {
      if (input.declared.has_value()) STOKER_RETURN_IF_ERROR(Accept(input));
    }
    absl::Status status = graph_->Run();
    if (graph_->found_no_batch()) state_.batch = Batch();
    // A device error takes precedence over a queue's status, which the caller
    // may treat as harmless.
    const absl::Status device = state_.options.backend->Poll();
    if (device.ok()) return status;
    if (status.ok() || graph_->found_no_batch() || IsEndOfData(status)) {
      return Annotate(device, Cat("net ", Quoted(name_)));
    }
    return status;
  }

  const Batch& last_batch() const override { return state_.batch; }

  size_t memory_bytes() const override {
    std::map<const void*, size_t> buffers;
    graph_->CountMemory(buffers);
    size_t bytes = 0;
    for (const auto& buffer : buffers) bytes += buffer.second;
    return bytes;
  }

  int64_t plans_made() const override { return state_.plans_made; }

 private:
  struct Input {
    std::string name;
    NetBlob blob;
    std::optional<TensorSpec> declared;
    bool is_updated = false;
  };

  // Binds an input to its blob. A declared input is created in this workspace,
  // even if a parent has one too, unless the net updates it in place.
  absl::Status Find(Input& input, Workspace& workspace) const {
    const bool is_own = input.declared.has_value() &&
                        !(input.is_updated && workspace.Has(input.name));
    const auto tensor = is_own ? workspace.Create<Tensor>(input.name)
                               : workspace.Get<Tensor>(input.name);
    if (!tensor.ok()) {
      return Annotate(tensor.status(),
                      Cat("net ", Quoted(name_), " reads ", Quoted(input.name),
                          ", which none of its operators writes"));
    }
    input.blob.tensor = *tensor;
    return absl::OkStatus();
  }

  absl::Status Accept(Input& input) const {
    const Tensor& tensor = *input.blob.tensor;
    const TensorSpec& spec = input.declared.value();
    const absl::Status fits = CheckDeclared(input.name, tensor, spec);
    if (!fits.ok() && tensor.data() == nullptr) {
      return InvalidArgument("net ", Quoted(name_), ": ", Quoted(input.name),
                             " was declared as ", spec.Describe(),
                             ", but has not been fed");
    }
    if (!fits.ok()) return Annotate(fits, Cat("net ", Quoted(name_)));
    input.blob.origin = !input.is_updated && MayBeFedOnHost(tensor)
                            ? ValueOrigin::kCounter
                            : ValueOrigin::kData;
    return absl::OkStatus();
  }

  const std::string name_;
  RunState state_;
  std::deque<Input> inputs_;
  std::unique_ptr<Graph> graph_;
};

// Keeps a forked child from running or destroying its parent's net, whose
// backend has lost its threads, and whose pools may have been locked.
class NetInProcess final : public Net {
 public:
  explicit NetInProcess(std::unique_ptr<Executor> net) : net_(net.release()) {}

  absl::Status Run() override {
    STOKER_RETURN_IF_ERROR(net_.get_deleter().origin.Check("the net"));
    return net_->Run();
  }
  const Batch& last_batch() const override { return net_->last_batch(); }
  size_t memory_bytes() const override { return net_->memory_bytes(); }
  int64_t plans_made() const override { return net_->plans_made(); }

 private:
  const std::unique_ptr<Executor, DeleteUnlessInherited> net_;
};

}  // namespace
}  // namespace internal

absl::StatusOr<std::unique_ptr<Net>> Net::Create(const NetDef& def,
                                                 Workspace workspace,
                                                 const NetOptions& options) {
  internal::RunState state{.context = workspace.context(),
                           .options = options,
                           .registry = options.registry != nullptr
                                           ? *options.registry
                                           : OperatorRegistry::Standard()};
  state.options.registry = nullptr;
  std::shared_ptr<Backend>& backend = state.options.backend;
  if (backend == nullptr) {
    STOKER_ASSIGN_OR_RETURN(backend, CreateCpuBackend(state.context));
  }
  state.host = backend;
  if (backend->device().is_cpu()) {
    // This fails if the backend was inherited by a forked child.
    STOKER_RETURN_IF_ERROR(backend->Poll());
  } else {
    STOKER_ASSIGN_OR_RETURN(
        state.host, CreateCpuBackend(state.context, {.num_threads = 1}));
  }
  auto net = std::make_unique<internal::Executor>(def, std::move(state));
  STOKER_RETURN_IF_ERROR(
      internal::CallCatching([&] { return net->Load(def, workspace); }));
  return std::make_unique<internal::NetInProcess>(std::move(net));
}

absl::Status Net::RunOnce(const NetDef& def, Workspace workspace,
                          const NetOptions& options) {
  STOKER_ASSIGN_OR_RETURN(const auto net,
                          Create(def, std::move(workspace), options));
  return net->Run();
}

}  // namespace stoker
