// The settings and services that all the code reading one source shares.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_ENVIRONMENT_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_ENVIRONMENT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "data_workers/readers/storage/file_changes.h"
#include "stoker/context.h"
#include "stoker/file_system.h"

namespace stoker::internal {

class OpeningWatch;
class RemoteStorage;

// Code that needs the environment after OpenReader has returned keeps a copy.
struct ReaderEnvironment {
  bool has_remote() const { return !is_local && remote != nullptr; }

  std::shared_ptr<const FileSystem> file_system;
  std::shared_ptr<Context> context;  // For the log.
  int64_t max_record_bytes = 0;
  bool is_local = false;  // The files are on this host, so reads are cheap.
  // Reports OpenReader's long waits, and ends them on a timeout or
  // cancellation. Calls on `file_system` go through it, and any other long wait
  // must poll it.
  std::shared_ptr<OpeningWatch> opening;
  // Recognises an uncompressed file whose first bytes may look like a
  // compression's magic number. It may be null.
  bool (*is_uncompressed)(std::string_view head) = nullptr;
  // What `file_system` reads remote files through. It may be null.
  std::shared_ptr<const RemoteStorage> remote;
};

struct FoundFile {
  std::string path;
  FileInfo info;
};

// Whether the record is at fault, so that it may be skipped. It is false for a
// fault of the host, such as a lack of memory or storage that does not answer,
// and for a file that has changed. Skipping a record for those would make the
// samples differ from run to run.
inline bool IsFaultOfRecord(const absl::Status& error) {
  if (IsFileChanged(error) || IsFaultOfStorage(error)) return false;
  return absl::IsInvalidArgument(error) || absl::IsDataLoss(error) ||
         absl::IsOutOfRange(error) || absl::IsFailedPrecondition(error) ||
         absl::IsUnimplemented(error) || absl::IsNotFound(error) ||
         absl::IsPermissionDenied(error);
}

inline absl::Status ReadingStopped() {
  return absl::CancelledError("the source was stopped");
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_ENVIRONMENT_H_
