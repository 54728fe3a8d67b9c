// The fetch function that serves every data set.

#ifndef STOKER_DATA_WORKERS_SAMPLING_DATASET_FETCHER_H_
#define STOKER_DATA_WORKERS_SAMPLING_DATASET_FETCHER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/sampling/rank_slice.h"
#include "data_workers/workers/call.h"
#include "stoker/data_source.h"
#include "stoker/source_options.h"

namespace stoker::internal {

// Call k of an epoch reads this rank's slice of the k-th run of positions.
// Safe for several workers at once.
class DatasetFetcher {
 public:
  DatasetFetcher(const DataSource& source, const SourceOptions& options,
                 const SamplingOptions& sampling, DataState start);

  absl::Status operator()(Call& call, ChunkDraft& draft) const;

 private:
  struct Window;

  // Sets `records` to this rank's slice of `size` positions from `begin` on.
  void FindRecords(int64_t epoch, int64_t begin, int64_t size,
                   std::vector<int64_t>& records) const;
  // Prefetches for the next calls, taking them to have this call's batch size.
  // Returns what earlier calls have prefetched for this one.
  Prefetched Prefetch(const Call& call, int64_t begin) const;

  DatasetPtr dataset_;
  bool may_skip_;
  LastBatch last_batch_;
  RankSlice slice_;
  DataState start_;
  std::shared_ptr<Window> window_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_DATASET_FETCHER_H_
