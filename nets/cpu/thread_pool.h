// The threads that share a CPU backend's loops.

#ifndef STOKER_NETS_CPU_THREAD_POOL_H_
#define STOKER_NETS_CPU_THREAD_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "stoker/context.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// For its scope, this thread rounds to nearest and treats denormal numbers as
// zero. Momentum that decays would otherwise slow a step many times over.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t saved_ = 0;
};

// Runs parallel loops with work stealing. The caller of Run takes part as
// thread 0. Each thread starts on its own share of a loop, so that its data
// stays in its cache from loop to loop, and then steals tasks from the others.
// A thread that gets no core therefore holds nobody up. Workers start with the
// first loop that needs them; between loops they spin briefly and then sleep.
class ThreadPool {
 public:
  // `thread` is below size(), and differs between tasks that run at once.
  using Task = absl::FunctionRef<void(int64_t index, int thread)>;

  // `size` is the number of threads, including the caller of Run.
  ThreadPool(std::shared_ptr<Context> context, int size);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Runs tasks 0 to `count` - 1, which must not throw. One caller at a time.
  void Run(int64_t count, Task task);

 private:
  // The unclaimed tasks of one thread's share, packed as first << 32 | end.
  struct alignas(64) Share {
    std::atomic<uint64_t> range{0};
  };

  void StartWorkers();
  void WorkerLoop(int thread);
  void RunTasks(int thread);

  const std::shared_ptr<Context> context_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  bool started_ = false;
  const Task* task_ = nullptr;  // Read only after claiming one of its indices.

  alignas(64) std::atomic<int64_t> unfinished_{0};
  alignas(64) std::atomic<uint64_t> loops_{0};
  std::atomic<int> sleeping_workers_{0};
  std::atomic<bool> caller_sleeps_{false};
  std::atomic<bool> stopping_{false};
  // The waits on both condition variables use this mutex too.
  Mutex mutex_;
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;  // Workers that have started.
  std::condition_variable loop_started_;
  std::condition_variable loop_finished_;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_CPU_THREAD_POOL_H_
