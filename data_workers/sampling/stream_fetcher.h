// The fetch functions of the sources that are split among ranks as streams are.

#ifndef STOKER_DATA_WORKERS_SAMPLING_STREAM_FETCHER_H_
#define STOKER_DATA_WORKERS_SAMPLING_STREAM_FETCHER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/batching/chunk_draft.h"
#include "data_workers/sampling/mixer.h"
#include "data_workers/sampling/read_turns.h"
#include "data_workers/workers/call.h"
#include "stoker/data_source.h"

namespace stoker::internal {

// Where a source's first epoch goes on.
struct StreamStart {
  int64_t epoch = 0;
  std::string cursor;  // Empty: at the epoch's start.
};

// For streams, mixes and buckets. A call takes its records in its turn, and
// parses them beside the other calls. Safe for several workers at once.
class StreamFetcher {
 public:
  StreamFetcher(const DataSource& source, std::vector<Mixer::Part> parts,
                const FlowOrder& order, StreamStart start,
                std::shared_ptr<ReadTurns> turns);

  absl::Status Fetch(Call& call, ChunkDraft& draft);

 private:
  struct Memory;

  absl::Status TakeRecords(Call& call, ResumeMark& mark, Memory& memory);
  absl::Status Parse(Call& call, Memory& memory, int64_t count,
                     ChunkDraft& draft) const;
  absl::Status ParseGroup(Call& call, Memory& memory, size_t index,
                          int64_t count, Chunk& out) const;
  absl::Status ParseMixed(Call& call, Memory& memory, int64_t count,
                          Chunk& out) const;

  const std::vector<std::string> blobs_;
  const int64_t window_;  // The records of a call; 0: those of a batch.
  const StreamStart start_;
  const std::shared_ptr<ReadTurns> turns_;

  // For the call whose turn it is.
  Mixer mixer_;
  bool has_ended_ = false;
  std::string cursor_;
};

// For a Fetcher. Safe for several workers at once.
class SavingFetcher {
 public:
  SavingFetcher(const DataSource& source, StreamStart start,
                std::shared_ptr<ReadTurns> turns);

  absl::Status Fetch(Call& call, ChunkDraft& draft);

 private:
  absl::Status SaveAndFetch(Call& call, ChunkDraft& draft);

  const Fetcher fetcher_;
  const bool may_skip_;
  const StreamStart start_;
  const std::shared_ptr<ReadTurns> turns_;
  bool has_ended_ = false;  // For the call whose turn it is.
};

// Puts a copy of `cursor` into `mark`.
absl::Status SetCursor(std::string_view cursor, MemoryPool& pool,
                       ResumeMark& mark);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_STREAM_FETCHER_H_
