#include "data_workers/readers/storage/remote/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <isa-l/crc64.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <numeric>
#include <thread>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "stoker/random.h"
#include "workspace/base/errors.h"

namespace stoker::internal {
namespace {

constexpr int64_t kDiskPage = 4096;
constexpr std::string_view kBlockSuffix = ".block";
constexpr int kBlockOpenFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;

// A block's checksum follows its bytes.
int64_t SizeOfBlockFile(size_t bytes) { return bytes + sizeof(uint64_t); }

int64_t InWholePages(int64_t size) {
  return (size + kDiskPage - 1) / kDiskPage * kDiskPage;
}

int64_t LastUseOf(const struct stat& file) {
  return file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec;
}

uint64_t ChecksumOfBlock(std::string_view key, std::string_view bytes) {
  return crc64_ecma_refl(HashBytes(key),
                         reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

std::string BucketName(int bucket) {
  return Cat(absl::Hex(bucket, absl::kZeroPad2));
}

struct BlockPlace {
  int bucket = 0;
  std::string name;  // Within the cache's folder.
};

BlockPlace PlaceOfBlock(std::string_view key, size_t size) {
  const uint64_t high = HashBytes(key, CombineKeys({1, size}));
  const uint64_t low = HashBytes(key, CombineKeys({2, size}));
  const int bucket = static_cast<uint8_t>(low);
  return {bucket,
          Cat(BucketName(bucket), "/", absl::Hex(high, absl::kZeroPad16),
              absl::Hex(low, absl::kZeroPad16), kBlockSuffix)};
}

bool IsNameOfBlock(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == 32 &&
         name.substr(32) == kBlockSuffix;
}

bool StatBlock(int folder, const std::string& name, struct stat& about) {
  return fstatat(folder, name.c_str(), &about, AT_SYMLINK_NOFOLLOW) == 0 &&
         S_ISREG(about.st_mode);
}

// Whether the disk has less than 1 GiB and 5% free. That is left for others,
// such as checkpoints.
bool IsDiskNearlyFull(int folder) {
  struct statvfs disk = {};
  return fstatvfs(folder, &disk) == 0 && disk.f_bavail < disk.f_blocks / 20 &&
         disk.f_bavail * disk.f_frsize < (1U << 30);
}

template <typename Sizes>
int64_t SumOfBuckets(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

}  // namespace

absl::StatusOr<std::unique_ptr<DiskCache>> DiskCache::Open(
    const std::string& folder, int64_t most_bytes,
    std::shared_ptr<Context> context) {
  if (folder.empty() || folder.find('\0') != std::string::npos) {
    return InvalidArgument(Quoted(folder), " is not the path of a folder");
  }
  // The ledger takes a page.
  std::unique_ptr<DiskCache> cache(new DiskCache(
      Cat(folder, "/stoker-cache-", geteuid()),
      std::max(most_bytes, kDiskPage) - kDiskPage, std::move(context)));
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const absl::Status opened =
      error ? SystemError(error.value(), Cat("cannot create ", folder))
            : cache->OpenFolder();
  // On a full disk, it is a cache that holds nothing.
  if (absl::IsResourceExhausted(opened)) {
    cache->WarnOnce(opened);
  } else if (!opened.ok()) {
    return opened;
  }
  return cache;
}

DiskCache::DiskCache(std::string path, int64_t most_bytes,
                     std::shared_ptr<Context> context)
    : path_(std::move(path)),
      most_bytes_(most_bytes),
      context_(std::move(context)) {}

absl::Status DiskCache::OpenFolder() {
  const std::string what = Cat("cannot use ", path_);
  if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) {
    return SystemError(errno, what);
  }
  folder_.Reset(
      open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat about = {};
  if (!folder_.is_open() || fstat(folder_.get(), &about) != 0) {
    return SystemError(errno, what);
  }
  if (about.st_uid != geteuid()) {
    return absl::PermissionDeniedError(Cat(what, ": another user owns it"));
  }
  if ((about.st_mode & 077) != 0 && fchmod(folder_.get(), 0700) != 0) {
    return SystemError(errno, Cat("cannot make ", path_, " private"));
  }
  ledger_file_.Reset(openat(folder_.get(), "ledger",
                            O_RDWR | O_CREAT | kBlockOpenFlags, 0600));
  if (!ledger_file_.is_open() || futimens(ledger_file_.get(), nullptr) != 0 ||
      fstat(ledger_file_.get(), &about) != 0) {
    return SystemError(errno, what);
  }
  opened_at_ = LastUseOf(about);

  const MutexLock lock(mutex_);
  // Ranks start in different buckets, so they seldom search the same one.
  searched_bucket_ =
      static_cast<int>(CombineKeys({static_cast<uint64_t>(opened_at_),
                                    static_cast<uint64_t>(getpid())}) %
                       kBuckets);
  WarnOnce(WithLedger([this] {
    mutex_.AssertHeld();
    ShrinkTo(most_bytes_, INT64_MAX);
    return SaveLedger();
  }));
  return absl::OkStatus();
}

bool DiskCache::Read(std::string_view key, std::span<char> out) const {
  const FileDescriptor file(openat(folder_.get(),
                                   PlaceOfBlock(key, out.size()).name.c_str(),
                                   O_RDONLY | kBlockOpenFlags));
  uint64_t checksum = 0;
  if (!file.is_open() || !ReadFully(file.get(), 0, out).ok() ||
      !ReadFully(file.get(), std::ssize(out),
                 {reinterpret_cast<char*>(&checksum), sizeof(checksum)})
           .ok() ||
      checksum != ChecksumOfBlock(key, {out.data(), out.size()})) {
    return false;
  }
  futimens(file.get(), nullptr);  // Marks it as used.
  return true;
}

void DiskCache::Write(std::string_view key, std::string_view bytes) {
  if (!ledger_file_.is_open()) return;
  const BlockPlace place = PlaceOfBlock(key, bytes.size());
  FileDescriptor file;
  absl::Status status;
  {
    const MutexLock lock(mutex_);
    status = WithLedger([&] {
      mutex_.AssertHeld();
      return Admit(place.bucket, place.name, SizeOfBlockFile(bytes.size()),
                   file);
    });
  }
  if (status.ok() && file.is_open()) {
    const uint64_t checksum = ChecksumOfBlock(key, bytes);
    int error = WriteFully(file.get(), 0, bytes);
    if (error == 0) {
      error = WriteFully(
          file.get(), std::ssize(bytes),
          {reinterpret_cast<const char*>(&checksum), sizeof(checksum)});
    }
    if (error != 0) status = SystemError(error, "cannot write a block");
  }
  if (!status.ok() && file.is_open()) {
    unlinkat(folder_.get(), place.name.c_str(), 0);
  }
  WarnOnce(status);
}

absl::Status DiskCache::WithLedger(absl::FunctionRef<absl::Status()> change) {
  // A suspended process may hold the lock for ever, so the wait has an end, and
  // is not repeated. On storage without locks, processes go on without.
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::seconds(was_locked_out_ ? 0 : 2);
  while (flock(ledger_file_.get(), LOCK_EX | LOCK_NB) != 0 &&
         errno == EWOULDBLOCK) {
    if (std::chrono::steady_clock::now() >= deadline) {
      was_locked_out_ = true;
      return absl::UnavailableError("another process keeps it locked");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  was_locked_out_ = false;
  const absl::Cleanup unlock = [this] { flock(ledger_file_.get(), LOCK_UN); };

  char* const stored = reinterpret_cast<char*>(&ledger_);
  bool is_sound =
      ReadFully(ledger_file_.get(), 0, {stored, sizeof(ledger_)}).ok() &&
      ledger_.checksum == HashBytes({stored, offsetof(Ledger, checksum)});
  if (!is_sound || !has_checked_boot_) {
    const uint64_t boot =
        HashBytes(ReadFile("/proc/sys/kernel/random/boot_id").value_or(""));
    is_sound &= std::exchange(ledger_.boot, boot) == boot;
    has_checked_boot_ = true;
  }
  if (!is_sound) {
    // A write tests for room first, so that a full disk is not counted again
    // for each block.
    if (const int error = WriteFully(ledger_file_.get(), 0,
                                     std::string(sizeof(ledger_), '\0'))) {
      return SystemError(error, "cannot write its ledger");
    }
    ledger_.bytes = {};
    for (int bucket = 0; bucket < kBuckets; ++bucket) Recount(bucket);
    STOKER_RETURN_IF_ERROR(SaveLedger());
  }
  return change();
}

absl::Status DiskCache::SaveLedger() {
  const char* const stored = reinterpret_cast<const char*>(&ledger_);
  ledger_.checksum = HashBytes({stored, offsetof(Ledger, checksum)});
  const int error =
      WriteFully(ledger_file_.get(), 0, {stored, sizeof(ledger_)});
  return error == 0 ? absl::OkStatus()
                    : SystemError(error, "cannot write its ledger");
}

std::vector<std::string> DiskCache::Recount(int bucket) {
  std::vector<std::string> names;
  const int folder = openat(folder_.get(), BucketName(bucket).c_str(),
                            O_RDONLY | O_DIRECTORY | kBlockOpenFlags);
  if (folder >= 0 || errno == ENOENT) ledger_.bytes[bucket] = 0;
  DIR* const listing = folder >= 0 ? fdopendir(folder) : nullptr;
  if (listing == nullptr) return names;
  const absl::Cleanup close_listing = [listing] { closedir(listing); };
  while (const dirent* entry = readdir(listing)) {
    std::string name = Cat(BucketName(bucket), "/", entry->d_name);
    struct stat about = {};
    if (IsNameOfBlock(entry->d_name) && StatBlock(folder_.get(), name, about)) {
      ledger_.bytes[bucket] += InWholePages(about.st_size);
      names.push_back(std::move(name));
    }
  }
  return names;
}

bool DiskCache::ShrinkTo(int64_t bytes, int64_t most_files) {
  while (SumOfBuckets(ledger_.bytes) > bytes) {
    if (candidates_.empty()) {
      if (buckets_searched_ == kBuckets || most_files <= 0) return false;
      ++buckets_searched_;
      searched_bucket_ = (searched_bucket_ + 1) % kBuckets;
      candidates_ = Recount(searched_bucket_);
      most_files -= std::ssize(candidates_);
      continue;
    }
    const std::string name = std::move(candidates_.back());
    candidates_.pop_back();
    struct stat about = {};
    if (StatBlock(folder_.get(), name, about) &&
        LastUseOf(about) < opened_at_ &&
        unlinkat(folder_.get(), name.c_str(), 0) == 0) {
      ledger_.bytes[searched_bucket_] -= InWholePages(about.st_size);
    }
  }
  return true;
}

absl::Status DiskCache::Admit(int bucket, const std::string& name, int64_t size,
                              FileDescriptor& file) {
  constexpr int64_t kMostFilesSearched = 4096;  // Others wait meanwhile.
  struct stat about = {};
  if (StatBlock(folder_.get(), name, about) && about.st_size == size) {
    // It is damaged, or another process writes the same bytes to it.
    file.Reset(openat(folder_.get(), name.c_str(), O_WRONLY | kBlockOpenFlags));
    return absl::OkStatus();
  }
  const bool must_not_grow = IsDiskNearlyFull(folder_.get());
  const int64_t limit = must_not_grow
                            ? std::min(most_bytes_, SumOfBuckets(ledger_.bytes))
                            : most_bytes_;
  const int64_t needed = InWholePages(size);
  const bool fits =
      needed <= limit && ShrinkTo(limit - needed, kMostFilesSearched);
  if (fits) ledger_.bytes[bucket] += needed;
  STOKER_RETURN_IF_ERROR(SaveLedger());
  if (!fits) {
    return must_not_grow
               ? absl::ResourceExhaustedError("the disk is nearly full")
               : absl::OkStatus();
  }
  mkdirat(folder_.get(), BucketName(bucket).c_str(), 0700);
  file.Reset(openat(folder_.get(), name.c_str(),
                    O_WRONLY | O_CREAT | O_TRUNC | kBlockOpenFlags, 0600));
  // Its last byte gives it the size that a recount must see.
  const int error =
      file.is_open() ? WriteFully(file.get(), size - 1, " ") : errno;
  if (error == 0) return absl::OkStatus();
  ledger_.bytes[bucket] -= needed;
  SaveLedger().IgnoreError();
  return SystemError(error, "cannot write a block");
}

void DiskCache::WarnOnce(const absl::Status& failure) {
  if (failure.ok() || has_warned_.exchange(true)) return;
  context_->Log(LogLevel::kWarning,
                Cat("the cache in ", path_, ": ", failure.message(),
                    "; what it cannot keep is fetched again"));
}

}  // namespace stoker::internal
