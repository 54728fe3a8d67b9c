// A source's files, of which a bounded number are open at a time.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_FILE_SET_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_FILE_SET_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/environment.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// Returns 64, or fewer under a low limit on descriptors, since the process also
// needs them for other sources and files.
int DefaultMaxOpenFiles();

// Fills `out` from `offset` on, and counts the bytes and the time. A file that
// ends sooner has shrunk, which is an error. The caller names the file.
absl::Status ReadExactly(const File& file, int64_t offset, std::span<char> out);

// Opens files on demand and caches their handles, closing the oldest when
// `max_open` are open. It is safe for several threads. The caller adds the
// file's name to an error.
class FileSet {
 public:
  FileSet(ReaderEnvironment environment, std::vector<FoundFile> files,
          int max_open = DefaultMaxOpenFiles());

  const ReaderEnvironment& environment() const { return environment_; }
  int count() const { return static_cast<int>(files_.size()); }
  const std::string& path(int file) const { return files_[file].path; }
  const FileInfo& info(int file) const { return files_[file].info; }

  // Fails if the file is no longer the one that was listed.
  absl::StatusOr<std::shared_ptr<const File>> Open(int file) const;
  // Fills `out`, which lies within the size that was listed.
  absl::Status Read(int file, int64_t offset, std::span<char> out) const;

  // A digest of all sizes, and of both ends of some files. Names and times do
  // not count, so a copy of the data has the same one. Errors name the file.
  absl::StatusOr<uint64_t> Fingerprint() const;

 private:
  // Called when descriptors run out. It closes all files, and lowers the limit
  // to half as many as were open, but not below four.
  void LowerOpenLimit() const;

  const ReaderEnvironment environment_;
  const std::vector<FoundFile> files_;

  mutable Mutex mutex_;
  // Each file's handle, or null if the file is closed.
  mutable std::vector<std::shared_ptr<const File>> handles_
      ABSL_GUARDED_BY(mutex_);
  // A ring of the open files' indices, with -1 in free slots. The slot at
  // `oldest_` is the next to be reused.
  mutable std::vector<int> ring_ ABSL_GUARDED_BY(mutex_);
  mutable size_t oldest_ ABSL_GUARDED_BY(mutex_) = 0;
};

using FileSetPtr = std::shared_ptr<const FileSet>;

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_FILE_SET_H_
