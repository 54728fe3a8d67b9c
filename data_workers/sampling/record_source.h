// One interface to the records of a data set and of a stream.

#ifndef STOKER_DATA_WORKERS_SAMPLING_RECORD_SOURCE_H_
#define STOKER_DATA_WORKERS_SAMPLING_RECORD_SOURCE_H_

#include <memory>
#include <span>

#include <absl/status/status.h>

#include "data_workers/sampling/read_turns.h"
#include "data_workers/sampling/record_flow.h"
#include "data_workers/workers/call.h"
#include "stoker/data_source.h"

namespace stoker::internal {

// What the Mixer and the StreamFetcher need of a data set or a stream: this
// rank's records in order, and a way to turn records into samples. Safe for
// several threads.
class RecordSource {
 public:
  virtual ~RecordSource() = default;

  // Starts a pass over the records. This object and `turns` must outlive it.
  virtual std::unique_ptr<RecordFlow> StartPass(const FlowOrder& order,
                                                ReadTurns& turns) const = 0;
  // Adds the samples of `records` to `out`.
  virtual absl::Status Parse(Call& call, std::span<const RawRecord> records,
                             Chunk& out) const = 0;
};

std::unique_ptr<RecordSource> RecordsOfDataset(DatasetPtr dataset);
// `source` holds the stream, and its settings for interleaving and shuffling.
std::unique_ptr<RecordSource> RecordsOfStream(const DataSource& source);

// The number of shards that a stream reads in turn, with the default worked
// out.
int InterleaveOf(const DataSource& source, bool shuffle);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_RECORD_SOURCE_H_
