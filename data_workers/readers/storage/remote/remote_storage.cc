#include "data_workers/readers/storage/remote/remote_storage.h"

#include <algorithm>

#include "data_workers/readers/options/option_errors.h"
#include "data_workers/readers/storage/remote/retries.h"
#include "data_workers/readers/storage/scheme.h"
#include "data_workers/workers/call.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr Option kPrefetchBytesOption = {
    .key = "prefetch_bytes",
    .type = OptionType::kInteger,
    .default_value = "134217728",
    .help =
        "How much of remote files is fetched ahead of its use. The source's "
        "`max_buffered_bytes` bounds it too.",
    .max = int64_t{1} << 48,
    .effect = OptionEffect::kNone};
constexpr Option kCacheDirOption = {
    .key = "cache_dir",
    .type = OptionType::kPath,
    .help =
        "A local folder that keeps what is read of remote files, for later "
        "epochs and runs. The ranks of a host can share it.",
    .effect = OptionEffect::kNone};
constexpr Option kCacheBytesOption = {
    .key = "cache_bytes",
    .type = OptionType::kInteger,
    .default_value = "17179869184",
    .help = "The most that `cache_dir` holds, whoever writes to it.",
    .max = int64_t{1} << 56,
    .effect = OptionEffect::kNone};

}  // namespace

OptionList RemoteOptionList() {
  return {&kCacheDirOption, &kCacheBytesOption, &kPrefetchBytesOption};
}

// Each range was checked when it was fetched, so Stat need not ask again.
class RemoteStorage::RemoteFile : public File {
 public:
  RemoteFile(std::shared_ptr<const RemoteStorage> storage, FoundFile file)
      : storage_(std::move(storage)), file_(std::move(file)) {}

  absl::StatusOr<size_t> Read(int64_t offset,
                              std::span<char> out) const override {
    return storage_->Read(file_, offset, out);
  }
  absl::StatusOr<FileInfo> Stat() const override { return file_.info; }

 private:
  const std::shared_ptr<const RemoteStorage> storage_;
  const FoundFile file_;
};

std::shared_ptr<RemoteStorage> RemoteStorage::Create(
    std::shared_ptr<const FileSystem> storage, std::shared_ptr<Context> context,
    std::shared_ptr<OpeningWatch> opening) {
  return {new RemoteStorage(std::move(storage), std::move(context),
                            std::move(opening)),
          [](RemoteStorage* made) {
            if (!made->context_->origin().inherited()) delete made;
          }};
}

RemoteStorage::RemoteStorage(std::shared_ptr<const FileSystem> storage,
                             std::shared_ptr<Context> context,
                             std::shared_ptr<OpeningWatch> opening)
    : storage_(std::move(storage)),
      context_(std::move(context)),
      opening_(std::move(opening)),
      secrets_(std::make_shared<SecretPaths>(storage_)),
      retrying_(WithRetries(secrets_, context_)),
      reader_(*retrying_, *secrets_),
      pool_(context_, opening_),
      listings_(*retrying_, pool_),
      prefetcher_(reader_, pool_, context_->pool()) {}

absl::Status RemoteStorage::ReadOptions(KeyValueOptions& options,
                                        bool is_used) {
  if (!is_used) {
    // A local table may still name remote images.
    prefetch_bytes_ = KeyValueOptions({}).Integer(kPrefetchBytesOption);
    for (const Option* option : RemoteOptionList()) {
      options.Inapplicable(*option, "is for files that are not on this host");
    }
    return absl::OkStatus();
  }
  prefetch_bytes_ = options.Integer(kPrefetchBytesOption);
  const std::string folder = options.Text(kCacheDirOption);
  if (folder.empty()) {
    options.Inapplicable(kCacheBytesOption, "needs cache_dir");
    return options.status();
  }
  if (!SchemeOf(folder).empty()) {
    // Refuse would show the URL, which may hold a secret.
    const std::string key = options.FullKey(kCacheDirOption);
    return OptionError(
        key, Cat("option ", key, " must be a local folder, without a scheme"));
  }
  const int64_t most_bytes = options.Integer(kCacheBytesOption);
  STOKER_RETURN_IF_ERROR(options.status());
  absl::StatusOr<std::unique_ptr<DiskCache>> cache =
      DiskCache::Open(folder, most_bytes, context_);
  if (!cache.ok()) {
    return BlameOption(cache.status(), {options.FullKey(kCacheDirOption)});
  }
  reader_.SetCache(*std::move(cache));
  return absl::OkStatus();
}

void RemoteStorage::EndOpening() {
  listings_.Forget();
  const MutexLock lock(mutex_);
  recent_.clear();
}

int64_t RemoteStorage::budget() const {
  const Call* const call = CurrentCall();
  return call == nullptr ? prefetch_bytes_
                         : std::min(prefetch_bytes_, call->max_buffered_bytes);
}

Prefetched RemoteStorage::Prefetch(const FoundFile& file, int64_t offset,
                                   int64_t size) const {
  struct Held {
    std::shared_ptr<const RemoteStorage> owner;  // It outlives the ranges.
    Prefetcher::Ranges ranges;
  };
  auto held = std::make_shared<Held>();
  held->owner = shared_from_this();
  if (size > 0 && !context_->origin().inherited() && !IsLocal(file.path)) {
    held->ranges = prefetcher_.Cover(file, offset, size, budget());
  }
  return held;
}

absl::StatusOr<size_t> RemoteStorage::Read(const FoundFile& file,
                                           int64_t offset,
                                           std::span<char> out) const {
  constexpr int64_t kHeadBytes = 64 << 10;
  constexpr int64_t kLargestRecent = 512 << 10;
  constexpr int64_t kMostRecentBytes = 32 << 20;
  STOKER_RETURN_IF_ERROR(context_->origin().Check("the remote source"));
  // A long read is held twice while it is copied, so it goes in parts.
  const int64_t most = std::max(budget() / 4, Prefetcher::kRangeBytes);
  const int64_t count =
      std::min({std::ssize(out), file.info.size - offset, most});
  if (count <= 0) return 0;
  const bool is_kept = !opening_->has_ended() && count <= kLargestRecent;
  // A request for a file's start takes its whole head, but no request is made
  // for the rest of the head alone.
  const int64_t size =
      is_kept && offset == 0 && !prefetcher_.HasStartOf(file)
          ? std::max(count, std::min(kHeadBytes, file.info.size))
          : count;
  Prefetcher::Ranges ranges = prefetcher_.Cover(file, offset, size, budget());
  STOKER_RETURN_IF_ERROR(prefetcher_.Read(ranges, offset, out.first(count)));
  // A range that somebody else holds may be large, or is kept already.
  std::erase_if(ranges,
                [](const auto& range) { return range.use_count() > 1; });
  if (is_kept && !ranges.empty()) {
    const int64_t bytes = std::max(size, reader_.alignment());
    const MutexLock lock(mutex_);
    recent_.emplace_back(std::move(ranges), bytes);
    for (recent_bytes_ += bytes; recent_bytes_ > kMostRecentBytes;
         recent_.pop_front()) {
      recent_bytes_ -= recent_.front().second;
    }
  }
  return count;
}

absl::StatusOr<FileInfo> RemoteStorage::Stat(const std::string& path) const {
  return IsLocal(path) ? storage_->Stat(path) : listings_.Stat(path);
}

std::vector<absl::StatusOr<FileInfo>> RemoteStorage::StatAll(
    const std::vector<std::string>& paths) const {
  std::vector<std::string> remote = paths;
  std::erase_if(remote, [&](const std::string& path) { return IsLocal(path); });
  const std::vector<absl::StatusOr<FileInfo>> answers =
      listings_.StatAll(remote);
  auto next = answers.begin();
  std::vector<absl::StatusOr<FileInfo>> found;
  found.reserve(paths.size());
  for (const std::string& path : paths) {
    found.push_back(IsLocal(path) ? storage_->Stat(path) : *next++);
  }
  return found;
}

absl::StatusOr<std::vector<std::string>> RemoteStorage::List(
    const std::string& folder) const {
  return IsLocal(folder) ? storage_->List(folder) : listings_.List(folder);
}

absl::StatusOr<std::unique_ptr<File>> RemoteStorage::Open(
    const std::string& path) const {
  if (IsLocal(path)) return storage_->Open(path);
  STOKER_ASSIGN_OR_RETURN(const FileInfo info, listings_.Stat(path));
  return OpenListed(path, info);
}

absl::StatusOr<std::unique_ptr<File>> RemoteStorage::OpenListed(
    const std::string& path, const FileInfo& listed) const {
  if (IsLocal(path)) return storage_->OpenListed(path, listed);
  return std::make_unique<RemoteFile>(shared_from_this(),
                                      FoundFile{path, listed});
}

}  // namespace stoker::internal
