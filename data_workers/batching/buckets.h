// Cuts a chunk into batches of samples of like length.

#ifndef STOKER_DATA_WORKERS_BATCHING_BUCKETS_H_
#define STOKER_DATA_WORKERS_BATCHING_BUCKETS_H_

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "data_workers/workers/call.h"
#include "stoker/data_source.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

// One place in the order in which a chunk's samples are served.
struct BucketedRow {
  int64_t row;
  int64_t left_in_batch;  // The rows from this one to the end of its batch.
};

// Returns a BucketedRow for each of the `samples` of `lengths`, the blob that
// `options` names. The result depends on no more than the lengths, the batch
// size and, with `shuffle`, on the seed, the epoch, the rank and `key`.
absl::StatusOr<Buffer> PlanBuckets(const BucketOptions& options,
                                   const Tensor& lengths, int64_t samples,
                                   bool shuffle, uint64_t key, Call& call);

// Returns a digest that differs if a window serves other records, or in another
// order.
uint64_t DigestOfBuckets(const Buffer& plan, int64_t samples,
                         std::span<const BadRecord> bad_records);

inline const BucketedRow* BucketedRowsIn(const Buffer& plan) {
  return static_cast<const BucketedRow*>(plan.data());
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_BATCHING_BUCKETS_H_
