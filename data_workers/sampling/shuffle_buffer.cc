// The flow that shuffles another. Each step gives out one slot's record and
// puts the next input there. The slot depends on the step's number alone, and
// no record stays longer than a bound. So the saved state holds no records: it
// is an earlier place of the input, from which Restore fills the slots again.
//
// The number of slots is fixed when they are filled. Once it no longer suits
// the records' sizes, all slots are drained and a new round fills them afresh.

#include <algorithm>
#include <span>
#include <utility>

#include "data_workers/sampling/permutation.h"
#include "data_workers/sampling/record_flow.h"
#include "data_workers/workers/fifo.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

class ShuffleBuffer : public RecordFlow {
 public:
  ShuffleBuffer(std::unique_ptr<RecordFlow> input, int64_t most_records,
                int64_t most_bytes, uint64_t key)
      : input_(std::move(input)),
        most_records_(most_records),
        most_bytes_(most_bytes),
        key_(key) {
    MarkInput();
  }

  absl::Status Take(Call& call, int64_t count, RecordList& out) override {
    const int64_t end = out.size() + count;
    while (out.size() < end) {
      if (drained_ == size()) STOKER_RETURN_IF_ERROR(BeginRound(call));
      if (drained_ == size()) break;
      if (drained_ == 0) STOKER_RETURN_IF_ERROR(Exchange(call, end, out));
      if (out.size() == end) break;
      const Permutation order(size(), key_, first_);
      while (out.size() < end && drained_ < size()) {
        STOKER_RETURN_IF_ERROR(GiveOut(call, slots_[order[drained_++]], out));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Discard(Call& call) override {
    STOKER_ASSIGN_OR_RETURN(const int64_t unread, input_->Discard(call));
    const int64_t rest = unread + waiting() + size() - drained_;
    drained_ = size();
    ClearIncoming();
    return rest;
  }

  void Save(std::string& cursor) const override {
    if (has_rounds_) {
      AppendVarint(RoundTag(), cursor);
      AppendVarint(first_, cursor);
    }
    AppendVarint(size(), cursor);
    AppendVarint(drained_, cursor);
    AppendVarint(inputs_, cursor);
    AppendVarint(marks_[0].inputs, cursor);
    cursor += marks_[0].cursor;
  }

  absl::Status Restore(Call& call, VarintReader& cursor) override {
    int64_t slots = cursor.Int64(RoundTag());
    has_rounds_ = slots == RoundTag();
    if (has_rounds_) {
      first_ = cursor.Int64(kMaxCursorCount);
      slots = cursor.Int64(most_records_);
    }
    slots_.resize(slots);
    drained_ = cursor.Int64(size());
    const int64_t wanted = cursor.Int64(kMaxCursorCount);
    inputs_ = cursor.Int64(wanted);
    STOKER_RETURN_IF_ERROR(input_->Restore(call, cursor));
    if (!FillsEverySlot(inputs_, wanted)) return DamagedCursor();
    marks_.Pop();
    MarkInput();
    while (inputs_ < wanted) {
      STOKER_RETURN_IF_ERROR(ReadIfNoneWaits(call, 1));
      if (waiting() == 0) {
        return absl::DataLossError(
            "the stream is shorter than when the state was saved");
      }
      if (inputs_ >= first_) {
        STOKER_RETURN_IF_ERROR(
            Store(call, NextInputs(1)[0], slots_[SlotOf(inputs_)]));
      }
      PassInputs(1);
      MoveMarks();
    }
    return absl::OkStatus();
  }

 private:
  // One step in this many sweeps through the slots in order, and the others
  // pick a slot at random. The sweep bounds how long a record stays, though few
  // stay that long.
  static constexpr int64_t kSweepEvery = 4;
  static constexpr int64_t kMostAtOnce = 256;
  static constexpr size_t kLargestCopied = 2 << 10;
  static constexpr size_t kPageBytes = 64 << 10;
  // A slot keeps its memory unless that is this many times what it needs.
  static constexpr size_t kMostWaste = 4;
  static constexpr size_t kLeastRoom = 64;

  struct Slot {
    RawRecord record;
    Buffer memory;
  };
  // A saved place of the input, after `inputs` records.
  struct Mark {
    int64_t inputs = 0;
    std::string cursor;
  };

  int64_t size() const { return std::ssize(slots_); }
  // The inputs that have been read, but not yet stored.
  int64_t waiting() const { return incoming_.size() - next_incoming_; }

  // A cursor with a round starts with this, which is no number of slots.
  int64_t RoundTag() const { return most_records_ + 1; }

  // Whether the inputs from `begin` up to `end` are sure to write every slot.
  bool FillsEverySlot(int64_t begin, int64_t end) const {
    if (slots_.empty()) return end == 0 && first_ == 0;
    if (begin <= first_) return end - first_ >= size();
    return end - std::max(begin, first_ + size()) >= kSweepEvery * size();
  }

  // The slot into which input number `input` goes.
  int64_t SlotOf(int64_t input) const {
    const int64_t step = input - first_ - size();
    if (step < 0) return input - first_;
    if (step % kSweepEvery == kSweepEvery - 1) {
      return step / kSweepEvery % size();
    }
    const __uint128_t bits = MixBits(key_ + MixBits(first_ + step));
    return static_cast<int64_t>((bits * size()) >> 64);
  }

  // Whether the round may go on with a new record in `slot`. It ends if the
  // other slots are at the limit, or if the records have become so small that
  // far more of them would fit.
  bool MayReplace(const Slot& slot) const {
    if (!has_rounds_) return true;
    return bytes_ - std::ssize(slot.record.bytes) < most_bytes_ &&
           (bytes_ >= most_bytes_ / 4 || size() == most_records_);
  }

  absl::Status ReadIfNoneWaits(Call& call, int64_t count) {
    if (waiting() > 0) return absl::OkStatus();
    return input_->Take(call, count, incoming_);
  }

  void ClearIncoming() {
    incoming_.Clear();
    next_incoming_ = 0;
  }

  // Marks the next `count` of the waiting inputs as done.
  void PassInputs(int64_t count) {
    inputs_ += count;
    next_incoming_ += count;
    if (waiting() == 0) ClearIncoming();
  }

  std::span<const RawRecord> NextInputs(int64_t count) const {
    return std::span(incoming_.records).subspan(next_incoming_, count);
  }

  // Copies the record's bytes, since otherwise each record could keep a whole
  // block alive.
  [[gnu::always_inline]] absl::Status Store(Call& call, const RawRecord& record,
                                            Slot& slot) {
    const size_t size = record.bytes.size();
    const size_t room = slot.memory.capacity();
    if (room < size || room > kMostWaste * std::max(size, kLeastRoom)) {
      STOKER_ASSIGN_OR_RETURN(slot.memory, call.context->pool().Allocate(size));
    }
    bytes_ += std::ssize(record.bytes) - std::ssize(slot.record.bytes);
    char* bytes = static_cast<char*>(slot.memory.data());
    slot.record = record;
    slot.record.bytes = {bytes, record.bytes.copy(bytes, size)};
    return absl::OkStatus();
  }

  // A large record takes its memory along. A small one is copied to a page that
  // many share, which costs less than an allocation from the pool.
  absl::Status GiveOut(Call& call, Slot& slot, RecordList& out) {
    const size_t size = slot.record.bytes.size();
    if (size > kLargestCopied) {
      out.records.push_back(slot.record);
      out.memory.push_back(std::move(slot.memory));
      return absl::OkStatus();
    }
    if (page_.capacity() - page_used_ <= size) {
      STOKER_ASSIGN_OR_RETURN(page_, call.context->pool().Allocate(kPageBytes));
      page_used_ = 0;
    }
    if (out.memory.empty() || out.memory.back().data() != page_.data()) {
      out.memory.push_back(page_);
    }
    char* bytes = static_cast<char*>(page_.data()) + page_used_;
    page_used_ += slot.record.bytes.copy(bytes, size);
    out.records.emplace_back(slot.record).bytes = {bytes, size};
    return absl::OkStatus();
  }

  // Replaces the drained slots by full ones, unless the input has ended. A
  // later round leaves room, so that sizes which merely vary do not end it.
  absl::Status BeginRound(Call& call) {
    MoveMarks();
    STOKER_RETURN_IF_ERROR(ReadIfNoneWaits(call, 1));
    if (waiting() == 0) return absl::OkStatus();
    slots_.clear();
    first_ = inputs_;
    drained_ = bytes_ = 0;
    const int64_t limit = most_bytes_ - (first_ > 0 ? most_bytes_ / 4 : 0);
    while (size() < most_records_ && bytes_ < limit) {
      STOKER_RETURN_IF_ERROR(ReadIfNoneWaits(call, 1));
      if (waiting() == 0) break;
      STOKER_RETURN_IF_ERROR(
          Store(call, NextInputs(1)[0], slots_.emplace_back()));
      PassInputs(1);
    }
    return absl::OkStatus();
  }

  // Gives out records and stores inputs in their place, until `out` has `end`
  // records, or the input or the round ends.
  absl::Status Exchange(Call& call, int64_t end, RecordList& out) {
    while (out.size() < end) {
      absl::Status status =
          ReadIfNoneWaits(call, std::min(end - out.size(), kMostAtOnce));
      if (waiting() == 0) return status;
      const int64_t wanted = std::min(waiting(), end - out.size());
      int64_t done = 0;
      for (const RawRecord& record : NextInputs(wanted)) {
        Slot& slot = slots_[SlotOf(inputs_ + done)];
        if (!MayReplace(slot)) break;
        STOKER_RETURN_IF_ERROR(GiveOut(call, slot, out));
        STOKER_RETURN_IF_ERROR(Store(call, record, slot));
        ++done;
      }
      PassInputs(done);
      if (!status.ok() || done < wanted) return status;
      MoveMarks();
    }
    return absl::OkStatus();
  }

  void MarkInput() {
    spare_mark_.inputs = inputs_ + waiting();
    spare_mark_.cursor.clear();
    input_->Save(spare_mark_.cursor);
    marks_.Push(std::move(spare_mark_));
  }

  // Keeps the first mark at or before the oldest record in the buffer.
  void MoveMarks() {
    if (inputs_ - marks_[marks_.size() - 1].inputs > size() / 2) MarkInput();
    const int64_t longest_stay = kSweepEvery * size();
    const bool is_swept = inputs_ - first_ - size() >= longest_stay;
    const int64_t oldest = is_swept ? inputs_ - longest_stay : first_;
    while (marks_.size() > 1 && marks_[1].inputs <= oldest) {
      spare_mark_ = marks_.Pop();
    }
  }

  const std::unique_ptr<RecordFlow> input_;
  const int64_t most_records_;
  const int64_t most_bytes_;
  const uint64_t key_;
  // False in a pass that release 1.0.0 began. Its state counts the samples that
  // are done beyond the cursor, so the pass must keep its order.
  bool has_rounds_ = true;
  std::vector<Slot> slots_;
  int64_t bytes_ = 0;  // Of the slots' records, drained ones included.
  int64_t inputs_ = 0;
  int64_t first_ = 0;    // The input with which the round began.
  int64_t drained_ = 0;  // Slots given out since the round or the input ended.
  Fifo<Mark> marks_;
  Mark spare_mark_;
  RecordList incoming_;
  int64_t next_incoming_ = 0;
  Buffer page_;
  size_t page_used_ = 0;
};

}  // namespace

std::unique_ptr<RecordFlow> ShuffledFlow(std::unique_ptr<RecordFlow> input,
                                         int64_t most_records,
                                         int64_t most_bytes, uint64_t key) {
  return std::make_unique<ShuffleBuffer>(std::move(input), most_records,
                                         most_bytes, key);
}

}  // namespace stoker::internal
