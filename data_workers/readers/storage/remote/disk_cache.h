// Keeps blocks of remote files on a local disk, for later epochs and runs.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_DISK_CACHE_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_DISK_CACHE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "stoker/context.h"
#include "stoker/mutex.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// Each block is a file that ends with a checksum of its key and its bytes, so
// one that is unfinished or damaged is a miss, and nothing needs to be synced.
// The files are spread over buckets, which are folders. A ledger, which
// processes lock, holds the size of each bucket.
//
// A full cache evicts only blocks that nobody has used since it was opened, and
// otherwise takes no more. So new data displaces old, and an epoch of twice the
// cache's size finds half of its blocks, where LRU would find none.
//
// It is safe for several threads and processes.
class DiskCache {
 public:
  // Makes a folder in `folder` that only this user can read. The blocks there
  // take at most `most_bytes`, whichever processes write them.
  static absl::StatusOr<std::unique_ptr<DiskCache>> Open(
      const std::string& folder, int64_t most_bytes,
      std::shared_ptr<Context> context);

  // Fills `out` with the block of that key and size. If there is none, it
  // returns false, and may have overwritten `out`.
  bool Read(std::string_view key, std::span<char> out) const;
  // Keeps the block if there is room. The key is not stored, so it may hold a
  // secret. The first failure is logged.
  void Write(std::string_view key, std::string_view bytes);

 private:
  static constexpr int kBuckets = 256;

  // A block is entered before it is written, and struck out after it has been
  // removed, so a killed process can only leave a size too large.
  struct Ledger {
    std::array<int64_t, kBuckets> bytes = {};
    uint64_t boot = 0;  // A power cut may have lost an earlier boot's entries.
    uint64_t checksum = 0;
  };

  DiskCache(std::string path, int64_t most_bytes,
            std::shared_ptr<Context> context);

  absl::Status OpenFolder();
  // Runs `change` with the ledger locked and loaded.
  absl::Status WithLedger(absl::FunctionRef<absl::Status()> change)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status SaveLedger() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Corrects a bucket's size. Returns its blocks, as paths within the folder.
  std::vector<std::string> Recount(int bucket)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Evicts until the blocks take at most `bytes`, and says whether they do. It
  // gives up after it has looked at about `most_files`.
  bool ShrinkTo(int64_t bytes, int64_t most_files)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Opens the file of a block at its full size, unless there is no room.
  absl::Status Admit(int bucket, const std::string& name, int64_t size,
                     FileDescriptor& file)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WarnOnce(const absl::Status& failure);

  const std::string path_;
  const int64_t most_bytes_;
  const std::shared_ptr<Context> context_;
  FileDescriptor folder_;
  FileDescriptor ledger_file_;
  int64_t opened_at_ = 0;  // In nanoseconds, by the file system's clock.
  std::atomic<bool> has_warned_ = false;

  Mutex mutex_;
  Ledger ledger_ ABSL_GUARDED_BY(mutex_);
  bool has_checked_boot_ ABSL_GUARDED_BY(mutex_) = false;
  bool was_locked_out_ ABSL_GUARDED_BY(mutex_) = false;
  // Eviction goes through the buckets once, since no block becomes unused
  // again. The candidates are what is left of the bucket that it is in.
  int buckets_searched_ ABSL_GUARDED_BY(mutex_) = 0;
  int searched_bucket_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::string> candidates_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_DISK_CACHE_H_
