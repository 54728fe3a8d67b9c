// Counts a batcher's answers and batches.

#ifndef STOKER_DATA_WORKERS_SERVING_BATCHER_TALLY_H_
#define STOKER_DATA_WORKERS_SERVING_BATCHER_TALLY_H_

#include <array>
#include <chrono>
#include <cstdint>

#include "stoker/request_batcher.h"

namespace stoker::internal {

// Keeps the counters of BatcherMetrics, and a log-linear histogram of latencies
// from which Snapshot takes the percentiles. Not safe for several threads.
class BatcherTally {
 public:
  // The counters, for the caller to raise. Latencies go through AddLatency.
  BatcherMetrics& counts() { return counts_; }
  void AddLatency(std::chrono::nanoseconds latency);
  BatcherMetrics Snapshot() const;

 private:
  // Each doubling, from 2^10 nanoseconds on, has buckets of equal width.
  static constexpr int kFirstDoubling = 10;
  static constexpr int kDoublings = 36;
  static constexpr int kBucketsInDoubling = 8;

  static absl::Duration UpperBound(int bucket);

  BatcherMetrics counts_;
  std::array<int64_t, kDoublings* kBucketsInDoubling> buckets_ = {};
};

// Sends the figures to the context's metric sink and timeline.
void ExportBatcherMetrics(Context& context, const BatcherMetrics& metrics);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SERVING_BATCHER_TALLY_H_
