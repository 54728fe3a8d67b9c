// Batch normalisation. Each task handles one channel, and first copies its
// values into one contiguous array, so that small planes still fill vectors.

#include <algorithm>
#include <cmath>

#include "nets/backend/shapes.h"
#include "nets/cpu/cpu_backend.h"
#include "nets/cpu/simd/kernels.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Copies one channel between an [N, C, ...] tensor and a contiguous array.
class ChannelLayout {
 public:
  // An empty tensor counts as having no samples, since its first size may be
  // too large to loop over.
  explicit ChannelLayout(const BatchNormArgs& args)
      : samples_(args.x.num_elements() > 0 ? args.x.dim(0) : 0),
        channels_(args.x.dim(1)),
        area_(SizeFrom(args.x.shape(), 2)),
        real_(args.real_samples * area_) {}

  int64_t channels() const { return channels_; }
  int64_t all() const { return samples_ * area_; }
  int64_t real() const { return real_; }  // The values before the padding.

  void Gather(const float* tensor, int64_t channel, float* values) const {
    for (int64_t sample = 0; sample < samples_; ++sample) {
      CopyPlane(tensor + (sample * channels_ + channel) * area_,
                values + sample * area_);
    }
  }

  void Scatter(const float* values, int64_t channel, float* tensor) const {
    for (int64_t sample = 0; sample < samples_; ++sample) {
      CopyPlane(values + sample * area_,
                tensor + (sample * channels_ + channel) * area_);
    }
  }

 private:
  void CopyPlane(const float* from, float* to) const {
    if (area_ == 1) {
      *to = *from;
    } else {
      std::copy_n(from, area_, to);
    }
  }

  int64_t samples_, channels_, area_, real_;
};

struct ChannelMoments {
  ChannelMoments(const BatchNormArgs& args, int64_t channel,
                 const float* values, int64_t count) {
    if (args.mean != nullptr) {
      mean = In(args.mean)[channel];
      variance = In(args.variance)[channel];
    } else if (count > 0) {
      mean = simd::Sum(values, count) / static_cast<float>(count);
      variance = simd::CenteredDot(values, mean, values, mean, count) /
                 static_cast<float>(count);
    }
    inverse_deviation = 1 / std::sqrt(variance + args.epsilon);
  }

  float mean = 0;
  float variance = 1;
  float inverse_deviation = 0;
};

}  // namespace

absl::Status CpuBackend::BatchNorm(const BatchNormArgs& args,
                                   const Tensor& bias,
                                   const RunningStatistics& running,
                                   Tensor& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const ChannelLayout layout(args);
  STOKER_RETURN_IF_ERROR(engine_.Reserve(layout.all()));
  const int64_t count = layout.real();
  const int64_t freedom = running.unbiased ? count - 1 : count;
  float* y = Out(out);
  float* running_mean = count > 0 ? Out(running.mean) : nullptr;
  float* running_variance = freedom > 0 ? Out(running.variance) : nullptr;
  const auto blend = [&](float& statistic, float value) {
    statistic = statistic * running.momentum + value * (1 - running.momentum);
  };
  engine_.ForEach(
      layout.channels(), 4 * layout.all(), [&](int64_t channel, int thread) {
        mutex_.AssertHeld();
        float* x = engine_.scratch(thread);
        layout.Gather(In(args.x), channel, x);
        const ChannelMoments moments(args, channel, x, count);
        simd::ApplyAffine(
            {.center = moments.mean,
             .scale = In(args.scale)[channel] * moments.inverse_deviation,
             .shift = In(bias)[channel]},
            x, nullptr, layout.all(), x);
        layout.Scatter(x, channel, y);
        if (running_mean != nullptr) blend(running_mean[channel], moments.mean);
        if (running_variance != nullptr) {
          blend(running_variance[channel], moments.variance *
                                               static_cast<float>(count) /
                                               static_cast<float>(freedom));
        }
      });
  return absl::OkStatus();
}

absl::Status CpuBackend::BatchNormGradient(const BatchNormArgs& args,
                                           const Tensor& dy,
                                           const LayerGradients& out) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const EngineLock lock(mutex_);
  const ChannelLayout layout(args);
  STOKER_RETURN_IF_ERROR(engine_.Reserve(2 * layout.all()));
  const int64_t count = layout.real();
  float* dx = Out(out.x);
  float* dscale = Out(out.weights);
  float* dbias = Out(out.bias);
  engine_.ForEach(
      layout.channels(), 6 * layout.all(), [&](int64_t channel, int thread) {
        mutex_.AssertHeld();
        float* x = engine_.scratch(thread);
        float* grad = x + layout.all();
        layout.Gather(In(args.x), channel, x);
        layout.Gather(In(dy), channel, grad);
        const ChannelMoments moments(args, channel, x, count);
        const float grad_sum = simd::Sum(grad, count);
        const float projection =
            simd::CenteredDot(x, moments.mean, grad, 0, count) *
            moments.inverse_deviation;
        if (dbias != nullptr) dbias[channel] = grad_sum;
        if (dscale != nullptr) dscale[channel] = projection;
        if (dx == nullptr) return;

        const float gain = In(args.scale)[channel] * moments.inverse_deviation;
        // In training, the gradient also flows through the batch's mean and
        // variance.
        const float feedback = args.mean == nullptr && count > 0
                                   ? -gain / static_cast<float>(count)
                                   : 0;
        simd::ApplyAffine(
            {.center = moments.mean,
             .scale = feedback * projection * moments.inverse_deviation,
             .shift = feedback * grad_sum,
             .y_scale = gain},
            x, grad, count, x);
        std::fill(x + count, x + layout.all(), 0.0F);
        layout.Scatter(x, channel, dx);
      });
  return absl::OkStatus();
}

}  // namespace stoker::internal
