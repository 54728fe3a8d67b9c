#include "workspace/timeline/disk_reserve.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <limits>

namespace stoker::internal {

int64_t FreeBytesBeside(int file) {
  struct statvfs disk = {};
  // Some network and FUSE file systems report no size at all.
  if (fstatvfs(file, &disk) != 0 || disk.f_blocks == 0) {
    return std::numeric_limits<int64_t>::max();
  }
  constexpr double kPlenty = 1e18;
  return static_cast<int64_t>(std::min(
      static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize),
      kPlenty));
}

void DiskReserve::Raise(const std::string& folder, int64_t bytes) {
  struct stat info = {};
  if (stat(folder.c_str(), &info) != 0) return;
  const MutexLock lock(mutex_);
  bytes_[info.st_dev] = std::max(bytes_[info.st_dev], bytes);
}

int64_t DiskReserve::BytesBeside(int file) const {
  struct stat info = {};
  if (fstat(file, &info) != 0) return 0;
  const MutexLock lock(mutex_);
  const auto found = bytes_.find(info.st_dev);
  return found != bytes_.end() ? found->second : 0;
}

}  // namespace stoker::internal
