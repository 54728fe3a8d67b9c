// Holds the ranges of remote files that have been fetched or are on their way.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_PREFETCHER_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_PREFETCHER_H_

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/remote/range_reader.h"
#include "data_workers/readers/storage/remote/request_pool.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// A range lives while somebody holds it, and all who want its bytes share it.
// Ranges are started in order, as far as the budget has room. One that is read
// starts at once and no longer counts, so a small budget is slow but never
// stuck. It is safe for several threads, and must outlive its ranges.
class Prefetcher {
 public:
  // The most that one request asks for. A request of this size spends about as
  // long on its transfer as on its latency.
  static constexpr int64_t kRangeBytes = 4 << 20;

  struct Range;
  using Ranges = std::vector<std::shared_ptr<Range>>;

  Prefetcher(RangeReader& reader, RequestPool& pool, MemoryPool& memory)
      : reader_(reader), pool_(pool), memory_(memory) {}

  // Returns ranges that cover the bytes, in order. `budget` replaces the
  // earlier one.
  Ranges Cover(const FoundFile& file, int64_t offset, int64_t size,
               int64_t budget);
  // Whether a range holds the file's first byte.
  bool HasStartOf(const FoundFile& file);
  // Waits for those of `ranges` that `out` needs, and fills it.
  absl::Status Read(const Ranges& ranges, int64_t offset, std::span<char> out);

 private:
  using Key = std::pair<std::string_view, int64_t>;  // A path and an offset.

  void Remove(Range& range);
  void Start(Range& range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Uncount(Range& range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartWithinBudget() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  RangeReader& reader_;
  RequestPool& pool_;
  MemoryPool& memory_;

  // A range takes this when it is destroyed, so none may be dropped under it.
  Mutex mutex_;
  std::map<Key, Range*> by_end_ ABSL_GUARDED_BY(mutex_);  // They never overlap.
  std::list<Range*> deferred_ ABSL_GUARDED_BY(mutex_);
  int64_t budget_ ABSL_GUARDED_BY(mutex_) = 0;
  // The size of the ranges that have been started, and not yet read.
  int64_t counted_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_PREFETCHER_H_
