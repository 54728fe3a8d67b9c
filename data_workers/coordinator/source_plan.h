// A source's checked options and its fetch function.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_SOURCE_PLAN_H_
#define STOKER_DATA_WORKERS_COORDINATOR_SOURCE_PLAN_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/sampling/rank_slice.h"
#include "data_workers/sampling/source_kind.h"
#include "data_workers/workers/call.h"
#include "stoker/batch.h"
#include "stoker/data_source.h"
#include "stoker/source_options.h"

namespace stoker::internal {

enum class Chunking {
  kRebatch,
  kWhole,
  // Whole, and each chunk brings its own positions and padding.
  kDatasetSlices,
  kBuckets,
};

struct SourcePlan {
  // Whether ranks split it as a stream, so that its batches carry a ResumeMark.
  bool is_stream() const { return start && start->world_size > 0; }
  // Of a stream's batches. A data set's calls take their own slices.
  RankSlice slice() const {
    return is_stream() ? RankSlice{sampling.rank, sampling.world_size}
                       : RankSlice{};
  }

  // With the defaults worked out. Its `blobs` are those of the batches: a
  // chunk's, and then the lengths that padding adds.
  SourceOptions options;
  std::vector<std::string> chunk_blobs;
  Chunking chunking = Chunking::kRebatch;
  ChunkFunction fetch;
  bool has_auto_threads = false;

  // The rest is for a DataSource.
  std::optional<DataState> start;
  SamplingOptions sampling;  // Without `resume`.
  int64_t max_bad_records = 0;
  std::optional<BucketOptions> buckets;
  std::vector<PadOptions> padding;
  // A digest of the settings that a stream's cursor holds under.
  uint64_t settings = 0;
  ResumeMark start_mark;
  bool has_fixed_batch_size = false;
  // A rank with no samples in one epoch may have some in the next.
  bool shares_move = false;
  std::function<void()> on_stop;  // Ends the waits within `fetch`.
};

absl::StatusOr<SourcePlan> PlanSource(SourceOptions options,
                                      FetchFunction fetch);
absl::StatusOr<SourcePlan> PlanDataSource(SourceOptions options,
                                          const DataSource& source,
                                          const SamplingOptions& sampling,
                                          MemoryPool& pool);

// Where to resume after a batch of a DataSource.
DataState StateAfterBatch(const SourcePlan& plan, const MarkedInfo& info);

// `ranks` share a stream's batch; 1 for other sources.
absl::Status CheckBatchSize(int64_t batch_size, int ranks);
WorkerLoopOptions WorkerOptionsOf(const SourceOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_SOURCE_PLAN_H_
