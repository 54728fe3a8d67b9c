// Which of cuDNN's algorithms a convolution gets, and what happens when the
// best one does not serve.

#include "tests/gpu/parity.h"
#include "tests/gpu/sim/control.h"

namespace stoker::test {
namespace {

// The best deterministic algorithms need 16 bytes more scratch memory than y
// has values, and here y has 18 in each of 7 samples.
class SimulatedConvolutionTest : public GpuParityTest {
 protected:
  static constexpr size_t kScratchForTwoSamples = 16 + 2 * 18;

  SimulatedConvolutionTest() { context_ = world_.context; }

  static absl::Status Forward(Side& side) {
    const ConvArgs args{side.Random({7, 1, 3, 3}), side.Random({2, 1, 1, 1})};
    return side->Conv(args, nullptr, false, side.Out({7, 2, 3, 3}));
  }

  static absl::Status Backward(Side& side) {
    const ConvArgs args{side.Random({7, 1, 3, 3}), side.Random({2, 1, 1, 1})};
    return side->ConvGradient(
        args, side.Random({7, 2, 3, 3}),
        {&side.Out(args.x.shape()), &side.Out(args.weights.shape())});
  }

  absl::Status RunOnGpu(const Case& run) {
    Side side(*gpu_, /*misaligned=*/false);
    return run(side);
  }

  void ExpectOneWarning(const std::string& words) const {
    EXPECT_THAT(world_.log->lines(),
                ::testing::ElementsAre(::testing::HasSubstr(words)));
  }

  const FakeWorld world_;
};

TEST_F(SimulatedConvolutionTest, TakesTheArithmeticOfTheRankingsBestEntry) {
  for (const bool tf32 : {false, true}) {
    OpenGpu({.tf32 = tf32});
    ExpectParity(Forward, tf32 ? 1e-2 : 1e-5);
    ExpectParity(Backward, tf32 ? 1e-2 : 1e-5);
  }
  EXPECT_EQ(sim::GetCounters().convolutions, 12);
  EXPECT_EQ(sim::GetCounters().slow_convolutions, 0);
}

// The parts start at addresses that cuDNN does not take.
TEST_F(SimulatedConvolutionTest, ABatchThatNeedsTooMuchScratchGoesInParts) {
  OpenGpu({.max_convolution_scratch_bytes = kScratchForTwoSamples});
  ExpectParity(Forward);
  EXPECT_EQ(sim::GetCounters().convolutions, 2 * 4);
  ExpectParity(Backward);
  EXPECT_EQ(sim::GetCounters().slow_convolutions, 0);
  EXPECT_THAT(world_.log->lines(), ::testing::IsEmpty());
}

TEST_F(SimulatedConvolutionTest, WherePartsCannotHelpItSaysThatItIsSlower) {
  OpenGpu({.max_convolution_scratch_bytes = 16});
  ExpectParity(Forward);
  EXPECT_EQ(sim::GetCounters().convolutions, 2);
  ExpectOneWarning("34 bytes of scratch memory for one image");
  EXPECT_TRUE(FailsWith(RunOnGpu(Backward),
                        {"no deterministic algorithm", "limit is 16 bytes"}));
}

TEST_F(SimulatedConvolutionTest, ARefusedLaunchGoesToTheNextAlgorithm) {
  sim::Inject(sim::Fault::kRefusedConvolution);
  ExpectParity(Forward);
  // The second run did not go back to the first algorithm.
  EXPECT_EQ(sim::GetCounters().slow_convolutions, 2);
  ExpectOneWarning("no engine takes it");
}

TEST_F(SimulatedConvolutionTest, IfAllAlgorithmsRefuseTheErrorSaysWhy) {
  sim::Inject(sim::Fault::kRefusedConvolution, {.times = sim::kAlways});
  EXPECT_TRUE(FailsWith(RunOnGpu(Forward),
                        {"no deterministic algorithm", "no engine takes it"}));
}

// Or the bits would depend on whether the device had a passing fault.
TEST_F(SimulatedConvolutionTest, AFailedLaunchDoesNotChangeTheAlgorithm) {
  sim::Inject(sim::Fault::kLaunch);
  EXPECT_TRUE(FailsWith(RunOnGpu(Forward), {"the kernel did not start"}));
  ExpectParity(Forward);
  EXPECT_EQ(sim::GetCounters().slow_convolutions, 0);
}

}  // namespace
}  // namespace stoker::test
