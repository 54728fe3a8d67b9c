// The requests that wait for a batch.

#ifndef STOKER_DATA_WORKERS_SERVING_REQUEST_QUEUE_H_
#define STOKER_DATA_WORKERS_SERVING_REQUEST_QUEUE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "data_workers/serving/request.h"

namespace stoker::internal {

// Holds requests in their order of arrival, and decides when a batch is due and
// which samples go into it. A request stays until all its samples have been
// taken or it has been answered, and Prune has run. Not safe for several
// threads.
class RequestQueue {
 public:
  // `options` must outlive the queue.
  explicit RequestQueue(const BatcherOptions& options) : options_(options) {}

  // An empty queue has room for any request.
  bool HasRoomFor(const ServedRequest& request) const;
  // Returns whether the request makes the next batch due sooner.
  bool Push(std::shared_ptr<ServedRequest> request);

  // Whether a full batch waits, or some request has waited long enough.
  bool IsBatchDue(TimePoint now) const {
    return now >= start_by_ || samples_ >= options_.max_batch_size;
  }
  // Appends to `parts` the oldest request and those that can share its batch,
  // and returns the function for that batch. This is `current`, unless the
  // oldest request is split and began with another. Needs a request.
  std::shared_ptr<const BatchFunction> TakeBatch(
      const std::shared_ptr<const BatchFunction>& current, TimePoint now,
      std::vector<RequestPart>& parts);
  // Removes the requests that need no batch any more.
  void Prune();

  bool empty() const { return requests_.empty(); }
  const std::vector<std::shared_ptr<ServedRequest>>& requests() const {
    return requests_;
  }
  // The samples that are in no batch yet.
  int64_t samples() const { return samples_; }
  int64_t bytes() const { return bytes_; }
  // The earliest `start_by` of the requests.
  TimePoint start_by() const { return start_by_; }

 private:
  void Count(const ServedRequest& request);

  const BatcherOptions& options_;
  std::vector<std::shared_ptr<ServedRequest>> requests_;
  int64_t samples_ = 0;
  int64_t bytes_ = 0;
  TimePoint start_by_ = TimePoint::max();
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_REQUEST_QUEUE_H_
