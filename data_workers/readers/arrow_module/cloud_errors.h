// Classifies the errors of Arrow's object stores. Arrow keeps only the text of
// the SDKs' errors, so that is what tells a transient one from a final one.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_ERRORS_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_ERRORS_H_

#include <arrow/status.h>

#include <absl/status/status.h>

#include "data_workers/readers/storage/remote/cloud_entry.h"

namespace stoker::internal {

// Returns the error with the code that FileSystem asks for, and without the
// query of any URL in it. A range beyond the object's end gives OutOfRange.
// What an SDK throws should be passed as an UnknownError.
absl::Status CloudError(CloudVendor vendor, const arrow::Status& status);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_ERRORS_H_
