#include "tests/gpu/real_size/real_size.h"

#include <algorithm>
#include <cmath>

#include "gpu/kernels/kernel_queue.h"
#include "gpu/runtime/runtime.h"

namespace stoker::test {
namespace {

::testing::AssertionResult CloseForItsScale(const Tensor& actual,
                                            const Tensor& expected,
                                            double tolerance) {
  if (expected.type() != DataType::kFloat32) {
    return SameValues(actual, expected, 0);
  }
  const float* got = actual.Span<float>().data();
  const float* wanted = expected.Span<float>().data();
  const int64_t count = expected.num_elements();
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += wanted[i] * wanted[i];
  const double scale = std::sqrt(squares / static_cast<double>(count));
  for (int64_t i = 0; i < count; ++i) {
    // A NaN, which is what nobody has written, fails this.
    if (std::abs(got[i] - wanted[i]) <=
        tolerance * (scale + std::abs(wanted[i]))) {
      continue;
    }
    return ::testing::AssertionFailure()
           << "value " << i << " of " << expected.Describe() << " is " << got[i]
           << ", not " << wanted[i] << "; their scale is " << scale;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

void GpuRealSizeTest::SetUp() {
  GpuParityTest::SetUp();
  if (IsSkipped()) return;
  cpu_ = Ok(CreateCpuBackend(context_));
  constexpr int64_t kBlockThreads = 256;
  grid_threads_ =
      kBlockThreads *
      Ok(internal::gpu::OpenKernelQueue(*gpu_->stream())).most_blocks;
  const cudaDeviceProp properties =
      Ok(internal::gpu::PropertiesOf(gpu_->device().index));
  batch_ = std::max(properties.multiProcessorCount / 4, 2);
}

int64_t GpuRealSizeTest::ThreeRounds(int team_size) const {
  return 2 * grid_threads_ / team_size + 37;
}

Tensor& GpuRealSizeTest::Noise(Side& side, const Shape& shape, float shift) {
  // The period is a prime, so no stride of a kernel meets the same values.
  constexpr int64_t kPeriod = 200003;
  const Tensor period =
      RandomTensor({kPeriod}, side.size(), shift - 1, shift + 1);
  Tensor values = Ok(Tensor::Allocate(DataType::kFloat32, shape));
  for (int64_t i = 0; i < values.num_elements(); i += kPeriod) {
    std::copy_n(period.Span<float>().data(),
                std::min(kPeriod, values.num_elements() - i),
                &values.MutableSpan<float>()[i]);
  }
  return side.In(values);
}

void GpuRealSizeTest::ExpectClose(const Case& run, double tolerance) {
  ExpectParity(run, tolerance, CloseForItsScale);
}

}  // namespace stoker::test
