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

// Holds the chunks of the ordered stream until they have been cut into batches.
// Add appends a chunk. While HasBatch() holds, CutBatch describes the next
// batch as a Cut, and gives it its index, its position and the mark to resume
// from. The rebatcher copies nothing; the caller assembles the Cut outside the
// lock. Not safe for several threads.
class Rebatcher {
 public:
  Rebatcher(const SourcePlan& plan, const BlobLayout& layout,
            const BatchSchedule& schedule);

  void BeginEpoch(int64_t epoch);
  // Makes a stream's first epoch go on after the batch that ended at `position`
  // and had `mark`.
  void Resume(int64_t position, const ResumeMark& mark);
  // Takes the next chunk of the stream, unless its types or shapes are unlike
  // those of the first. A chunk that no batch needs stays in `result`.
  absl::Status Add(CallResult& result);
  // Skips the start of a chunk if that was delivered before the source resumed,
  // and returns the number of samples skipped. Add calls this itself; the
  // caller must do so for a call that gave no chunk.
  int64_t SkipDone(int64_t samples, std::span<const BadRecord> bad_records);
  // How many of the next chunk's bad records SkipDone will pass over.
  int64_t CountDone(std::span<const BadRecord> bad_records) const;
  bool is_resuming() const { return left_to_skip_ > 0; }
  // Whether the chunk is the next batch just as it is, and nothing is held.
  bool CanPassWhole(const CallResult& result) const;
  // Labels such a chunk as the next batch, in place of Add and CutBatch.
  absl::Status PassWhole(BatchData& chunk);
  // Says that no chunk follows in this epoch, so the samples that are left form
  // a short batch. If an error follows, LastBatch::kDrop does not drop that
  // batch.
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
  // Cuts a batch without samples, for a rank that has run out before the
  // others.
  void CutEmptyBatch(Cut& cut);
  // Marks the latest cut as dropped, and takes back its index and position.
  void Drop(Cut& cut);
  // Sets the position of the latest cut, whose step has `total` samples on all
  // ranks and `before` on the lower ones.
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
  // Gives a batch the next index and position.
  void Number(BatchInfo& info, int64_t size, bool is_dropped);
  // Adds up to `most` samples of the first chunk to `cut`. Returns the
  // ResumeMark::used of that chunk.
  int64_t TakePiece(int64_t most, Cut& cut);

  const BlobLayout& layout_;
  const BatchSchedule& schedule_;
  const Chunking chunking_;
  const RankSlice slice_;
  const bool is_stream_;
  LastBatch last_batch_;
  // The types and shapes that later chunks must have.
  std::vector<TensorLayout> first_chunk_;
  bool first_chunk_is_empty_ = true;
  Fifo<Held> held_;
  int64_t held_samples_ = 0;
  int64_t held_bytes_ = 0;
  // What SkipDone has yet to skip of the ResumeMark::used that the source
  // resumed from.
  int64_t left_to_skip_ = 0;
  bool input_ended_ = false;
  // The epoch, index and position of the next batch, and the mark of the latest
  // one.
  MarkedInfo next_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_COORDINATOR_REBATCHER_H_
