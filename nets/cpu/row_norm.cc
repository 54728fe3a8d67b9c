// Normalising rows, for layer normalisation and its kin.

#include <cmath>

#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

struct RowMoments {
  RowMoments(const RowNormArgs& args, int64_t row)
      : n(args.x.dim(1)),
        x(In(args.x) + row * n),
        mean(args.center ? simd::Sum(x, n) / static_cast<float>(n) : 0),
        inverse_deviation(1 / std::sqrt(simd::CenteredDot(x, mean, x, mean, n) /
                                            static_cast<float>(n) +
                                        args.epsilon)) {}

  int64_t n;
  const float* x;
  float mean;
  float inverse_deviation;
};

}  // namespace

absl::Status CpuBackend::RowNorm(const RowNormArgs& args, Tensor& out,
                                 Tensor* mean, Tensor* inverse_deviation) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  float* y = Out(out);
  float* means = Out(mean);
  float* inverses = Out(inverse_deviation);
  engine_.ForEach(
      args.x.dim(0), 32 + 2 * args.x.dim(1), [&](int64_t row, int /*thread*/) {
        const RowMoments m(args, row);
        simd::ApplyAffine({.center = m.mean, .scale = m.inverse_deviation}, m.x,
                          nullptr, m.n, y + row * m.n);
        if (means != nullptr) means[row] = m.mean;
        if (inverses != nullptr) inverses[row] = m.inverse_deviation;
      });
  return absl::OkStatus();
}

absl::Status CpuBackend::RowNormGradient(const RowNormArgs& args,
                                         const Tensor& dy, Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  float* dx = Out(out);
  engine_.ForEach(
      args.x.dim(0), 32 + 4 * args.x.dim(1), [&](int64_t row, int /*thread*/) {
        const RowMoments m(args, row);
        const float* grad = In(dy) + row * m.n;
        const float gain = m.inverse_deviation;
        // The gradient also flows through the row's mean and deviation.
        const float feedback = -gain / static_cast<float>(m.n);
        const float projection =
            simd::CenteredDot(m.x, m.mean, grad, 0, m.n) * gain;
        simd::ApplyAffine(
            {.center = m.mean,
             .scale = feedback * projection * gain,
             .shift = args.center ? feedback * simd::Sum(grad, m.n) : 0,
             .y_scale = gain},
            m.x, grad, m.n, dx + row * m.n);
      });
  return absl::OkStatus();
}

}  // namespace stoker::internal
