#include "stoker/predictor.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <absl/functional/function_ref.h>

#include "nets/analysis/check.h"
#include "nets/executor/net_blob.h"
#include "stoker/accelerator.h"
#include "stoker/mutex.h"
#include "stoker/net.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker {
namespace internal {
namespace {

std::vector<std::string> DefaultPredictions(const Model& model) {
  for (const OpDef& op : model.forward.ops) {
    if (!model.loss.empty() && !op.inputs.empty() &&
        std::ranges::count(op.outputs, model.loss) > 0) {
      return {op.inputs[0]};
    }
  }
  return model.forward.outputs;
}

// Returns `net` with these outputs, and only the operators that they depend on.
absl::StatusOr<NetDef> CutDownTo(NetDef net, std::vector<std::string> outputs) {
  if (outputs.empty()) return InvalidArgument("no outputs are named");
  std::set<std::string> needed(outputs.begin(), outputs.end());
  std::set<std::string> unwritten = needed;
  std::vector<OpDef> ops;
  for (auto op = net.ops.rbegin(); op != net.ops.rend(); ++op) {
    if (std::ranges::none_of(op->outputs, [&](const std::string& blob) {
          return !blob.empty() && needed.contains(blob);
        })) {
      continue;
    }
    for (const std::string& blob : op->outputs) unwritten.erase(blob);
    needed.insert(op->inputs.begin(), op->inputs.end());
    ops.push_back(std::move(*op));
  }
  if (!unwritten.empty()) {
    return InvalidArgument("no operator writes the output ",
                           Quoted(*unwritten.begin()));
  }
  std::ranges::reverse(ops);
  net.ops = std::move(ops);
  net.outputs = std::move(outputs);
  return net;
}

// Runs the init net on the host and returns its blobs, with `weights` in place
// of the model's own.
absl::StatusOr<NamedTensors> HostState(const Model& model,
                                       const NamedTensors& weights,
                                       const PredictorOptions& options) {
  const Workspace workspace(options.context);
  STOKER_RETURN_IF_ERROR(
      Net::RunOnce(model.init, workspace, {.registry = options.registry}));
  NamedTensors state;
  for (const std::string& blob : workspace.List()) {
    STOKER_ASSIGN_OR_RETURN(const auto tensor, workspace.Get<Tensor>(blob));
    state[blob] = *tensor;
  }
  if (weights.empty()) return state;
  for (const auto* names : {&model.parameters, &model.statistics}) {
    for (const std::string& name : *names) {
      const auto given = weights.find(name);
      Tensor& own = state[name];
      if (given == weights.end() ||
          given->second.Describe() != own.Describe()) {
        return InvalidArgument(
            "the model needs the weight ", Quoted(name), " as ", own.Describe(),
            ", but it is ",
            given == weights.end() ? "missing" : given->second.Describe());
      }
      own = given->second;
    }
  }
  return state;
}

absl::Status CompleteOptions(PredictorOptions& options) {
  if (options.num_replicas < 1 ||
      (!options.backends.empty() &&
       std::ssize(options.backends) != options.num_replicas) ||
      std::ranges::count(options.backends, nullptr) > 0) {
    return InvalidArgument(
        "a predictor of ", options.num_replicas,
        " replicas needs at least one, and a backend for each or for none");
  }
  if (options.context == nullptr) options.context = Context::Create();
  if (options.cpu.num_threads == 0) {
    options.cpu.num_threads =
        std::max(AvailableCores() / options.num_replicas, 1);
  }
  while (std::ssize(options.backends) < options.num_replicas) {
    STOKER_ASSIGN_OR_RETURN(options.backends.emplace_back(),
                            CreateCpuBackend(options.context, options.cpu));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace internal

// One copy of the net, with its own backend and its own workspace for inputs
// and outputs. The weights are in a parent workspace, which the replicas on one
// device share.
class Predictor::Replica {
 public:
  using FindInput = absl::FunctionRef<const Tensor*(const std::string&)>;

  absl::Status Load(const NetDef& def, const TensorSpecs& inputs,
                    const Workspace& own, const NetOptions& options) {
    const internal::MutexLock lock(mutex_);
    backend_ = options.backend;
    STOKER_ASSIGN_OR_RETURN(net_, Net::Create(def, own, options));
    for (const auto& input : inputs) {
      STOKER_ASSIGN_OR_RETURN(inputs_[input.first],
                              own.Get<Tensor>(input.first));
    }
    for (const std::string& blob : def.outputs) {
      STOKER_ASSIGN_OR_RETURN(outputs_[blob], own.Get<Tensor>(blob));
    }
    return absl::OkStatus();
  }

  absl::Status Run(FindInput find, NamedTensors& results) {
    const internal::MutexLock lock(mutex_);
    absl::Status status = Compute(find, results);
    // A failed run must leave no error on the device for the next one.
    if (!status.ok()) backend_->Synchronize().IgnoreError();
    for (const auto& input : inputs_) *input.second = Tensor();
    return status;
  }

  int64_t plans_made() {
    const internal::MutexLock lock(mutex_);
    return net_->plans_made();
  }

 private:
  absl::Status Compute(FindInput find, NamedTensors& results)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // Release the previous results, so that the net can reuse their memory.
    for (auto& result : results) result.second = Tensor();
    for (const auto& [name, blob] : inputs_) {
      const Tensor* given = find(name);
      if (given == nullptr) {
        return internal::InvalidArgument("the input ", internal::Quoted(name),
                                         " is missing");
      }
      *blob = *given;
      if (internal::MayBeFedOnHost(*given)) continue;
      STOKER_ASSIGN_OR_RETURN(*blob, CopyToDevice(*backend_, *given));
    }
    STOKER_RETURN_IF_ERROR(net_->Run());
    for (const auto& [name, blob] : outputs_) {
      STOKER_ASSIGN_OR_RETURN(results[name], CopyToHost(*backend_, *blob));
    }
    return absl::OkStatus();
  }

  internal::Mutex mutex_;
  std::shared_ptr<Backend> backend_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Net> net_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<Tensor>> inputs_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<Tensor>> outputs_
      ABSL_GUARDED_BY(mutex_);
};

Predictor::Predictor() = default;
Predictor::~Predictor() = default;

absl::StatusOr<std::shared_ptr<Predictor>> Predictor::Create(
    const Model& model, const NamedTensors& weights, PredictorOptions options) {
  STOKER_RETURN_IF_ERROR(internal::CompleteOptions(options));
  STOKER_ASSIGN_OR_RETURN(
      NetDef def, internal::CutDownTo(MakeEvaluationNet(model, ""),
                                      options.outputs.empty()
                                          ? internal::DefaultPredictions(model)
                                          : options.outputs));
  STOKER_ASSIGN_OR_RETURN(const NamedTensors state,
                          internal::HostState(model, weights, options));
  STOKER_ASSIGN_OR_RETURN(const auto read, internal::ExternalInputs(def));
  std::shared_ptr<Predictor> predictor(new Predictor());
  for (const std::string& blob : read) {
    if (state.contains(blob)) continue;
    const auto declared = def.declared.find(blob);
    if (declared == def.declared.end()) {
      return internal::InvalidArgument("the model does not declare its input ",
                                       internal::Quoted(blob));
    }
    predictor->inputs_.insert(*declared);
  }

  // The weights, in one workspace for each device.
  std::map<std::string, Workspace> parents;
  for (const std::shared_ptr<Backend>& backend : options.backends) {
    const auto [parent, is_new] =
        parents.try_emplace(backend->device().ToString(), options.context);
    for (const auto& [name, tensor] : is_new ? state : NamedTensors()) {
      STOKER_ASSIGN_OR_RETURN(Tensor there, CopyToDevice(*backend, tensor));
      there.MakeReadOnly();
      STOKER_RETURN_IF_ERROR(parent->second.Feed(name, std::move(there)));
    }
    STOKER_RETURN_IF_ERROR(backend->Synchronize());
    STOKER_RETURN_IF_ERROR(
        predictor->replicas_.emplace_back(std::make_unique<Replica>())
            ->Load(def, predictor->inputs_, parent->second.Child(),
                   {.backend = backend, .registry = options.registry}));
  }
  return predictor;
}

absl::StatusOr<Predictor::Replica*> Predictor::FindReplica(int replica) const {
  if (replica >= 0 && replica < std::ssize(replicas_))
    return replicas_[replica].get();
  return internal::FailedPrecondition("there is no replica ", replica,
                                      "; the predictor has ", replicas_.size());
}

absl::Status Predictor::Run(int replica, const NamedTensors& inputs,
                            NamedTensors& outputs) {
  STOKER_ASSIGN_OR_RETURN(Replica * found, FindReplica(replica));
  if (&inputs == &outputs) return Run(replica, NamedTensors(inputs), outputs);
  return found->Run(
      [&](const std::string& name) {
        const auto input = inputs.find(name);
        return input != inputs.end() ? &input->second : nullptr;
      },
      outputs);
}

absl::Status Predictor::Run(int replica, const Batch& inputs,
                            NamedTensors& outputs) {
  STOKER_ASSIGN_OR_RETURN(Replica * found, FindReplica(replica));
  return found->Run(
      [&](const std::string& name) {
        return inputs.Find(name).value_or(nullptr);
      },
      outputs);
}

std::function<absl::Status(int, const Batch&, NamedTensors&)>
Predictor::AsFunction() {
  return [self = shared_from_this()](int replica, const Batch& inputs,
                                     NamedTensors& outputs) {
    return self->Run(replica, inputs, outputs);
  };
}

int64_t Predictor::plans_made() const {
  int64_t plans = 0;
  for (const auto& replica : replicas_) plans += replica->plans_made();
  return plans;
}

}  // namespace stoker
