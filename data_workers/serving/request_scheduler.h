// A RequestBatcher's threads, and the lock that they share.

#ifndef STOKER_DATA_WORKERS_SERVING_REQUEST_SCHEDULER_H_
#define STOKER_DATA_WORKERS_SERVING_REQUEST_SCHEDULER_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "data_workers/serving/alarms.h"
#include "data_workers/serving/batcher_tally.h"
#include "data_workers/serving/request.h"
#include "data_workers/serving/request_queue.h"
#include "data_workers/serving/runner_state.h"
#include "stoker/mutex.h"
#include "workspace/base/spinner.h"

namespace stoker::internal {

// Submit puts a request into the RequestQueue. When a batch is due, a runner
// thread takes it, runs it on its BatchRunner without the lock, and answers its
// requests. A watcher thread sleeps on the Alarms, so that requests expire and
// stalls are reported on time even while every runner is busy.
//
// Several threads may try to answer one request. The first to Claim it, under
// the lock, calls its callback outside the lock. The threads keep the scheduler
// alive, so one that is stuck can be left behind.
class RequestScheduler : public std::enable_shared_from_this<RequestScheduler> {
 public:
  // The options must have passed their checks, and have a context.
  explicit RequestScheduler(BatcherOptions options);

  // After a failure, call Stop.
  absl::Status Start();
  // These implement the methods of RequestBatcher.
  absl::Status Submit(const NamedTensors& inputs,
                      std::optional<absl::Duration> timeout,
                      std::function<void(Response)> done);
  absl::Status SetFunction(BatchFunction function);
  absl::Status Stop(absl::Duration timeout);
  BatcherMetrics metrics() const;

 private:
  using Outcome = int64_t BatcherMetrics::*;
  struct RunnerScratch;

  // The main function of a runner thread.
  void RunnerMain(int index);
  void RunBatches(int index);
  // Waits until a batch is due. Returns false when the runner should end.
  bool AwaitBatch(MutexLock& lock) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const BatchFunction> TakeBatch(RunnerState& runner)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Makes a request that cannot finish in time expire at once.
  void Shed(ServedRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunBatch(RunnerState& runner, RunnerScratch& scratch,
                AnswerList& answers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes the result of one part, and claims its request if that has failed or
  // is complete.
  void FinishPart(const RequestPart& part, Response result, TimePoint now,
                  AnswerList& answers) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Handles a lack of memory. The queued requests fail too, to free memory.
  void FailBatchAndQueue(RunnerState& runner, const absl::Status& cause,
                         AnswerList& answers)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The main function of the watcher thread.
  void Watch();
  void ReportSlowBatches(TimePoint now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ScheduleExport(TimePoint now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ExportMetrics() const ABSL_LOCKS_EXCLUDED(mutex_);

  // Answers the requests whose deadline has come, or with `all`, every one.
  void EndRequests(TimePoint now, bool all)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives a request its response and adds it to `answers`, unless it has one.
  void Claim(std::shared_ptr<ServedRequest> request, Response response,
             Outcome outcome, TimePoint now, AnswerList& answers)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Calls the callbacks of `answers`.
  void Deliver(AnswerList& answers) const ABSL_LOCKS_EXCLUDED(mutex_);

  const BatcherOptions options_;
  const std::string label_;
  Context& context_;

  mutable Mutex mutex_;
  std::condition_variable work_;   // Runners wait on this.
  std::condition_variable ended_;  // Stop waits on this.
  std::shared_ptr<const BatchFunction> function_ ABSL_GUARDED_BY(mutex_);
  RequestQueue queue_ ABSL_GUARDED_BY(mutex_);
  // The requests that wait or run, until they are answered.
  RequestsByExpiry unanswered_ ABSL_GUARDED_BY(mutex_);
  Alarms alarms_ ABSL_GUARDED_BY(mutex_);
  BatcherTally tally_ ABSL_GUARDED_BY(mutex_);
  std::vector<RunnerState> runners_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  int live_runners_ ABSL_GUARDED_BY(mutex_) = 0;
  bool watching_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  // Whether Stop has given up waiting for the threads.
  bool abandoned_ ABSL_GUARDED_BY(mutex_) = false;

  // One idle runner at a time spins on `has_work_` before it sleeps, and needs
  // no wake-up meanwhile.
  bool spinning_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> has_work_ = false;
  Spinner spinner_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_REQUEST_SCHEDULER_H_
