#include "data_workers/readers/storage/file_changes.h"

#include <memory>

#include <absl/strings/cord.h>

#include "data_workers/readers/storage/file_set.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr char kFileChangedPayload[] = "stoker/file_changed";
constexpr char kFaultOfStoragePayload[] = "stoker/fault_of_storage";

}  // namespace

absl::Status FileChanged(std::string_view how) {
  absl::Status error = absl::DataLossError(
      Cat("the file changed while the source was open: ", how));
  error.SetPayload(kFileChangedPayload, absl::Cord());
  return error;
}

absl::Status FileChanged(const FileInfo& before, const FileInfo& now) {
  if (now.size != before.size) {
    return FileChanged(Cat("it ", now.size < before.size ? "shrank" : "grew",
                           " from ", before.size, " to ", now.size, " bytes"));
  }
  if (now.inode != before.inode) return FileChanged("it was replaced");
  return FileChanged(now.version != before.version
                         ? "it has the same size, but another time or version"
                         : "it has the same size and time, but another ctime");
}

bool IsFileChanged(const absl::Status& error) {
  return error.GetPayload(kFileChangedPayload).has_value();
}

absl::Status RemovalAsChange(const absl::Status& status) {
  return absl::IsNotFound(status) ? FileChanged("it was removed") : status;
}

absl::Status AsFaultOfStorage(absl::Status status) {
  if (!absl::IsDataLoss(status)) {
    status.SetPayload(kFaultOfStoragePayload, absl::Cord());
  }
  return status;
}

bool IsFaultOfStorage(const absl::Status& error) {
  return error.GetPayload(kFaultOfStoragePayload).has_value();
}

absl::StatusOr<FileInfo> StatUnchanged(const FileSystem& storage,
                                       const std::string& path,
                                       const FileInfo& listed) {
  absl::StatusOr<FileInfo> now = storage.Stat(path);
  STOKER_RETURN_IF_ERROR(RemovalAsChange(now.status()));
  // Other attributes account for another change time.
  if (IsUntouched(listed, *now) ||
      (IsSameVersion(listed, *now) && now->attributes != listed.attributes)) {
    return now;
  }
  return FileChanged(listed, *now);
}

absl::Status ReadUnchanged(const FileSystem& storage, const std::string& path,
                           const FileInfo& listed, std::span<char> out) {
  const absl::StatusOr<std::unique_ptr<File>> opened =
      storage.OpenListed(path, listed);
  STOKER_RETURN_IF_ERROR(RemovalAsChange(opened.status()));
  absl::Status read = ReadExactly(**opened, 0, out);
  const absl::StatusOr<FileInfo> now = (*opened)->Stat();
  if (now.ok() && IsUntouched(listed, *now)) return read;
  STOKER_RETURN_IF_ERROR(StatUnchanged(storage, path, listed).status());
  return read;
}

}  // namespace stoker::internal
