#include "collectives/engine/engine.h"

#include <algorithm>
#include <new>
#include <utility>

#include "collectives/engine/spin.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

constexpr size_t kLongestCollectiveName = 4096;

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> CollectiveEngine::Start(
    RankPlace place, CollectiveSettings settings,
    std::unique_ptr<Channel> channel, std::unique_ptr<Transport> transport) {
  const auto engine = std::make_shared<CollectiveEngine>(
      place, std::move(settings), std::move(channel), std::move(transport));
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
                                   std::unique_ptr<Channel> channel,
                                   std::unique_ptr<Transport> transport)
    : place_(place),
      settings_(std::move(settings)),
      clock_(settings_.context->clock()),
      channel_(std::move(channel)),
      transport_(std::move(transport)),
      callers_drive_(transport_->RunsOnCallers()),
      negotiator_(place.rank, place.size, settings_.fusion_threshold,
                  settings_.context->timeline()),
      early_(place.size),
      executor_(place.rank, *settings_.context, *transport_) {
  spinner_.set_enabled(callers_drive_ && place.local_size <= AvailableCores());
}

std::string CollectiveEngine::Refusal(const CollectiveCall& call) const {
  if (call.root < 0 || call.root >= place_.size) {
    return Cat("the root is ", call.root, ", but the ranks are 0 to ",
               place_.size - 1);
  }
  if (call.op > ReduceOp::kMax) return "the reduction is not one of ReduceOp";
  const bool reduces = call.kind == CollectiveKind::kAllreduce;
  const bool writes = reduces || (call.kind == CollectiveKind::kBroadcast &&
                                  call.root != place_.rank);
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    const Tensor& tensor = call.tensors[i];
    std::string fault;
    if (tensor.is_ragged() || tensor.type() == DataType::kBytes ||
        (reduces && tensor.type() == DataType::kBool)) {
      fault = "does not hold dense numbers";
    } else if (writes && tensor.is_read_only()) {
      fault = "is read-only, and the result is written in place";
    } else if (!Reaches(tensor.device())) {
      fault = Cat("is on ", tensor.device().ToString(),
                  ", which this communicator does not reach");
    } else if (tensor.device() != call.tensors[0].device()) {
      fault = "is not on the same device as the first";
    } else {
      continue;
    }
    return Cat(call.tensors.size() > 1 ? Cat("tensor ", i) : "the tensor", " (",
               tensor.Describe(), ") ", fault);
  }
  return {};
}

// What fails here never reaches the others: it has no name of its own by which
// they could match it.
absl::Status CollectiveEngine::Admit(const CollectiveCall& call) const {
  if (!ended_.ok()) return ended_;
  const std::string_view kind = WordsFor(call.kind).plain;
  if (join_ != nullptr) {
    return FailedPrecondition("rank ", place_.rank, " cannot start a new ",
                              kind, " while it waits in a join");
  }
  if (call.kind == CollectiveKind::kJoin) return absl::OkStatus();
  if (call.name.empty() || call.name.size() > kLongestCollectiveName) {
    return InvalidArgument(kind, " on rank ", place_.rank,
                           " needs a name of 1 to ", kLongestCollectiveName,
                           " bytes, not ", call.name.size());
  }
  if (pending_.contains(ToAbsl(call.name))) {
    return FailedPrecondition(kind, " ", Quoted(call.name), " on rank ",
                              place_.rank,
                              ": an operation of that name is still under way");
  }
  return absl::OkStatus();
}

PendingCollective CollectiveEngine::Enqueue(const CollectiveCall& call,
                                            bool wake_driver) {
  const std::string refusal = Refusal(call);
  PendingCollective handle;
  handle.engine_ = shared_from_this();

  Lock lock = LockSoon(mutex_);
  if (free_operations_.empty()) {
    all_operations_.push_back(std::make_unique<CollectiveOperation>());
    free_operations_.push_back(all_operations_.back().get());
  }
  CollectiveOperation& operation = *free_operations_.back();
  free_operations_.pop_back();
  handle.operation_ = &operation;
  operation.abandoned = false;
  operation.on_device = refusal.empty() && !call.tensors.empty() &&
                        !call.tensors[0].device().is_cpu();
  if (operation.on_device) {
    lock.unlock();
    MarkInputs(operation);
    LockSoon(lock);
  }
  operation.status = Admit(call);
  operation.done.store(!operation.status.ok(), std::memory_order_relaxed);
  if (!operation.status.ok()) {
    NoteFailure();
    return handle;
  }

  operation.kind = call.kind;
  operation.name = call.name;
  operation.rows = RowsOf(call);
  operation.tensors.assign(call.tensors.begin(), call.tensors.end());
  EncodeRequest(call, refusal, operation.request);
  if (call.kind == CollectiveKind::kJoin) {
    join_ = &operation;
  } else {
    pending_.emplace(operation.name, &operation);
  }
  unsent_.push_back(&operation);
  StartWatching(operation);
  if (wake_driver) WakeDriver();
  return handle;
}

absl::Status CollectiveEngine::Wait(CollectiveOperation& operation,
                                    absl::Duration patience) {
  if (operation.done.load(std::memory_order_acquire)) {
    return Conclude(operation);
  }
  const TimePoint deadline = After(clock_.Now(), patience);
  // A transfer cannot be left half done, so the impatient do not start one.
  const bool drives = callers_drive_ && deadline == TimePoint::max();
  Lock lock = LockSoon(mutex_);
  waiters_ += drives ? 1 : 0;
  ++callers_in_wait_;
  while (!operation.done.load(std::memory_order_relaxed)) {
    if (drives && CanStep()) {
      Step(lock);
      continue;
    }
    const TimePoint now = clock_.Now();
    if (now >= deadline) {
      --callers_in_wait_;
      return TimeoutStatus("timed out: " + DescribeStall(operation, now));
    }
    if (now >= next_stall_check_) {
      CheckStalls(lock);
      continue;
    }
    if (spinner_.is_worthwhile()) {
      const uint64_t seen = waiters_news_.load(std::memory_order_relaxed);
      const auto has_news = [&] {
        return waiters_news_.load(std::memory_order_relaxed) != seen;
      };
      lock.unlock();
      PeerSpinner::Until(has_news);
      LockSoon(lock);
      if (has_news()) continue;
    }
    clock_.WaitUntil(waiters_wakeup_, lock,
                     std::min(deadline, next_stall_check_));
  }
  waiters_ -= drives ? 1 : 0;
  --callers_in_wait_;
  WakeDriver();
  lock.unlock();
  return Conclude(operation);
}

void CollectiveEngine::Release(CollectiveOperation* operation) {
  if (!operation->done.load(std::memory_order_acquire)) {
    const Lock lock(mutex_);
    operation->abandoned = !operation->done.load(std::memory_order_relaxed);
    if (operation->abandoned) return;
  }
  Conclude(*operation).IgnoreError();
  // Letting go of a tensor may run the user's code, so not under the lock.
  operation->tensors.clear();
  operation->gathered = Tensor();
  const Lock lock = LockSoon(mutex_);
  free_operations_.push_back(operation);
}

absl::StatusOr<int> CollectiveEngine::Join() {
  PendingCollective join = SubmitToWait({CollectiveKind::kJoin});
  STOKER_RETURN_IF_ERROR(join.Wait());
  return join.operation_->last_to_join;
}

void CollectiveEngine::Finish(CollectiveOperation* operation,
                              const absl::Status& status) {
  if (operation == join_) {
    join_ = nullptr;
  } else {
    pending_.erase(operation->name);
  }
  operation->status = status;
  if (!status.ok()) NoteFailure();
  if (operation->abandoned && operation->on_device) {
    abandoned_on_device_.push_back(operation);
  } else if (operation->abandoned && operation->tensors.empty()) {
    operation->gathered = Tensor();
    free_operations_.push_back(operation);
  }
  operation->done.store(true, std::memory_order_release);
}

void CollectiveEngine::NoteFailure() {
  if (ended_.ok() || std::exchange(failure_noted_, true)) return;
  if (settings_.on_second_hand_failure &&
      EndCauseOf(ended_).value_or(EndCause()).rank != place_.rank) {
    settings_.on_second_hand_failure();
  }
}

void CollectiveEngine::FailPending() {
  while (!pending_.empty()) Finish(pending_.begin()->second, ended_);
  if (join_ != nullptr) Finish(join_, ended_);
  unsent_.clear();
  WakeWaiters();
}

void CollectiveEngine::End(const absl::Status& reason, EndCause cause) {
  // The others hear first: whoever is woken here may end the process.
  OnEnd(channel_->End(WithoutMarks(reason), cause));
}

void CollectiveEngine::OnEnd(const absl::Status& reason) {
  {
    const Lock lock(mutex_);
    if (!ended_.ok()) return;
    ended_ = reason;
    // A busy rank might not make its next call for a long time.
    report_end_ =
        IsEndBy(EndCause::Kind::kLoss, reason) && callers_in_wait_ == 0;
    // During a transfer the tensors are in use, and the driver does this.
    if (!executing_) FailPending();
    thread_wakeup_.notify_one();
  }
  transport_->Interrupt(reason);
  if (device_transport() != nullptr) device_transport()->Interrupt(reason);
}

void CollectiveEngine::Leave() {
  if (device_transport() != nullptr) device_transport()->Drain();
  Lock lock(mutex_);
  leaving_ = true;
  thread_wakeup_.notify_one();
  AwaitLeave(lock);
  lock.unlock();
  EndForLeaveOf(place_.rank);
  if (thread_.joinable()) thread_.join();
  channel_->Listen(nullptr);
  channel_->Close();
  lock.lock();
  waiters_wakeup_.wait(lock, [&] { return !driving_; });
  lock.unlock();
  if (device_transport() != nullptr) device_transport()->Close();
}

void CollectiveEngine::WakeWaiters() {
  waiters_news_.fetch_add(1, std::memory_order_relaxed);
  waiters_wakeup_.notify_all();
}

void CollectiveEngine::WakeDriver() {
  if (!CanStep()) return;
  if (waiters_ > 0) {
    WakeWaiters();
  } else {
    thread_wakeup_.notify_one();
  }
}

void CollectiveEngine::WakeThreadBy(TimePoint time) {
  if (time < thread_alarm_) thread_wakeup_.notify_one();
}

void CollectiveEngine::RunThread() {
  Lock lock(mutex_);
  while (ended_.ok()) {
    const TimePoint now = clock_.Now();
    if (now >= answer_time_) {
      answer_due_ = true;
      answer_time_ = TimePoint::max();
    }
    if (now >= next_stall_check_) {
      try {
        CheckStalls(lock);
      } catch (const std::bad_alloc&) {
        EndForException(lock);
      }
    } else if (CanStep()) {
      Step(lock);
    } else {
      thread_alarm_ = std::min(answer_time_, next_stall_check_);
      clock_.WaitUntil(thread_wakeup_, lock, thread_alarm_);
      thread_alarm_ = TimePoint::min();
    }
  }
  if (!report_end_) return;
  const absl::Status news = Annotate(ended_, Cat("rank ", place_.rank));
  lock.unlock();
  context()->Log(LogLevel::kError, FromAbsl(news.message()));
}

absl::Status CollectiveEngine::status() const {
  const Lock lock(mutex_);
  return ended_;
}

Communicator::Stats CollectiveEngine::stats() const {
  const Lock lock(mutex_);
  return stats_;
}

}  // namespace stoker::internal
