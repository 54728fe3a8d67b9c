// Running a model once.

#include <map>
#include <set>
#include <utility>

#include "nets/executor/net_blob.h"
#include "nets/executor/step.h"
#include "stoker/accelerator.h"
#include "stoker/onnx.h"
#include "workspace/base/errors.h"
#include "workspace/base/spelling.h"

namespace stoker {
namespace internal {
namespace {

absl::Status CheckInputs(const NetDef& net, const NamedTensors& inputs) {
  std::vector<std::string> given;
  for (const auto& input : inputs) given.push_back(input.first);
  // Maps each named size to its value, and to the input that it was first seen
  // in.
  std::map<std::string, std::pair<int64_t, std::string>> sizes;
  for (const std::string& name : net.inputs) {
    const auto input = inputs.find(name);
    const std::optional<TensorSpec> spec = SpecIn(net.declared, name);
    if (input == inputs.end()) {
      return InvalidArgument(
          "the input ", Quoted(name),
          spec.has_value() ? Cat(", ", spec->Describe(), ",") : "",
          " is missing; the tensors given are ", QuotedList(given));
    }
    if (!spec.has_value()) continue;
    const Tensor& tensor = input->second;
    if (!CheckDeclared(name, tensor, *spec).ok()) {
      return InvalidArgument("the input ", Quoted(name), " is ",
                             tensor.Describe(), ", but the model takes ",
                             spec->Describe());
    }
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const std::string symbol = spec->shape[axis].ToString();
      const auto& [size, source] =
          sizes.try_emplace(symbol, tensor.dim(axis), name).first->second;
      if (size == tensor.dim(axis)) continue;
      return InvalidArgument("the size ", Quoted(symbol), " is ", size,
                             " in the input ", Quoted(source), ", but ",
                             tensor.dim(axis), " in ", Quoted(name));
    }
  }
  return absl::OkStatus();
}

// Refuses a tensor that is no input, but was surely meant to have an effect.
absl::Status CheckOtherTensors(const Model& model, const NamedTensors& given) {
  for (const auto* names :
       {&model.parameters, &model.statistics, &model.frozen}) {
    for (const std::string& name : *names) {
      if (!given.contains(name)) continue;
      return InvalidArgument(
          Quoted(name),
          " is a weight of the model, and cannot be given as an input");
    }
  }
  std::vector<std::string> optional;
  for (const auto& input : model.optional_inputs) {
    optional.push_back(input.first);
  }
  std::set<std::string> known(model.forward.inputs.begin(),
                              model.forward.inputs.end());
  known.insert(model.forward.outputs.begin(), model.forward.outputs.end());
  for (const auto& tensor : given) {
    if (known.contains(tensor.first)) continue;
    if (const auto meant = NearSpelling(tensor.first, optional)) {
      return InvalidArgument("the model has no input ", Quoted(tensor.first),
                             "; did you mean ", Quoted(*meant), "?");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<NamedTensors> RunModelOnce(const Model& model,
                                          const NamedTensors& inputs,
                                          const Workspace& workspace,
                                          const NetOptions& options) {
  STOKER_RETURN_IF_ERROR(CheckInputs(model.forward, inputs));
  STOKER_RETURN_IF_ERROR(CheckOtherTensors(model, inputs));
  Workspace own = workspace.Child();
  NetOptions shared = options;
  if (shared.backend == nullptr) {
    STOKER_ASSIGN_OR_RETURN(shared.backend, CreateCpuBackend(own.context()));
  }
  NetDef init = model.init;
  std::erase_if(init.ops, [&](const OpDef& op) {
    return op.outputs.size() == 1 && workspace.Has(op.outputs[0]);
  });
  STOKER_RETURN_IF_ERROR(Net::RunOnce(init, own, shared));
  for (const std::string& name : model.forward.inputs) {
    Tensor input = inputs.at(name);
    if (!MayBeFedOnHost(input) || !model.forward.declared.contains(name)) {
      STOKER_ASSIGN_OR_RETURN(input, CopyToDevice(*shared.backend, input));
    }
    STOKER_RETURN_IF_ERROR(own.Feed(name, std::move(input)));
  }
  STOKER_RETURN_IF_ERROR(Net::RunOnce(model.forward, own, shared));
  STOKER_RETURN_IF_ERROR(shared.backend->Synchronize());
  NamedTensors outputs;
  for (const std::string& name : model.forward.outputs) {
    STOKER_ASSIGN_OR_RETURN(const auto blob, own.Get<Tensor>(name));
    STOKER_ASSIGN_OR_RETURN(outputs[name], CopyToHost(*shared.backend, *blob));
  }
  return outputs;
}

}  // namespace
}  // namespace internal

absl::StatusOr<NamedTensors> Predict(const Model& model,
                                     const NamedTensors& inputs,
                                     const Workspace& workspace,
                                     const NetOptions& options) {
  std::vector<std::string> given;
  for (const auto& input : inputs) given.push_back(input.first);
  return internal::RunModelOnce(WithoutDefaults(model, given), inputs,
                                workspace, options);
}

}  // namespace stoker
