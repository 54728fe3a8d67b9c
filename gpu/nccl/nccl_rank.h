// One rank's NCCL communicator, and the thread that watches it.

#ifndef STOKER_GPU_NCCL_NCCL_RANK_H_
#define STOKER_GPU_NCCL_NCCL_RANK_H_

#include <nccl.h>

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "gpu/nccl/launch_ledger.h"
#include "gpu/runtime/device_spans.h"
#include "gpu/runtime/stream.h"

namespace stoker::internal::gpu {

// "ncclAllReduce failed: remote process exited or there was a network error".
absl::Status NcclStatus(ncclResult_t result, std::string_view call);

// The communicator is non-blocking, so no thread stays inside NCCL, and it can
// always be aborted. The watcher polls it while work is on the GPU, keeps the
// deadline, and in the end finalises or aborts it.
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

  // As those of DeviceTransport.
  void Interrupt(const absl::Status& reason);
  void Drain();
  void Close();

  // OK, or the reason given to Interrupt.
  absl::Status status();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Running {
    Event done;
    std::string name;
  };

  absl::Status Enqueue(absl::FunctionRef<absl::Status(ncclComm_t)> calls);
  // False while a call is in progress.
  absl::StatusOr<bool> IsReady();
  absl::Status AwaitReady(absl::Duration timeout, std::string_view doing,
                          absl::FunctionRef<absl::Status()> group_status);
  bool AwaitShutdown();

  // On the watcher's thread.
  void Watch();
  absl::Status CheckRunning(Lock& lock);
  absl::Status Finalize();
  void ShutDown(bool is_clean);

  Context& context() const { return *stream_->context(); }

  const std::shared_ptr<Stream> stream_;
  const Options options_;
  const std::shared_ptr<LaunchLedger> ledger_;
  DeviceSpans spans_;

  // Held during each NCCL call, so that none overlaps another, or the abort.
  std::mutex nccl_mutex_;
  ncclComm_t communicator_ = nullptr;

  std::mutex mutex_;
  std::condition_variable changed_;
  absl::Status ended_;
  std::vector<Running> running_;  // Oldest first.
  TimePoint oldest_since_;        // When it became the oldest.
  absl::Duration next_report_;
  bool watcher_is_idle_ = false;
  bool shut_down_ = false;
  std::thread watcher_;
};

}  // namespace stoker::internal::gpu

#endif  // STOKER_GPU_NCCL_NCCL_RANK_H_
