// The fetch function that serves every data set.

#ifndef STOKER_DATA_WORKERS_SAMPLING_DATASET_FETCHER_H_
#define STOKER_DATA_WORKERS_SAMPLING_DATASET_FETCHER_H_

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
  DatasetPtr dataset_;
  bool may_skip_;
  LastBatch last_batch_;
  RankSlice slice_;
  DataState start_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_DATASET_FETCHER_H_
