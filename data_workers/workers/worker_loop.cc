#include "data_workers/workers/worker_loop.h"

#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

void WorkerLoop::Work(Lock& lock, Worker& worker) {
  Call& call = worker.call;
  while (!stopping() && !failed_ && !call.saw_end) {
    call.Begin(/*new_epoch=*/0, next_index_++);
    SetActivity(worker, Activity::kInCall);
    lock.unlock();
    absl::Status status = CallCatching([&] {
      const TimelineSpan span(context().timeline(), "WORK",
                              {{"loop", name()}, {"call", call.index}});
      FetchContext fetch_context = FetchAccess::ContextOf(call);
      return work_(fetch_context);
    });
    // A call that was told to give up has not failed by doing so.
    const bool failed = !status.ok() && !call.cancelled;
    if (failed) {
      status = BlameCall(worker, status);
      context().Log(LogLevel::kError, FromAbsl(status.message()));
    }
    lock.lock();
    if (failed) OnFailure(status);
  }
}

void WorkerLoop::OnFailure(const absl::Status& error) {
  KeepError(error);
  failed_ = true;
  for (Worker& worker : workers()) worker.call.cancelled = true;
}

}  // namespace stoker::internal
