// Decides how long a stream keeps its shards' parsers.

#ifndef STOKER_DATA_WORKERS_READERS_RECORDS_PARSER_LEASES_H_
#define STOKER_DATA_WORKERS_READERS_RECORDS_PARSER_LEASES_H_

#include <cstdint>
#include <functional>
#include <list>
#include <span>
#include <vector>

#include "stoker/mutex.h"
#include "stoker/stream.h"

namespace stoker::internal {

// A parser is needed while its shard is read, and again when its records leave
// the shuffle buffer. So a few of those that are not in use are kept, the
// latest first, and one more for each that a record has come to miss. It is
// safe for several threads.
class ParserLeases {
 public:
  // While it lives, the parsers of some shards are not released.
  class Lease {
   public:
    // For the reader of a shard.
    Lease(ParserLeases& owner, int shard);
    // For parsing `records`, which must outlive it.
    Lease(ParserLeases& owner, std::span<const RawRecord> records);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

   private:
    ParserLeases& owner_;
    const RawRecord only_;  // Stands for the shard of a reader.
    const std::span<const RawRecord> records_;
  };

  // `release` frees the parser of a shard, if it has one. A remote shard's
  // parser takes requests to make again, so far more of those are kept.
  ParserLeases(int shards, std::function<void(int shard)> release,
               bool is_remote = false);

 private:
  struct Shard {
    int64_t leases = 0;
    bool is_kept = false;
    std::list<int>::iterator place;  // If it is kept, in `busy_` or `idle_`.
  };

  void Take(std::span<const RawRecord> records, bool is_for_parsing);
  void Return(std::span<const RawRecord> records);

  const bool keeps_all_;
  const std::function<void(int shard)> release_;

  Mutex mutex_;
  std::vector<Shard> shards_ ABSL_GUARDED_BY(mutex_);
  // Nodes move between these, so steady reading allocates none.
  std::list<int> busy_ ABSL_GUARDED_BY(mutex_);
  std::list<int> idle_ ABSL_GUARDED_BY(mutex_);  // The oldest first.
  size_t most_idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_RECORDS_PARSER_LEASES_H_
