// The size of each batch of a stream, by its index.

#ifndef STOKER_DATA_WORKERS_BATCHING_BATCH_SCHEDULE_H_
#define STOKER_DATA_WORKERS_BATCHING_BATCH_SCHEDULE_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace stoker::internal {

class BatchSchedule {
 public:
  explicit BatchSchedule(int64_t size) : steps_{{0, size}} {}

  // Sets the size from batch `first` on, and forgets any later changes.
  void Change(int64_t first, int64_t size) {
    while (!steps_.empty() && steps_.back().first >= first) steps_.pop_back();
    steps_.push_back({first, size});
  }

  int64_t SizeOf(int64_t batch) const {
    auto step = steps_.rbegin();
    while (step->first > batch) ++step;
    return step->size;
  }

  // The sizes of batches `begin` to `end` - 1, added up.
  int64_t SamplesIn(int64_t begin, int64_t end) const {
    int64_t samples = 0;
    for (auto step = steps_.rbegin(); begin < end; ++step) {
      if (step->first >= end) continue;
      const int64_t from = std::max(begin, step->first);
      samples += (end - from) * step->size;
      end = from;
    }
    return samples;
  }

 private:
  struct Step {
    int64_t first;
    int64_t size;
  };

  std::vector<Step> steps_;  // Sorted by `first`, from batch 0 on.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_BATCH_SCHEDULE_H_
