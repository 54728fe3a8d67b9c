// Accepting requests, batching them and answering them.

#include "data_workers/serving/request_scheduler.h"

#include <algorithm>
#include <new>
#include <optional>

#include "data_workers/serving/batch_runner.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

RequestScheduler::RequestScheduler(BatcherOptions options)
    : options_(std::move(options)),
      label_(Cat("batcher ", Quoted(options_.name))),
      context_(*options_.context),
      runners_(options_.num_runners) {
  tally_.counts().name = options_.name;
}

absl::Status RequestScheduler::Submit(const NamedTensors& inputs,
                                      std::optional<absl::Duration> timeout,
                                      std::function<void(Response)> done) {
  const auto made = done != nullptr ? MakeServedRequest(options_, inputs)
                                    : InvalidArgument("the callback is null");
  const TimePoint now = context_.clock().Now();
  Lock lock(mutex_);
  if (next_export_ == TimePoint::max()) {
    WakeWatcherBy(next_export_, After(now, options_.metrics_interval));
  }
  if (!made.ok()) {
    ++tally_.counts().malformed;
    return Annotate(made.status(), label_);
  }
  ServedRequest& request = **made;
  const bool full =
      !queue_.empty() &&
      (request.size > options_.max_queued_samples - queued_samples_ ||
       request.bytes > options_.max_queued_bytes - queued_bytes_);
  if (stopping_ || full) {
    ++tally_.counts().refused;
    if (stopping_) return StoppedStatus(Cat(label_, " has been stopped"));
    return absl::ResourceExhaustedError(
        Cat(label_, " is full: ", queued_samples_, " samples of ",
            FormatBytes(static_cast<double>(queued_bytes_)), " are waiting"));
  }

  const absl::Duration patience = timeout.value_or(options_.timeout);
  request.arrival = now;
  request.deadline = After(now, patience);
  request.start_by =
      options_.max_delay == absl::ZeroDuration()
          ? now
          : After(now, std::min(options_.max_delay, patience / 2));
  request.done = std::move(done);
  queue_.push_back(*made);
  const bool was_short = queued_samples_ < options_.max_batch_size;
  queued_samples_ += request.size;
  queued_bytes_ += request.bytes;
  WakeWatcherBy(next_expiry_, request.deadline);
  if (next_stall_check_ == TimePoint::max()) {
    WakeWatcherBy(next_stall_check_,
                  After(now, context_.stall_watch().warning()));
  }
  const bool changes_start =
      request.start_by < start_by_ ||
      (was_short && queued_samples_ >= options_.max_batch_size);
  start_by_ = std::min(start_by_, request.start_by);
  const bool wake = changes_start && !spinning_;
  lock.unlock();
  if (changes_start) has_work_.store(true, std::memory_order_relaxed);
  if (wake) work_.notify_one();
  return absl::OkStatus();
}

absl::Status RequestScheduler::SetFunction(BatchFunction function) {
  if (function == nullptr)
    return InvalidArgument(label_, ": the function is null");
  auto other = std::make_shared<const BatchFunction>(std::move(function));
  const Lock lock(mutex_);
  if (stopping_) return StoppedStatus(Cat(label_, " has been stopped"));
  function_.swap(other);  // The old one goes after the lock.
  return absl::OkStatus();
}

BatcherMetrics RequestScheduler::metrics() const {
  Lock lock(mutex_);
  BatcherTally tally = tally_;
  tally.counts().queued_samples = queued_samples_;
  lock.unlock();
  return tally.Snapshot();
}

// What a runner keeps from one batch to the next.
struct RequestScheduler::RunnerScratch {
  std::optional<BatchRunner> batches;
  std::weak_ptr<const BatchFunction> last_function;
  std::vector<Response> results;
};

void RequestScheduler::RunBatches(int index) {
  Runner& runner = runners_[index];
  RunnerScratch scratch;
  std::vector<RequestPart> parts;
  AnswerList answers;
  Lock lock(mutex_);
  while (AwaitBatch(lock)) {
    try {
      RunBatch(lock, index, scratch, answers);
    } catch (const std::bad_alloc&) {
      if (!lock.owns_lock()) lock.lock();
      FailBatchAndQueue(runner, CurrentExceptionStatus(), answers);
    }
    parts.swap(runner.parts);
    lock.unlock();
    Deliver(answers);
    parts.clear();
    lock.lock();
    runner.busy = false;
  }
}

void RequestScheduler::RunBatch(Lock& lock, int index, RunnerScratch& scratch,
                                AnswerList& answers) {
  Runner& runner = runners_[index];
  std::shared_ptr<const BatchFunction> function =
      TakeBatch(runner, context_.clock().Now());
  lock.unlock();
  BatchRunner& batches = scratch.batches.has_value()
                             ? *scratch.batches
                             : scratch.batches.emplace(options_, index);
  if (scratch.last_function.lock() != function) batches.ForgetOutputs();
  scratch.last_function = function;
  scratch.results.resize(runner.parts.size());
  batches.Run(*function, runner.parts, scratch.results);
  function = nullptr;

  const TimePoint now = context_.clock().Now();
  lock.lock();
  for (size_t i = 0; i < runner.parts.size(); ++i) {
    Settle(lock, runner.parts[i], std::move(scratch.results[i]), now, answers);
  }
}

void RequestScheduler::FailBatchAndQueue(const Runner& runner,
                                         const absl::Status& cause,
                                         AnswerList& answers) {
  const absl::Status status = Annotate(cause, label_);
  const TimePoint now = context_.clock().Now();
  for (const RequestPart& part : runner.parts) {
    Claim(part.request, status, &BatcherMetrics::failed, now, answers);
  }
  for (const std::shared_ptr<ServedRequest>& request : queue_) {
    Claim(request, status, &BatcherMetrics::failed, now, answers);
  }
  TidyQueue();
}

bool RequestScheduler::AwaitBatch(Lock& lock) {
  bool may_spin = true;
  while (!stopping_ || !queue_.empty()) {
    const TimePoint now = context_.clock().Now();
    if (now >= next_expiry_) {
      EndRequests(lock, now, /*all=*/false);
    } else if (!queue_.empty() &&
               (stopping_ || now >= start_by_ ||
                queued_samples_ >= options_.max_batch_size)) {
      return true;
    } else if (std::exchange(may_spin, false) && !spinning_) {
      spinning_ = true;
      has_work_.store(false, std::memory_order_relaxed);
      lock.unlock();
      spinner_.SpinUntil(
          [&] { return has_work_.load(std::memory_order_relaxed); });
      lock.lock();
      spinning_ = false;
    } else {
      context_.clock().WaitUntil(work_, lock, start_by_);
    }
  }
  return false;
}

std::shared_ptr<const BatchFunction> RequestScheduler::TakeBatch(
    Runner& runner, TimePoint now) {
  const ServedRequest& oldest = *queue_.front();
  const auto function_for = [&](const ServedRequest& request) -> const auto& {
    return request.function != nullptr ? request.function : function_;
  };
  std::shared_ptr<const BatchFunction> function = function_for(oldest);
  int64_t room = options_.max_batch_size;
  for (size_t i = 0; i < queue_.size() && room > 0; ++i) {
    ServedRequest& request = *queue_[i];
    const bool splits = request.size > options_.max_batch_size;
    if ((request.size > room && !splits) || function_for(request) != function ||
        !CanShareBatch(options_, oldest, request)) {
      continue;
    }
    const int64_t count = std::min(room, request.size - request.taken);
    runner.parts.push_back({queue_[i], request.taken, count});
    request.taken += count;
    room -= count;
    if (splits) {
      request.function = function;
      request.start_by = now;
    }
  }
  const int64_t size = options_.max_batch_size - room;
  ++tally_.counts().batch_sizes[size];
  tally_.counts().padded_samples += FillerSamples(options_, size);
  runner.busy = true;
  runner.busy_since = now;
  runner.next_report = After(now, context_.stall_watch().warning());
  TidyQueue();
  if (!queue_.empty()) {
    has_work_.store(true, std::memory_order_relaxed);
    work_.notify_one();
  }
  return function;
}

void RequestScheduler::Settle(Lock& lock, const RequestPart& part,
                              Response result, TimePoint now,
                              AnswerList& answers) {
  ServedRequest& request = *part.request;
  if (request.answered) return;
  if (result.ok() && part.count < request.size) {
    request.parts[part.begin] = *std::move(result);
    request.finished += part.count;
    if (request.finished < request.size) return;
    lock.unlock();
    result = JoinResults(request.parts, context_.pool());
    lock.lock();
  }
  if (result.ok()) {
    Claim(part.request, std::move(result), &BatcherMetrics::succeeded, now,
          answers);
  } else {
    Claim(part.request, Annotate(result.status(), label_),
          &BatcherMetrics::failed, now, answers);
    if (request.taken < request.size) TidyQueue();
  }
}

void RequestScheduler::TidyQueue() {
  std::erase_if(queue_, [](const std::shared_ptr<ServedRequest>& request) {
    return request->answered || request->taken == request->size;
  });
  queued_samples_ = 0;
  queued_bytes_ = 0;
  start_by_ = TimePoint::max();
  for (const std::shared_ptr<ServedRequest>& request : queue_) {
    queued_samples_ += request->size - request->taken;
    queued_bytes_ += request->bytes;
    start_by_ = std::min(start_by_, request->start_by);
  }
}

void RequestScheduler::Claim(const std::shared_ptr<ServedRequest>& request,
                             Response response, Outcome outcome, TimePoint now,
                             AnswerList& answers) {
  if (request->answered) return;
  answers.Add(request, std::move(response));
  request->answered.store(true, std::memory_order_relaxed);
  ++(tally_.counts().*outcome);
  tally_.AddLatency(now - request->arrival);
  if (next_export_ == TimePoint::max()) {
    WakeWatcherBy(next_export_, After(now, options_.metrics_interval));
  }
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
