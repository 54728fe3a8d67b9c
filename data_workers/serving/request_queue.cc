#include "data_workers/serving/request_queue.h"

#include <algorithm>
#include <utility>

namespace stoker::internal {

bool RequestQueue::HasRoomFor(const ServedRequest& request) const {
  return empty() || (request.size <= options_.max_queued_samples - samples_ &&
                     request.bytes <= options_.max_queued_bytes - bytes_);
}

bool RequestQueue::Push(std::shared_ptr<ServedRequest> request) {
  const bool is_most_urgent = request->start_by < start_by_;
  const bool was_short = samples_ < options_.max_batch_size;
  Count(*requests_.emplace_back(std::move(request)));
  return is_most_urgent || (was_short && samples_ >= options_.max_batch_size);
}

std::shared_ptr<const BatchFunction> RequestQueue::TakeBatch(
    const std::shared_ptr<const BatchFunction>& current, TimePoint now,
    std::vector<RequestPart>& parts) {
  const ServedRequest& oldest = *requests_.front();
  const auto function_for = [&](const ServedRequest& request) -> const auto& {
    return request.function != nullptr ? request.function : current;
  };
  std::shared_ptr<const BatchFunction> function = function_for(oldest);
  int64_t room = options_.max_batch_size;
  for (size_t i = 0; i < requests_.size() && room > 0; ++i) {
    ServedRequest& request = *requests_[i];
    const bool splits = request.size > options_.max_batch_size;
    if ((request.size > room && !splits) || function_for(request) != function ||
        !CanShareBatch(options_, oldest, request)) {
      continue;
    }
    const int64_t count = std::min(room, request.size - request.taken);
    parts.push_back({requests_[i], request.taken, count});
    request.taken += count;
    room -= count;
    if (splits) {
      request.function = function;
      request.start_by = now;
    }
  }
  Prune();
  return function;
}

void RequestQueue::Prune() {
  std::erase_if(requests_, [](const std::shared_ptr<ServedRequest>& request) {
    return request->answered || request->taken == request->size;
  });
  samples_ = 0;
  bytes_ = 0;
  start_by_ = TimePoint::max();
  for (const std::shared_ptr<ServedRequest>& request : requests_) {
    Count(*request);
  }
}

void RequestQueue::Count(const ServedRequest& request) {
  samples_ += request.size - request.taken;
  bytes_ += request.bytes;
  start_by_ = std::min(start_by_, request.start_by);
}

}  // namespace stoker::internal
