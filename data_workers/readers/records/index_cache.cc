// Saves and loads record indexes. docs/file-formats.md has the format.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <thread>
#include <utility>

#include "data_workers/readers/records/record_index.h"
#include "data_workers/readers/storage/opening_watch.h"
#include "data_workers/readers/storage/paths.h"
#include "workspace/base/errors.h"
#include "workspace/base/files.h"

namespace stoker::internal {
namespace {

constexpr int64_t kIndexMagic = 0x5844'4e49'4b4f'5453;  // "STOKINDX".
constexpr int64_t kIndexVersion = 1;
constexpr absl::Duration kLongestIndexWait = absl::Hours(6);

using IndexHeader = std::array<int64_t, 4>;

// A digest of all that decides where the records lie. It leaves out the paths,
// so files that are moved or mounted elsewhere keep their index.
absl::StatusOr<uint64_t> IndexStamp(const RecordFormat& format) {
  const FileSet& files = format.files();
  STOKER_ASSIGN_OR_RETURN(const uint64_t content, files.Fingerprint());
  uint64_t stamp = HashBytes(
      Cat(format.IndexKey(), " ", files.environment().max_record_bytes),
      content);
  for (int file = 0; file < files.count(); ++file) {
    STOKER_ASSIGN_OR_RETURN(const FileParser* parser, format.Parser(file));
    stamp = CombineKeys({stamp, files.info(file).version,
                         static_cast<uint64_t>(parser->start.offset)});
  }
  return stamp;
}

// The name includes the stamp, so that copies of the data with other
// modification times can share a cache folder.
std::string IndexName(const FileSet& files, uint64_t stamp) {
  constexpr size_t kLongestStem = 64;
  return Cat(BaseName(files.path(0)).substr(0, kLongestStem), "-",
             absl::Hex(stamp, absl::kZeroPad16), ".stoker-index");
}

// Whether the offsets rise and all values are in range. A correct checksum does
// not prove that, since another program may have written the file.
bool IsInOrder(const FileIndex& index) {
  const auto is_in_range = [](int64_t word) {
    return word >= 0 && word < int64_t{1} << 62;
  };
  return std::ranges::all_of(index.offsets, is_in_range) &&
         std::ranges::all_of(index.lines, is_in_range) &&
         std::ranges::adjacent_find(index.offsets, std::greater_equal()) ==
             index.offsets.end();
}

// Tells one copy of the files from others with the same stamp, and from itself
// after an edit that has kept the sizes and the times.
int64_t KeyOfCopy(const FileSet& files) {
  uint64_t key = 0;
  for (int file = 0; file < files.count(); ++file) {
    key = CombineKeys({key, files.info(file).change_time});
  }
  return static_cast<int64_t>(key);
}

// The end of an index file, which names the files that it is known to fit. It
// is empty if the file lacks it.
struct IndexTrailer {
  std::vector<int64_t> digests;  // Each file's.
  std::vector<int64_t> copies;   // Their KeyOfCopy, the oldest first.
};

struct StoredIndex {
  bool Fits(int64_t copy) const {
    return std::ranges::count(trailer.copies, copy) > 0;
  }

  RecordIndex index;
  IndexTrailer trailer;
};

// Reads the parts of an index file in order.
class IndexReader {
 public:
  IndexReader(int file, int64_t size) : file_(file), size_(size) {}

  template <typename Words>
  bool Read(int64_t count, Words& words) {
    if (count < 0 || count > (size_ - offset_) / 8) return false;
    words.resize(count);
    const std::span bytes(reinterpret_cast<char*>(words.data()), count * 8);
    if (!ReadFully(file_, offset_, bytes).ok()) return false;
    offset_ += count * 8;
    checksum_ = HashBytes(BytesOfWords(words), checksum_);
    return true;
  }

  // Reads the checksum of the parts since the last one, and says if it fits.
  bool ReadChecksum() {
    const auto expected = static_cast<int64_t>(checksum_);
    std::vector<int64_t> word;
    const bool fits = Read(1, word) && word[0] == expected;
    checksum_ = 0;
    return fits;
  }

 private:
  const int file_;
  const int64_t size_;
  int64_t offset_ = 0;
  uint64_t checksum_ = 0;
};

// Returns nothing if the file is absent, damaged or of another version.
std::optional<StoredIndex> LoadIndex(const std::string& path,
                                     const IndexHeader& wanted) {
  const absl::StatusOr<FileDescriptor> file =
      OpenRegularFile(path, O_RDONLY, "");
  struct stat about = {};
  if (!file.ok() || fstat(file->get(), &about) != 0) return std::nullopt;
  IndexReader reader(file->get(), about.st_size);
  std::vector<int64_t> words;
  if (!reader.Read(wanted.size(), words) ||
      !std::ranges::equal(words, wanted) ||
      !reader.Read(wanted.back(), words)) {
    return std::nullopt;
  }
  RecordIndex index(words.size());
  for (size_t i = 0; i < index.size(); ++i) {
    if (!reader.Read(words[i], index[i].offsets) ||
        !reader.Read((words[i] + kRecordsPerLineMark - 1) / kRecordsPerLineMark,
                     index[i].lines) ||
        !IsInOrder(index[i])) {
      return std::nullopt;
    }
  }
  if (!reader.ReadChecksum()) return std::nullopt;
  IndexTrailer trailer;
  if (!reader.Read(std::ssize(index), trailer.digests) ||
      !reader.Read(1, words) || !reader.Read(words[0], trailer.copies) ||
      !reader.ReadChecksum()) {
    return StoredIndex();
  }
  for (size_t i = 0; i < index.size(); ++i) {
    index[i].digest = trailer.digests[i];
  }
  return StoredIndex{std::move(index), std::move(trailer)};
}

// Saves an index that was built from `copy`. The copies in the trailer `before`
// stay if they had the same content.
absl::Status SaveIndex(const std::string& path, const IndexHeader& header,
                       const RecordIndex& index, int64_t copy,
                       const IndexTrailer& before) {
  constexpr size_t kMostCopies = 4096;
  std::vector<int64_t> counts;
  IndexTrailer trailer;
  for (const FileIndex& part : index) {
    counts.push_back(std::ssize(part.offsets));
    trailer.digests.push_back(static_cast<int64_t>(part.digest));
  }
  if (trailer.digests == before.digests) {
    trailer.copies.assign(
        before.copies.end() - std::min(before.copies.size(), kMostCopies - 1),
        before.copies.end());
  }
  trailer.copies.push_back(copy);

  STOKER_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  uint64_t checksum = 0;
  // Append's errors can be ignored, since Commit then fails too.
  const auto write = [&](std::span<const int64_t> words) {
    checksum = HashBytes(BytesOfWords(words), checksum);
    file.Append(BytesOfWords(words)).IgnoreError();
  };
  const auto write_checksum = [&] {
    write(std::array{static_cast<int64_t>(checksum)});
    checksum = 0;
  };
  write(header);
  write(counts);
  for (const FileIndex& part : index) {
    write(part.offsets);
    write(part.lines);
  }
  write_checksum();
  write(trailer.digests);
  write(std::array<int64_t, 1>{std::ssize(trailer.copies)});
  write(trailer.copies);
  write_checksum();
  return file.Commit();
}

// Waits for a lock on the file at `path`. `try_lock` returns as flock does.
absl::Status AwaitIndexLock(const std::string& path,
                            const ReaderEnvironment& environment,
                            absl::FunctionRef<int()> try_lock) {
  const TimeoutGuard guard(
      environment.context,
      Cat("waiting for the rank that holds ", path, " to build the index"),
      kLongestIndexWait);
  // On storage without locks, each rank builds the index for itself.
  while (try_lock() != 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    STOKER_RETURN_IF_ERROR(guard.status());
    STOKER_RETURN_IF_ERROR(environment.opening->status());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return absl::OkStatus();
}

// Builds and saves the index, unless another rank does so first.
absl::StatusOr<StoredIndex> CreateIndex(const RecordFormat& format,
                                        const std::string& path,
                                        const IndexHeader& header,
                                        const OptionFault& folder_fault) {
  const ReaderEnvironment& environment = format.files().environment();
  const std::string lock_path = path + ".lock";
  const FileDescriptor lock(
      open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  STOKER_RETURN_IF_ERROR(BlameOption(
      lock.is_open()
          ? AwaitIndexLock(lock_path, environment,
                           [&] { return flock(lock.get(), LOCK_EX | LOCK_NB); })
          : SystemError(errno, Cat("cannot create ", lock_path)),
      folder_fault));
  if (auto stored = LoadIndex(path, header)) return *std::move(stored);
  if (std::error_code error; std::filesystem::exists(path, error)) {
    environment.context->Log(
        LogLevel::kWarning,
        Cat(path, " is damaged or of another version; building it again"));
  }
  STOKER_ASSIGN_OR_RETURN(RecordIndex index, BuildIndex(format));
  const int64_t copy = KeyOfCopy(format.files());
  STOKER_RETURN_IF_ERROR(
      BlameOption(SaveIndex(path, header, index, copy, {}), folder_fault));
  return StoredIndex{std::move(index), {.copies = {copy}}};
}

// For an index that is not known to fit this copy of the files. Only reading
// them could tell, so it is built again, and saved with this copy's key.
absl::StatusOr<RecordIndex> RenewIndex(const RecordFormat& format,
                                       const std::string& path,
                                       const IndexHeader& header) {
  const ReaderEnvironment& environment = format.files().environment();
  const int64_t copy = KeyOfCopy(format.files());
  // Each copy locks a byte of its own, so hosts do not wait for each other.
  const FileDescriptor lock(open(path.c_str(), O_RDWR | O_CLOEXEC));
  struct flock range = {.l_type = F_WRLCK,
                        .l_whence = SEEK_SET,
                        .l_start = copy & INT32_MAX,
                        .l_len = 1};
  STOKER_RETURN_IF_ERROR(AwaitIndexLock(path, environment, [&] {
    return fcntl(lock.get(), F_OFD_SETLK, &range);
  }));
  IndexTrailer before;
  if (auto stored = LoadIndex(path, header)) {
    if (stored->Fits(copy)) return std::move(stored->index);
    before = std::move(stored->trailer);
  }
  STOKER_ASSIGN_OR_RETURN(RecordIndex index, BuildIndex(format));
  // A cache may be read-only, which costs only time.
  if (const absl::Status saved = SaveIndex(path, header, index, copy, before);
      !saved.ok()) {
    environment.context->Log(
        LogLevel::kWarning,
        Cat(saved.message(), "; so each start reads all of the files"));
  }
  return index;
}

}  // namespace

absl::StatusOr<RecordIndex> CachedIndex(const RecordFormat& format,
                                        const std::string& folder,
                                        const std::string& key) {
  STOKER_ASSIGN_OR_RETURN(const uint64_t stamp, IndexStamp(format));
  const IndexHeader header = {kIndexMagic, kIndexVersion,
                              static_cast<int64_t>(stamp),
                              format.files().count()};
  const std::string path = Cat(folder, "/", IndexName(format.files(), stamp));
  std::optional<StoredIndex> stored = LoadIndex(path, header);
  if (!stored) {
    const OptionFault folder_fault = {key, /*in_file=*/true};
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) {
      return BlameOption(
          SystemError(error.value(), Cat("cannot create index_cache ", folder)),
          folder_fault);
    }
    STOKER_ASSIGN_OR_RETURN(stored,
                            CreateIndex(format, path, header, folder_fault));
  }
  if (stored->Fits(KeyOfCopy(format.files()))) return std::move(stored->index);
  stored.reset();
  return RenewIndex(format, path, header);
}

}  // namespace stoker::internal
