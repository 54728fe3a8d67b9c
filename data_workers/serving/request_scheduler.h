// A RequestBatcher's queue and threads.

#ifndef STOKER_DATA_WORKERS_SERVING_REQUEST_SCHEDULER_H_
#define STOKER_DATA_WORKERS_SERVING_REQUEST_SCHEDULER_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "data_workers/serving/batcher_tally.h"
#include "data_workers/serving/request.h"
#include "workspace/base/spinner.h"

namespace stoker::internal {

// Its threads keep it alive, so one that is stuck can be left behind. Whoever
// sets a request's `answered`, under the lock, calls its callback outside it.
class RequestScheduler : public std::enable_shared_from_this<RequestScheduler> {
 public:
  // The options are checked, and have a context.
  explicit RequestScheduler(BatcherOptions options);

  // After a failure, call Stop.
  absl::Status Start();
  // These have the contracts of RequestBatcher's.
  absl::Status Submit(const NamedTensors& inputs,
                      std::optional<absl::Duration> timeout,
                      std::function<void(Response)> done);
  absl::Status SetFunction(BatchFunction function);
  absl::Status Stop(absl::Duration timeout);
  BatcherMetrics metrics() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Outcome = int64_t BatcherMetrics::*;

  struct Runner {
    std::vector<RequestPart> parts;  // Of its batch.
    bool busy = false;               // With that, or with its callbacks.
    TimePoint busy_since;
    TimePoint next_report;
  };

  struct RunnerScratch;

  void RunBatches(int index);
  // False when the runner should end.
  bool AwaitBatch(Lock& lock);
  void RunBatch(Lock& lock, int index, RunnerScratch& scratch,
                AnswerList& answers);
  // For a lack of memory. The queue goes too, which frees what it holds.
  void FailBatchAndQueue(const Runner& runner, const absl::Status& cause,
                         AnswerList& answers);
  std::shared_ptr<const BatchFunction> TakeBatch(Runner& runner, TimePoint now);
  void Settle(Lock& lock, const RequestPart& part, Response result,
              TimePoint now, AnswerList& answers);

  void Watch();
  void ReportIfDue(Lock& lock, TimePoint now);
  void ExportMetrics() const;
  std::string DescribeRunner(size_t index, TimePoint now) const;
  void WakeWatcherBy(TimePoint& alarm, TimePoint time);

  // Answers the requests whose deadline has come, or with `all`, every one.
  void EndRequests(Lock& lock, TimePoint now, bool all);
  // Drops the requests that need no batch any more, and sums up the others.
  void TidyQueue();
  void Claim(const std::shared_ptr<ServedRequest>& request, Response response,
             Outcome outcome, TimePoint now, AnswerList& answers);
  void Deliver(AnswerList& answers) const;

  const BatcherOptions options_;
  const std::string label_;
  Context& context_;

  mutable std::mutex mutex_;
  std::condition_variable work_;   // For runners.
  std::condition_variable alarm_;  // For the watcher.
  std::condition_variable ended_;  // For Stop.
  std::shared_ptr<const BatchFunction> function_;
  std::vector<std::shared_ptr<ServedRequest>> queue_;
  int64_t queued_samples_ = 0;
  int64_t queued_bytes_ = 0;
  TimePoint start_by_ = TimePoint::max();  // The earliest in the queue.
  // These may be too early, which costs one look.
  TimePoint next_expiry_ = TimePoint::max();
  TimePoint next_stall_check_ = TimePoint::max();
  TimePoint next_export_ = TimePoint::max();
  std::vector<Runner> runners_;
  std::vector<std::thread> threads_;
  int live_runners_ = 0;
  bool watching_ = false;
  bool stopping_ = false;
  bool abandoned_ = false;  // Stop has given up waiting.
  bool spinning_ = false;
  BatcherTally tally_;

  std::atomic<bool> has_work_ = false;  // For the runner that spins.
  Spinner spinner_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_REQUEST_SCHEDULER_H_
