// A GPU draws the CPU's random numbers, also after a resume.

#include "tests/gpu/parity.h"
#include "tests/nets/noisy_training.h"

namespace stoker::test {
namespace {

TEST_F(GpuParityTest, RandomOperatorsResume) {
  EXPECT_EQ(NoisySteps(context_, gpu_, /*resume=*/true),
            NoisySteps(context_, cpu_, /*resume=*/false));
}

}  // namespace
}  // namespace stoker::test
