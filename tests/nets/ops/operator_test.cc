// The operators' kernels: results, refusals and allocations.

#include <algorithm>
#include <limits>

#include "nets/ops/expansions.h"
#include "tests/nets/cpu_variants.h"
#include "tests/nets/operator_cases.h"
#include "workspace/base/errors.h"

namespace stoker::test {
namespace {

using OperatorTableTest = CpuVariantTest;

TEST_P(OperatorTableTest, AgreesWithTheReference) {
  for (const OperatorCase& c : ForwardCases()) {
    const absl::StatusOr<Workspace> ws = RunOps(c.ops, c.inputs, Cpu());
    EXPECT_OK(ws) << c.Describe();
    if (!ws.ok()) continue;
    for (const auto& [blob, expected] : c.expected) {
      EXPECT_TRUE(SameTensor(Ok(ws->Fetch(blob)), expected))
          << blob << " of " << c.Describe();
    }
  }
}

STOKER_ON_ALL_CPU_VARIANTS(OperatorTableTest);

TEST(OperatorTest, SteadyRunsAllocateNothing) {
  const OperatorRegistry registry = OperatorRegistry::Standard();
  for (const OperatorCase& c : ForwardCases()) {
    Workspace ws;
    for (const auto& [name, tensor] : c.inputs)
      ASSERT_OK(ws.Feed(name, tensor));
    NetDef def{.ops = c.ops};
    if (!c.parameters.empty()) {
      ASSERT_OK(AddGradients(def, "y", c.parameters, registry));
    }
    const auto net = Ok(Net::Create(def, ws, {.registry = &registry}));
    for (int run = 0; run < 3; ++run) ASSERT_OK(net->Run()) << c.Describe();
    const int64_t before = HeapAllocations();
    const absl::Status status = net->Run();
    const int64_t after = HeapAllocations();
    EXPECT_OK(status);
    EXPECT_EQ(after, before) << c.Describe();
  }
}

Tensor Longs(const Ints& values) {
  return Tensor::FromValues<int64_t>({std::ssize(values)}, values);
}

// Several tasks and blocks for each primitive, against plain loops.
TEST(OperatorTest, LargeEmbeddingsAndTheirGradientsDoNotDependOnThreads) {
  constexpr int64_t kRows = 50, kWidth = 600, kIds = 300;
  Ints ids(kIds);
  Rng rng(1);
  for (int64_t& id : ids) id = static_cast<int64_t>(rng.Below(kRows));
  const Blobs in = {{"table", RandomTensor({kRows, kWidth}, 1)},
                    {"ids", Longs(ids)},
                    {"dy", RandomTensor({kIds, kWidth}, 2)}};
  const auto table = in.at("table").Span<float>();
  const auto dy = in.at("dy").Span<float>();
  std::vector<float> masked(dy.size()), sums(table.size()), highest(kWidth, -2);
  for (int64_t i = 0; i < kIds * kWidth; ++i) {
    const int64_t place = ids[i / kWidth] * kWidth + i % kWidth;
    masked[i] = std::min(table[place], dy[i]);
    sums[place] += dy[i];
    highest[i % kWidth] = std::max(highest[i % kWidth], masked[i]);
  }
  for (const int threads : {1, 3}) {
    const Workspace ws =
        Ok(RunOps({{"Gather", {"table", "ids"}, {"rows"}},
                   {"Less", {"rows", "dy"}, {"less"}},
                   {"Where", {"less", "rows", "dy"}, {"masked"}},
                   {"Cast", {"masked"}, {"wide"}, {{"to", "float64"}}},
                   {"Max", {"wide", "wide"}, {"same"}},
                   {"ReduceMax", {"same"}, {"top"}, {{"axes", Ints{0}}}},
                   {"CastLike", {"top", "dy"}, {"highest"}},
                   {"GatherGradient", {"dy", "table", "ids"}, {"sums"}}},
                  in, {threads}));
    for (const auto& [blob, values] :
         {std::pair("masked", &masked), std::pair("sums", &sums),
          std::pair("highest", &highest)}) {
      EXPECT_TRUE(std::ranges::equal(Ok(ws.Fetch(blob)).Span<float>(), *values))
          << blob;
    }
  }
}

TEST(OperatorTest, IntegerDivisionNeverTraps) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Blobs in = {{"a", Longs({7, kLowest})}, {"b", Longs({0, -1})}};
  EXPECT_TRUE(
      SameTensor(RunOp({"Div", {"a", "b"}, {"y"}}, in), Longs({0, kLowest})));
  EXPECT_TRUE(SameTensor(RunOp({"Mod", {"a", "b"}, {"y"}}, in), Longs({0, 0})));
}

TEST(OperatorTest, PadsOfAnySizeMoveEverythingOut) {
  const Blobs in = {{"x", RandomTensor({2, 3}, 1)},
                    {"pads", Longs({INT64_MIN, 0, INT64_MAX, 0})}};
  EXPECT_EQ(ValuesOf(RunOp({"Pad", {"x", "pads"}, {"y"}}, in)), Values(3, 0));
}

TEST(OperatorTest, AnIndexOutOfRangeIsAnError) {
  for (const int64_t index : {3, -4}) {
    const Blobs in = {{"x", RandomTensor({3}, 1)},
                      {"i", Longs({index})},
                      {"tuple", Ok(Longs({index}).Reshaped({1, 1}))},
                      {"u", RandomTensor({1}, 2)}};
    for (const OpDef& op :
         std::vector<OpDef>{{"Gather", {"x", "i"}, {"y"}},
                            {"GatherElements", {"x", "i"}, {"y"}},
                            {"GatherND", {"x", "tuple"}, {"y"}},
                            {"ScatterElements", {"x", "i", "u"}, {"y"}},
                            {"ScatterND", {"x", "tuple", "u"}, {"y"}}}) {
      EXPECT_TRUE(
          FailsWith(RunOps({op}, in),
                    {op.type, "index " + std::to_string(index), "size 3"}));
    }
  }
  EXPECT_TRUE(FailsWith(
      RunOps({{"NegativeLogLikelihoodLoss", {"x", "label"}, {"y"}}},
             {{"x", RandomTensor({1, 3}, 1)}, {"label", Longs({-1})}}),
      {"outside", "size 3"}));
}

TEST(OperatorTest, ALikelihoodLeavesPaddingOut) {
  Workspace ws;
  SampleQueue queue(ws, "train");
  queue.Push(0, 3, 2);
  ASSERT_OK(Net::RunOnce(
      {.ops = {{"Dequeue", {}, {"data", "label"}, {{"queue", "train"}}},
               {"Flatten", {"data"}, {"flat"}},
               {"Rescale", {"flat"}, {"x"}, {{"scale", 0.01}}},
               {"LogSoftmax", {"x"}, {"log_p"}},
               {"NegativeLogLikelihoodLoss", {"log_p", "label"}, {"loss"}},
               {"SoftmaxCrossEntropyLoss", {"x", "label"}, {"expected"}}}},
      ws));
  EXPECT_TRUE(Near(ValuesOf(ws, "loss"), ValuesOf(ws, "expected")));
}

TEST(OperatorTest, ExpansionsRefuseWhatTheyLack) {
  const auto expand = [](const OpDef& op) {
    return internal::CallCatching([&] {
      internal::Expanded(op);
      return absl::OkStatus();
    });
  };
  for (const char* equation : {"...i->i", "ii->i", "i->j", "i,j", "i->i->i"}) {
    EXPECT_TRUE(
        FailsWith(expand({"Einsum", {"x"}, {"y"}, {{"equation", equation}}}),
                  {"equation", equation}));
  }
  EXPECT_TRUE(
      FailsWith(expand({"Attention", {"q", "k", "v"}, {"y"}, {{"window", 2}}}),
                {"no attribute \"window\""}));
  EXPECT_TRUE(
      FailsWith(expand({"Attention", {"q", "k", "v", "", "past"}, {"y"}}),
                {"past keys and past values"}));
}

TEST(OperatorTest, WhatCannotRunIsRefusedWhenTheNetIsCreated) {
  const auto list = [](const char* name, const Ints& values) {
    return OpDef{"Constant", {}, {name}, {{"value", Longs(values)}}};
  };
  const NetDef base{.ops = {list("zero", {0}), list("one", {1}),
                            list("twice", {0, -2}), list("big", {5})},
                    .declared = {{"x", {DataType::kFloat32, {2, 3}}},
                                 {"v", {DataType::kFloat32, {4}}},
                                 {"n", {DataType::kInt64, {2, 3}}},
                                 {"flags", {DataType::kBool, {2, 3}}},
                                 {"text", {DataType::kBytes, {2}}}}};
  const std::vector<std::pair<OpDef, std::string>> cases = {
      {{"Add", {"x", "n"}}, "must be float32"},
      {{"Add", {"flags", "flags"}}, "floats or integers"},
      {{"Sum", {"x", "v"}}, "do not broadcast"},
      {{"Erf", {"n"}}, "must be float32"},
      {{"And", {"n", "n"}}, "must be bool"},
      {{"Where", {"x", "x", "x"}}, "must be bool"},
      {{"Equal", {"text", "text"}}, "hold numbers"},
      {{"Gelu", {"x"}, {}, {{"approximate", "fast"}}}, "none or tanh"},
      {{"BitShift", {"n", "n"}, {}, {{"direction", "UP"}}}, "LEFT or RIGHT"},
      {{"Clip", {"x", "v"}}, "be one float32"},
      {{"ReduceL2", {"n"}}, "must be float32"},
      {{"ReduceMax", {"x", "big"}}, "no axis 5"},
      {{"ArgMax", {"x"}, {}, {{"axis", 2}}}, "no axis 2"},
      {{"TopK", {"x", "big"}}, "from 0 to 3"},
      {{"Squeeze", {"x", "zero"}}, "size 1 along axis 0"},
      {{"Unsqueeze", {"x", "v"}}, "hold integers"},
      {{"Squeeze", {"x", "twice"}}, "named twice"},
      {{"ReduceSum", {"x", "twice"}}, "named twice"},
      {{"Concat", {"x", "v"}, {}, {{"axis", 0}}}, "differ only along axis 0"},
      {{"Split", {"x", "big"}}, "add up to 2"},
      {{"Slice", {"x", "zero", "one", "zero", "zero"}}, "step cannot be 0"},
      {{"Expand", {"x", "big"}}, "must broadcast"},
      {{"Tile", {"x", "twice"}}, "nothing below 0"},
      {{"Pad", {"x", "one"}}, "two values for each axis"},
      {{"Pad", {"v", "twice"}, {}, {{"mode", "mirror"}}},
       "reflect, edge or wrap"},
      {{"Trilu", {"v"}}, "two axes or more"},
      {{"Gather", {"x", "v"}}, "hold integers"},
      {{"GatherElements", {"v", "n"}}, "fit into"},
      {{"GatherND", {"x", "n"}}, "1 to 2 indices"},
      {{"ScatterElements", {"n", "n", "n"}, {}, {{"reduction", "add"}}},
       "must be float32"},
      {{"Range", {"zero", "big", "zero"}}, "step cannot be 0"},
      {{"ConstantOfShape", {"twice"}}, "cannot be -2"},
      {{"LayerNormalization", {"x", "v"}}, "must broadcast"},
      {{"DepthToSpace", {"x"}, {}, {{"blocksize", 2}}}, "[N, C, H, W]"},
  };
  const OperatorRegistry registry = OperatorRegistry::Standard();
  for (const auto& [op, words] : cases) {
    NetDef def = base;
    def.ops.emplace_back(op).outputs = {"y"};
    EXPECT_TRUE(
        FailsWith(Net::Create(def, Workspace(), {.registry = &registry}),
                  {op.type, words}));
  }
}

}  // namespace
}  // namespace stoker::test
