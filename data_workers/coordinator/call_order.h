// Numbers a source's calls, and puts their results back in order.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_CALL_ORDER_H_
#define STOKER_DATA_WORKERS_COORDINATOR_CALL_ORDER_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/workers/call.h"
#include "data_workers/workers/fifo.h"
#include "stoker/source_options.h"
#include "workspace/queue/batch_data.h"

namespace stoker::internal {

// What one call has produced.
struct CallResult {
  int64_t index = 0;
  int worker_id = 0;
  bool saw_end = false;
  // Whether the chunk's tensors have more rows than it has samples.
  bool has_spare_rows = false;
  absl::Status error;  // Consumers get the error after the chunk's samples.
  OwnedBatch chunk;    // Null if the call gave nothing.
  int64_t bytes = 0;
  // The result's share of the limit on what is buffered: its samples if chunks
  // are rebatched, and otherwise 1. It is at least 1, so that empty results
  // cannot pile up behind a slow call.
  int64_t weight = 1;
  CallCounts counts;
  std::vector<BadRecord> bad_records;
  Buffer buckets;  // The chunk's BucketedRows, if the source has buckets.
};

// Start hands out the numbers of an epoch's calls, Finish takes each result
// when its call returns, and Pop gives the results back in the source's Order.
// A result that returns early waits in a window until the calls before it have
// returned. Not safe for several threads.
class CallOrder {
 public:
  CallOrder(Order order, int num_workers);

  // Round robin has a fixed number of workers, and must not call this.
  void AddWorker() { lanes_.emplace_back(); }
  // Needs EpochIsOver().
  void BeginEpoch();
  // Whether every worker has seen the end, and every result has been popped.
  bool EpochIsOver() const;

  // False once the worker has seen the end, or an earlier call has failed. In
  // round robin, also while an idle worker has an earlier call to make.
  bool HasCallFor(int worker_id) const;
  // Whether nothing more can be popped until the worker makes its next call.
  bool Awaits(int worker_id) const;
  // Returns the call's number.
  int64_t Start(int worker_id);
  // The fast path. If the result is next in the stream, and there has been no
  // error or end, this does Finish and Pop in one, leaves the result with the
  // caller, and returns true.
  bool PassAtOnce(const CallResult& result);
  void Finish(CallResult result);
  // The next result in the stream, if it is there. A failure is the last.
  std::optional<CallResult> Pop();

  // Hands over the chunks that are left, to be freed outside any lock.
  void Abandon(std::vector<OwnedBatch>& chunks);

  // No call of this epoch with this number or a later one has started.
  int64_t first_unstarted() const { return first_unstarted_; }
  int64_t calls_not_popped() const { return calls_not_popped_; }
  // The totals of the results that have finished and are not popped.
  int64_t held_weight() const { return held_weight_; }
  int64_t held_bytes() const { return held_bytes_; }

 private:
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

  // The call numbers of one worker.
  struct Lane {
    int64_t next = 0;  // Used in round robin only.
    int64_t running = kNone;
    int64_t saw_end_at = kNone;
  };

  int64_t NextIndex(int worker_id) const;
  int64_t EarliestRunning() const;
  // In round robin, passes the numbers of workers that have seen the end.
  void SkipCallsNeverMade();
  CallResult Release(std::optional<CallResult>& held);

  Order order_;
  std::vector<Lane> lanes_;
  size_t lanes_ended_ = 0;
  int64_t first_unstarted_ = 0;
  // In the ordered modes, element i is for call `head_ + i`. It reaches as far
  // as calls have returned.
  Fifo<std::optional<CallResult>> window_;
  int64_t head_ = 0;
  int64_t failed_index_ = kNone;
  // With kAsReady, the earliest failure waits here until the calls before it
  // have returned.
  std::optional<CallResult> failure_;
  bool failure_popped_ = false;
  int64_t calls_not_popped_ = 0;
  int64_t held_weight_ = 0;
  int64_t held_bytes_ = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_CALL_ORDER_H_
