// Which of a source's threads may work, and how the others sleep.

#include <algorithm>

#include "data_workers/coordinator/source.h"
#include "stoker/timeline.h"

namespace stoker::internal {

int64_t Source::BatchLimit() const {
  return plan_.options.max_buffered_batches * plan_.options.num_replicas;
}

int64_t Source::BufferedBytes() const {
  return queues_.held_bytes() + order_.held_bytes() + rebatcher_.held_bytes();
}

bool Source::CanPublish() const {
  if (agreement_) {
    if (is_agreeing_) return false;
    if (NeedsAgreement() || DropsNextBatch()) return true;
  }
  if (rebatcher_.HasBatch() || agreed_step_) {
    return queues_.RingFor(rebatcher_.next_batch_index()).has_room();
  }
  // The end of an epoch takes a slot; the end of the stream does not.
  return rebatcher_.input_ended() &&
         (!failure_.ok() || !EpochIsFollowed() || queues_.can_mark_epoch());
}

bool Source::MayCall(int worker_id) const {
  if (rebatcher_.input_ended() || !order_.HasCallFor(worker_id)) return false;
  if (tuner_ && running_calls_ >= tuner_->threads()) return false;
  if (rebatcher_.HasBatch()) {
    // The queue is full. Each thread may have one call or one chunk beyond it,
    // so large chunks are fetched while others drain, and a thread is always
    // free to publish.
    return order_.calls_not_popped() + rebatcher_.held_chunks() <
               ActiveThreads() &&
           BufferedBytes() < plan_.options.max_buffered_bytes;
  }
  const int64_t next_batch = rebatcher_.next_batch_index();
  const int64_t weight_per_batch =
      plan_.chunking == Chunking::kRebatch ? rebatcher_.FullSize() : 1;
  const int64_t free_weight =
      (BatchLimit() - queues_.held_slots()) * weight_per_batch;
  if (order_.held_weight() + rebatcher_.held_samples() < free_weight &&
      BufferedBytes() < plan_.options.max_buffered_bytes) {
    return true;
  }
  // The call that the consumer or the other ranks need next is let in whatever
  // the limits say.
  return (queues_.RingFor(next_batch).held_slots() == 0 ||
          agreement_is_open_) &&
         order_.Awaits(worker_id);
}

bool Source::HasWorkFor(int worker_id) {
  if (CanPublish() || MayCall(worker_id)) return true;
  // Only now read the consumers' counters, which live in another core's cache.
  queues_.Refresh();
  return CanPublish() || MayCall(worker_id);
}

void Source::Rest(Lock& lock, Worker& worker, Desk& desk) {
  SetActivity(worker, Activity::kResting);
  WakeOneIfUseful();
  if (!scout_is_out_) {
    scout_is_out_ = true;
    const int64_t seen = queues_.taken_slots();
    bool room_was_made = HasWorkFor(worker.id());
    if (!room_was_made) {
      lock.unlock();
      room_was_made =
          spinner_.SpinUntil([&] { return queues_.taken_slots() != seen; });
      lock.lock();
    }
    scout_is_out_ = false;
    if (room_was_made || IsOver()) return;
  }

  const TimelineSpan span(context().timeline(), "WAIT_FOR_ROOM",
                          {{"source", name()}});
  desk.woken = false;
  sleepers_.push_back(&desk);
  WakeOneIfUseful();
  desk.wakeup.wait(lock, [&desk] { return desk.woken; });
  scout_is_out_ = false;
}

// Sleepers are woken one at a time, and each wakes the next if there is work
// left. Every thread calls this before it releases the lock for long, so there
// is always a scout out or a request to the queues for the next wake-up.
void Source::WakeOneIfUseful() {
  if (sleepers_.empty() || scout_is_out_ || IsOver()) return;
  // The latest sleeper has the warmest cache.
  const auto find_useful = [this] {
    queues_.Refresh();
    if (CanPublish()) return sleepers_.rbegin();
    return std::find_if(
        sleepers_.rbegin(), sleepers_.rend(),
        [this](const Desk* desk) { return MayCall(desk->worker_id); });
  };
  auto useful = find_useful();
  if (useful == sleepers_.rend()) {
    queues_.RequestWakeup();
    useful = find_useful();
    if (useful == sleepers_.rend()) return;
  }
  Desk& desk = **useful;
  sleepers_.erase(std::next(useful).base());
  scout_is_out_ = true;
  desk.woken = true;
  desk.wakeup.notify_one();
}

void Source::WakeAll() {
  for (Desk* desk : sleepers_) {
    desk->woken = true;
    desk->wakeup.notify_one();
  }
  sleepers_.clear();
}

void Source::TuneThreads() {
  const TimePoint now = context().clock().Now();
  if (IsOver() || !tuner_->CountCall(now)) return;
  tuner_->Review(
      now, TimeSpent(Activity::kInCall) + TimeSpent(Activity::kRebatching));
  // Threads beyond the tuner's number stay, and sleep.
  while (num_threads() < tuner_->threads()) {
    desks_.emplace_back(num_threads(), layout_, *pool_);
    if (AddThread().ok()) {
      order_.AddWorker();
    } else {
      desks_.pop_back();
      tuner_->Cap(num_threads());
    }
  }
}

int Source::CountActiveThreads() const {
  const Lock lock = TakeLock();
  return ActiveThreads();
}

void Source::OnRoom() {
  const Lock lock = TakeLock();
  WakeOneIfUseful();
}

}  // namespace stoker::internal
