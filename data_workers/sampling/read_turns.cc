#include "data_workers/sampling/read_turns.h"

#include <algorithm>
#include <utility>

#include "stoker/timeline.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr absl::Duration kSlowBlock = absl::Microseconds(200);

// A shard that is read alone may be further ahead, unless its blocks are large.
size_t BlocksAhead(const ReadTurns::Shard& shard, const RecordBlock& block) {
  constexpr size_t kLargeBlock = 8 << 20;
  return shard.is_parsed_in_place && block.memory.capacity() < kLargeBlock ? 8
                                                                           : 2;
}

// Adds one to a count for as long as it lives.
class Counted {
 public:
  explicit Counted(int& count) : count_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  int& count_;
};

absl::Status GaveUpReading() {
  return absl::CancelledError("the source has ended");
}

absl::Status ReadFrom(Call& call, ReadTurns::Shard& shard, RecordBlock& block) {
  FetchContext ctx = FetchAccess::ContextOf(call);
  if (shard.reader == nullptr) {
    STOKER_ASSIGN_OR_RETURN(shard.reader,
                            shard.stream->Open(ctx, shard.index, shard.from));
    if (shard.reader == nullptr) {
      return FailedPrecondition("the stream's Open gave no reader");
    }
  }
  block.is_parsed_in_place = shard.is_parsed_in_place;
  return shard.reader->Next(ctx, block);
}

}  // namespace

absl::Status ReadTurns::InTurn(Call& call,
                               absl::FunctionRef<absl::Status()> work) {
  bool has_turn = false;
  absl::Status status = CallCatching([&] {
    has_turn = AwaitTurn(call);
    return has_turn ? work() : GaveUpReading();
  });
  // A call that never got its turn has failed, and the later calls wait for
  // Stop.
  if (has_turn) PassTurn(call);
  return status;
}

bool ReadTurns::AwaitTurn(Call& call) {
  MutexLock lock(mutex_);
  if (std::exchange(epoch_, call.epoch) != call.epoch) turn_ = 0;
  if (turn_ == call.index) return !stopped_;
  const StageTimer timer(Stage::kWait);
  bool may_spin = true;
  while (turn_ != call.index && !stopped_) {
    const bool is_next = turn_ + 1 == call.index;
    if (const std::shared_ptr<Shard> shard = ShardToPrefetch()) {
      const Counted held_up(held_up_calls_);
      ReadBlock(call, *shard);
    } else if (is_next && std::exchange(may_spin, false)) {
      const MutexUnlock unlock(mutex_);
      spinner_.SpinUntil([&] { return turn_ == call.index; });
    } else {
      call.SetNote("waiting for its turn");
      Waiter waiter{call.index};
      waiters_.push_back(&waiter);
      waiter.wakeup.wait(lock);
      std::erase(waiters_, &waiter);
      call.SetNote("");
    }
  }
  WakeOneToPrefetch();
  return !stopped_;
}

void ReadTurns::PassTurn(const Call& call) {
  const MutexLock lock(mutex_);
  turn_ = call.index + 1;
  for (Waiter* waiter : waiters_) {
    if (waiter->index == call.index + 1) waiter->wakeup.notify_one();
  }
}

void ReadTurns::Stop() {
  const MutexLock lock(mutex_);
  stopped_ = true;
  for (Waiter* waiter : waiters_) waiter->wakeup.notify_one();
  block_read_.notify_all();
}

bool ReadTurns::ReadAhead(Call& call) {
  const MutexLock lock(mutex_);
  const std::shared_ptr<Shard> shard = EmptiestShard();
  // A reader must see the epoch that its records are for.
  if (shard == nullptr || stopped_ || call.epoch != epoch_) return false;
  ReadBlock(call, *shard);
  return true;
}

void ReadTurns::Add(std::shared_ptr<Shard> shard) {
  const MutexLock lock(mutex_);
  shards_.push_back(std::move(shard));
  WakeOneToPrefetch();
}

void ReadTurns::Remove(const std::shared_ptr<Shard>& shard) {
  const MutexLock lock(mutex_);
  std::erase(shards_, shard);
}

std::shared_ptr<ReadTurns::Shard> ReadTurns::ShardToPrefetch() const {
  // Slow blocks are read in calls only once the later calls are held up anyway.
  return are_blocks_slow() && held_up_calls_ == 0 ? nullptr : EmptiestShard();
}

std::shared_ptr<ReadTurns::Shard> ReadTurns::EmptiestShard() const {
  const std::shared_ptr<Shard>* emptiest = nullptr;
  for (const std::shared_ptr<Shard>& shard : shards_) {
    const size_t ready = shard->blocks.size();
    if (!shard->is_being_read && !shard->has_ended &&
        ready < shard->blocks_ahead &&
        (emptiest == nullptr || ready < (*emptiest)->blocks.size())) {
      emptiest = &shard;
    }
  }
  return emptiest != nullptr ? *emptiest : nullptr;
}

// Wakes the waiting call whose turn is furthest off. That call wakes the next
// if there is more to read.
void ReadTurns::WakeOneToPrefetch() {
  if (waiters_.empty() || ShardToPrefetch() == nullptr) return;
  const auto last = std::ranges::max_element(waiters_, {}, &Waiter::index);
  (*last)->wakeup.notify_one();
  waiters_.erase(last);
}

void ReadTurns::ReadBlock(Call& call, Shard& shard) {
  RecordBlock block;
  if (!spare_blocks_.empty()) {
    block = std::move(spare_blocks_.back());
    spare_blocks_.pop_back();
  }
  shard.is_being_read = true;
  WakeOneToPrefetch();
  absl::Status status;
  bool ended = false;
  absl::Duration took;
  {
    const MutexUnlock unlock(mutex_);
    const TimePoint start = call.context->clock().Now();
    status = CallCatching([&] {
      call.SetNote(shard.name);
      const StageTimer timer(Stage::kRead);
      const TimelineSpan span(call.context->timeline(), "READ",
                              {{"shard", shard.name}});
      return ReadFrom(call, shard, block);
    });
    took = call.context->clock().Since(start);
    call.SetNote("");
    ended = !status.ok() || block.records.empty();
    if (ended) shard.reader.reset();
    if (block.records.empty()) block.memory = Buffer();
  }
  shard.is_being_read = false;
  if (!ended) are_blocks_slow_ = took > kSlowBlock;
  shard.blocks_ahead = BlocksAhead(shard, block);
  try {
    if (block.records.empty()) {
      spare_blocks_.push_back(std::move(block));
    } else {
      shard.blocks.Push(std::move(block));
    }
  } catch (...) {
    // The shard must not go on after a block that is lost.
    status.Update(CurrentExceptionStatus());
  }
  shard.has_ended = ended || !status.ok();
  shard.error = status;
  block_read_.notify_one();
}

absl::Status ReadTurns::NextBlock(Call& call, Shard& shard,
                                  RecordBlock& block) {
  block.records.clear();
  block.memory = Buffer();
  MutexLock lock(mutex_);
  if (block.records.capacity() > 0) {
    spare_blocks_.push_back(std::exchange(block, {}));
  }
  while (shard.blocks.empty()) {
    if (stopped_ || call.cancelled) return GaveUpReading();
    if (shard.has_ended) {
      if (!shard.error.ok()) call.SetNote(shard.name);
      return shard.error;
    }
    const Counted held_up(held_up_calls_);
    if (!shard.is_being_read) {
      ReadBlock(call, shard);
    } else if (const std::shared_ptr<Shard> other = EmptiestShard();
               other != nullptr && are_blocks_slow() && waiters_.empty()) {
      ReadBlock(call, *other);
    } else {
      WakeOneToPrefetch();
      const StageTimer timer(Stage::kWait);
      call.SetNote(shard.name);
      block_read_.wait(lock, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return !shard.is_being_read || !shard.blocks.empty() || stopped_;
      });
      call.SetNote("");
    }
  }
  block = shard.blocks.Pop();
  WakeOneToPrefetch();
  return absl::OkStatus();
}

}  // namespace stoker::internal
