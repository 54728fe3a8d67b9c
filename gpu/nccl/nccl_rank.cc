#include "gpu/nccl/nccl_rank.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "collectives/transport/end_cause.h"
#include "gpu/runtime/runtime.h"
#include "gpu/runtime/wait.h"
#include "workspace/base/threads.h"

namespace stoker::internal::gpu {
namespace {

constexpr std::chrono::milliseconds kNcclPollInterval(10);
// The time allowed for each stage of an orderly end, and for an abort, which
// can hang too.
constexpr std::chrono::seconds kNcclEndPatience(10);

}  // namespace

absl::Status NcclStatus(ncclResult_t result, std::string_view call) {
  if (result == ncclSuccess || result == ncclInProgress) {
    return absl::OkStatus();
  }
  std::string text = Cat(call, " failed: ", ncclGetErrorString(result));
  if (const char* detail = ncclGetLastError(nullptr);
      detail != nullptr && *detail != '\0') {
    text += Cat(" (its last warning: ", Quoted(detail), ")");
  }
  return result == ncclRemoteError || result == ncclSystemError
             ? absl::UnavailableError(text)
             : absl::InternalError(text);
}

NcclRank::NcclRank(std::shared_ptr<Stream> stream, Options options)
    : stream_(std::move(stream)),
      options_(std::move(options)),
      ledger_(LaunchLedger::Join(
          std::string(options_.id.internal, sizeof(options_.id.internal)),
          options_.rank)),
      spans_(stream_, options_.rank) {}

absl::Status NcclRank::Connect(absl::Duration timeout,
                               absl::FunctionRef<absl::Status()> group_status) {
  STOKER_ASSIGN_OR_RETURN(
      watcher_, StartThread(Cat("nccl ", options_.rank),
                            [self = shared_from_this()] { self->Watch(); }));
  const DeviceGuard guard(stream_->device().index);
  STOKER_RETURN_IF_ERROR(guard.status());
  {
    const MutexLock lock(nccl_mutex_);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    STOKER_RETURN_IF_ERROR(
        NcclStatus(ncclCommInitRankConfig(&communicator_, options_.size,
                                          options_.id, options_.rank, &config),
                   "ncclCommInitRankConfig"));
  }
  return AwaitReady(timeout, "to connect the ranks", group_status);
}

absl::Status NcclRank::Launch(
    std::string_view span, std::string_view name, int64_t bytes,
    absl::FunctionRef<absl::Status(ncclComm_t)> calls) {
  STOKER_RETURN_IF_ERROR(status());
  const auto launch = [&] {
    {
      const DeviceSpan drawn(spans_, span, name, bytes);
      STOKER_RETURN_IF_ERROR(Enqueue(calls));
    }
    STOKER_ASSIGN_OR_RETURN(Event done, stream_->Record());
    const MutexLock lock(mutex_);
    if (running_.empty()) RestartWait(context().clock().Now());
    running_.push_back({std::move(done), std::string(name)});
    if (watcher_is_idle_) changed_.notify_all();
    return absl::OkStatus();
  };
  absl::Status launched = launch();
  if (launched.ok()) return launched;
  options_.end_group(
      Annotate(launched, Cat(Quoted(name), " on rank ", options_.rank)));
  // Until the abort, NCCL may still enqueue work that writes to the tensors.
  AwaitShutdown();
  absl::Status reason = status();
  reason.Update(launched);
  return reason;
}

absl::Status NcclRank::Enqueue(
    absl::FunctionRef<absl::Status(ncclComm_t)> calls) {
  const DeviceGuard guard(stream_->device().index);
  STOKER_RETURN_IF_ERROR(guard.status());
  STOKER_ASSIGN_OR_RETURN(GrowthFence fence,
                          GrowthFence::Raise(context(), stream_->timeout()));
  ledger_->Begin(options_.rank, std::move(fence));
  {
    const MutexLock lock(nccl_mutex_);
    if (communicator_ == nullptr) return status();
    STOKER_RETURN_IF_ERROR(NcclStatus(ncclGroupStart(), "ncclGroupStart"));
    absl::Status called = calls(communicator_);
    called.Update(NcclStatus(ncclGroupEnd(), "ncclGroupEnd"));
    STOKER_RETURN_IF_ERROR(called);
  }
  // The work is in the stream, where an event can follow it, only once NCCL is
  // ready again.
  STOKER_RETURN_IF_ERROR(AwaitReady(stream_->timeout(),
                                    "to launch a collective",
                                    [this] { return status(); }));
  ledger_->End(options_.rank);
  return absl::OkStatus();
}

absl::StatusOr<bool> NcclRank::IsReady() {
  const MutexLock lock(nccl_mutex_);
  if (communicator_ == nullptr) return absl::AbortedError("NCCL has ended");
  ncclResult_t state = ncclSuccess;
  STOKER_RETURN_IF_ERROR(NcclStatus(
      ncclCommGetAsyncError(communicator_, &state), "ncclCommGetAsyncError"));
  STOKER_RETURN_IF_ERROR(NcclStatus(state, "NCCL"));
  return state == ncclSuccess;
}

absl::Status NcclRank::AwaitReady(
    absl::Duration timeout, std::string_view doing,
    absl::FunctionRef<absl::Status()> group_status) {
  return PollUntil(
      context(), timeout,
      [&]() -> absl::StatusOr<bool> {
        STOKER_RETURN_IF_ERROR(group_status());
        return IsReady();
      },
      [&] {
        return Cat("rank ", options_.rank, " has waited for NCCL ", doing);
      });
}

void NcclRank::Interrupt(const absl::Status& reason) {
  const MutexLock lock(mutex_);
  ended_.Update(reason);
  changed_.notify_all();
}

absl::Status NcclRank::status() {
  const MutexLock lock(mutex_);
  return ended_;
}

// This wait needs no deadline, since the watcher ends the group at the timeout.
void NcclRank::Drain() {
  MutexLock lock(mutex_);
  while (!running_.empty() && ended_.ok()) changed_.wait(lock);
}

bool NcclRank::AwaitShutdown() {
  MutexLock lock(mutex_);
  return changed_.wait_for(
      lock, 3 * kNcclEndPatience,
      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return shut_down_; });
}

void NcclRank::Close() {
  Interrupt(absl::AbortedError("NCCL has ended"));
  if (!watcher_.joinable()) return;
  if (AwaitShutdown()) {
    watcher_.join();
    return;
  }
  watcher_.detach();
  context().Log(LogLevel::kError,
                Cat("rank ", options_.rank,
                    ": NCCL does not end; its thread is left behind"));
}

void NcclRank::Watch() {
  const DeviceGuard guard(stream_->device().index);
  MutexLock lock(mutex_);
  absl::Status failure;
  while (ended_.ok() && failure.ok()) {
    watcher_is_idle_ = true;
    while (running_.empty() && ended_.ok()) changed_.wait(lock);
    watcher_is_idle_ = false;
    if (changed_.wait_for(lock, kNcclPollInterval,
                          [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
                            return !ended_.ok();
                          })) {
      break;
    }
    failure = CheckRunning();
  }
  const bool is_clean = failure.ok() && IsEndBy(EndCause::Kind::kLeave, ended_);
  lock.Unlock();
  if (!failure.ok()) {
    // The group ends before the abort frees the GPU, so that whoever reads
    // results afterwards can tell that they are void.
    options_.end_group(failure);
    Interrupt(failure);
  }
  ShutDown(is_clean);
  spans_.Collect();
  lock.Lock();
  running_.clear();
  shut_down_ = true;
  changed_.notify_all();
}

void NcclRank::RestartWait(TimePoint now) {
  oldest_since_ = now;
  reports_ = StallSchedule(options_.stall_warning, options_.timeout);
}

absl::Status NcclRank::CheckRunning() {
  const TimePoint now = context().clock().Now();
  absl::StatusOr<bool> done = true;
  auto oldest = running_.begin();
  while (oldest != running_.end() &&
         (done = oldest->done.Done()).value_or(false)) {
    ++oldest;
    RestartWait(now);
  }
  // An error may also end an operation early, so ask NCCL even if all are done.
  const std::string name =
      running_[std::min<size_t>(oldest - running_.begin(), running_.size() - 1)]
          .name;
  const auto finished = oldest - running_.begin();
  const absl::Duration waited = absl::FromChrono(now - oldest_since_);
  const bool report = reports_.TakeReport(waited);

  absl::Status failure = done.status();
  {
    const MutexUnlock unlock(mutex_);
    spans_.Collect();
    failure.Update(IsReady().status());
    if (!failure.ok()) {
      failure =
          Annotate(failure, Cat(Quoted(name), " on rank ", options_.rank));
    } else if (report) {
      const std::string text =
          Cat("rank ", options_.rank, " has waited ", FormatSeconds(waited),
              " for NCCL to finish ", Quoted(name), " on ",
              stream_->device().ToString());
      if (waited >= options_.timeout) {
        failure = absl::DeadlineExceededError("timed out: " + text);
      } else {
        context().Log(LogLevel::kWarning, text);
      }
    }
  }
  if (!failure.ok()) return failure;
  running_.erase(running_.begin(), running_.begin() + finished);
  if (running_.empty()) changed_.notify_all();
  return absl::OkStatus();
}

// The rank that left has finished all that was launched, so the work here is
// about to finish too. The watchers of all ranks finalise at the same time.
absl::Status NcclRank::Finalize() {
  // The deadline is in real time, like that of AwaitShutdown.
  auto deadline = std::chrono::steady_clock::now() + kNcclEndPatience;
  const auto in_time = [&] {
    return std::chrono::steady_clock::now() < deadline
               ? absl::OkStatus()
               : absl::DeadlineExceededError("NCCL does not finish");
  };
  const auto is_idle = [&]() -> absl::StatusOr<bool> {
    STOKER_RETURN_IF_ERROR(in_time());
    STOKER_ASSIGN_OR_RETURN(const bool ready, IsReady());
    return ready ? stream_->Idle() : false;
  };
  STOKER_RETURN_IF_ERROR(PollUntil(
      context(), absl::InfiniteDuration(), is_idle,
      [&] { return Cat("rank ", options_.rank, " has waited for NCCL"); }));
  {
    const MutexLock lock(nccl_mutex_);
    STOKER_RETURN_IF_ERROR(
        NcclStatus(ncclCommFinalize(communicator_), "ncclCommFinalize"));
  }
  deadline = std::chrono::steady_clock::now() + kNcclEndPatience;
  return AwaitReady(absl::InfiniteDuration(), "to end", in_time);
}

void NcclRank::ShutDown(bool is_clean) {
  ledger_->Leave(options_.rank);
  if (is_clean) {
    const absl::Status finalized = Finalize();
    is_clean = finalized.ok();
    if (!is_clean) {
      context().Log(LogLevel::kWarning,
                    Cat("rank ", options_.rank,
                        " aborts NCCL at the end: ", finalized.message()));
    }
  }
  MutexLock lock(nccl_mutex_);
  ncclComm_t communicator = std::exchange(communicator_, nullptr);
  lock.Unlock();
  if (communicator == nullptr) return;
  const absl::Status ended =
      is_clean ? NcclStatus(ncclCommDestroy(communicator), "ncclCommDestroy")
               : NcclStatus(ncclCommAbort(communicator), "ncclCommAbort");
  if (!ended.ok()) context().Log(LogLevel::kWarning, FromAbsl(ended.message()));
}

}  // namespace stoker::internal::gpu
