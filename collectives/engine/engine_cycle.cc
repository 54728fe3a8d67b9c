// The engine's cycles: send a message, hear everyone's, run what is ready.

#include <span>

#include "collectives/engine/engine.h"
#include "collectives/engine/spin.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// How long a rank with no operation lets a cycle wait. It answers in the end so
// that the others can go on telling each other what they wait for.
constexpr absl::Duration kIdleAnswerDelay = absl::Milliseconds(50);

}  // namespace

void CollectiveEngine::EndForLeaveOf(int rank) {
  End(absl::AbortedError(
          Cat("rank ", rank, " has left: it closed its communicator")),
      EndCause::LeaveOf(rank));
}

void CollectiveEngine::NoteProtocolError(int sender,
                                         const absl::Status& error) {
  if (error.ok() || !protocol_error_.ok()) return;
  protocol_error_ = error;
  protocol_error_sender_ = sender;
}

void CollectiveEngine::OnMessage(int sender, std::string_view message) {
  spinner_.NoteAwaitedThread();
  const Lock lock = LockSoon(mutex_);
  if (!ended_.ok()) return;
  if (!negotiator_.has_heard(sender)) {
    Hear(sender, message);
  } else if (EarlyMessage& early = early_[sender]; !early.present) {
    early.present = true;
    early.bytes = message;
  } else {
    NoteProtocolError(sender, absl::DataLossError(Cat(
                                  "rank ", sender, " is out of step with rank ",
                                  place_.rank)));
  }
  WakeDriver();
}

void CollectiveEngine::Hear(int sender, std::string_view message) {
  if (!negotiator_.has_heard_any() && sender != place_.rank) {
    answer_time_ = After(clock_.Now(), kIdleAnswerDelay);
    WakeThreadBy(answer_time_);
  }
  NoteProtocolError(sender, negotiator_.Hear(sender, message));
}

bool CollectiveEngine::ShouldSend() const {
  if (negotiator_.has_heard(place_.rank)) return false;
  if (!unsent_.empty() || leaving_) return true;
  return negotiator_.has_heard_any() &&
         (answer_due_ || !pending_.empty() || join_ != nullptr ||
          negotiator_.has_heard_leaver());
}

bool CollectiveEngine::CanStep() const {
  return !driving_ && ended_.ok() &&
         (!protocol_error_.ok() || ShouldSend() || negotiator_.has_heard_all());
}

void CollectiveEngine::Step(Lock& lock) {
  driving_ = true;
  try {
    if (!protocol_error_.ok()) {
      EndUnlocked(lock, absl::Status(protocol_error_),
                  EndCause::FailureOf(protocol_error_sender_));
    } else if (negotiator_.has_heard_all()) {
      Execute(lock);
    } else {
      Send(lock);
    }
  } catch (const std::bad_alloc&) {
    EndForException(lock);
    executing_ = false;
  }
  driving_ = false;
  if (!ended_.ok()) FailPending();
}

void CollectiveEngine::Send(Lock& lock) {
  negotiator_.Compose(unsent_, leaving_, message_);
  unsent_.clear();
  answer_time_ = TimePoint::max();
  answer_due_ = false;
  Hear(place_.rank, message_);
  lock.unlock();
  channel_->Send(message_);
  LockSoon(lock);
}

void CollectiveEngine::Execute(Lock& lock) {
  const Negotiator::Conclusion& conclusion = negotiator_.Conclude();
  ++stats_.cycles;
  if (conclusion.leaver) {
    // All have sent a message in this cycle, so all are done with the last.
    const int leaver = *conclusion.leaver;
    lock.unlock();
    EndForLeaveOf(leaver);
    lock.lock();
    return;
  }
  tasks_.clear();
  for (const Negotiation* negotiation : conclusion.ready) {
    const bool takes_part = negotiation->offers[place_.rank].request != nullptr;
    tasks_.push_back(
        {negotiation, takes_part ? pending_.at(negotiation->name) : nullptr});
  }

  executing_ = true;
  for (std::span<const CollectiveTask> rest = tasks_;
       !rest.empty() && ended_.ok();) {
    const std::span<const CollectiveTask> batch =
        CollectiveExecutor::FirstBatch(rest, conclusion.fusion_threshold);
    rest = rest.subspan(batch.size());
    lock.unlock();
    const absl::Status status =
        executor_.Run(batch, conclusion.fusion_threshold, device_transport());
    if (!status.ok()) End(status, EndCause::Unattributed());
    for (const CollectiveTask& task : batch) {
      // Before the caller is told, who may want to be a tensor's only owner.
      if (task.operation != nullptr && !task.operation->on_device) {
        task.operation->tensors.clear();
      }
    }
    LockSoon(lock);
    stats_.transfers = executor_.transfers();
    for (const CollectiveTask& task : batch) {
      ++stats_.operations;
      stats_.cache_hits += task.negotiation->cache_hit ? 1 : 0;
      if (task.operation == nullptr) continue;
      Finish(task.operation, status.ok() ? task.negotiation->verdict : ended_);
    }
    WakeWaiters();
    ReleaseAbandoned(lock);
  }
  executing_ = false;
  if (!ended_.ok()) return;

  if (conclusion.last_to_join) {
    join_->last_to_join = *conclusion.last_to_join;
    Finish(join_, absl::OkStatus());
    WakeWaiters();
  } else if (join_ != nullptr && !tasks_.empty()) {
    StartWatching(*join_);  // While the others work, a join is no stall.
  }

  negotiator_.NextCycle();
  for (int sender = 0; sender < place_.size; ++sender) {
    if (std::exchange(early_[sender].present, false)) {
      Hear(sender, early_[sender].bytes);
    }
  }
}

void CollectiveEngine::EndUnlocked(Lock& lock, const absl::Status& reason,
                                   EndCause cause) {
  lock.unlock();
  End(reason, cause);
  lock.lock();
}

void CollectiveEngine::EndForException(Lock& lock) {
  if (!lock.owns_lock()) lock.lock();
  EndUnlocked(
      lock,
      Annotate(CurrentExceptionStatus(), Cat("rank ", place_.rank, " aborted")),
      EndCause::FailureOf(place_.rank));
}

}  // namespace stoker::internal
