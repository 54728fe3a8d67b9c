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

// The place at which a source starts or resumes.
struct StreamStart {
  int64_t epoch = 0;
  std::string cursor;  // Empty at the start of an epoch.
};

// The fetch function for streams, mixes and sources with buckets. In its turn,
// a call saves the Mixer's cursor and takes its records. It then parses them in
// parallel with the other calls. Safe for several workers at once.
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
  // The number of records that a call takes if the source has buckets.
  // Otherwise it is 0, and a call takes the batch size.
  const int64_t window_;
  const StreamStart start_;
  const std::shared_ptr<ReadTurns> turns_;

  // Only the call whose turn it is uses these.
  Mixer mixer_;
  bool has_ended_ = false;
  std::string cursor_;
};

// The fetch function for a user's Fetcher. If that saves state, its calls run
// in turn, and each chunk carries the state from before its call. Safe for
// several workers at once.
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
