#include "data_workers/readers/arrow_module/cloud_requests.h"

#include <arrow/filesystem/s3fs.h>
#include <arrow/util/thread_pool.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>

#include "stoker/origin.h"
#include "workspace/base/errors.h"
#include "workspace/base/signal_block.h"
#include "workspace/base/text.h"

namespace stoker::internal {
namespace {

using ArrowPool = arrow::internal::ThreadPool;

// A pool starts a thread only when all that it has are busy. Arrow allows an S3
// client as many connections as the pool of tasks may have threads.
constexpr int kMostCloudThreads = 1024;

struct CloudThreads {
  const Origin origin;
  const std::shared_ptr<ArrowPool> requests =
      ArrowPool::Make(kMostCloudThreads).ValueOrDie();
  const std::shared_ptr<ArrowPool> tasks =
      ArrowPool::Make(kMostCloudThreads).ValueOrDie();
  std::atomic<bool> are_sdks_gone = false;

  std::mutex mutex;  // It guards the rest, and each request's result.
  std::condition_variable one_ended;
  uint64_t begun = 0;
  uint64_t ended = 0;
  bool is_exiting = false;
};

CloudThreads& TheCloudThreads() {
  static auto& threads = *new CloudThreads();
  return threads;
}

// Refuses new requests, and waits for those that were left behind. To go on
// without them, and so without FinalizeS3, would crash in the SDK's statics.
void EndCloudSdks() {
  if (AreCloudSdksGone()) return;
  CloudThreads& threads = TheCloudThreads();
  std::unique_lock lock(threads.mutex);
  threads.is_exiting = true;
  const auto is_idle = [&] { return threads.ended == threads.begun; };
  if (!threads.one_ended.wait_for(lock, std::chrono::seconds(2), is_idle)) {
    std::fputs(
        "stoker: warning: the exit waits for requests to object storage, which "
        "cannot be cancelled, to end or time out\n",
        stderr);
    threads.one_ended.wait(lock, is_idle);
  }
  // Arrow's tracing uses statics for a moment after each task has returned.
  lock.unlock();
  threads.requests->WaitForIdle();
  threads.tasks->WaitForIdle();
  threads.are_sdks_gone = true;
  if (arrow::fs::IsS3Initialized()) std::ignore = arrow::fs::FinalizeS3();
}

// The threads pass the mask on to those that Arrow and the SDKs start.
absl::Status SpawnWithoutSignals(ArrowPool& pool, std::function<void()> task) {
  const ScopedSignalBlock block;
  return Annotate(CallCatching([&] {
                    const arrow::Status spawned = pool.Spawn(std::move(task));
                    return spawned.ok()
                               ? absl::OkStatus()
                               : absl::InternalError(spawned.message());
                  }),
                  "cannot start a thread for object storage");
}

struct CloudRequest {
  std::function<absl::Status()> run;
  std::optional<absl::Status> result;
  std::condition_variable done;

  void Run(CloudThreads& threads) {
    absl::Status status = CallCatching(std::exchange(run, nullptr));
    const std::lock_guard lock(threads.mutex);
    // The SDKs make more statics as they go, ever more rarely.
    if (std::has_single_bit(++threads.ended)) EndCloudRequestsFirstAtExit();
    result = std::move(status);
    done.notify_one();
    threads.one_ended.notify_all();
  }
};

}  // namespace

absl::Status RunCloudRequest(std::function<absl::Status()> request,
                             absl::Duration limit, bool (*is_cancelled)()) {
  CloudThreads& threads = TheCloudThreads();
  STOKER_RETURN_IF_ERROR(threads.origin.Check("the client of object storage"));
  const auto state = std::make_shared<CloudRequest>();
  state->run = std::move(request);
  std::unique_lock lock(threads.mutex);
  if (threads.is_exiting) return FailedPrecondition("the process is exiting");
  STOKER_RETURN_IF_ERROR(SpawnWithoutSignals(
      *threads.requests, [state, &threads] { state->Run(threads); }));
  if (threads.begun++ == 0) EndCloudRequestsFirstAtExit();

  constexpr auto kPoll = std::chrono::milliseconds(50);
  const auto has_result = [&] { return state->result.has_value(); };
  absl::Duration waited;
  while (!state->done.wait_for(lock, kPoll, has_result)) {
    if (is_cancelled != nullptr && is_cancelled()) {
      return absl::CancelledError("it was cancelled");
    }
    waited += absl::FromChrono(kPoll);
    if (waited >= limit) {
      return absl::DeadlineExceededError(
          Cat("no answer came in ", FormatSeconds(limit)));
    }
  }
  return *state->result;
}

arrow::io::IOContext CloudTaskContext() {
  return arrow::io::IOContext(TheCloudThreads().tasks.get());
}

bool IsOnCloudTaskThread() { return TheCloudThreads().tasks->OwnsThisThread(); }

void EndCloudRequestsFirstAtExit() { std::ignore = std::atexit(EndCloudSdks); }

bool AreCloudRequestsRunning() {
  CloudThreads& threads = TheCloudThreads();
  if (AreCloudSdksGone()) return false;
  const std::lock_guard lock(threads.mutex);
  return threads.ended < threads.begun;
}

bool AreCloudSdksGone() {
  const CloudThreads& threads = TheCloudThreads();
  return threads.origin.inherited() || threads.are_sdks_gone;
}

}  // namespace stoker::internal
