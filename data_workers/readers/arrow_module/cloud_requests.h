// The threads on which the vendors' SDKs run.
//
// An SDK cannot cancel a request, and may raise SIGPIPE. So it runs on threads
// that block signals, and a caller who loses interest leaves it to finish
// there. Like the SDKs, the threads last as long as the process.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_REQUESTS_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_REQUESTS_H_

#include <arrow/io/interfaces.h>

#include <functional>

#include <absl/status/status.h>
#include <absl/time/time.h>

namespace stoker::internal {

// Runs `request` on such a thread, and returns its result. It returns sooner,
// with an error, after `limit` or once `is_cancelled` says so, and `request`
// must then own all that it uses. `is_cancelled` may be null.
absl::Status RunCloudRequest(std::function<absl::Status()> request,
                             absl::Duration limit, bool (*is_cancelled)());

// The threads for Arrow's own tasks: the pages of a listing, and the parts of
// an upload.
arrow::io::IOContext CloudTaskContext();
bool IsOnCloudTaskThread();

// At exit, the requests must end before the SDKs' statics do, and handlers run
// newest first. So call this after an SDK has been set up.
void EndCloudRequestsFirstAtExit();

bool AreCloudRequestsRunning();

// Whether the SDKs have ended with the process, or were started by its parent.
// Nothing of theirs may be called or destroyed then.
bool AreCloudSdksGone();

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_REQUESTS_H_
