#include "data_workers/readers/storage/file_set.h"

#include <algorithm>
#include <utility>

#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"
#include "workspace/base/process_limits.h"

namespace stoker::internal {

int DefaultMaxOpenFiles() {
  return static_cast<int>(std::clamp<uint64_t>(DescriptorLimit() / 8, 1, 64));
}

absl::Status ReadExactly(const File& file, int64_t offset,
                         std::span<char> out) {
  const StageTimer timer(Stage::kRead);
  CountStageBytes(Stage::kRead, std::ssize(out));
  while (!out.empty()) {
    STOKER_ASSIGN_OR_RETURN(const size_t count, file.Read(offset, out));
    if (count == 0) {
      return absl::DataLossError(
          Cat("the file shrank while it was read: it has no byte at ", offset));
    }
    offset += static_cast<int64_t>(count);
    out = out.subspan(std::min(count, out.size()));
  }
  return absl::OkStatus();
}

FileSet::FileSet(ReaderEnvironment environment, std::vector<FoundFile> files,
                 int max_open)
    : environment_(std::move(environment)),
      files_(std::move(files)),
      handles_(files_.size()),
      ring_(max_open, -1) {}

absl::StatusOr<std::shared_ptr<const File>> FileSet::Open(int file) const {
  {
    const MutexLock lock(mutex_);
    if (handles_[file] != nullptr) return handles_[file];
  }
  // Storage may be slow, so files are opened and closed without the lock.
  const StageTimer timer(Stage::kRead);
  const FileSystem& storage = *environment_.file_system;
  absl::StatusOr<std::unique_ptr<File>> attempt = storage.Open(path(file));
  if (absl::IsResourceExhausted(attempt.status())) {
    LowerOpenLimit();
    attempt = storage.Open(path(file));
  }
  STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened,
                          std::move(attempt));
  STOKER_ASSIGN_OR_RETURN(const FileInfo now, storage.Stat(path(file)));
  if (now.size != info(file).size || now.version != info(file).version) {
    return absl::DataLossError(
        Cat("the file ", now.size < info(file).size ? "shrank" : "changed",
            " while the source was open: it had ", info(file).size,
            " bytes, and has ", now.size));
  }
  std::shared_ptr<const File> closing;
  const MutexLock lock(mutex_);
  if (handles_[file] == nullptr) {
    const int evicted = std::exchange(ring_[oldest_], file);
    if (evicted >= 0) closing = std::move(handles_[evicted]);
    oldest_ = (oldest_ + 1) % ring_.size();
    handles_[file] = opened;
  }
  return handles_[file];
}

void FileSet::LowerOpenLimit() const {
  std::vector<std::shared_ptr<const File>> closing;
  const MutexLock lock(mutex_);
  for (const int file : ring_) {
    if (file >= 0) closing.push_back(std::move(handles_[file]));
  }
  if (closing.empty()) return;  // Another thread has just done this.
  constexpr size_t kFewest = 4;
  ring_.assign(std::max(closing.size() / 2, std::min(ring_.size(), kFewest)),
               -1);
  oldest_ = 0;
}

absl::Status FileSet::Read(int file, int64_t offset,
                           std::span<char> out) const {
  if (out.empty()) return absl::OkStatus();
  STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> handle, Open(file));
  return ReadExactly(*handle, offset, out);
}

absl::StatusOr<uint64_t> FileSet::Fingerprint() const {
  constexpr int kSampledFiles = 16;
  constexpr int64_t kSampledBytes = 32 << 10;
  const int step = (count() + kSampledFiles - 1) / kSampledFiles;
  uint64_t hash = 0;
  std::string bytes;
  for (int file = 0; file < count(); ++file) {
    const int64_t size = info(file).size;
    hash = CombineKeys({hash, static_cast<uint64_t>(size)});
    if (file % step != 0) continue;
    bytes.resize(std::min(size, kSampledBytes));
    for (const int64_t offset : {int64_t{0}, size - std::ssize(bytes)}) {
      STOKER_RETURN_IF_ERROR(Annotate(Read(file, offset, bytes), path(file)));
      hash = HashBytes(bytes, hash);
    }
  }
  return hash;
}

}  // namespace stoker::internal
