#include "collectives/engine/engine.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/stall_schedule.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

// A rank that leaves waits for the others in periods of this length, and checks
// after each whether to go on waiting.
constexpr std::chrono::seconds kLeaveWaitPeriod(5);

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> CollectiveEngine::Start(
    RankPlace place, CollectiveSettings settings,
    std::shared_ptr<NegotiationBoard> board, std::unique_ptr<Channel> channel,
    std::unique_ptr<Transport> transport) {
  const auto engine = MakeSharedInProcess<CollectiveEngine>(
      place, std::move(settings), std::move(board), std::move(channel),
      std::move(transport));
  std::unique_ptr<Communicator> communicator(new Communicator(engine));
  absl::StatusOr<std::thread> thread =
      StartThread(Cat("collectives ", place.rank),
                  [self = engine.get()] { self->RunThread(); });
  if (!thread.ok()) {
    communicator->Abort(thread.status());
    return thread.status();
  }
  engine->thread_ = *std::move(thread);
  engine->channel_->Listen(engine.get());
  return communicator;
}

CollectiveEngine::CollectiveEngine(RankPlace place, CollectiveSettings settings,
                                   std::shared_ptr<NegotiationBoard> board,
                                   std::unique_ptr<Channel> channel,
                                   std::unique_ptr<Transport> transport)
    : place_(place),
      settings_(std::move(settings)),
      clock_(settings_.context->clock()),
      channel_(std::move(channel)),
      transport_(std::move(transport)),
      callers_drive_(transport_->RunsOnCallers()),
      operations_(place.rank),
      wakeups_(clock_),
      cycle_(place.rank, std::move(board), clock_, operations_, wakeups_),
      stalls_(place.rank, settings_, operations_, cycle_, wakeups_),
      executor_(place.rank, *settings_.context, *transport_) {
  spinner_.set_enabled(callers_drive_ && place.local_size <= AvailableCores());
}

PendingCollective CollectiveEngine::Enqueue(const CollectiveCall& call,
                                            bool wake_driver) {
  PendingCollective handle;
  handle.engine_ = shared_from_this();
  if (inherited()) return handle;
  const std::string refusal = FindRefusal(call, place_, [&](Device device) {
    return transport_->Reaches(device) || device_.Reaches(device);
  });

  const SpinningLock lock(mutex_);
  CollectiveOperation& operation = operations_.Acquire();
  handle.operation_ = &operation;
  operation.on_device = refusal.empty() && !call.tensors.empty() &&
                        !call.tensors[0].device().is_cpu();
  if (operation.on_device) {
    const SpinningUnlock unlock(mutex_);
    if (const absl::Status marked = device_.MarkInputs(operation);
        !marked.ok()) {
      End(Annotate(marked, Cat("rank ", place_.rank)),
          EndCause::FailureOf(place_.rank));
    }
  }
  operation.status = ended_.ok() ? operations_.CheckCanAdd(call) : ended_;
  operation.done.store(!operation.status.ok(), std::memory_order_relaxed);
  if (!operation.status.ok()) {
    NoteFailure();
    return handle;
  }
  operations_.Add(operation, call, refusal);
  stalls_.Watch(operation);
  if (wake_driver) WakeDriverIfNeeded();
  return handle;
}

absl::Status CollectiveEngine::Wait(CollectiveOperation& operation,
                                    absl::Duration timeout) {
  if (operation.done.load(std::memory_order_acquire)) {
    return DeviceOperations::AwaitResults(operation);
  }
  const TimePoint deadline = After(clock_.Now(), timeout);
  // A transfer cannot be left half done, so a caller with a deadline must not
  // start one.
  const bool drives = callers_drive_ && deadline == TimePoint::max();
  {
    SpinningLock lock(mutex_);
    wakeups_.AddCaller(drives);
    while (!operation.done.load(std::memory_order_relaxed)) {
      if (drives && CanStep()) {
        Step();
        continue;
      }
      const TimePoint now = clock_.Now();
      if (now >= deadline) {
        wakeups_.RemoveCaller(drives);
        return TimeoutStatus("timed out: " + stalls_.Describe(operation, now));
      }
      if (now >= stalls_.next_check()) {
        CheckStalls();
        continue;
      }
      wakeups_.SleepAsCaller(lock, std::min(deadline, stalls_.next_check()),
                             spinner_.is_worthwhile());
    }
    wakeups_.RemoveCaller(drives);
    WakeDriverIfNeeded();
  }
  return DeviceOperations::AwaitResults(operation);
}

void CollectiveEngine::Release(CollectiveOperation& operation) {
  if (!operation.done.load(std::memory_order_acquire)) {
    const MutexLock lock(mutex_);
    operation.abandoned = !operation.done.load(std::memory_order_relaxed);
    if (operation.abandoned) return;
  }
  DeviceOperations::AwaitResults(operation).IgnoreError();
  // Releasing a tensor may run the user's code, so the mutex must not be held.
  operation.tensors.clear();
  operation.gathered = Tensor();
  const SpinningLock lock(mutex_);
  operations_.Recycle(operation);
}

absl::StatusOr<int> CollectiveEngine::Join() {
  PendingCollective join = SubmitToWait({CollectiveKind::kJoin});
  STOKER_RETURN_IF_ERROR(join.Wait());
  return join.operation_->last_to_join;
}

void CollectiveEngine::OnMessage(int sender, std::string_view message) {
  spinner_.NoteAwaitedThread();
  const SpinningLock lock(mutex_);
  if (!ended_.ok()) return;
  cycle_.Receive(sender, message);
  WakeDriverIfNeeded();
}

void CollectiveEngine::RunThread() {
  MutexLock lock(mutex_);
  while (ended_.ok()) {
    const TimePoint now = clock_.Now();
    cycle_.CheckAnswerTime(now);
    if (now >= stalls_.next_check()) {
      try {
        CheckStalls();
      } catch (const std::bad_alloc&) {
        EndForException();
      }
    } else if (CanStep()) {
      Step();
    } else {
      wakeups_.SleepAsThread(
          lock, std::min(cycle_.answer_time(), stalls_.next_check()));
    }
  }
  if (!log_end_) return;
  const absl::Status news = Annotate(ended_, Cat("rank ", place_.rank));
  lock.Unlock();
  settings_.context->Log(LogLevel::kError, FromAbsl(news.message()));
}

bool CollectiveEngine::CanStep() const {
  return !has_driver_ && ended_.ok() &&
         cycle_.NextStep() != NegotiationCycle::Step::kNone;
}

void CollectiveEngine::WakeDriverIfNeeded() {
  if (CanStep()) wakeups_.WakeDriver();
}

void CollectiveEngine::Step() {
  has_driver_ = true;
  try {
    const NegotiationCycle::Step step = cycle_.NextStep();
    if (step == NegotiationCycle::Step::kSend) {
      Send(cycle_.Announce());
    } else if (step == NegotiationCycle::Step::kExecute) {
      Execute();
    } else {
      const NegotiationBoard::ProtocolError error = cycle_.protocol_error();
      const MutexUnlock unlock(mutex_);
      End(error.status, EndCause::FailureOf(error.sender));
    }
  } catch (const std::bad_alloc&) {
    EndForException();
    cycle_.EndTransfers();
  }
  has_driver_ = false;
  if (!ended_.ok()) FailPending();
}

void CollectiveEngine::Execute() {
  const Negotiator::Conclusion& conclusion = cycle_.conclusion();
  ++stats_.cycles;
  if (const std::optional<int> leaver = conclusion.leaver) {
    // Every rank has sent a message in this cycle, so every rank has finished
    // the transfers of the cycle before.
    const MutexUnlock unlock(mutex_);
    EndForLeaveOf(*leaver);
    return;
  }

  std::span<const CollectiveTask> tasks = cycle_.BeginTransfers(conclusion);
  while (!tasks.empty() && ended_.ok()) {
    const std::span<const CollectiveTask> batch =
        CollectiveExecutor::FirstBatch(tasks, conclusion.fusion_threshold);
    tasks = tasks.subspan(batch.size());
    RunBatch(batch, conclusion.fusion_threshold);
  }
  cycle_.EndTransfers();
  if (!ended_.ok()) return;

  CollectiveOperation* join = operations_.join();
  if (conclusion.last_to_join) {
    join->last_to_join = *conclusion.last_to_join;
    operations_.Finish(*join, absl::OkStatus());
    wakeups_.WakeCallers();
  } else if (join != nullptr && !conclusion.ready.empty()) {
    stalls_.Watch(*join);  // While the other ranks work, a join is no stall.
  }
  Send(cycle_.Advance());
}

void CollectiveEngine::Send(std::optional<std::string_view> message) {
  if (!message) return;
  const SpinningUnlock unlock(mutex_);
  channel_->Send(*message);
}

void CollectiveEngine::RunBatch(std::span<const CollectiveTask> batch,
                                size_t fusion_threshold) {
  absl::Status status;
  {
    const SpinningUnlock unlock(mutex_);
    status = executor_.Run(batch, fusion_threshold, device_.transport());
    if (!status.ok()) End(status, EndCause::Unattributed());
    // The tensors are released before their callers are woken, since a caller
    // may count on being a tensor's only owner again.
    for (const CollectiveTask& task : batch) {
      if (task.operation != nullptr && !task.operation->on_device) {
        task.operation->tensors.clear();
      }
    }
  }
  stats_.transfers = executor_.transfers();
  for (const CollectiveTask& task : batch) {
    ++stats_.operations;
    stats_.cache_hits += task.negotiation->cache_hit ? 1 : 0;
    if (task.operation == nullptr) continue;
    const absl::Status& outcome =
        status.ok() ? task.negotiation->verdict : ended_;
    if (!outcome.ok()) NoteFailure();
    operations_.Finish(*task.operation, outcome);
  }
  wakeups_.WakeCallers();
  while (CollectiveOperation* abandoned = operations_.TakeAbandonedOnDevice()) {
    const MutexUnlock unlock(mutex_);
    Release(*abandoned);
  }
}

void CollectiveEngine::CheckStalls() {
  const std::optional<StallMonitor::Stall> stall = stalls_.Check();
  if (!stall || !ended_.ok()) return;
  const MutexUnlock unlock(mutex_);
  const std::string report = stall->report + channel_->DescribeSilence();
  if (stall->timed_out) {
    End(absl::DeadlineExceededError("timed out: " + report),
        EndCause::Unattributed());
  } else {
    settings_.context->Log(LogLevel::kWarning, report);
  }
}

void CollectiveEngine::End(const absl::Status& reason, EndCause cause) {
  if (inherited()) return;
  // The other ranks are told first, since a caller that OnEnd wakes may end the
  // process.
  OnEnd(channel_->End(WithoutMarks(reason), cause));
}

void CollectiveEngine::OnEnd(const absl::Status& reason) {
  {
    const MutexLock lock(mutex_);
    if (!ended_.ok()) return;
    ended_ = reason;
    // A busy rank might not make its next call for a long time.
    log_end_ =
        IsEndBy(EndCause::Kind::kLoss, reason) && !wakeups_.has_callers();
    // During a transfer the tensors are in use, so the driver fails the pending
    // operations at the end of its step.
    if (!cycle_.is_transferring()) FailPending();
    wakeups_.WakeThread();
  }
  transport_->Interrupt(reason);
  device_.Interrupt(reason);
}

void CollectiveEngine::EndForLeaveOf(int rank) {
  End(absl::AbortedError(
          Cat("rank ", rank, " has left: it closed its communicator")),
      EndCause::LeaveOf(rank));
}

void CollectiveEngine::EndForException() {
  const MutexUnlock unlock(mutex_);
  End(Annotate(CurrentExceptionStatus(), Cat("rank ", place_.rank, " aborted")),
      EndCause::FailureOf(place_.rank));
}

void CollectiveEngine::FailPending() {
  if (operations_.has_pending()) NoteFailure();
  operations_.FinishAll(ended_);
  wakeups_.WakeCallers();
}

void CollectiveEngine::NoteFailure() {
  if (ended_.ok() || std::exchange(failure_noted_, true)) return;
  if (settings_.on_second_hand_failure &&
      EndCauseOf(ended_).value_or(EndCause::Unattributed()).rank !=
          place_.rank) {
    settings_.on_second_hand_failure();
  }
}

void CollectiveEngine::Leave() {
  if (inherited()) return;
  device_.Drain();
  AnnounceLeaveAndWait();
  EndForLeaveOf(place_.rank);
  if (thread_.joinable()) thread_.join();
  channel_->Listen(nullptr);
  channel_->Close();
  {
    // A caller on another thread may still be in the middle of a step.
    MutexLock lock(mutex_);
    wakeups_.AwaitAsCaller(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return !has_driver_;
    });
  }
  device_.Close();
}

// Over a network, a transfer can end on this rank long before it does on
// another, and leaving would cut it short there. So the wait goes on for as
// long as all ranks send heartbeats, up to the timeout.
void CollectiveEngine::AnnounceLeaveAndWait() {
  MutexLock lock(mutex_);
  cycle_.AnnounceLeave();
  wakeups_.WakeThread();
  const auto has_ended = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !ended_.ok();
  };
  StallSchedule reports(settings_.stall_warning);
  absl::Duration waited;
  while (!wakeups_.AwaitAsCaller(lock, kLeaveWaitPeriod, has_ended)) {
    waited += absl::FromChrono(kLeaveWaitPeriod);
    if (callers_drive_ || waited >= settings_.timeout) return;
    const std::string progress = cycle_.DescribeProgress();
    const MutexUnlock unlock(mutex_);
    if (!channel_->DescribeSilence().empty()) return;
    if (reports.TakeReport(waited)) {
      settings_.context->Log(LogLevel::kWarning,
                             Cat("rank ", place_.rank, " has waited ",
                                 FormatSeconds(waited), " to leave", progress));
    }
  }
}

void CollectiveEngine::Attach(std::unique_ptr<DeviceTransport> transport) {
  device_.Attach(std::move(transport));
  // If the group ends after this look, OnEnd finds the transport.
  if (const absl::Status ended = status(); !ended.ok()) {
    device_.Interrupt(ended);
  }
}

absl::Status CollectiveEngine::status() const {
  STOKER_RETURN_IF_ERROR(origin_.Check("the communicator"));
  const MutexLock lock(mutex_);
  return ended_;
}

Communicator::Stats CollectiveEngine::stats() const {
  if (inherited()) return {};
  const MutexLock lock(mutex_);
  return stats_;
}

}  // namespace stoker::internal
