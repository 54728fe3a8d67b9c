// Reads one range of a remote file, from the disk cache or from the storage.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_RANGE_READER_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_RANGE_READER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/storage/environment.h"
#include "data_workers/readers/storage/remote/disk_cache.h"
#include "data_workers/readers/storage/remote/secret_paths.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// It gives only bytes of the version that was listed, or else FileChanged. An
// object's time has whole seconds, and a listing may lack its ETag, so the
// first ETag that is seen counts as the listed one. It is safe for several
// threads.
class RangeReader {
 public:
  RangeReader(const FileSystem& storage, const SecretPaths& secrets);

  // Call it before any Read.
  void SetCache(std::unique_ptr<DiskCache> cache) { cache_ = std::move(cache); }

  // Ranges start at a multiple of this, and end at one or with the file.
  int64_t alignment() const { return cache_ != nullptr ? kBlockBytes : 1; }

  absl::Status Read(const FoundFile& file, int64_t offset, std::span<char> out);

 private:
  static constexpr int64_t kBlockBytes = 256 << 10;

  absl::Status ReadThroughCache(const FoundFile& file, int64_t offset,
                                std::span<char> out);
  absl::Status Download(const FoundFile& file, int64_t offset,
                        std::span<char> out);
  // Fails if `inode` is known and is not the file's first. Returns the first.
  absl::StatusOr<uint64_t> Pin(const FoundFile& file, uint64_t inode);
  // The file's first inode, for which it may ask the storage.
  absl::StatusOr<uint64_t> Identify(const FoundFile& file);

  const FileSystem& storage_;
  const SecretPaths& secrets_;
  std::unique_ptr<DiskCache> cache_;
  // It stands for the version of a file that has none, so no other source takes
  // that file's blocks.
  const uint64_t own_version_;

  Mutex mutex_;
  // The inodes of files that were listed without one, by a hash of the path.
  absl::flat_hash_map<uint64_t, uint64_t> inodes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_RANGE_READER_H_
