// Keeps requests in flight ahead of a reader that goes through a remote file.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_READ_AHEAD_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_READ_AHEAD_H_

#include <cstdint>
#include <deque>
#include <utility>

#include "data_workers/readers/storage/file_set.h"

namespace stoker::internal {

// The distance grows with what has been read in sequence, so a look at a file's
// start costs little. It grows up to a share of the budget. It does nothing for
// local files, and is not safe for several threads.
class ReadAhead {
 public:
  ReadAhead(const FileSet& files, int file) : files_(files), file_(file) {}
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead();

  // Call it before each read. Offsets never fall.
  void Expect(int64_t offset, int64_t size);

 private:
  const FileSet& files_;
  const int file_;
  bool is_counted_ = false;  // It counts among the storage's streams.
  int64_t read_bytes_ = 0;
  std::deque<std::pair<int64_t, Prefetched>> ranges_;  // Each with its end.
};

// Prefetches as much of a file's start as lasts until its ReadAhead has caught
// up. The more results are alive, the less that is. It is null for local files.
Prefetched PrefetchForReadAhead(const FileSet& files, int file);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_READ_AHEAD_H_
