#include "tests/nets/operator_cases.h"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <utility>

#include "nets/backend/shapes.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/ops/expansions.h"
#include "tests/nets/recurrent_cases.h"

namespace stoker::test {
namespace {

const char* const kForwardLines[] = {
#include "tests/nets/data/operator_cases.inc"
};

template <typename T>
T NextWord(std::istream& words) {
  T value{};
  if (!(words >> value)) throw Error(absl::InternalError("a case ends early"));
  return value;
}

Ints NextList(std::istream& words) {
  Ints list(NextWord<size_t>(words));
  for (int64_t& value : list) value = NextWord<int64_t>(words);
  return list;
}

// The type, the rank, the sizes and the values.
Tensor NextTensor(std::istream& words) {
  const DataType type = Ok(ParseDataType(NextWord<std::string>(words)));
  const Ints shape = NextList(words);
  Tensor tensor = Tensor::Zeros(type, {shape.begin(), shape.end()});
  for (int64_t i = 0; i < tensor.num_elements(); ++i) {
    const auto word = NextWord<std::string>(words);
    void* to = internal::ElementAt(tensor.mutable_data(), type, i);
    if (internal::IsFloating(type)) {
      const double value = std::stod(word);
      internal::ConvertValues(&value, DataType::kFloat64, 1, to, type);
    } else {
      const uint64_t value = std::stoull(word);  // A negative one wraps.
      internal::ConvertValues(&value, DataType::kUint64, 1, to, type);
    }
  }
  return tensor;
}

Attribute NextAttribute(std::istream& words) {
  const auto kind = NextWord<std::string>(words);
  if (kind == "int") return NextWord<int64_t>(words);
  if (kind == "float") return NextWord<double>(words);
  if (kind == "ints") return NextList(words);
  if (kind == "tensor") return NextTensor(words);
  return NextWord<std::string>(words);
}

OperatorCase ParseCase(const char* line) {
  std::istringstream words(line);
  OperatorCase parsed;
  OpDef op{NextWord<std::string>(words)};
  for (std::string word; words >> word;) {
    if (word == "set") {
      const auto key = NextWord<std::string>(words);
      op.attributes[key] = NextAttribute(words);
    } else if (word == "none") {
      op.inputs.emplace_back();
    } else if (word == "output") {
      const size_t index = op.outputs.size();
      op.outputs.push_back(index == 0 ? "y" : "y" + std::to_string(index));
      parsed.expected[op.outputs.back()] = NextTensor(words);
    } else {
      op.inputs.push_back("x" + std::to_string(op.inputs.size()));
      parsed.inputs[op.inputs.back()] = NextTensor(words);
      if (word == "parameter") parsed.parameters.push_back(op.inputs.back());
    }
  }
  parsed.ops = internal::Expanded(op);
  return parsed;
}

Values AsDoubles(const Tensor& tensor) {
  Values values(tensor.num_elements());
  internal::ConvertValues(tensor.data(), tensor.type(), tensor.num_elements(),
                          values.data(), DataType::kFloat64);
  return values;
}

// Shuffled values that lie further than a nudge from each other and from 0, so
// that no difference straddles a kink.
Tensor Spread(const Shape& shape) {
  Tensor tensor = RandomTensor(shape, 0);
  const std::span<float> values = tensor.MutableSpan<float>();
  Rng rng(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = (static_cast<float>(i) -
                 std::floor(static_cast<float>(values.size()) / 2) + 0.5F) *
                3 * kGradientNudge;
    std::swap(values[i], values[rng.Below(i + 1)]);
  }
  return tensor;
}

// Operators that make "y". The gradients of all `parameters` are checked.
struct GradientCase {
  std::vector<OpDef> ops;
  Blobs parameters;
  Blobs constants;
};

void AddElementwiseCases(std::vector<GradientCase>& cases) {
  for (const char* type : {"Relu", "Tanh", "Sigmoid", "Neg", "Exp", "Identity",
                           "Flatten", "Transpose", "Softmax", "LogSoftmax",
                           "ReduceSum", "ReduceMean", "GlobalAveragePool"}) {
    cases.push_back({{{type, {"x"}, {"y"}}}, {{"x", Spread({2, 3, 4})}}});
  }
  for (const char* type : {"Log", "Sqrt"}) {
    cases.push_back(
        {{{type, {"x"}, {"y"}}}, {{"x", RandomTensor({7}, 1, 0.5, 2)}}});
  }
  for (const char* type : {"Add", "Sub", "Mul", "Div"}) {
    for (const Shape& shape : {Shape{2, 1, 4}, Shape{3, 1}, Shape{}}) {
      cases.push_back({{{type, {"a", "b"}, {"y"}}},
                       {{"a", RandomTensor({2, 1, 4}, 1)},
                        {"b", RandomTensor(shape, 2, 1, 2)}}});
    }
  }
  const Blobs x = {{"x", RandomTensor({2, 3, 4}, 1)}};
  const Blobs sizes = {{"sizes", Tensor::FromValues<int64_t>({2}, {0, -1})}};
  for (const OpDef& op : std::vector<OpDef>{
           {"Softmax", {"x"}, {"y"}, {{"axis", 1}}},
           {"LogSoftmax", {"x"}, {"y"}, {{"axis", 0}}},
           {"Transpose", {"x"}, {"y"}, {{"perm", Ints{1, 2, 0}}}},
           {"Rescale", {"x"}, {"y"}, {{"scale", -2}, {"shift", 1}}},
           {"Reshape", {"x", "sizes"}, {"y"}},
           {"ReshapeLike", {"x", "x"}, {"y"}},
           {"ReduceSum", {"x", "sizes"}, {"y"}, {{"keepdims", 0}}},
           {"ReduceMean", {"x"}, {"y"}, {{"axes", Ints{1}}}}}) {
    cases.push_back({{op}, x, sizes});
  }
  cases.push_back(
      {{{"Standardize", {"x"}, {"y"}, {{"axis", 1}, {"groups", 3}}}}, x});
  cases.push_back({{{"Cast", {"x"}, {"wide"}, {{"to", "float64"}}},
                    {"CastLike", {"wide", "x"}, {"y"}}},
                   x});
  cases.push_back({{{"Dropout", {"x", "", "on", "step"}, {"y"}}},
                   x,
                   {{"on", Tensor::FromValues<bool>({}, {true})},
                    {"step", Tensor::FromValues<int64_t>({}, {5})}}});
  // A blob with several readers, one of which reads it twice.
  cases.push_back({{{"Tanh", {"x"}, {"t"}},
                    {"Mul", {"t", "t"}, {"square"}},
                    {"ConstantFill", {"t"}, {"two"}, {{"value", 2}}},
                    {"Mul", {"x", "two"}, {"x_grad"}},
                    {"Sub", {"square", "t"}, {"difference"}},
                    {"Add", {"difference", "x_grad"}, {"y"}}},
                   x});
}

void AddProductCases(std::vector<GradientCase>& cases) {
  for (const int flips : {0, 1, 2, 3}) {
    cases.push_back(
        {{{"Gemm",
           {"a", "b", "c"},
           {"y"},
           {{"transA", flips & 1},
            {"transB", flips / 2},
            {"alpha", 0.5},
            {"beta", flips}}}},
         {{"a", RandomTensor((flips & 1) != 0 ? Shape{3, 2} : Shape{2, 3}, 1)},
          {"b", RandomTensor(flips >= 2 ? Shape{4, 3} : Shape{3, 4}, 2)},
          {"c", RandomTensor(flips >= 2 ? Shape{2, 1} : Shape{4}, 3)}}});
  }
  cases.push_back({{{"Gemm", {"a", "b"}, {"y"}, {{"activation", "Relu"}}}},
                   {{"a", Spread({6, 1})}, {"b", Spread({1, 4})}}});
  for (const auto& [a, b] :
       std::vector<std::pair<Shape, Shape>>{{{3}, {3}},
                                            {{2, 3}, {3, 4}},
                                            {{2, 2, 3}, {3}},
                                            {{3}, {2, 3, 4}},
                                            {{2, 2, 3}, {3, 4}},
                                            {{2, 3}, {2, 3, 4}},
                                            {{2, 1, 2, 3}, {3, 3, 2}}}) {
    cases.push_back({{{"MatMul", {"a", "b"}, {"y"}}},
                     {{"a", RandomTensor(a, 1)}, {"b", RandomTensor(b, 2)}}});
  }
}

void AddLayerCases(std::vector<GradientCase>& cases) {
  cases.push_back({{{"Conv",
                     {"x", "w", "b"},
                     {"y"},
                     {{"group", 2},
                      {"strides", Ints{2, 1}},
                      {"dilations", Ints{1, 2}},
                      {"pads", Ints{1, 0, 0, 2}}}}},
                   {{"x", RandomTensor({2, 4, 4, 3}, 1)},
                    {"w", RandomTensor({4, 2, 2, 2}, 2)},
                    {"b", RandomTensor({4}, 3)}}});
  cases.push_back(
      {{{"Conv", {"x", "w"}, {"y"}, {{"auto_pad", "SAME_LOWER"}}}},
       {{"x", RandomTensor({2, 2, 5}, 1)}, {"w", RandomTensor({3, 2, 2}, 2)}}});
  for (const char* type : {"MaxPool", "AveragePool"}) {
    for (const int64_t size : {2, 3}) {
      cases.push_back({{{type,
                         {"x"},
                         {"y"},
                         {{"kernel_shape", Ints{size, size}},
                          {"strides", Ints{2, 2}},
                          {"pads", Ints(4, size - 2)}}}},
                       {{"x", Spread({1, 2, 4, 6})}}});
    }
  }
  for (const Shape& shape : {Shape{5, 3}, Shape{2, 3, 2, 2}}) {
    for (const int training : {0, 1}) {
      cases.push_back({{{"BatchNormalization",
                         {"x", "w", "b", "mean", "var"},
                         {"y"},
                         {{"training_mode", training}}}},
                       {{"x", RandomTensor(shape, 1, -2, 2)},
                        {"w", RandomTensor({3}, 2)},
                        {"b", RandomTensor({3}, 3)}},
                       {{"mean", RandomTensor({3}, 4)},
                        {"var", RandomTensor({3}, 5, 1, 2)}}});
    }
  }
  for (const char* reduction : {"mean", "sum", "none"}) {
    cases.push_back(
        {{{"SoftmaxCrossEntropyLoss",
           {"x", "label", "w"},
           {"y"},
           {{"reduction", reduction}, {"ignore_index", 9}}}},
         {{"x", RandomTensor({2, 3, 2}, 1, -2, 2)}},
         {{"label", Tensor::FromValues<int64_t>({2, 2}, {0, 9, 2, 1})},
          {"w", RandomTensor({3}, 2, 0.5, 2)}}});
  }
}

}  // namespace

std::string OperatorCase::Describe() const {
  std::string text = NetDef{.ops = ops}.ToString();
  for (const auto& [name, tensor] : inputs) {
    text += "  " + name + ": " + tensor.Describe() + "\n";
  }
  return text;
}

std::vector<OperatorCase> ForwardCases() {
  std::vector<OperatorCase> cases = RecurrentTableCases();
  for (const char* line : kForwardLines) cases.push_back(ParseCase(line));
  return cases;
}

std::vector<OperatorCase> GradientCases() {
  std::vector<OperatorCase> cases = ForwardCases();
  std::erase_if(cases,
                [](const OperatorCase& c) { return c.parameters.empty(); });
  std::vector<GradientCase> more;
  AddElementwiseCases(more);
  AddProductCases(more);
  AddLayerCases(more);
  for (const GradientCase& given : more) {
    OperatorCase& c =
        cases.emplace_back(OperatorCase{given.ops, given.constants});
    for (const auto& [name, tensor] : given.parameters) {
      c.inputs[name] = tensor;
      c.parameters.push_back(name);
    }
  }
  return cases;
}

::testing::AssertionResult SameTensor(const Tensor& actual,
                                      const Tensor& expected,
                                      double tolerance) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << actual.Describe() << ", not " << expected.Describe();
  }
  const Values got = AsDoubles(actual);
  const Values wanted = AsDoubles(expected);
  for (int64_t i = 0; i < actual.num_elements(); ++i) {
    const bool same_bits = std::memcmp(internal::ElementAt(actual, i),
                                       internal::ElementAt(expected, i),
                                       DataTypeSize(actual.type())) == 0;
    const bool near = internal::IsFloating(actual.type()) &&
                      std::isfinite(wanted[i]) &&
                      Near({got[i]}, {wanted[i]}, tolerance);
    if (!same_bits && !near && !(std::isnan(got[i]) && std::isnan(wanted[i]))) {
      return ::testing::AssertionFailure()
             << "value " << i << " is " << got[i] << ", not " << wanted[i];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace stoker::test
