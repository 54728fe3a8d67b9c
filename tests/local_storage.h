// The local files, as a base for storage that adds a count or a fault.

#ifndef STOKER_TESTS_LOCAL_STORAGE_H_
#define STOKER_TESTS_LOCAL_STORAGE_H_

#include <memory>
#include <string>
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

 private:
  const std::shared_ptr<const FileSystem> local_ = LocalFileSystem();
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_LOCAL_STORAGE_H_
