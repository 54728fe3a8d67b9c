// Object stores: s3://, gs:// and abfs://. Their code is in the Arrow module.

#include <atomic>
#include <memory>
#include <utility>

#include "data_workers/readers/storage/arrow_module.h"
#include "data_workers/readers/storage/remote/cloud_entry.h"
#include "data_workers/readers/storage/remote/storage_timeout.h"
#include "data_workers/readers/storage/scheme.h"

namespace stoker::internal {
namespace {

// Fails each call with the reason why a scheme cannot be used.
class UnusableStorage : public FileSystem {
 public:
  explicit UnusableStorage(absl::Status reason) : reason_(std::move(reason)) {}

  absl::StatusOr<FileInfo> Stat(const std::string& /*path*/) const override {
    return reason_;
  }
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& /*folder*/) const override {
    return reason_;
  }
  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& /*path*/) const override {
    return reason_;
  }
  absl::Status Write(
      const std::string& /*path*/,
      std::span<const std::string_view> /*pieces*/) const override {
    return reason_;
  }

 private:
  const absl::Status reason_;
};

// It is null until the module has been loaded.
std::atomic<bool (*)()> are_cloud_requests_running = nullptr;

template <CloudVendor kVendor>
std::shared_ptr<const FileSystem> MakeCloudFileSystem() {
  const absl::StatusOr<CloudEntry*> entry =
      FindArrowEntry<CloudEntry>(kCloudEntry);
  if (!entry.ok()) return std::make_shared<UnusableStorage>(entry.status());
  const absl::StatusOr<absl::Duration> timeout = StorageTimeout();
  if (!timeout.ok()) return std::make_shared<UnusableStorage>(timeout.status());
  CloudStorage storage;
  (*entry)({kVendor, *timeout, StorageCallCancelled}, storage);
  are_cloud_requests_running = storage.are_requests_running;
  return storage.file_system;
}

}  // namespace

bool WouldExitWaitForStorage() {
  const auto are_running = are_cloud_requests_running.load();
  return are_running != nullptr && are_running();
}

std::vector<Scheme> CloudSchemes() {
  return {{"s3", MakeCloudFileSystem<CloudVendor::kAmazon>},
          {"gs", MakeCloudFileSystem<CloudVendor::kGoogle>},
          {"abfs", MakeCloudFileSystem<CloudVendor::kAzure>},
          {"abfss", MakeCloudFileSystem<CloudVendor::kAzure>}};
}

}  // namespace stoker::internal
