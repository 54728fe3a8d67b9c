// Finds how many threads a source should have, by trying more.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_THREAD_TUNER_H_
#define STOKER_DATA_WORKERS_COORDINATOR_THREAD_TUNER_H_

#include <cstdint>

#include <absl/time/time.h>

#include "stoker/clock.h"

namespace stoker::internal {

// While the threads are busy, the tuner doubles their number and measures the
// rate of calls. If the rate has not risen, it returns to the earlier number,
// and waits longer before each new try. The cores are no limit, since threads
// may be waiting for storage. Not safe for several threads.
class ThreadTuner {
 public:
  static constexpr int kMostThreads = 128;

  // Counts a call that has returned, and says whether Review is due.
  bool CountCall(TimePoint now);
  // `busy` is the threads' time at work so far, summed.
  void Review(TimePoint now, absl::Duration busy);
  // Limits the number to `threads`, because the system has refused one more.
  void Cap(int threads);

  int threads() const { return threads_; }

 private:
  void Change(int threads);

  int threads_ = 1;
  int most_ = kMostThreads;
  int64_t calls_ = 0;
  // The first calls after a change are not measured.
  bool is_settling_ = true;
  TimePoint start_;
  absl::Duration busy_at_start_;
  // While a higher number is being tried, these hold the earlier number and its
  // rate.
  int earlier_threads_ = 0;
  double earlier_rate_ = 0;
  int64_t reviews_to_skip_ = 0;
  // The number of reviews to skip after the next try that fails.
  int64_t backoff_ = 4;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_THREAD_TUNER_H_
