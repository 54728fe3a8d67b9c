#include "data_workers/readers/storage/remote/range_reader.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "data_workers/readers/storage/file_changes.h"
#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {

RangeReader::RangeReader(const FileSystem& storage, const SecretPaths& secrets)
    : storage_(storage),
      secrets_(secrets),
      own_version_(CombineKeys(
          {static_cast<uint64_t>(getpid()),
           static_cast<uint64_t>(
               std::chrono::system_clock::now().time_since_epoch().count())})) {
}

absl::StatusOr<uint64_t> RangeReader::Pin(const FoundFile& file,
                                          uint64_t inode) {
  uint64_t first = file.info.inode;
  if (first == 0) {
    const MutexLock lock(mutex_);
    uint64_t& pinned = inodes_[HashBytes(file.path)];
    if (pinned == 0) pinned = inode;
    first = pinned;
  }
  if (inode != 0 && inode != first) return FileChanged("it was replaced");
  return first;
}

absl::StatusOr<uint64_t> RangeReader::Identify(const FoundFile& file) {
  if (file.info.inode != 0) return file.info.inode;
  {
    const MutexLock lock(mutex_);
    const auto pinned = inodes_.find(HashBytes(file.path));
    if (pinned != inodes_.end()) return pinned->second;
  }
  STOKER_ASSIGN_OR_RETURN(const FileInfo now,
                          StatUnchanged(storage_, file.path, file.info));
  return Pin(file, now.inode);
}

absl::Status RangeReader::Download(const FoundFile& file, int64_t offset,
                                   std::span<char> out) {
  STOKER_ASSIGN_OR_RETURN(const std::unique_ptr<File> opened,
                          storage_.OpenListed(file.path, file.info));
  while (!out.empty()) {
    const absl::StatusOr<size_t> count = opened->Read(offset, out);
    if (absl::IsUnavailable(count.status())) return count.status();
    // A change is the likeliest cause of a failed read, and the clearest.
    absl::StatusOr<FileInfo> now = opened->Stat();
    const uint64_t inode = now.ok() ? now->inode : 0;
    if (!absl::IsUnavailable(now.status()) &&
        !(now.ok() && IsUntouched(file.info, *now))) {
      now = StatUnchanged(storage_, file.path, file.info);
    }
    if (!IsFileChanged(now.status())) STOKER_RETURN_IF_ERROR(count.status());
    STOKER_RETURN_IF_ERROR(now.status());
    if (now->inode != 0) {
      STOKER_RETURN_IF_ERROR(Pin(file, inode).status());
      STOKER_RETURN_IF_ERROR(Pin(file, now->inode).status());
    }
    if (*count == 0) {
      return FileChanged(Cat("it shrank, and has no byte at ", offset));
    }
    offset += static_cast<int64_t>(*count);
    out = out.subspan(std::min(*count, out.size()));
  }
  return absl::OkStatus();
}

absl::Status RangeReader::ReadThroughCache(const FoundFile& file,
                                           int64_t offset,
                                           std::span<char> out) {
  STOKER_ASSIGN_OR_RETURN(const uint64_t inode, Identify(file));
  const FileInfo& info = file.info;
  const bool has_version = info.version != 0 || inode != 0;
  // A query may be what tells one object from another.
  const std::string object =
      Cat(info.size, " ", has_version ? info.version : own_version_, " ",
          info.change_time, " ", inode, " ", secrets_.Restore(file.path));
  const auto key = [&](int64_t at) { return Cat(offset + at, " ", object); };
  const auto block = [&](int64_t at) {
    return out.subspan(at, std::min(kBlockBytes, std::ssize(out) - at));
  };
  std::vector<int64_t> missing;
  for (int64_t at = 0; at < std::ssize(out); at += kBlockBytes) {
    if (!cache_->Read(key(at), block(at))) missing.push_back(at);
  }
  // Each run of missing blocks takes one request.
  for (size_t first = 0, last = 0; first < missing.size(); first = ++last) {
    while (last + 1 < missing.size() &&
           missing[last + 1] == missing[last] + kBlockBytes) {
      ++last;
    }
    STOKER_RETURN_IF_ERROR(
        Download(file, offset + missing[first],
                 {block(missing[first]).begin(), block(missing[last]).end()}));
  }
  for (const int64_t at : missing) {
    cache_->Write(key(at), {block(at).data(), block(at).size()});
  }
  return absl::OkStatus();
}

absl::Status RangeReader::Read(const FoundFile& file, int64_t offset,
                               std::span<char> out) {
  if (cache_ != nullptr) return ReadThroughCache(file, offset, out);
  // One response is all of one version, but two might not be.
  if (std::ssize(out) < file.info.size) {
    STOKER_RETURN_IF_ERROR(Identify(file).status());
  }
  return Download(file, offset, out);
}

}  // namespace stoker::internal
