// What the sources and the data sets that prefetch share.

#ifndef STOKER_DATA_WORKERS_SAMPLING_PREFETCH_H_
#define STOKER_DATA_WORKERS_SAMPLING_PREFETCH_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "stoker/fetch.h"

namespace stoker::internal {

// How many of its next records a rank asks a data set to prefetch, at least.
inline constexpr int64_t kRecordsAhead = 512;

// The result keeps all of `parts`, and is never null.
inline Prefetched HoldTogether(std::vector<Prefetched> parts) {
  return std::make_shared<std::vector<Prefetched>>(std::move(parts));
}

// Prefetches `what` in each of the zipped `parts`. It is null if none does.
template <typename Pointer, typename What>
Prefetched PrefetchInAll(const std::vector<Pointer>& parts, What what) {
  std::vector<Prefetched> all;
  for (const Pointer& part : parts) {
    if (Prefetched one = part->Prefetch(what)) all.push_back(std::move(one));
  }
  return all.empty() ? nullptr : HoldTogether(std::move(all));
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_SAMPLING_PREFETCH_H_
