// The local files, as a base for storage that adds a count or a fault.

#ifndef STOKER_TESTS_LOCAL_STORAGE_H_
#define STOKER_TESTS_LOCAL_STORAGE_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "stoker/file_system.h"

namespace stoker::test {

class LocalStorage : public FileSystem {
 public:
  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return local_->Stat(path);
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return local_->List(folder);
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return local_->Open(path);
  }
  bool IsLocal(const std::string& /*path*/) const override { return true; }

 private:
  const std::shared_ptr<const FileSystem> local_ = LocalFileSystem();
};

// Serves "SCHEME://NAME" from a local folder, and no path without a scheme.
class FolderStorage : public LocalStorage {
 public:
  explicit FolderStorage(std::string folder) : folder_(std::move(folder)) {}

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    return LocalStorage::Stat(LocalPath(path));
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return LocalStorage::List(LocalPath(folder));
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return LocalStorage::Open(LocalPath(path));
  }
  bool IsLocal(const std::string& /*path*/) const override { return false; }

 private:
  std::string LocalPath(const std::string& path) const {
    return folder_ + path.substr(path.find("://")).substr(2);
  }

  const std::string folder_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_LOCAL_STORAGE_H_
