// One call of a user's function, as a FetchContext sees it.

#ifndef STOKER_DATA_WORKERS_WORKERS_CALL_H_
#define STOKER_DATA_WORKERS_WORKERS_CALL_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "stoker/context.h"
#include "stoker/fetch.h"
#include "stoker/mutex.h"
#include "stoker/random.h"
#include "stoker/stage_timer.h"

namespace stoker::internal {

// What a call adds to its epoch's EpochCounts.
struct CallCounts {
  int64_t skipped = 0;
  int64_t dropped = 0;
  int64_t filtered = 0;
  int64_t repeated = 0;
};

struct BadRecord {
  std::string message;
  int64_t input = 0;  // The record's index among the call's inputs.
  // The number of the chunk's samples that come before the record. It stays 0
  // if the chunk cannot be cut there.
  int64_t samples_before = 0;
};

// What StageTimers have measured on one thread.
struct StageLog {
  static constexpr int kNoStage = -1;

  void Add(const StageLog& other) {
    for (size_t stage = 0; stage < kNumStages; ++stage) {
      time[stage] += other.time[stage];
      bytes[stage] += other.bytes[stage];
    }
  }

  std::array<TimePoint::duration, kNumStages> time = {};
  std::array<int64_t, kNumStages> bytes = {};
  int current = kNoStage;
  TimePoint since;
  bool is_blank = true;
};

// The state behind a FetchContext: what the source tells a call, and what the
// call reports back. A worker keeps one and reuses it.
struct Call {
  // The number of samples that one input has given.
  struct Yield {
    int64_t input;
    int64_t samples;
  };

  // Prepares for the next call. Needs the group's lock.
  void Begin(int64_t new_epoch, int64_t new_index);

  void SetNote(std::string_view text) {
    const MutexLock lock(note_mutex_);
    note_ = text;
    has_note_ = !text.empty();
  }
  std::string note() const {
    const MutexLock lock(note_mutex_);
    return note_;
  }
  // Returns "call 7 of epoch 0", with the note if there is one. Needs the
  // group's lock, except on the worker's own thread.
  std::string Describe() const;

  // Sets `samples` to what each of `inputs` has yielded, and forgets `yields`.
  absl::Status TakeYields(int64_t inputs, std::vector<int64_t>& samples);

  // Puts `bad_records` in the order of the `inputs`, and sets their
  // `samples_before`.
  absl::Status LocateBadRecords(int64_t inputs);

  // This thread's working memory for `owner`, made from `arguments` at its
  // first use. An owner must always ask for the same T.
  template <typename T, typename... Arguments>
  T& Scratch(const void* owner, Arguments&&... arguments) {
    for (const auto& [key, value] : scratch) {
      if (key == owner) return *static_cast<T*>(value.get());
    }
    auto fresh = std::make_shared<T>(std::forward<Arguments>(arguments)...);
    scratch.emplace_back(owner, fresh);
    return *fresh;
  }

  Context* context = nullptr;
  int worker_id = 0;
  int rank = 0;
  int world_size = 1;
  uint64_t seed = 0;
  uint64_t source_key = 0;
  int64_t epoch = 0;
  int64_t index = 0;
  // Calls of this epoch that were made before the source resumed.
  int64_t earlier_calls = 0;
  int64_t batch_size = 0;
  // The sizes of the epoch's first `index` batches, added up.
  int64_t offset = 0;
  // The source's option, which also bounds what is fetched ahead for it.
  int64_t max_buffered_bytes = std::numeric_limits<int64_t>::max();
  std::atomic<bool> cancelled{false};

  // The call itself writes the other fields.
  uint64_t record_salt = 0;  // Tells apart the records of a mix's parts.
  bool may_skip = false;     // Whether bad records may be skipped.
  std::optional<Rng> rng;
  bool saw_end = false;
  CallCounts counts;
  std::vector<BadRecord> bad_records;
  // What the innermost Read, Parse or transform has reported.
  std::vector<Yield> yields;
  // An error that consumers get after the call's samples.
  absl::Status late_error;
  StageLog stages;
  std::vector<std::pair<const void*, std::shared_ptr<void>>> scratch;

 private:
  // Stall reports read the note from other threads.
  mutable Mutex note_mutex_;
  std::string note_ ABSL_GUARDED_BY(note_mutex_);
  // Only the worker's thread uses this, so Begin usually needs no lock.
  bool has_note_ = false;
};

// The library's side of FetchContext and Chunk.
struct FetchAccess {
  static FetchContext ContextOf(Call& call) { return FetchContext(call); }
  static Chunk ChunkOf(ChunkDraft& draft) { return Chunk(draft); }
  static Call& CallOf(FetchContext& ctx) { return ctx.call_; }
  static ChunkDraft& DraftOf(Chunk& chunk) { return chunk.draft_; }
};

// Makes this thread's StageTimers count towards `call`, or nothing if null.
void TimeStagesFor(Call* call);

#pragma GCC visibility push(default)  // The readers call this.
// The call that this thread's StageTimers count towards, or null.
Call* CurrentCall();
#pragma GCC visibility pop

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_WORKERS_CALL_H_
