// Spreads the reads of a source that is being opened over threads.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_IN_PARALLEL_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_IN_PARALLEL_H_

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "data_workers/readers/storage/environment.h"
#include "workspace/base/errors.h"
#include "workspace/base/process_limits.h"
#include "workspace/base/threads.h"

namespace stoker::internal {

// How many reads should be under way at once, to hide the storage's latency.
// Under a limit on memory it is 1, since each thread takes a stack and an
// arena.
inline int ReadsAtOnce() {
  return MemoryLimitAllows(int64_t{16} << 30) ? 16 : 1;
}

// The same for remote storage. Each request also takes a descriptor.
inline int RequestsAtOnce() {
  return static_cast<int>(
      std::clamp<uint64_t>(DescriptorLimit() / 8, 1, 4 * ReadsAtOnce()));
}

// Calls `task` with each number below `count`, on up to `threads` threads that
// include this one. Returns the error of the lowest number, and begins no task
// after one has failed.
inline absl::Status RunInParallel(int count, int threads,
                                  absl::FunctionRef<absl::Status(int)> task) {
  std::vector<absl::Status> results(count);
  std::atomic<int> next = 0;
  const auto work = [&] {
    for (int i = next++; i < count; i = next++) {
      try {
        results[i] = task(i);
      } catch (...) {
        results[i] = CurrentExceptionStatus();
      }
      if (!results[i].ok()) next = count;
    }
  };
  std::vector<std::thread> others;
  others.reserve(threads);
  for (int i = std::min(threads, count); i > 1; --i) {
    absl::StatusOr<std::thread> thread = StartThread("stoker-index", work);
    if (thread.ok()) others.push_back(*std::move(thread));
  }
  work();
  for (std::thread& thread : others) thread.join();
  for (const absl::Status& result : results) STOKER_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

// Calls a task that reads a little of a file, for each of `count` files: in
// order if they are local, and else many at once. Returns the first error.
inline absl::Status ForEachFile(const ReaderEnvironment& environment, int count,
                                absl::FunctionRef<absl::Status(int)> task) {
  return RunInParallel(count, environment.has_remote() ? RequestsAtOnce() : 1,
                       task);
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_IN_PARALLEL_H_
