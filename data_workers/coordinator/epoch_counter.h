// Which epoch a source is in, and what became of each epoch's samples.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_EPOCH_COUNTER_H_
#define STOKER_DATA_WORKERS_COORDINATOR_EPOCH_COUNTER_H_

#include <cstddef>
#include <cstdint>
#include <deque>

#include "data_workers/coordinator/source_plan.h"
#include "data_workers/workers/call.h"
#include "stoker/data_workers.h"

namespace stoker::internal {

// Keeps the EpochCounts of the latest epochs, and decides from them whether the
// source goes on. Each epoch lies between a Begin and an End. Not safe for
// several threads.
class EpochCounter {
 public:
  explicit EpochCounter(const SourcePlan& plan)
      : num_epochs_(plan.options.epochs),
        shares_move_(plan.shares_move),
        epoch_(plan.start ? plan.start->epoch : 0),
        has_samples_(plan.start && plan.start->position > 0) {}

  // Begins epoch(). Returns false if the source has had all its epochs.
  bool Begin() {
    if (num_epochs_ != kEndlessEpochs && epoch_ >= num_epochs_) return false;
    if (history_.size() == kEpochsRemembered) history_.pop_front();
    history_.push_back({.epoch = epoch_});
    return true;
  }

  // Moves on to the next epoch. Needs MayContinue().
  void End() {
    empty_epochs_in_a_row_ = has_samples_ ? 0 : empty_epochs_in_a_row_ + 1;
    has_samples_ = false;
    ++epoch_;
  }

  // An epoch without samples ends the source, unless other ranks may have had
  // them all. Even that is believed only for a limited number of epochs.
  bool MayContinue() const {
    return has_samples_ ||
           (shares_move_ && empty_epochs_in_a_row_ < kMostEmptyEpochs);
  }
  // Whether another epoch would begin if this one ended now.
  bool HasNext() const { return MayContinue() && epoch_ + 1 != num_epochs_; }

  void CountCall(const CallCounts& call) {
    EpochCounts& counts = current();
    counts.skipped += call.skipped;
    counts.dropped += call.dropped;
    counts.filtered += call.filtered;
    counts.repeated += call.repeated;
  }

  // Counts a batch that goes into the queue. Even if it is empty on this rank,
  // `info` may show that other ranks have samples in the step.
  void CountBatch(int64_t size, const BatchInfo& info) {
    current().delivered += size;
    if (info.global_end > info.global_begin) has_samples_ = true;
  }

  int64_t epoch() const { return epoch_; }
  EpochCounts& current() { return history_.back(); }
  const std::deque<EpochCounts>& history() const { return history_; }

 private:
  static constexpr size_t kEpochsRemembered = 1000;
  static constexpr int64_t kMostEmptyEpochs = 1000;

  const int64_t num_epochs_;
  const bool shares_move_;
  int64_t epoch_;
  bool has_samples_;  // In this epoch, counting those before a resume.
  int64_t empty_epochs_in_a_row_ = 0;
  std::deque<EpochCounts> history_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_EPOCH_COUNTER_H_
