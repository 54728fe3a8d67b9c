// The entry point of the Arrow module that makes the file systems of object
// stores.

#ifndef STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_CLOUD_ENTRY_H_
#define STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_CLOUD_ENTRY_H_

#include <memory>

#include <absl/time/time.h>

#include "stoker/file_system.h"

namespace stoker::internal {

enum class CloudVendor { kAmazon, kGoogle, kAzure };

struct CloudSettings {
  CloudVendor vendor = CloudVendor::kAmazon;
  absl::Duration timeout;            // How long a connection may be silent.
  bool (*is_cancelled)() = nullptr;  // As StorageCallCancelled.
};

struct CloudStorage {
  std::shared_ptr<const FileSystem> file_system;
  bool (*are_requests_running)() = nullptr;  // In the whole process.
};

inline constexpr char kCloudEntry[] = "StokerCloudFileSystem";
using CloudEntry = void(const CloudSettings& settings, CloudStorage& result);

// Whether std::exit would now wait for a request, since the vendors' SDKs can
// cancel none. The command calls this.
#pragma GCC visibility push(default)
bool WouldExitWaitForStorage();
#pragma GCC visibility pop

}  // namespace stoker::internal

#endif  // STOKER_DATA_WORKERS_READERS_STORAGE_REMOTE_CLOUD_ENTRY_H_
