// Normalising rows, and the channels of a batch.

#include <cmath>

#include "gpu/kernels/calls.h"
#include "gpu/kernels/values.cuh"

namespace stoker::internal::gpu::kernels {
namespace {

// Computes (x - center) * scale + shift + dy * dy_scale. Both a normalised
// value and its gradient have this form.
struct Affine {
  __device__ float operator()(float x) const {
    return fmaf(x - center, scale, shift);
  }
  __device__ float operator()(float x, float dy) const {
    return fmaf(dy, dy_scale, (*this)(x));
  }

  float center = 0;
  float scale = 1;
  float shift = 0;
  float dy_scale = 0;
};

// The values that are normalised together. `place` says where each lies.
template <typename Place>
struct Group {
  // Computes the mean and the variance in two passes. The one-pass formula,
  // E[x^2] - E[x]^2, loses precision by cancellation.
  __device__ void Measure(bool center) {
    const auto n = static_cast<float>(count);
    if (center)
      mean = team.Sum(count, [&](int64_t i) { return x[place(i)]; }) / n;
    variance = team.Sum(count, [&](int64_t i) {
      const float gap = x[place(i)] - mean;
      return gap * gap;
    }) / n;
  }
  __device__ float InverseDeviation() const {
    return 1 / sqrtf(variance + epsilon);
  }
  __device__ float Sum(const float* dy) const {
    return team.Sum(count, [&](int64_t i) { return dy[place(i)]; });
  }
  // The sum of dy times the normalised x.
  __device__ float Projection(const float* dy) const {
    return InverseDeviation() * team.Sum(count, [&](int64_t i) {
      return (x[place(i)] - mean) * dy[place(i)];
    });
  }
  // Returns x's gradient, given that the mean and the variance also depend on
  // each value of x.
  __device__ Affine Gradient(float gain, float sum, float projection) const {
    const float feedback = -gain / static_cast<float>(count);
    return {mean, feedback * projection * InverseDeviation(), feedback * sum,
            gain};
  }

  Team team;
  const float* x;
  int64_t count;
  float epsilon;
  Place place;
  float mean = 0;
  float variance = 1;
};

struct RowPlace {
  __device__ int64_t operator()(int64_t i) const { return start + i; }
  int64_t start;
};

struct ChannelPlace {
  __device__ int64_t operator()(int64_t i) const {
    const int64_t sample = i / lines.inner;
    return (sample * (lines.width - 1) + channel) * lines.inner + i;
  }
  Lines lines;
  int64_t channel;
};

__device__ void NormalizeRow(const RowNormCall& call, int64_t row, Team team) {
  Group<RowPlace> group{
      team, call.x, call.width, call.epsilon, {row * call.width}};
  group.Measure(call.center);
  const float gain = group.InverseDeviation();
  Affine affine{group.mean, gain};
  if (call.dy != nullptr) {
    const float sum = call.center ? group.Sum(call.dy) : 0;
    affine = group.Gradient(gain, sum, group.Projection(call.dy));
  }
  for (int64_t i = team.rank; i < call.width; i += team.size) {
    const int64_t at = group.place(i);
    call.out[at] = call.dy != nullptr ? affine(call.x[at], call.dy[at])
                                      : affine(call.x[at]);
  }
  if (team.rank != 0) return;
  if (call.mean != nullptr) call.mean[row] = group.mean;
  if (call.inverse_deviation != nullptr) call.inverse_deviation[row] = gain;
}

__device__ void UpdateRunningStatistics(const BatchNormCall& call,
                                        const Group<ChannelPlace>& group) {
  const auto blend = [&](float* statistics, float value) {
    float& statistic = statistics[group.place.channel];
    statistic = statistic * call.momentum + value * (1 - call.momentum);
  };
  const int64_t freedom = call.unbiased ? group.count - 1 : group.count;
  if (call.running_mean != nullptr && group.count > 0) {
    blend(call.running_mean, group.mean);
  }
  if (call.running_variance != nullptr && freedom > 0) {
    blend(call.running_variance, group.variance *
                                     static_cast<float>(group.count) /
                                     static_cast<float>(freedom));
  }
}

// Leaves the channel's Affine in the scratch memory.
__device__ void MeasureChannel(const BatchNormCall& call, int64_t channel,
                               Team team) {
  Group<ChannelPlace> group{team,
                            call.x,
                            call.real_samples * call.lines.inner,
                            call.epsilon,
                            {call.lines, channel}};
  const bool own_statistics = call.mean == nullptr && group.count > 0;
  if (own_statistics) group.Measure(/*center=*/true);
  if (call.mean != nullptr) {
    group.mean = call.mean[channel];
    group.variance = call.variance[channel];
  }
  const float gain = call.scale[channel] * group.InverseDeviation();
  const float sum = call.gradient ? group.Sum(call.dy) : 0;
  const float projection = call.gradient ? group.Projection(call.dy) : 0;
  if (team.rank != 0) return;
  Affine& affine = static_cast<Affine*>(call.scratch)[channel];
  if (!call.gradient) {
    affine = {group.mean, gain, call.bias[channel]};
    return UpdateRunningStatistics(call, group);
  }
  affine = own_statistics ? group.Gradient(gain, sum, projection)
                          : Affine{group.mean, 0, 0, gain};
  if (call.dbias != nullptr) call.dbias[channel] = sum;
  if (call.dscale != nullptr) call.dscale[channel] = projection;
}

__device__ void ApplyToPlanes(const BatchNormCall& call, int64_t item) {
  const RowQuad at(item, call.lines.inner);
  const int64_t first = at.row * call.lines.inner + at.column;
  const int64_t sample = at.row / call.lines.width;
  const Affine affine = static_cast<const Affine*>(
      call.scratch)[at.row - sample * call.lines.width];
  Quad values = LoadQuad(call.x + first, at.left);
  if (!call.gradient) {
    for (float& value : values) value = affine(value);
  } else if (sample < call.real_samples) {
    const Quad dy = LoadQuad(call.dy + first, at.left);
    for (int i = 0; i < kQuad; ++i) values[i] = affine(values[i], dy[i]);
  } else {
    values = {};
  }
  StoreQuad(values, call.out + first, at.left);
}

}  // namespace

cudaError_t Launch(const Queue& queue, const RowNormCall& call) {
  return ForEachLine<NormalizeRow>(queue, call.rows, TeamSize(call.width),
                                   call);
}

size_t ScratchBytes(const BatchNormCall& call) {
  return call.lines.width * sizeof(Affine);
}

cudaError_t Launch(const Queue& queue, const BatchNormCall& call) {
  const Lines& lines = call.lines;
  const bool sums = call.gradient || call.mean == nullptr;
  STOKER_RETURN_IF_LAUNCH_FAILS(ForEachLine<MeasureChannel>(
      queue, lines.width, sums ? TeamSize(call.real_samples * lines.inner) : 1,
      call));
  if (call.out == nullptr) return cudaSuccess;
  return ForEachItem<ApplyToPlanes>(
      queue, lines.outer * lines.width * DivideUp(lines.inner, kQuad), call);
}

}  // namespace stoker::internal::gpu::kernels
