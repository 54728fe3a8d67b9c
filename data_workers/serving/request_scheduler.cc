#include "data_workers/serving/request_scheduler.h"

#include <algorithm>
#include <new>
#include <utility>

#include "data_workers/serving/batch_runner.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

// What a runner keeps from one batch to the next.
struct RequestScheduler::RunnerScratch {
  std::optional<BatchRunner> batches;
  std::weak_ptr<const BatchFunction> last_function;
  std::vector<Response> results;
};

RequestScheduler::RequestScheduler(BatcherOptions options)
    : options_(std::move(options)),
      label_(Cat("batcher ", Quoted(options_.name))),
      context_(*options_.context),
      queue_(options_) {
  tally_.counts().name = options_.name;
  runners_.reserve(options_.num_runners);
  for (int i = 0; i < options_.num_runners; ++i) runners_.emplace_back(i);
}

absl::Status RequestScheduler::Start() {
  const MutexLock lock(mutex_);
  threads_.reserve(runners_.size() + 1);
  for (int i = 0; i < options_.num_runners; ++i) {
    STOKER_ASSIGN_OR_RETURN(
        std::thread thread,
        StartThread(Cat(options_.name, "/", i),
                    [self = shared_from_this(), i] { self->RunnerMain(i); }));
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

absl::Status RequestScheduler::Submit(const NamedTensors& inputs,
                                      std::optional<absl::Duration> timeout,
                                      std::function<void(Response)> done) {
  STOKER_RETURN_IF_ERROR(context_.origin().Check(label_));
  const auto made = done != nullptr ? MakeServedRequest(options_, inputs)
                                    : InvalidArgument("the callback is null");
  const TimePoint now = context_.clock().Now();
  const TimePoint deadline = After(now, timeout.value_or(options_.timeout));
  // The nodes are allocated here, so that accepting the request cannot fail.
  RequestList queue_node;
  RequestsByExpiry expiry_node;
  if (made.ok()) {
    queue_node.push_back(*made);
    expiry_node.emplace(deadline, *made);
  }
  MutexLock lock(mutex_);
  ScheduleExport(now);
  if (!made.ok()) {
    ++tally_.counts().malformed;
    return Annotate(made.status(), label_);
  }
  ServedRequest& request = **made;
  if (stopping_ || !queue_.HasRoomFor(request)) {
    ++tally_.counts().refused;
    if (stopping_) return StoppedStatus(Cat(label_, " has been stopped"));
    return absl::ResourceExhaustedError(
        Cat(label_, " is full: ", queue_.samples(), " samples of ",
            FormatBytes(static_cast<double>(queue_.bytes())), " are waiting"));
  }

  request.arrival = now;
  request.deadline = deadline;
  request.done = std::move(done);
  request.expiry = unanswered_.insert(unanswered_.end(),
                                      expiry_node.extract(expiry_node.begin()));
  const bool is_due_sooner = queue_.Push(std::move(queue_node));
  alarms_.RingBy(Alarms::kExpiry, request.deadline);
  if (!alarms_.IsSet(Alarms::kStallCheck)) {
    alarms_.RingBy(Alarms::kStallCheck,
                   After(now, context_.stall_watch().warning()));
  }
  const bool wake = is_due_sooner && !spinning_;
  lock.Unlock();
  if (is_due_sooner) has_work_.store(true, std::memory_order_relaxed);
  if (wake) work_.notify_one();
  return absl::OkStatus();
}

absl::Status RequestScheduler::SetFunction(BatchFunction function) {
  STOKER_RETURN_IF_ERROR(context_.origin().Check(label_));
  if (function == nullptr)
    return InvalidArgument(label_, ": the function is null");
  auto other = std::make_shared<const BatchFunction>(std::move(function));
  const MutexLock lock(mutex_);
  if (stopping_) return StoppedStatus(Cat(label_, " has been stopped"));
  function_.swap(other);  // The old function is destroyed outside the lock.
  return absl::OkStatus();
}

absl::Status RequestScheduler::Stop(absl::Duration timeout) {
  STOKER_RETURN_IF_ERROR(context_.origin().Check(label_));
  // This comes first, so that the function is destroyed outside the lock.
  std::shared_ptr<const BatchFunction> function;
  MutexLock lock(mutex_);
  if (abandoned_) return absl::OkStatus();
  stopping_ = true;
  work_.notify_all();
  alarms_.Interrupt();
  const auto has_ended = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return abandoned_ || (live_runners_ == 0 && !watching_);
  };
  const auto report = [this](absl::Duration waited) {
    const MutexLock report_lock(mutex_);
    std::string text =
        Cat("thread ", Quoted(CurrentThreadName()), " has waited ",
            FormatSeconds(waited), " for ", label_, " to stop");
    for (const RunnerState& runner : runners_) {
      if (!runner.is_busy()) continue;
      text += Cat("\n  ", runner.Describe(context_.clock().Now()));
    }
    return text;
  };
  absl::Status status =
      context_.stall_watch().Wait(ended_, lock, timeout, has_ended, report);
  std::vector<std::thread> threads = std::exchange(threads_, {});
  if (!status.ok()) {
    abandoned_ = true;
    alarms_.Interrupt();
    ended_.notify_all();
    EndRequests(context_.clock().Now(), /*all=*/true);
  }
  function = std::move(function_);
  lock.Unlock();
  for (std::thread& thread : threads) {
    status.ok() ? thread.join() : thread.detach();
  }
  if (!threads.empty()) ExportMetrics();
  return status;
}

BatcherMetrics RequestScheduler::metrics() const {
  if (context_.origin().inherited()) return {.name = options_.name};
  MutexLock lock(mutex_);
  BatcherTally tally = tally_;
  tally.counts().queued_samples = queue_.samples();
  lock.Unlock();
  return tally.Snapshot();
}

void RequestScheduler::RunBatches(int index) {
  RunnerScratch scratch;
  std::vector<RequestPart> parts;
  AnswerList answers;
  MutexLock lock(mutex_);
  RunnerState& runner = runners_[index];
  while (AwaitBatch(lock)) {
    try {
      RunBatch(runner, scratch, answers);
    } catch (const std::bad_alloc&) {
      FailBatchAndQueue(runner, CurrentExceptionStatus(), answers);
    }
    parts.swap(runner.parts());
    lock.Unlock();
    Deliver(answers);
    parts.clear();
    lock.Lock();
    runner.EndBatch();
  }
}

void RequestScheduler::RunnerMain(int index) {
  // The runner's memory is freed before Stop learns that it has ended.
  RunBatches(index);
  const MutexLock lock(mutex_);
  --live_runners_;
  alarms_.Interrupt();
  work_.notify_all();
  ended_.notify_all();
}

bool RequestScheduler::AwaitBatch(MutexLock& lock) {
  bool may_spin = true;
  while (!stopping_ || !queue_.empty()) {
    const TimePoint now = context_.clock().Now();
    if (!queue_.empty() && (stopping_ || queue_.IsBatchDue(now))) return true;
    if (std::exchange(may_spin, false) && !spinning_) {
      spinning_ = true;
      has_work_.store(false, std::memory_order_relaxed);
      {
        const MutexUnlock unlock(mutex_);
        spinner_.SpinUntil(
            [&] { return has_work_.load(std::memory_order_relaxed); });
      }
      spinning_ = false;
    } else {
      context_.clock().WaitUntil(work_, lock, queue_.start_by());
    }
  }
  return false;
}

std::shared_ptr<const BatchFunction> RequestScheduler::TakeBatch(
    RunnerState& runner) {
  const TimePoint now = context_.clock().Now();
  std::shared_ptr<const BatchFunction> function = queue_.TakeBatch(
      function_, now,
      [this](ServedRequest& request)
          ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { Shed(request); },
      runner.parts());
  if (runner.parts().empty()) return nullptr;
  const int64_t size = runner.CountSamples();
  ++tally_.counts().batch_sizes[size];
  tally_.counts().padded_samples += FillerSamples(options_, size);
  runner.BeginBatch(now, context_.stall_watch().warning());
  if (!queue_.empty()) {
    has_work_.store(true, std::memory_order_relaxed);
    work_.notify_one();
  }
  return function;
}

void RequestScheduler::Shed(ServedRequest& request) {
  RequestsByExpiry::node_type node = unanswered_.extract(request.expiry);
  node.key() = TimePoint::min();
  request.expiry = unanswered_.insert(std::move(node));
  alarms_.RingBy(Alarms::kExpiry, TimePoint::min());
}

void RequestScheduler::RunBatch(RunnerState& runner, RunnerScratch& scratch,
                                AnswerList& answers) {
  std::shared_ptr<const BatchFunction> taken = TakeBatch(runner);
  const std::vector<RequestPart>& parts = runner.parts();
  if (parts.empty()) return;
  TimePoint now;
  bool ran_once = false;
  {
    const MutexUnlock unlock(mutex_);
    // A function that has been replaced is destroyed here, outside the lock.
    const std::shared_ptr<const BatchFunction> function = std::move(taken);
    BatchRunner& batches =
        scratch.batches.has_value()
            ? *scratch.batches
            : scratch.batches.emplace(options_, runner.index());
    if (scratch.last_function.lock() != function) batches.ForgetOutputs();
    scratch.last_function = function;
    scratch.results.resize(parts.size());
    ran_once = batches.Run(*function, parts, scratch.results);
    now = context_.clock().Now();
  }
  if (ran_once) {
    queue_.RecordBatch(runner.CountSamples(), now - runner.busy_since());
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    FinishPart(parts[i], std::move(scratch.results[i]), now, answers);
  }
}

void RequestScheduler::FinishPart(const RequestPart& part, Response result,
                                  TimePoint now, AnswerList& answers) {
  ServedRequest& request = *part.request;
  if (request.answered) return;
  if (result.ok() && part.count < request.size) {
    request.parts[part.begin] = *std::move(result);
    request.finished += part.count;
    if (request.finished < request.size) return;
    const MutexUnlock unlock(mutex_);
    result = JoinResults(request.parts, context_.pool());
  }
  if (result.ok()) {
    Claim(part.request, std::move(result), &BatcherMetrics::succeeded, now,
          answers);
  } else {
    Claim(part.request, Annotate(result.status(), label_),
          &BatcherMetrics::failed, now, answers);
  }
}

void RequestScheduler::FailBatchAndQueue(RunnerState& runner,
                                         const absl::Status& cause,
                                         AnswerList& answers) {
  const absl::Status status = Annotate(cause, label_);
  const TimePoint now = context_.clock().Now();
  for (const RequestPart& part : runner.parts()) {
    Claim(part.request, status, &BatcherMetrics::failed, now, answers);
  }
  while (!queue_.empty()) {
    Claim(queue_.oldest(), status, &BatcherMetrics::failed, now, answers);
  }
}

void RequestScheduler::Watch() {
  MutexLock lock(mutex_);
  while (!abandoned_ && (!stopping_ || live_runners_ > 0)) {
    const TimePoint now = context_.clock().Now();
    if (alarms_.IsDue(Alarms::kExpiry, now)) {
      EndRequests(now, /*all=*/false);
    } else if (alarms_.IsDue(Alarms::kStallCheck, now)) {
      try {
        ReportSlowBatches(now);
      } catch (const std::bad_alloc&) {
        alarms_.Postpone(Alarms::kStallCheck,
                         After(now, context_.stall_watch().warning()));
      }
    } else if (alarms_.IsDue(Alarms::kExport, now)) {
      alarms_.Postpone(Alarms::kExport, TimePoint::max());
      const MutexUnlock unlock(mutex_);
      ExportMetrics();
    } else {
      alarms_.Sleep(context_.clock(), lock);
    }
  }
  // The last batches may have shed requests.
  EndRequests(context_.clock().Now(), /*all=*/false);
  watching_ = false;
  ended_.notify_all();
}

void RequestScheduler::ReportSlowBatches(TimePoint now) {
  std::vector<std::string> reports;
  // Any batch that starts from now on is due no sooner than this.
  const TimePoint soonest = After(now, context_.stall_watch().warning());
  TimePoint next_check = queue_.empty() ? TimePoint::max() : soonest;
  for (RunnerState& runner : runners_) {
    if (!runner.is_busy()) continue;
    if (runner.TakeReport(now)) {
      reports.push_back(Cat(label_, ": ", runner.Describe(now), "; ",
                            queue_.samples(), " samples are waiting"));
    }
    next_check = std::min({next_check, runner.next_report(), soonest});
  }
  alarms_.Postpone(Alarms::kStallCheck, next_check);
  const MutexUnlock unlock(mutex_);
  for (const std::string& report : reports) {
    context_.Log(LogLevel::kWarning, report);
  }
}

void RequestScheduler::ScheduleExport(TimePoint now) {
  if (alarms_.IsSet(Alarms::kExport)) return;
  alarms_.RingBy(Alarms::kExport, After(now, options_.metrics_interval));
}

void RequestScheduler::ExportMetrics() const {
  try {
    ExportBatcherMetrics(context_, metrics());
  } catch (const std::bad_alloc&) {
    // The metrics are totals, so the next export makes up for this one.
  }
}

void RequestScheduler::EndRequests(TimePoint now, bool all) {
  AnswerList answers;
  while (!unanswered_.empty() && (all || unanswered_.begin()->first <= now)) {
    const std::shared_ptr<ServedRequest>& request = unanswered_.begin()->second;
    const absl::Status status = CallCatching([&] {
      const char* what =
          all ? " was stopped"
          : now < request->deadline
              ? ": the request could not finish in time, and was shed"
              : ": the request expired";
      const std::string text =
          Cat(label_, what, " after ",
              FormatSeconds(absl::FromChrono(now - request->arrival)),
              request->taken > 0 ? ", while the request ran" : " in the queue");
      return all ? StoppedStatus(text) : TimeoutStatus(text);
    });
    Claim(request, status,
          all ? &BatcherMetrics::stopped : &BatcherMetrics::expired, now,
          answers);
  }
  alarms_.Postpone(Alarms::kExpiry, unanswered_.empty()
                                        ? TimePoint::max()
                                        : unanswered_.begin()->first);
  if (stopping_) work_.notify_all();
  const MutexUnlock unlock(mutex_);
  Deliver(answers);
}

void RequestScheduler::Claim(std::shared_ptr<ServedRequest> request,
                             Response response, Outcome outcome, TimePoint now,
                             AnswerList& answers) {
  if (request->answered) return;
  unanswered_.erase(request->expiry);
  queue_.Remove(*request);
  request->answered.store(true, std::memory_order_relaxed);
  ++(tally_.counts().*outcome);
  tally_.AddLatency(now - request->arrival);
  answers.Add(std::move(request), std::move(response));
  ScheduleExport(now);
}

void RequestScheduler::Deliver(AnswerList& answers) const {
  while (const std::shared_ptr<ServedRequest> request = answers.TakeFirst()) {
    const absl::Status status = CallCatching([&] {
      std::exchange(request->done, nullptr)(std::move(request->response));
      return absl::OkStatus();
    });
    if (status.ok()) continue;
    const absl::Status report =
        Annotate(Annotate(status, "a callback failed"), label_);
    context_.Log(LogLevel::kError, FromAbsl(report.message()));
  }
}

}  // namespace stoker::internal
