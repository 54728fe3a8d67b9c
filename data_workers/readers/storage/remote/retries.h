// Repeats the calls on remote storage that fail for a passing reason.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_RETRIES_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_RETRIES_H_

#include <memory>

#include "stoker/context.h"
#include "stoker/file_system.h"

namespace stoker::internal {
#pragma GCC visibility push(default)  // Other parts call this.

// Wraps `storage` so that each call on it or on its files is repeated, on the
// caller's thread, while it fails with Unavailable or DeadlineExceeded. The
// pauses double, and come to about a minute in all. A call that keeps failing
// is logged while it does, and cancelling the current StorageCall ends it.
std::shared_ptr<const FileSystem> WithRetries(
    std::shared_ptr<const FileSystem> storage,
    std::shared_ptr<Context> context);

#pragma GCC visibility pop
}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_RETRIES_H_
