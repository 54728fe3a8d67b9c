#include "stoker/predictor.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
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
  const NetDef& net = model.forward;
  const auto loss = std::ranges::find_if(net.ops, [&](const OpDef& op) {
    return !model.loss.empty() && !op.inputs.empty() &&
           std::ranges::count(op.outputs, model.loss) > 0;
  });
  if (loss == net.ops.end()) return net.outputs;
  // The loss of a model that gives probabilities reads what comes before them.
  const auto accuracy = std::ranges::find(net.ops, "Accuracy", &OpDef::type);
  if (accuracy != net.ops.end() && !accuracy->inputs.empty() &&
      std::ranges::count(net.outputs, accuracy->inputs[0]) > 0) {
    return {accuracy->inputs[0]};
  }
  return {loss->inputs[0]};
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
  std::set<std::string> needed(model.parameters.begin(),
                               model.parameters.end());
  needed.insert(model.statistics.begin(), model.statistics.end());
  for (const auto& weight : weights) {
    if (weight.first != kStepBlob && state.contains(weight.first)) {
      needed.insert(weight.first);
    }
  }
  for (const std::string& name : needed) {
    const auto given = weights.find(name);
    Tensor& own = state[name];
    if (given == weights.end() || given->second.Describe() != own.Describe()) {
      return InvalidArgument(
          "the model needs the weight ", Quoted(name), " as ", own.Describe(),
          ", but it is ",
          given == weights.end() ? "missing" : given->second.Describe());
    }
    own = given->second;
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

const std::string& NameOfInput(const std::string& name) { return name; }
const std::string& NameOfInput(const NamedTensors::value_type& input) {
  return input.first;
}

}  // namespace
}  // namespace internal

// One copy of the net, with its own backend and its own workspace for inputs
// and outputs. The weights are in a parent workspace, which the replicas on one
// device share.
class Predictor::Replica {
 public:
  using FindInput = absl::FunctionRef<const Tensor*(const std::string&)>;

  // What all the replicas run.
  struct Served {
    Model model;  // Only `forward` and `optional_inputs`.
    TensorSpecs inputs;
    std::set<std::string> weights;
    OperatorRegistry registry;
  };

  Replica(std::shared_ptr<const Served> served, Workspace weights,
          std::shared_ptr<Backend> backend)
      : served_(std::move(served)),
        weights_(std::move(weights)),
        backend_(std::move(backend)) {}

  absl::Status Load() {
    const internal::MutexLock lock(mutex_);
    STOKER_ASSIGN_OR_RETURN(plain_, Create({}));
    return absl::OkStatus();
  }

  // `given` is a range of the inputs, or of their names.
  template <typename Given>
  absl::Status Run(const Given& given, FindInput find, NamedTensors& results) {
    const internal::MutexLock lock(mutex_);
    STOKER_ASSIGN_OR_RETURN(Instance * instance, InstanceFor(given));
    absl::Status status = Compute(*instance, find, results);
    // A failed run must leave no error on the device for the next one.
    if (!status.ok()) backend_->Synchronize().IgnoreError();
    for (const auto& input : instance->inputs) *input.second = Tensor();
    return status;
  }

  int64_t plans_made() {
    const internal::MutexLock lock(mutex_);
    return plain_.plans_made() + with_optional_.plans_made() + earlier_plans_;
  }

 private:
  struct Instance {
    int64_t plans_made() const { return net ? net->plans_made() : 0; }

    std::unique_ptr<Net> net;
    std::map<std::string, std::shared_ptr<Tensor>> inputs;
    std::map<std::string, std::shared_ptr<Tensor>> outputs;
  };

  absl::StatusOr<Instance> Create(
      const std::vector<std::string>& optional) const {
    const NetDef def = WithoutDefaults(served_->model, optional).forward;
    const Workspace own = weights_.Child();
    Instance made;
    STOKER_ASSIGN_OR_RETURN(
        made.net,
        Net::Create(def, own,
                    {.backend = backend_, .registry = &served_->registry}));
    for (const auto& input : served_->inputs) made.inputs[input.first];
    for (const std::string& name : optional) made.inputs[name];
    for (auto& [name, blob] : made.inputs) {
      STOKER_ASSIGN_OR_RETURN(blob, own.Get<Tensor>(name));
    }
    for (const std::string& blob : def.outputs) {
      STOKER_ASSIGN_OR_RETURN(made.outputs[blob], own.Get<Tensor>(blob));
    }
    return made;
  }

  // Defaults may be folded into a net, so optional inputs need a net of their
  // own. It is kept for as long as the same ones are given.
  template <typename Given>
  absl::StatusOr<Instance*> InstanceFor(const Given& given)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const size_t required = served_->inputs.size();
    if (given.size() <= required) return &plain_;
    const TensorSpecs& optional = served_->model.optional_inputs;
    size_t count = 0;
    bool fits = true;
    for (const auto& input : given) {
      const std::string& name = internal::NameOfInput(input);
      if (optional.contains(name)) {
        ++count;
        fits = fits && with_optional_.inputs.contains(name);
      } else if (served_->weights.contains(name)) {
        return internal::InvalidArgument(
            internal::Quoted(name),
            " is a weight of the model, and cannot be given as an input");
      }
    }
    if (count == 0) return &plain_;
    if (fits && with_optional_.inputs.size() == required + count) {
      return &with_optional_;
    }
    std::vector<std::string> names;
    for (const auto& input : given) {
      const std::string& name = internal::NameOfInput(input);
      if (optional.contains(name)) names.push_back(name);
    }
    STOKER_ASSIGN_OR_RETURN(Instance made, Create(names));
    earlier_plans_ += with_optional_.plans_made();
    with_optional_ = std::move(made);
    return &with_optional_;
  }

  absl::Status Compute(Instance& instance, FindInput find,
                       NamedTensors& results)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // Release the previous results, so that the net can reuse their memory.
    for (auto& result : results) result.second = Tensor();
    for (const auto& [name, blob] : instance.inputs) {
      const Tensor* given = find(name);
      if (given == nullptr) {
        return internal::InvalidArgument("the input ", internal::Quoted(name),
                                         " is missing");
      }
      *blob = *given;
      if (internal::MayBeFedOnHost(*given)) continue;
      STOKER_ASSIGN_OR_RETURN(*blob, CopyToDevice(*backend_, *given));
    }
    STOKER_RETURN_IF_ERROR(instance.net->Run());
    for (const auto& [name, blob] : instance.outputs) {
      STOKER_ASSIGN_OR_RETURN(results[name], CopyToHost(*backend_, *blob));
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<const Served> served_;
  const Workspace weights_;
  const std::shared_ptr<Backend> backend_;
  internal::Mutex mutex_;
  Instance plain_ ABSL_GUARDED_BY(mutex_);
  Instance with_optional_ ABSL_GUARDED_BY(mutex_);
  int64_t earlier_plans_ ABSL_GUARDED_BY(mutex_) = 0;
};

Predictor::Predictor() = default;

Predictor::~Predictor() {
  if (!origin_.inherited()) return;
  // The backends would wait for threads that a forked child does not have.
  for (auto& replica : replicas_) std::ignore = replica.release();
}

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
  const auto served = std::make_shared<Replica::Served>(Replica::Served{
      .inputs = predictor->inputs_,
      .registry = options.registry != nullptr ? *options.registry
                                              : OperatorRegistry::Standard()});
  for (const auto* names :
       {&model.parameters, &model.statistics, &model.frozen}) {
    served->weights.insert(names->begin(), names->end());
  }
  const std::set<std::string> blobs = internal::BlobNames(def);
  for (const auto& input : model.optional_inputs) {
    served->weights.erase(input.first);
    if (blobs.contains(input.first))
      served->model.optional_inputs.insert(input);
  }
  served->model.forward = std::move(def);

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
    predictor->replicas_.push_back(
        std::make_unique<Replica>(served, parent->second, backend));
    STOKER_RETURN_IF_ERROR(predictor->replicas_.back()->Load());
  }
  return predictor;
}

absl::StatusOr<Predictor::Replica*> Predictor::FindReplica(int replica) const {
  STOKER_RETURN_IF_ERROR(origin_.Check("the predictor"));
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
      inputs,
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
      inputs.names(),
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
  if (origin_.inherited()) return 0;
  int64_t plans = 0;
  for (const auto& replica : replicas_) plans += replica->plans_made();
  return plans;
}

}  // namespace stoker
