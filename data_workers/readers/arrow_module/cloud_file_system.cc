// The FileSystem of s3://, gs:// and abfs://.

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <type_traits>
#include <utility>

#include "data_workers/readers/arrow_module/cloud_clients.h"
#include "data_workers/readers/arrow_module/cloud_errors.h"
#include "data_workers/readers/arrow_module/cloud_objects.h"
#include "data_workers/readers/arrow_module/cloud_requests.h"
#include "data_workers/readers/storage/remote/cloud_entry.h"
#include "data_workers/readers/storage/remote/entry_names.h"
#include "stoker/memory.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

// Holds the client of one bucket, which is made at the first request.
class CloudBucket : public std::enable_shared_from_this<CloudBucket> {
 public:
  using Request = std::function<arrow::Status(arrow::fs::FileSystem&)>;

  CloudBucket(const CloudSettings& settings, CloudPath place)
      : settings_(settings), place_(std::move(place)) {}

  absl::Duration timeout() const { return settings_.timeout; }
  MemoryPool& pool() const { return *pool_; }

  // Returns what `request` gives for the client. After `limit`, or a cancel,
  // the request goes on without the caller, so it must own all that it uses.
  template <typename T>
  absl::StatusOr<T> Ask(
      absl::Duration limit,
      std::function<arrow::Result<T>(arrow::fs::FileSystem&)> request) {
    // The first request looks for credentials, which may take long.
    if (!has_answered_) limit += absl::Seconds(20);
    const auto result = std::make_shared<T>();
    STOKER_RETURN_IF_ERROR(RunCloudRequest(
        [self = shared_from_this(), request = std::move(request), result] {
          return self->Run([&](arrow::fs::FileSystem& client) {
            return request(client).Value(result.get());
          });
        },
        limit, settings_.is_cancelled));
    return std::move(*result);
  }

  // For a change, which is never left to go on without the caller.
  absl::Status Change(const Request& request) {
    return RunCloudRequest([&] { return Run(request); },
                           absl::InfiniteDuration(), nullptr);
  }

 private:
  absl::Status Run(const Request& request) {
    arrow::Status status;
    try {
      status = RunInRegion(request);
    } catch (const std::exception& error) {  // Azure's SDK throws.
      status = arrow::Status::UnknownError(error.what());
    }
    absl::Status result = CloudError(settings_.vendor, status);
    if (result.ok()) has_answered_ = true;
    // Credentials that have worked can only have failed to be renewed.
    return absl::IsUnauthenticated(result) && has_answered_
               ? absl::UnavailableError(result.message())
               : result;
  }

  arrow::Status RunInRegion(const Request& request) {
    ARROW_ASSIGN_OR_RAISE(CloudClient client, ClientIn(""));
    arrow::Status status = request(*client);
    const std::string region =
        OtherRegionOfBucket(*client, place_.bucket, status);
    if (region.empty()) return status;
    ARROW_ASSIGN_OR_RAISE(client, ClientIn(region));
    return request(*client);
  }

  // An empty `region` stands for that of the latest client.
  arrow::Result<CloudClient> ClientIn(const std::string& region) {
    const std::lock_guard lock(mutex_);
    if (client_ == nullptr || (!region.empty() && region != region_)) {
      ARROW_ASSIGN_OR_RAISE(client_,
                            MakeCloudClient(settings_, place_.account, region));
      region_ = region;
      EndCloudRequestsFirstAtExit();
    }
    return client_;
  }

  const CloudSettings settings_;
  const CloudPath place_;
  // For bodies. Fresh pages would cost more than the copy out of them does.
  const std::shared_ptr<MemoryPool> pool_ =
      MemoryPool::Create({.max_cached_bytes = 32 << 20});
  std::atomic<bool> has_answered_ = false;
  std::mutex mutex_;  // It guards the rest.
  CloudClient client_;
  std::string region_;
};

void DeleteCloudBucket(CloudBucket* bucket) {
  if (!AreCloudSdksGone()) delete bucket;
}

class CloudFile : public File {
 public:
  CloudFile(std::shared_ptr<CloudBucket> bucket, std::string path, int64_t size)
      : bucket_(std::move(bucket)), path_(std::move(path)), size_(size) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    const int64_t bytes =
        std::min({std::ssize(out), size_ - offset, most_bytes_.load()});
    if (bytes <= 0) return 0;
    // The SDKs do not show how a body progresses, and not all of them take a
    // timeout. This limit allows for a very slow connection.
    const absl::Duration limit = bucket_->timeout() * (1 + bytes / kSmallRange);
    // A request that is left behind cannot be allowed to write to `out`.
    STOKER_ASSIGN_OR_RETURN(const Buffer body, bucket_->pool().Allocate(bytes));
    const absl::StatusOr<int64_t> count = bucket_->Ask<int64_t>(
        limit,
        [path = path_, offset, bytes, body](arrow::fs::FileSystem& client) {
          return ReadObject(client, path, offset,
                            std::span(static_cast<char*>(body.data()), bytes));
        });
    if (absl::IsOutOfRange(count.status())) return 0;  // It has been replaced.
    if (!count.ok()) {
      // Arrow drops the bytes of a body that is cut short. Smaller ranges get
      // through a connection that keeps breaking.
      most_bytes_ = std::max(bytes / 2, kSmallRange);
      return count.status();
    }
    if (bytes == most_bytes_) most_bytes_ = 2 * bytes;
    std::memcpy(out.data(), body.data(), *count);
    return *count;
  }

  absl::StatusOr<FileInfo> Stat() const override {
    return bucket_->Ask<FileInfo>(
        bucket_->timeout(), [path = path_](arrow::fs::FileSystem& client) {
          return StatObject(client, path);
        });
  }

 private:
  static constexpr int64_t kSmallRange = 128 << 10;

  const std::shared_ptr<CloudBucket> bucket_;
  const std::string path_;
  const int64_t size_;
  mutable std::atomic<int64_t> most_bytes_ = 64 << 20;
};

class CloudFileSystem : public FileSystem {
 public:
  explicit CloudFileSystem(const CloudSettings& settings)
      : settings_(settings) {}

  absl::StatusOr<FileInfo> Stat(const std::string& url) const override {
    STOKER_ASSIGN_OR_RETURN(const Found found, Find(url));
    return found.bucket->Ask<FileInfo>(
        2 * settings_.timeout,
        [path = found.path](arrow::fs::FileSystem& client) {
          return StatObjectOrFolder(client, path);
        });
  }

  absl::StatusOr<std::vector<FolderEntry>> ListWithInfo(
      const std::string& folder) const override {
    STOKER_ASSIGN_OR_RETURN(const Found found, Find(folder));
    return found.bucket->Ask<std::vector<FolderEntry>>(
        absl::InfiniteDuration(),
        [path = found.path](arrow::fs::FileSystem& client) {
          return ListObjects(client, path);
        });
  }

  absl::StatusOr<std::vector<std::string>> List(
      const std::string& folder) const override {
    return NamesOfEntries(ListWithInfo(folder));
  }

  absl::StatusOr<std::unique_ptr<File>> Open(
      const std::string& url) const override {
    STOKER_ASSIGN_OR_RETURN(const FileInfo info, Stat(url));
    return OpenListed(url, info);
  }

  absl::StatusOr<std::unique_ptr<File>> OpenListed(
      const std::string& url, const FileInfo& listed) const override {
    if (listed.is_folder) return InvalidArgument("it is a folder");
    STOKER_ASSIGN_OR_RETURN(const Found found, Find(url));
    return std::make_unique<CloudFile>(found.bucket, found.path, listed.size);
  }

  absl::Status Write(const std::string& url,
                     std::span<const std::string_view> pieces) const override {
    STOKER_ASSIGN_OR_RETURN(const Found found, Find(url));
    return found.bucket->Change([&](arrow::fs::FileSystem& client) {
      return WriteObject(client, found.path, pieces);
    });
  }

  absl::Status Remove(const std::string& url) const override {
    STOKER_ASSIGN_OR_RETURN(const Found found, Find(url));
    return found.bucket->Change([&](arrow::fs::FileSystem& client) {
      return client.DeleteFile(found.path);
    });
  }

 private:
  struct Found {
    std::shared_ptr<CloudBucket> bucket;
    std::string path;
  };

  absl::StatusOr<Found> Find(const std::string& url) const {
    STOKER_ASSIGN_OR_RETURN(const CloudPath place,
                            ParseCloudUrl(settings_.vendor, url));
    const std::lock_guard lock(mutex_);
    std::shared_ptr<CloudBucket>& bucket =
        buckets_[{place.account, place.bucket}];
    if (bucket == nullptr)
      bucket = {new CloudBucket(settings_, place), DeleteCloudBucket};
    return Found{bucket, place.path};
  }

  const CloudSettings settings_;
  mutable std::mutex mutex_;
  // By account and name.
  mutable std::map<std::pair<std::string, std::string>,
                   std::shared_ptr<CloudBucket>>
      buckets_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void StokerCloudFileSystem(
    const CloudSettings& settings, CloudStorage& result) {
  result = {std::make_shared<CloudFileSystem>(settings),
            AreCloudRequestsRunning};
}
static_assert(std::is_same_v<decltype(StokerCloudFileSystem), CloudEntry>);

}  // namespace stoker::internal
