// Finds the bucket that a URL names, and sets up Arrow's client for it from the
// vendor's usual variables.

#ifndef STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_CLIENTS_H_
#define STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_CLIENTS_H_

#include <arrow/filesystem/filesystem.h>

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "data_workers/readers/storage/remote/cloud_entry.h"

namespace stoker::internal {

struct CloudPath {
  std::string account;  // Azure's, if the URL names one.
  std::string bucket;
  std::string path;  // As Arrow takes it: "BUCKET" or "BUCKET/KEY".
};

// A key is taken as it is written: no escape is decoded.
absl::StatusOr<CloudPath> ParseCloudUrl(CloudVendor vendor,
                                        std::string_view url);

using CloudClient = std::shared_ptr<arrow::fs::FileSystem>;

// Call it within RunCloudRequest, since it may look for credentials. `region`
// replaces the configured region of S3, unless it is empty.
arrow::Result<CloudClient> MakeCloudClient(const CloudSettings& settings,
                                           const std::string& account,
                                           const std::string& region);

// If `error` came since an S3 bucket is not in the client's region, it asks for
// the bucket's region and returns that. Otherwise it returns an empty string.
std::string OtherRegionOfBucket(arrow::fs::FileSystem& client,
                                const std::string& bucket,
                                const arrow::Status& error);

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_ARROW_MODULE_CLOUD_CLIENTS_H_
