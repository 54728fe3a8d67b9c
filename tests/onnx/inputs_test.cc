// Inputs that have defaults, and other tensors that a caller gives.

#include <sys/wait.h>
#include <unistd.h>

#include "stoker/predictor.h"
#include "tests/onnx/onnx_support.h"

namespace stoker::test {
namespace {

class GivenInputsTest : public ::testing::Test {
 protected:
  static Tensor One(float value) {
    return Tensor::FromValues<float>({1}, {value});
  }

  // Returns "y" from Predict, and checks that the Predictor agrees.
  Values Run(const NamedTensors& inputs) {
    NamedTensors outputs;
    EXPECT_OK(predictor_->Run(0, inputs, outputs));
    Values y = ValuesOf(Ok(Predict(model_, inputs)).at("y"));
    EXPECT_EQ(ValuesOf(outputs.at("y")), y);
    return y;
  }

  const TempDir folder_;
  // "shift" loads as a parameter, and "gain" as a constant.
  const Model model_ = Ok(LoadOnnx(folder_.Write("m.onnx", ModelBytes(17, R"(
      (float[1] x, float[n] shift, float gain) => (float[n] y)
      <float[1] shift = {10}, float gain = {2}, float[1] w = {100}> {
        same = Identity(shift)
        a = Mul(x, gain)
        b = Add(a, same)
        y = Add(b, w)
      })"))));
  std::shared_ptr<Predictor> predictor_ =
      Ok(Predictor::Create(model_, {}, {.cpu = {.num_threads = 2}}));
};

TEST_F(GivenInputsTest, OneReplacesItsDefaultForThatRun) {
  const Tensor gain = Tensor::FromValues<float>({}, {3});
  const Tensor shifts = Tensor::FromValues<float>({2}, {20, 30});
  EXPECT_EQ(Run({{"x", One(1)}, {"shift", shifts}}), (Values{122, 132}));
  EXPECT_EQ(Run({{"x", One(1)}, {"label", gain}}), Values{112});
  EXPECT_EQ(Run({{"x", One(1)}, {"gain", gain}}), Values{113});
  EXPECT_EQ(Run({{"x", One(1)}, {"gain", gain}, {"shift", One(0)}}),
            Values{103});
  EXPECT_EQ(Run({{"x", One(1)}, {"shift", One(0)}}), Values{102});
}

TEST_F(GivenInputsTest, SteadyRunsWithOneAllocateNothing) {
  const NamedTensors inputs = {{"x", One(1)}, {"shift", One(5)}};
  NamedTensors outputs;
  for (int i = 0; i < 3; ++i) ASSERT_OK(predictor_->Run(0, inputs, outputs));
  const int64_t before = HeapAllocations();
  const bool ok = predictor_->Run(0, inputs, outputs).ok();
  EXPECT_EQ(HeapAllocations() - before, 0);
  EXPECT_TRUE(ok);
}

TEST_F(GivenInputsTest, ATensorThatWasMeantToCountIsNotIgnored) {
  const NamedTensors weight = {{"x", One(1)}, {"w", One(0)}};
  NamedTensors outputs;
  EXPECT_TRUE(FailsWith(Predict(model_, weight), {"\"w\" is a weight"}));
  EXPECT_TRUE(
      FailsWith(predictor_->Run(0, weight, outputs), {"\"w\" is a weight"}));
  EXPECT_TRUE(FailsWith(Predict(model_, {{"x", One(1)}, {"shfit", One(0)}}),
                        {"did you mean \"shift\""}));
  EXPECT_TRUE(FailsWith(Predict(model_, {{"x", One(1)}, {"gain", One(0)}}),
                        {"\"gain\" is float32 [1]"}));
}

TEST_F(GivenInputsTest, APredictorTakesTheGivenValueOfAFrozenWeight) {
  const Model frozen = Ok(ChooseWeights(model_, {.freeze = {"w"}}));
  const auto y = [&](const NamedTensors& weights) {
    NamedTensors outputs;
    EXPECT_OK(Ok(Predictor::Create(frozen, weights))
                  ->Run(0, {{"x", One(0)}}, outputs));
    return ValuesOf(outputs.at("y"));
  };
  EXPECT_EQ(y({{"shift", One(1)}, {"w", One(200)}}), Values{201});
  EXPECT_EQ(y({{"shift", One(1)}}), Values{101});
}

TEST_F(GivenInputsTest, InAForkedChildAPredictorFailsAndCanBeDestroyed) {
  const NamedTensors inputs = {{"x", One(1)}};
  EXPECT_EQ(Run(inputs), Values{112});
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(60);  // Ends a child that hangs.
    NamedTensors outputs;
    const absl::Status status = predictor_->Run(0, inputs, outputs);
    predictor_.reset();
    _exit(absl::IsFailedPrecondition(status) ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(Run(inputs), Values{112});
}

}  // namespace
}  // namespace stoker::test
