#include "data_workers/readers/storage/remote/request_pool.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "data_workers/readers/storage/environment.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/readers/storage/remote/secrets.h"
#include "data_workers/readers/storage/remote/storage_call.h"
#include "data_workers/workers/call.h"
#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

struct RequestPool::Job {
  std::string Describe() const { return Cat(path, ", ", call.progress()); }

  std::string path;
  StorageCall call;
  std::condition_variable ended;
  // The pool's lock guards the other fields.
  std::function<absl::Status()> work;  // It is null once it has begun.
  bool is_queued = false;
  std::optional<absl::Status> result;
};

RequestPool::Request::Request(const std::string& path,
                              std::function<absl::Status()> work)
    : job_(std::make_shared<Job>()) {
  job_->path = WithoutSecrets(path);
  job_->work = std::move(work);
}

RequestPool::Request::~Request() { job_->call.Cancel(); }

RequestPool::RequestPool(std::shared_ptr<Context> context,
                         std::shared_ptr<OpeningWatch> opening)
    : context_(std::move(context)), opening_(std::move(opening)) {}

RequestPool::~RequestPool() {
  bool is_busy = false;
  {
    const MutexLock lock(mutex_);
    is_closing_ = true;
    is_busy = !running_.empty();
  }
  queued_.notify_all();
  std::optional<TimeoutGuard> guard;
  if (is_busy) {
    guard.emplace(
        context_, "closing remote storage", absl::InfiniteDuration(),
        TimeoutGuard::Options{.details = [this] { return DescribeOldest(); }});
  }
  for (std::thread& thread : threads_) thread.join();
}

std::string RequestPool::DescribeOldest() {
  const MutexLock lock(mutex_);
  return running_.empty() ? "" : Quoted(running_.front()->Describe());
}

void RequestPool::Limit(size_t requests) {
  const MutexLock lock(mutex_);
  limit_ = std::min(limit_, requests);
}

void RequestPool::Start(const Request& request) {
  const MutexLock lock(mutex_);
  // Await tries again, and reports the error.
  Enqueue(request.job_, started_).IgnoreError();
}

absl::Status RequestPool::Enqueue(const std::shared_ptr<Job>& job,
                                  Queue& queue) {
  if (job->work == nullptr) return absl::OkStatus();
  queue.push_back(job);
  if (!std::exchange(job->is_queued, true)) ++unbegun_;
  queued_.notify_one();
  if (threads_.empty()) {
    limit_ = std::min<size_t>(limit_, RequestsAtOnce());
    threads_.reserve(limit_);
  }
  if (threads_.size() >= std::min(limit_, running_.size() + unbegun_)) {
    return absl::OkStatus();
  }
  absl::StatusOr<std::thread> thread =
      StartThread("stoker-storage", [this] { Work(); });
  if (!thread.ok())
    return threads_.empty() ? thread.status() : absl::OkStatus();
  threads_.push_back(*std::move(thread));
  return absl::OkStatus();
}

void RequestPool::Work() {
  MutexLock lock(mutex_);
  while (!is_closing_) {
    Queue& queue = awaited_.empty() ? started_ : awaited_;
    if (queue.empty() || running_.size() >= limit_) {
      queued_.wait(lock);
      continue;
    }
    const std::shared_ptr<Job> job = std::move(queue.front());
    queue.pop_front();
    std::function<absl::Status()> work = std::exchange(job->work, nullptr);
    if (work == nullptr) continue;
    --unbegun_;
    if (job->call.is_cancelled()) continue;
    const auto place = running_.insert(running_.end(), job.get());
    const size_t limit = limit_;
    absl::Status result;
    {
      const MutexUnlock unlock(mutex_);
      const StorageCall::Scope scope(job->call);
      result = CallCatching(work);
    }
    running_.erase(place);
    if (absl::IsResourceExhausted(result) && limit > 1) {
      limit_ = std::min(limit_, limit / 2);
      job->work = std::move(work);
      awaited_.push_front(job);
      ++unbegun_;
      continue;
    }
    job->result = std::move(result);
    job->ended.notify_all();
  }
}

absl::Status RequestPool::Await(const Request& request) {
  // Cancellation is a flag or a user's function, and so must be polled.
  constexpr std::chrono::milliseconds kPollEvery{10};
  Job& job = *request.job_;
  Call* const call = CurrentCall();
  std::optional<std::string> own_note;
  const absl::Cleanup restore = [&] {
    if (own_note) call->SetNote(*own_note);
  };
  MutexLock lock(mutex_);
  if (job.result) return *job.result;
  STOKER_RETURN_IF_ERROR(Enqueue(request.job_, awaited_));
  while (!job.ended.wait_for(lock, kPollEvery,
                             [&] { return job.result.has_value(); })) {
    const MutexUnlock unlock(mutex_);
    if (call != nullptr) {
      if (call->cancelled) return ReadingStopped();
      if (!own_note) own_note = call->note();
      call->SetNote(job.Describe());
    }
    if (!opening_->has_ended()) {
      opening_->SetProgress(job.path, job.call.progress());
      STOKER_RETURN_IF_ERROR(opening_->status());
    }
  }
  return *job.result;
}

}  // namespace stoker::internal
