// An object store in memory, whose calls a test can count, hold up and fail.

#ifndef STOKER_TESTS_READERS_STORAGE_FAKE_BUCKET_H_
#define STOKER_TESTS_READERS_STORAGE_FAKE_BUCKET_H_

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "stoker/file_system.h"
#include "workspace/base/errors.h"

namespace stoker::test {

// As in S3, all objects were written in the same second, and a listing has no
// ETag. Paths start with "mem://". A query or a user in one is passed over.
class FakeBucket : public FileSystem {
 public:
  struct Request {
    std::string verb;  // "stat", "list" or "read".
    std::string path;
    int64_t offset = 0;
    size_t size = 0;  // A hook may lower it, to cut the body short.
  };
  using Hook = std::function<absl::Status(Request&)>;

  void Put(const std::string& path, std::string bytes) {
    const std::lock_guard lock(mutex_);
    objects_[path] = {std::make_shared<std::string>(std::move(bytes)), ++puts_};
  }
  // The hook is called without a lock, before each request is served.
  void SetHook(Hook hook) {
    const std::lock_guard lock(mutex_);
    hook_ = std::move(hook);
  }
  int64_t count(const std::string& verb) const {
    const std::lock_guard lock(mutex_);
    return counts_[verb];
  }
  int64_t bytes_read() const { return count("bytes"); }
  // Blocks until `verb`, or "bytes", has been counted so often.
  void AwaitCount(const std::string& verb, int64_t count) const {
    std::unique_lock lock(mutex_);
    counted_.wait(lock, [&] { return counts_[verb] >= count; });
  }

  absl::StatusOr<FileInfo> Stat(const std::string& path) const override {
    Request request{"stat", path};
    STOKER_RETURN_IF_ERROR(Begin(request));
    const std::lock_guard lock(mutex_);
    const std::string key = KeyOf(path);
    if (objects_.contains(key)) return objects_.at(key).info();
    if (!Below(key).empty()) return FileInfo{.is_folder = true};
    return absl::NotFoundError("there is no such object");
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    Request request{"list", folder};
    STOKER_RETURN_IF_ERROR(Begin(request));
    const std::lock_guard lock(mutex_);
    const std::set<std::string> names = Below(KeyOf(folder));
    return std::vector(names.begin(), names.end());
  }
  absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& folder) const override {
    if (!lists_with_info) return FileSystem::ListWithInfo(folder);
    STOKER_ASSIGN_OR_RETURN(const std::vector<std::string> names, List(folder));
    const std::lock_guard lock(mutex_);
    std::vector<FolderEntry> entries;
    for (const std::string& name : names) {
      const auto object = objects_.find(KeyOf(folder) + "/" + name);
      entries.push_back({name, object == objects_.end()
                                   ? FileInfo{.is_folder = true}
                                   : object->second.info()});
      entries.back().info.inode = 0;
    }
    return entries;
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const override {
    return std::make_unique<ObjectFile>(*this, path);
  }

  bool lists_with_info = true;

 private:
  struct Object {
    FileInfo info() const {
      return {.size = std::ssize(*bytes), .version = 1, .inode = etag};
    }

    std::shared_ptr<const std::string> bytes;
    uint64_t etag = 0;
  };

  class ObjectFile : public File {
   public:
    ObjectFile(const FakeBucket& bucket, std::string path)
        : bucket_(bucket), path_(std::move(path)) {}

    absl::StatusOr<size_t> Read(int64_t offset,
                                std::span<char> out) const override {
      Request request{"read", path_, offset, out.size()};
      STOKER_RETURN_IF_ERROR(bucket_.Begin(request));
      const std::lock_guard lock(bucket_.mutex_);
      const auto object = bucket_.objects_.find(KeyOf(path_));
      if (object == bucket_.objects_.end()) return absl::NotFoundError("404");
      last_ = object->second.info();
      const size_t count = object->second.bytes->copy(
          out.data(), request.size, std::min(offset, last_.size));
      bucket_.counts_["bytes"] += static_cast<int64_t>(count);
      bucket_.counted_.notify_all();
      return count;
    }
    absl::StatusOr<FileInfo> Stat() const override { return last_; }

   private:
    const FakeBucket& bucket_;
    const std::string path_;
    mutable FileInfo last_;
  };

  static std::string KeyOf(std::string path) {
    path = path.substr(0, path.find("?sig="));
    if (const size_t at = path.find('@'); at != std::string::npos) {
      path = "mem://" + path.substr(at + 1);
    }
    if (path.ends_with('/')) path.pop_back();
    return path;
  }

  absl::Status Begin(Request& request) const {
    std::unique_lock lock(mutex_);
    ++counts_[request.verb];
    counted_.notify_all();
    const Hook hook = hook_;
    lock.unlock();
    return hook ? hook(request) : absl::OkStatus();
  }

  std::set<std::string> Below(const std::string& folder) const {
    std::set<std::string> names;
    for (auto object = objects_.lower_bound(folder + "/");
         object != objects_.end() && object->first.starts_with(folder + "/");
         ++object) {
      const std::string rest = object->first.substr(folder.size() + 1);
      names.insert(rest.substr(0, rest.find('/')));
    }
    return names;
  }

  mutable std::mutex mutex_;
  mutable std::condition_variable counted_;
  std::map<std::string, Object> objects_;
  uint64_t puts_ = 0;
  Hook hook_;
  mutable std::map<std::string, int64_t> counts_;
};

}  // namespace stoker::test

#endif  // STOKER_TESTS_READERS_STORAGE_FAKE_BUCKET_H_
