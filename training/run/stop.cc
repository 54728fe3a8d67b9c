#include "training/run/stop.h"

#include <algorithm>
#include <span>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/text.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

// A ballot at every step would slow quick steps down, so ballots are about this
// far apart.
constexpr absl::Duration kBallotSpacing = absl::Milliseconds(20);
constexpr int64_t kMaxBallotStride = 16;

constexpr absl::Duration kWatchInterval = absl::Milliseconds(200);
constexpr int kStepsOfPatience = 3;

}  // namespace

void StopRequest::Set() {
  const MutexLock lock(mutex_);
  is_set_ = true;
  changed_.notify_all();
}

StopVote::StopVote(const StopRequest& request, Communicator& world)
    : request_(request),
      world_(world),
      ballot_(Tensor::FromValues<int64_t>({2}, {0, -1})),
      cast_at_(world.context()->clock().Now()) {}

absl::StatusOr<bool> StopVote::ShouldStop() {
  if (world_.size() == 1) return request_.is_set();
  if (--steps_left_ > 0) return false;
  STOKER_RETURN_IF_ERROR(pending_.Wait());
  const std::span<int64_t> ballot = ballot_.MutableSpan<int64_t>();
  if (ballot[0] != 0) return true;

  const TimePoint now = world_.context()->clock().Now();
  const absl::Duration step_time =
      absl::FromChrono(now - std::exchange(cast_at_, now)) / stride_;
  // The stride comes from the reduced ballot, so it is the same on all ranks.
  steps_left_ = stride_ = -ballot[1];
  ballot[0] = request_.is_set() ? 1 : 0;
  ballot[1] =
      -std::clamp<int64_t>(kBallotSpacing / step_time, 1, kMaxBallotStride);
  pending_ = world_.AllreduceAsync("trainer.stop", ballot_, ReduceOp::kMax);
  return false;
}

RankWatch::RankWatch(StopRequest& request, Communicator& world,
                     absl::Duration patience)
    : request_(request),
      world_(world),
      clock_(world.context()->clock()),
      patience_(patience),
      last_progress_(clock_.Now()) {}

RankWatch::~RankWatch() {
  {
    const MutexLock lock(request_.mutex_);
    closing_ = true;
    request_.changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

absl::Status RankWatch::Start() {
  STOKER_ASSIGN_OR_RETURN(
      thread_, StartThread(Cat("watch ", world_.rank()), [this] { Watch(); }));
  return absl::OkStatus();
}

void RankWatch::SetQueue(std::shared_ptr<BlobsQueue> queue) {
  const MutexLock lock(request_.mutex_);
  queue_ = std::move(queue);
  if (interrupted()) queue_->Stop();
}

void RankWatch::NoteProgress(std::optional<absl::Duration> step_time) {
  const MutexLock lock(request_.mutex_);
  last_progress_ = clock_.Now();
  if (!step_time) return;
  step_time_ = std::max(*step_time, latest_step_time_);
  latest_step_time_ = *step_time;
}

void RankWatch::SetSaving(bool saving) {
  const MutexLock lock(request_.mutex_);
  saving_ = saving;
  last_progress_ = clock_.Now();
}

void RankWatch::Watch() {
  MutexLock lock(request_.mutex_);
  if (!AwaitReasonToInterrupt(lock)) return;
  interrupted_ = true;
  if (queue_ != nullptr) queue_->Stop();
}

bool RankWatch::AwaitReasonToInterrupt(MutexLock& lock) {
  // A lone rank can be interrupted at once, since it waits for data only before
  // a step has changed anything.
  if (world_.size() == 1) {
    while (!closing_ && !request_.is_set()) request_.changed_.wait(lock);
    return !closing_;
  }
  TimePoint requested_at = TimePoint::max();
  while (!closing_) {
    if (!world_.status().ok()) return true;
    const TimePoint now = clock_.Now();
    if (request_.is_set()) requested_at = std::min(requested_at, now);
    const absl::Duration limit = patience_ + kStepsOfPatience * step_time_;
    if (request_.is_set() && !saving_ &&
        now >= After(std::max(requested_at, last_progress_), limit)) {
      const MutexUnlock unlock(request_.mutex_);
      world_.Abort(absl::CancelledError(
          Cat("stopped without a new checkpoint, after waiting ",
              FormatSeconds(limit), " for data or for another rank")));
      return true;
    }
    clock_.WaitUntil(request_.changed_, lock, After(now, kWatchInterval));
  }
  return false;
}

}  // namespace stoker::internal
