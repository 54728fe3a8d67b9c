// The sums behind the simulated cuBLAS and cuDNN. They share no code with the
// CPU back end, against which they are compared.

#ifndef STOKER_TESTS_GPU_SIM_ARITHMETIC_H_
#define STOKER_TESTS_GPU_SIM_ARITHMETIC_H_

#include <array>
#include <cstdint>

namespace stoker::sim {

// c = alpha * op(a) * op(b) + beta * c, all column-major. op(a) is m by k, and
// op(b) k by n. With a beta of 0, c is not read.
struct Product {
  bool transpose_a = false;
  bool transpose_b = false;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  float alpha = 1;
  const float* a = nullptr;
  int64_t lda = 0;
  const float* b = nullptr;
  int64_t ldb = 0;
  float beta = 0;
  float* c = nullptr;
  int64_t ldc = 0;
  bool tf32 = false;  // The factors keep 10 bits of their mantissas.
};

void Multiply(const Product& product);

struct ConvolutionAxis {
  int64_t input = 1;
  int64_t filter = 1;
  int64_t output = 1;
  int64_t pad = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
};

// Packed tensors: x is [samples, channels, axes...], y [samples, filters,
// axes...], and w [filters, channels / groups, axes...].
struct Convolution {
  enum Result { kY, kX, kW };  // Forward, and the two gradients.

  int64_t Count(Result tensor) const;

  int64_t samples = 0;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t groups = 1;
  std::array<ConvolutionAxis, 3> axes;
  bool flipped = false;  // A true convolution, not a cross-correlation.
  bool tf32 = false;
  bool tensor_cores = false;  // It changes no result beyond what `tf32` does.
};

// tensors[result] = alpha * what the other two give + beta * itself. A
// `rotation` changes the order of the sums, as atomics would.
void Convolve(const Convolution& convolution, Convolution::Result result,
              const std::array<float*, 3>& tensors, float alpha, float beta,
              uint64_t rotation);

}  // namespace stoker::sim

#endif  // STOKER_TESTS_GPU_SIM_ARITHMETIC_H_
