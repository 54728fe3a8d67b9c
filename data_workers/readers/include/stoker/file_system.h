// Where readers get their bytes. Implement it to read from other storage.
//
// Each call should make one attempt. Unless a path is local, readers make many
// calls at once, on threads of their own, and repeat those that fail with
// Unavailable or DeadlineExceeded.

#ifndef STOKER_FILE_SYSTEM_H_
#define STOKER_FILE_SYSTEM_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "stoker/memory.h"

namespace stoker {
#pragma GCC visibility push(default)

struct FileInfo {
  bool is_folder = false;
  int64_t size = 0;
  // Changes when the content does, such as a time or an ETag's hash.
  uint64_t version = 0;

  // The rest is for storage on which `version` can be set back, as a time can.
  // Changes whenever anything about the file does, as POSIX's ctime does.
  uint64_t change_time = 0;
  // Differs when another file has taken the path. A listing that cannot tell it
  // gives 0.
  uint64_t inode = 0;
  // A digest of what else moves `change_time`: mode, owner and count of links.
  uint64_t attributes = 0;
};

struct FolderEntry {
  std::string name;
  FileInfo info;
};

// An open file. Called from several threads at once.
class File {
 public:
  virtual ~File() = default;

  // Reads some bytes from `offset` on, and returns their count: 0 at the end.
  virtual absl::StatusOr<size_t> Read(int64_t offset,
                                      std::span<char> out) const = 0;

  // The first `size` bytes, read-only, in memory that may outlive this object.
  // If it fails, readers use Read.
  virtual absl::StatusOr<Buffer> Map(int64_t /*size*/) const {
    return absl::UnimplementedError("this storage cannot be mapped");
  }

  // As FileSystem::Stat, for the bytes that Read gives now. Readers ask after
  // they have read, to notice a change. If it fails, they look up the path.
  virtual absl::StatusOr<FileInfo> Stat() const {
    return absl::UnimplementedError("");
  }
};

// Called from several threads at once. Paths are separated by "/". Readers add
// the path to errors.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  // NotFound if there is nothing at `path`.
  virtual absl::StatusOr<FileInfo> Stat(const std::string& path) const = 0;
  // The names in a folder, in any order, without "." and "..".
  virtual absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const = 0;
  virtual absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& path) const = 0;

  // The other methods are optional.

  // Whether a call costs as little as one on this host's disks. Local files are
  // read by the threads that decode them, and are indexed by default.
  virtual bool IsLocal(const std::string& /*path*/) const { return false; }
  // As List, with what Stat would say of each name. It saves a call for each.
  virtual absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& /*folder*/) const {
    return absl::UnimplementedError("");
  }
  // As Open, for a file that has been looked up, which may save a request.
  virtual absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& path, const FileInfo& /*listed*/) const {
    return Open(path);
  }

  // For checkpoints. Makes a file of `pieces`, end to end, in place of any
  // other. Nobody may ever see a part of it.
  virtual absl::Status Write(
      const std::string& /*path*/,
      std::span<const std::string_view> /*pieces*/) const {
    return absl::UnimplementedError("this storage cannot be written");
  }
  virtual absl::Status Remove(const std::string& /*path*/) const {
    return absl::UnimplementedError("this storage cannot be written");
  }
};

// Whether nobody wants the result of the FileSystem's or File's call that runs
// on this thread any longer. A long call should poll it, and then fail.
bool StorageCallCancelled();

// Follows symbolic links, and refuses pipes and devices.
std::shared_ptr<const FileSystem> LocalFileSystem();

// Sends each path, whole, to the file system of its scheme: that of "mem" for
// "mem://a.csv". `own` adds schemes to the built-in ones, or replaces them. A
// path without a scheme is local, unless `own` has the key "".
std::shared_ptr<const FileSystem> FileSystemByScheme(
    const std::map<std::string, std::shared_ptr<const FileSystem>>& own = {});

#pragma GCC visibility pop
}  // namespace stoker

#endif  // STOKER_FILE_SYSTEM_H_
