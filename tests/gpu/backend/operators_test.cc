// Every standard operator and gradient, against the CPU's results.

#include <set>

#include "tests/gpu/parity.h"
#include "tests/nets/operator_cases.h"

namespace stoker::test {
namespace {

std::vector<NetCase> ForwardNets() {
  std::vector<NetCase> nets;
  for (const OperatorCase& c : ForwardCases()) {
    // With its outputs named, a net shares memory among its other blobs.
    NetDef net{.ops = c.ops};
    for (const auto& [blob, values] : c.expected) net.outputs.push_back(blob);
    nets.push_back({net, c.inputs});
  }
  // It has no gradient to check, so the shared cases lack it.
  nets.push_back({{.ops = {{"StopGradient", {"x"}, {"y"}}}, .outputs = {"y"}},
                  {{"x", Tensor::FromValues<float>({2}, {1, -2})}}});
  return nets;
}

std::vector<NetCase> GradientNets() {
  const OperatorRegistry registry = OperatorRegistry::Standard();
  std::vector<NetCase> nets;
  for (const OperatorCase& c : GradientCases()) {
    // So that each of y's values gets a gradient of its own.
    NetDef net{.ops = c.ops};
    net.ops.push_back({"Sin", {"y"}, {"loss"}});
    EXPECT_OK(AddGradients(net, "loss", c.parameters, registry));
    nets.push_back({net, c.inputs});
  }
  return nets;
}

NetCase BranchingLoop() {
  using Names = NetBuilder::Names;
  NetBuilder net;
  net.Declare("x", {DataType::kFloat32, {3}});
  net.Declare("limit", {DataType::kFloat32, {}});
  const auto below_limit = [&](const std::string& x) {
    return net.Apply("Less",
                     {net.Apply("ReduceSum", {x}, {{"keepdims", 0}}), "limit"});
  };
  net.While(
      {"x"}, [&](const Names& values) { return below_limit(values[0]); },
      [&](const Names& values) -> Names {
        const std::string doubled = net.Rescale(values[0], 2, 0);
        return {doubled, net.If(
                             below_limit(doubled),
                             [&] { return Names{net.Tanh(doubled)}; },
                             [&] { return Names{net.Softmax(doubled)}; })[0]};
      });
  return {Ok(net.Build()).forward,
          {{"x", RandomTensor({3}, 1, 0.1, 0.2)},
           {"limit", Tensor::FromValues<float>({}, {5})}}};
}

// What has no place in the tables: sources, optimizers and control flow.
std::vector<NetCase> WholeNets() {
  std::vector<NetCase> nets = {
      BranchingLoop(),
      {{.ops = {{"RandomUniform", {}, {"u"}, {{"shape", Ints{2, 3}}}},
                {"RandomNormal", {}, {"n"}, {{"shape", Ints{5}}}},
                {"RandomUniformLike", {"u"}, {"u16"}, {{"dtype", "float16"}}},
                {"RandomNormalLike", {"u"}, {"like"}},
                {"Bernoulli", {"u"}, {"coins"}},
                {"Multinomial", {"u"}, {"picks"}, {{"sample_size", 4}}},
                {"AssignQuotient", {"u", "count", "mean"}, {"mean"}}}},
       {{"count", Tensor::FromValues<float>({}, {4})},
        {"mean", RandomTensor({2, 3}, 1)}}}};
  for (const OptimizerOptions& optimizer : std::vector<OptimizerOptions>{
           {.schedule = {0.05}, .momentum = 0.9},
           // With less, Adam would blow up the rounding errors of a 0.
           {.kind = OptimizerKind::kAdamW, .epsilon = 1e-2}}) {
    nets.push_back(FedTrainingStep(optimizer));
  }
  return nets;
}

class GpuOperatorsTest : public GpuParityTest {
 protected:
  // The blobs after two runs: the second uses the plans of the first.
  Blobs Results(const NetCase& c, const std::shared_ptr<Backend>& backend) {
    Workspace ws(context_);
    const auto net = CreateNetOf(c, ws, {backend, &registry_});
    for (int run = 0; run < 2; ++run) EXPECT_OK(net->Run());
    std::vector<std::string> blobs = c.net.outputs;
    for (size_t i = 0; c.net.outputs.empty() && i < c.net.ops.size(); ++i) {
      const std::vector<std::string>& outputs = c.net.ops[i].outputs;
      blobs.insert(blobs.end(), outputs.begin(), outputs.end());
    }
    std::erase(blobs, "");
    Blobs results;
    for (const std::string& blob : blobs) {
      const Tensor tensor = *Ok(ws.Get<Tensor>(blob));
      EXPECT_TRUE(tensor.num_bytes() == 0 ||
                  tensor.device() == backend->device())
          << blob;
      results[blob] = Ok(CopyToHost(*backend, tensor));
    }
    return results;
  }

  void ExpectSameResults(const std::vector<NetCase>& cases, double tolerance) {
    for (const NetCase& c : cases) {
      SCOPED_TRACE(c.net.ToString());
      const Blobs expected = Results(c, cpu_);
      EXPECT_FALSE(expected.empty());
      for (const auto& [blob, actual] : Results(c, gpu_)) {
        EXPECT_TRUE(SameValues(actual, expected.at(blob), tolerance)) << blob;
      }
    }
  }

  const OperatorRegistry registry_ = OperatorRegistry::Standard();
};

TEST_F(GpuOperatorsTest, MatchTheCpu) {
  ExpectSameResults(ForwardNets(), 2e-5);
}

TEST_F(GpuOperatorsTest, GradientsMatchTheCpu) {
  ExpectSameResults(GradientNets(), 1e-4);
}

TEST_F(GpuOperatorsTest, WholeNetsMatchTheCpu) {
  ExpectSameResults(WholeNets(), 1e-4);
}

void AddOperatorTypes(const NetDef& net, std::set<std::string>& types) {
  for (const OpDef& op : net.ops) {
    types.insert(op.type);
    for (const auto& [key, attribute] : op.attributes) {
      if (const auto* body = std::get_if<Subgraph>(&attribute)) {
        AddOperatorTypes(**body, types);
      }
    }
  }
}

TEST_F(GpuOperatorsTest, EachHasACase) {
  // These need a source or a communicator. The tests of training run them.
  std::set<std::string> covered = {"Dequeue", "BatchSize", "Allreduce"};
  for (const auto make : {ForwardNets, GradientNets, WholeNets}) {
    for (const NetCase& c : make()) {
      AddOperatorTypes(c.init, covered);
      AddOperatorTypes(c.net, covered);
    }
  }
  for (const std::string& type : registry_.Types()) {
    EXPECT_TRUE(covered.contains(type)) << type << " is never run on a GPU";
  }
}

}  // namespace
}  // namespace stoker::test
