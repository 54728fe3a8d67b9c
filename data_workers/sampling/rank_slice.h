// One rank's part of a global batch.

#ifndef STOKER_DATA_WORKERS_SAMPLING_RANK_SLICE_H_
#define STOKER_DATA_WORKERS_SAMPLING_RANK_SLICE_H_

#include <algorithm>
#include <cstdint>

namespace stoker::internal {

// The first ranks take the remainder, so that no slice of a short batch exceeds
// that of a full one.
struct RankSlice {
  int64_t BeginIn(int64_t size) const {
    return size / world_size * rank +
           std::min<int64_t>(size % world_size, rank);
  }
  int64_t SizeIn(int64_t size) const {
    if (world_size == 1) return size;
    return size / world_size + (rank < size % world_size ? 1 : 0);
  }

  int rank = 0;
  int world_size = 1;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_RANK_SLICE_H_
