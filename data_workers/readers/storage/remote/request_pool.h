// The threads that wait for remote storage, so that those which decode need
// not.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_REQUEST_POOL_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_REQUEST_POOL_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/readers/storage/opening_watch.h"
#include "stoker/context.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// Runs requests in the order of their Start, except that one for which a thread
// waits goes first. Threads are started as they are needed. It is safe for
// several threads.
class RequestPool {
 public:
  struct Job;

  // Work on one path. Destroying the request cancels the work, which may still
  // be running afterwards, and so must share the ownership of its results.
  class Request {
   public:
    Request(const std::string& path, std::function<absl::Status()> work);
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request();

   private:
    friend class RequestPool;
    const std::shared_ptr<Job> job_;
  };

  RequestPool(std::shared_ptr<Context> context,
              std::shared_ptr<OpeningWatch> opening);
  // Waits for the work that is running, and reports a long wait.
  ~RequestPool();

  // Runs no more requests at once from now on. The pool also lowers its limit,
  // and tries again, when a request fails with ResourceExhausted.
  void Limit(size_t requests);

  void Start(const Request& request);
  // Starts the request if need be, and returns its result. The wait ends early
  // if this thread's fetch call is cancelled, or the opening is. Meanwhile the
  // stall report of either has the path and the attempt.
  absl::Status Await(const Request& request);

 private:
  using Queue = std::deque<std::shared_ptr<Job>>;

  // Fails only if there is no thread at all.
  absl::Status Enqueue(const std::shared_ptr<Job>& job, Queue& queue)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  std::string DescribeOldest();

  const std::shared_ptr<Context> context_;
  const std::shared_ptr<OpeningWatch> opening_;

  Mutex mutex_;
  std::condition_variable queued_;
  // A job may be in both queues, and runs once.
  Queue awaited_ ABSL_GUARDED_BY(mutex_);
  Queue started_ ABSL_GUARDED_BY(mutex_);
  std::list<const Job*> running_ ABSL_GUARDED_BY(mutex_);  // The oldest first.
  size_t unbegun_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closing_ ABSL_GUARDED_BY(mutex_) = false;
  size_t limit_ ABSL_GUARDED_BY(mutex_) = SIZE_MAX;
  std::vector<std::thread> threads_;  // It grows under the lock.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_REQUEST_POOL_H_
