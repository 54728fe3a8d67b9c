// ONNX's own operator tests, and ours for the opsets that those do not reach.

#include <filesystem>
#include <iostream>
#include <map>
#include <set>

#include "nets/onnx/proto_values.h"
#include "tests/onnx/onnx_support.h"

namespace stoker::test {
namespace {

namespace fs = std::filesystem;

Tensor TensorInFile(const std::string& path) {
  onnx::TensorProto proto;
  EXPECT_TRUE(proto.ParseFromString(FileContents(path))) << path;
  const internal::ModelFiles files{.path = path};
  return Ok(internal::TensorReader(files, true).Read(proto, false))
      .values.value();
}

class ConformanceTest : public ::testing::Test {
 protected:
  struct Tally {
    int passed = 0;
    int refused = 0;
    std::map<std::string, std::string> wrong;
  };

  // Each folder has a model and its inputs and outputs.
  Tally RunSuite(const std::string& suite) {
    Tally tally;
    const fs::path root = STOKER_ONNX_TEST_DATA;
    for (const fs::path& folder : fs::directory_iterator(root / suite)) {
      const auto model = LoadOnnx(folder / "model.onnx", {&registry_});
      if (absl::IsUnimplemented(model.status())) {
        ++tally.refused;
        continue;
      }
      const absl::Status status =
          model.ok() ? RunCase(*model, folder / "test_data_set_0")
                     : model.status();
      if (status.ok()) {
        ++tally.passed;
      } else {
        tally.wrong[folder.filename()] = std::string(status.message());
      }
    }
    std::cout << suite << ": " << tally.passed << " pass, " << tally.refused
              << " are refused, " << tally.wrong.size() << " differ\n";
    return tally;
  }

  absl::Status RunCase(Model model, const fs::path& folder) {
    const auto read = [&](const std::string& file, const std::string& blob,
                          const TensorSpecs& specs) {
      Tensor tensor = TensorInFile(folder / (file + ".pb"));
      // The suite stores bfloat16 as uint16, since NumPy lacks it.
      if (specs.contains(blob) && specs.at(blob).type == DataType::kBfloat16) {
        return Ok(Tensor::FromBuffer(DataType::kBfloat16, tensor.shape(),
                                     tensor.buffer()));
      }
      return tensor;
    };
    NamedTensors inputs;
    for (size_t i = 0; i < model.forward.inputs.size(); ++i) {
      const std::string& name = model.forward.inputs[i];
      inputs[name] =
          read("input_" + std::to_string(i), name, model.forward.declared);
    }
    // Some of CastLike's cases give this input another shape than they declare.
    model.forward.declared.erase("like");
    const auto outputs = Predict(model, inputs, workspace_, options_);
    if (!outputs.ok()) return outputs.status();
    for (size_t i = 0; i < model.forward.outputs.size(); ++i) {
      const std::string& name = model.forward.outputs[i];
      // The suite's own relative tolerance.
      const auto same = SameTensor(
          outputs->at(name),
          read("output_" + std::to_string(i), name, model.forward.hints), 1e-3,
          1e-6);
      if (!same) return absl::UnknownError(name + ": " + same.message());
    }
    return absl::OkStatus();
  }

  const OperatorRegistry registry_ = OperatorRegistry::Standard();
  const Workspace workspace_;
  const NetOptions options_{
      Ok(CreateCpuBackend(workspace_.context(), {.num_threads = 1})),
      &registry_};
};

TEST_F(ConformanceTest, OperatorTestsPassOrAreRefusedAtLoad) {
  const std::set<std::string> explained = {
      // They expect the mask that NumPy's generator draws.
      "test_training_dropout",
      "test_training_dropout_default",
      "test_training_dropout_default_mask",
      "test_training_dropout_mask",
      // And these its random numbers.
      "test_bernoulli",
      "test_bernoulli_expanded",
      "test_bernoulli_double",
      "test_bernoulli_double_expanded",
      "test_bernoulli_seed",
      "test_bernoulli_seed_expanded",
      // They expect bfloat16 to truncate, where ONNX now says that it rounds.
      "test_cast_FLOAT_to_BFLOAT16",
      "test_castlike_FLOAT_to_BFLOAT16",
      "test_castlike_FLOAT_to_BFLOAT16_expanded",
  };
  const Tally tally = RunSuite("node");
  EXPECT_GE(tally.passed, 758);
  for (const auto& [name, fault] : tally.wrong) {
    EXPECT_TRUE(explained.contains(name)) << name << ": " << fault;
  }
  for (const std::string& name : explained) {
    EXPECT_TRUE(tally.wrong.contains(name)) << name << " needs no excuse";
  }
}

// Most have opset 6.
TEST_F(ConformanceTest, OldExportsOfPyTorchPassOrAreRefusedAtLoad) {
  for (const char* suite :
       {"pytorch-converted", "pytorch-operator", "simple"}) {
    const Tally tally = RunSuite(suite);
    EXPECT_GT(tally.passed, 0);
    EXPECT_THAT(tally.wrong, ::testing::IsEmpty());
  }
}

TEST_F(ConformanceTest, OtherOpsetsMatchTheReferenceEvaluator) {
  int cases = 0;
  for (const fs::path& file : fs::directory_iterator(ModelData("opsets"))) {
    if (file.extension() != ".onnx") continue;
    SCOPED_TRACE(file.stem());
    ++cases;
    const NamedTensors expected = ModelTensors("opsets" / file.stem());
    const auto model = LoadOnnx(file, {&registry_});
    const auto outputs = model.ok()
                             ? Predict(*model, expected, workspace_, options_)
                             : model.status();
    EXPECT_OK(outputs);
    for (const auto& [name, tensor] : outputs.value_or(NamedTensors())) {
      EXPECT_TRUE(SameTensor(tensor, expected.at(name))) << name;
    }
  }
  EXPECT_GE(cases, 20);
}

// The reference evaluator gives every opset the newest meaning.
TEST_F(ConformanceTest, SoftmaxBeforeOpset13SpansAllTrailingAxes) {
  const TempDir folder;
  const auto softmax = [&](int opset) {
    const std::string path =
        folder.Write("m.onnx", ModelBytes(opset,
                                          "(float[1,2,2] x) => (float[1,2,2] y)"
                                          "{ y = Softmax<axis = 1>(x) }"));
    const Tensor x = Tensor::FromValues<float>({1, 2, 2}, {0, 0, 0, 0});
    return Ok(Predict(Ok(LoadOnnx(path)), {{"x", x}})).at("y");
  };
  EXPECT_EQ(softmax(12).shape(), (Shape{1, 2, 2}));
  EXPECT_TRUE(Near(ValuesOf(softmax(12)), Values(4, 0.25)));
  EXPECT_TRUE(Near(ValuesOf(softmax(13)), Values(4, 0.5)));
}

TEST_F(ConformanceTest, OneHotBeforeOpset11HasNoPlaceForANegativeIndex) {
  const TempDir folder;
  const auto one_hot = [&](int opset) {
    const std::string path = folder.Write("m.onnx", ModelBytes(opset, R"(
        (int64[2] x) => (float[2,2] y) <int64 n = {2}, float[2] v = {0, 1}> {
          y = OneHot(x, n, v)
        })"));
    const Tensor x = Tensor::FromValues<int64_t>({2}, {0, -1});
    return ValuesOf(Ok(Predict(Ok(LoadOnnx(path)), {{"x", x}})).at("y"));
  };
  EXPECT_EQ(one_hot(10), (Values{1, 0, 0, 0}));
  EXPECT_EQ(one_hot(11), (Values{1, 0, 0, 1}));
}

}  // namespace
}  // namespace stoker::test
