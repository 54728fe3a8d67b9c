#include "data_workers/workers/worker_group.h"

#include <algorithm>
#include <utility>

#include "workspace/base/errors.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

absl::Status CheckWorkerOptions(WorkerLoopOptions& options) {
  if (options.name.empty()) return InvalidArgument("`name` is empty");
  if (options.num_threads < 0 || options.num_threads > kMostWorkerThreads) {
    return InvalidArgument("`num_threads` must be from 0 to ",
                           kMostWorkerThreads, ", not ", options.num_threads);
  }
  if (options.num_threads == 0) options.num_threads = AvailableCores();
  return absl::OkStatus();
}

WorkerGroup::WorkerGroup(std::shared_ptr<Context> context,
                         std::string_view kind, WorkerLoopOptions options)
    : context_(std::move(context)),
      options_(std::move(options)),
      label_(Cat(kind, " ", Quoted(options_.name))),
      has_init_hooks_(options_.hooks.init || options_.hooks.thread_init) {
  for (int id = 0; id < options_.num_threads; ++id) AddWorker();
}

Worker& WorkerGroup::AddWorker() {
  Worker& worker = workers_.emplace_back();
  worker.call.context = context_.get();
  worker.call.worker_id = num_threads() - 1;
  worker.call.seed = options_.seed;
  worker.call.source_key = HashBytes(options_.name);
  return worker;
}

absl::Status WorkerGroup::LaunchWorker(Worker& worker) {
  absl::StatusOr<std::thread> thread =
      StartThread(Cat(name(), " worker ", worker.id()),
                  [self = shared_from_this(), &worker] { self->Main(worker); });
  if (!thread.ok()) return Annotate(thread.status(), label_);
  worker.thread = *std::move(thread);
  ++before_init_end_;
  ++before_work_end_;
  ++before_shutdown_;
  ++before_exit_;
  return absl::OkStatus();
}

absl::Status WorkerGroup::Launch() {
  const MutexLock lock(mutex_);
  if (stopping_) return absl::OkStatus();
  for (Worker& worker : workers_) STOKER_RETURN_IF_ERROR(LaunchWorker(worker));
  return absl::OkStatus();
}

absl::Status WorkerGroup::AddThread() {
  Worker& worker = AddWorker();
  absl::Status status;
  try {
    status = LaunchWorker(worker);
  } catch (...) {
    status = CurrentExceptionStatus();
  }
  if (!status.ok()) workers_.pop_back();
  return status;
}

void WorkerGroup::Main(Worker& worker) {
  MutexLock lock(mutex_);
  const bool initialised = Initialise(lock, worker);
  if (--before_init_end_ == 0 || !init_error_.ok()) changed_.notify_all();

  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return released_ || stopping_;
  });
  const absl::Status failure =
      RunOwnCode([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        // Start has checked the other threads' hooks, so this is for a thread
        // that was added later.
        if (!initialised && !stopping_) OnFailure(init_error_);
        if (!stopping_) Work(lock, worker);
      });
  if (!failure.ok()) OnFailure(failure);
  KeepError(RunOwnCode(
      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { AfterWork(worker); }));
  SetActivity(worker, Activity::kIdle);
  if (--before_work_end_ == 0 || stopping_) changed_.notify_all();

  AwaitBuffersDropped(lock);
  if (initialised) {
    KeepError(RunThreadHook(worker, "the thread_shutdown hook",
                            options_.hooks.thread_shutdown));
  }
  if (--before_shutdown_ == 0) {
    if (init_hook_succeeded_) {
      KeepError(RunHook(worker, "the shutdown hook", options_.hooks.shutdown));
    }
    lock.Unlock();
    options_.hooks = {};
    const absl::Status status = RunOwnCode([this] { OnLastExit(); });
    lock.Lock();
    KeepError(status);
  }
  SetActivity(worker, Activity::kExited);
  if (--before_exit_ == 0) changed_.notify_all();
}

absl::Status WorkerGroup::RunOwnCode(absl::FunctionRef<void()> code) const {
  const absl::Status status = CallCatching([&] {
    code();
    return absl::OkStatus();
  });
  return Annotate(status, label_);
}

// Chunks may use what the shutdown hooks free, so the hooks wait until the
// group is stopping and one thread has dropped the buffers. A stuck call cannot
// hold that up.
void WorkerGroup::AwaitBuffersDropped(MutexLock& lock) {
  const auto is_copying = [](const Worker& worker) {
    return worker.activity == Activity::kRebatching;
  };
  changed_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stopping_ && !dropping_buffers_ &&
           std::none_of(workers_.begin(), workers_.end(), is_copying);
  });
  if (buffers_dropped_) return;
  dropping_buffers_ = true;
  KeepError(RunOwnCode([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const MutexUnlock unlock(mutex_);
    DropBuffers();
  }));
  dropping_buffers_ = false;
  buffers_dropped_ = true;
  changed_.notify_all();
}

bool WorkerGroup::Initialise(MutexLock& lock, Worker& worker) {
  // Without init hooks, Start does not wait for this thread, so Stop may have
  // come first. The shutdown hooks are still due.
  if (!has_init_hooks_) {
    init_hook_succeeded_ = true;
    return true;
  }
  if (worker.id() == 0 && !stopping_) {
    init_error_ = RunHook(worker, "the init hook", options_.hooks.init);
    init_hook_succeeded_ = init_error_.ok();
    init_hook_ended_ = true;
    changed_.notify_all();
  }
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return init_hook_ended_ || stopping_;
  });
  if (stopping_ || !init_error_.ok()) return false;
  const absl::Status status =
      RunThreadHook(worker, "the thread_init hook", options_.hooks.thread_init);
  init_error_.Update(status);
  return status.ok();
}

absl::Status WorkerGroup::RunHook(Worker& worker, const char* hook_name,
                                  const std::function<absl::Status()>& hook) {
  if (!hook) return absl::OkStatus();
  worker.hook = hook_name;
  SetActivity(worker, Activity::kInHook);
  absl::Status status;
  {
    const MutexUnlock unlock(mutex_);
    status = CallCatching(hook);
  }
  SetActivity(worker, Activity::kIdle);
  if (status.ok()) return absl::OkStatus();
  return CallCatching([&] {
    return Annotate(WithoutMarks(status),
                    Cat(label_, ", worker ", worker.id(), ", ", hook_name));
  });
}

absl::Status WorkerGroup::RunThreadHook(
    Worker& worker, const char* hook_name,
    const std::function<absl::Status(int)>& hook) {
  if (!hook) return absl::OkStatus();
  return RunHook(worker, hook_name, [&] { return hook(worker.id()); });
}

absl::Status WorkerGroup::Await(MutexLock& lock, absl::Duration timeout,
                                const char* what,
                                absl::FunctionRef<bool()> done) {
  return context_->stall_watch().Wait(
      changed_, lock, timeout, done, [&](absl::Duration waited) {
        const MutexLock report_lock(mutex_);
        return Cat("thread ", Quoted(CurrentThreadName()), " has waited ",
                   FormatSeconds(waited), " for ", label_, " to ", what,
                   DescribeWorkers());
      });
}

absl::Status WorkerGroup::AwaitInit() {
  if (!has_init_hooks_) return absl::OkStatus();
  MutexLock lock(mutex_);
  const auto init_has_ended = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return before_init_end_ == 0 || stopping_ || !init_error_.ok();
  };
  STOKER_RETURN_IF_ERROR(
      Await(lock, options_.timeout, "start", init_has_ended));
  return init_error_;
}

void WorkerGroup::Release() {
  const MutexLock lock(mutex_);
  if (stopping_) return;
  released_ = true;
  released_at_ = context_->clock().Now();
  changed_.notify_all();
}

void WorkerGroup::Fail(const absl::Status& error) {
  {
    const MutexLock lock(mutex_);
    OnFailure(error);
  }
  RequestStop();
}

absl::Status WorkerGroup::AwaitWork(absl::Duration timeout) {
  MutexLock lock(mutex_);
  const auto work_has_ended = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stopping_ || (released_ && before_work_end_ == 0);
  };
  STOKER_RETURN_IF_ERROR(Await(lock, timeout, "finish", work_has_ended));
  if (error_.ok() && stopping_) return StoppedStatus(label_ + " is stopped");
  return error_;
}

void WorkerGroup::RequestStop() {
  {
    const MutexLock lock(mutex_);
    if (std::exchange(stopping_, true)) return;
    stopped_at_ = context_->clock().Now();
    for (Worker& worker : workers_) worker.call.cancelled = true;
    changed_.notify_all();
  }
  OnStopRequested();
}

absl::Status WorkerGroup::AwaitStop(absl::Duration timeout) {
  MutexLock lock(mutex_);
  const auto all_exited = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return before_exit_ == 0;
  };
  absl::Status status;
  try {
    status = Await(lock, timeout, "stop", all_exited);
  } catch (...) {
    // A stall report, which is made without the lock, has found no memory.
    status = CurrentExceptionStatus();
    if (!lock.owns_lock()) lock.lock();
  }
  // Such a failure must not end a wait that has no deadline.
  if (timeout == absl::InfiniteDuration()) changed_.wait(lock, all_exited);
  status.Update(error_);
  lock.Unlock();
  JoinExited();
  return status;
}

bool WorkerGroup::JoinExited() {
  MutexLock lock(mutex_);
  const bool all_have_exited = before_exit_ == 0;
  for (int id = 0; id < num_threads(); ++id) {
    Worker& worker = workers_[id];
    if (worker.activity != Activity::kExited || !worker.thread.joinable()) {
      continue;
    }
    std::thread exited = std::move(worker.thread);
    lock.Unlock();
    exited.join();
    lock.Lock();
  }
  return all_have_exited;
}

void WorkerGroup::Detach() {
  const MutexLock lock(mutex_);
  for (Worker& worker : workers_) {
    if (worker.thread.joinable()) worker.thread.detach();
  }
}

bool WorkerGroup::stop_requested() const {
  const MutexLock lock(mutex_);
  return stopping_;
}

void WorkerGroup::SetActivity(Worker& worker, Activity activity) {
  const TimePoint now = context_->clock().Now();
  if (worker.activity != Activity::kIdle) {
    time_spent_[static_cast<size_t>(worker.activity)] += now - worker.since;
  }
  worker.activity = activity;
  worker.since = now;
}

absl::Duration WorkerGroup::TimeSpent(Activity activity) const {
  absl::Duration total =
      absl::FromChrono(time_spent_[static_cast<size_t>(activity)]);
  for (const Worker& worker : workers_) {
    if (worker.activity == activity) {
      total += context_->clock().Since(worker.since);
    }
  }
  return total;
}

absl::Duration WorkerGroup::TimeRunning() const {
  if (!released_) return absl::ZeroDuration();
  return absl::FromChrono((stopping_ ? stopped_at_ : context_->clock().Now()) -
                          released_at_);
}

std::string WorkerGroup::DescribeWorkers() const {
  std::string lines;
  if (!released_ && !stopping_ && before_exit_ == 0) {
    lines = "\n  Start has not been called";
  }
  for (const Worker& worker : workers_) {
    std::string task;
    if (worker.activity == Activity::kInCall) {
      task = worker.call.Describe();
    } else if (worker.activity == Activity::kReadingAhead) {
      task = Cat("reading ahead (", Quoted(worker.call.note()), ")");
    } else if (worker.activity == Activity::kInHook) {
      task = worker.hook;
    } else if (worker.activity == Activity::kRebatching) {
      task = "rebatching";
    } else {
      continue;
    }
    absl::StrAppend(&lines, "\n  worker ", worker.id(), " has spent ",
                    FormatSeconds(context_->clock().Since(worker.since)),
                    " in ", task);
  }
  return lines;
}

absl::Status WorkerGroup::BlameCall(const Worker& worker,
                                    const absl::Status& error) const {
  return Annotate(WithoutMarks(error), Cat(label_, ", worker ", worker.id(),
                                           ", ", worker.call.Describe()));
}

}  // namespace stoker::internal
