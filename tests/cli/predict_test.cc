// stoker predict, as a process.

#include <filesystem>

#include "stoker/safetensors.h"
#include "tests/cli/process.h"
#include "tests/test_support.h"

namespace stoker::test {
namespace {

class PredictCommandTest : public ::testing::Test {
 protected:
  static std::string CaseFile(const std::string& name,
                              const std::string& file) {
    return STOKER_SOURCE_DIR "/tests/onnx/data/" + name + "/" + file;
  }

  void ExpectPyTorchsOutputs(const std::string& name, const std::string& device,
                             ProcessOptions options) {
    options.folder = CaseFile(name, "");
    const Outcome outcome =
        RunStoker({"predict", "model.onnx", "--inputs", "inputs.safetensors",
                   "--outputs", out_, "--device", device},
                  options);
    ASSERT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.out, "");
    const Safetensors got = Ok(ReadSafetensors(out_));
    const Safetensors wanted =
        Ok(ReadSafetensors(CaseFile(name, "outputs.safetensors")));
    const auto values = [](const Tensor& tensor) {
      return std::vector(tensor.Span<float>().begin(),
                         tensor.Span<float>().end());
    };
    for (const auto& [blob, tensor] : wanted.tensors) {
      EXPECT_EQ(got.tensors.at(blob).shape(), tensor.shape());
      EXPECT_THAT(
          values(got.tensors.at(blob)),
          ::testing::Pointwise(::testing::FloatNear(1e-4), values(tensor)))
          << name;
    }
  }

  const TempDir folder_;
  const std::string out_ = folder_.Path("out.safetensors");
};

TEST_F(PredictCommandTest, WritesTheOutputs) {
  ExpectPyTorchsOutputs("residual_cnn_new_exporter", "cpu", {});
}

#ifdef STOKER_SIM_MODULE
TEST_F(PredictCommandTest, RunsOnASimulatedGpu) {
  for (const char* name : {"residual_cnn", "encoder", "dynamic_rnn"}) {
    ExpectPyTorchsOutputs(name, "cuda",
                          {{"STOKER_CUDA_MODULE=" STOKER_SIM_MODULE}});
  }
}
#endif

TEST_F(PredictCommandTest, AFailureSaysWhyAndWritesNothing) {
  const std::string model = CaseFile("mlp", "model.onnx");
  const std::string cut =
      folder_.Write("cut.onnx", FileContents(model).substr(0, 999));
  const std::vector<std::string> failures[] = {
      {model, "encoder",
       "is int64 [5, 11], but the model takes float32 [batch, 20]"},
      {model, "dynamic_rnn", "is missing"},
      {cut, "mlp", "is damaged"}};
  for (const std::vector<std::string>& failure : failures) {
    const Outcome outcome = RunStoker(
        {"predict", failure[0], "--inputs",
         CaseFile(failure[1], "inputs.safetensors"), "--outputs", out_});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(failure[2]));
  }
  EXPECT_FALSE(std::filesystem::exists(out_));
  EXPECT_EQ(RunStoker({"predict", model}).status, 2);
  for (const std::string& file : {model, std::string("run/a.safetensors")}) {
    EXPECT_EQ(RunStoker({"predict", file, "--inputs=in", "--outputs=out",
                         "--checkpoint=run"})
                  .status,
              2);
  }
}

}  // namespace
}  // namespace stoker::test
