// Gathers the requests of many callers into batches for one function.
//
//   auto batcher = ValueOrThrow(RequestBatcher::Create(options, run_model));
//   Response response = batcher->Submit({{"x", x}}).get();

#ifndef STOKER_REQUEST_BATCHER_H_
#define STOKER_REQUEST_BATCHER_H_

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/batch.h"
#include "stoker/context.h"
#include "stoker/status.h"
#include "stoker/tensor.h"

namespace stoker {

namespace internal {
class RequestScheduler;
}  // namespace internal
#pragma GCC visibility push(default)

// In a sample's shape: a size that each request may choose.
inline constexpr int64_t kAnySize = -1;

// Lets requests share a batch whatever their length, which is the first size of
// a sample. The function must give the same results with the padding.
struct RequestPadding {
  double value = 0;
  int64_t multiple_of = 1;  // The batch's length is rounded up to this.
  // If not empty, an int64 blob that the batch gets, with each real length.
  std::string lengths;
  // Outputs that have the padded length as axis 1, and are cut back to the
  // request's own.
  std::vector<std::string> trimmed_outputs;
};

// What each request holds: a host tensor whose axis 0 counts samples.
struct RequestInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // Requests share a batch only if they agree in each size that is not padded.
  Shape sample_shape;
  std::optional<RequestPadding> padding;
};

struct BatcherOptions {
  std::string name = "serving";  // For reports and metrics.
  std::vector<RequestInput> inputs;
  std::shared_ptr<Context> context;  // Null: a new one.

  // In samples. A larger request is split, and its results are joined.
  int64_t max_batch_size = 32;
  // How long a request waits for a fuller batch while a runner is free, and at
  // most half of its timeout. 0 takes whatever is waiting.
  absl::Duration max_delay = absl::ZeroDuration();
  // If there are any, a batch is filled up to the next of these with copies of
  // its first sample. They rise, and the last is `max_batch_size`.
  std::vector<int64_t> allowed_batch_sizes;
  int num_runners = 1;  // Threads that call the function.

  // A request that would take the queue past either is refused, unless the
  // queue is empty.
  int64_t max_queued_samples = 1024;
  int64_t max_queued_bytes = int64_t{1} << 30;
  absl::Duration timeout = absl::Minutes(1);  // For a request that has none.
  // While requests come, metrics go to the sink this often, and at Stop.
  absl::Duration metrics_interval = absl::Minutes(1);
};

// Sets `outputs`, which are host tensors with a row for each of the batch's,
// its padding() included. It still has what this runner's last call left, so
// their memory can be used again. It may return an error or throw; the requests
// are then run again in halves, so that only those at fault fail.
using BatchFunction = std::function<absl::Status(int runner, const Batch& batch,
                                                 NamedTensors& outputs)>;

// A request's own rows of each output.
using Response = absl::StatusOr<NamedTensors>;

// Totals since the start.
struct BatcherMetrics {
  std::string name;
  // Each accepted request comes to count as one of these four.
  int64_t succeeded = 0;
  int64_t failed = 0;
  int64_t expired = 0;
  int64_t stopped = 0;
  int64_t refused = 0;  // By a full queue, or after Stop.
  int64_t malformed = 0;
  int64_t queued_samples = 0;

  // From acceptance to any answer. Percentiles are too high by up to 13%.
  absl::Duration latency_p50;
  absl::Duration latency_p90;
  absl::Duration latency_p99;
  absl::Duration latency_sum;
  // Rising bounds, each with the number of latencies up to it.
  std::vector<std::pair<absl::Duration, int64_t>> latencies;

  // The number of batches of each size, counting real samples only.
  std::map<int64_t, int64_t> batch_sizes;
  int64_t padded_samples = 0;  // For allowed_batch_sizes.
};

// In Prometheus's text format, with each name as the label "batcher".
std::string PrometheusText(std::span<const BatcherMetrics> batchers);

// Safe for several threads.
class RequestBatcher {
 public:
  // Starts the runners, and a thread that watches the deadlines.
  static absl::StatusOr<std::unique_ptr<RequestBatcher>> Create(
      BatcherOptions options, BatchFunction function);
  RequestBatcher(const RequestBatcher&) = delete;
  RequestBatcher& operator=(const RequestBatcher&) = delete;
  // Stops without a deadline, reporting any call that holds it up.
  ~RequestBatcher();

  // Never blocks. It refuses a malformed request with InvalidArgument, one that
  // finds the queue full with ResourceExhausted, and one after Stop with an
  // error for which IsStopped holds. Otherwise `done` is called exactly once,
  // on one of the batcher's threads or on Stop's; it should be brief, and must
  // not stop the batcher. IsTimeout holds for the response of a request that
  // expires, even while the function runs, and what has not started is not run.
  // It holds too for a request that is shed because it cannot finish in time.
  //
  // The tensors are shared, so nobody may write to them afterwards.
  absl::Status Submit(const NamedTensors& inputs,
                      std::optional<absl::Duration> timeout,
                      std::function<void(Response)> done);
  // Submits a request in the same way. A refusal becomes the response.
  std::future<Response> Submit(
      const NamedTensors& inputs,
      std::optional<absl::Duration> timeout = std::nullopt);

  // Requests that have not started get this function, such as a model with new
  // weights. No request gets both. The old one goes after its last call.
  absl::Status SetFunction(BatchFunction function);

  // Refuses new requests, and runs those that wait. At `timeout` the rest get
  // an error for which IsStopped holds, and a call that has not returned is
  // named and left behind: what it captured must then outlive it.
  absl::Status Stop(absl::Duration timeout = absl::Seconds(30));

  BatcherMetrics metrics() const;

 private:
  explicit RequestBatcher(
      std::shared_ptr<internal::RequestScheduler> scheduler);

  const std::shared_ptr<internal::RequestScheduler> scheduler_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_REQUEST_BATCHER_H_
