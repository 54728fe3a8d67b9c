// The life of a set of threads: start, hooks, reports on what they do, stop.

#ifndef STOKER_DATA_WORKERS_WORKERS_WORKER_GROUP_H_
#define STOKER_DATA_WORKERS_WORKERS_WORKER_GROUP_H_

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <absl/status/status.h>

#include "data_workers/workers/call.h"
#include "stoker/context.h"
#include "stoker/mutex.h"
#include "stoker/source_options.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

enum class Activity {
  kIdle,
  kInHook,
  kInCall,
  kReadingAhead,
  kRebatching,
  kWaiting,
  kExited
};

struct alignas(kCacheLine) Worker {
  Call call;
  // The group's lock guards the other fields.
  std::thread thread;
  Activity activity = Activity::kIdle;
  TimePoint since;        // When the activity began.
  const char* hook = "";  // Names the code that runs during kInHook.

  int id() const { return call.worker_id; }
};

// Checks the options that sources and worker loops have in common, and turns a
// thread count of 0 into the default.
absl::Status CheckWorkerOptions(WorkerLoopOptions& options);

// The base of a source and of a worker loop. Each of its threads runs the init
// hooks, waits for Release, runs the subclass's Work, waits for RequestStop,
// and runs the shutdown hooks. One lock guards the state of the group and of
// the subclass.
//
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
  // Joins the threads that have ended, which frees their stacks. Returns
  // whether no thread is left.
  bool JoinExited();
  // Detaches the threads that have not been joined.
  void Detach();

  bool stop_requested() const;
  const std::string& name() const { return options_.name; }
  const std::string& label() const { return label_; }
  const Origin& origin() const { return context_->origin(); }

 protected:
  // A thread's work between the hooks. It may release the lock for a while, and
  // returns when stopping() holds or nothing is left to do.
  virtual void Work(MutexLock& lock, Worker& worker)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;
  // Runs on each thread after Work, even if Work never began.
  virtual void AfterWork(Worker& /*worker*/)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {}
  // Tells the subclass that the group cannot go on.
  virtual void OnFailure(const absl::Status& error)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) = 0;

  // Each of the next three runs once, without the lock.

  // Runs after stopping() has become true.
  virtual void OnStopRequested() {}
  // Frees all that calls have returned. It runs when no thread is copying any
  // more, and before any shutdown hook.
  virtual void DropBuffers() {}
  // Destroys users' functions. It runs on the last thread to shut down.
  virtual void OnLastExit() = 0;

  int num_threads() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return static_cast<int>(workers_.size());
  }
  std::deque<Worker>& workers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return workers_;
  }
  // Starts one more thread, from within Work.
  absl::Status AddThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool stopping() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stopping_;
  }
  void SetActivity(Worker& worker, Activity activity)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The time spent on `activity` up to now, summed over the threads.
  absl::Duration TimeSpent(Activity activity) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The time from Release to RequestStop, or to now.
  absl::Duration TimeRunning() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A line for each busy thread, each starting with a newline.
  std::string DescribeWorkers() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Keeps an error for AwaitWork and AwaitStop; the first one wins.
  void KeepError(const absl::Status& error)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    error_.Update(error);
  }

  // Returns `error` with this group, the worker and its current call in front.
  absl::Status BlameCall(const Worker& worker, const absl::Status& error) const;

  Context& context() const { return *context_; }

  mutable Mutex mutex_;

 private:
  Worker& AddWorker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status LaunchWorker(Worker& worker)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Main(Worker& worker);
  // Returns what `code` throws as an error. Users' exceptions are caught at
  // their calls, so such an error is a lack of memory.
  absl::Status RunOwnCode(absl::FunctionRef<void()> code) const;
  // Runs this thread's init hooks, and returns whether all succeeded.
  bool Initialise(MutexLock& lock, Worker& worker)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitBuffersDropped(MutexLock& lock)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RunHook(Worker& worker, const char* hook_name,
                       const std::function<absl::Status()>& hook)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RunThreadHook(Worker& worker, const char* hook_name,
                             const std::function<absl::Status(int)>& hook)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits until `done()`. Stall reports say that it waits for the group to do
  // `what`.
  absl::Status Await(MutexLock& lock, absl::Duration timeout, const char* what,
                     absl::FunctionRef<bool()> done)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Context> context_;
  // Constant, except that the last thread to shut down destroys the hooks.
  WorkerLoopOptions options_;
  const std::string label_;
  const bool has_init_hooks_;

  std::condition_variable changed_;
  std::deque<Worker> workers_ ABSL_GUARDED_BY(mutex_);
  // The numbers of threads that have not yet passed each point of their life.
  int before_init_end_ ABSL_GUARDED_BY(mutex_) = 0;
  int before_work_end_ ABSL_GUARDED_BY(mutex_) = 0;
  int before_shutdown_ ABSL_GUARDED_BY(mutex_) = 0;
  int before_exit_ ABSL_GUARDED_BY(mutex_) = 0;
  bool init_hook_ended_ ABSL_GUARDED_BY(mutex_) = false;
  bool init_hook_succeeded_ ABSL_GUARDED_BY(mutex_) = false;
  bool released_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  bool dropping_buffers_ ABSL_GUARDED_BY(mutex_) = false;
  bool buffers_dropped_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status init_error_ ABSL_GUARDED_BY(mutex_);
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
  TimePoint released_at_ ABSL_GUARDED_BY(mutex_);
  TimePoint stopped_at_ ABSL_GUARDED_BY(mutex_);
  std::array<TimePoint::duration, static_cast<size_t>(Activity::kExited) + 1>
      time_spent_ ABSL_GUARDED_BY(mutex_) = {};
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_WORKERS_WORKER_GROUP_H_
