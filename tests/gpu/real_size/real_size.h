// Parity at the sizes of real models. The sizes follow the device's number of
// multiprocessors, so they are small in the simulation.

#ifndef STOKER_TESTS_GPU_REAL_SIZE_REAL_SIZE_H_
#define STOKER_TESTS_GPU_REAL_SIZE_REAL_SIZE_H_

#include <cstdint>

#include "tests/gpu/parity.h"

namespace stoker::test {

class GpuRealSizeTest : public GpuParityTest {
 protected:
  void SetUp() override;

  // So many items, for teams of that many threads, that a grid-stride loop goes
  // round twice and part of a third time.
  int64_t ThreeRounds(int team_size = 1) const;
  // 33 on an H100.
  int64_t batch() const { return batch_; }

  // As Side::Random, but fast.
  static Tensor& Noise(Side& side, const Shape& shape, float shift = 0);
  // Long sums cancel, so a value's error counts against its size plus the root
  // mean square of its tensor.
  void ExpectClose(const Case& run, double tolerance = 1e-4);

 private:
  int64_t grid_threads_ = 0;
  int64_t batch_ = 0;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_GPU_REAL_SIZE_REAL_SIZE_H_
