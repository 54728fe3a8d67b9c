// Which records of which shards are a rank's. Saved states rely on it, so it
// must never change.

#ifndef STOKER_DATA_WORKERS_SAMPLING_SHARD_SHARE_H_
#define STOKER_DATA_WORKERS_SAMPLING_SHARD_SHARE_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "stoker/stream.h"

namespace stoker::internal {

// A rank's share of one shard. Each record's ordinal maps to a point on a
// circle of 2^64 points, and the rank owns the arc from `first` to `last`.
struct ShardShare {
  // Multiples of the golden ratio fill the circle evenly, so any run of records
  // is split almost exactly in the proportions of the ranks' arcs.
  bool Has(int64_t ordinal) const {
    const uint64_t point = static_cast<uint64_t>(ordinal) * 0x9e3779b97f4a7c15;
    return point >= first && point <= last;
  }

  int shard = 0;
  uint64_t first = 0;
  uint64_t last = std::numeric_limits<uint64_t>::max();
};

// Lays the shards end to end, shuffled by `order_key` if there is one, and
// gives each rank an equal length. So a rank shares at most two shards with
// others.
std::vector<ShardShare> SharesOfRank(std::span<const ShardInfo> shards,
                                     std::optional<uint64_t> order_key,
                                     int rank, int world_size);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_SHARD_SHARE_H_
