// How long a connection to remote storage may be silent before it is given up.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_STORAGE_TIMEOUT_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_STORAGE_TIMEOUT_H_

#include <cstdlib>

#include <absl/status/statusor.h>
#include <absl/strings/numbers.h>
#include <absl/time/time.h>

#include "workspace/base/errors.h"

namespace stoker::internal {

inline absl::StatusOr<absl::Duration> StorageTimeout() {
  const char* text = std::getenv("STOKER_STORAGE_TIMEOUT");
  if (text == nullptr || *text == '\0') return absl::Seconds(20);
  double seconds = 0;
  if (absl::SimpleAtod(text, &seconds) && seconds > 0) {
    return absl::Seconds(seconds);
  }
  return InvalidArgument("STOKER_STORAGE_TIMEOUT is ", Quoted(text),
                         ", which is not a positive number of seconds");
}

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_STORAGE_TIMEOUT_H_
