// A source's checked options and its fetch function.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_SOURCE_PLAN_H_
#define STOKER_DATA_WORKERS_COORDINATOR_SOURCE_PLAN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/sampling/rank_slice.h"
#include "data_workers/sampling/read_turns.h"
#include "data_workers/sampling/source_kind.h"
#include "data_workers/workers/call.h"
#include "stoker/batch.h"
#include "stoker/data_source.h"
#include "stoker/source_options.h"

namespace stoker::internal {

// How a source's chunks become batches.
enum class Chunking {
  // Samples are regrouped into batches of the batch size.
  kRebatch,
  // Each chunk is one batch, because `dont_rebatch` is set.
  kWhole,
  // Each chunk is this rank's slice of a data set's batch, and brings its own
  // position and padding.
  kDatasetSlices,
  // Each chunk is a window that is sorted by length and cut into batches.
  kBuckets,
};

// All that a Source needs to know, whatever kind of data it serves.
struct SourcePlan {
  // Whether ranks split the source as a stream, so that its batches carry a
  // ResumeMark.
  bool is_stream() const { return start && start->world_size > 0; }
  // This rank's slice of each batch of a stream. For a data set it is the whole
  // batch, since DatasetFetcher takes the slice itself.
  RankSlice slice() const {
    return is_stream() ? RankSlice{sampling.rank, sampling.world_size}
                       : RankSlice{};
  }

  // The options, with their defaults worked out. Their `blobs` are those of the
  // batches: `chunk_blobs`, and then the lengths that padding adds.
  SourceOptions options;
  std::vector<std::string> chunk_blobs;
  Chunking chunking = Chunking::kRebatch;
  ChunkFunction fetch;
  bool has_auto_threads = false;

  // The other fields are set for a DataSource only.
  std::optional<DataState> start;
  SamplingOptions sampling;  // Its `resume` has moved to `start`.
  int64_t max_bad_records = 0;
  std::optional<BucketOptions> buckets;
  std::vector<PadOptions> padding;
  // A digest of the settings under which a stream's cursor is valid.
  uint64_t settings = 0;
  ResumeMark start_mark;
  bool has_fixed_batch_size = false;
  // Whether a rank with no samples in one epoch may have some in the next.
  bool shares_move = false;
  std::shared_ptr<ReadTurns> turns;  // `fetch` uses them if it is a stream's.
};

absl::StatusOr<SourcePlan> PlanSource(SourceOptions options,
                                      FetchFunction fetch);
absl::StatusOr<SourcePlan> PlanDataSource(SourceOptions options,
                                          const DataSource& source,
                                          const SamplingOptions& sampling,
                                          MemoryPool& pool);

// Returns where to resume after a batch of a DataSource.
DataState StateAfterBatch(const SourcePlan& plan, const MarkedInfo& info);

// `ranks` is the world size for a stream, and 1 for other sources.
absl::Status CheckBatchSize(int64_t batch_size, int ranks);
WorkerLoopOptions WorkerOptionsOf(const SourceOptions& options);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_SOURCE_PLAN_H_
