// What all the code that reads one source shares.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_ENVIRONMENT_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_ENVIRONMENT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "stoker/context.h"
#include "stoker/file_system.h"

namespace stoker::internal {

class OpeningWatch;

// Code that needs it after OpenReader has returned keeps a copy.
struct ReaderEnvironment {
  std::shared_ptr<const FileSystem> file_system;
  std::shared_ptr<Context> context;  // For the log.
  int64_t max_record_bytes = 0;
  bool is_local = false;  // The files are on this host, so reads are cheap.
  // Reports the long waits of OpenReader, and ends them. `file_system` goes
  // through it, and any other long wait must poll it.
  std::shared_ptr<OpeningWatch> opening;
  // Recognises the start of a file that is not compressed, although it may look
  // so. It may be null.
  bool (*is_uncompressed)(std::string_view head) = nullptr;
};

struct FoundFile {
  std::string path;
  FileInfo info;
};

// False for a fault of the host, such as a lack of memory, or storage that does
// not answer. To skip a record for that would give another stream on another
// day.
inline bool IsFaultOfRecord(const absl::Status& error) {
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
