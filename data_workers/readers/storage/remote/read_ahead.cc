#include "data_workers/readers/storage/remote/read_ahead.h"

#include <algorithm>

#include "data_workers/readers/storage/remote/remote_storage.h"

namespace stoker::internal {

Prefetched PrefetchForReadAhead(const FileSet& files, int file) {
  constexpr int64_t kFewestBytes = 2 << 20;
  constexpr int64_t kMostBytes = 16 << 20;
  if (!files.has_remote()) return nullptr;
  const RemoteStorage& storage = *files.environment().remote;
  const int64_t share = std::clamp(
      storage.budget() / 2 / (storage.starts() + 1), kFewestBytes, kMostBytes);
  // A file that is only a little longer is not worth a later request.
  const int64_t size = files.info(file).size;
  Prefetched start = files.Prefetch(
      file, 0, size <= share + Prefetcher::kRangeBytes ? size : share);
  ++storage.starts();
  // The ranges keep the storage alive.
  return {&storage, [&storage, start = std::move(start)](const void*) {
            --storage.starts();
          }};
}

ReadAhead::~ReadAhead() {
  if (is_counted_) --files_.environment().remote->streams();
}

void ReadAhead::Expect(int64_t offset, int64_t size) {
  // Probes and headers are shorter than this.
  constexpr int64_t kProbeBytes = 160 << 10;
  constexpr int64_t kGrowth = 4;
  constexpr int64_t kSmallestRange = 256 << 10;
  if (!files_.is_remote(file_)) return;
  read_bytes_ += size;
  if (read_bytes_ <= kProbeBytes) return;
  const RemoteStorage& storage = *files_.environment().remote;
  if (!std::exchange(is_counted_, true)) ++storage.streams();

  while (!ranges_.empty() && ranges_.front().first <= offset) {
    ranges_.pop_front();
  }
  // The other half of the budget is for the files that come next.
  const int64_t share = storage.budget() / 2 / storage.streams();
  const int64_t distance = std::min(kGrowth * read_bytes_, share);
  const int64_t step =
      std::clamp(distance / 2 / kSmallestRange * kSmallestRange, kSmallestRange,
                 Prefetcher::kRangeBytes);
  const int64_t file_size = files_.info(file_).size;
  int64_t end = ranges_.empty() ? offset : ranges_.back().first;
  while (end < file_size &&
         end + step <= offset + std::max(distance, 2 * step)) {
    const int64_t count = std::min(step, file_size - end);
    ranges_.emplace_back(end + count, files_.Prefetch(file_, end, count));
    end += count;
  }
}

}  // namespace stoker::internal
