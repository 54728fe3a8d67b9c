// Decides which samples of which chunks make up each batch.

#ifndef STOKER_DATA_WORKERS_COORDINATOR_REBATCHER_H_
#define STOKER_DATA_WORKERS_COORDINATOR_REBATCHER_H_

#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "data_workers/batching/batch_schedule.h"
#include "data_workers/batching/chunk_draft.h"
#include "data_workers/batching/cut.h"
#include "data_workers/coordinator/call_order.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/workers/fifo.h"

namespace stoker::internal {

// Copies nothing itself. Not safe for several threads.
class Rebatcher {
 public:
  Rebatcher(const SourcePlan& plan, const BlobLayout& layout,
            const BatchSchedule& schedule);

  void BeginEpoch(int64_t epoch);
  // Makes a stream's first epoch go on after the batch that had these.
  void Resume(int64_t position, const ResumeMark& mark);
  // Takes the next chunk of the stream, unless its types or shapes are unlike
  // those of the first. One that is of no use stays in `result`.
  absl::Status Add(CallResult& result);
  // Passes what of a chunk came before the source resumed, and returns how many
  // samples those are. Add calls it; a call that gave no chunk needs it too.
  int64_t SkipDone(int64_t samples, std::span<const BadRecord> bad_records);
  // Whether the chunk is the next batch just as it is, and nothing is held.
  bool CanPassWhole(const CallResult& result) const;
  // For such a chunk, in place of Add and CutBatch: labels it as that batch.
  absl::Status PassWhole(BatchData& chunk);
  // Lets what is left go as a short batch. Before a failure it is not dropped.
  void EndInput(bool failed);

  bool input_ended() const { return input_ended_; }
  bool HasBatch() const;
  // The samples of the next batch, if it is full and chunks are rebatched.
  int64_t FullSize() const {
    return slice_.SizeIn(schedule_.SizeOf(next_.index));
  }
  // These three need HasBatch().
  int64_t NextSize() const;
  bool DropsNext() const;
  void CutBatch(Cut& cut);
  // A batch without samples, after the input has ended.
  void CutEmptyBatch(Cut& cut);
  // These two change the latest cut. It is to be dropped:
  void Drop(Cut& cut);
  // The step has `total` samples on all ranks, and `before` on lower ones:
  void Place(BatchInfo& info, int64_t before, int64_t total);
  // Hands over the chunks that are left, to be freed outside any lock.
  void Abandon(std::vector<OwnedBatch>& chunks);

  int64_t next_batch_index() const { return next_.index; }
  int64_t position() const { return next_.position; }
  int64_t held_chunks() const { return std::ssize(held_); }
  int64_t held_samples() const { return held_samples_; }
  int64_t held_bytes() const { return held_bytes_; }

 private:
  struct Held {
    OwnedBatch chunk;
    int64_t bytes = 0;
    int64_t used = 0;
    bool has_spare_rows = false;
    Buffer buckets;
    std::vector<BadRecord> bad_records;
  };

  absl::Status CheckLikeFirst(const BatchData& chunk);
  int64_t WantedSize() const;
  void Number(BatchInfo& info, int64_t size, bool is_dropped);
  // Returns the ResumeMark::used of the piece's chunk.
  int64_t TakePiece(int64_t most, Cut& cut);

  const BlobLayout& layout_;
  const BatchSchedule& schedule_;
  const Chunking chunking_;
  const RankSlice slice_;
  const bool is_stream_;
  LastBatch last_batch_;
  std::vector<TensorLayout> first_chunk_;
  bool first_chunk_is_empty_ = true;
  Fifo<Held> held_;
  int64_t held_samples_ = 0;
  int64_t held_bytes_ = 0;
  int64_t left_to_skip_ = 0;  // Of the ResumeMark::used that it resumed from.
  bool input_ended_ = false;
  MarkedInfo next_;  // Its mark is that of the latest batch.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_REBATCHER_H_
