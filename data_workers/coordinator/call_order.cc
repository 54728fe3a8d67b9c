#include "data_workers/coordinator/call_order.h"

#include <algorithm>
#include <utility>

namespace stoker::internal {

CallOrder::CallOrder(Order order, int num_workers)
    : order_(order), lanes_(num_workers) {
  BeginEpoch();
}

void CallOrder::BeginEpoch() {
  int64_t first = 0;
  for (Lane& lane : lanes_) lane = {.next = first++};
  lanes_ended_ = 0;
  first_unstarted_ = 0;
  head_ = 0;
}

bool CallOrder::EpochIsOver() const {
  return lanes_ended_ == lanes_.size() && window_.empty();
}

int64_t CallOrder::NextIndex(int worker_id) const {
  return order_ == Order::kRoundRobin ? lanes_[worker_id].next
                                      : first_unstarted_;
}

int64_t CallOrder::EarliestRunning() const {
  int64_t earliest = kNone;
  for (const Lane& lane : lanes_) earliest = std::min(earliest, lane.running);
  return earliest;
}

bool CallOrder::HasCallFor(int worker_id) const {
  const int64_t index = NextIndex(worker_id);
  if (lanes_[worker_id].saw_end_at != kNone || index >= failed_index_) {
    return false;
  }
  // In round robin, idle workers start in the order of their calls. Otherwise
  // one worker could fill the buffer with chunks that cannot be used yet.
  const auto goes_first = [index](const Lane& lane) {
    return lane.next < index && lane.running == kNone &&
           lane.saw_end_at == kNone;
  };
  return order_ != Order::kRoundRobin ||
         std::none_of(lanes_.begin(), lanes_.end(), goes_first);
}

bool CallOrder::Awaits(int worker_id) const {
  if (order_ == Order::kAsReady) return EarliestRunning() == kNone;
  return NextIndex(worker_id) == head_;
}

int64_t CallOrder::Start(int worker_id) {
  const int64_t index = NextIndex(worker_id);
  Lane& lane = lanes_[worker_id];
  ++calls_not_popped_;
  lane.running = index;
  lane.next = index + std::ssize(lanes_);
  first_unstarted_ = std::max(first_unstarted_, index + 1);
  return index;
}

bool CallOrder::PassAtOnce(const CallResult& result) {
  if (!window_.empty() || lanes_ended_ > 0 || failed_index_ != kNone ||
      !result.error.ok() || result.saw_end ||
      (order_ != Order::kAsReady && result.index != head_)) {
    return false;
  }
  lanes_[result.worker_id].running = kNone;
  --calls_not_popped_;
  ++head_;
  return true;
}

void CallOrder::Finish(CallResult result) {
  Lane& lane = lanes_[result.worker_id];
  lane.running = kNone;
  const bool failed = !result.error.ok();
  if (failed) {
    failed_index_ = std::min(failed_index_, result.index);
  } else if (result.saw_end) {
    lane.saw_end_at = result.index;
    ++lanes_ended_;
  }
  held_weight_ += result.weight;
  held_bytes_ += result.bytes;
  if (order_ != Order::kAsReady) {
    const int64_t place = result.index - head_;
    while (std::ssize(window_) <= place) window_.Push(std::nullopt);
    window_[place] = std::move(result);
  } else if (!failed) {
    window_.Push(std::move(result));
  } else if (result.index == failed_index_) {
    failure_ = std::move(result);
  }
}

void CallOrder::SkipCallsNeverMade() {
  while (!EpochIsOver() && lanes_[head_ % lanes_.size()].saw_end_at < head_) {
    if (!window_.empty()) window_.Pop();
    ++head_;
  }
}

CallResult CallOrder::Release(std::optional<CallResult>& held) {
  --calls_not_popped_;
  held_weight_ -= held->weight;
  held_bytes_ -= held->bytes;
  failure_popped_ = !held->error.ok();
  return *std::move(held);
}

std::optional<CallResult> CallOrder::Pop() {
  if (failure_popped_) return std::nullopt;
  if (order_ == Order::kRoundRobin) SkipCallsNeverMade();
  if (!window_.empty() && window_[0].has_value()) {
    ++head_;
    std::optional<CallResult> result = window_.Pop();
    return Release(result);
  }
  if (failure_.has_value() && EarliestRunning() > failed_index_) {
    return Release(failure_);
  }
  return std::nullopt;
}

void CallOrder::Abandon(std::vector<OwnedBatch>& chunks) {
  while (!window_.empty()) {
    if (std::optional<CallResult> result = window_.Pop()) {
      chunks.push_back(std::move(result->chunk));
    }
  }
}

}  // namespace stoker::internal
