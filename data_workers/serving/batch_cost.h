// How long a batcher's function takes, learnt from its latest batches.

#ifndef STOKER_DATA_WORKERS_SERVING_BATCH_COST_H_
#define STOKER_DATA_WORKERS_SERVING_BATCH_COST_H_

#include <array>
#include <chrono>
#include <cstdint>

namespace stoker::internal {

// Models a batch's time as a fixed part plus a part for each sample. The two
// slowest of the latest batches are left out, so that a cold start or a pause
// sheds nothing, and every estimate is zero until the third batch. Not safe for
// several threads.
class BatchCost {
 public:
  using Duration = std::chrono::nanoseconds;

  // `max_batch_size` is where a request is split.
  explicit BatchCost(int64_t max_batch_size)
      : max_batch_size_(max_batch_size) {}

  void Record(int64_t samples, Duration time);

  // Bounds for the time that `samples` take, in as many batches as they need.
  Duration AtLeast(int64_t samples) const;
  Duration AtMost(int64_t samples) const;
  // The time that most batches keep to.
  Duration Usually(int64_t samples) const;

 private:
  static constexpr int kRemembered = 16;
  static constexpr int kOutliers = 2;

  struct Timing {
    double samples = 0;
    double nanos = 0;
  };

  void Fit();
  Duration Estimate(int64_t samples, double fixed_nanos) const;

  const int64_t max_batch_size_;
  std::array<Timing, kRemembered> timings_;  // A ring.
  int64_t recorded_ = 0;
  double nanos_per_sample_ = 0;
  double least_fixed_nanos_ = 0;
  double median_fixed_nanos_ = 0;
  double most_fixed_nanos_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_BATCH_COST_H_
