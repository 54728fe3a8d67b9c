#include "data_workers/workers/worker_loop.h"

#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

void WorkerLoop::Work(MutexLock& /*lock*/, Worker& worker) {
  Call& call = worker.call;
  while (!stopping() && !failed_ && !call.saw_end) {
    call.Begin(/*new_epoch=*/0, next_index_++);
    SetActivity(worker, Activity::kInCall);
    if (const absl::Status status = MakeCall(worker); !status.ok()) {
      OnFailure(status);
    }
  }
}

absl::Status WorkerLoop::MakeCall(Worker& worker) {
  const MutexUnlock unlock(mutex_);
  Call& call = worker.call;
  absl::Status status = CallCatching([&] {
    const TimelineSpan span(context().timeline(), "WORK",
                            {{"loop", name()}, {"call", call.index}});
    FetchContext fetch_context = FetchAccess::ContextOf(call);
    return work_(fetch_context);
  });
  // A call that was told to give up has not failed by doing so.
  if (status.ok() || call.cancelled) return absl::OkStatus();
  status = BlameCall(worker, status);
  context().Log(LogLevel::kError, FromAbsl(status.message()));
  return status;
}

void WorkerLoop::OnFailure(const absl::Status& error) {
  KeepError(error);
  failed_ = true;
  for (Worker& worker : workers()) worker.call.cancelled = true;
}

}  // namespace stoker::internal
