// What the executor saves: folding, shared memory and plans.

#include "nets/analysis/liveness.h"
#include "tests/nets/support.h"

namespace stoker::test {
namespace {

// With "Counted", a Neg that counts its runs by its output's name.
class ExecutorTest : public ::testing::Test {
 protected:
  ExecutorTest() {
    OperatorSchema schema = *Ok(registry_.Find("Neg"));
    schema.kernel = [this,
                     neg = schema.kernel](const KernelSetup& setup) -> Kernel {
      return [&runs = runs_[setup.op.outputs[0]],
              kernel = Ok(neg(setup))](RunContext& run) {
        ++runs;
        return kernel(run);
      };
    };
    schema.type = "Counted";
    EXPECT_OK(registry_.Add(schema));
    schema.type = "CountedStateful";
    schema.stateful = true;
    EXPECT_OK(registry_.Add(schema));
  }

  std::unique_ptr<Net> Create(const NetDef& def, size_t max_plans = 1024) {
    return Ok(Net::Create(
        def, ws_,
        {.backend = backend_, .registry = &registry_, .max_plans = max_plans}));
  }

  void RunWith(Net& net, const Tensor& x) {
    ASSERT_OK(ws_.Feed("x", x));
    ASSERT_OK(net.Run());
  }

  OperatorRegistry registry_ = OperatorRegistry::Standard();
  std::map<std::string, int> runs_;
  Workspace ws_;
  const std::shared_ptr<Backend> backend_ = Ok(CreateCpuBackend(ws_.context()));
};

TEST_F(ExecutorTest, ConstantsAreFoldedButNeitherWeightsNorStatefulOperators) {
  for (const int64_t size : {1, 500}) {
    runs_.clear();
    const Tensor value = RandomTensor({size}, 1);
    ASSERT_OK(ws_.Feed("x", value));
    const auto net =
        Create({.ops = {{"Constant", {}, {"c"}, {{"value", value}}},
                        {"Counted", {"c"}, {"once"}},
                        {"CountedStateful", {"once"}, {"always"}},
                        {"Counted", {"x"}, {"fed"}},
                        {"Sub", {"fed", "once"}, {"zero"}},
                        {"Add", {"zero", "always"}, {"y"}}},
                .outputs = {"y"}});
    for (int run = 0; run < 3; ++run) {
      ASSERT_OK(net->Run());
      EXPECT_EQ(ValuesOf(ws_, "y"), ValuesOf(value));
    }
    EXPECT_EQ(runs_, (std::map<std::string, int>{
                         {"once", 1}, {"always", 3}, {"fed", 3}}));
    EXPECT_FALSE(ws_.Has("once"));
  }
}

TEST_F(ExecutorTest, ShapeArithmeticRunsOnceForEachShape) {
  const auto net =
      Create({.ops = {{"Shape", {"x"}, {"sizes"}},
                      {"Cast", {"sizes"}, {"floats"}, {{"to", "float32"}}},
                      {"Counted", {"floats"}, {"negated"}},
                      {"Add", {"x", "negated"}, {"y"}}},
              .declared = {{"x", BatchOf(DataType::kFloat32, {})}},
              .outputs = {"y"}});
  for (const int64_t size : {2, 3, 2, 2, 3}) {
    RunWith(*net, Tensor::Zeros(DataType::kFloat32, {size}));
    EXPECT_EQ(ValuesOf(ws_, "y"), Values(size, -size));
  }
  EXPECT_EQ(runs_["negated"], 2);
}

TEST_F(ExecutorTest, OnlyTheLatestPlansAreKept) {
  const auto net =
      Create({.ops = {{"Relu", {"x"}, {"y"}}},
              .declared = {{"x", BatchOf(DataType::kFloat32, {})}}},
             /*max_plans=*/2);
  Ints plans;
  for (const int64_t size : {1, 2, 1, 3, 1, 2}) {
    RunWith(*net, RandomTensor({size}, 1));
    plans.push_back(net->plans_made());
  }
  EXPECT_EQ(plans, (Ints{1, 2, 2, 3, 3, 4}));
}

NetDef TanhChain(int length) {
  NetDef def{.declared = {{"x", BatchOf(DataType::kFloat32, {256})}}};
  std::string blob = "x";
  for (int i = 0; i < length; ++i) {
    def.ops.push_back(
        {i % 3 == 1 ? "Identity" : "Tanh", {blob}, {std::to_string(i)}});
    blob = def.ops.back().outputs[0];
  }
  def.outputs = {blob};
  return def;
}

TEST_F(ExecutorTest, AChainTakesTwoTemporariesFromItsFirstRunOn) {
  const NetDef def = TanhChain(30);
  const std::vector<Expr> live = internal::LiveBytes(
      internal::Lifetimes(def, internal::InferAll(def, {}, registry_)),
      def.ops.size());
  EXPECT_EQ(live[15].ToString(), "2048*batch");
  EXPECT_EQ(live[16].ToString(), "1024*batch");

  // The backend's own scratch memory comes from the same pool.
  ASSERT_OK(ws_.Feed("x", RandomTensor({9, 256}, 1)));
  ASSERT_OK(Net::RunOnce({.ops = {{"Tanh", {"x"}, {"y"}}}}, ws_, {backend_}));
  const MemoryPool& pool = ws_.context()->pool();
  const size_t before = pool.stats().bytes_in_use;
  const auto net = Create(def);
  constexpr size_t kBytes = size_t{9} * 1024;
  for (int run = 0; run < 2; ++run) RunWith(*net, RandomTensor({9, 256}, 1));
  EXPECT_EQ(net->memory_bytes(), 4 * kBytes);  // With the input and the output.
  EXPECT_EQ(pool.stats().peak_bytes_in_use - before, 3 * kBytes);
}

TEST_F(ExecutorTest, ANetRecoversFromShapesThatAreTooLarge) {
  const auto net = Create({.ops = {{"ConstantOfShape", {"x"}, {"zeros"}},
                                   {"Exp", {"zeros"}, {"ones"}},
                                   {"ReduceSum", {"ones"}, {"y"}}},
                           .declared = {{"x", {DataType::kInt64, {1}}}},
                           .outputs = {"y"}});
  ASSERT_OK(
      ws_.Feed("x", Tensor::FromValues<int64_t>({1}, {int64_t{1} << 50})));
  EXPECT_TRUE(FailsWith(net->Run(), {"out of memory"}));
  RunWith(*net, Tensor::FromValues<int64_t>({1}, {100}));
  EXPECT_EQ(ValuesOf(ws_, "y"), Values{100});
}

// Views, sizes that depend on data, and blobs that are read long after.
NetDef RandomDataflow(uint64_t seed) {
  Rng rng(seed);
  NetDef def{.declared = {{"x", BatchOf(DataType::kFloat32, {40})}}};
  std::vector<std::string> blobs = {"x"};
  for (int i = 0; i < 25; ++i) {
    const std::string a = blobs[rng.Below(blobs.size())];
    const std::string b = blobs[rng.Below(blobs.size())];
    const std::string out = "b" + std::to_string(i);
    const std::vector<OpDef> choices[] = {
        {{"Tanh", {a}, {out}}},
        {{"Sub", {a, b}, {out}}},
        {{"Identity", {a}, {out}}},
        {{"ReshapeLike", {a, b}, {out}}},
        {{"UndeclaredView", {a}, {out}}},
        {{"Relu", {a}, {out + "r"}},
         {"NonZero", {out + "r"}, {out + "n"}},
         {"CastLike", {out + "n", b}, {out + "f"}},
         {"ReduceSum", {out + "f"}, {out + "s"}},
         {"Add", {b, out + "s"}, {out}}}};
    const std::vector<OpDef>& ops = choices[rng.Below(std::size(choices))];
    def.ops.insert(def.ops.end(), ops.begin(), ops.end());
    blobs.push_back(out);
    if (i >= 22 || rng.Below(6) == 0) def.outputs.push_back(out);
  }
  return def;
}

TEST_F(ExecutorTest, SharingMemoryChangesNoResult) {
  OperatorSchema view = *Ok(registry_.Find("Identity"));
  view.type = "UndeclaredView";
  view.shape = Ok(registry_.Find("Tanh"))->shape;
  ASSERT_OK(registry_.Add(view));
  for (uint64_t seed = 0; seed < 12; ++seed) {
    NetDef def = RandomDataflow(seed);
    const auto sharing = Create(def);
    const std::vector<std::string> outputs = std::exchange(def.outputs, {});
    Workspace apart;
    const auto keeping = Ok(Net::Create(def, apart, {.registry = &registry_}));
    for (const int64_t rows : {3, 3, 0, 7, 2, 7}) {
      const Tensor x = RandomTensor({rows, 40}, sharing->plans_made());
      RunWith(*sharing, x);
      ASSERT_OK(apart.Feed("x", x));
      ASSERT_OK(keeping->Run());
      ASSERT_EQ(StateOf(ws_, outputs), StateOf(apart, outputs))
          << def.ToString();
    }
  }
}

TEST_F(ExecutorTest, AReplicasDeclaredInputIsItsOwn) {
  ASSERT_OK(ws_.Feed("x", Tensor::FromValues<float>({1}, {1})));
  ASSERT_OK(ws_.Feed("weight", Tensor::FromValues<float>({1}, {10})));
  Workspace replica = ws_.Child();
  const auto net =
      Ok(Net::Create({.ops = {{"Mul", {"x", "weight"}, {"y"}}},
                      .declared = {{"x", {DataType::kFloat32, {1}}}}},
                     replica));
  EXPECT_TRUE(FailsWith(net->Run(), {"\"x\"", "has not been fed"}));
  ASSERT_OK(replica.Feed("x", Tensor::FromValues<float>({1}, {2})));
  ASSERT_OK(net->Run());
  EXPECT_EQ(ValuesOf(replica, "y"), Values{20});
  EXPECT_EQ(ValuesOf(ws_, "x"), Values{1});
}

TEST(ExactMemoryTest, IsReusedAtItsSizeAndFreedForAnother) {
  const auto pool = MemoryPool::Create();
  EXPECT_EQ(Ok(pool->AllocateExact(9000)).capacity(), 9024);
  EXPECT_OK(pool->AllocateExact(9024));
  EXPECT_EQ(pool->stats().allocations, 1);
  const Buffer other = Ok(pool->AllocateExact(64));
  EXPECT_EQ(pool->stats().bytes_cached, 0);
  EXPECT_EQ(pool->stats().bytes_in_use, 64);
}

}  // namespace
}  // namespace stoker::test
