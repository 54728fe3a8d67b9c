// Starting and stopping a batcher's threads, and all that happens by the clock.

#include <algorithm>
#include <new>

#include "data_workers/serving/request_scheduler.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

absl::Status RequestScheduler::Start() {
  const Lock lock(mutex_);
  threads_.reserve(runners_.size() + 1);
  for (int i = 0; i < options_.num_runners; ++i) {
    STOKER_ASSIGN_OR_RETURN(
        std::thread thread,
        StartThread(Cat(options_.name, "/", i), [self = shared_from_this(), i] {
          self->RunBatches(i);
          const Lock end_lock(self->mutex_);
          --self->live_runners_;
          self->alarm_.notify_all();
          self->work_.notify_all();
          self->ended_.notify_all();
        }));
    threads_.push_back(std::move(thread));
    ++live_runners_;
  }
  STOKER_ASSIGN_OR_RETURN(
      std::thread watcher,
      StartThread(Cat(options_.name, "/watch"),
                  [self = shared_from_this()] { self->Watch(); }));
  threads_.push_back(std::move(watcher));
  watching_ = true;
  return absl::OkStatus();
}

absl::Status RequestScheduler::Stop(absl::Duration timeout) {
  std::shared_ptr<const BatchFunction> function;  // It goes after the lock.
  Lock lock(mutex_);
  if (abandoned_) return absl::OkStatus();
  stopping_ = true;
  work_.notify_all();
  alarm_.notify_all();
  absl::Status status = context_.stall_watch().Wait(
      ended_, lock, timeout,
      [&] { return abandoned_ || (live_runners_ == 0 && !watching_); },
      [&](absl::Duration waited) {
        const Lock report_lock(mutex_);
        std::string text =
            Cat("thread ", Quoted(CurrentThreadName()), " has waited ",
                FormatSeconds(waited), " for ", label_, " to stop");
        for (size_t i = 0; i < runners_.size(); ++i) {
          if (runners_[i].busy)
            text += Cat("\n  ", DescribeRunner(i, context_.clock().Now()));
        }
        return text;
      });
  std::vector<std::thread> threads = std::exchange(threads_, {});
  if (!status.ok()) {
    abandoned_ = true;
    alarm_.notify_all();
    ended_.notify_all();
    EndRequests(lock, context_.clock().Now(), /*all=*/true);
  }
  function = std::move(function_);
  lock.unlock();
  for (std::thread& thread : threads) {
    status.ok() ? thread.join() : thread.detach();
  }
  if (!threads.empty()) ExportMetrics();
  return status;
}

void RequestScheduler::Watch() {
  Lock lock(mutex_);
  while (!abandoned_ && (!stopping_ || live_runners_ > 0)) {
    const TimePoint now = context_.clock().Now();
    if (now >= next_expiry_) {
      EndRequests(lock, now, /*all=*/false);
    } else if (now >= next_stall_check_) {
      try {
        ReportIfDue(lock, now);
      } catch (const std::bad_alloc&) {
        next_stall_check_ = After(now, context_.stall_watch().warning());
      }
    } else if (now >= next_export_) {
      next_export_ = TimePoint::max();
      lock.unlock();
      ExportMetrics();
      lock.lock();
    } else {
      context_.clock().WaitUntil(
          alarm_, lock,
          std::min({next_expiry_, next_stall_check_, next_export_}));
    }
  }
  watching_ = false;
  ended_.notify_all();
}

void RequestScheduler::ReportIfDue(Lock& lock, TimePoint now) {
  std::vector<std::string> reports;
  // Any batch that starts from now on is due no sooner than this.
  const TimePoint soonest = After(now, context_.stall_watch().warning());
  next_stall_check_ = queue_.empty() ? TimePoint::max() : soonest;
  for (size_t i = 0; i < runners_.size(); ++i) {
    Runner& runner = runners_[i];
    if (!runner.busy) continue;
    if (now >= runner.next_report) {
      reports.push_back(Cat(label_, ": ", DescribeRunner(i, now), "; ",
                            queued_samples_, " samples are waiting"));
      runner.next_report = now + (now - runner.busy_since);
    }
    next_stall_check_ =
        std::min({next_stall_check_, runner.next_report, soonest});
  }
  lock.unlock();
  for (const std::string& report : reports)
    context_.Log(LogLevel::kWarning, report);
  lock.lock();
}

void RequestScheduler::ExportMetrics() const {
  try {
    ExportBatcherMetrics(context_, metrics());
  } catch (const std::bad_alloc&) {
    // They are totals, so the next export makes up for this one.
  }
}

std::string RequestScheduler::DescribeRunner(size_t index,
                                             TimePoint now) const {
  const Runner& runner = runners_[index];
  return Cat("runner ", index, " has spent ",
             FormatSeconds(absl::FromChrono(now - runner.busy_since)),
             runner.parts.empty()
                 ? " on a batch, and is in a callback"
                 : Cat(" on a batch of ", runner.parts.size(), " requests"));
}

void RequestScheduler::WakeWatcherBy(TimePoint& alarm, TimePoint time) {
  if (time >= alarm) return;
  alarm = time;
  alarm_.notify_one();
}

void RequestScheduler::EndRequests(Lock& lock, TimePoint now, bool all) {
  AnswerList answers;
  next_expiry_ = TimePoint::max();
  const auto check = [&](const std::shared_ptr<ServedRequest>& request) {
    if (request->answered) return;
    if (!all && now < request->deadline) {
      next_expiry_ = std::min(next_expiry_, request->deadline);
      return;
    }
    const absl::Status status = CallCatching([&] {
      const std::string text =
          Cat(label_, all ? " was stopped" : ": the request expired", " after ",
              FormatSeconds(absl::FromChrono(now - request->arrival)),
              request->taken > 0 ? ", while the request ran" : " in the queue");
      return all ? StoppedStatus(text) : TimeoutStatus(text);
    });
    Claim(request, status,
          all ? &BatcherMetrics::stopped : &BatcherMetrics::expired, now,
          answers);
  };
  std::ranges::for_each(queue_, check);
  for (const Runner& runner : runners_) {
    for (const RequestPart& part : runner.parts) check(part.request);
  }
  TidyQueue();
  if (stopping_) work_.notify_all();
  lock.unlock();
  Deliver(answers);
  lock.lock();
}

}  // namespace stoker::internal
