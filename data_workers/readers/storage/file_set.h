// A source's files, of which a bounded number are open at a time.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_FILE_SET_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_FILE_SET_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/storage/content_digest.h"
#include "data_workers/readers/storage/environment.h"
#include "stoker/fetch.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// Returns 64, or fewer under a low limit on descriptors, since the process also
// needs them for other sources and files.
int DefaultMaxOpenFiles();

// Fills `out` from `offset` on, and counts the bytes and the time. A file that
// ends sooner has shrunk, which is an error. The caller names the file.
absl::Status ReadExactly(const File& file, int64_t offset, std::span<char> out);

// Opens files on demand and caches their handles, closing the oldest when
// `max_open` are open. It gives only the bytes that a file had when it was
// listed, or else FileChanged. It is safe for several threads. The caller adds
// the file's name to an error, unless a comment says otherwise.
class FileSet {
 public:
  // The reads of one ReadTogether. Their errors name the file.
  class Reads {
   public:
    absl::Status Read(int file, int64_t offset, std::span<char> out);
    // Has a file checked that is about to be read through its mapping.
    absl::Status Include(int file);

   private:
    friend class FileSet;

    explicit Reads(const FileSet& files) : files_(files) {
      unchecked_.fill(-1);
    }
    absl::Status Check(int file) const;

    const FileSet& files_;
    // The files that were read, each in the slot of its number modulo the size,
    // and -1 in free slots. One that loses its slot is checked at once.
    std::array<int, 64> unchecked_;
  };

  FileSet(ReaderEnvironment environment, std::vector<FoundFile> files,
          int max_open = DefaultMaxOpenFiles());

  const ReaderEnvironment& environment() const { return environment_; }
  int count() const { return static_cast<int>(files_.size()); }
  const std::string& path(int file) const { return files_[file].path; }
  const FileInfo& info(int file) const { return files_[file].info; }

  bool has_remote() const { return environment_.has_remote(); }
  bool is_remote(int file) const;
  // As ForEachFile.
  absl::Status ForEach(absl::FunctionRef<absl::Status(int)> task) const;

  // Fails if the file is no longer the one that was listed. What is read from
  // the handle itself is not checked.
  absl::StatusOr<std::shared_ptr<const File>> Open(int file) const;
  // Fills `out`, which lies within the size that was listed.
  absl::Status Read(int file, int64_t offset, std::span<char> out) const;
  // Starts to fetch a range of a remote file, and does not wait. While the
  // result lives, Read takes bytes from it. It is null if all are local.
  Prefetched Prefetch(int file, int64_t offset, int64_t size) const;
  // For a loop that reads the first records of file after file: prefetches
  // those of `file` and the next ones. Assign the result to that of the last
  // turn.
  Prefetched PrefetchStartsFrom(int file) const;
  // Calls `read`, and then checks each file that it has read just once. It may
  // call `read` again. Errors name the file.
  absl::Status ReadTogether(absl::FunctionRef<absl::Status(Reads&)> read) const;

  // A digest of all sizes, and of both ends of some files. Names and times do
  // not count, so a copy of the data has the same one. Errors name the file.
  absl::StatusOr<uint64_t> Fingerprint() const;

  // Calls `scan`, and returns the digest of the whole file. What `scan` passes
  // to Read on this thread is not read again. An error of `scan` is returned as
  // it is, and others name the file.
  absl::StatusOr<uint64_t> DigestWhile(
      int file, absl::FunctionRef<absl::Status()> scan) const;
  // Notes the digest of a whole file.
  void SetDigest(int file, uint64_t digest) const;
  // A digest of every file's content, in order: all of a file that was given to
  // SetDigest, and what is affordable of the others. It is 0 if they are
  // remote and large. Errors name the file.
  absl::StatusOr<uint64_t> ContentDigest() const;

 private:
  struct State {
    std::shared_ptr<const File> handle;  // Null if the file is closed.
    // Whether the handle's Stat agrees with that of the path. A FileSystem that
    // wraps another may have versions of its own.
    bool handle_has_info = false;
    bool has_left_path = false;  // It was renamed or unlinked while open.
    // The last look at the file that found the listed content.
    FileInfo accepted;
    std::optional<uint64_t> digest;
    Coverage coverage;  // That of `digest`.
    absl::Status change;
  };

  absl::StatusOr<std::unique_ptr<File>> OpenAnew(int file) const;
  // Called when descriptors run out. It closes all files, and lowers the limit
  // to half as many as were open, but not below four.
  void LowerOpenLimit() const;

  // Looks at the file through `handle` or, if that is null, at its path.
  absl::StatusOr<FileInfo> Stat(int file, const File* handle) const;
  // Fails if the file has changed. Reads before it are sound if it succeeds and
  // `acquittals_` has not moved since they began.
  absl::Status Check(int file) const;
  // Decides whether a file that was touched still has its content. If so, it
  // accepts the file as it is now, and counts an acquittal.
  absl::Status Judge(int file, const File* handle) const;
  absl::StatusOr<bool> MatchesDigest(int file, const File* handle,
                                     const State& state) const;

  const ReaderEnvironment environment_;
  const std::vector<FoundFile> files_;

  // Held by Judge, so that one thread reads a touched file and not all.
  mutable Mutex judging_ ABSL_ACQUIRED_BEFORE(mutex_);
  mutable std::atomic<int64_t> acquittals_ = 0;

  mutable Mutex mutex_;
  mutable std::vector<State> states_ ABSL_GUARDED_BY(mutex_);
  // A ring of the open files' indices, with -1 in free slots. The slot at
  // `oldest_` is the next to be reused.
  mutable std::vector<int> ring_ ABSL_GUARDED_BY(mutex_);
  mutable size_t oldest_ ABSL_GUARDED_BY(mutex_) = 0;
};

using FileSetPtr = std::shared_ptr<const FileSet>;

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_FILE_SET_H_
