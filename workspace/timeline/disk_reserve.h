// The room that a timeline leaves on its disk.

#ifndef STOKER_WORKSPACE_TIMELINE_DISK_RESERVE_H_
#define STOKER_WORKSPACE_TIMELINE_DISK_RESERVE_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>

#include "stoker/mutex.h"

namespace stoker::internal {

// The bytes that an ordinary user may still write to the disk of `file`, or the
// largest number if its file system does not say.
int64_t FreeBytesBeside(int file);

// The bytes that other work needs on each file system. Safe for several
// threads.
class DiskReserve {
 public:
  // Raises the reserve on the file system of `folder`, if that exists.
  void Raise(const std::string& folder, int64_t bytes);
  int64_t BytesBeside(int file) const;

 private:
  mutable Mutex mutex_;
  std::map<dev_t, int64_t> bytes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace stoker::internal

#endif  // STOKER_WORKSPACE_TIMELINE_DISK_RESERVE_H_
