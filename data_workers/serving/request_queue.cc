#include "data_workers/serving/request_queue.h"

#include <algorithm>
#include <utility>

namespace stoker::internal {
namespace {

// The requests that a batch passes over, from either end of the queue, before
// it goes with the samples that it has.
constexpr int kMostPassedOver = 1024;

}  // namespace

// A batch while its requests are chosen.
class RequestQueue::Draft {
 public:
  Draft(const BatcherOptions& options, const Function& current, TimePoint now,
        std::vector<RequestPart>& parts)
      : options_(options), current_(current), now_(now), parts_(parts) {}

  // How many samples of `request` can join, which may be none.
  int64_t RoomFor(const ServedRequest& request) const {
    const int64_t room = options_.max_batch_size - samples_;
    const bool splits = request.size > options_.max_batch_size;
    if (request.size > room && !splits) return 0;
    if (!parts_.empty() &&
        (FunctionOf(request) != function_ ||
         !CanShareBatch(options_, *parts_[0].request, request))) {
      return 0;
    }
    return std::min(room, request.size - request.taken);
  }

  void Add(const std::shared_ptr<ServedRequest>& request, int64_t count) {
    if (parts_.empty()) function_ = FunctionOf(*request);
    parts_.push_back({request, request->taken, count});
    samples_ += count;
    deadline_ = std::min(deadline_, request->deadline);
  }

  // No later part may put those that it has so far in doubt.
  void PromiseDeadline() { promised_ = deadline_; }

  bool is_full() const { return samples_ == options_.max_batch_size; }
  int64_t samples() const { return samples_; }
  TimePoint now() const { return now_; }
  TimePoint deadline() const { return deadline_; }  // The parts' earliest.
  TimePoint promised() const { return promised_; }
  const Function& function() const { return function_; }

 private:
  const Function& FunctionOf(const ServedRequest& request) const {
    return request.function != nullptr ? request.function : current_;
  }

  const BatcherOptions& options_;
  const Function& current_;
  const TimePoint now_;
  std::vector<RequestPart>& parts_;
  Function function_;
  int64_t samples_ = 0;
  TimePoint deadline_ = TimePoint::max();
  TimePoint promised_ = TimePoint::max();
};

bool RequestQueue::HasRoomFor(const ServedRequest& request) const {
  return empty() || (request.size <= options_.max_queued_samples - samples_ &&
                     request.bytes <= options_.max_queued_bytes - bytes_);
}

bool RequestQueue::Push(RequestList node) {
  ServedRequest& request = *node.front();
  request.start_by = request.arrival;
  if (options_.max_delay > absl::ZeroDuration()) {
    const auto timeout = request.deadline - request.arrival;
    const auto spare = timeout - 2 * cost_.AtMost(options_.max_batch_size);
    request.start_by =
        After(request.arrival,
              std::min(options_.max_delay,
                       absl::FromChrono(std::min(timeout / 2, spare))));
  }
  const bool was_short = samples_ < options_.max_batch_size;
  const bool is_most_urgent = was_short && request.start_by < start_by();
  request.in_queue = node.begin();
  requests_.splice(requests_.end(), node);
  samples_ += request.size;
  bytes_ += request.bytes;
  start_by_ = std::min(start_by_, request.start_by);
  return is_most_urgent || (was_short && samples_ >= options_.max_batch_size);
}

void RequestQueue::Remove(ServedRequest& request) {
  if (!request.in_queue.has_value()) return;
  samples_ -= request.size - request.taken;
  bytes_ -= request.bytes;
  start_by_is_stale_ = start_by_is_stale_ || request.start_by == start_by_;
  requests_.erase(*std::exchange(request.in_queue, std::nullopt));
}

// It is asked for only while less than a batch waits, so the loop is short.
TimePoint RequestQueue::start_by() {
  if (std::exchange(start_by_is_stale_, false)) {
    start_by_ = TimePoint::max();
    for (const std::shared_ptr<ServedRequest>& request : requests_) {
      start_by_ = std::min(start_by_, request->start_by);
    }
  }
  return start_by_;
}

RequestQueue::Function RequestQueue::TakeBatch(
    const Function& current, TimePoint now, OnShed on_shed,
    std::vector<RequestPart>& parts) {
  Draft draft(options_, current, now, parts);
  const bool has_backlog = samples_ > options_.max_batch_size;
  if (TakeOldest(draft)) return draft.function();
  TakeNewest(draft, &BatchCost::AtMost, on_shed);
  if (has_backlog && draft.samples() > 0) return draft.function();
  // Requests in doubt may now join, since they take the place of none that is
  // sure to finish.
  draft.PromiseDeadline();
  ServedRequest* last_resort = TakeNewest(draft, &BatchCost::Usually, on_shed);
  // If no request ran, an estimate that has become too high would never be
  // corrected.
  if (draft.samples() == 0 && last_resort != nullptr) {
    requests_.splice(requests_.begin(), requests_, *last_resort->in_queue);
    Take(*last_resort, draft);
  }
  return draft.function();
}

bool RequestQueue::TakeOldest(Draft& draft) {
  // Behind a backlog, a whole batch of margin absorbs a function's uneven
  // times.
  const int64_t size = std::min(samples_, options_.max_batch_size);
  const auto batch = cost_.AtMost(size);
  const auto margin = samples_ > size ? batch : BatchCost::Duration::zero();
  int passed_over = 0;
  for (auto next = requests_.begin(); next != requests_.end() &&
                                      !draft.is_full() &&
                                      passed_over < kMostPassedOver;) {
    ServedRequest& request = **next++;
    if (draft.RoomFor(request) == 0) {
      ++passed_over;
      continue;
    }
    // A request that has begun needs no margin, since dropping it wastes its
    // first parts.
    const auto needed =
        request.taken > 0
            ? cost_.AtLeast(WorkOf(request))
            : margin + std::max(batch, cost_.AtMost(WorkOf(request)));
    if (request.deadline - draft.now() <= needed) return false;
    Take(request, draft);
  }
  return true;
}

ServedRequest* RequestQueue::TakeNewest(Draft& draft, Estimate estimate,
                                        OnShed on_shed) {
  ServedRequest* last_resort = nullptr;
  int passed_over = 0;
  for (auto end = requests_.end(); end != requests_.begin() &&
                                   !draft.is_full() &&
                                   passed_over < kMostPassedOver;) {
    ServedRequest& request = **std::prev(end);
    const int64_t work = WorkOf(request);
    const auto time_left = request.deadline - draft.now();
    const auto least = cost_.AtLeast(work);
    const bool tests_estimate = last_resort == nullptr && request.taken == 0 &&
                                time_left.count() > 0 &&
                                request.deadline - request.arrival <= least;
    if (time_left <= least && !tests_estimate) {
      Remove(request);
      on_shed(request);
      continue;
    }
    const int64_t count = draft.RoomFor(request);
    const int64_t size = draft.samples() + count;
    if (count == 0 || time_left <= (cost_.*estimate)(draft.samples() + work) ||
        draft.deadline() - draft.now() <= (cost_.*estimate)(size) ||
        draft.promised() - draft.now() <= cost_.AtMost(size)) {
      if (last_resort == nullptr) last_resort = &request;
      ++passed_over;
      --end;
      continue;
    }
    Take(request, draft);
    // The rest of a split request comes first in the next batch.
    if (request.in_queue.has_value()) {
      requests_.splice(requests_.begin(), requests_, *request.in_queue);
    }
  }
  return last_resort;
}

void RequestQueue::Take(ServedRequest& request, Draft& draft) {
  const int64_t count = draft.RoomFor(request);
  draft.Add(**request.in_queue, count);
  request.taken += count;
  samples_ -= count;
  if (count < request.size) request.function = draft.function();
  if (request.taken == request.size) {
    Remove(request);
    return;
  }
  request.start_by = std::min(request.start_by, draft.now());
  start_by_ = std::min(start_by_, request.start_by);
}

int64_t RequestQueue::WorkOf(const ServedRequest& request) const {
  const int64_t left = request.size - request.taken;
  return std::max(std::min(left, options_.max_batch_size),
                  left / options_.num_runners);
}

}  // namespace stoker::internal
