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

class WorkerLoop : public WorkerGroup {
 public:
  WorkerLoop(std::shared_ptr<Context> context, WorkerLoopOptions options,
             std::function<absl::Status(FetchContext&)> work)
      : WorkerGroup(std::move(context), "worker loop", std::move(options)),
        work_(std::move(work)) {}

 private:
  void Work(Lock& lock, Worker& worker) override;
  void OnFailure(const absl::Status& error) override;
  void OnLastExit() override { work_ = nullptr; }

  std::function<absl::Status(FetchContext&)> work_;
  int64_t next_index_ = 0;
  bool failed_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_WORKERS_WORKER_LOOP_H_
