// Tells whether a file is still the one that was listed. Readers ask after they
// have read, since a write changes a file's times before it changes its bytes.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_FILE_CHANGES_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_FILE_CHANGES_H_

#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "stoker/file_system.h"

namespace stoker::internal {

// Whether nothing at all has happened to the file in between.
inline bool IsUntouched(const FileInfo& before, const FileInfo& now) {
  return before.size == now.size && before.version == now.version &&
         before.change_time == now.change_time;
}

// Whether this is the same file, with the same size and version.
inline bool IsSameVersion(const FileInfo& before, const FileInfo& now) {
  return before.size == now.size && before.version == now.version &&
         before.inode == now.inode;
}

// The error for a file that has changed. It is never a fault of a record.
absl::Status FileChanged(std::string_view how);
absl::Status FileChanged(const FileInfo& before, const FileInfo& now);
bool IsFileChanged(const absl::Status& error);

// For a call on a file that was listed: turns NotFound into FileChanged.
absl::Status RemovalAsChange(const absl::Status& status);

// Marks an error of remote storage, such as a key that has expired, which is
// never a fault of a record. DataLoss says that the bytes are bad, and stays
// so.
absl::Status AsFaultOfStorage(absl::Status status);
bool IsFaultOfStorage(const absl::Status& error);

// Looks up a file, and fails if it is no longer as `listed`.
absl::StatusOr<FileInfo> StatUnchanged(const FileSystem& storage,
                                       const std::string& path,
                                       const FileInfo& listed);

// Reads the start of a file that is opened just for this, and fails if it is no
// longer as `listed`. The caller names the file.
absl::Status ReadUnchanged(const FileSystem& storage, const std::string& path,
                           const FileInfo& listed, std::span<char> out);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_FILE_CHANGES_H_
