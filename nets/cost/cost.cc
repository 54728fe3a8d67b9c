// AnalyzeCost, which adds up the costs that the operators' schemas give.

#include "stoker/cost.h"

#include <algorithm>
#include <set>
#include <utility>

#include "nets/analysis/check.h"
#include "nets/analysis/liveness.h"
#include "nets/analysis/specs.h"
#include "nets/analysis/trip_count.h"
#include "nets/backend/shapes.h"
#include "nets/cost/cost_fields.h"
#include "nets/cost/peak_footprint.h"
#include "nets/symbolic/fold.h"
#include "workspace/base/errors.h"

namespace stoker {
namespace internal {
namespace {

std::vector<BlobReport> BlobReports(
    const std::vector<std::string>& names,
    const std::vector<std::optional<TensorSpec>>& specs) {
  std::vector<BlobReport> blobs;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) blobs.push_back({names[i], specs[i]});
  }
  return blobs;
}

std::string ProblemOf(const OperatorSpecs& known) {
  const ShapeContext& context = known.context;
  if (known.schema == nullptr) return "the operator is unknown";
  if (!known.status.ok()) return std::string(known.status.message());
  const auto unknown = [](const std::vector<BlobReport>& blobs) {
    const auto blob = std::ranges::find_if(
        blobs, [](const BlobReport& each) { return !each.spec.has_value(); });
    return blob == blobs.end()
               ? ""
               : Cat("the shape of ", Quoted(blob->name), " is not known");
  };
  std::string problem = unknown(BlobReports(context.op.inputs, context.inputs));
  if (problem.empty()) {
    problem = unknown(BlobReports(context.op.outputs, context.outputs));
  }
  if (problem.empty() && !known.inferred) {
    problem = "its shapes depend on values that are not known";
  }
  return problem;
}

// The cost of one run of an operator. It may throw.
Cost CostOfOperator(const OperatorSpecs& known) {
  const ShapeContext& context = known.context;
  const OpDef& op = context.op;
  const OperatorCost rule =
      known.schema->cost ? known.schema->cost(context) : OperatorCost();
  Cost cost{.flops = rule.flops, .matmul_conv_flops = rule.matmul_conv_flops};
  const std::vector<bool> in_place = InPlaceOutputs(op);
  std::vector<Expr> outputs;
  std::vector<Expr> created;
  for (size_t i = context.is_view ? 1 : 0; i < op.outputs.size(); ++i) {
    if (op.outputs[i].empty()) continue;
    outputs.push_back(SpecBytes(context.outputs[i]));
    if (!in_place[i]) created.push_back(outputs.back());
  }
  const Expr written = SumOf(outputs);
  cost.footprint = SumOf(created);
  // These operators access no memory themselves. They pass on existing tensors,
  // or those that their subgraphs write.
  if (context.is_view || op.type == "Constant" || op.type == "Dequeue" ||
      op.type == "Loop" || op.type == "If") {
    return cost;
  }
  std::vector<Expr> read;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (std::ranges::count(known.schema->shape_inputs, i) > 0) continue;
    const bool reads_only_a_part =
        i == 0 && (op.type.starts_with("Gather") || op.type == "Slice");
    read.push_back(reads_only_a_part ? written : SpecBytes(context.inputs[i]));
  }
  cost.bytes_accessed = SumOf(read) + written;
  return cost;
}

Cost TotalCost(const std::vector<Cost>& costs) {
  Cost total;
  for (const CostField& field : kCostFields) {
    std::vector<Expr> terms;
    terms.reserve(costs.size());
    for (const Cost& cost : costs) terms.push_back(cost.*field.member);
    total.*field.member = SumOf(terms);
  }
  return total;
}

// Walks a net and its subgraphs, and writes a row for each operator.
class CostWalk {
 public:
  CostWalk(const std::vector<std::string>& parameters, CostReport& report)
      : unread_parameters_(parameters.begin(), parameters.end()),
        report_(report) {}

  // Adds the rows of a graph that runs `runs` times, and returns their sum.
  Cost AddGraph(const NetSpecs& specs, const Expr& runs,
                std::optional<size_t> parent) {
    std::vector<Cost> costs;
    for (const OperatorSpecs& known : specs.ops) {
      const size_t place = AddRow(known, runs, parent);
      costs.push_back(report_.operators[place].cost);
      if (!known.inferred) continue;
      const std::string& type = known.context.op.type;
      if (type == "Loop") {
        const NetSpecs body = InferLoopBody(known.context);
        const Expr trips = TripCount(known.context, body);
        costs.push_back(AddGraph(body, runs * trips, place));
      } else if (type == "If") {
        costs.push_back(AddBranches(known.context, runs, place));
      }
    }
    return TotalCost(costs);
  }

 private:
  size_t AddRow(const OperatorSpecs& known, const Expr& runs,
                std::optional<size_t> parent) {
    const ShapeContext& context = known.context;
    const OpDef& op = context.op;
    OperatorReport row{.name = op.name,
                       .type = op.type,
                       .inputs = BlobReports(op.inputs, context.inputs),
                       .outputs = BlobReports(op.outputs, context.outputs),
                       .parent = parent,
                       .runs = runs,
                       .problem = ProblemOf(known)};
    if (row.name.empty() && !row.outputs.empty())
      row.name = row.outputs[0].name;
    if (row.problem.empty()) {
      const absl::Status status = CallCatching([&] {
        const Cost once = CostOfOperator(known);
        for (const CostField& field : kCostFields) {
          row.cost.*field.member = once.*field.member * runs;
        }
        return absl::OkStatus();
      });
      row.problem = std::string(status.message());
    }
    for (const BlobReport& input : row.inputs) {
      if (input.spec.has_value() && unread_parameters_.erase(input.name) > 0) {
        row.cost.parameters = row.cost.parameters + input.spec->num_elements();
      }
    }
    report_.operators.push_back(std::move(row));
    return report_.operators.size() - 1;
  }

  // Adds the rows of an If's branches. If the condition depends on data, each
  // cost is the larger of the two branches'.
  Cost AddBranches(const ShapeContext& context, const Expr& runs,
                   size_t place) {
    const std::optional<std::vector<Expr>>& values = context.input(0).values;
    const bool known = values.has_value() && values->size() == 1;
    const Cost if_true = AddGraph(InferSubgraph(context, "then_branch"),
                                  known ? runs * values->front() : runs, place);
    const Cost if_false =
        AddGraph(InferSubgraph(context, "else_branch"),
                 known ? runs * (1 - values->front()) : runs, place);
    return known ? CombineCosts(if_true, if_false, std::plus())
                 : CombineCosts(if_true, if_false, Expr::Max);
  }

  std::set<std::string> unread_parameters_;
  CostReport& report_;
};

absl::Status ApplyGivenShapes(const CostOptions& options, NetDef& net) {
  Expr::Bindings renamed;
  for (const auto& [blob, shape] : options.shapes) {
    const auto declared = net.declared.find(blob);
    if (declared == net.declared.end()) {
      std::vector<std::string> names;
      for (const auto& entry : net.declared) names.push_back(entry.first);
      return InvalidArgument("there is no input ", Quoted(blob),
                             "; the net declares ", QuotedList(names));
    }
    const TensorSpec& spec = declared->second;
    bool fits = spec.shape.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const Expr& size = spec.shape[axis];
      const std::vector<std::string> symbols = size.Symbols();
      if (symbols.size() == 1 && size == Expr::Symbol(symbols[0])) {
        fits = renamed.emplace(symbols[0], shape[axis]).first->second ==
               shape[axis];
      } else {
        fits = (size - shape[axis]).number().value_or(0) == 0;
      }
    }
    if (!fits) {
      return InvalidArgument(Quoted(blob), " is ", spec.Describe(),
                             ", and cannot be ",
                             TensorSpec{spec.type, shape}.Describe());
    }
  }
  for (TensorSpecs* specs : {&net.declared, &net.hints}) {
    for (auto& entry : *specs) {
      for (Expr& size : entry.second.shape) {
        STOKER_ASSIGN_OR_RETURN(size, size.Substitute(renamed));
      }
    }
  }
  return absl::OkStatus();
}

// A net need not declare its labels, whose shape follows from the scores'.
void DeclareLabels(const TensorSpecs& state, const OperatorRegistry& registry,
                   NetDef& net) {
  TensorSpecs specs;
  bool is_outdated = true;
  for (const OpDef& op : net.ops) {
    if (op.type != "SoftmaxCrossEntropyLoss" || op.inputs.size() < 2 ||
        net.declared.contains(op.inputs[1])) {
      continue;
    }
    // These scores may depend on labels that were declared since.
    if (!specs.contains(op.inputs[0]) && std::exchange(is_outdated, false)) {
      specs = InferAll(net, state, registry).blobs;
    }
    std::optional<TensorSpec> scores = SpecIn(specs, op.inputs[0]);
    if (specs.contains(op.inputs[1]) || !scores || scores->rank() < 2) continue;
    scores->shape.erase(scores->shape.begin() + 1);
    net.declared[op.inputs[1]] = {DataType::kInt64, scores->shape};
    is_outdated = true;
  }
}

// `results` are the outputs that count as leaving the net.
absl::StatusOr<CostReport> AnalyzeNet(
    NetDef net, const NetDef& init, const std::vector<std::string>& parameters,
    const std::vector<std::string>& results, const CostOptions& options) {
  const OperatorRegistry registry = options.registry != nullptr
                                        ? *options.registry
                                        : OperatorRegistry::Standard();
  STOKER_RETURN_IF_ERROR(ApplyGivenShapes(options, net));
  TensorSpecs known = InferAll(init, {}, registry).blobs;
  CostReport report;
  Expr parameter_count;
  for (const std::string& blob : parameters) {
    const auto spec = known.find(blob);
    if (spec == known.end()) {
      return InvalidArgument("the init net does not give the shape of ",
                             Quoted(blob));
    }
    parameter_count = parameter_count + spec->second.num_elements();
  }
  // State changes from step to step, so its initial values say nothing.
  for (auto& entry : known) entry.second.values.reset();
  const TensorSpecs state = known;
  DeclareLabels(state, registry, net);
  STOKER_ASSIGN_OR_RETURN(const auto read_only, ExternalInputs(net));
  std::set<std::string> incoming(read_only.begin(), read_only.end());
  for (const OpDef& op : net.ops) {
    if (op.type == "Dequeue")
      incoming.insert(op.outputs.begin(), op.outputs.end());
  }
  std::vector<Expr> io_bytes;
  for (auto [blob, spec] : net.declared) {
    if (!incoming.contains(blob) || state.contains(blob)) continue;
    if (IsInteger(spec.type) && spec.num_elements() == 1 && !spec.values) {
      spec.values = {Expr::Symbol(blob)};
    }
    io_bytes.push_back(SpecBytes(spec));
    known[blob] = std::move(spec);
  }

  const NetSpecs specs = InferAll(net, known, registry);
  const auto bytes_of = [&](const std::string& blob) {
    return SpecBytes(SpecIn(specs.blobs, blob));
  };
  std::vector<Expr> held_bytes;
  held_bytes.reserve(read_only.size());
  for (const std::string& blob : read_only)
    held_bytes.push_back(bytes_of(blob));
  const Expr held = SumOf(held_bytes);
  for (const std::string& blob : results) io_bytes.push_back(bytes_of(blob));
  report.io_bytes = SumOf(io_bytes);
  report.totals = CostWalk(parameters, report).AddGraph(specs, 1, std::nullopt);
  report.totals.parameters = parameter_count;
  report.totals.footprint = report.totals.footprint + held;
  report.peak_footprint = held + PeakFootprint(net, known, registry);
  return report;
}

absl::StatusOr<CostReport> AnalyzeNetCatching(
    const NetDef& net, const NetDef& init,
    const std::vector<std::string>& parameters,
    const std::vector<std::string>& results, const CostOptions& options) {
  try {
    return AnalyzeNet(net, init, parameters, results, options);
  } catch (...) {
    return Annotate(CurrentExceptionStatus(), Cat("net ", Quoted(net.name)));
  }
}

}  // namespace
}  // namespace internal

absl::StatusOr<CostReport> AnalyzeCost(const Model& model,
                                       const CostOptions& options) {
  return internal::AnalyzeNetCatching(model.forward, model.init,
                                      model.parameters, model.forward.outputs,
                                      options);
}

absl::StatusOr<CostReport> AnalyzeCost(const TrainingNets& nets,
                                       const CostOptions& options) {
  std::set<std::string> gradients;
  for (const Gradient& gradient : nets.gradients)
    gradients.insert(gradient.blob);
  std::vector<std::string> results = nets.train.outputs;
  std::erase_if(results, [&](const std::string& blob) {
    return gradients.contains(blob);
  });
  return internal::AnalyzeNetCatching(nets.train, nets.init, nets.parameters,
                                      results, options);
}

}  // namespace stoker
