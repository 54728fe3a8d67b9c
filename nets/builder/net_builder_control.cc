// The builder's loops and branches.

#include <utility>

#include "nets/analysis/check.h"
#include "nets/executor/control_flow_loop.h"
#include "stoker/net_builder.h"
#include "workspace/base/errors.h"

namespace stoker {

NetBuilder::Names NetBuilder::While(
    const Names& initial,
    const std::function<std::string(const Names&)>& condition,
    const std::function<Names(const Names&)>& body,
    const WhileOptions& options) {
  OpDef loop{"Loop", {"", ""}, {}, {}, NewName(options.name, "while")};
  if (options.max_iterations.has_value()) {
    loop.inputs[0] =
        Constant(Tensor::FromValues<int64_t>({}, {*options.max_iterations}));
  }
  loop.inputs.insert(loop.inputs.end(), initial.begin(), initial.end());
  loop.attributes[internal::kFirstCondition] = BuildSubgraph(
      loop.name + ".condition", {}, [&] { return Names{condition(initial)}; });

  Names values;
  for (const std::string& blob : initial) {
    values.push_back(internal::Cat(loop.name, ".value", values.size()));
    if (const TensorSpec* spec = Spec(blob)) {
      specs_[values.back()] = {spec->type, spec->shape};
    }
  }
  Names parameters = {loop.name + ".iteration", loop.name + ".again"};
  parameters.insert(parameters.end(), values.begin(), values.end());
  size_t outputs = 0;
  loop.attributes["body"] = BuildSubgraph(loop.name, parameters, [&] {
    Names next = body(values);
    if (next.size() < values.size()) {
      status_.Update(internal::InvalidArgument(
          "the body of loop ", internal::Quoted(loop.name), " gets ",
          values.size(), " values, but returns ", next.size()));
      next = values;
    }
    outputs = next.size();
    next.insert(next.begin(),
                condition({next.begin(), next.begin() + std::ssize(values)}));
    return next;
  });
  return AddWithSubgraphs(std::move(loop), outputs);
}

NetBuilder::Names NetBuilder::If(const std::string& condition,
                                 const std::function<Names()>& then_branch,
                                 const std::function<Names()>& else_branch) {
  OpDef choice{"If", {condition}, {}, {}, NewName("", "if")};
  const Subgraph first = BuildSubgraph(choice.name + ".then", {}, then_branch);
  choice.attributes["then_branch"] = first;
  choice.attributes["else_branch"] =
      BuildSubgraph(choice.name + ".else", {}, else_branch);
  return AddWithSubgraphs(std::move(choice), first->outputs.size());
}

Subgraph NetBuilder::BuildSubgraph(const std::string& name, Names parameters,
                                   const std::function<Names()>& build) {
  for (const std::string& blob : parameters) {
    if (written_.insert(blob).second) continue;
    status_.Update(internal::InvalidArgument(
        "the name ", internal::Quoted(blob), " is taken"));
  }
  NetDef graph{.name = name, .inputs = std::move(parameters)};
  graph.ops.swap(model_.forward.ops);
  graph.outputs = build();
  graph.ops.swap(model_.forward.ops);
  enclosed_.insert(graph.inputs.begin(), graph.inputs.end());
  for (const OpDef& op : graph.ops) {
    enclosed_.insert(op.outputs.begin(), op.outputs.end());
  }
  if (status_.ok()) status_ = internal::CheckSubgraph(graph, registry_);
  return std::make_shared<const NetDef>(std::move(graph));
}

NetBuilder::Names NetBuilder::AddWithSubgraphs(OpDef op, size_t outputs) {
  for (size_t i = 0; i < outputs; ++i) {
    op.outputs.push_back(internal::Cat(op.name, ".", i));
  }
  Names names = op.outputs;
  Add(WithCaptures(std::move(op)));
  return names;
}

}  // namespace stoker
