// Gives ranges of files whose server ignores them and sends each file whole.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_SPOOL_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_SPOOL_H_

#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/schemes/web/http_transfer.h"
#include "stoker/mutex.h"
#include "workspace/base/files.h"

namespace stoker::internal {

// Copies one response's body to a temporary file without a name, as far as it
// has been asked for. So no byte is fetched twice, unless the transfer fails.
// It is safe for several threads.
class Spool {
 public:
  Spool(std::unique_ptr<HttpTransfer> response, uint64_t version,
        FileDescriptor file);

  uint64_t version() const { return version_; }
  absl::StatusOr<size_t> Read(int64_t offset, std::span<char> out);
  // Fetches all of the body, unless the response has given its length.
  absl::StatusOr<int64_t> Size();

  int64_t bytes_on_disk() const;
  bool has_failed() const;

 private:
  // Returns how many bytes the file has, once that is `end` or all of them.
  absl::StatusOr<int64_t> FillTo(int64_t end);
  absl::StatusOr<size_t> CopyPiece(int64_t offset);

  const uint64_t version_;
  const FileDescriptor file_;
  int64_t length_ = -1;                     // The Content-Length, if any.
  std::unique_ptr<HttpTransfer> response_;  // For the thread that is filling.
  mutable Mutex mutex_;
  std::condition_variable filled_more_;
  int64_t filled_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_filling_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_whole_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

// The spools that were used last, by URL. It is safe for several threads.
class Spools {
 public:
  // Returns null if there is none, or if it has failed.
  std::shared_ptr<Spool> Find(const std::string& url);
  // Makes a spool of `response`, unless there is one of that version already.
  absl::StatusOr<std::shared_ptr<Spool>> Add(
      const std::string& url, std::unique_ptr<HttpTransfer> response,
      uint64_t version);

 private:
  std::shared_ptr<Spool> MoveToFront(const std::string& url)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::list<std::pair<std::string, std::shared_ptr<Spool>>> recent_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_SCHEMES_WEB_SPOOL_H_
