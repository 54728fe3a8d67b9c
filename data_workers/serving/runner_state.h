// What one of a batcher's runner threads is doing, as other threads see it.

#ifndef STOKER_DATA_WORKERS_SERVING_RUNNER_STATE_H_
#define STOKER_DATA_WORKERS_SERVING_RUNNER_STATE_H_

#include <string>
#include <vector>

#include "data_workers/serving/request.h"
#include "workspace/base/stall_schedule.h"
#include "workspace/base/text.h"

namespace stoker::internal {

// A runner is busy from the time that it takes a batch until the callbacks of
// that batch have returned. The watcher reads this state to expire the requests
// of a running batch, and to report a batch that is slow. It changes under the
// scheduler's lock, and only the runner itself changes parts().
class RunnerState {
 public:
  explicit RunnerState(int index) : index_(index) {}

  // The batch is first reported when it has taken `first_report`.
  void BeginBatch(TimePoint now, absl::Duration first_report) {
    is_busy_ = true;
    busy_since_ = now;
    reports_ = StallSchedule(first_report);
  }
  void EndBatch() { is_busy_ = false; }

  // The next three need is_busy().
  bool TakeReport(TimePoint now) {
    return reports_.TakeReport(absl::FromChrono(now - busy_since_));
  }
  TimePoint next_report() const { return After(busy_since_, reports_.next()); }
  std::string Describe(TimePoint now) const {
    return Cat("runner ", index_, " has spent ",
               FormatSeconds(absl::FromChrono(now - busy_since_)),
               parts_.empty()
                   ? " on a batch, and is in a callback"
                   : Cat(" on a batch of ", parts_.size(), " requests"));
  }

  int64_t CountSamples() const {
    int64_t samples = 0;
    for (const RequestPart& part : parts_) samples += part.count;
    return samples;
  }

  TimePoint busy_since() const { return busy_since_; }
  int index() const { return index_; }
  bool is_busy() const { return is_busy_; }
  // The parts of the batch. It is empty again during the callbacks.
  std::vector<RequestPart>& parts() { return parts_; }

 private:
  int index_;
  std::vector<RequestPart> parts_;
  bool is_busy_ = false;
  TimePoint busy_since_;
  StallSchedule reports_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_RUNNER_STATE_H_
