// One rank's records of one pass over a data set or a stream, in order.

#ifndef STOKER_DATA_WORKERS_SAMPLING_RECORD_FLOW_H_
#define STOKER_DATA_WORKERS_SAMPLING_RECORD_FLOW_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/sampling/cursor.h"
#include "data_workers/sampling/read_turns.h"
#include "data_workers/workers/call.h"
#include "stoker/data_source.h"

namespace stoker::internal {

// Records that have been taken from a flow.
struct RecordList {
  void Clear() {
    records.clear();
    memory.clear();
    prefetched.clear();
    ++generation;
  }
  int64_t size() const { return std::ssize(records); }

  std::vector<RawRecord> records;      // A data set's have only an `id`.
  std::vector<Buffer> memory;          // Keeps their bytes alive.
  std::vector<Prefetched> prefetched;  // A data set's, until they are read.
  // Counts the calls of Clear, so that a flow can tell whether the list still
  // holds its memory.
  int64_t generation = 0;
};

// A sequence of records that can save its place and return to it. Only the call
// whose turn it is may use it, and not after an error.
class RecordFlow {
 public:
  virtual ~RecordFlow() = default;

  // Appends `count` records, or fewer at the end or before an error.
  virtual absl::Status Take(Call& call, int64_t count, RecordList& out) = 0;
  // Takes all that is left, and returns its number.
  virtual absl::StatusOr<int64_t> Discard(Call& call);

  // Appends its place to `cursor`, in time that does not grow with the data.
  virtual void Save(std::string& cursor) const = 0;
  // Goes to a saved place. Nothing may have been taken.
  virtual absl::Status Restore(Call& call, VarintReader& cursor) = 0;
};

// What fixes the order of a pass.
struct FlowOrder {
  bool shuffle = false;
  uint64_t key = 0;  // The same on all ranks.
  int rank = 0;
  int world_size = 1;
};

// Gives every `world_size`-th position of the data set's order.
std::unique_ptr<RecordFlow> DatasetFlow(DatasetPtr dataset,
                                        const FlowOrder& order);

// Gives a record from each of `width` of the rank's shards in turn. When one
// ends, the next takes its place. `shards` and `turns` outlive the flow.
std::unique_ptr<RecordFlow> InterleavedFlow(
    StreamPtr stream, const std::vector<ShardInfo>& shards, int width,
    const FlowOrder& order, ReadTurns& turns);

// Shuffles `input` through a buffer of up to `most_records`, which holds at
// most `most_bytes` and one more record.
std::unique_ptr<RecordFlow> ShuffledFlow(std::unique_ptr<RecordFlow> input,
                                         int64_t most_records,
                                         int64_t most_bytes, uint64_t key);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_RECORD_FLOW_H_
