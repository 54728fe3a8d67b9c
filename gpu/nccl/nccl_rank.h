// One rank's NCCL communicator, and the thread that watches it.

#ifndef STOKER_GPU_NCCL_NCCL_RANK_H_
#define STOKER_GPU_NCCL_NCCL_RANK_H_

#include <nccl.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "gpu/nccl/launch_ledger.h"
#include "gpu/runtime/device_spans.h"
#include "gpu/runtime/stream.h"
#include "stoker/mutex.h"
#include "workspace/base/stall_schedule.h"

namespace stoker::internal::gpu {

// Turns the result of `call` into a status, such as "ncclAllReduce failed:
// remote process exited or there was a network error".
absl::Status NcclStatus(ncclResult_t result, std::string_view call);

// The communicator is non-blocking, so no thread stays inside NCCL, and it can
// always be aborted. A watcher thread polls it while work is on the GPU, and
// enforces the timeout. When the group ends, the watcher finalises the
// communicator if a rank has simply left, and otherwise aborts it.
class NcclRank : public std::enable_shared_from_this<NcclRank> {
 public:
  struct Options {
    int rank = 0;
    int size = 1;
    ncclUniqueId id = {};
    absl::Duration stall_warning;
    absl::Duration timeout;
    // Ends the group on all ranks, which leads to Interrupt here.
    std::function<void(const absl::Status&)> end_group;
  };

  // Make it with std::make_shared, and call Connect. The stream's timeout
  // bounds each launch.
  NcclRank(std::shared_ptr<Stream> stream, Options options);

  // Waits for all ranks. `group_status` ends the wait with its error. Close
  // must follow, even after a failure.
  absl::Status Connect(absl::Duration timeout,
                       absl::FunctionRef<absl::Status()> group_status);

  // Runs `calls` as one group, and returns once that is in the stream. A
  // failure ends the group. For one thread at a time.
  absl::Status Launch(std::string_view span, std::string_view name,
                      int64_t bytes,
                      absl::FunctionRef<absl::Status(ncclComm_t)> calls);

  // These do what DeviceTransport's methods of the same names promise.
  void Interrupt(const absl::Status& reason);
  void Drain();
  void Close();

  // OK, or the reason given to Interrupt.
  absl::Status status();

 private:
  // A launch that the GPU may not have finished.
  struct Running {
    Event done;
    std::string name;
  };

  absl::Status Enqueue(absl::FunctionRef<absl::Status(ncclComm_t)> calls);
  // Returns false while a non-blocking NCCL call is still in progress.
  absl::StatusOr<bool> IsReady();
  absl::Status AwaitReady(absl::Duration timeout, std::string_view doing,
                          absl::FunctionRef<absl::Status()> group_status);
  // Returns false if the watcher has not shut NCCL down within a bounded time.
  bool AwaitShutdown();
  // Starts timing the oldest running operation from `now`.
  void RestartWait(TimePoint now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These run on the watcher's thread. CheckRunning releases the mutex for a
  // while.
  void Watch();
  absl::Status CheckRunning() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Finalize();
  void ShutDown(bool is_clean);

  Context& context() const { return *stream_->context(); }

  const std::shared_ptr<Stream> stream_;
  const Options options_;
  const std::shared_ptr<LaunchLedger> ledger_;
  DeviceSpans spans_;

  // Held during each NCCL call, so that none overlaps another, or the abort.
  Mutex nccl_mutex_;
  ncclComm_t communicator_ ABSL_GUARDED_BY(nccl_mutex_) = nullptr;

  Mutex mutex_;
  std::condition_variable changed_;
  absl::Status ended_ ABSL_GUARDED_BY(mutex_);
  std::vector<Running> running_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  // When the oldest of `running_` became the oldest, and its reports.
  TimePoint oldest_since_ ABSL_GUARDED_BY(mutex_);
  StallSchedule reports_ ABSL_GUARDED_BY(mutex_);
  bool watcher_is_idle_ ABSL_GUARDED_BY(mutex_) = false;
  bool shut_down_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread watcher_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_NCCL_NCCL_RANK_H_
