// Running a model once.

#include <map>
#include <utility>

#include "nets/executor/net_blob.h"
#include "nets/executor/step.h"
#include "stoker/accelerator.h"
#include "stoker/onnx.h"
#include "workspace/base/errors.h"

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

}  // namespace
}  // namespace internal

absl::StatusOr<NamedTensors> Predict(const Model& model,
                                     const NamedTensors& inputs,
                                     const Workspace& workspace,
                                     const NetOptions& options) {
  STOKER_RETURN_IF_ERROR(internal::CheckInputs(model.forward, inputs));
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
    if (!internal::MayBeFedOnHost(input) ||
        !model.forward.declared.contains(name)) {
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

}  // namespace stoker
