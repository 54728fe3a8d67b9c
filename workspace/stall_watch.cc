#include "stoker/stall_watch.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "stoker/context.h"
#include "workspace/base/errors.h"
#include "workspace/base/stall_schedule.h"
#include "workspace/base/threads.h"

namespace stoker {

struct StallWatch::Watched {
  TimePoint next_report() const {
    return After(guard->start_, schedule.next());
  }

  const TimeoutGuard* guard;
  internal::StallSchedule schedule;
};

// The warning time is cut to whole nanoseconds, as clocks count them, so that a
// report is due exactly when the wait for it ends.
StallWatch::StallWatch(const Context& context, absl::Duration warning)
    : context_(context),
      warning_(absl::Trunc(std::max(warning, absl::Milliseconds(1)),
                           absl::Nanoseconds(1))) {}

StallWatch::~StallWatch() {
  {
    const internal::MutexLock lock(mutex_);
    closing_ = true;
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

absl::Status StallWatch::Wait(std::condition_variable& wakeup,
                              std::unique_lock<std::mutex>& lock,
                              absl::Duration timeout,
                              absl::FunctionRef<bool()> done,
                              Report report) const {
  if (done()) return absl::OkStatus();
  Clock& clock = context_.clock();
  const TimePoint start = clock.Now();
  const TimePoint deadline = After(start, timeout);
  internal::StallSchedule schedule(warning_,
                                   absl::FromChrono(deadline - start));
  for (;;) {
    clock.WaitUntil(wakeup, lock, After(start, schedule.next()));
    if (done()) return absl::OkStatus();
    const TimePoint now = clock.Now();
    const absl::Duration waited = absl::FromChrono(now - start);
    if (!schedule.TakeReport(waited)) continue;

    lock.unlock();
    const std::string text = report(waited);
    if (now < deadline) context_.Log(LogLevel::kWarning, text);
    lock.lock();
    if (done()) return absl::OkStatus();
    if (now >= deadline) return internal::TimeoutStatus("timed out: " + text);
  }
}

void StallWatch::Add(TimeoutGuard* guard) {
  if (context_.origin().inherited()) return;
  internal::MutexLock lock(mutex_);
  // The thread is started before the guard is listed, since that may throw, and
  // a guard whose constructor throws is never removed.
  if (!thread_.joinable()) {
    absl::StatusOr<std::thread> thread =
        internal::StartThread("stall watch", [this] { WatchGuards(); });
    if (thread.ok()) {
      thread_ = *std::move(thread);
    } else {
      lock.Unlock();
      context_.Log(LogLevel::kWarning,
                   internal::Cat(guard->activity_, " is not watched: ",
                                 thread.status().message()));
      lock.Lock();
    }
  }
  const absl::Duration timeout =
      absl::FromChrono(guard->deadline_ - guard->start_);
  guards_.push_back({guard, internal::StallSchedule(warning_, timeout)});
  if (guards_.back().next_report() < next_check_) changed_.notify_all();
}

void StallWatch::Remove(TimeoutGuard* guard) {
  if (context_.origin().inherited()) return;
  internal::MutexLock lock(mutex_);
  changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return reporting_ != guard;
  });
  guards_.remove_if([&](const Watched& each) { return each.guard == guard; });
}

void StallWatch::WatchGuards() {
  internal::MutexLock lock(mutex_);
  while (!closing_) {
    const auto first =
        std::ranges::min_element(guards_, {}, &Watched::next_report);
    next_check_ =
        first == guards_.end() ? TimePoint::max() : first->next_report();
    const TimePoint now = context_.clock().Now();
    if (now < next_check_) {
      context_.clock().WaitUntil(changed_, lock, next_check_);
      continue;
    }

    const TimeoutGuard& guard = *first->guard;
    const bool expired = now >= guard.deadline_;
    first->schedule.TakeReport(absl::FromChrono(now - guard.start_));
    reporting_ = &guard;
    lock.Unlock();
    try {
      context_.Log(
          expired ? LogLevel::kError : LogLevel::kWarning,
          expired ? std::string(guard.status().message()) : guard.Describe());
    } catch (const std::bad_alloc&) {
      context_.Log(LogLevel::kWarning, guard.activity_);
    }
    if (expired && guard.options_.exit_process) std::_Exit(EXIT_FAILURE);
    lock.Lock();
    reporting_ = nullptr;
    changed_.notify_all();
  }
}

TimeoutGuard::TimeoutGuard(std::shared_ptr<Context> context,
                           std::string activity, absl::Duration timeout)
    : TimeoutGuard(std::move(context), std::move(activity), timeout,
                   Options()) {}

TimeoutGuard::TimeoutGuard(std::shared_ptr<Context> context,
                           std::string activity, absl::Duration timeout,
                           Options options)
    : context_(std::move(context)),
      activity_(std::move(activity)),
      options_(std::move(options)),
      start_(context_->clock().Now()),
      deadline_(After(start_, timeout)) {
  context_->stall_watch().Add(this);
}

TimeoutGuard::~TimeoutGuard() { context_->stall_watch().Remove(this); }

absl::Status TimeoutGuard::status() const {
  STOKER_RETURN_IF_ERROR(context_->origin().Check("the guard's Context"));
  if (context_->clock().Now() < deadline_) return absl::OkStatus();
  return internal::TimeoutStatus("timed out: " + Describe());
}

std::string TimeoutGuard::Describe() const {
  std::string text = internal::Cat(
      activity_, " has taken ",
      internal::FormatSeconds(context_->clock().Since(start_)), " so far");
  if (!options_.details) return text;
  try {
    return internal::Cat(text, ": ", options_.details());
  } catch (...) {
    return internal::Cat(text, "; describing it failed: ",
                         internal::CurrentExceptionStatus().message());
  }
}

}  // namespace stoker
