#include "data_workers/readers/storage/file_set.h"

#include <algorithm>
#include <utility>

#include "data_workers/readers/storage/file_changes.h"
#include "data_workers/readers/storage/in_parallel.h"
#include "data_workers/readers/storage/remote/remote_storage.h"
#include "data_workers/sampling/prefetch.h"
#include "stoker/random.h"
#include "stoker/stage_timer.h"
#include "workspace/base/errors.h"
#include "workspace/base/process_limits.h"

namespace stoker::internal {
namespace {

// The DigestWhile that runs on this thread. The reads that feed it come from
// below a format's scanner and decompressor, which know nothing of it.
struct DigestTap;
thread_local DigestTap* digest_tap = nullptr;

struct DigestTap {
  DigestTap(const FileSet* set, int number) : files(set), file(number) {
    digest_tap = this;
  }
  DigestTap(const DigestTap&) = delete;
  DigestTap& operator=(const DigestTap&) = delete;
  ~DigestTap() { digest_tap = nullptr; }

  const FileSet* const files;
  const int file;
  RunningDigest digest;
};

}  // namespace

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
      return FileChanged(Cat("it shrank, and has no byte at ", offset));
    }
    offset += static_cast<int64_t>(count);
    out = out.subspan(std::min(count, out.size()));
  }
  return absl::OkStatus();
}

absl::Status FileSet::Reads::Read(int file, int64_t offset,
                                  std::span<char> out) {
  STOKER_RETURN_IF_ERROR(Include(file));
  const absl::StatusOr<std::shared_ptr<const File>> handle = files_.Open(file);
  const absl::Status status =
      handle.ok() ? ReadExactly(**handle, offset, out) : handle.status();
  return status.ok() ? status : Annotate(status, files_.path(file));
}

absl::Status FileSet::Reads::Include(int file) {
  const int earlier = std::exchange(unchecked_[file % unchecked_.size()], file);
  return earlier < 0 || earlier == file ? absl::OkStatus() : Check(earlier);
}

absl::Status FileSet::Reads::Check(int file) const {
  return Annotate(files_.Check(file), files_.path(file));
}

FileSet::FileSet(ReaderEnvironment environment, std::vector<FoundFile> files,
                 int max_open)
    : environment_(std::move(environment)),
      files_(std::move(files)),
      states_(files_.size()),
      ring_(max_open, -1) {
  for (int file = 0; file < count(); ++file) {
    states_[file].accepted = info(file);
  }
  // A set that keeps all its files open sets no limit.
  if (has_remote() && max_open < count()) {
    environment_.remote->LimitRequests(max_open);
  }
}

absl::StatusOr<std::unique_ptr<File>> FileSet::OpenAnew(int file) const {
  const FileSystem& storage = *environment_.file_system;
  absl::StatusOr<std::unique_ptr<File>> opened =
      storage.OpenListed(path(file), info(file));
  if (absl::IsResourceExhausted(opened.status())) {
    LowerOpenLimit();
    opened = storage.OpenListed(path(file), info(file));
  }
  STOKER_RETURN_IF_ERROR(RemovalAsChange(opened.status()));
  return opened;
}

absl::StatusOr<std::shared_ptr<const File>> FileSet::Open(int file) const {
  while (true) {
    FileInfo accepted;
    {
      const MutexLock lock(mutex_);
      if (states_[file].handle != nullptr) return states_[file].handle;
      accepted = states_[file].accepted;
    }
    // Storage may be slow, so files are opened and closed without the lock.
    const StageTimer timer(Stage::kRead);
    STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> opened,
                            OpenAnew(file));
    const absl::StatusOr<FileInfo> own = opened->Stat();
    const bool has_info = own.ok() && IsUntouched(accepted, *own);
    if (!has_info) {
      STOKER_ASSIGN_OR_RETURN(const FileInfo now, Stat(file, nullptr));
      if (!IsUntouched(accepted, now)) {
        STOKER_RETURN_IF_ERROR(Judge(file, nullptr));
        continue;
      }
    }
    std::shared_ptr<const File> closing;
    const MutexLock lock(mutex_);
    State& state = states_[file];
    if (state.handle == nullptr) {
      const int evicted = std::exchange(ring_[oldest_], file);
      if (evicted >= 0) closing = std::move(states_[evicted].handle);
      oldest_ = (oldest_ + 1) % ring_.size();
      state.handle = opened;
      state.handle_has_info = has_info;
    }
    return state.handle;
  }
}

void FileSet::LowerOpenLimit() const {
  std::vector<std::shared_ptr<const File>> closing;
  const MutexLock lock(mutex_);
  for (const int file : ring_) {
    if (file >= 0) closing.push_back(std::move(states_[file].handle));
  }
  if (closing.empty()) return;  // Another thread has just done this.
  constexpr size_t kFewest = 4;
  ring_.assign(std::max(closing.size() / 2, std::min(ring_.size(), kFewest)),
               -1);
  oldest_ = 0;
}

absl::StatusOr<FileInfo> FileSet::Stat(int file, const File* handle) const {
  absl::StatusOr<FileInfo> now =
      handle != nullptr ? handle->Stat()
                        : environment_.file_system->Stat(path(file));
  if (!now.ok()) return RemovalAsChange(now.status());
  return now;
}

absl::Status FileSet::Check(int file) const {
  if (is_remote(file)) return absl::OkStatus();  // Each request was checked.
  std::shared_ptr<const File> handle;
  FileInfo accepted;
  {
    const MutexLock lock(mutex_);
    if (states_[file].handle_has_info) handle = states_[file].handle;
    accepted = states_[file].accepted;
  }
  STOKER_ASSIGN_OR_RETURN(const FileInfo now, Stat(file, handle.get()));
  return IsUntouched(accepted, now) ? absl::OkStatus()
                                    : Judge(file, handle.get());
}

absl::Status FileSet::Judge(int file, const File* handle) const {
  // Reading a larger file again would hold up the source, and Stop.
  constexpr int64_t kLargestReread = int64_t{1} << 30;
  const MutexLock judging(judging_);
  State state;
  {
    const MutexLock lock(mutex_);
    state = states_[file];
  }
  STOKER_RETURN_IF_ERROR(state.change);
  STOKER_ASSIGN_OR_RETURN(const FileInfo now, Stat(file, handle));
  const FileInfo& before = state.accepted;
  if (IsUntouched(before, now)) return absl::OkStatus();

  const bool has_left_path =
      handle != nullptr &&
      Stat(file, nullptr).value_or(FileInfo()).inode != now.inode;
  // These move the change time too, and leave the content alone.
  const bool is_explained =
      IsSameVersion(before, now) && (now.attributes != before.attributes ||
                                     has_left_path != state.has_left_path);
  const bool is_whole = state.coverage.is_whole();
  bool is_same = is_explained;
  // The digest of a whole file decides. One of some blocks can only refute.
  if (state.digest && now.size == before.size &&
      (is_whole ? now.size <= kLargestReread : is_explained)) {
    STOKER_ASSIGN_OR_RETURN(is_same, MatchesDigest(file, handle, state));
  }

  std::shared_ptr<const File> closing;
  const MutexLock lock(mutex_);
  State& kept = states_[file];
  if (!is_same) return kept.change = FileChanged(before, now);
  ++acquittals_;
  kept.accepted = now;
  kept.has_left_path = has_left_path;
  // Any other handle may be that of a file which was not judged.
  if (kept.handle.get() != handle) closing = std::move(kept.handle);
  return absl::OkStatus();
}

absl::StatusOr<bool> FileSet::MatchesDigest(int file, const File* handle,
                                            const State& state) const {
  std::unique_ptr<File> opened;
  if (handle == nullptr) {
    STOKER_ASSIGN_OR_RETURN(opened, OpenAnew(file));
    handle = opened.get();
  }
  STOKER_ASSIGN_OR_RETURN(
      const uint64_t digest,
      DigestOfFile(*handle, info(file).size, state.coverage));
  return digest == state.digest;
}

absl::Status FileSet::Read(int file, int64_t offset,
                           std::span<char> out) const {
  if (out.empty()) return absl::OkStatus();
  while (true) {
    const int64_t acquittals = acquittals_;
    STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> handle,
                            Open(file));
    STOKER_RETURN_IF_ERROR(ReadExactly(*handle, offset, out));
    STOKER_RETURN_IF_ERROR(Check(file));
    if (acquittals != acquittals_) continue;
    const bool is_tapped = digest_tap != nullptr && digest_tap->files == this &&
                           digest_tap->file == file;
    return is_tapped ? digest_tap->digest.Add(*handle, offset, out)
                     : absl::OkStatus();
  }
}

bool FileSet::is_remote(int file) const {
  return has_remote() && !environment_.remote->IsLocal(path(file));
}

Prefetched FileSet::Prefetch(int file, int64_t offset, int64_t size) const {
  if (!has_remote()) return nullptr;
  return environment_.remote->Prefetch(files_[file], offset, size);
}

Prefetched FileSet::PrefetchStartsFrom(int file) const {
  constexpr int64_t kMostBytes = 4 << 20;
  constexpr int64_t kStartBytes = 512 << 10;
  // Such a loop seldom gets past a first file that is large.
  if (!has_remote() || (file == 0 && info(0).size > kMostBytes)) return nullptr;
  const int end = std::min(count(), file + RequestsAtOnce());
  std::vector<Prefetched> starts;
  for (int64_t left = kMostBytes; file < end && left > 0; ++file) {
    const int64_t size = info(file).size;
    const int64_t bytes = size <= kMostBytes ? size : kStartBytes;
    starts.push_back(Prefetch(file, 0, bytes));
    left -= bytes;
  }
  return HoldTogether(std::move(starts));
}

absl::Status FileSet::ForEach(absl::FunctionRef<absl::Status(int)> task) const {
  return ForEachFile(environment_, count(), task);
}

absl::Status FileSet::ReadTogether(
    absl::FunctionRef<absl::Status(Reads&)> read) const {
  while (true) {
    const int64_t acquittals = acquittals_;
    Reads reads(*this);
    STOKER_RETURN_IF_ERROR(read(reads));
    const size_t slots = std::min(reads.unchecked_.size(), files_.size());
    for (const int file : std::span(reads.unchecked_).first(slots)) {
      if (file >= 0) STOKER_RETURN_IF_ERROR(reads.Check(file));
    }
    if (acquittals == acquittals_) return absl::OkStatus();
  }
}

absl::StatusOr<uint64_t> FileSet::Fingerprint() const {
  constexpr int kSampledFiles = 16;
  constexpr int64_t kSampledBytes = 32 << 10;
  const int step = (count() + kSampledFiles - 1) / kSampledFiles;
  uint64_t hash = 0;
  std::string bytes;
  std::vector<Prefetched> ends;
  for (int file = 0; file < count(); file += step) {
    const int64_t size = std::min(info(file).size, kSampledBytes);
    ends.push_back(Prefetch(file, 0, size));
    ends.push_back(Prefetch(file, info(file).size - size, size));
  }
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

absl::StatusOr<uint64_t> FileSet::DigestWhile(
    int file, absl::FunctionRef<absl::Status()> scan) const {
  DigestTap tap(this, file);
  STOKER_RETURN_IF_ERROR(scan());
  const auto finish = [&]() -> absl::Status {
    STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> handle,
                            Open(file));
    STOKER_RETURN_IF_ERROR(tap.digest.ReadUpTo(*handle, info(file).size));
    return Check(file);
  };
  STOKER_RETURN_IF_ERROR(Annotate(finish(), path(file)));
  return tap.digest.value();
}

void FileSet::SetDigest(int file, uint64_t digest) const {
  const MutexLock lock(mutex_);
  states_[file].digest = digest;
  states_[file].coverage = {};
}

absl::StatusOr<uint64_t> FileSet::ContentDigest() const {
  std::vector<int> unread;
  int64_t total = 0;
  for (int file = 0; file < count(); ++file) {
    const MutexLock lock(mutex_);
    if (states_[file].digest) continue;
    unread.push_back(file);
    total += info(file).size;
  }
  const auto files = static_cast<int>(unread.size());
  if (!IsDigestAffordable(environment_, files, total)) return 0;
  int threads = std::clamp(files, 1, ReadsAtOnce());
  {
    const MutexLock lock(mutex_);
    threads = std::min(threads, static_cast<int>(ring_.size()));
  }
  const auto read = [&](int file) -> absl::Status {
    const int64_t size = info(file).size;
    const Coverage coverage = AffordableCoverage(size, files, total);
    STOKER_ASSIGN_OR_RETURN(const std::shared_ptr<const File> handle,
                            Open(file));
    STOKER_ASSIGN_OR_RETURN(const uint64_t digest,
                            DigestOfFile(*handle, size, coverage));
    STOKER_RETURN_IF_ERROR(Check(file));
    const MutexLock lock(mutex_);
    states_[file].digest = digest;
    states_[file].coverage = coverage;
    return absl::OkStatus();
  };
  STOKER_RETURN_IF_ERROR(RunInParallel(files, threads, [&](int i) {
    return Annotate(read(unread[i]), path(unread[i]));
  }));
  uint64_t all = 0;
  const MutexLock lock(mutex_);
  for (const State& state : states_) all = CombineKeys({all, *state.digest});
  return all;
}

}  // namespace stoker::internal
