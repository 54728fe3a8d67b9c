// The life of a set of threads: start, hooks, reports on what they do, stop.

#ifndef STOKER_DATA_WORKERS_WORKERS_WORKER_GROUP_H_
#define STOKER_DATA_WORKERS_WORKERS_WORKER_GROUP_H_

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include <absl/status/status.h>

#include "data_workers/workers/call.h"
#include "stoker/context.h"
#include "stoker/source_options.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

enum class Activity { kIdle, kInHook, kInCall, kRebatching, kResting, kExited };

struct alignas(kCacheLine) Worker {
  Call call;
  std::thread thread;
  // Guarded by the group's lock.
  Activity activity = Activity::kIdle;
  TimePoint since;
  const char* hook = "";

  int id() const { return call.worker_id; }
};

// Checks the options that sources and worker loops have in common, and turns a
// thread count of 0 into the default.
absl::Status CheckWorkerOptions(WorkerLoopOptions& options);

// Each thread shares ownership of its group, so one that is left behind keeps
// alive all that it can touch. The public calls are safe for several threads.
class WorkerGroup : public std::enable_shared_from_this<WorkerGroup> {
 public:
  // `kind` names the group in messages: "source" or "worker loop".
  WorkerGroup(std::shared_ptr<Context> context, std::string_view kind,
              WorkerLoopOptions options);
  WorkerGroup(const WorkerGroup&) = delete;
  WorkerGroup& operator=(const WorkerGroup&) = delete;
  virtual ~WorkerGroup() = default;

  // Starts the threads, which run the init hooks and then wait for Release.
  absl::Status Launch();
  absl::Status AwaitInit();
  void Release();
  // Ends a group that cannot start, telling its consumers why.
  void Fail(const absl::Status& error);

  // Waits until no thread will make another call, and returns any failure.
  absl::Status AwaitWork(absl::Duration timeout);

  void RequestStop();
  // Joins the threads that end in time, and names those that do not.
  absl::Status AwaitStop(absl::Duration timeout);
  // Joins the threads that have ended, which frees their stacks.
  void JoinExited();
  // Lets go of the threads that have not been joined.
  void Detach();

  bool stop_requested() const;
  const std::string& name() const { return options_.name; }
  const std::string& label() const { return label_; }

 protected:
  using Lock = std::unique_lock<std::mutex>;

  // A thread's work between the hooks. It has the lock, apart from where it
  // releases it, and returns when stopping() or when there is nothing left.
  virtual void Work(Lock& lock, Worker& worker) = 0;
  // With the lock, on each thread after Work, even if that never began.
  virtual void AfterWork(Lock& /*lock*/, Worker& /*worker*/) {}
  // With the lock held: the group cannot go on.
  virtual void OnFailure(const absl::Status& error) = 0;
  // Once, without the lock, after stopping() has become true.
  virtual void OnStopRequested() {}
  // Once, without the lock, when no thread is copying any more and before any
  // shutdown hook: lets go of all that calls have returned.
  virtual void DropBuffers() {}
  // Once, without the lock, on the last thread: lets go of users' functions.
  virtual void OnLastExit() = 0;

  // These need the lock.
  int num_threads() const { return static_cast<int>(workers_.size()); }
  // Starts one more thread, from within Work.
  absl::Status AddThread();
  bool stopping() const { return stopping_; }
  void SetActivity(Worker& worker, Activity activity);
  // Summed over the threads, up to now.
  absl::Duration TimeSpent(Activity activity) const;
  // From Release to Stop, or to now.
  absl::Duration TimeRunning() const;
  // A line for each busy thread, each starting with a newline.
  std::string DescribeWorkers() const;
  // Keeps an error for AwaitWork and AwaitStop; the first one wins.
  void KeepError(const absl::Status& error) { error_.Update(error); }

  // `error` with this group, the worker and its current call in front.
  absl::Status BlameCall(const Worker& worker, const absl::Status& error) const;

  Lock TakeLock() const { return Lock(mutex_); }
  Context& context() const { return *context_; }
  std::deque<Worker>& workers() { return workers_; }

 private:
  Worker& AddWorker();
  absl::Status LaunchWorker(Worker& worker);
  void Main(Worker& worker);
  // Returns with the lock. Users' exceptions are caught at their calls, so an
  // error is a lack of memory.
  absl::Status RunOwnCode(Lock& lock, absl::FunctionRef<void()> code);
  bool Initialise(Lock& lock, Worker& worker);
  void AwaitBuffersDropped(Lock& lock);
  absl::Status RunHook(Lock& lock, Worker& worker, const char* hook_name,
                       const std::function<absl::Status()>& hook);
  absl::Status RunThreadHook(Lock& lock, Worker& worker, const char* hook_name,
                             const std::function<absl::Status(int)>& hook);
  absl::Status Await(Lock& lock, absl::Duration timeout, const char* what,
                     absl::FunctionRef<bool()> done);

  const std::shared_ptr<Context> context_;
  WorkerLoopOptions
      options_;  // Only its hooks change: the last thread ends them.
  const std::string label_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Worker> workers_;
  // Threads that have not yet passed each point of their life.
  int before_init_end_ = 0;
  int before_work_end_ = 0;
  int before_shutdown_ = 0;
  int before_exit_ = 0;
  bool init_hook_ended_ = false;
  bool init_hook_succeeded_ = false;
  bool released_ = false;
  bool stopping_ = false;
  bool dropping_buffers_ = false;
  bool buffers_dropped_ = false;
  const bool has_init_hooks_;
  absl::Status init_error_;
  absl::Status error_;
  TimePoint released_at_;
  TimePoint stopped_at_;
  std::array<TimePoint::duration, static_cast<size_t>(Activity::kExited) + 1>
      time_spent_ = {};
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_WORKERS_WORKER_GROUP_H_
