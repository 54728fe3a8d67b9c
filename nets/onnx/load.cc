// Loading a model, and finding all that keeps it from running.

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <set>
#include <string_view>
#include <utility>

#include "nets/analysis/specs.h"
#include "nets/onnx/file_model.h"
#include "nets/onnx/rewrite.h"
#include "nets/onnx/split_sequences.h"
#include "nets/onnx/weights.h"
#include "nets/ops/expansions.h"
#include "stoker/onnx.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker {
namespace internal {
namespace {

// Operators whose outputs after the first are optional, and either cost time or
// are not supported. Such outputs are dropped if nothing reads them.
constexpr std::string_view kWithSideOutputs[] = {"Attention",
                                                 "BatchNormalization",
                                                 "Dropout",
                                                 "GRU",
                                                 "LSTM",
                                                 "LayerNormalization",
                                                 "MaxPool",
                                                 "RNN",
                                                 "SoftmaxCrossEntropyLoss"};

void DropUnreadOutputs(NetDef& net) {
  std::set<std::string> read(net.outputs.begin(), net.outputs.end());
  for (const OpDef& op : net.ops)
    read.insert(op.inputs.begin(), op.inputs.end());
  for (OpDef& op : net.ops) {
    if (std::ranges::count(kWithSideOutputs, op.type) == 0) continue;
    for (size_t i = 1; i < op.outputs.size(); ++i) {
      if (!read.contains(op.outputs[i])) op.outputs[i].clear();
    }
    while (op.outputs.size() > 1 && op.outputs.back().empty()) {
      op.outputs.pop_back();
    }
  }
}

void AddFailure(const OpDef& op, const absl::Status& status,
                Obstacles& obstacles) {
  if (status.ok()) return;
  obstacles.Add(
      Cat("operator ", Quoted(op.type), ": ", FromAbsl(status.message())),
      NameOfNode(op));
}

// Replaces the operators that are defined by other ones.
void ExpandFunctions(NetDef& net, Obstacles& obstacles) {
  std::vector<OpDef> ops;
  for (const OpDef& op : net.ops) {
    std::vector<OpDef> parts = {op};
    AddFailure(op, CallCatching([&] {
                 parts = Expanded(op);
                 return absl::OkStatus();
               }),
               obstacles);
    std::ranges::move(parts, std::back_inserter(ops));
  }
  net.ops = std::move(ops);
}

// Records every operator, attribute and shape that keeps a model from running.
class SupportCheck {
 public:
  SupportCheck(const OperatorRegistry& registry, Obstacles& obstacles)
      : registry_(registry), obstacles_(obstacles) {}

  void Check(const Model& model) {
    CheckGraph(model.forward,
               InferAll(model.forward,
                        InferAll(model.init, {}, registry_).blobs, registry_)
                   .ops,
               /*with_shapes=*/true);
    const absl::Status order = ExternalInputs(model.forward).status();
    if (!order.ok()) obstacles_.Add(std::string(order.message()));
  }

 private:
  // Returns whether every operator of `net` is supported. A subgraph is checked
  // without shapes, which the shape rule of its Loop or If checks.
  bool CheckGraph(const NetDef& net, const std::vector<OperatorSpecs>& specs,
                  bool with_shapes) {
    bool sound = true;
    for (size_t i = 0; i < net.ops.size(); ++i) {
      const OpDef& op = net.ops[i];
      bool known = HasKnownNames(op);
      for (const NetDef* graph : SubgraphsOf(op)) {
        known = CheckGraph(*graph, {}, false) && known;
      }
      absl::Status status;
      if (known && with_shapes) status = specs[i].status;
      if (known && status.ok())
        status = CallCatching([&] { return SetUp(op); });
      AddFailure(op, status, obstacles_);
      sound = sound && known && status.ok();
    }
    return sound;
  }

  bool HasKnownNames(const OpDef& op) {
    if (!std::ranges::binary_search(types_, op.type)) {
      obstacles_.Add(Cat("operator ", Quoted(op.type)), NameOfNode(op));
      return false;
    }
    const auto schema = ValueOrThrow(registry_.Find(op.type));
    bool known = true;
    for (const auto& attribute : op.attributes) {
      if (std::ranges::count(schema->attributes, attribute.first) > 0) continue;
      obstacles_.Add(
          Cat("attribute ", Quoted(attribute.first), " of ", Quoted(op.type)),
          NameOfNode(op));
      known = false;
    }
    return known;
  }

  // Creates the operator's kernel, since many attributes are checked only then.
  absl::Status SetUp(const OpDef& op) const {
    STOKER_ASSIGN_OR_RETURN(const auto schema, registry_.Find(op.type));
    STOKER_RETURN_IF_ERROR(CheckSignature(op, *schema));
    for (const NetDef* graph : SubgraphsOf(op)) {
      STOKER_RETURN_IF_ERROR(CheckSubgraph(*graph, registry_));
    }
    if (!SubgraphsOf(op).empty()) return absl::OkStatus();
    return schema->kernel({op, workspace_}).status();
  }

  const OperatorRegistry& registry_;
  const std::vector<std::string> types_ = registry_.Types();
  Obstacles& obstacles_;
  const Workspace workspace_{
      Context::Create({.timeline_from_environment = false})};
};

}  // namespace

absl::StatusOr<Model> LoadOnnxFiles(ModelFiles files,
                                    const OnnxOptions& options) {
  const std::string path = files.path;
  Model model;
  const absl::Status status = CallCatching([&] {
    STOKER_ASSIGN_OR_RETURN(
        FileModel file, ReadFileModel(std::move(files), options.read_weights));
    file.graph.name = std::filesystem::path(path).stem();
    ReplaceSplitSequences(file);
    model = options.weights_as_in_1_0 ? SortInitializersAsIn100(file)
                                      : SortInitializers(file);
    RewriteGraphs(model.forward, [&](NetDef& net) {
      DropUnreadOutputs(net);
      ExpandFunctions(net, file.obstacles);
    });
    if (options.keep_unsupported) return absl::OkStatus();
    const OperatorRegistry registry = options.registry != nullptr
                                          ? *options.registry
                                          : OperatorRegistry::Standard();
    SupportCheck(registry, file.obstacles).Check(model);
    if (file.obstacles.empty()) return absl::OkStatus();
    return absl::UnimplementedError(
        Cat(Quoted(path),
            " cannot run. Not supported:", file.obstacles.Describe()));
  });
  if (!status.ok()) return status;
  return model;
}

}  // namespace internal

absl::StatusOr<Model> LoadOnnx(const std::string& path,
                               const OnnxOptions& options) {
  STOKER_ASSIGN_OR_RETURN(std::string bytes,
                          internal::ReadFile(path, internal::kMaxOnnxBytes));
  return internal::LoadOnnxFiles({path, std::move(bytes)}, options);
}

}  // namespace stoker
