// Keeps requests in flight ahead of a reader that goes through several ranges
// of a remote file side by side, such as the column chunks of a row group.

#ifndef STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_CHUNK_PREFETCHER_H_
#define STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_CHUNK_PREFETCHER_H_

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "data_workers/readers/formats/columnar/columnar_file.h"
#include "data_workers/readers/storage/file_set.h"

namespace stoker::internal {

// It starts to fetch when it is made. Each range has a share of a fixed number
// of bytes, in proportion to its size, so a large row group is never held
// whole. It is not safe for several threads.
class ChunkPrefetcher {
 public:
  ChunkPrefetcher(const FileSet& files, int file,
                  std::vector<ByteRange> ranges);

  // Call it before each read. Within a range, offsets never fall.
  void Expect(int64_t offset, int64_t size);

 private:
  struct Lane {
    ByteRange range;
    int64_t piece_bytes = 0;
    int64_t fetched_end = 0;
    std::deque<std::pair<int64_t, Prefetched>> pieces;  // Each with its end.
  };

  void FetchUpTo(Lane& lane, int64_t end);

  const FileSet& files_;
  const int file_;
  std::vector<Lane> lanes_;  // In the file's order.
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_FORMATS_COLUMNAR_CHUNK_PREFETCHER_H_
