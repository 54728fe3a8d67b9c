#include "nets/analysis/check.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include <absl/strings/ascii.h>

#include "nets/analysis/cancellation.h"
#include "nets/symbolic/polynomial.h"
#include "nets/symbolic/sizes.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

absl::Status CheckArity(const std::vector<std::string>& names,
                        const Arity& arity, std::string_view what) {
  if (names.size() < arity.min || names.size() > arity.max) {
    const std::string range = arity.min == arity.max ? Cat(arity.min)
                              : arity.max == Arity::kAny
                                  ? Cat("at least ", arity.min)
                                  : Cat(arity.min, " to ", arity.max);
    return InvalidArgument("the number of ", what, "s is ", names.size(),
                           ", but must be ", range);
  }
  for (size_t i = 0; i < arity.min; ++i) {
    if (names[i].empty()) {
      return InvalidArgument(what, " ", i, " cannot be left out");
    }
  }
  return absl::OkStatus();
}

// Whether one tensor could match both specs.
bool MayAgree(const TensorSpec& a, const TensorSpec& b) {
  return a.type == b.type && MayEqual(a.shape, b.shape);
}

// A shape rule may use a size twice in one formula, so a chain of operators
// would double the formula's length again and again. This replaces sizes and
// values that have grown too long with unknowns.
void ForgetUnwieldyFormulas(ShapeContext& context) {
  constexpr int kMostNestedAtoms = 100;
  const auto is_unwieldy = [](const Expr& formula) {
    return NestsMoreThan(formula, kMostNestedAtoms);
  };
  for (size_t i = 0; i < context.outputs.size(); ++i) {
    std::optional<TensorSpec>& spec = context.outputs[i];
    if (!spec.has_value()) continue;
    if (spec->values && std::ranges::any_of(*spec->values, is_unwieldy)) {
      spec->values.reset();
    }
    for (int axis = 0; axis < spec->rank(); ++axis) {
      if (!is_unwieldy(spec->shape[axis])) continue;
      spec->shape[axis] = context.UnknownSize(Cat("size", i, "_", axis));
    }
  }
}

absl::Status InferOutputs(const OpDef& op, const OperatorSchema& schema,
                          const OperatorRegistry& registry,
                          TensorSpecs& specs) {
  ShapeContext context{.op = op, .registry = &registry};
  for (const std::string& blob : op.inputs) {
    std::optional<TensorSpec>& input = context.inputs.emplace_back();
    if (blob.empty()) continue;
    const auto known = specs.find(blob);
    if (known == specs.end()) return absl::OkStatus();
    input = known->second;
  }
  STOKER_RETURN_IF_ERROR(ApplyShapeRule(schema, context));
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    const std::optional<TensorSpec>& spec = context.outputs[i];
    if (op.outputs[i].empty() || !spec.has_value()) continue;
    const auto earlier = specs.find(op.outputs[i]);
    if (earlier != specs.end() && !MayAgree(earlier->second, *spec)) {
      return InvalidArgument(Quoted(op.outputs[i]), " comes out as ",
                             spec->Describe(), ", but was declared as ",
                             earlier->second.Describe());
    }
    specs[op.outputs[i]] = *spec;
  }
  return absl::OkStatus();
}

}  // namespace

std::string PlaceOf(const NetDef& net, const OpDef& op) {
  return Cat("net ", Quoted(net.name), ": ", op.Describe());
}

std::vector<bool> InPlaceOutputs(const OpDef& op) {
  std::vector<std::string_view> inputs(op.inputs.begin(), op.inputs.end());
  std::ranges::sort(inputs);
  std::vector<bool> in_place;
  in_place.reserve(op.outputs.size());
  for (const std::string_view blob : op.outputs) {
    in_place.push_back(!blob.empty() &&
                       std::ranges::binary_search(inputs, blob));
  }
  return in_place;
}

absl::Status ApplyShapeRule(const OperatorSchema& schema,
                            ShapeContext& context) {
  STOKER_RETURN_IF_ERROR(CallCatching([&] { return schema.shape(context); }));
  context.outputs.resize(context.op.outputs.size());
  ForgetUnwieldyFormulas(context);
  return absl::OkStatus();
}

absl::Status CheckSignature(const OpDef& op, const OperatorSchema& schema) {
  STOKER_RETURN_IF_ERROR(CheckArity(op.inputs, schema.inputs, "input"));
  STOKER_RETURN_IF_ERROR(CheckArity(op.outputs, schema.outputs, "output"));
  for (const auto& attribute : op.attributes) {
    if (std::ranges::count(schema.attributes, attribute.first) == 0) {
      return InvalidArgument("there is no attribute ", Quoted(attribute.first),
                             "; ", op.type, " has ",
                             QuotedList(schema.attributes));
    }
  }
  std::unordered_map<std::string_view, size_t> outputs;
  for (size_t output = 0; output < op.outputs.size(); ++output) {
    const std::string& blob = op.outputs[output];
    if (!blob.empty() && !outputs.emplace(blob, output).second) {
      return InvalidArgument("it writes ", Quoted(blob), " twice");
    }
  }
  for (size_t input = 0; input < op.inputs.size(); ++input) {
    const auto output = outputs.find(op.inputs[input]);
    if (output != outputs.end() &&
        !(schema.in_place && schema.in_place(op, input, output->second))) {
      return InvalidArgument("it cannot write to its input ",
                             Quoted(op.inputs[input]));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckOperator(const OpDef& op, const OperatorRegistry& registry,
                           TensorSpecs& specs) {
  STOKER_ASSIGN_OR_RETURN(const auto schema, registry.Find(op.type));
  return CallCatching([&] {
    CancellationScope::Poll();
    STOKER_RETURN_IF_ERROR(CheckSignature(op, *schema));
    return InferOutputs(op, *schema, registry, specs);
  });
}

absl::StatusOr<std::vector<std::string>> ExternalInputs(const NetDef& net) {
  std::vector<std::string> external;
  std::set<std::string_view> seen = {""};
  for (const OpDef& op : net.ops) {
    for (const std::string& blob : op.inputs) {
      if (seen.insert(blob).second) external.push_back(blob);
    }
    const std::vector<bool> in_place = InPlaceOutputs(op);
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const std::string& blob = op.outputs[i];
      if (blob.empty() || seen.insert(blob).second || in_place[i]) {
        continue;
      }
      return InvalidArgument(
          PlaceOf(net, op), ": an earlier operator already ",
          std::ranges::count(external, blob) > 0 ? "reads " : "writes ",
          Quoted(blob));
    }
  }
  return external;
}

std::vector<const NetDef*> SubgraphsOf(const OpDef& op) {
  std::vector<const NetDef*> graphs;
  for (const auto& attribute : op.attributes) {
    const Subgraph* graph = std::get_if<Subgraph>(&attribute.second);
    if (graph != nullptr && *graph != nullptr) graphs.push_back(graph->get());
  }
  return graphs;
}

std::vector<std::string> CapturesOf(const NetDef& graph) {
  std::vector<std::string> captures;
  std::set<std::string> seen(graph.inputs.begin(), graph.inputs.end());
  const auto read = [&](const std::vector<std::string>& blobs) {
    for (const std::string& blob : blobs) {
      if (!blob.empty() && seen.insert(blob).second) captures.push_back(blob);
    }
  };
  for (const OpDef& op : graph.ops) {
    read(op.inputs);
    seen.insert(op.outputs.begin(), op.outputs.end());
  }
  read(graph.outputs);
  return captures;
}

absl::Status CheckSubgraph(const NetDef& graph,
                           const OperatorRegistry& registry) {
  std::set<std::string> parameters(graph.inputs.begin(), graph.inputs.end());
  if (parameters.size() != graph.inputs.size() || parameters.contains("") ||
      std::ranges::count(graph.outputs, "") > 0) {
    return InvalidArgument("the parameters and outputs of net ",
                           Quoted(graph.name), " need names of their own");
  }
  for (const OpDef& op : graph.ops) {
    const absl::Status status = CallCatching([&] {
      STOKER_ASSIGN_OR_RETURN(const auto schema, registry.Find(op.type));
      const std::vector<bool> in_place = InPlaceOutputs(op);
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        if (op.type == "Dequeue" || in_place[i] ||
            parameters.contains(op.outputs[i])) {
          return InvalidArgument(
              "a subgraph can neither dequeue nor update a blob in place");
        }
      }
      return CheckSignature(op, *schema);
    });
    STOKER_RETURN_IF_ERROR(Annotate(status, PlaceOf(graph, op)));
  }
  return ExternalInputs(graph).status();
}

std::set<std::string> BlobNames(const NetDef& net) {
  std::set<std::string> names;
  for (const auto& declared : net.declared) names.insert(declared.first);
  for (const OpDef& op : net.ops) {
    names.insert(op.inputs.begin(), op.inputs.end());
    names.insert(op.outputs.begin(), op.outputs.end());
  }
  return names;
}

std::string ClaimName(const std::string& wanted, std::set<std::string>& taken) {
  int number = 2;
  return ClaimName(wanted, taken, number);
}

std::string ClaimName(const std::string& wanted, std::set<std::string>& taken,
                      int& number) {
  std::string name = wanted;
  while (!taken.insert(name).second) name = Cat(wanted, "_", number++);
  return name;
}

}  // namespace internal

Expr ShapeContext::UnknownSize(std::string_view what) const {
  const auto output = std::ranges::find_if_not(op.outputs, &std::string::empty);
  // An output's name is unique in a net, which an operator's need not be.
  std::string name =
      internal::Cat(output != op.outputs.end() ? *output : op.type, "_", what);
  std::ranges::replace_if(
      name, [](char letter) { return !absl::ascii_isalnum(letter); }, '_');
  if (absl::ascii_isdigit(name[0])) name = op.type + "_" + name;
  return Expr::Symbol(name);
}

OpDef WithCaptures(OpDef op) {
  for (const NetDef* graph : internal::SubgraphsOf(op)) {
    if (op.inputs.size() < graph->inputs.size()) {
      op.inputs.resize(graph->inputs.size());
    }
    const std::set<std::string> listed(op.inputs.begin(), op.inputs.end());
    for (std::string& blob : internal::CapturesOf(*graph)) {
      if (!listed.contains(blob)) op.inputs.push_back(std::move(blob));
    }
  }
  return op;
}

absl::StatusOr<TensorSpecs> InferSpecs(const NetDef& net, TensorSpecs known,
                                       const OperatorRegistry& registry) {
  known.insert(net.declared.begin(), net.declared.end());
  for (const OpDef& op : net.ops) {
    const absl::Status status = internal::CheckOperator(op, registry, known);
    if (!status.ok()) {
      return internal::Annotate(status, internal::PlaceOf(net, op));
    }
  }
  STOKER_RETURN_IF_ERROR(internal::ExternalInputs(net).status());
  return known;
}

}  // namespace stoker
