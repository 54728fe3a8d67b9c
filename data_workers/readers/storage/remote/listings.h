// Remembers what remote storage has said of its folders and files, so that a
// source which is being opened asks only once.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_LISTINGS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_LISTINGS_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "data_workers/readers/storage/remote/request_pool.h"
#include "stoker/file_system.h"
#include "stoker/mutex.h"

namespace stoker::internal {

// A listing also answers Stat for the names in it. Where the storage lists only
// names, they are all looked up in the background. It is safe for several
// threads.
class Listings {
 public:
  Listings(const FileSystem& storage, RequestPool& pool)
      : storage_(storage), pool_(pool) {}

  absl::StatusOr<FileInfo> Stat(const std::string& path);
  // Has all its requests under way at once.
  std::vector<absl::StatusOr<FileInfo>> StatAll(
      std::span<const std::string> paths);
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder);
  // Cancels what is under way, and remembers nothing from now on.
  void Forget();

 private:
  // The value is there once the request has succeeded, or if it is null.
  template <typename Value>
  struct Answer {
    std::shared_ptr<RequestPool::Request> request;
    std::shared_ptr<Value> value = std::make_shared<Value>();
  };

  struct Folder {
    std::vector<FolderEntry> entries;
    bool has_info = false;
    bool is_remembered = false;  // Its entries are in `files_`.
  };

  Answer<FileInfo> AskAbout(const std::string& path)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Answer<Folder> AskForList(const std::string& folder)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const FileSystem& storage_;
  RequestPool& pool_;

  Mutex mutex_;
  bool remembers_ ABSL_GUARDED_BY(mutex_) = true;
  absl::flat_hash_map<std::string, Answer<FileInfo>> files_
      ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Answer<Folder>> folders_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_LISTINGS_H_
