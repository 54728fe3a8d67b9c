// Threads that fetch data and keep a Workspace's queues filled, in order.

#ifndef STOKER_DATA_WORKERS_H_
#define STOKER_DATA_WORKERS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "stoker/batch.h"
#include "stoker/blobs_queue.h"
#include "stoker/data_source.h"
#include "stoker/dataset.h"
#include "stoker/fetch.h"
#include "stoker/mutex.h"
#include "stoker/source_options.h"
#include "stoker/stage_timer.h"
#include "stoker/workspace.h"

namespace stoker {

namespace internal {
class Roster;
struct RosterMember;
class Source;
struct SourcePlan;
}  // namespace internal
#pragma GCC visibility push(default)

// What became of one epoch's samples, on this rank.
struct EpochCounts {
  int64_t epoch = 0;
  int64_t delivered = 0;  // Real samples that went into the queue.
  int64_t dropped = 0;    // By LastBatch::kDrop, Surplus or RunOut.
  int64_t padded = 0;     // By LastBatch::kPad.
  int64_t skipped = 0;    // Bad records, and by FetchContext::CountSkipped.
  int64_t filtered = 0;   // Records and samples that yielded none.
  int64_t repeated = 0;   // Records that came again, by RunOut::kRepeat.

  friend bool operator==(const EpochCounts&, const EpochCounts&) = default;
};

// Totals since Start. Times are summed over threads.
struct SourceMetrics {
  int64_t samples = 0;  // Taken by consumers.
  double samples_per_s = 0;
  int64_t queued_batches = 0;
  double queue_fill = 0;         // From 0 to 1.
  int64_t buffered_bytes = 0;    // Queued, or waiting to be.
  absl::Duration work_time;      // Fetching and rebatching.
  absl::Duration blocked_time;   // Waiting for room, or for the other threads.
  absl::Duration consumer_wait;  // Counts only waits that have ended.
  // The latest 1,000 epochs; the last may be unfinished.
  std::vector<EpochCounts> epochs;
  // What was wrong with the first 1,000 bad records that were skipped.
  std::vector<std::string> bad_records;
  // How the calls that have returned spent their part of `work_time`; see
  // stage().
  std::array<StageTotals, kNumStages> stages;

  const StageTotals& stage(Stage which) const {
    return stages[static_cast<size_t>(which)];
  }
};

// One source: its threads and its queue. It lives as long as its DataWorkers,
// but once its name has been used again, only until names have been used again
// 100 more times. Safe for several threads.
class Coordinator {
 public:
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  // The rest of the current epoch; see EpochRange.
  EpochRange Epoch(int replica = 0) { return queue(replica).Epoch(); }
  // Throws Error if there is no such replica.
  BlobsQueue& queue(int replica = 0) const;

  // Sets the size of the batches from BatchInfo::index `from_batch` on, and
  // returns that index. Without one, it takes the first batch that is not yet
  // under way; naming an earlier one is an error.
  absl::StatusOr<int64_t> SetBatchSize(
      int64_t batch_size, std::optional<int64_t> from_batch = std::nullopt);

  // For a DataSource: where to resume so that the batch after `batch` comes
  // next, however far the queue has run ahead. Without a batch, where it
  // started.
  absl::StatusOr<DataState> StateAfter(const Batch& batch) const;

  SourceMetrics metrics() const;
  const std::string& name() const;
  // With kAutoThreads, how many may make calls at present.
  int num_threads() const;

 private:
  friend class DataWorkers;

  explicit Coordinator(std::shared_ptr<internal::Source> source);

  const std::shared_ptr<internal::Source> source_;
  std::vector<std::shared_ptr<BlobsQueue>> queues_;
};

// Owns named sources and worker loops. Safe for several threads.
class DataWorkers {
 public:
  explicit DataWorkers(Workspace workspace);
  DataWorkers(const DataWorkers&) = delete;
  DataWorkers& operator=(const DataWorkers&) = delete;
  // Stops what has not been stopped, and waits for it without a deadline,
  // reporting any call that holds it up. Removes the queues from the Workspace.
  ~DataWorkers();

  // Each adds a source, and its queue to the Workspace. It runs from the next
  // Start on. The name of a stopped source may be used again.
  absl::StatusOr<Coordinator*> AddSource(SourceOptions options,
                                         FetchFunction fetch);
  absl::StatusOr<Coordinator*> AddSource(SourceOptions options,
                                         const DataSource& source,
                                         const SamplingOptions& sampling = {});
  // Each thread calls `work` until that returns EndOfData, any call fails, or
  // Stop. A failure is logged, and returned by AwaitWorkerLoop and Stop.
  absl::Status AddWorkerLoop(WorkerLoopOptions options,
                             std::function<absl::Status(FetchContext&)> work);

  // Starts whatever is new, and returns when all its init hooks have ended; no
  // fetch starts earlier. If one fails or times out, all that is new ends with
  // that error.
  absl::Status Start();

  // Wakes consumers and fetchers, drops what is queued, runs the shutdown hooks
  // and joins the threads. A call that has not returned by `timeout` is named
  // in the error and left behind: what it and the shutdown hooks captured must
  // then outlive it, since those hooks run when it returns.
  absl::Status Stop(absl::Duration timeout = absl::Seconds(30));
  absl::Status Stop(std::string_view name,
                    absl::Duration timeout = absl::Seconds(30));

  // Waits until no thread of a worker loop will call again.
  absl::Status AwaitWorkerLoop(std::string_view name, absl::Duration timeout);

  // The latest source of that name.
  absl::StatusOr<Coordinator*> Find(std::string_view name) const;

 private:
  absl::Status CheckOrigin() const;
  absl::StatusOr<Coordinator*> AddPlanned(
      std::string_view name, absl::StatusOr<internal::SourcePlan> plan);
  absl::StatusOr<std::shared_ptr<internal::RosterMember>> FindMember(
      std::string_view name) const;

  const std::shared_ptr<Context> context_;
  internal::Mutex start_mutex_;  // Lets one Start run at a time.
  const std::shared_ptr<internal::Roster> roster_;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_DATA_WORKERS_H_
