// The requests that wait for a batch.

#ifndef STOKER_DATA_WORKERS_SERVING_REQUEST_QUEUE_H_
#define STOKER_DATA_WORKERS_SERVING_REQUEST_QUEUE_H_

#include <cstdint>
#include <memory>
#include <vector>

#include <absl/functional/function_ref.h>

#include "data_workers/serving/batch_cost.h"
#include "data_workers/serving/request.h"

namespace stoker::internal {

// Holds requests in their order of arrival, and decides when a batch is due and
// which samples go into it.
//
// A batch takes the oldest requests for as long as they have time to spare.
// Once it meets one that has not, the batcher is overloaded, and running the
// oldest would spend the model on answers that come too late. The rest of the
// batch then takes the newest, and requests that cannot finish in time are
// shed. No call's work grows with the length of the queue. Not safe for several
// threads.
class RequestQueue {
 public:
  using Function = std::shared_ptr<const BatchFunction>;
  // Is told of a request that has left the queue because it cannot finish.
  using OnShed = absl::FunctionRef<void(ServedRequest&)>;

  // `options` must outlive the queue.
  explicit RequestQueue(const BatcherOptions& options)
      : options_(options), cost_(options.max_batch_size) {}

  // An empty queue has room for any request.
  bool HasRoomFor(const ServedRequest& request) const;
  // Takes over the one request in `node`, whose arrival and deadline are set.
  // Returns whether it makes the next batch due sooner.
  bool Push(RequestList node);
  // Does nothing if the request is not in the queue.
  void Remove(ServedRequest& request);

  // Whether a full batch waits, or some request has waited long enough.
  bool IsBatchDue(TimePoint now) {
    return samples_ >= options_.max_batch_size || now >= start_by();
  }
  // The earliest `start_by` of the requests.
  TimePoint start_by();
  // Fills the empty `parts` with requests that can share a batch, and returns
  // the function for it. This is `current`, unless a split request began with
  // another. No part is taken if all that were looked at are shed.
  Function TakeBatch(const Function& current, TimePoint now, OnShed on_shed,
                     std::vector<RequestPart>& parts);
  // Says how long the function took for a batch.
  void RecordBatch(int64_t samples, BatchCost::Duration time) {
    cost_.Record(samples, time);
  }

  bool empty() const { return requests_.empty(); }
  const std::shared_ptr<ServedRequest>& oldest() const {
    return requests_.front();
  }
  // The samples that are in no batch yet.
  int64_t samples() const { return samples_; }
  int64_t bytes() const { return bytes_; }

 private:
  class Draft;
  using Estimate = BatchCost::Duration (BatchCost::*)(int64_t samples) const;

  // Returns false if it stopped at a request that is short of time.
  bool TakeOldest(Draft& draft);
  // Takes those that finish in time by `estimate`. Returns the newest that it
  // has passed over, or null.
  ServedRequest* TakeNewest(Draft& draft, Estimate estimate, OnShed on_shed);
  void Take(ServedRequest& request, Draft& draft);
  // The samples of `request` that one runner must get through.
  int64_t WorkOf(const ServedRequest& request) const;

  const BatcherOptions& options_;
  BatchCost cost_;
  RequestList requests_;
  int64_t samples_ = 0;
  int64_t bytes_ = 0;
  TimePoint start_by_ = TimePoint::max();
  // Whether `start_by_` may be that of a request that has left.
  bool start_by_is_stale_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_REQUEST_QUEUE_H_
