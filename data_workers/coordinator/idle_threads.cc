#include "data_workers/coordinator/idle_threads.h"

#include <algorithm>
#include <iterator>

namespace stoker::internal {

IdleThreads::IdleThreads(const SourceOptions& options, Pipeline& pipeline,
                         const Admission& admission, Timeline& timeline)
    : source_name_(options.name),
      pipeline_(pipeline),
      admission_(admission),
      timeline_(timeline) {
  sleepers_.reserve(options.num_threads);
}

bool IdleThreads::HasWorkFor(int worker_id) {
  if (pipeline_.CanPublish() || admission_.MayCall(worker_id)) return true;
  // Only now read the consumers' counters, which live in another core's cache.
  pipeline_.queues().Refresh();
  return pipeline_.CanPublish() || admission_.MayCall(worker_id);
}

void IdleThreads::Wait(MutexLock& lock, int worker_id) {
  WakeOneIfUseful();
  if ((!is_searching_ && Spin(lock, worker_id)) || is_closed_) return;

  const TimelineSpan span(timeline_, "WAIT_FOR_ROOM",
                          {{"source", source_name_}});
  Sleeper sleeper{worker_id};
  sleepers_.push_back(&sleeper);
  // This may pick the caller itself, if work has turned up during its spin.
  WakeOneIfUseful();
  sleeper.wakeup.wait(lock, [&sleeper] { return sleeper.is_woken; });
  is_searching_ = false;
}

bool IdleThreads::Spin(MutexLock& lock, int worker_id) {
  const ReplicaQueues& queues = pipeline_.queues();
  const int64_t taken = queues.taken_slots();
  if (HasWorkFor(worker_id)) return true;
  is_searching_ = true;
  lock.unlock();
  const bool room_was_made =
      spinner_.SpinUntil([&] { return queues.taken_slots() != taken; });
  lock.lock();
  is_searching_ = false;
  return room_was_made;
}

void IdleThreads::WakeOneOrRequestWakeup() {
  // The latest sleeper has the warmest cache.
  const auto find_useful = [this] {
    pipeline_.queues().Refresh();
    if (pipeline_.CanPublish()) return sleepers_.rbegin();
    return std::find_if(sleepers_.rbegin(), sleepers_.rend(),
                        [this](const Sleeper* sleeper) {
                          return admission_.MayCall(sleeper->worker_id);
                        });
  };
  auto useful = find_useful();
  if (useful == sleepers_.rend()) {
    pipeline_.queues().RequestWakeup();
    // A consumer that made room just before the request has not seen it.
    useful = find_useful();
    if (useful == sleepers_.rend()) return;
  }
  Sleeper& sleeper = **useful;
  sleepers_.erase(std::next(useful).base());
  is_searching_ = true;
  sleeper.is_woken = true;
  sleeper.wakeup.notify_one();
}

void IdleThreads::Close() {
  is_closed_ = true;
  for (Sleeper* sleeper : sleepers_) {
    sleeper->is_woken = true;
    sleeper->wakeup.notify_one();
  }
  sleepers_.clear();
}

}  // namespace stoker::internal
