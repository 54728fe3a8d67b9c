// How a source's threads run, and how their chunks become batches.

#ifndef STOKER_SOURCE_OPTIONS_H_
#define STOKER_SOURCE_OPTIONS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

namespace stoker {
#pragma GCC visibility push(default)

class DeviceFeed;

enum class Order {
  // By call number, whichever thread made the call.
  kByIndex,
  // By call number too, but worker w of N makes calls w, w + N, and so on. For
  // fetchers that keep state per worker; it needs `num_threads`.
  kRoundRobin,
  // As the calls return, so a slow one holds up no other.
  kAsReady,
};

// What becomes of an epoch's last batch if it is short.
enum class LastBatch {
  kKeep,
  kDrop,
  kPad,  // With zeros, empty lists or empty strings; see Batch::padding.
};

// The hooks run on the source's own threads, and may return an error or throw.
// Start runs `init` and then each `thread_init`. Stop runs each
// `thread_shutdown` and then `shutdown`, but no shutdown hook whose init hook
// failed or never ran.
struct Hooks {
  std::function<absl::Status()> init;
  std::function<absl::Status(int worker_id)> thread_init;
  std::function<absl::Status(int worker_id)> thread_shutdown;
  std::function<absl::Status()> shutdown;
};

inline constexpr int64_t kEndlessEpochs = -1;
inline constexpr int kAutoThreads = -1;

struct SourceOptions {
  // Also the name of the source's queue in the Workspace.
  std::string name;
  // What each chunk holds. A DataSource names its own.
  std::vector<std::string> blobs;
  // With SamplingOptions, this is the size on all ranks together.
  int64_t batch_size = 1;
  // 0: as many as the CPU affinity and the cgroup quota allow. kAutoThreads:
  // one, and more while that makes the source faster.
  int num_threads = 0;
  // The length of each replica's queue. Beyond this, each thread may have one
  // call running.
  int64_t max_buffered_batches = 8;
  // The deadline of a consumer's wait, and of the init hooks.
  absl::Duration timeout = absl::Minutes(10);
  // No call starts while this much is buffered, but for the one that the
  // consumer needs next. Batches that consumers hold do not count.
  int64_t max_buffered_bytes = int64_t{1} << 30;

  // Each chunk becomes one batch, whatever its size and dimensions. The chunks
  // of a data set always do. A source with buckets refuses this option.
  bool dont_rebatch = false;
  // The axis that counts samples, for blobs where it is not 0.
  std::map<std::string, int> batch_axes;
  LastBatch last_batch = LastBatch::kKeep;
  // A data set refuses kAsReady. Any other DataSource takes only kByIndex.
  Order order = Order::kByIndex;

  // A positive number, or kEndlessEpochs. An epoch without samples ends the
  // source.
  int64_t epochs = 1;
  uint64_t seed = 0;
  // Batch k goes to replica k % num_replicas. With more than one, the queues
  // are named "NAME/0", "NAME/1" and so on.
  int num_replicas = 1;

  Hooks hooks;
  // Metrics go to the sink this often, after each epoch, and at Stop.
  absl::Duration metrics_interval = absl::Minutes(1);

  // None, or one for each replica, whose consumer then gets its batches on that
  // feed's device. All batches are built in the first feed's pinned memory.
  std::vector<std::shared_ptr<DeviceFeed>> feeds;
};

// For threads that call a function again and again, with no queue.
struct WorkerLoopOptions {
  std::string name;
  int num_threads = 0;                         // 0: as for a source.
  absl::Duration timeout = absl::Minutes(10);  // For the init hooks.
  uint64_t seed = 0;
  Hooks hooks;
};

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_SOURCE_OPTIONS_H_
