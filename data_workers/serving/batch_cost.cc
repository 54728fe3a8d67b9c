#include "data_workers/serving/batch_cost.h"

#include <algorithm>
#include <span>

namespace stoker::internal {

void BatchCost::Record(int64_t samples, Duration time) {
  timings_[recorded_++ % kRemembered] = {static_cast<double>(samples),
                                         static_cast<double>(time.count())};
  if (recorded_ > kOutliers) Fit();
}

void BatchCost::Fit() {
  std::array<Timing, kRemembered> copy = timings_;
  std::span<Timing> usual(copy.data(),
                          std::min<int64_t>(recorded_, kRemembered));
  for (int i = 0; i < kOutliers; ++i) {
    *std::ranges::max_element(usual, {}, &Timing::nanos) = usual.front();
    usual = usual.subspan(1);
  }

  Timing mean;
  for (const Timing& timing : usual) {
    mean.samples += timing.samples;
    mean.nanos += timing.nanos;
  }
  mean.samples /= static_cast<double>(usual.size());
  mean.nanos /= static_cast<double>(usual.size());
  // This is a least-squares slope. While the sizes hardly vary, it tends to the
  // guess that the fixed part costs as much as eight samples.
  double variance = 0.25;
  double covariance = variance * mean.nanos / (mean.samples + 8);
  for (const Timing& timing : usual) {
    const double more = timing.samples - mean.samples;
    variance += more * more;
    covariance += more * (timing.nanos - mean.nanos);
  }
  nanos_per_sample_ =
      std::clamp(covariance / variance, 0.0, mean.nanos / mean.samples);

  const auto fixed_part = [this](const Timing& timing) {
    return timing.nanos - nanos_per_sample_ * timing.samples;
  };
  std::ranges::sort(usual, {}, fixed_part);
  least_fixed_nanos_ = fixed_part(usual.front());
  median_fixed_nanos_ = fixed_part(usual[usual.size() / 2]);
  most_fixed_nanos_ = fixed_part(usual.back());
}

BatchCost::Duration BatchCost::AtLeast(int64_t samples) const {
  return Estimate(samples, least_fixed_nanos_);
}

BatchCost::Duration BatchCost::AtMost(int64_t samples) const {
  // The tenth is for the batches that were left out of the fit.
  return Estimate(samples, most_fixed_nanos_) * 11 / 10;
}

BatchCost::Duration BatchCost::Usually(int64_t samples) const {
  return std::min(Estimate(samples, median_fixed_nanos_) * 11 / 10,
                  Estimate(samples, most_fixed_nanos_));
}

BatchCost::Duration BatchCost::Estimate(int64_t samples,
                                        double fixed_nanos) const {
  constexpr double kLongest = 1e17;  // Three years, far from an overflow.
  const int64_t batches = (samples - 1) / max_batch_size_ + 1;
  const double nanos = static_cast<double>(batches) * fixed_nanos +
                       static_cast<double>(samples) * nanos_per_sample_;
  return Duration(static_cast<int64_t>(std::clamp(nanos, 0.0, kLongest)));
}

}  // namespace stoker::internal
