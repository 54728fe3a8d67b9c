#include "data_workers/sampling/shard_share.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "stoker/random.h"

namespace stoker::internal {
namespace {

using Length = __uint128_t;

// A border between ranks moves to a shard's edge if that is within
// 1/kSnapDivisor of a rank's length, since reading a shard twice is not worth
// so little balance.
constexpr int kSnapDivisor = 50;

// Returns where the share of `rank` begins. `edges` holds the start of each
// shard, and then the total length.
Length BorderOf(const std::vector<Length>& edges, int rank, int world_size) {
  const Length per_rank = edges.back() / world_size;
  const Length border = per_rank * rank;
  const auto above = std::lower_bound(edges.begin(), edges.end(), border);
  if (*above == border) return border;
  const Length below = *(above - 1);
  const Length distance = std::min(border - below, *above - border);
  if (distance > per_rank / kSnapDivisor) return border;
  return border - below == distance ? below : *above;
}

// The place of `offset` within `length`, on a circle of 2^64 points. It is in
// steps of 2^32, so that nothing overflows.
Length PointOf(Length offset, Length length) {
  return ((offset << 32) / length) << 32;
}

}  // namespace

std::vector<ShardShare> SharesOfRank(std::span<const ShardInfo> shards,
                                     std::optional<uint64_t> order_key,
                                     int rank, int world_size) {
  std::vector<int> order(shards.size());
  std::iota(order.begin(), order.end(), 0);
  if (order_key.has_value()) {
    Rng rng(*order_key);
    for (size_t i = order.size(); i > 1; --i) {
      std::swap(order[i - 1], order[rng.Below(i)]);
    }
  }
  // Scaled, so that the total divides by the number of ranks.
  std::vector<Length> edges = {0};
  for (const int shard : order) {
    const Length bytes = std::max<int64_t>(shards[shard].bytes, 1);
    edges.push_back(edges.back() + bytes * world_size);
  }
  const Length begin = BorderOf(edges, rank, world_size);
  const Length end = BorderOf(edges, rank + 1, world_size);
  std::vector<ShardShare> shares;
  for (size_t i = 0; i < order.size(); ++i) {
    const Length from = std::max(begin, edges[i]);
    const Length to = std::min(end, edges[i + 1]);
    if (from >= to) continue;
    const Length length = edges[i + 1] - edges[i];
    const Length first = PointOf(from - edges[i], length);
    const Length past = PointOf(to - edges[i], length);
    if (first == past) continue;
    shares.push_back({order[i], static_cast<uint64_t>(first),
                      static_cast<uint64_t>(past - 1)});
  }
  return shares;
}

}  // namespace stoker::internal
