#include "data_workers/coordinator/rebatcher.h"

#include <algorithm>
#include <utility>

#include "data_workers/batching/buckets.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

Rebatcher::Rebatcher(const SourcePlan& plan, const BlobLayout& layout,
                     const BatchSchedule& schedule)
    : layout_(layout),
      schedule_(schedule),
      chunking_(plan.chunking),
      slice_(plan.slice()),
      is_stream_(plan.is_stream()),
      last_batch_(plan.options.last_batch) {}

void Rebatcher::BeginEpoch(int64_t epoch) {
  input_ended_ = false;
  next_.epoch = epoch;
  next_.skipped = 0;
  Resume(0, {});
}

void Rebatcher::Resume(int64_t position, const ResumeMark& mark) {
  next_.position = position;
  next_.mark = mark;
  left_to_skip_ = mark.used;
}

absl::Status Rebatcher::Add(CallResult& result) {
  STOKER_RETURN_IF_ERROR(CheckLikeFirst(*result.chunk));
  const int64_t samples = result.chunk->size;
  const int64_t skipped = SkipDone(samples, result.bad_records);
  if (is_stream_ && skipped == samples) return absl::OkStatus();
  held_.Push({std::move(result.chunk), result.bytes, skipped,
              result.has_spare_rows, std::move(result.buckets),
              std::move(result.bad_records)});
  held_samples_ += samples - skipped;
  held_bytes_ += result.bytes;
  return absl::OkStatus();
}

// A bad record counts as one sample, so a saved place stays valid if changed
// options turn a bad record into a good one, or the reverse.
int64_t Rebatcher::SkipDone(int64_t samples,
                            std::span<const BadRecord> bad_records) {
  const int64_t done =
      std::min(left_to_skip_, samples + std::ssize(bad_records));
  const int64_t bad = CountDone(bad_records);
  left_to_skip_ -= done;
  return std::min(done - bad, samples);
}

int64_t Rebatcher::CountDone(std::span<const BadRecord> bad_records) const {
  int64_t bad = 0;
  while (bad < std::ssize(bad_records) &&
         bad_records[bad].samples_before + bad < left_to_skip_)
    ++bad;
  return bad;
}

bool Rebatcher::CanPassWhole(const CallResult& result) const {
  return held_.empty() && !is_stream_ && chunking_ != Chunking::kBuckets &&
         !result.has_spare_rows && result.chunk->padding == 0 &&
         (chunking_ != Chunking::kRebatch || result.chunk->size == FullSize());
}

absl::Status Rebatcher::PassWhole(BatchData& chunk) {
  STOKER_RETURN_IF_ERROR(CheckLikeFirst(chunk));
  Number(chunk.info, chunk.size, /*is_dropped=*/false);
  return absl::OkStatus();
}

absl::Status Rebatcher::CheckLikeFirst(const BatchData& chunk) {
  // A chunk without samples may not have the shape that real samples have.
  const bool is_empty = is_stream_ && chunk.size == 0;
  if (is_empty && !first_chunk_.empty()) return absl::OkStatus();
  if (first_chunk_is_empty_) {
    first_chunk_is_empty_ = is_empty;
    first_chunk_.clear();
    for (const Tensor& tensor : chunk.tensors) {
      first_chunk_.push_back(tensor.layout());
    }
  }
  for (size_t blob = 0; blob < first_chunk_.size(); ++blob) {
    const Tensor& tensor = chunk.tensors[blob];
    const TensorLayout& first = first_chunk_[blob];
    const bool same_kind = tensor.type() == first.type &&
                           tensor.is_ragged() == first.ragged &&
                           tensor.shape().size() == first.shape.size();
    // A stream's shapes need agree only within a batch.
    if (same_kind &&
        (chunking_ != Chunking::kRebatch || is_stream_ ||
         SameButForAxis(tensor.shape(), first.shape, layout_.axes[blob]))) {
      continue;
    }
    return InvalidArgument(
        "blob ", Quoted(layout_.names[blob]), " is ", tensor.Describe(),
        ", but in the first chunk it was ", first.Describe(),
        same_kind ? Cat("; only the batch axis (", layout_.axes[blob],
                        ") may differ, unless `dont_rebatch` is set")
                  : "");
  }
  return absl::OkStatus();
}

void Rebatcher::EndInput(bool failed) {
  input_ended_ = true;
  if (failed && last_batch_ == LastBatch::kDrop) last_batch_ = LastBatch::kKeep;
}

bool Rebatcher::HasBatch() const {
  return !held_.empty() && (chunking_ != Chunking::kRebatch || input_ended_ ||
                            held_samples_ >= FullSize());
}

int64_t Rebatcher::WantedSize() const {
  if (chunking_ == Chunking::kRebatch) return FullSize();
  const Held& front = held_[0];
  return chunking_ == Chunking::kBuckets
             ? BucketedRowsIn(front.buckets)[front.used].left_in_batch
             : front.chunk->size - front.used;
}

int64_t Rebatcher::NextSize() const {
  return std::min(WantedSize(), held_samples_);
}

bool Rebatcher::DropsNext() const {
  return last_batch_ == LastBatch::kDrop && held_samples_ < WantedSize();
}

void Rebatcher::CutBatch(Cut& cut) {
  const BatchData& front = *held_[0].chunk;
  const bool rebatching = chunking_ == Chunking::kRebatch;
  const int64_t wanted = WantedSize();
  cut.size = std::min(wanted, held_samples_);
  cut.is_dropped = DropsNext();
  cut.padding = rebatching && last_batch_ == LastBatch::kPad ? wanted - cut.size
                                                             : front.padding;
  cut.is_one_chunk = held_[0].used == 0 && !held_[0].has_spare_rows &&
                     front.size == cut.size && cut.padding == 0 &&
                     chunking_ != Chunking::kBuckets;
  if (chunking_ == Chunking::kDatasetSlices) cut.info = front.info;
  Number(cut.info, cut.size, cut.is_dropped);

  cut.bytes = 0;
  const int64_t left_after = held_samples_ - cut.size;
  int64_t done_in_chunk = 0;
  do {
    done_in_chunk = TakePiece(held_samples_ - left_after, cut);
  } while (held_samples_ > left_after);
  const Cut::Piece& last = cut.pieces.back();
  cut.info.skipped = last.chunk->info.skipped;
  if (!is_stream_) return;
  if (cut.is_dropped) return Drop(cut);
  next_.mark = cut.pieces.back().chunk->info.mark;
  next_.mark.used = done_in_chunk;
  cut.info.mark = next_.mark;
  next_.skipped = cut.info.skipped += done_in_chunk - last.begin - last.count;
}

void Rebatcher::CutEmptyBatch(Cut& cut) {
  cut.models = first_chunk_;
  cut.size = cut.bytes = 0;
  cut.is_dropped = cut.is_one_chunk = false;
  cut.padding = last_batch_ == LastBatch::kPad ? FullSize() : 0;
  Number(cut.info, cut.size, cut.is_dropped);
  cut.info.mark = next_.mark;
  cut.info.skipped = next_.skipped;
}

void Rebatcher::Number(BatchInfo& info, int64_t size, bool is_dropped) {
  info.epoch = next_.epoch;
  info.index = next_.index;
  if (chunking_ != Chunking::kDatasetSlices) {
    info.global_begin = next_.position;
    if (slice_.world_size == 1) {
      Place(info, 0, size);
    } else {
      const int64_t full = schedule_.SizeOf(next_.index);
      Place(info, slice_.BeginIn(full), full);
    }
  }
  if (!is_dropped) ++next_.index;
}

void Rebatcher::Drop(Cut& cut) {
  cut.is_dropped = true;
  next_.index = cut.info.index;
  Place(cut.info, 0, 0);
}

void Rebatcher::Place(BatchInfo& info, int64_t before, int64_t total) {
  info.position = info.global_begin + before;
  info.global_end = next_.position = info.global_begin + total;
}

int64_t Rebatcher::TakePiece(int64_t most, Cut& cut) {
  Held& held = held_[0];
  const int64_t samples = held.chunk->size;
  const int64_t begin = held.used;
  const int64_t count = std::min(most, samples - begin);
  held.used += count;
  held_samples_ -= count;
  cut.bytes += count == samples ? held.bytes : held.bytes / samples * count;
  const int64_t done_in_chunk =
      held.used +
      std::ranges::count_if(held.bad_records, [&](const BadRecord& bad) {
        return bad.samples_before < held.used;
      });
  if (held.used < samples) {
    cut.pieces.push_back({Share(*held.chunk), begin, count, held.buckets});
    return done_in_chunk;
  }
  held_bytes_ -= held.bytes;
  Held done = held_.Pop();
  cut.pieces.push_back(
      {std::move(done.chunk), begin, count, std::move(done.buckets)});
  return done_in_chunk;
}

void Rebatcher::Abandon(std::vector<OwnedBatch>& chunks) {
  while (!held_.empty()) chunks.push_back(held_.Pop().chunk);
  held_samples_ = 0;
  held_bytes_ = 0;
}

}  // namespace stoker::internal
