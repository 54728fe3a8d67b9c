// Threads that call a function again and again, with no queue.

#ifndef STOKER_DATA_WORKERS_WORKERS_WORKER_LOOP_H_
#define STOKER_DATA_WORKERS_WORKERS_WORKER_LOOP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "data_workers/workers/worker_group.h"
#include "stoker/fetch.h"

namespace stoker::internal {

// Each thread calls the function until its own call gives EndOfData, any call
// fails, or the loop is stopped.
class WorkerLoop : public WorkerGroup {
 public:
  WorkerLoop(std::shared_ptr<Context> context, WorkerLoopOptions options,
             std::function<absl::Status(FetchContext&)> work)
      : WorkerGroup(std::move(context), "worker loop", std::move(options)),
        work_(std::move(work)) {}

 private:
  void Work(MutexLock& lock, Worker& worker) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnFailure(const absl::Status& error) override
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void OnLastExit() override { work_ = nullptr; }

  // Releases the lock while the function runs.
  absl::Status MakeCall(Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  std::function<absl::Status(FetchContext&)> work_;
  int64_t next_index_ ABSL_GUARDED_BY(mutex_) = 0;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_WORKERS_WORKER_LOOP_H_
