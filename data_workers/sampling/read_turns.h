// Lets a source's calls take their records one after the other, by number. A
// call that waits for its turn reads ahead in the open shards meanwhile.

#ifndef STOKER_DATA_WORKERS_SAMPLING_READ_TURNS_H_
#define STOKER_DATA_WORKERS_SAMPLING_READ_TURNS_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "data_workers/workers/call.h"
#include "data_workers/workers/fifo.h"
#include "stoker/mutex.h"
#include "stoker/stream.h"
#include "workspace/base/spinner.h"

namespace stoker::internal {

// A stream's records must be taken in one order, but reading them from storage
// need not wait for that. InTurn admits the calls one at a time, by number.
// Each call that waits prefetches blocks for the shard that has the fewest, so
// that the call whose turn it is usually finds its blocks ready. A call that
// reads a slow block holds up all later calls, so threads read those between
// their calls where they can. Safe for several threads.
class ReadTurns {
 public:
  // A shard is opened by its first read, and closed at its end.
  struct Shard {
    StreamPtr stream;
    int index = 0;
    std::string name;
    std::optional<ShardPosition> from;
    bool is_parsed_in_place = false;  // As in RecordBlock.

    // Only the thread that has set `is_being_read` uses the reader.
    std::unique_ptr<ShardReader> reader;
    // The lock of ReadTurns guards the other fields.
    bool is_being_read = false;
    bool has_ended = false;
    absl::Status error;  // It takes effect after the blocks.
    Fifo<RecordBlock> blocks;
    size_t blocks_ahead = 1;  // The most that are prefetched.
  };

  // Runs `work` once each earlier call of the epoch has had its turn. Every
  // call must come here.
  absl::Status InTurn(Call& call, absl::FunctionRef<absl::Status()> work);
  // Ends all waits, now and later.
  void Stop();

  // Whether the last block took long to read. It takes no lock.
  bool are_blocks_slow() const {
    return are_blocks_slow_.load(std::memory_order_relaxed);
  }
  // Prefetches one block after `call` has returned, and says whether there was
  // one. A call that needs the block gets any error.
  bool ReadAhead(Call& call);

  // The other methods are for the call whose turn it is.

  // A shard is read ahead from Add to Remove.
  void Add(std::shared_ptr<Shard> shard);
  void Remove(const std::shared_ptr<Shard>& shard);
  // Replaces `block` by the shard's next, which is empty at the end.
  absl::Status NextBlock(Call& call, Shard& shard, RecordBlock& block);

 private:
  struct Waiter {
    int64_t index;
    std::condition_variable wakeup;
  };

  // Returns false if the source has been stopped.
  bool AwaitTurn(Call& call);
  void PassTurn(const Call& call);
  // The shard with the fewest blocks ready, among those that can be read ahead.
  // Null if there is none.
  std::shared_ptr<Shard> EmptiestShard() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The same for a call that waits for its turn, if it should read at all.
  std::shared_ptr<Shard> ShardToPrefetch() const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Releases the lock while it reads.
  void ReadBlock(Call& call, Shard& shard)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WakeOneToPrefetch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  int64_t epoch_ ABSL_GUARDED_BY(mutex_) = -1;
  // The number of the call whose turn it is. It is written under the lock, but
  // a call that spins reads it without.
  std::atomic<int64_t> turn_{0};
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<Waiter*> waiters_ ABSL_GUARDED_BY(mutex_);
  std::condition_variable block_read_;
  std::vector<std::shared_ptr<Shard>> shards_ ABSL_GUARDED_BY(mutex_);
  std::vector<RecordBlock> spare_blocks_ ABSL_GUARDED_BY(mutex_);
  // The calls that are reading a block, or waiting for one.
  int held_up_calls_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<bool> are_blocks_slow_{false};
  Spinner spinner_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_READ_TURNS_H_
