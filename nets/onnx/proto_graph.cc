// Converts ONNX's graphs and functions from protobuf's classes to a FileModel.

#include <algorithm>
#include <deque>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/onnx/proto_values.h"
#include "nets/onnx/upgrade.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

template <typename T>
using ProtoList = google::protobuf::RepeatedPtrField<T>;
using OpsetVersions = std::map<std::string, int64_t>;

// Limits on what a file may nest and expand. Checking a loop takes a few passes
// over each loop inside it, so the time grows exponentially with the depth.
constexpr int kMostNestedGraphs = 8;
constexpr int kMostNestedCalls = 64;
constexpr int64_t kMostInlinedNodes = 200'000;
constexpr size_t kMostInlinedMebibytes = 256;

// The numbers of metadata_props, which are newer than the linked ONNX library.
constexpr int kGraphMetadataField = 16;
constexpr int kNodeMetadataField = 9;
constexpr int kValueMetadataField = 4;

Exporter ExporterOf(const onnx::ModelProto& proto) {
  if (proto.producer_name() != "pytorch") return Exporter::kOther;
  const bool is_newer = std::ranges::any_of(
      proto.graph().node(),
      [](const auto& node) { return node.name().starts_with("node_"); });
  return is_newer ? Exporter::kNewerPyTorch : Exporter::kOlderPyTorch;
}

std::string DomainName(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

void AddOpsets(const ProtoList<onnx::OperatorSetIdProto>& imports,
               OpsetVersions& versions) {
  for (const auto& opset : imports) {
    versions[DomainName(opset.domain())] = opset.version();
  }
}

// A scope of names: the main graph, a subgraph, or one call of a function.
struct NameFrame {
  // A function's attribute, and the frame that it was written in.
  struct Argument {
    const onnx::AttributeProto* proto;
    const NameFrame* frame;
  };

  const NameFrame* parent = nullptr;  // The enclosing scope, if it is visible.
  std::string prefix;
  OpsetVersions opsets;
  std::map<std::string, Argument> arguments;
  // Maps names in the file to the unique names of blobs.
  std::map<std::string, std::string> blobs;
};

// Walks a model's graph and its subgraphs. It inlines calls of functions, gives
// every blob a unique name, and upgrades each operator to the newest opset.
// What is valid but unsupported becomes an obstacle, and damage becomes an
// error.
class GraphReader {
 public:
  GraphReader(const onnx::ModelProto& proto, const ModelFiles& files,
              bool read_weights)
      : proto_(proto), tensors_(files, read_weights) {}

  absl::StatusOr<FileModel> Read() && {
    if (!proto_.has_graph() || proto_.graph().output().empty()) {
      return InvalidArgument("it has no graph with outputs");
    }
    for (const onnx::FunctionProto& function : proto_.functions()) {
      AddFunction(function);
    }
    // Reserve the main graph's names first, so that only the blobs of subgraphs
    // and functions are renamed.
    const onnx::GraphProto& graph = proto_.graph();
    for (const auto& input : graph.input()) model_.names.insert(input.name());
    for (const auto& tensor : graph.initializer()) {
      model_.names.insert(tensor.name());
    }
    for (const onnx::NodeProto& node : graph.node()) {
      model_.names.insert(node.output().begin(), node.output().end());
    }
    AddOpsets(proto_.opset_import(), top_.opsets);
    STOKER_ASSIGN_OR_RETURN(model_.graph, ReadGraph(graph, top_));
    model_.exporter = ExporterOf(proto_);
    for (Initializer& initializer : model_.initializers) {
      initializer.note = std::move(notes_[initializer.name]);
      if (listed_.contains(initializer.name)) AddOptionalInput(initializer);
    }
    return std::move(model_);
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto = nullptr;
    std::deque<onnx::AttributeProto> defaults;
  };

  // The facts about a node that are costly to find, because that serialises the
  // whole node with its tensors and subgraphs.
  struct NodeInfo {
    // The function that the node calls, if any.
    const Function* function = nullptr;
    std::optional<CallNote> call;
  };

  static std::string FunctionKey(const std::string& domain,
                                 const std::string& name,
                                 const std::vector<std::string>& overload) {
    return Cat(Quoted(DomainName(domain)), Quoted(name),
               overload.empty() ? "" : overload.back());
  }

  void AddFunction(const onnx::FunctionProto& proto) {
    constexpr int kDefaultsField = 11;
    constexpr int kOverloadField = 13;
    Function& function = functions_[FunctionKey(
        proto.domain(), proto.name(), FieldsByNumber(proto, kOverloadField))];
    function.proto = &proto;
    for (const std::string& bytes : FieldsByNumber(proto, kDefaultsField)) {
      if (!function.defaults.emplace_back().ParseFromString(bytes)) {
        function.defaults.pop_back();
      }
    }
  }

  // The input's declaration may allow other shapes than its default has.
  void AddOptionalInput(const Initializer& fallback) {
    const auto spec = ReadSpec(listed_[fallback.name]->type(), fallback.name);
    const Shape& shape = fallback.tensor.shape;
    model_.optional_inputs[fallback.name] =
        spec.value_or(std::nullopt)
            .value_or(
                TensorSpec{fallback.tensor.type, {shape.begin(), shape.end()}});
  }

  // Caches the result, since a function's nodes are read again for each call.
  const NodeInfo& InfoOf(const onnx::NodeProto& node) {
    constexpr int kOverloadField = 8;
    const auto [info, is_new] = node_info_.try_emplace(&node);
    if (!is_new) return info->second;
    info->second.call = CallNote::Of(MetadataIn(node, kNodeMetadataField));
    if (functions_.empty()) return info->second;
    const auto function = functions_.find(FunctionKey(
        node.domain(), node.op_type(), FieldsByNumber(node, kOverloadField)));
    if (function != functions_.end()) info->second.function = &function->second;
    return info->second;
  }

  // Records an Unimplemented status as an obstacle and returns OK, so that
  // reading goes on and lists all that is unsupported. Other errors are
  // returned.
  absl::Status RecordUnsupported(const absl::Status& status,
                                 const std::string& what) {
    if (!absl::IsUnimplemented(status)) return Annotate(status, what);
    model_.obstacles.Add(Cat(what, " holds ", FromAbsl(status.message())));
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> Define(const std::string& name,
                                     NameFrame& frame) {
    if (name.empty()) return name;
    if (frame.blobs.contains(name)) {
      return InvalidArgument(Quoted(name), " is defined twice");
    }
    return frame.blobs[name] =
               &frame == &top_ ? name : NewName(frame.prefix + name);
  }

  std::string NewName(const std::string& wanted) {
    if (model_.names.insert(wanted).second) return wanted;
    return ClaimName(Cat(wanted, "_", model_.names.size()), model_.names);
  }

  static absl::StatusOr<std::string> Lookup(const std::string& name,
                                            const NameFrame& frame) {
    if (name.empty()) return name;
    for (const NameFrame* at = &frame; at != nullptr; at = at->parent) {
      const auto found = at->blobs.find(name);
      if (found != at->blobs.end()) return found->second;
    }
    return InvalidArgument("nothing before it defines ", Quoted(name));
  }

  absl::StatusOr<NetDef> ReadGraph(const onnx::GraphProto& proto,
                                   NameFrame& frame) {
    NetDef net{.name = proto.name()};
    STOKER_RETURN_IF_ERROR(ReadInputs(proto, frame, net));
    STOKER_RETURN_IF_ERROR(ReadNodes(proto.node(), frame, net));
    for (const onnx::ValueInfoProto& output : proto.output()) {
      const auto blob = Lookup(output.name(), frame);
      if (!blob.ok() || blob->empty()) {
        return InvalidArgument("nothing defines the output ",
                               Quoted(output.name()));
      }
      net.outputs.push_back(*blob);
    }
    for (const auto* infos : {&proto.value_info(), &proto.output()}) {
      for (const onnx::ValueInfoProto& info : *infos) {
        const auto blob = frame.blobs.find(info.name());
        if (blob == frame.blobs.end()) continue;
        const auto spec = ReadSpec(info.type(), blob->second);
        if (spec.ok() && spec->has_value()) net.hints[blob->second] = **spec;
        notes_[blob->second] =
            ValueNote::Of(MetadataIn(info, kValueMetadataField));
      }
    }
    return net;
  }

  absl::Status ReadInputs(const onnx::GraphProto& proto, NameFrame& frame,
                          NetDef& net) {
    for (const onnx::TensorProto& tensor : proto.initializer()) {
      if (tensor.name().empty()) {
        return InvalidArgument("an initializer has no name");
      }
      // All calls of a function share the weights of its subgraphs.
      if (const auto read = weights_.find(&tensor); read != weights_.end()) {
        frame.blobs[tensor.name()] = read->second;
        continue;
      }
      STOKER_ASSIGN_OR_RETURN(std::string blob, Define(tensor.name(), frame));
      weights_[&tensor] = blob;
      auto stored = tensors_.Read(tensor, /*is_initializer=*/true);
      STOKER_RETURN_IF_ERROR(RecordUnsupported(
          stored.status(), Cat("initializer ", Quoted(tensor.name()))));
      if (stored.ok()) {
        model_.initializers.push_back({std::move(blob), *std::move(stored)});
      }
    }
    for (const onnx::SparseTensorProto& sparse : proto.sparse_initializer()) {
      model_.obstacles.Add("sparse initializers", sparse.values().name());
      STOKER_RETURN_IF_ERROR(Define(sparse.values().name(), frame).status());
    }
    const std::map<std::string, std::string> initializers = frame.blobs;
    for (const onnx::ValueInfoProto& input : proto.input()) {
      if (initializers.contains(input.name())) {
        if (&frame == &top_) listed_[input.name()] = &input;
        continue;
      }
      if (input.name().empty()) return InvalidArgument("an input has no name");
      STOKER_ASSIGN_OR_RETURN(const std::string blob,
                              Define(input.name(), frame));
      net.inputs.push_back(blob);
      if (&frame != &top_) continue;
      const auto spec = ReadSpec(input.type(), blob);
      STOKER_RETURN_IF_ERROR(
          RecordUnsupported(spec.status(), Cat("input ", Quoted(blob))));
      if (spec.ok() && spec->has_value()) net.declared[blob] = **spec;
    }
    return absl::OkStatus();
  }

  absl::Status ReadNodes(const ProtoList<onnx::NodeProto>& nodes,
                         NameFrame& frame, NetDef& net) {
    for (const onnx::NodeProto& node : nodes) {
      if (calls_ > 0 && ++inlined_nodes_ > kMostInlinedNodes) {
        return InvalidArgument("its functions expand to more than ",
                               kMostInlinedNodes, " operators");
      }
      const Function* function = InfoOf(node).function;
      const absl::Status status = function != nullptr
                                      ? Inline(node, *function, frame, net)
                                      : ReadNode(node, frame, net);
      if (status.ok()) continue;
      return Annotate(status, Cat("node ", Quoted(node.name()), " of type ",
                                  Quoted(node.op_type())));
    }
    return absl::OkStatus();
  }

  // Limits the memory of inlined attributes. Each call of a function copies its
  // lists and strings, so a small file could otherwise ask for any amount.
  absl::Status CountCopy(const onnx::AttributeProto& attribute) {
    if (calls_ == 0) return absl::OkStatus();
    inlined_bytes_ +=
        attribute.s().size() +
        sizeof(int64_t) * (attribute.ints().size() + attribute.floats().size());
    for (const std::string& text : attribute.strings()) {
      inlined_bytes_ += sizeof(std::string) + text.size();
    }
    if (inlined_bytes_ <= kMostInlinedMebibytes << 20) return absl::OkStatus();
    return InvalidArgument("its functions expand to more than ",
                           kMostInlinedMebibytes, " MiB of attributes");
  }

  // Follows a reference to a function's attribute. Returns nothing if the call
  // left that attribute out.
  static std::optional<NameFrame::Argument> Resolve(
      const onnx::AttributeProto& attribute, const NameFrame& frame) {
    if (attribute.ref_attr_name().empty()) return {{&attribute, &frame}};
    const auto given = frame.arguments.find(attribute.ref_attr_name());
    if (given == frame.arguments.end()) return std::nullopt;
    return given->second;
  }

  absl::Status ReadNode(const onnx::NodeProto& node, NameFrame& frame,
                        NetDef& net) {
    const std::string domain = DomainName(node.domain());
    OpDef op{.type = domain.empty() ? node.op_type()
                                    : Cat(domain, ".", node.op_type()),
             .name = node.name().empty() ? "" : frame.prefix + node.name()};
    for (const std::string& input : node.input()) {
      STOKER_ASSIGN_OR_RETURN(op.inputs.emplace_back(), Lookup(input, frame));
    }
    for (const onnx::AttributeProto& written : node.attribute()) {
      const auto argument = Resolve(written, frame);
      if (!argument.has_value()) continue;
      STOKER_RETURN_IF_ERROR(CountCopy(*argument->proto));
      auto value = argument->proto->type() == onnx::AttributeProto::GRAPH
                       ? ReadSubgraph(argument->proto->g(), *argument->frame)
                       : tensors_.ReadAttribute(*argument->proto);
      STOKER_RETURN_IF_ERROR(RecordUnsupported(
          value.status(),
          Cat("attribute ", Quoted(written.name()), " of ", Quoted(op.type))));
      if (value.ok()) op.attributes[written.name()] = *std::move(value);
    }
    for (const std::string& output : node.output()) {
      STOKER_ASSIGN_OR_RETURN(op.outputs.emplace_back(), Define(output, frame));
    }
    if (const auto& call = InfoOf(node).call; call && !op.outputs.empty()) {
      model_.calls[op.outputs[0]] = *call;
    }
    if (!domain.empty()) {
      net.ops.push_back(std::move(op));
      return absl::OkStatus();
    }
    if (!frame.opsets.contains("")) {
      return InvalidArgument("the model imports no opset for it");
    }
    return CallCatching([&] {
      AppendUpgraded(std::move(op), frame.opsets[""], model_, net.ops);
      return absl::OkStatus();
    });
  }

  absl::StatusOr<Attribute> ReadSubgraph(const onnx::GraphProto& proto,
                                         const NameFrame& outer) {
    if (++graphs_ > kMostNestedGraphs) {
      return InvalidArgument("graphs are nested more than ", kMostNestedGraphs,
                             " deep");
    }
    NameFrame frame{&outer, outer.prefix, outer.opsets, outer.arguments};
    STOKER_ASSIGN_OR_RETURN(NetDef graph, ReadGraph(proto, frame));
    --graphs_;
    return Attribute(std::make_shared<const NetDef>(std::move(graph)));
  }

  absl::Status Inline(const onnx::NodeProto& call, const Function& function,
                      NameFrame& caller, NetDef& net) {
    const onnx::FunctionProto& proto = *function.proto;
    if (++calls_ > kMostNestedCalls) {
      return InvalidArgument("functions are nested more than ",
                             kMostNestedCalls, " deep");
    }
    if (call.input_size() > proto.input_size() ||
        call.output_size() > proto.output_size()) {
      return InvalidArgument("it has more inputs or outputs than its function");
    }
    NameFrame frame{.prefix = Cat(call.op_type(), inlined_nodes_, "/"),
                    .opsets = caller.opsets};
    AddOpsets(proto.opset_import(), frame.opsets);
    for (const onnx::AttributeProto& fallback : function.defaults) {
      frame.arguments[fallback.name()] = {&fallback, &frame};
    }
    for (const onnx::AttributeProto& written : call.attribute()) {
      if (const auto argument = Resolve(written, caller)) {
        frame.arguments[written.name()] = *argument;
      }
    }
    for (int i = 0; i < proto.input_size(); ++i) {
      STOKER_ASSIGN_OR_RETURN(
          frame.blobs[proto.input(i)],
          Lookup(i < call.input_size() ? call.input(i) : "", caller));
    }
    STOKER_RETURN_IF_ERROR(ReadNodes(proto.node(), frame, net));
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty()) continue;
      STOKER_ASSIGN_OR_RETURN(std::string from, Lookup(proto.output(i), frame));
      STOKER_ASSIGN_OR_RETURN(std::string to, Define(call.output(i), caller));
      net.ops.push_back({"Identity", {std::move(from)}, {std::move(to)}});
    }
    --calls_;
    return absl::OkStatus();
  }

  const onnx::ModelProto& proto_;
  TensorReader tensors_;
  std::map<std::string, Function> functions_;
  std::map<const onnx::NodeProto*, NodeInfo> node_info_;
  // The blob of each initializer that has been read.
  std::map<const onnx::TensorProto*, std::string> weights_;
  std::map<std::string, ValueNote> notes_;  // By blob.
  // The inputs of the main graph that are initializers too.
  std::map<std::string, const onnx::ValueInfoProto*> listed_;
  NameFrame top_;
  FileModel model_;
  int graphs_ = 0;  // The current nesting depth of subgraphs.
  int calls_ = 0;
  int64_t inlined_nodes_ = 0;
  size_t inlined_bytes_ = 0;
};

}  // namespace

absl::StatusOr<FileModel> ReadFileModel(ModelFiles files, bool read_weights) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(std::exchange(files.bytes, {}))) {
    return absl::DataLossError(
        Cat(Quoted(files.path), " is damaged, or is no ONNX model"));
  }
  auto model = GraphReader(proto, files, read_weights).Read();
  if (!model.ok()) {
    return Annotate(model.status(), Cat("cannot load ", Quoted(files.path)));
  }
  // Finding a field copies its whole message, so the weights go first.
  proto.mutable_graph()->clear_initializer();
  proto.mutable_graph()->clear_node();
  model->signature =
      ModuleSignature::Of(MetadataIn(proto.graph(), kGraphMetadataField));
  return model;
}

}  // namespace stoker::internal
