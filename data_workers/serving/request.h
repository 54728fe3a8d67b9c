// One caller's request, and the checks that it and the options must pass.

#ifndef STOKER_DATA_WORKERS_SERVING_REQUEST_H_
#define STOKER_DATA_WORKERS_SERVING_REQUEST_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stoker/request_batcher.h"

namespace stoker::internal {

struct ServedRequest;
using RequestList = std::list<std::shared_ptr<ServedRequest>>;
using RequestsByExpiry =
    std::multimap<TimePoint, std::shared_ptr<ServedRequest>>;

struct ServedRequest {
  std::vector<Tensor> inputs;  // In the order of BatcherOptions::inputs.
  int64_t size = 0;
  int64_t bytes = 0;
  TimePoint arrival;
  TimePoint start_by;  // When it stops waiting for a fuller batch.
  TimePoint deadline;
  std::function<void(Response)> done;

  // The fields from here on change under the scheduler's lock. A runner reads
  // `answered` without it.
  std::atomic<bool> answered = false;
  RequestsByExpiry::iterator expiry;  // Valid until it is answered.
  std::optional<RequestList::iterator> in_queue;
  int64_t taken = 0;  // Samples that have gone into batches.
  // A request that is split keeps the function of its first part, the samples
  // that have results, and those results by their first sample.
  std::shared_ptr<const BatchFunction> function;
  int64_t finished = 0;
  std::map<int64_t, NamedTensors> parts;

  // These two are set while the request is in an AnswerList.
  Response response;
  std::shared_ptr<ServedRequest> next_answered;
};

// Requests whose callbacks are due, in order. It allocates nothing, so that a
// request can be told that the memory has run out.
class AnswerList {
 public:
  void Add(std::shared_ptr<ServedRequest> request, Response response);
  // Null if there is none.
  std::shared_ptr<ServedRequest> TakeFirst();

 private:
  std::shared_ptr<ServedRequest> first_;
  ServedRequest* last_ = nullptr;
};

// The samples of one request that are in one batch.
struct RequestPart {
  std::shared_ptr<ServedRequest> request;
  int64_t begin = 0;
  int64_t count = 0;
};

absl::Status CheckBatcherOptions(const BatcherOptions& options);

// The inputs' names, and then those of their lengths.
std::vector<std::string> BatchBlobNames(const BatcherOptions& options);

// Checks `inputs`, and returns a request in which the inputs, size and bytes
// are set.
absl::StatusOr<std::shared_ptr<ServedRequest>> MakeServedRequest(
    const BatcherOptions& options, const NamedTensors& inputs);

bool CanShareBatch(const BatcherOptions& options, const ServedRequest& a,
                   const ServedRequest& b);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_REQUEST_H_
