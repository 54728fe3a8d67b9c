#include "tests/onnx/onnx_support.h"

#include <google/protobuf/text_format.h>
#include <onnx/defs/parser.h>

#include <cmath>
#include <cstring>
#include <stdexcept>

#include "nets/backend/shapes.h"

namespace stoker::test {
namespace {

double FloatAt(const Tensor& tensor, int64_t index) {
  switch (tensor.type()) {
    case DataType::kFloat16:
      return static_cast<float>(tensor.Span<Float16>()[index]);
    case DataType::kBfloat16:
      return static_cast<float>(tensor.Span<Bfloat16>()[index]);
    case DataType::kFloat32:
      return tensor.Span<float>()[index];
    default:
      return tensor.Span<double>()[index];
  }
}

}  // namespace

std::string ModelData(const std::string& path) {
  return STOKER_SOURCE_DIR "/tests/onnx/data/" + path;
}

NamedTensors ModelTensors(const std::string& path) {
  return Ok(ReadSafetensors(ModelData(path + ".safetensors"))).tensors;
}

::testing::AssertionResult SameTensor(const Tensor& actual,
                                      const Tensor& expected, double relative,
                                      double absolute) {
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << actual.Describe() << ", not " << expected.Describe();
  }
  if (!internal::IsFloating(actual.type())) {
    return actual.num_bytes() == 0 ||
                   std::memcmp(actual.data(), expected.data(),
                               actual.num_bytes()) == 0
               ? ::testing::AssertionSuccess()
               : ::testing::AssertionFailure() << "the integers differ";
  }
  for (int64_t i = 0; i < actual.num_elements(); ++i) {
    const double got = FloatAt(actual, i);
    const double want = FloatAt(expected, i);
    if (got == want || (std::isnan(got) && std::isnan(want)) ||
        (std::isfinite(want) &&
         std::abs(got - want) <= absolute + relative * std::abs(want))) {
      continue;
    }
    return ::testing::AssertionFailure()
           << "value " << i << " is " << got << ", not " << want;
  }
  return ::testing::AssertionSuccess();
}

std::string ModelBytes(int opset, const std::string& graph,
                       const std::string& more) {
  const std::string text =
      "<ir_version: 8, opset_import: [\"\" : " + std::to_string(opset) +
      "]> test " + graph;
  onnx::ModelProto model;
  const auto parsed = onnx::OnnxParser::Parse(model, text.c_str());
  if (!parsed.IsOK()) throw std::invalid_argument(parsed.ErrorMessage());
  if (!google::protobuf::TextFormat::MergeFromString(more, &model)) {
    throw std::invalid_argument(more);
  }
  return model.SerializeAsString();
}

}  // namespace stoker::test
