// The flow that shuffles another. Each step gives out one slot's record and
// puts the next input there. The slot depends on the step's number alone, and
// no record stays longer than a bound. So the saved state holds no records: it
// is an earlier place of the input, from which Restore fills the slots again.

#include <algorithm>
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
    if (slots_.empty()) STOKER_RETURN_IF_ERROR(Fill(call));
    if (slots_.empty()) return absl::OkStatus();
    const int64_t end = out.size() + count;
    STOKER_RETURN_IF_ERROR(Feed(call, count, &out));
    if (out.size() == end) return absl::OkStatus();
    const Permutation order(size(), key_, 0);
    while (out.size() < end && drained_ < size()) {
      STOKER_RETURN_IF_ERROR(GiveOut(call, slots_[order[drained_++]], out));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Discard(Call& call) override {
    STOKER_ASSIGN_OR_RETURN(const int64_t unread, input_->Discard(call));
    return unread + size() - std::exchange(drained_, size());
  }

  void Save(std::string& cursor) const override {
    AppendVarint(size(), cursor);
    AppendVarint(drained_, cursor);
    AppendVarint(inputs_, cursor);
    AppendVarint(marks_[0].inputs, cursor);
    cursor += marks_[0].cursor;
  }

  absl::Status Restore(Call& call, VarintReader& cursor) override {
    slots_.resize(cursor.Int64(most_records_));
    drained_ = cursor.Int64(size());
    const int64_t wanted = cursor.Int64(kMaxCursorCount);
    inputs_ = cursor.Int64(wanted);
    STOKER_RETURN_IF_ERROR(input_->Restore(call, cursor));
    if (!FillsEverySlot(inputs_, wanted)) return DamagedCursor();
    marks_.Pop();
    MarkInput();
    STOKER_RETURN_IF_ERROR(Feed(call, wanted - inputs_, nullptr));
    if (inputs_ == wanted) return absl::OkStatus();
    return absl::DataLossError(
        "the stream is shorter than when the state was saved");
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

  // Whether the inputs from `first` up to `end` are sure to write every slot.
  bool FillsEverySlot(int64_t first, int64_t end) const {
    if (slots_.empty()) return end == 0;
    if (first == 0) return end >= size();
    return end - std::max(first, size()) >= kSweepEvery * size();
  }

  // The slot into which input number `input` goes.
  int64_t SlotOf(int64_t input) const {
    if (input < size()) return input;
    const int64_t step = input - size();
    if (step % kSweepEvery == kSweepEvery - 1) {
      return step / kSweepEvery % size();
    }
    const __uint128_t bits = MixBits(key_ + MixBits(step));
    return static_cast<int64_t>((bits * size()) >> 64);
  }

  // Copies the record's bytes, since otherwise each record could keep a whole
  // block alive.
  static absl::Status Store(Call& call, const RawRecord& record, Slot& slot) {
    const size_t size = record.bytes.size();
    const size_t room = slot.memory.capacity();
    if (room < size || room > kMostWaste * std::max(size, kLeastRoom)) {
      STOKER_ASSIGN_OR_RETURN(slot.memory, call.context->pool().Allocate(size));
    }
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

  absl::Status Fill(Call& call) {
    for (int64_t bytes = 0; size() < most_records_ && bytes < most_bytes_;) {
      STOKER_RETURN_IF_ERROR(input_->Take(call, 1, incoming_));
      if (incoming_.size() == 0) break;
      const RawRecord& record = incoming_.records[0];
      bytes += std::ssize(record.bytes);
      STOKER_RETURN_IF_ERROR(Store(call, record, slots_.emplace_back()));
      incoming_.Clear();
      ++inputs_;
    }
    return absl::OkStatus();
  }

  // Stores up to `count` inputs. What they replace goes to `out`, if not null.
  absl::Status Feed(Call& call, int64_t count, RecordList* out) {
    while (count > 0) {
      const int64_t wanted = std::min(count, kMostAtOnce);
      absl::Status status = input_->Take(call, wanted, incoming_);
      for (const RawRecord& record : incoming_.records) {
        Slot& slot = slots_[SlotOf(inputs_++)];
        if (out != nullptr) STOKER_RETURN_IF_ERROR(GiveOut(call, slot, *out));
        STOKER_RETURN_IF_ERROR(Store(call, record, slot));
      }
      const bool ended = incoming_.size() < wanted;
      incoming_.Clear();
      if (!status.ok()) return status;
      MoveMarks();
      if (ended) break;
      count -= wanted;
    }
    return absl::OkStatus();
  }

  void MarkInput() {
    spare_mark_.inputs = inputs_;
    spare_mark_.cursor.clear();
    input_->Save(spare_mark_.cursor);
    marks_.Push(std::move(spare_mark_));
  }

  // Keeps the first mark at or before the oldest record in the buffer.
  void MoveMarks() {
    if (inputs_ - marks_[marks_.size() - 1].inputs > size() / 2) MarkInput();
    const int64_t longest_stay = kSweepEvery * size();
    if (inputs_ - size() < longest_stay) return;
    while (marks_.size() > 1 && marks_[1].inputs <= inputs_ - longest_stay) {
      spare_mark_ = marks_.Pop();
    }
  }

  const std::unique_ptr<RecordFlow> input_;
  const int64_t most_records_;
  const int64_t most_bytes_;
  const uint64_t key_;
  std::vector<Slot> slots_;
  int64_t inputs_ = 0;
  int64_t drained_ = 0;  // Slots given out since the input ended.
  Fifo<Mark> marks_;
  Mark spare_mark_;
  RecordList incoming_;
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
