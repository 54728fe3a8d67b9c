#include "nets/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "workspace/base/spinner.h"
#include "workspace/base/text.h"
#include "workspace/base/threads.h"

namespace stoker::internal {
namespace {

// How long a thread spins before it sleeps. That is longer than the gaps
// between the loops of one training step.
constexpr std::chrono::microseconds kSpinTime{60};
constexpr int kChecksPerPause = 32;

// Claims a task from a share, if any is left. The owner takes from the front,
// and other threads steal from the back.
std::optional<int64_t> ClaimTask(std::atomic<uint64_t>& range, bool owner) {
  constexpr uint64_t kOneFirst = uint64_t{1} << 32;
  uint64_t seen = range.load(std::memory_order_relaxed);
  while (true) {
    const uint64_t first = seen / kOneFirst;
    const uint64_t end = seen % kOneFirst;
    if (first == end) return std::nullopt;
    if (range.compare_exchange_weak(seen, owner ? seen + kOneFirst : seen - 1,
                                    std::memory_order_acquire,
                                    std::memory_order_relaxed)) {
      return static_cast<int64_t>(owner ? first : end - 1);
    }
  }
}

}  // namespace

#if defined(__x86_64__)
FlushDenormals::FlushDenormals() : saved_(__builtin_ia32_stmxcsr()) {
  // Flush to zero, denormals are zero, and all exceptions masked.
  __builtin_ia32_ldmxcsr(0x9fc0);
}
FlushDenormals::~FlushDenormals() { __builtin_ia32_ldmxcsr(saved_); }
#elif defined(__aarch64__)
FlushDenormals::FlushDenormals() {
  asm volatile("mrs %0, fpcr" : "=r"(saved_));
  asm volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24));
}
FlushDenormals::~FlushDenormals() {
  asm volatile("msr fpcr, %0" : : "r"(saved_));
}
#else
FlushDenormals::FlushDenormals() = default;
FlushDenormals::~FlushDenormals() = default;
#endif

ThreadPool::ThreadPool(std::shared_ptr<Context> context, int size)
    : context_(std::move(context)), shares_(size) {}

ThreadPool::~ThreadPool() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  loop_started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(int64_t count, Task task) {
  const int64_t threads = std::min<int64_t>(size(), count);
  if (threads <= 1 || count > INT32_MAX) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  if (!started_) StartWorkers();

  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int64_t thread = 0; thread < threads; ++thread) {
    const uint64_t first = count * thread / threads;
    const uint64_t end = count * (thread + 1) / threads;
    shares_[thread].range.store(first << 32 | end, std::memory_order_release);
  }
  ++loops_;
  if (sleeping_workers_ > 0) {
    // Taking the lock ensures that each sleeping worker either waits already,
    // or will see the new loop before it waits.
    { const MutexLock lock(mutex_); }
    for (int64_t i = 1; i < threads; ++i) loop_started_.notify_one();
  }

  RunTasks(0);
  const auto finished = [this] { return unfinished_ == 0; };
  if (SpinFor(kSpinTime, kChecksPerPause, finished)) return;
  MutexLock lock(mutex_);
  caller_sleeps_ = true;
  loop_finished_.wait(lock, finished);
  caller_sleeps_ = false;
}

void ThreadPool::StartWorkers() {
  started_ = true;
  workers_.reserve(size());
  for (int thread = 1; thread < size(); ++thread) {
    absl::StatusOr<std::thread> worker = StartThread(
        Cat("compute ", thread), [this, thread] { WorkerLoop(thread); });
    if (!worker.ok()) {
      context_->Log(LogLevel::kWarning,
                    Cat("computing on ", thread, " of ", size(),
                        " threads: ", worker.status().message()));
      break;
    }
    workers_.push_back(*std::move(worker));
  }
  // Wait until all workers run. A thread allocates memory as it starts, and
  // later steps must not allocate.
  MutexLock lock(mutex_);
  loop_finished_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return running_ == workers_.size();
  });
}

void ThreadPool::WorkerLoop(int thread) {
  const FlushDenormals flush;
  {
    const MutexLock lock(mutex_);
    ++running_;
    loop_finished_.notify_one();
  }
  while (!stopping_) {
    const uint64_t seen = loops_;
    RunTasks(thread);
    const auto woken = [&] { return loops_ != seen || stopping_; };
    // Yielding lets a fetcher have the core.
    if (SpinFor(kSpinTime, kChecksPerPause, woken, std::this_thread::yield)) {
      continue;
    }
    MutexLock lock(mutex_);
    ++sleeping_workers_;
    loop_started_.wait(lock, woken);
    --sleeping_workers_;
  }
}

void ThreadPool::RunTasks(int thread) {
  int64_t finished = 0;
  for (int step = 0; step < size(); ++step) {
    Share& share = shares_[(thread + step) % size()];
    while (const std::optional index = ClaimTask(share.range, step == 0)) {
      (*task_)(*index, thread);
      ++finished;
    }
  }
  if (finished > 0 && (unfinished_ -= finished) == 0 && caller_sleeps_) {
    const MutexLock lock(mutex_);
    loop_finished_.notify_one();
  }
}

}  // namespace stoker::internal
