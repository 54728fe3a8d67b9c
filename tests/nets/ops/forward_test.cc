// Operators without windows, against plain loops.

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "tests/nets/cpu_variants.h"

namespace stoker::test {
namespace {

using ForwardTest = CpuVariantTest;

// The element of `from` that is broadcast to element `index` of `to`.
int64_t SourceIndex(int64_t index, const Shape& to, const Shape& from) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= from.size(); ++back) {
    const int64_t size = from[from.size() - back];
    if (size != 1) source += index % to[to.size() - back] * stride;
    index /= to[to.size() - back];
    stride *= size;
  }
  return source;
}

void CheckGemm(int64_t m, int64_t n, int64_t k, Rng& rng, CpuOptions cpu) {
  const bool flip_a = rng.Below(2) == 0, flip_b = rng.Below(2) == 0;
  const bool relu = rng.Below(2) == 0;
  const double alpha = rng.Below(3) == 0 ? -0.5 : 1;
  const double beta = rng.Below(3) == 0 ? 2 : 1;
  const Shape bias =
      std::vector<Shape>{{n}, {1, n}, {m, 1}, {m, n}, {}}[rng.Below(5)];
  const Blobs in = {{"a", RandomTensor(flip_a ? Shape{k, m} : Shape{m, k}, 1)},
                    {"b", RandomTensor(flip_b ? Shape{n, k} : Shape{k, n}, 2)},
                    {"c", RandomTensor(bias, 3)}};
  const Values a = ValuesOf(in.at("a")), b = ValuesOf(in.at("b"));
  const Values c = ValuesOf(in.at("c"));
  Values y(m * n);
  for (int64_t i = 0; i < m * n; ++i) {
    y[i] = beta * c[SourceIndex(i, {m, n}, bias)];
    for (int64_t j = 0; j < k; ++j) {
      y[i] += alpha * a[flip_a ? j * m + i / n : i / n * k + j] *
              b[flip_b ? i % n * k + j : j * n + i % n];
    }
    if (relu) y[i] = std::max(y[i], 0.0);
  }
  const OpDef op{"Gemm",
                 {"a", "b", "c"},
                 {"y"},
                 {{"transA", flip_a ? 1 : 0},
                  {"transB", flip_b ? 1 : 0},
                  {"alpha", alpha},
                  {"beta", beta},
                  {"activation", relu ? "Relu" : ""}}};
  EXPECT_TRUE(Near(ValuesOf(RunOp(op, in, cpu)), y, 1e-4))
      << m << " x " << n << " x " << k;
}

TEST_P(ForwardTest, Gemm) {
  Rng rng(1);
  for (const int64_t m : {0, 1, 7, 15, 23}) {
    for (const int64_t n : {1, 10, 16, 33, 64, 70, 147}) {
      for (const int64_t k : {0, 1, 19}) CheckGemm(m, n, k, rng, Cpu());
    }
  }
  for (int repeat = 0; repeat < 4; ++repeat) {
    CheckGemm(9, 21, 1100, rng, Cpu());
    CheckGemm(260, 70, 12, rng, Cpu());
  }
}

TEST_P(ForwardTest, MatMulFollowsNumpy) {
  struct Case {
    Shape a, b, y;
    Shape full_a, full_b, full_y;  // With both as matrices.
  };
  for (const Case& c : std::vector<Case>{
           {{3}, {3}, {}, {1, 3}, {3, 1}, {1, 1}},
           {{2, 4, 3}, {3}, {2, 4}, {2, 4, 3}, {3, 1}, {2, 4, 1}},
           {{3}, {2, 3, 5}, {2, 5}, {1, 3}, {2, 3, 5}, {2, 1, 5}},
           {{2, 4, 3}, {3, 5}, {2, 4, 5}, {2, 4, 3}, {3, 5}, {2, 4, 5}},
           {{2, 1, 4, 3},
            {3, 3, 5},
            {2, 3, 4, 5},
            {2, 1, 4, 3},
            {3, 3, 5},
            {2, 3, 4, 5}}}) {
    const Blobs in = {{"a", RandomTensor(c.a, 1)}, {"b", RandomTensor(c.b, 2)}};
    const Tensor y = RunOp({"MatMul", {"a", "b"}, {"y"}}, in, Cpu());
    ASSERT_EQ(y.shape(), c.y);
    const Values a = ValuesOf(in.at("a")), b = ValuesOf(in.at("b"));
    const auto stack = [](const Shape& s) {
      return Shape(s.begin(), s.end() - 2);
    };
    const int64_t n = c.full_y.back(), m = *(c.full_y.end() - 2);
    Values expected(y.num_elements());
    for (int64_t i = 0; i < y.num_elements(); ++i) {
      const int64_t in_a =
          SourceIndex(i / (m * n), stack(c.full_y), stack(c.full_a));
      const int64_t in_b =
          SourceIndex(i / (m * n), stack(c.full_y), stack(c.full_b));
      for (int64_t j = 0; j < 3; ++j) {
        expected[i] +=
            a[(in_a * m + i / n % m) * 3 + j] * b[(in_b * 3 + j) * n + i % n];
      }
    }
    EXPECT_TRUE(Near(ValuesOf(y), expected)) << ShapeToString(c.y);
  }
}

TEST_P(ForwardTest, FunctionsOfOneTensor) {
  const std::map<std::string, double (*)(double)> functions = {
      {"Relu", [](double x) { return std::max(x, 0.0); }},
      {"Tanh", [](double x) { return std::tanh(x); }},
      {"Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }},
      {"Neg", [](double x) { return -x; }},
      {"Exp", [](double x) { return std::exp(x); }},
      {"Log", [](double x) { return std::log(x); }},
      {"Sqrt", [](double x) { return std::sqrt(x); }}};
  for (const auto& [type, function] : functions) {
    const double low = type == "Log" || type == "Sqrt" ? 0.01 : -20;
    const Tensor x = RandomTensor({3, 7001}, 1, low, 20);
    Values y = ValuesOf(x);
    std::transform(y.begin(), y.end(), y.begin(), function);
    EXPECT_TRUE(
        Near(ValuesOf(RunOp({type, {"x"}, {"y"}}, {{"x", x}}, Cpu())), y))
        << type;
  }
}

TEST_P(ForwardTest, FunctionsOfSpecialValuesInVectorsAndInTails) {
  constexpr float kInf = std::numeric_limits<float>::infinity();
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const std::vector<float> special = {-kInf, 0, kInf, kNan};
  const std::map<std::string, std::vector<float>> results = {
      {"Relu", {0, 0, kInf, kNan}},       {"Tanh", {-1, 0, 1, kNan}},
      {"Sigmoid", {0, 0.5, 1, kNan}},     {"Exp", {0, 1, kInf, kNan}},
      {"Log", {kNan, -kInf, kInf, kNan}}, {"Sqrt", {kNan, 0, kInf, kNan}}};
  for (const auto& [type, expected] : results) {
    for (size_t i = 0; i < special.size(); ++i) {
      const Tensor x = Tensor::FromValues({19}, std::vector(19, special[i]));
      const Tensor y = RunOp({type, {"x"}, {"y"}}, {{"x", x}}, Cpu());
      for (const float value : y.Span<float>()) {
        ASSERT_THAT(value, ::testing::NanSensitiveFloatEq(expected[i]))
            << type << " of " << special[i];
      }
    }
  }
}

TEST_P(ForwardTest, RootsAreRoundedCorrectly) {
  const Tensor x = RandomTensor({1003}, 1, 0, 20);
  Values roots = ValuesOf(x);
  for (double& value : roots) value = std::sqrt(static_cast<float>(value));
  EXPECT_TRUE(Near(ValuesOf(RunOp({"Sqrt", {"x"}, {"y"}}, {{"x", x}}, Cpu())),
                   roots, 0));
}

TEST_P(ForwardTest, ArithmeticBroadcastsAndSumLikeUndoesIt) {
  const std::map<std::string, std::function<double(double, double)>> functions =
      {{"Add", std::plus()},
       {"Sub", std::minus()},
       {"Mul", std::multiplies()},
       {"Div", std::divides()}};
  for (uint64_t seed = 0; seed < 24; ++seed) {
    Rng rng(seed);
    Shape shapes[2] = {{3, 2, 5, seed < 2 ? 2500 : 19}};
    shapes[1] = shapes[0];
    for (Shape& shape : shapes) {
      for (int64_t& size : shape) size = rng.Below(3) == 0 ? 1 : size;
      shape.erase(shape.begin(), shape.begin() + rng.Below(seed < 2 ? 1 : 5));
    }
    const Blobs in = {{"a", RandomTensor(shapes[0], 1)},
                      {"b", RandomTensor(shapes[1], 2, 1, 2)}};
    const Values a = ValuesOf(in.at("a")), b = ValuesOf(in.at("b"));
    const auto& entry =
        *std::next(functions.begin(), static_cast<int>(seed % 4));
    const Workspace ws = Ok(RunOps(
        {{entry.first, {"a", "b"}, {"y"}}, {"SumLike", {"y", "a"}, {"sums"}}},
        in, Cpu()));
    const Tensor y = Ok(ws.Fetch("y"));
    Values expected(y.num_elements()), sums(a.size());
    for (int64_t i = 0; i < y.num_elements(); ++i) {
      const int64_t in_a = SourceIndex(i, y.shape(), shapes[0]);
      expected[i] =
          entry.second(a[in_a], b[SourceIndex(i, y.shape(), shapes[1])]);
      sums[in_a] += expected[i];
    }
    EXPECT_TRUE(Near(ValuesOf(y), expected)) << seed;
    EXPECT_TRUE(Near(ValuesOf(ws, "sums"), sums, 1e-4)) << seed;
  }
}

TEST_P(ForwardTest, SumLikeAddsUpManyRows) {
  for (const int64_t columns : {10, 1100}) {
    const Blobs in = {{"x", RandomTensor({37, columns}, 1)},
                      {"bias", RandomTensor({columns}, 2)}};
    const Values x = ValuesOf(in.at("x"));
    Values sums(columns);
    for (size_t i = 0; i < x.size(); ++i) sums[i % columns] += x[i];
    const Workspace ws =
        Ok(RunOps({{"SumLike", {"x", "bias"}, {"sums"}}}, in, Cpu()));
    EXPECT_TRUE(Near(ValuesOf(ws, "sums"), sums, 1e-4));
  }
}

// Log-probabilities along the middle axis of [outer, classes, inner].
Values PlainLogSoftmax(Values x, int64_t classes, int64_t inner) {
  const Values scores = x;
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const int64_t first = i - i / inner % classes * inner;
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c)
      sum += std::exp(scores[first + c * inner]);
    x[i] -= std::log(sum);
  }
  return x;
}

TEST_P(ForwardTest, SoftmaxAlongEachAxisOfLargeScores) {
  const Tensor x = RandomTensor({3, 21, 5}, 1, 190, 200);
  for (const auto& [axis, inner] : {std::pair(0, 105), {1, 5}, {-1, 1}}) {
    const Workspace ws =
        Ok(RunOps({{"Softmax", {"x"}, {"p"}, {{"axis", axis}}},
                   {"LogSoftmax", {"x"}, {"log"}, {{"axis", axis}}}},
                  {{"x", x}}, Cpu()));
    Values expected =
        PlainLogSoftmax(ValuesOf(x), x.dim((axis + 3) % 3), inner);
    EXPECT_TRUE(Near(ValuesOf(ws, "log"), expected));
    for (double& value : expected) value = std::exp(value);
    EXPECT_TRUE(Near(ValuesOf(ws, "p"), expected, 1e-6));
  }
  const float masked = -std::numeric_limits<float>::infinity();
  EXPECT_EQ(
      ValuesOf(RunOp({"Softmax", {"x"}, {"y"}},
                     {{"x", Tensor::FromValues<float>({3}, {1, masked, 1})}},
                     Cpu())),
      (Values{0.5, 0, 0.5}));
}

TEST_P(ForwardTest, CrossEntropyWithWeightsAndIgnoredLabels) {
  const std::vector<int32_t> labels = {0, 3, -1, 2, 2, 1};
  const Blobs in = {{"x", RandomTensor({3, 4, 2}, 1, -5, 5)},
                    {"label", Tensor::FromValues({3, 2}, labels)},
                    {"w", RandomTensor({4}, 2, 0.5, 2)}};
  const Values log_p = PlainLogSoftmax(ValuesOf(in.at("x")), 4, 2);
  const Values w = ValuesOf(in.at("w"));
  Values losses(6);
  double weight = 0;
  for (int i = 0; i < 6; ++i) {
    if (labels[i] < 0) continue;
    losses[i] = -w[labels[i]] * log_p[(i / 2 * 4 + labels[i]) * 2 + i % 2];
    weight += w[labels[i]];
  }
  const double sum = std::accumulate(losses.begin(), losses.end(), 0.0);
  for (const auto& [reduction, expected] : std::map<std::string, Values>{
           {"none", losses}, {"sum", {sum}}, {"mean", {sum / weight}}}) {
    const Workspace ws =
        Ok(RunOps({{"SoftmaxCrossEntropyLoss",
                    {"x", "label", "w"},
                    {"loss", "log_p", "sum"},
                    {{"reduction", reduction}, {"ignore_index", -1}}}},
                  in, Cpu()));
    EXPECT_TRUE(Near(ValuesOf(ws, "loss"), expected)) << reduction;
    EXPECT_TRUE(Near(ValuesOf(ws, "log_p"), log_p));
    EXPECT_TRUE(Near(ValuesOf(ws, "sum"), {sum}));
  }
}

TEST_P(ForwardTest, RescalesBytesAndOtherTypes) {
  std::vector<uint8_t> bytes(40003);
  std::iota(bytes.begin(), bytes.end(), 0);
  Values expected(bytes.begin(), bytes.end());
  for (double& value : expected) value = value / 4 - 3;
  const OpDef op{"Rescale", {"x"}, {"y"}, {{"scale", 0.25}, {"shift", -3}}};
  for (const Tensor& x :
       {Tensor::FromValues({40003}, bytes),
        Tensor::FromValues({40003}, Ints(bytes.begin(), bytes.end()))}) {
    EXPECT_EQ(ValuesOf(RunOp(op, {{"x", x}}, Cpu())), expected);
  }
}

STOKER_ON_ALL_CPU_VARIANTS(ForwardTest);

TEST(OperatorTest, AccuracyTakesTheFirstHighestScore) {
  const Workspace ws = Ok(RunOps(
      {{"Accuracy", {"x", "label"}, {"share", "correct"}}},
      {{"x", Tensor::FromValues<float>({4, 2}, {1, 2, 3, 3, 3, 3, 0, -1})},
       {"label", Tensor::FromValues<uint8_t>({4}, {1, 0, 1, 0})}}));
  EXPECT_EQ(ValuesOf(ws, "share"), Values{0.75});
  EXPECT_EQ(ValuesOf(ws, "correct"), Values{3});
}

TEST(OperatorTest, ScoresWithNanAreNeverRight) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const Workspace ws = Ok(RunOps(
      {{"Accuracy", {"x", "label"}, {"share", "correct"}}},
      {{"x", Tensor::FromValues<float>({3, 2}, {kNan, 1, 1, kNan, 1, 0})},
       {"label", Tensor::FromValues<uint8_t>({3}, {0, 0, 0})}}));
  EXPECT_EQ(ValuesOf(ws, "correct"), Values{1});
}

TEST(OperatorTest, CastTruncatesSaturatesAndKeepsLargeIntegers) {
  const auto cast = [](const Tensor& x, const Attribute& to) {
    return RunOp({"Cast", {"x"}, {"y"}, {{"to", to}}}, {{"x", x}});
  };
  const Tensor x = Tensor::FromValues<float>({5}, {-1.75, 0, 0.5, 2.75, 1e30});
  EXPECT_THAT(cast(x, "int8").Span<int8_t>(),
              ::testing::ElementsAre(-1, 0, 0, 2, 127));
  EXPECT_EQ(ValuesOf(cast(x, 9)), (Values{1, 0, 1, 1, 1}));
  EXPECT_EQ(ValuesOf(cast(cast(x, 10), 1))[3], 2.75);
  constexpr uint64_t kOdd = (uint64_t{1} << 62) + 1;
  EXPECT_EQ(
      cast(Tensor::FromValues<uint64_t>({}, {kOdd}), 7).Span<int64_t>()[0],
      kOdd);
}

TEST(OperatorTest, RearrangesAndReduces) {
  Ints numbers(12);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Workspace ws = Ok(
      RunOps({{"Transpose", {"x"}, {"turned"}, {{"perm", Ints{2, 0, 1}}}},
              {"Transpose", {"x"}, {"reversed"}},
              {"Reshape", {"x", "sizes"}, {"reshaped"}},
              {"Flatten", {"x"}, {"flat"}, {{"axis", -1}}},
              {"Cast", {"x"}, {"floats"}, {{"to", "float32"}}},
              {"ReduceSum", {"floats", "sizes"}, {"sums"}, {{"keepdims", 0}}},
              {"ReduceMean", {"floats"}, {"mean"}},
              {"GlobalAveragePool", {"floats"}, {"pooled"}}},
             {{"x", Tensor::FromValues({2, 3, 2}, numbers)},
              {"sizes", Tensor::FromValues<int32_t>({2}, {0, -1})}}));
  EXPECT_EQ(ValuesOf(ws, "turned"),
            (Values{0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11}));
  EXPECT_EQ(ValuesOf(ws, "reversed"),
            (Values{0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}));
  EXPECT_EQ(Ok(ws.Fetch("reshaped")).shape(), (Shape{2, 6}));
  EXPECT_EQ(Ok(ws.Fetch("flat")).shape(), (Shape{6, 2}));
  EXPECT_EQ(Ok(ws.Fetch("sums")).shape(), Shape{3});
  EXPECT_EQ(ValuesOf(ws, "sums"), (Values{14, 22, 30}));
  EXPECT_EQ(Ok(ws.Fetch("mean")).shape(), (Shape{1, 1, 1}));
  EXPECT_TRUE(Near(ValuesOf(ws, "mean"), {5.5}));
  EXPECT_EQ(ValuesOf(ws, "pooled"), (Values{0.5, 2.5, 4.5, 6.5, 8.5, 10.5}));
}

TEST(OperatorTest, DropoutDrawsTheDocumentedMask) {
  const Tensor x = RandomTensor({30000}, 1);
  const Workspace ws = Ok(RunOps(
      {{"Dropout", {"x", "ratio", "on", "step"}, {"y", "mask"}, {{"seed", 7}}},
       {"Dropout", {"x", "ratio"}, {"idle"}}},
      {{"x", x},
       {"ratio", Tensor::FromValues<float>({}, {0.25})},
       {"on", Tensor::FromValues<bool>({}, {true})},
       {"step", Tensor::FromValues<int64_t>({}, {3})}}));
  Rng rng(CombineKeys({7, 3}));
  Values y = ValuesOf(x), mask;
  for (double& value : y) {
    mask.push_back(rng.Uniform() >= 0.25 ? 1 : 0);
    value *= mask.back() / 0.75;
  }
  EXPECT_EQ(ValuesOf(ws, "mask"), mask);
  EXPECT_TRUE(Near(ValuesOf(ws, "y"), y));
  EXPECT_EQ(ValuesOf(ws, "idle"), ValuesOf(x));
}

TEST(OperatorTest, RandomNormalHasItsMeanAndScale) {
  const Values values = ValuesOf(RunOp(
      {"RandomNormal",
       {},
       {"y"},
       {{"shape", Ints{20000}}, {"mean", 3}, {"scale", 2}, {"seed", 1.5}}},
      {}));
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / 20000;
  EXPECT_NEAR(mean, 3, 0.05);
  EXPECT_NEAR(
      std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
              20000 -
          mean * mean,
      4, 0.15);
}

}  // namespace
}  // namespace stoker::test
