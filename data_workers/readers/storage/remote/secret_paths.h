// Lets the readers know a URL only by a name that is safe to show.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRET_PATHS_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRET_PATHS_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/file_system.h"

namespace stoker::internal {

// Takes the password and the query out of a URL, and puts them back for each
// call on the storage, also into the paths below it. Add must be called alone,
// and the rest is safe for several threads.
class SecretPaths : public FileSystem {
 public:
  explicit SecretPaths(std::shared_ptr<const FileSystem> storage)
      : storage_(std::move(storage)) {}

  // Returns the patterns without their secrets. URLs that differ only in those
  // get different names, as in https://query-2@host/file.
  absl::StatusOr<std::vector<std::string>> Add(
      const std::vector<std::string>& patterns);
  std::string Restore(const std::string& path) const;

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return storage_->Stat(Restore(path));
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return storage_->List(Restore(folder));
  }
  absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& folder) const override {
    return storage_->ListWithInfo(Restore(folder));
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return storage_->Open(Restore(path));
  }
  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& listed) const override {
    return storage_->OpenListed(Restore(path), listed);
  }

 private:
  struct Secret {
    bool operator==(const Secret&) const = default;

    std::string start;  // The scheme, and any user and password.
    std::string query;
    size_t shown_start = 0;  // The length of what the name has for `start`.
  };

  std::string AddUrl(const std::string& url);

  const std::shared_ptr<const FileSystem> storage_;
  // By the name, or by its folder that precedes a wildcard, without a last "/".
  std::map<std::string, Secret, std::less<>> secrets_;
};

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_SECRET_PATHS_H_
