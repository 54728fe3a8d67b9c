#include "training/checkpoint/state.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "nets/analysis/specs.h"
#include "stoker/accelerator.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/base/utf8.h"

namespace stoker::internal {
namespace {

absl::Status ShareBlobs(const std::vector<std::string>& names,
                        const Workspace& workspace, Backend& backend,
                        NamedTensors& tensors) {
  for (const std::string& name : names) {
    STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<Tensor> blob,
                            workspace.Get<Tensor>(name));
    STOKER_ASSIGN_OR_RETURN(const Tensor values, CopyToHost(backend, *blob));
    if (values.type() == DataType::kFloat32 &&
        !std::ranges::all_of(values.Span<float>(),
                             [](float x) { return std::isfinite(x); })) {
      return FailedPrecondition(Quoted(name),
                                " has values that are not finite");
    }
    tensors[name] = values;
  }
  return absl::OkStatus();
}

absl::Status CheckSameLayouts(const NamedTensors& saved,
                              const NamedTensors& present) {
  for (const auto& [name, tensor] : present) {
    const auto found = saved.find(name);
    if (found == saved.end()) {
      return FailedPrecondition("it lacks ", Quoted(name));
    }
    if (found->second.Describe() != tensor.Describe()) {
      return FailedPrecondition("its ", Quoted(name), " is ",
                                found->second.Describe(), ", not ",
                                tensor.Describe());
    }
  }
  for (const auto& entry : saved) {
    if (!present.contains(entry.first)) {
      return FailedPrecondition("it has ", Quoted(entry.first), " as well");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Checkpoint> CaptureState(const TrainingNets& nets,
                                        const Workspace& workspace,
                                        Backend& backend) {
  Checkpoint state;
  STOKER_RETURN_IF_ERROR(
      ShareBlobs(nets.parameters, workspace, backend, state.weights));
  STOKER_RETURN_IF_ERROR(
      ShareBlobs(nets.statistics, workspace, backend, state.weights));
  // A frozen weight may be infinite, as a mask is.
  for (const std::string& name : nets.frozen) {
    STOKER_ASSIGN_OR_RETURN(const auto blob, workspace.Get<Tensor>(name));
    STOKER_ASSIGN_OR_RETURN(state.weights[name], CopyToHost(backend, *blob));
  }
  for (const auto& [alias, name] : nets.aliases) {
    state.weights[alias] = state.weights[name];
  }
  STOKER_RETURN_IF_ERROR(ShareBlobs(nets.optimizer_state, workspace, backend,
                                    state.optimizer_state));
  return state;
}

int64_t CheckpointBytes(const TrainingNets& nets, const Workspace& workspace) {
  constexpr size_t kBytesOfMetadata = 1 << 20;
  constexpr size_t kBytesOfEntry = 128;
  size_t bytes = kBytesOfMetadata;
  const auto count = [&](const std::string& name) {
    const auto blob = workspace.Get<Tensor>(name);
    if (blob.ok()) bytes += (*blob)->num_bytes() + name.size() + kBytesOfEntry;
  };
  for (const auto* names : {&nets.parameters, &nets.statistics, &nets.frozen,
                            &nets.optimizer_state}) {
    std::ranges::for_each(*names, count);
  }
  for (const auto& alias : nets.aliases) count(alias.second);
  return static_cast<int64_t>(bytes);
}

absl::Status RestoreState(const Checkpoint& checkpoint,
                          const TrainingNets& nets, Workspace workspace,
                          Backend& backend) {
  STOKER_ASSIGN_OR_RETURN(const Checkpoint fresh,
                          CaptureState(nets, workspace, backend));
  STOKER_RETURN_IF_ERROR(
      Annotate(CheckSameLayouts(checkpoint.weights, fresh.weights),
               "it is another net's"));
  // A weight that has been frozen since needs its moments no more.
  NamedTensors moments = checkpoint.optimizer_state;
  for (const std::string& name : nets.frozen) {
    for (const char* moment : {".momentum", ".exp_avg", ".exp_avg_sq"}) {
      moments.erase(name + moment);
    }
  }
  STOKER_RETURN_IF_ERROR(
      Annotate(CheckSameLayouts(moments, fresh.optimizer_state),
               "it is another optimizer's"));
  for (const NamedTensors* tensors :
       {&checkpoint.weights, &checkpoint.optimizer_state}) {
    for (const auto& [name, tensor] : *tensors) {
      STOKER_ASSIGN_OR_RETURN(Tensor placed, CopyToDevice(backend, tensor));
      STOKER_RETURN_IF_ERROR(workspace.Feed(name, std::move(placed)));
    }
  }
  return absl::OkStatus();
}

absl::Status InitForRestoring(const Checkpoint& checkpoint, const NetDef& init,
                              Workspace workspace, const NetOptions& options) {
  NamedTensors saved = checkpoint.weights;
  saved.insert(checkpoint.optimizer_state.begin(),
               checkpoint.optimizer_state.end());
  const TensorSpecs specs = InferAll(init, {}, *options.registry).blobs;
  std::set<std::string> read;  // By the later operators that stay.
  const auto is_saved = [&](const std::string& blob) {
    return !read.contains(blob) && saved.contains(blob) &&
           specs.contains(blob) &&
           specs.at(blob).Describe() ==
               TensorSpec::Of(saved.at(blob)).Describe();
  };
  NetDef rest = {.name = init.name, .declared = init.declared};
  for (auto op = init.ops.rbegin(); op != init.ops.rend(); ++op) {
    if (!std::ranges::all_of(op->outputs, is_saved)) {
      read.insert(op->inputs.begin(), op->inputs.end());
      rest.ops.push_back(*op);
      continue;
    }
    for (const std::string& blob : op->outputs) {
      STOKER_RETURN_IF_ERROR(workspace.Feed(blob, saved.at(blob)));
    }
  }
  std::ranges::reverse(rest.ops);
  return Net::RunOnce(rest, workspace, options);
}

absl::Status CheckWeightName(const std::string& name) {
  if (name.starts_with(kOptimizerPrefix)) {
    return InvalidArgument("in a checkpoint, the weight ", Quoted(name),
                           " would pass for optimizer state");
  }
  if (name == "__metadata__" || !IsValidUtf8(name)) {
    return InvalidArgument("a checkpoint cannot hold a weight named ",
                           Quoted(name));
  }
  return absl::OkStatus();
}

uint64_t DigestOf(const NamedTensors& tensors) {
  uint64_t digest = 0;
  for (const auto& [name, tensor] : tensors) {
    digest = HashBytes(name, digest);
    digest = HashBytes(DataTypeName(tensor.type()), digest);
    for (const int64_t size : tensor.shape()) {
      digest = CombineKeys({digest, static_cast<uint64_t>(size)});
    }
    digest = HashBytes(
        {static_cast<const char*>(tensor.data()), tensor.num_bytes()}, digest);
  }
  return digest;
}

}  // namespace stoker::internal
