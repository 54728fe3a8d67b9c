#include "data_workers/sampling/stream_fetcher.h"

#include <algorithm>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "data_workers/batching/concatenate.h"
#include "data_workers/batching/good_prefix.h"
#include "data_workers/batching/scratch_chunk.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Returns the index in `order` of a group's record number `record`.
int64_t PlaceInMix(std::span<const uint32_t> order, size_t group,
                   int64_t record) {
  return std::ranges::find_if(
             order, [&](uint32_t of) { return of == group && record-- == 0; }) -
         order.begin();
}

}  // namespace

absl::Status SetCursor(std::string_view cursor, MemoryPool& pool,
                       ResumeMark& mark) {
  STOKER_ASSIGN_OR_RETURN(mark.cursor, pool.Allocate(cursor.size()));
  std::copy(cursor.begin(), cursor.end(),
            static_cast<char*>(mark.cursor.data()));
  mark.cursor_bytes = std::ssize(cursor);
  return absl::OkStatus();
}

// What one thread reuses from call to call.
struct StreamFetcher::Memory {
  // The samples of one group of a mix.
  struct Parsed {
    OwnedBatch chunk;
    std::vector<int64_t> yields;
    int64_t next_record = 0;
    int64_t next_row = 0;
  };

  Memory(const std::vector<std::string>& blobs, MemoryPool& pool)
      : scratch(blobs, pool) {}

  void Release() {
    records.Clear();
    for (Parsed& group : parsed) group.chunk.reset();
  }

  CallRecords records;
  bool is_past_end = false;
  ScratchChunk scratch;
  std::vector<Parsed> parsed;
  std::vector<TensorRows> rows;
};

StreamFetcher::StreamFetcher(const DataSource& source,
                             std::vector<Mixer::Part> parts,
                             const FlowOrder& order, StreamStart start,
                             std::shared_ptr<ReadTurns> turns)
    : blobs_(source.blobs()),
      window_(source.buckets ? source.buckets->window : 0),
      start_(std::move(start)),
      turns_(std::move(turns)),
      mixer_(std::move(parts), source.run_out, order, *turns_) {}

absl::Status StreamFetcher::Fetch(Call& call, ChunkDraft& draft) {
  Memory& memory = call.Scratch<Memory>(this, blobs_, call.context->pool());
  const absl::Cleanup release = [&memory] { memory.Release(); };
  absl::Status read = turns_->InTurn(
      call, [&] { return TakeRecords(call, draft.chunk().info.mark, memory); });
  const int64_t count = memory.records.size();
  // A window that is cut short would give other batches than a whole one.
  const bool may_be_short = window_ == 0;
  if (!read.ok() && (count == 0 || !may_be_short)) return read;
  if (read.ok() && memory.is_past_end) return absl::OkStatus();

  call.late_error = read;
  const auto parse = [&](int64_t first) {
    return Parse(call, memory, first, draft);
  };
  return may_be_short ? FillUpToError(call, draft, count, parse) : parse(count);
}

absl::Status StreamFetcher::TakeRecords(Call& call, ResumeMark& mark,
                                        Memory& memory) {
  if (call.index == 0) has_ended_ = false;
  // The flag stays set if anything below fails.
  memory.is_past_end = std::exchange(has_ended_, true);
  if (!memory.is_past_end) {
    if (call.index == 0) {
      STOKER_RETURN_IF_ERROR(mixer_.Begin(call, call.epoch == start_.epoch
                                                    ? start_.cursor
                                                    : std::string_view()));
    }
    cursor_.clear();
    mixer_.Save(cursor_);
    STOKER_RETURN_IF_ERROR(SetCursor(cursor_, call.context->pool(), mark));
    const int64_t wanted = window_ > 0 ? window_ : call.batch_size;
    STOKER_RETURN_IF_ERROR(mixer_.Take(call, wanted, memory.records));
    has_ended_ = memory.records.size() < wanted;
  }
  call.saw_end = has_ended_;
  return absl::OkStatus();
}

// Fills `draft` from the call's first `count` records.
absl::Status StreamFetcher::Parse(Call& call, Memory& memory, int64_t count,
                                  ChunkDraft& draft) const {
  const StageTimer timer(Stage::kDecode);
  Chunk out = FetchAccess::ChunkOf(draft);
  CallRecords& records = memory.records;
  if (records.num_groups() == 0) records.GroupFor(0, 0);
  STOKER_RETURN_IF_ERROR(records.num_groups() == 1 || count == 0
                             ? ParseGroup(call, memory, 0, count, out)
                             : ParseMixed(call, memory, count, out));
  return draft.IsBlank() ? AddedNoBlob("Read or Parse") : absl::OkStatus();
}

absl::Status StreamFetcher::ParseGroup(Call& call, Memory& memory, size_t index,
                                       int64_t count, Chunk& out) const {
  const CallRecords::Group& group = memory.records.group(index);
  const Mixer::Part& part = mixer_.part(group.part);
  const std::span<const RawRecord> records(group.list.records.data(), count);
  call.record_salt =
      MixBits(group.part + (static_cast<uint64_t>(group.pass) << 32));
  call.may_skip = part.may_skip;
  call.yields.clear();
  const bool is_last = std::exchange(call.saw_end, false);
  const absl::Cleanup restore = [&] { call.saw_end = is_last; };
  STOKER_RETURN_IF_ERROR(part.records->Parse(call, records, out));
  if (!call.saw_end) return absl::OkStatus();
  return FailedPrecondition("Read, Parse and transforms cannot give EndOfData");
}

absl::Status StreamFetcher::ParseMixed(Call& call, Memory& memory,
                                       int64_t count, Chunk& out) const {
  const std::span<const uint32_t> order(memory.records.order.data(), count);
  std::vector<Memory::Parsed>& parsed = memory.parsed;
  parsed.resize(std::max(parsed.size(), memory.records.num_groups()));
  for (size_t i = 0; i < memory.records.num_groups(); ++i) {
    const int64_t own = std::ranges::count(order, i);
    if (own == 0) continue;
    Memory::Parsed& group = parsed[i];
    const size_t bad_before = call.bad_records.size();
    STOKER_ASSIGN_OR_RETURN(group.chunk, memory.scratch.Make([&](Chunk& chunk) {
      return ParseGroup(call, memory, i, own, chunk);
    }));
    if (group.chunk == nullptr) return AddedNoBlob("Read or Parse");
    STOKER_RETURN_IF_ERROR(call.TakeYields(own, group.yields));
    STOKER_RETURN_IF_ERROR(CheckYields(group.yields, group.chunk->size));
    for (BadRecord& bad : std::span(call.bad_records).subspan(bad_before)) {
      bad.input = PlaceInMix(order, i, bad.input);
    }
  }
  if (!call.bad_records.empty()) {
    for (Memory::Parsed& group : parsed) group.next_record = 0;
    for (int64_t i = 0; i < count; ++i) {
      Memory::Parsed& group = parsed[order[i]];
      call.yields.push_back({i, group.yields[group.next_record++]});
    }
  }
  std::vector<TensorRows>& rows = memory.rows;
  for (size_t blob = 0; blob < blobs_.size(); ++blob) {
    for (Memory::Parsed& group : parsed) group.next_record = group.next_row = 0;
    rows.clear();
    for (const uint32_t i : order) {
      Memory::Parsed& group = parsed[i];
      const int64_t samples = group.yields[group.next_record++];
      if (samples == 0) continue;
      rows.push_back({&group.chunk->tensors[blob], group.next_row, samples});
      group.next_row += samples;
    }
    if (rows.empty()) {
      rows.push_back({&parsed[order[0]].chunk->tensors[blob], 0, 0});
    }
    STOKER_RETURN_IF_ERROR(CheckJoinable(rows, 0, blobs_[blob]));
    STOKER_RETURN_IF_ERROR(AddRows(rows, blobs_[blob], out));
  }
  return absl::OkStatus();
}

SavingFetcher::SavingFetcher(const DataSource& source, StreamStart start,
                             std::shared_ptr<ReadTurns> turns)
    : fetcher_(*source.fetcher),
      may_skip_(source.max_bad_records > 0),
      start_(std::move(start)),
      turns_(std::move(turns)) {}

absl::Status SavingFetcher::Fetch(Call& call, ChunkDraft& draft) {
  call.may_skip = may_skip_;
  if (fetcher_.save) {
    return turns_->InTurn(call, [&] { return SaveAndFetch(call, draft); });
  }
  FetchContext ctx = FetchAccess::ContextOf(call);
  Chunk out = FetchAccess::ChunkOf(draft);
  return fetcher_.fetch(ctx, out);
}

absl::Status SavingFetcher::SaveAndFetch(Call& call, ChunkDraft& draft) {
  FetchContext ctx = FetchAccess::ContextOf(call);
  if (call.index == 0) has_ended_ = false;
  // The flag stays set if anything below fails.
  if (std::exchange(has_ended_, true)) return ctx.EndOfData();
  // The cursor starts with one extra byte, since the user's state may be empty
  // and an empty cursor means the start of the epoch.
  if (call.index == 0 && call.epoch == start_.epoch && !start_.cursor.empty()) {
    STOKER_RETURN_IF_ERROR(
        Annotate(fetcher_.restore(std::string_view(start_.cursor).substr(1)),
                 "restoring its state"));
  }
  const absl::StatusOr<std::string> saved = fetcher_.save();
  STOKER_RETURN_IF_ERROR(Annotate(saved.status(), "saving its state"));
  STOKER_RETURN_IF_ERROR(
      SetCursor('\1' + *saved, call.context->pool(), draft.chunk().info.mark));
  Chunk out = FetchAccess::ChunkOf(draft);
  STOKER_RETURN_IF_ERROR(fetcher_.fetch(ctx, out));
  has_ended_ = call.saw_end;
  return absl::OkStatus();
}

}  // namespace stoker::internal
