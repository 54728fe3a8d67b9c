#include "data_workers/coordinator/thread_tuner.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace stoker::internal {

bool ThreadTuner::CountCall(TimePoint now) {
  constexpr std::chrono::milliseconds kShortestMeasurement{40};
  constexpr int kFewestCallsEach = 8;
  // Slow calls are measured on fewer, or each doubling would take minutes.
  constexpr std::chrono::milliseconds kLongMeasurement{500};
  ++calls_;
  if (is_settling_) return calls_ >= threads_;
  const int each = now - start_ >= kLongMeasurement ? 1 : kFewestCallsEach;
  return calls_ >= int64_t{each} * threads_ &&
         now - start_ >= kShortestMeasurement;
}

void ThreadTuner::Review(TimePoint now, absl::Duration busy) {
  // If the threads work for less than this share of their time, the consumer is
  // the bottleneck.
  constexpr double kLeastBusy = 0.75;
  constexpr double kLeastGain = 1.15;
  constexpr int64_t kMostBackoff = 512;
  const double seconds =
      std::chrono::duration<double>(now - std::exchange(start_, now)).count();
  const double at_work =
      absl::ToDoubleSeconds(busy - std::exchange(busy_at_start_, busy));
  const auto calls = static_cast<double>(std::exchange(calls_, 0));
  if (std::exchange(is_settling_, false)) return;

  const double rate = calls / seconds;
  const int earlier = std::exchange(earlier_threads_, 0);
  if (earlier > 0 && rate < kLeastGain * earlier_rate_) {
    Change(earlier);
    reviews_to_skip_ = backoff_;
    backoff_ = std::min(2 * backoff_, kMostBackoff);
  } else if (reviews_to_skip_ > 0) {
    --reviews_to_skip_;
  } else if (threads_ < most_ && at_work >= kLeastBusy * seconds * threads_) {
    earlier_threads_ = threads_;
    earlier_rate_ = rate;
    Change(std::min(2 * threads_, most_));
  }
}

void ThreadTuner::Cap(int threads) {
  most_ = threads;
  Change(std::min(threads_, threads));
}

void ThreadTuner::Change(int threads) {
  threads_ = threads;
  is_settling_ = true;
}

}  // namespace stoker::internal
