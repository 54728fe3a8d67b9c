// Starting and counting threads, for all modules.

#ifndef STOKER_WORKSPACE_BASE_THREADS_H_
#define STOKER_WORKSPACE_BASE_THREADS_H_

#include <functional>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call these.

inline constexpr int kMostWorkerThreads = 4096;  // The limit for one source.

// The cores that this process may use: the smaller of its CPU affinity and its
// cgroup quota, rounded up, and at least 1. `root` stands for "/" in tests.
int AvailableCores(const std::string& root = "");

// Starts a named thread, or says why the system refused. The thread blocks
// asynchronous signals, so the host's handlers run on the host's threads.
absl::StatusOr<std::thread> StartThread(const std::string& name,
                                        std::function<void()> body);

// The name given to StartThread, or else the system's name for this thread.
std::string CurrentThreadName();

// Tells the processor that this thread is spinning.
inline void CpuRelax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_BASE_THREADS_H_
